package keeper_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cosmossdk.io/core/header"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestEveryPhaseOfABlockArrivesInOrder(t *testing.T) {
	for _, height := range []int64{1, 100} {
		f := setup(t, streamtest.WithInitialHeight(height))
		initChain := f.Context().WithBlockTime(f.Context().BlockTime().Add(-time.Minute))
		if height == 1 {
			initChain = initChain.WithBlockHeight(0).WithHeaderInfo(header.Info{})
		}
		f.must(f.pub.UpdateState(initChain, "a", []byte("genesis")))
		// x/staking calls its hooks at height 0 during genesis, whatever the initial height.
		f.must(f.pub.UpdateState(initChain.WithBlockHeight(0), "hook", []byte("validator")))
		f.update("a", "begin")
		f.update("a", "early end")
		f.endBlock()
		f.update("a", "late end")
		f.update("b", "late and new")
		f.fork("c", "a", 0, "late fork")
		f.must(f.pub.Finish(f.Context(), "b", []byte("late finish")))
		f.endBlock() // a second call adds nothing
		f.requireJournal(f.Commit())

		require.Equal(t, toBytes("genesis", "begin", "early end", "late end"), f.Cell("oracle/a").Values)
		require.Equal(t, height, f.Cell("oracle/a").Height)
		f.requireValues("hook", "validator")
		f.requireValues("b", "late and new", "late finish")
		f.requireValues("c", "genesis", "begin", "early end", "late end", "late fork")
		require.Len(t, f.History(types.JournalID), 5, "one entry for EndBlock, and one for each later publication")

		f.endBlock()
		f.update("a", "late in an idle block")
		f.requireJournal(f.Commit())
		require.Len(t, f.History("oracle/a"), 5)
		require.Len(t, f.History(types.JournalID), 6)
	}
}

func TestLateFlushesAreBounded(t *testing.T) {
	prepare := func() *fixture {
		f := setup(t)
		f.setParams(func(p *types.Params) { p.MaxCellValues = 200 }) // which does not bind the journal
		f.update("0", "early")
		f.endBlock()
		for i := range 256 {
			f.update(strconv.Itoa(i%2), "late")
		}
		return f
	}
	control, f := prepare(), prepare()
	for _, name := range []string{"0", "new"} {
		_, err := f.pub.UpdateState(f.Context(), name, nil)
		require.ErrorIs(t, err, types.ErrEndBlockOrder)
		require.ErrorContains(t, err, "256 publications")
		require.ErrorContains(t, err, "put vstream last")
	}
	f.requireJournal(f.Commit())
	control.Commit()
	require.Equal(t, control.AppHash(), f.AppHash())
	require.Len(t, f.History(types.JournalID), 257)

	f.endBlock()
	require.EqualValues(t, 130, f.update("0", "the count starts again"))
}

func TestMissingEndBlockerIsReported(t *testing.T) {
	f := setup(t)
	f.update("a", "never flushed")
	f.Commit()
	for range 2 {
		_, err := f.pub.UpdateState(f.Context(), "b", nil)
		require.ErrorIs(t, err, types.ErrEndBlockOrder)
		require.ErrorContains(t, err, "block 1 was never flushed; add vstream to the app's EndBlockers")
		f.Commit()
	}
	f.NextBlock() // the app is repaired
	f.update("a", "1")
	f.NextBlock()
	f.requireValues("a", "1")
}

func TestMissingEndBlockerFailsTheFirstPublication(t *testing.T) {
	f := setup(t)
	f.Commit()
	_, err := f.pub.UpdateState(f.Context(), "a", nil)
	require.ErrorContains(t, err, "add vstream to the app's EndBlockers")
}

func TestUninitializedModuleRefuses(t *testing.T) {
	f := setup(t, streamtest.WithGenesis(nil))
	for range 2 {
		_, err := f.pub.UpdateState(f.Context(), "a", nil)
		require.ErrorIs(t, err, types.ErrNotInitialized)
		require.ErrorContains(t, err, "to the genesis file")
		require.Empty(t, f.NextBlock())
	}
	exported, err := f.Keeper.ExportGenesis(f.QueryContext(f.Height()))
	require.NoError(t, err)
	require.Equal(t, types.DefaultGenesis(), exported)

	f.setParams(func(*types.Params) {}) // governance can repair it
	f.update("a", "1")
	f.NextBlock()
	f.requireValues("a", "1")
}
