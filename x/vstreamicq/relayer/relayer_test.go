package relayer_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	clienttypes "github.com/cosmos/ibc-go/v10/modules/core/02-client/types"
	commitmenttypes "github.com/cosmos/ibc-go/v10/modules/core/23-commitment/types"
	ibctm "github.com/cosmos/ibc-go/v10/modules/light-clients/07-tendermint"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

func TestRelayer(t *testing.T) {
	tests := map[string]func(fixture){
		"largest-cell":  testLargestCell,
		"bad-config":    testBadConfig,
		"bad-queries":   testBadQueries,
		"spoiler":       testSpoiler,
		"crowd":         testCrowd,
		"little-gas":    testLittleGas,
		"stream-server": testStreamServer,
		"idle":          testIdle,
		"validators":    testValidatorsChange,
		"kill-and-race": testKillAndRace,
		"commands":      testCommands,
		"providers":     testProviders,
		"failover":      testFailover,
		"small-bodies":  testSmallBodies,
		"passing-limit": testPassingLimit,
		"staking":       testDeniedStaking,
		"periods":       testPeriods,
		"waiting":       testWaiting,
	}
	names := slices.Sorted(maps.Keys(tests))
	source := localnet.New(t, localnet.Config{ChainID: "source-3"})
	destination := localnet.New(t, localnet.Config{ChainID: "destination", Keys: append([]string{rival}, names...)})
	for _, name := range names {
		t.Run(name, func(t *testing.T) { tests[name](fixture{T: t, source: source, destination: destination, key: name}) })
	}
}

func stake(amount int64) sdk.Coins { return sdk.NewCoins(sdk.NewInt64Coin(app.Denom, amount)) }

// The nodes have CometBFT's default limits for requests and transactions.
func testLargestCell(f fixture) {
	largest := bytes.Repeat([]byte("x"), streamtypes.MaxValueBytes)
	const framing = 4
	rest := streamtypes.MaxCellBytes - streamtypes.CellHeadBytes - 7*(len(largest)+framing) - framing
	values := append(slices.Repeat([][]byte{largest}, 7), largest[:rest])
	hash, err := f.source.Broadcast(f.Context(), localnet.Key, 40_000_000, f.update("big", append(values, nil)...))
	require.NoError(f, err)
	_, err = f.source.WaitTx(f.Context(), hash)
	require.ErrorIs(f, err, streamtypes.ErrCellFull, "the cell could be larger")
	hash, err = f.source.Broadcast(f.Context(), localnet.Key, 40_000_000, f.update("big", values...), f.finish("big", largest))
	require.NoError(f, err)
	_, err = f.source.WaitTx(f.Context(), hash)
	require.NoError(f, err)

	r := f.dial(relayer.Config{})
	copied := f.mirror(r.ClientID(), "big")
	once := f.register(types.Request{ClientID: r.ClientID(), Stream: f.id("big"), Mode: types.ModeOnce, IdleTimeoutSeconds: 3600})
	every := f.register(types.Request{ClientID: r.ClientID(), Stream: f.id("big"), Mode: types.ModeEvery})
	r.start()
	f.requireMirrored("big", copied, 9)
	for _, id := range []uint64{copied, once, every} {
		var msgs []sdk.Msg
		f.until(func() bool { msgs = f.sent(fmt.Sprintf("vstreamicq_close.query_id='%d'", id)); return len(msgs) > 0 })
		answer := msgs[len(msgs)-1].(*types.MsgAnswer)
		require.Empty(f, answer.Values)
		require.Greater(f, len(answer.Proof), streamtypes.MaxCellBytes+streamtypes.MaxValueBytes-streamtypes.CellHeadBytes)
	}
	require.Equal(f, largest, f.show(once).Result.Value)
}

func testBadConfig(f fixture) {
	_, err := relayer.Dial(f.Context(), f.config(relayer.Config{MaxGas: 1000}))
	require.ErrorContains(f, err, "raise --max-gas")
	own := f.dial(relayer.Config{}).ClientID()
	for want, change := range map[string]func(*relayer.Config){
		"1 to 1000 values":    func(c *relayer.Config) { c.MaxValues = 1001 },
		"below the unbonding": func(c *relayer.Config) { c.TrustingPeriod, c.UnbondingPeriod = time.Hour, time.Hour },
		"is not an address":   func(c *relayer.Config) { c.FeeGranter = "junk" },
		"is no such client":   func(c *relayer.Config) { c.ClientID = "07-tendermint-999" },
		"has no account":      func(c *relayer.Config) { c.Node = f.source.RPC },
		"RPC port":            func(c *relayer.Config) { c.Node = f.destination.REST },
		"it follows chain":    func(c *relayer.Config) { c.ClientID, c.Source = own, f.reader(f.destination) },
	} {
		config := f.config(relayer.Config{})
		change(&config)
		_, err := relayer.Dial(f.Context(), config)
		require.ErrorContains(f, err, want)
	}
	f.key = rival
	require.NotEqual(f, own, f.dial(relayer.Config{}).ClientID(), "a stranger's client is not adopted")
}

func testBadQueries(f fixture) {
	r := f.dial(relayer.Config{})
	f.publish(f.update("s", numbered("a", 3)...))
	request := func(name string, mode types.Mode) types.Request {
		return types.Request{ClientID: r.ClientID(), Stream: f.id(name), Mode: mode}
	}
	foreign, future := request("s", types.ModeEvery), request("s", types.ModeNewest)
	foreign.After = types.Cursor{Sequence: 1, Digest: make([]byte, sha256.Size)}
	future.AfterHeight = types.Height{Revision: 4}
	unserved := []uint64{f.register(foreign), f.register(future), f.register(request("missing", types.ModeEvery))}
	canceled, newest, good := f.register(request("s", types.ModeEvery)), f.register(request("s", types.ModeNewest)), f.mirror(r.ClientID(), "s")
	r.start()
	f.waitCursor(canceled, 3)

	// The cancellation races with the relayer's answer.
	f.publish(f.update("s", numbered("b", 3)...))
	f.commit(f.destination, nil, &types.MsgCancel{Owner: f.owner(), QueryID: canceled})
	f.publish(f.finish("s", []byte("done")))
	f.requireMirrored("s", good, 7)
	f.waitCursor(newest, 7)
	for _, id := range unserved {
		shown := f.show(id)
		require.Equal(f, shown.Query.Request.After, shown.Query.Cursor)
		require.Empty(f, shown.Anchors)
	}
	require.Less(f, f.show(canceled).Query.Cursor.Sequence, uint64(7))
	require.Positive(f, r.metric("errors_total"))
}

// One query has to shrink its steps, and another does not fit at all.
func testLittleGas(f fixture) {
	r := f.dial(relayer.Config{MaxGas: 2_900_000})
	f.publish(f.update("s", numbered("a", 190)...), f.finish("s", nil), f.update("huge", make([]byte, 60_000)))
	impossible, good := f.mirror(r.ClientID(), "huge"), f.mirror(r.ClientID(), "s")
	r.start()
	f.requireMirrored("s", good, 191)
	require.Zero(f, f.show(impossible).Query.Cursor.Sequence)
	require.Greater(f, len(f.sent(fmt.Sprintf("vstreamicq_deliver.query_id='%d'", good))), 2)
}

func testStreamServer(f fixture) {
	f.source = localnet.New(f, localnet.Config{ChainID: "served"})
	settings := server.DefaultConfig(f.TempDir())
	settings.HTTPAddress, settings.GRPCAddress, settings.Logger = "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	settings.Reader = client.Config{Nodes: []string{f.source.RPC}, Trust: trustRoot(f.source), Logger: settings.Logger}
	served, err := server.Start(f.Context(), settings)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, served.Close()) })

	f.publish(f.update("parent", numbered("a", 20)...))
	f.publish(f.update("parent", numbered("b", 20)...))
	f.publish(&streamtypes.MsgFork{Owner: f.publisher(), Name: f.key + "/s", Parent: f.id("parent"), ParentSequence: 30, Values: numbered("c", 5)})
	f.server = served.URL()
	r := f.dial(relayer.Config{MaxValues: 8})
	copied := f.mirror(r.ClientID(), "s")
	r.start()
	f.waitCursor(copied, 35)
	f.publish(f.finish("s", []byte("done")))
	f.requireMirrored("s", copied, 36)
}

func testIdle(f fixture) {
	// A client whose only consensus state claims to be a week old is due for an update.
	snapshot, err := f.reader(f.source).Provable(f.Context(), streamtypes.JournalID)
	require.NoError(f, err)
	header := snapshot.Header
	const week = 7 * 24 * time.Hour
	create, err := clienttypes.NewMsgCreateClient(
		ibctm.NewClientState(header.ChainID, ibctm.DefaultTrustLevel, 2*week, 3*week, time.Hour,
			clienttypes.NewHeight(3, uint64(header.Height)), commitmenttypes.GetSDKSpecs(), nil),
		ibctm.NewConsensusState(header.Time.Add(-week), commitmenttypes.NewMerkleRoot(header.AppHash), header.NextValidatorsHash), f.owner())
	require.NoError(f, err)
	var created clienttypes.MsgCreateClientResponse
	f.commit(f.destination, &created, create)

	r := f.dial(relayer.Config{ClientID: created.ClientId, MinFee: stake(5)})
	r.start()
	f.until(func() bool {
		return r.metric("client_expiry_timestamp_seconds") >= float64(header.Time.Add(2*week).Unix())
	})
	require.EqualValues(f, 1, f.transactions())

	same := sha256.Sum256([]byte("same"))
	request := types.Request{ClientID: created.ClientId, Stream: f.id("s"), Mode: types.ModeNewest}
	unpaid := f.register(request)
	request.DiffersFrom, request.Fee = same[:], stake(5)
	paid := f.register(request, stake(50)...)
	f.publish(f.update("s", []byte("same")))
	f.until(func() bool { return r.metric("queries") == 2 })
	require.NoError(f, f.destination.WaitBlocks(f.Context(), 30))
	require.EqualValues(f, 1, f.transactions())

	f.publish(f.update("s", []byte("other")))
	f.waitCursor(paid, 2)
	require.NoError(f, f.destination.WaitBlocks(f.Context(), 30))
	require.EqualValues(f, 2, f.transactions(), "the update and the answer travel together")
	require.Zero(f, f.show(unpaid).Query.Cursor.Sequence)
	f.until(func() bool { return r.metric("delivered_total") == 1 })
}

// The validator with most of the power that the client trusts leaves.
func testValidatorsChange(f fixture) {
	f.source = localnet.New(f, localnet.Config{ChainID: "changing", Validators: 2})
	node, err := f.source.ClientContext()
	require.NoError(f, err)
	delegations, err := stakingtypes.NewQueryClient(node).DelegatorDelegations(f.Context(),
		&stakingtypes.QueryDelegatorDelegationsRequest{DelegatorAddr: f.publisher()})
	require.NoError(f, err)
	var leaver string
	var bonded sdk.Coin
	status, err := node.Client.Status(f.Context())
	require.NoError(f, err)
	for _, delegation := range delegations.DelegationResponses {
		res, err := stakingtypes.NewQueryClient(node).Validator(f.Context(),
			&stakingtypes.QueryValidatorRequest{ValidatorAddr: delegation.Delegation.ValidatorAddress})
		require.NoError(f, err)
		if !bytes.Contains(res.Validator.ConsensusPubkey.Value, status.ValidatorInfo.PubKey.Bytes()) {
			leaver, bonded = res.Validator.OperatorAddress, delegation.Balance
		}
	}
	clientID, extra := f.dial(relayer.Config{}).ClientID(), bonded.Add(bonded)
	require.NoError(f, f.source.WaitBlocks(f.Context(), 2))
	f.publish(stakingtypes.NewMsgDelegate(f.publisher(), leaver, extra), f.finish("before", nil))
	require.NoError(f, f.source.WaitBlocks(f.Context(), 3))
	f.Run("a reader that trusts no header as old as the client's", func(t *testing.T) {
		f := f
		f.T = t
		config := client.Config{Nodes: []string{f.source.RPC}, Timeout: localnet.Patience}
		config.Trust, err = client.UnverifiedRoot(f.Context(), config, 0)
		require.NoError(f, err)
		late, err := client.Dial(f.Context(), config)
		require.NoError(f, err)
		f.Cleanup(late.Close)
		_, err = late.Validators(f.Context(), 1, make([]byte, sha256.Size))
		require.ErrorIs(f, err, client.ErrUnavailable)

		copied := f.mirror(clientID, "before")
		f.dial(relayer.Config{Source: late}).start()
		f.waitCursor(copied, 1)
	})
	r := f.dial(relayer.Config{})

	f.publish(stakingtypes.NewMsgUndelegate(f.publisher(), leaver, bonded.Add(extra)))
	require.NoError(f, f.source.WaitBlocks(f.Context(), 3))
	f.publish(f.finish("s", []byte("after")))
	copied := f.mirror(r.ClientID(), "s")
	r.start()
	f.requireMirrored("s", copied, 1)
	f.until(func() bool { return len(f.sent(fmt.Sprintf("vstreamicq_close.query_id='%d'", copied))) > 2 })
}
