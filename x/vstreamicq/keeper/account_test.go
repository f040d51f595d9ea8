package keeper_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/stretchr/testify/require"

	sdkmath "cosmossdk.io/math"
	"cosmossdk.io/store/rootmulti"
	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/baseapp"
	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"
	authsigning "github.com/cosmos/cosmos-sdk/x/auth/signing"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/app/mirror"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

func (f *fixture) accountRequest(mode types.Mode) *types.MsgRegister {
	request := f.request(mode)
	request.CallbackGasLimit = 0
	return &types.MsgRegister{Owner: f.owner.String(), Request: request}
}

func TestAccountFollowsAndPays(t *testing.T) {
	f := newFixture(t)
	spent, earned := f.gains(f.owner), f.gains(f.relayer)
	msg := f.accountRequest(types.ModeEvery)
	msg.Owner, msg.Request.Fee, msg.Budget = strings.ToUpper(msg.Owner), stake(10), stake(25)
	f.ok(msg)
	require.Equal(t, []string{"1"}, f.attributes(types.EventTypeRegister, types.AttributeQueryID))
	require.EqualValues(t, -deposit-25, spent())
	f.setParams(func(p *types.Params) { p.Deposit = stake(7) }) // The refund is what was paid.

	f.publish("a", "b", "c")
	f.ok(f.prove(1))
	require.Equal(t, []string{"YQ==", "Yg==", "Yw=="}, f.attributes(types.EventTypeEntry, types.AttributeValue))
	require.Equal(t, "c", string(f.show(1).Result.Value))
	require.EqualValues(t, 25, earned(), "the budget ran out")

	f.refused(sdkerrors.ErrUnauthorized, &types.MsgFund{Owner: f.relayer.String(), QueryID: 1, Amount: stake(1)})
	f.refused(types.ErrInvalidRequest, &types.MsgFund{Owner: msg.Owner, QueryID: 1, Amount: sdk.NewCoins(sdk.NewInt64Coin("other", 1))})
	f.ok(&types.MsgFund{Owner: msg.Owner, QueryID: 1, Amount: stake(100)})
	f.publish("d")
	f.ok(f.prove(1))

	f.refused(sdkerrors.ErrUnauthorized, &types.MsgCancel{Owner: f.relayer.String(), QueryID: 1})
	f.ok(&types.MsgCancel{Owner: f.owner.String(), QueryID: 1})
	f.refused(types.ErrClosed, &types.MsgCancel{Owner: f.owner.String(), QueryID: 1})
	f.publish("e")
	f.refused(types.ErrClosed, f.prove(1))
	require.Equal(t, "d", string(f.show(1).Result.Value))
	require.EqualValues(t, 35, earned())
	require.EqualValues(t, -35, spent())
}

func TestQueriesAreScoped(t *testing.T) {
	f := newFixture(t)
	f.ok(f.accountRequest(types.ModeOnce))
	f.ok(&mirror.MsgStart{Owner: f.owner.String(), ClientID: f.client.ClientID, Stream: stream})
	for _, id := range []uint64{1, 2} {
		require.ErrorIs(t, f.consumer.Cancel(f.ctx(), id), types.ErrQueryNotFound)
	}
	f.refused(sdkerrors.ErrUnauthorized, &types.MsgCancel{Owner: f.owner.String(), QueryID: 2})
	f.refused(sdkerrors.ErrUnauthorized, &types.MsgUpdateParams{Authority: f.owner.String(), Params: types.DefaultParams()})
	f.refused(types.ErrInvalidParams, &types.MsgUpdateParams{Authority: authority})
	require.Panics(t, func() { f.ICQKeeper.Consumer(mirror.ModuleName, f.chainApp) })
}

func TestBadRequests(t *testing.T) {
	f := newFixture(t)
	for want, change := range map[string]func(*types.MsgRegister){
		"has no client":      func(m *types.MsgRegister) { m.Request.ClientID = "07-tendermint-9" },
		"another chain's":    func(m *types.MsgRegister) { m.Request.ClientID = "09-localhost" },
		"06-solomachine":     func(m *types.MsgRegister) { m.Request.ClientID = "06-solomachine-0" },
		"namespace/name":     func(m *types.MsgRegister) { m.Request.Stream = "price" },
		"mode 0":             func(m *types.MsgRegister) { m.Request.Mode = 0 },
		"SHA-256":            func(m *types.MsgRegister) { m.Request.DiffersFrom = []byte("9.41") },
		"skips none":         func(m *types.MsgRegister) { m.Request.Mode, m.Request.MaxAgeSeconds = types.ModeEvery, 1 },
		"needs its digest":   func(m *types.MsgRegister) { m.Request.Mode, m.Request.After.Sequence = types.ModeEvery, 1 },
		"needs a timeout":    func(m *types.MsgRegister) { m.Request.TimeoutHeight = 0 },
		"has passed":         func(m *types.MsgRegister) { m.Request.TimeoutHeight = f.ctx().BlockHeight() },
		"64 bits":            func(m *types.MsgRegister) { m.Request.TimeoutTime = new(time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)) },
		"has no callbacks":   func(m *types.MsgRegister) { m.Request.CallbackGasLimit = 1 },
		"192 bits":           func(m *types.MsgRegister) { m.Request.Fee = stake(1 << 62).MulInt(sdkmath.NewIntWithDecimal(1, 50)) },
		"does not cover":     func(m *types.MsgRegister) { m.Request.Fee, m.Budget = stake(2), stake(1) },
		"offers no fee":      func(m *types.MsgRegister) { m.Budget = stake(1) },
		"insufficient funds": func(m *types.MsgRegister) { m.Owner = authority },
		"invalid address":    func(m *types.MsgRegister) { m.Owner = "" },
	} {
		msg := f.accountRequest(types.ModeOnce)
		change(msg)
		require.ErrorContains(t, f.run(msg, ampleGas), want)
	}
	for _, limit := range []uint64{0, types.DefaultParams().MaxCallbackGas + 1} {
		request := f.request(types.ModeOnce)
		request.CallbackGasLimit = limit
		_, err := f.consumer.Register(f.ctx(), f.owner, request, nil)
		require.ErrorContains(t, err, "callback gas limit")
	}
}

func TestAminoSigning(t *testing.T) {
	f := newFixture(t)
	f.publish("a", "b")
	id, owner := f.register(f.request(types.ModeEvery)), f.owner.String()
	register := f.accountRequest(types.ModeOnce)
	register.Request.TimeoutTime, register.Request.Fee = new(f.ctx().BlockTime()), stake(1)
	for _, msg := range []sdk.Msg{
		register, f.prove(id), f.values(id, 1, 2), f.link(id, 2, 1),
		&types.MsgCancel{Owner: owner}, &types.MsgFund{Owner: owner, Amount: stake(1)}, &types.MsgRetry{Sender: owner},
		&types.MsgUpdateParams{Authority: owner, Params: types.DefaultParams()}, &mirror.MsgStart{Owner: owner}, &mirror.MsgStop{Owner: owner},
	} {
		builder := f.TxConfig.NewTxBuilder()
		require.NoError(t, builder.SetMsgs(msg))
		signer := authsigning.SignerData{Address: owner, ChainID: "chain", PubKey: f.here.SenderPrivKey.PubKey()}
		signed, err := authsigning.GetSignBytesAdapter(t.Context(), f.TxConfig.SignModeHandler(), signing.SignMode_SIGN_MODE_LEGACY_AMINO_JSON, signer, builder.GetTx())
		require.NoError(t, err)
		require.Regexp(t, `"type":"(vstreamicq|mirror)/Msg`, string(signed))
	}
}

// dump returns the module's whole store.
func dump(a *chainApp) map[string]string {
	it := storeOf(a, types.StoreKey).Iterator(nil, nil)
	defer it.Close()
	pairs := map[string]string{}
	for ; it.Valid(); it.Next() {
		pairs[string(it.Key())] = string(it.Value())
	}
	return pairs
}

func storeOf(a *chainApp, name string) storetypes.KVStore {
	return a.CommitMultiStore().(*rootmulti.Store).GetStoreByName(name).(storetypes.KVStore)
}

func TestExportAndImport(t *testing.T) {
	f := newFixture(t)
	f.publish("a", "b")
	f.publish("c")
	f.ok(f.accountRequest(types.ModeOnce))
	f.ok(f.prove(1))
	request := f.request(types.ModeEvery)
	request.Fee, request.IdleTimeoutSeconds, request.TimeoutHeight = stake(1), 3600, 1000
	backlog, stalled := f.register(request, stake(9)...), f.register(f.request(types.ModeNewest))
	f.anchorHead(backlog)
	f.failAt(3, faults["panic"].run)
	answer := f.prove(stalled)
	f.ok(answer)
	f.expect(stalled, types.StatusStalled)

	for _, zeroHeight := range []bool{false, true} {
		exported, err := f.Export(zeroHeight)
		require.NoError(t, err)
		var state app.GenesisState
		require.NoError(t, json.Unmarshal(exported.AppState, &state))
		require.NoError(t, f.Basics.ValidateGenesis(f.Codec, f.TxConfig, state))

		a, first := newChainApp(t, baseapp.SetChainID(f.here.ChainID)), max(exported.Height, 1)
		_, err = a.InitChain(&abci.RequestInitChain{
			ChainId: f.here.ChainID, AppStateBytes: exported.AppState, InitialHeight: first, ConsensusParams: &exported.ConsensusParams,
		})
		require.NoError(t, err)
		_, err = a.FinalizeBlock(&abci.RequestFinalizeBlock{Height: first, Time: f.ctx().BlockTime()})
		require.NoError(t, err)
		_, err = a.Commit()
		require.NoError(t, err)

		ctx := a.NewUncachedContext(false, f.here.ProposedHeader).WithBlockHeight(first + 1)
		q, err := a.consumer.Query(ctx, backlog)
		require.NoError(t, err)
		require.Equal(t, 1000-f.LastBlockHeight(), q.Request.TimeoutHeight-a.LastBlockHeight()+1)
		if !zeroHeight {
			require.Equal(t, dump(f.chainApp), dump(a))
		}

		// The anchor and the client came along.
		require.NoError(t, a.consumer.Retry(ctx, stalled, 0))
		for _, msg := range []*types.MsgAnswer{f.values(backlog, 1, 3), answer} {
			_, err = a.MsgServiceRouter().Handler(msg)(ctx, msg)
			require.NoError(t, err)
			q, err = a.consumer.Query(ctx, msg.QueryID)
			require.NoError(t, err)
			require.EqualValues(t, 3, q.Cursor.Sequence)
		}
	}

	for want, spoil := range map[string]func(*types.GenesisState){
		"module's account has": func(g *types.GenesisState) { g.Queries[1].Query.Budget = stake(10) },
		"below next_id":        func(g *types.GenesisState) { g.NextID = 3 },
		"never be refunded":    func(g *types.GenesisState) { g.Queries[0].Query.Deposit = stake(1) },
		"but no deadline":      func(g *types.GenesisState) { g.Queries[1].Query.Deadline = nil },
		"started from":         func(g *types.GenesisState) { g.Queries[2].Query.Request.After.Sequence = 1 },
		"64 bits":              func(g *types.GenesisState) { g.Queries[0].Query.Closed = new(time.Time{}) },
		"does not fit STATUS":  func(g *types.GenesisState) { g.Queries[2].Query.Stall = nil },
		"needs its digest":     func(g *types.GenesisState) { g.Queries[1].Anchors[0].Digest = nil },
	} {
		ctx, _ := f.ctx().CacheContext()
		genesis, err := f.ICQKeeper.ExportGenesis(ctx)
		require.NoError(t, err)
		spoil(genesis)
		require.ErrorContains(t, f.ICQKeeper.InitGenesis(ctx, genesis), want)
	}
}
