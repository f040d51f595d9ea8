package keeper_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	dbm "github.com/cosmos/cosmos-db"
	ibckeeper "github.com/cosmos/ibc-go/v10/modules/core/keeper"
	ibctesting "github.com/cosmos/ibc-go/v10/testing"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/codec"
	sdk "github.com/cosmos/cosmos-sdk/types"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/app"
	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	stream      = "test/price"
	callbackGas = 200_000
	deposit     = 1_000_000
)

// chainApp is the reference chain with one more module, which publishes and consumes.
type chainApp struct {
	*app.App
	publisher streamkeeper.Publisher
	consumer  keeper.Consumer
	// fault runs after a callback has written its line. The sequence is 0 for a time-out.
	fault func(ctx sdk.Context, q types.StreamQuery, sequence uint64) error
}

func newChainApp(t *testing.T, options ...func(*baseapp.BaseApp)) *chainApp {
	a := &chainApp{App: app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New(), options...)}
	a.publisher, a.consumer = a.VStreamKeeper.Publisher("test"), a.ICQKeeper.Consumer("test", a)
	require.NoError(t, a.LoadLatestVersion())
	return a
}

func (a *chainApp) GetBaseApp() *baseapp.BaseApp    { return a.BaseApp }
func (a *chainApp) GetIBCKeeper() *ibckeeper.Keeper { return a.IBCKeeper }
func (a *chainApp) GetTxConfig() client.TxConfig    { return a.TxConfig }
func (a *chainApp) AppCodec() codec.Codec           { return a.Codec }

func (a *chainApp) OnValue(ctx context.Context, q types.StreamQuery, entry types.Entry) error {
	return a.record(ctx, q, entry.Sequence, fmt.Sprintf("%d %.20s", entry.Sequence, entry.Value))
}

func (a *chainApp) OnEnd(ctx context.Context, q types.StreamQuery, entry types.Entry) error {
	return a.record(ctx, q, entry.Sequence, fmt.Sprintf("%d %s %s", entry.Sequence, entry.Kind, entry.Value))
}

func (a *chainApp) OnTimeout(ctx context.Context, q types.StreamQuery) error {
	return a.record(ctx, q, 0, "timeout")
}

// record writes to the chain's state, so that a line lasts only if the callback's writes do.
func (a *chainApp) record(ctx context.Context, q types.StreamQuery, sequence uint64, line string) error {
	if _, err := a.publisher.UpdateState(ctx, fmt.Sprint("log/", q.ID), []byte(line)); err != nil || a.fault == nil {
		return err
	}
	return a.fault(sdk.UnwrapSDKContext(ctx), q, sequence)
}

// fixture is two chains, of which "here" has a client of "source".
type fixture struct {
	*testing.T
	*chainApp
	chains         *ibctesting.Coordinator
	here, source   *ibctesting.TestChain
	client         *ibctesting.Endpoint
	owner, relayer sdk.AccAddress
	events         sdk.Events // of the last message
}

func creator(t *testing.T) ibctesting.AppCreator {
	return func() (ibctesting.TestingApp, map[string]json.RawMessage) {
		a := newChainApp(t)
		return a, a.DefaultGenesis()
	}
}

func newFixture(t *testing.T) *fixture {
	chains := ibctesting.NewCustomAppCoordinator(t, 2, creator(t))
	f := &fixture{T: t, chains: chains, here: chains.GetChain(ibctesting.GetChainID(1)), source: chains.GetChain(ibctesting.GetChainID(2))}
	f.chainApp = f.here.App.(*chainApp)
	f.owner, f.relayer = f.here.SenderAccounts[1].SenderAccount.GetAddress(), f.here.SenderAccounts[2].SenderAccount.GetAddress()
	f.client = f.newClient(f.source)
	t.Cleanup(f.checkEscrow)
	return f
}

func (f *fixture) newClient(of *ibctesting.TestChain) *ibctesting.Endpoint {
	endpoint := ibctesting.NewPath(f.here, of).EndpointA
	require.NoError(f, endpoint.CreateClient())
	return endpoint
}

// checkEscrow demands that the module's account has exactly what its queries hold.
func (f *fixture) checkEscrow() {
	genesis, err := f.ICQKeeper.ExportGenesis(f.ctx())
	require.NoError(f, err)
	require.NoError(f, genesis.Validate())
	var held sdk.Coins
	for _, stored := range genesis.Queries {
		held = held.Add(stored.Query.Deposit...).Add(stored.Query.Budget...)
	}
	require.Equal(f, held.String(), f.BankKeeper.GetAllBalances(f.ctx(), authtypes.NewModuleAddress(types.ModuleName)).String())
}

// ctx is the block of "here" that is being built.
func (f *fixture) ctx() sdk.Context { return f.here.GetContext() }

func (f *fixture) commit() { f.chains.CommitBlock(f.here) }

func (f *fixture) setTime(to time.Time) { f.chains.IncrementTimeBy(to.Sub(f.chains.CurrentTime)) }

// onSource commits a block of the source in which write has published.
func (f *fixture) onSource(write func(sdk.Context, streamkeeper.Publisher) (uint64, error)) {
	_, err := write(f.source.GetContext(), f.source.App.(*chainApp).publisher)
	require.NoError(f, err)
	f.chains.CommitBlock(f.source)
}

func (f *fixture) publish(values ...string) { f.publishTo("price", values...) }

func (f *fixture) publishTo(name string, values ...string) {
	f.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (sequence uint64, err error) {
		for _, value := range values {
			if sequence, err = p.UpdateState(ctx, name, []byte(value)); err != nil {
				break
			}
		}
		return sequence, err
	})
}

func (f *fixture) request(mode types.Mode) types.Request {
	return types.Request{ClientID: f.client.ClientID, Stream: stream, Mode: mode, TimeoutHeight: 1 << 40, CallbackGasLimit: callbackGas}
}

// register opens a query of the test module.
func (f *fixture) register(request types.Request, budget ...sdk.Coin) uint64 {
	f.Helper()
	id, err := f.consumer.Register(f.ctx(), f.owner, request, budget)
	require.NoError(f, err)
	return id
}

// prove updates the client, and returns an answer with the proof of the query's stream.
func (f *fixture) prove(id uint64) *types.MsgAnswer {
	return f.proveKey(id, streamtypes.StoreKey, streamtypes.StreamKey(f.show(id).Query.Request.Stream))
}

func (f *fixture) proveKey(id uint64, store string, key []byte) *types.MsgAnswer {
	require.NoError(f, f.client.UpdateClient())
	proof, height := f.source.QueryProofForStore(store, key, f.source.LatestCommittedHeader.Header.Height)
	return &types.MsgAnswer{
		Relayer: f.relayer.String(), QueryID: id, Proof: proof,
		ProofHeight: types.Height{Revision: height.RevisionNumber, Block: height.RevisionHeight},
	}
}

// history returns a stream's entries as steps, and the cursor at each sequence from 0.
func history(t testing.TB, chain *ibctesting.TestChain, id string) (steps []types.Step, cursors []types.Cursor) {
	a := chain.App.(*chainApp)
	for at := (&streamtypes.Position{Stream: id, Height: a.LastBlockHeight()}); at != nil; {
		res, err := a.CommitMultiStore().(storetypes.Queryable).Query(
			&storetypes.RequestQuery{Path: "/vstream/key", Data: streamtypes.StreamKey(at.Stream), Height: at.Height})
		require.NoError(t, err)
		if res.Value == nil {
			break
		}
		cell, err := streamtypes.DecodeCell(res.Value)
		require.NoError(t, err)
		if steps == nil {
			at.Sequence, steps, cursors = cell.Sequence, make([]types.Step, cell.Sequence), make([]types.Cursor, cell.Sequence+1)
		}
		for offset, digest := range cell.Digests() {
			if sequence := cell.FirstSequence() + uint64(offset); sequence <= at.Sequence {
				steps[sequence-1] = types.Step{Height: cell.Height, UnixNano: cell.Time.UnixNano(), Kind: cell.Kind(offset), Data: cell.Values[offset]}
				cursors[sequence] = types.Cursor{Sequence: sequence, Digest: digest[:]}
			}
		}
		at = cell.Prior
	}
	return steps, cursors
}

// values returns an answer without a proof, with the entries from first to last.
func (f *fixture) values(id, first, last uint64) *types.MsgAnswer {
	steps, _ := history(f, f.source, f.show(id).Query.Request.Stream)
	return &types.MsgAnswer{Relayer: f.relayer.String(), QueryID: id, FirstSequence: first, Values: steps[first-1 : last]}
}

// link returns the hashes back from the anchor at end to the first of the new anchors.
func (f *fixture) link(id, end uint64, anchors ...uint64) *types.MsgLink {
	steps, cursors := history(f, f.source, f.show(id).Query.Request.Stream)
	msg := &types.MsgLink{Relayer: f.relayer.String(), QueryID: id, From: cursors[anchors[0]], Hashes: steps[anchors[0]:end], Anchors: anchors}
	for i, step := range msg.Hashes {
		hash := sha256.Sum256(step.Data)
		msg.Hashes[i].Data = hash[:]
	}
	return msg
}

func (f *fixture) anchorHead(id uint64) {
	msg := f.prove(id)
	msg.AnchorOnly = true
	f.ok(msg)
}

// run executes a message in the block that is being built, as a transaction would.
func (f *fixture) run(msg sdk.Msg, gas uint64) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("out of gas in %s", value.(storetypes.ErrorOutOfGas).Descriptor)
		}
	}()
	ctx, write := f.ctx().WithGasMeter(storetypes.NewGasMeter(gas)).CacheContext()
	result, err := f.MsgServiceRouter().Handler(msg)(ctx, msg)
	if err == nil {
		write()
		f.events = result.GetEvents()
	}
	return err
}

const ampleGas = 100_000_000

func (f *fixture) ok(msg sdk.Msg) {
	f.Helper()
	require.NoError(f, f.run(msg, ampleGas))
}

func (f *fixture) refused(want error, msg sdk.Msg) {
	f.Helper()
	require.ErrorIs(f, f.run(msg, ampleGas), want)
}

// changesNothing demands that a message succeeds without a single write.
func (f *fixture) changesNothing(msg sdk.Msg) {
	f.Helper()
	before := f.CommitMultiStore().WorkingHash()
	f.ok(msg)
	require.Equal(f, before, f.CommitMultiStore().WorkingHash())
	require.Empty(f, f.events)
}

func (f *fixture) show(id uint64) *types.QueryShowResponse {
	f.Helper()
	res, err := keeper.NewQueryServer(f.ICQKeeper).Show(f.ctx(), &types.QueryShowRequest{Id: id})
	require.NoError(f, err)
	return res
}

// expect commits the block, and then demands a query's status and all callbacks so far.
func (f *fixture) expect(id uint64, status types.Status, lines ...string) {
	f.Helper()
	f.commit()
	var got []string
	steps, _ := history(f, f.here, fmt.Sprint("test/log/", id))
	for _, step := range steps {
		got = append(got, string(step.Data))
	}
	require.Equal(f, lines, got)
	require.Equal(f, status, f.show(id).Query.Status)
	f.checkEscrow()
}

func (f *fixture) attributes(event, key string) (values []string) {
	for _, e := range f.events {
		if attribute, ok := e.GetAttribute(key); ok && e.Type == event {
			values = append(values, attribute.Value)
		}
	}
	return values
}

// gains returns a function that tells how much an account has gained since.
func (f *fixture) gains(account sdk.AccAddress) func() int64 {
	start := f.BankKeeper.GetBalance(f.ctx(), account, app.Denom).Amount
	return func() int64 { return f.BankKeeper.GetBalance(f.ctx(), account, app.Denom).Amount.Sub(start).Int64() }
}

func (f *fixture) setParams(change func(*types.Params)) {
	params := types.DefaultParams()
	change(&params)
	f.ok(&types.MsgUpdateParams{Authority: authority, Params: params})
}

var authority = authtypes.NewModuleAddress("gov").String()

func stake(amount int64) sdk.Coins { return sdk.NewCoins(sdk.NewInt64Coin(app.Denom, amount)) }

func hashOf(value string) []byte {
	hash := sha256.Sum256([]byte(value))
	return hash[:]
}
