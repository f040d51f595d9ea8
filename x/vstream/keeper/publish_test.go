package keeper_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/store/rootmulti"
	storetypes "cosmossdk.io/store/types"

	addresscodec "github.com/cosmos/cosmos-sdk/codec/address"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestSpecificationExample(t *testing.T) {
	f := setup(t, streamtest.WithInitialHeight(5))
	f.must(f.pub.Fail(f.Context(), "b", []byte("boom")))
	f.update("a", "a")
	f.update("a", "")
	const digest2 = "d95398250ed9c98dc043d00c3238cb39db78e8bb425d588ba2f8bb5959c9633d"
	events := f.NextBlock()
	f.requireJournal(events)
	require.Equal(t, "a2cd0ad26188413c1c294738fd9c50c4752d28093d72bf7e0c27138e5c3e531f", hex.EncodeToString(f.Cell(types.JournalID).Values[0]))

	var lines []string
	for _, event := range events {
		line := event.Type
		for _, attribute := range event.Attributes {
			line += " " + attribute.Key + "=" + attribute.Value
		}
		lines = append(lines, line)
	}
	require.Equal(t, []string{
		"vstream_publish stream=oracle/b first_sequence=1 sequence=1 end_state=END_STATE_FAILED",
		"vstream_publish stream=oracle/a first_sequence=1 sequence=1 end_state=END_STATE_OPEN",
		"vstream_publish stream=oracle/a first_sequence=2 sequence=2 end_state=END_STATE_OPEN",
		"vstream_cell stream=oracle/a first_sequence=1 sequence=2 end_state=END_STATE_OPEN digest=" + digest2 + " journal_sequence=1",
		"vstream_cell stream=oracle/b first_sequence=1 sequence=1 end_state=END_STATE_FAILED digest=" +
			hex.EncodeToString(f.Cell("oracle/b").Digest) + " journal_sequence=1",
	}, lines)

	for range 3 {
		hash := f.AppHash()
		require.Empty(t, f.NextBlock())
		require.Equal(t, hash, f.AppHash(), "an idle block changes nothing")
	}
	ctx := f.Context().WithBlockTime(time.Unix(0, 1700000020500000001))
	f.must(f.pub.Finish(ctx, "a", []byte("done")))
	f.NextBlock()
	require.Equal(t, "0809120c0894e2cfaa061081cab5ee011803"+
		"2220aa196b70953517131f56199053957e05d1d852dc713e7ee311b1d6b0cee8a8d32802"+
		"32320a086f7261636c652f611005180220012a20"+digest2+"7a04646f6e65", hex.EncodeToString(f.Prove("oracle/a").Value))
}

func keyPath(id string) string {
	return merkle.KeyPath{}.AppendKey([]byte("vstream"), merkle.KeyEncodingHex).AppendKey([]byte("\x01"+id), merkle.KeyEncodingHex).String()
}

func TestAStreamIsOneProvableKey(t *testing.T) {
	f := setup(t)
	var want []string
	for block := range 20 {
		for i := range 10 * block {
			want = append(want, strings.Repeat(strconv.Itoa(i), block))
			require.EqualValues(t, len(want), f.update("a", want[len(want)-1]))
		}
		f.NextBlock()
	}
	f.requireValues("a", want...)
	require.Equal(t, []string{"\x01oracle/a", "\x01vstream/journal", "\x02", "\x04"}, f.Keeper.StoreKeys(f.QueryContext(f.Height())))

	res, runtime := f.Prove("oracle/a"), rootmulti.DefaultProofRuntime()
	require.NoError(t, runtime.VerifyValue(res.ProofOps, f.AppHash(), keyPath("oracle/a"), res.Value))
	cell, err := types.DecodeCell(res.Value)
	require.NoError(t, err)
	require.Equal(t, toBytes(want[len(want)-190:]...), cell.Values)
}

func TestAbsenceIsProvable(t *testing.T) {
	smallest := &types.GenesisState{Params: types.Params{MaxValueBytes: 1, MaxCellBytes: 517, MaxCellValues: 1}}
	for name, genesis := range map[string]*types.GenesisState{"default": types.DefaultGenesis(), "smallest params": smallest, "left out": nil} {
		t.Run(name, func(t *testing.T) {
			f := setup(t, streamtest.WithGenesis(genesis))
			f.NextBlock()
			res := f.Prove("oracle/a")
			require.Nil(t, res.Value)
			require.NoError(t, rootmulti.DefaultProofRuntime().VerifyAbsence(res.ProofOps, f.AppHash(), keyPath("oracle/a")))
		})
	}
}

func TestValuesRoundTrip(t *testing.T) {
	binary := make([]byte, 256)
	for i := range binary {
		binary[i] = byte(i)
	}
	f := setup(t)
	values := [][]byte{{}, binary, bytes.Repeat([]byte{0x7a}, types.MaxValueBytes), {0}, {}}
	f.updateBytes("a", values)
	f.updateBytes("full", fullCell())
	f.updateBytes("many", make([][]byte, types.MaxCellValues))
	reused := []byte("kept")
	f.updateBytes("reused", [][]byte{reused})
	copy(reused, "lost")
	f.NextBlock()
	require.Equal(t, values, f.Cell("oracle/a").Values)
	require.Equal(t, fullCell(), f.Cell("oracle/full").Values)
	require.LessOrEqual(t, len(f.Prove("oracle/full").Value), types.MaxCellBytes)
	require.Len(t, f.Cell("oracle/many").Values, types.MaxCellValues)
	f.requireValues("reused", "kept")
}

func TestDroppedWorkLeavesNoTrace(t *testing.T) {
	control, f := setup(t), setup(t)
	work := func(ctx sdk.Context) error {
		for _, size := range []int{1, 5000, 1} {
			f.must(f.pub.UpdateState(ctx, "a", make([]byte, size)))
		}
		f.must(f.pub.Fork(ctx, "b", "oracle/a", 0, nil))
		f.must(f.pub.Finish(ctx, "a", nil))
		return errors.New("the next message fails")
	}
	drop := func() {
		_, err := f.Tx(work)
		require.Error(t, err)
		simulation, _ := f.Context().WithExecMode(sdk.ExecModeSimulate).CacheContext()
		require.Error(t, work(simulation))
	}
	drop()
	requireSameOutcome(t, control, f)
	for _, value := range []string{"1", "2"} {
		control.update("a", value)
		f.update("a", value)
		drop()
	}
	control.endBlock()
	f.endBlock()
	drop()
	requireSameOutcome(t, control, f)
	f.requireValues("a", "1", "2")
}

func TestTerminalEntries(t *testing.T) {
	for how, kind := range map[string]types.EndState{"finished": types.EndStateFinished, "failed": types.EndStateFailed} {
		t.Run(how, func(t *testing.T) {
			f := setup(t)
			end := f.pub.Finish
			if kind == types.EndStateFailed {
				end = f.pub.Fail
			}
			f.updateBytes("a", fullCell())
			f.updateBytes("many", make([][]byte, types.MaxCellValues))
			require.EqualValues(t, 9, f.must(end(f.Context(), "a", make([]byte, types.MaxValueBytes))), "a full cell can end")
			require.EqualValues(t, 10_001, f.must(end(f.Context(), "many", nil)))

			for _, step := range []func(){func() {}, f.endBlock, func() { f.Commit() }} {
				step()
				_, updateErr := f.pub.UpdateState(f.Context(), "a", nil)
				_, finishErr := f.pub.Finish(f.Context(), "a", nil)
				_, failErr := f.pub.Fail(f.Context(), "a", nil)
				for _, err := range []error{updateErr, finishErr, failErr} {
					require.ErrorIs(t, err, types.ErrStreamEnded)
					require.ErrorContains(t, err, "oracle/a "+how+" at sequence 9")
				}
				_, err := f.pub.Fork(f.Context(), "a", "oracle/many", 0, nil)
				require.ErrorIs(t, err, types.ErrStreamExists)
			}
			history := f.History("oracle/a")
			require.Len(t, history, 9)
			require.Equal(t, []types.EndState{types.EndStateOpen, kind}, []types.EndState{history[7].Kind, history[8].Kind})
		})
	}
}

func TestMessages(t *testing.T) {
	f := setup(t)
	ctx := f.Context()
	updated, err := f.msgs.UpdateState(ctx, &types.MsgUpdateState{Owner: alice, Name: "a", Values: toBytes("1", "2"), FirstSequence: 1})
	require.NoError(t, err)
	require.Equal(t, &types.MsgUpdateStateResponse{ID: alice + "/a", Sequence: 2}, updated)
	forked, err := f.msgs.Fork(ctx, &types.MsgFork{Owner: bob, Name: "a", Parent: alice + "/a", ParentSequence: 1, Values: toBytes("x")})
	require.NoError(t, err)
	require.Equal(t, &types.MsgForkResponse{ID: bob + "/a", Sequence: 2}, forked)
	finished, err := f.msgs.Finish(ctx, &types.MsgFinish{Owner: strings.ToUpper(alice), Name: "a", Value: []byte("3"), FirstSequence: 3})
	require.NoError(t, err)
	require.Equal(t, &types.MsgFinishResponse{ID: alice + "/a", Sequence: 3}, finished, "an account has one namespace")
	failed, err := f.msgs.Fail(ctx, &types.MsgFail{Owner: bob, Name: "a", Reason: []byte("y"), FirstSequence: 3})
	require.NoError(t, err)
	require.Equal(t, &types.MsgFailResponse{ID: bob + "/a", Sequence: 3}, failed)
	f.NextBlock()
	require.Equal(t, []string{"1", "2", "3"}, f.Values(alice+"/a"))
	require.Equal(t, []string{"1", "x", "y"}, f.Values(bob+"/a"))
	require.Equal(t, types.EndStateFinished, f.Cell(alice+"/a").EndState)
	require.Equal(t, types.EndStateFailed, f.Cell(bob+"/a").EndState)
}

func TestNamespaces(t *testing.T) {
	f := setup(t)
	for namespace, want := range map[string]string{
		"oracle": "claimed already", "vstream": "reserved", "oracle/price": "no slash", "": "empty", "..": "segment", "a b": "contains",
		alice: "an address", strings.ToUpper(alice): "an address", sdk.ValAddress("validator").String(): "an address",
	} {
		require.ErrorContains(t, panicOf(func() { f.Keeper.Publisher(namespace) }), want, namespace)
	}

	// A name that looks like another's ID stays inside its own namespace.
	f.update("a", "mine")
	f.must(f.Keeper.Publisher("Oracle").UpdateState(f.Context(), "a", []byte("theirs")))
	f.send(&types.MsgUpdateState{Owner: alice, Name: "oracle/a", Values: toBytes("hers")})
	_, err := f.pub.UpdateState(f.Context(), "../"+types.JournalID, nil)
	require.ErrorIs(t, err, types.ErrInvalidID)
	f.NextBlock()
	f.requireValues("a", "mine")
	require.Equal(t, []string{"hers"}, f.Values(alice+"/oracle/a"))
}

func panicOf(fn func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	fn()
	return nil
}

func TestWiringMistakes(t *testing.T) {
	key, transient := storetypes.NewKVStoreKey(types.StoreKey), storetypes.NewTransientStoreKey(types.TransientStoreKey)
	codec := addresscodec.NewBech32Codec("cosmos")
	require.NotPanics(t, func() { keeper.NewKeeper(key, transient, codec, alice) })
	require.Panics(t, func() { keeper.NewKeeper(storetypes.NewKVStoreKey("streams"), transient, codec, alice) })
	require.Panics(t, func() { keeper.NewKeeper(key, nil, codec, alice) })
	require.ErrorContains(t, panicOf(func() { keeper.NewKeeper(key, transient, codec, "gov") }), "not an address")

	ctx := setup(t).Context()
	_, err := keeper.Publisher{}.UpdateState(ctx, "a", nil)
	require.ErrorIs(t, err, types.ErrNotInitialized)
	_, err = keeper.Publisher{}.Head(ctx, "a")
	require.ErrorIs(t, err, types.ErrNotInitialized)
}

func TestHeadSeesStagedValues(t *testing.T) {
	f := setup(t)
	_, err := f.pub.Head(f.Context(), "a")
	require.ErrorIs(t, err, types.ErrStreamNotFound)
	_, err = f.pub.Head(f.Context(), "")
	require.ErrorIs(t, err, types.ErrInvalidID)
	f.update("a", "1")
	f.NextBlock()
	f.update("a", "2", "3")
	staged, err := f.pub.Head(f.Context(), "a")
	require.NoError(t, err)
	require.EqualValues(t, 3, staged.Sequence)
	f.NextBlock()
	stored, err := f.pub.Head(f.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, staged, stored)
}

func TestParamsTakeEffectAtOnce(t *testing.T) {
	f := setup(t)
	f.update("a", "1", "2", "3")
	f.setParams(func(p *types.Params) { p.MaxValueBytes, p.MaxCellValues, p.AccountsMayPublish = 1, 2, false })
	params, err := f.Keeper.Params(f.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, params.MaxCellValues)

	_, err = f.pub.UpdateState(f.Context(), "a", nil)
	require.ErrorIs(t, err, types.ErrCellFull)
	_, err = f.pub.UpdateState(f.Context(), "b", []byte("12"))
	require.ErrorIs(t, err, types.ErrValueTooLarge)
	require.ErrorIs(t, f.deliver(f.Context(), &types.MsgFinish{Owner: alice, Name: "a"}), types.ErrAccountsDisabled)
	f.NextBlock()
	f.update("a", "4")
	f.NextBlock()
	f.requireValues("a", "1", "2", "3", "4")
}
