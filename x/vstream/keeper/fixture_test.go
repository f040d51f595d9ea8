package keeper_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var (
	alice = sdk.AccAddress(bytes.Repeat([]byte{1}, 20)).String()
	bob   = sdk.AccAddress(bytes.Repeat([]byte{2}, 20)).String()
)

type testingT interface {
	streamtest.TB
	require.TestingT
}

// fixture is a chain with a publisher for the namespace oracle.
type fixture struct {
	*streamtest.Chain
	t       testingT
	pub     keeper.Publisher
	msgs    types.MsgServer
	queries types.QueryServer
}

func setup(t testingT, options ...streamtest.Option) *fixture {
	t.Helper()
	chain := streamtest.New(t, options...)
	return &fixture{chain, t, chain.Keeper.Publisher("oracle"), keeper.NewMsgServer(chain.Keeper), keeper.NewQueryServer(chain.Keeper)}
}

func toBytes(values ...string) [][]byte {
	raw := make([][]byte, len(values))
	for i, value := range values {
		raw[i] = []byte(value)
	}
	return raw
}

// fullCell returns values that fill a cell to the byte.
func fullCell() [][]byte {
	const size = (types.MaxCellBytes-types.CellHeadBytes)/8 - 4
	return slices.Repeat([][]byte{bytes.Repeat([]byte{0xff}, size)}, 8)
}

// must returns the sequence of a publication that has to succeed.
func (f *fixture) must(sequence uint64, err error) uint64 {
	f.t.Helper()
	require.NoError(f.t, err)
	return sequence
}

func (f *fixture) update(name string, values ...string) uint64 {
	f.t.Helper()
	return f.updateBytes(name, toBytes(values...))
}

func (f *fixture) updateBytes(name string, values [][]byte) uint64 {
	f.t.Helper()
	return f.must(f.pub.UpdateState(f.Context(), name, values[0], values[1:]...))
}

func (f *fixture) fork(name, parent string, at uint64, value string) uint64 {
	f.t.Helper()
	return f.must(f.pub.Fork(f.Context(), name, f.pub.ID(parent), at, []byte(value)))
}

func (f *fixture) endBlock() {
	f.t.Helper()
	require.NoError(f.t, f.Keeper.EndBlock(f.Context()))
}

func (f *fixture) requireValues(name string, want ...string) {
	f.t.Helper()
	require.Equal(f.t, want, f.Values(f.pub.ID(name)), name)
}

// deliver routes a message to its handler.
func (f *fixture) deliver(ctx sdk.Context, msg sdk.Msg) (err error) {
	switch msg := msg.(type) {
	case *types.MsgUpdateState:
		_, err = f.msgs.UpdateState(ctx, msg)
	case *types.MsgFinish:
		_, err = f.msgs.Finish(ctx, msg)
	case *types.MsgFail:
		_, err = f.msgs.Fail(ctx, msg)
	case *types.MsgFork:
		_, err = f.msgs.Fork(ctx, msg)
	case *types.MsgUpdateParams:
		_, err = f.msgs.UpdateParams(ctx, msg)
	default:
		panic(fmt.Sprintf("no handler for %T", msg))
	}
	return err
}

// send runs a message that has to succeed as a transaction, and returns its gas.
func (f *fixture) send(msg sdk.Msg) uint64 {
	f.t.Helper()
	return f.must(f.Tx(func(ctx sdk.Context) error { return f.deliver(ctx, msg) }))
}

func (f *fixture) setParams(change func(*types.Params)) {
	f.t.Helper()
	params := types.DefaultParams()
	change(&params)
	f.send(&types.MsgUpdateParams{Authority: f.Authority, Params: params})
}

func attributes(event sdk.Event) map[string]string {
	values := map[string]string{}
	for _, attribute := range event.Attributes {
		values[attribute.Key] = attribute.Value
	}
	return values
}

// requireJournal checks, as a follower would, that the cell events of the last block
// account for every root that the block added to the journal. The log must have kept up.
func (f *fixture) requireJournal(events sdk.Events) {
	f.t.Helper()
	leaves := map[uint64][]types.JournalLeaf{}
	for _, event := range events {
		if event.Type != types.EventTypeCell {
			continue
		}
		attrs := attributes(event)
		leaf := types.JournalLeaf{ID: attrs["stream"], FirstSequence: f.must(strconv.ParseUint(attrs["first_sequence"], 10, 64))}
		require.NoError(f.t, leaf.Digest.UnmarshalText([]byte(attrs["digest"])))
		sequence := f.must(strconv.ParseUint(attrs["journal_sequence"], 10, 64))
		leaves[sequence] = append(leaves[sequence], leaf)
	}
	if cell := f.Cell(types.JournalID); cell.GetHeight() == f.Height() {
		for i, root := range cell.Values {
			sequence := cell.FirstSequence() + uint64(i)
			if len(root) > 0 {
				require.Equal(f.t, root, types.JournalRoot(leaves[sequence]), "journal entry %d", sequence)
				delete(leaves, sequence)
			}
		}
	}
	require.Empty(f.t, leaves, "events without a journal entry")
	if head := f.log(); head != nil {
		require.NoError(f.t, head.ValidateAgainst(f.Cell(types.JournalID)))
	}
}

// The two chains differ only in that one was asked for something that has to leave no trace.
func requireSameOutcome(t *testing.T, control, f *fixture) {
	t.Helper()
	require.Equal(t, control.NextBlock(), f.NextBlock())
	require.Equal(t, control.AppHash(), f.AppHash())
}
