package keeper_test

import (
	"slices"
	"testing"

	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// log returns the stored log, or nil under format 1.
func (f *fixture) log() *types.LogHead {
	f.t.Helper()
	res, err := keeper.NewLogServer(f.Keeper).Head(f.Context(), &types.LogHeadRequest{})
	require.NoError(f.t, err)
	return res.Log
}

// requireLog demands that the log is CometBFT's tree over the journal's entries from first on.
func (f *fixture) requireLog(first uint64, journal []streamtest.Entry) {
	f.t.Helper()
	var (
		leaves  [][]byte
		imports []uint64
	)
	for _, entry := range journal {
		if entry.Sequence < first {
			continue
		}
		leaves = append(leaves, entry.Digest[:])
		if len(entry.Value) == 0 {
			imports = append(imports, entry.Sequence)
		}
	}
	head := f.log()
	require.Equal(f.t, first, head.FirstSequence)
	require.EqualValues(f.t, len(leaves), head.Leaves)
	require.Equal(f.t, f.Cell(types.JournalID).GetSequence(), head.LastSequence())
	require.Equal(f.t, merkle.HashFromByteSlices(leaves), head.Root())
	require.Equal(f.t, imports, head.Imports)
}

func (f *fixture) publishBlocks(count int) {
	for range count {
		f.update("a", "value")
		f.NextBlock()
	}
}

func TestLogTakesEveryFlush(t *testing.T) {
	f := setup(t)
	f.NextBlock()
	f.requireLog(1, nil)
	f.publishBlocks(2)
	f.update("a", "early")
	f.endBlock()
	for range 256 {
		f.update("b", "late")
	}
	f.Commit()
	f.requireLog(1, f.History(types.JournalID))
	require.EqualValues(t, 259, f.log().Leaves)

	idle := f.AppHash()
	f.NextBlock()
	require.Equal(t, idle, f.AppHash())
}

func TestStartLog(t *testing.T) {
	f := setup(t, streamtest.WithFormat1())
	f.publishBlocks(3)
	f.setParams(func(*types.Params) {})
	f.NextBlock()
	require.Nil(t, f.log(), "only StartLog starts it")

	f.update("a", "staged before the start")
	for range 3 {
		require.NoError(t, f.Keeper.StartLog(f.Context()))
		f.publishBlocks(1)
		f.requireLog(3, f.History(types.JournalID))
	}
}

func TestLogAcrossImports(t *testing.T) {
	for name, test := range map[string]struct {
		options []streamtest.Option
		first   uint64
	}{"format 1": {[]streamtest.Option{streamtest.WithFormat1()}, 3}, "format 2": {nil, 1}} {
		t.Run(name, func(t *testing.T) {
			f := setup(t, test.options...)
			f.publishBlocks(3)
			journal := f.History(types.JournalID)
			for _, firstBlock := range []func(){
				func() { f.update("a", "beside the boundary") },
				func() {},
				func() { f.endBlock(); f.update("a", "late") },
			} {
				f = f.restart(1)
				firstBlock()
				f.NextBlock()
				journal = append(journal, slices.DeleteFunc(f.History(types.JournalID), func(e streamtest.Entry) bool {
					return e.Sequence <= uint64(len(journal))
				})...)
				f.requireLog(test.first, journal)
			}
			require.Equal(t, []uint64{4, 6, 7}, f.log().Imports)
		})
	}
}

func TestLogStartsAtABoundary(t *testing.T) {
	old := setup(t)
	old.publishBlocks(1)
	seeded := types.DefaultGenesis()
	seeded.Streams = []types.Stream{{ID: "oracle/a", Cell: old.Cell("oracle/a")}}

	for _, options := range [][]streamtest.Option{nil, {streamtest.WithFormat1()}} {
		f := setup(t, append(options, streamtest.WithGenesis(seeded))...)
		f.NextBlock()
		require.NoError(t, f.Keeper.StartLog(f.Context()))
		f.requireLog(1, f.History(types.JournalID))
		require.Equal(t, []uint64{1}, f.log().Imports)
	}
}

// An upgrade handler may import streams after RunMigrations has initialized the module.
func TestImportReplacesTheEmptyLog(t *testing.T) {
	old, f := setup(t, streamtest.WithFormat1()), setup(t)
	old.publishBlocks(2)
	genesis, err := old.Keeper.ExportGenesis(old.Context())
	require.NoError(t, err)
	require.NoError(t, f.Keeper.InitGenesis(f.Context(), genesis))
	f.requireJournal(f.NextBlock())
	require.EqualValues(t, 2, f.log().FirstSequence)

	genesis.Log = f.log()
	require.ErrorContains(t, genesis.Validate(), "log: it ends at sequence 3, and the journal at 2")
}

func TestLogThatFellBehindStopsTheChain(t *testing.T) {
	f := setup(t)
	stale := goldenCodec.MustMarshal(f.log())
	f.publishBlocks(1)
	f.Keeper.Store(f.Context()).Set(types.LogKey(), stale)
	f.update("a", "value")
	require.ErrorIs(t, f.Keeper.EndBlock(f.Context()), types.ErrInvalidLog)
}
