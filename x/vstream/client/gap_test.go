package client_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func requireGap(t *testing.T, err error, first, last uint64) {
	t.Helper()
	gap, ok := errors.AsType[*client.GapError](err)
	require.True(t, ok, "not a gap: %v", err)
	require.Equal(t, [2]uint64{first, last}, [2]uint64{gap.First, gap.Last})
}

func TestGaps(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 30, 2)
	node := chain.Node()
	node.PruneStateRange(5, 10) // the oldest cells are there, and cannot be linked
	r := dial(t, configFor(chain, node.URL()))

	entries, err := take(r.History(deadline(t), feed), 0)
	require.Equal(t, numbered(60, 21), texts(entries))
	requireGap(t, err, 1, 20)
	require.ErrorContains(t, err, "archive node")

	entries, err = take(r.Since(deadline(t), client.Cursor{Stream: feed, Sequence: 3}), 0)
	require.Empty(t, entries)
	requireGap(t, err, 4, 20)

	var gaps []error
	skip := client.SkipGaps(func(gap *client.GapError) { gaps = append(gaps, gap) })
	require.Equal(t, numbered(21, 60), mustRead(t, r.Since(deadline(t), start, skip), 40))
	require.Len(t, gaps, 1)
	requireGap(t, gaps[0], 1, 20)

	require.Equal(t, numbered(21, 60), mustRead(t, r.Since(deadline(t), client.Cursor{Stream: feed, Sequence: 20}), 40))
	require.Empty(t, r.caught())
}

func TestAFollowerWaitsForTheOnlyArchiveToRestart(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 10, 1)
	pruned, archive := chain.Node(), chain.Node()
	pruned.PruneState(8)
	r := dial(t, configFor(chain, pruned.URL(), archive.URL()))
	require.Len(t, mustRead(t, r.Since(deadline(t), start), 10), 10)

	archive.Stop()
	restart := time.AfterFunc(7*time.Second, archive.Start) // longer than an address that never worked is given
	defer restart.Stop()
	require.Equal(t, numbered(1, 10), mustRead(t, r.Since(deadline(t), start), 10))
}

func TestAQuietStreamsCellOutlivesItsOwnHeight(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 2, 1)
	chain.Advance(20)
	chain.Publish(feed, "v3")
	chain.Advance(1)
	node := chain.Node()
	node.PruneState(20)
	entries, err := take(dial(t, configFor(chain, node.URL())).History(deadline(t), feed), 0)
	require.Equal(t, numbered(3, 2), texts(entries))
	requireGap(t, err, 1, 1)
}

func TestABacklogPastTheBudgetIsFetchedAgain(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 200, 1)
	node := chain.Node()
	config := configFor(chain, node.URL())
	config.MemoryBudget = 10_000
	r := dial(t, config)

	var progress []uint64
	report := client.OnProgress(func(verified, total uint64) {
		require.EqualValues(t, 200, total)
		progress = append(progress, verified)
	})
	require.Equal(t, numbered(1, 200), mustRead(t, r.Since(deadline(t), start, report), 200))
	require.IsIncreasing(t, progress)
	require.EqualValues(t, 200, progress[len(progress)-1])

	// Pruning that overtakes the reader is a gap, which shows that the cells were not kept.
	var delivered uint64
	for entry, err := range r.Since(deadline(t), start) {
		if err != nil {
			gap, ok := errors.AsType[*client.GapError](err)
			require.True(t, ok, err)
			require.Equal(t, delivered+1, gap.First)
			return
		}
		delivered++
		require.Equal(t, delivered, entry.Sequence)
		require.Less(t, delivered, uint64(100))
		node.PruneState(150)
	}
}

func TestCatchUpIsBatchedWhateverTheRhythm(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]func(n int) int{
		"each block": func(int) int { return 0 },
		"uneven":     func(n int) int { return n * n % 7 },
		"bursts":     func(n int) int { return n % 100 / 99 * 300 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const cells = 400
			chain := simchain.New(t, simchain.Options{InitialHeight: 1_000_000})
			for n, value := range numbered(1, cells) {
				chain.Publish(feed, value)
				chain.Advance(pause(n))
			}
			chain.Advance(1)
			proxy := faultproxy.Start(t, chain.Node().URL())
			r := dial(t, configFor(chain, proxy.URL()))
			require.Equal(t, numbered(1, cells), mustRead(t, r.Since(deadline(t), start), cells))
			counts := proxy.Counts()
			t.Log(counts.Requests, "requests,", counts.Calls["/store/vstream/key"], "queries")
			require.Less(t, counts.Requests, cells/2)
			require.Less(t, counts.Calls["/store/vstream/key"], 4*cells)

			proxy.ResetCounts()
			require.Equal(t, []string{"v50"}, mustRead(t, r.History(deadline(t), feed, client.FromSequence(50)), 1))
			require.Less(t, proxy.Counts().Requests, 20, "bisection, not a walk")
		})
	}
}

func TestReadingAcrossARestartFromAnExport(t *testing.T) {
	t.Parallel()
	old := feedChain(t, 8, 2)
	oldReader := dial(t, configFor(old, old.Node().URL()))
	before, err := take(oldReader.Since(deadline(t), start), 16)
	require.NoError(t, err)

	for name, initialHeight := range map[string]int64{"zero height": 1, "next height": old.Height() + 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := simchain.Options{ChainID: "restarted", InitialHeight: initialHeight, Genesis: old.Export()}
			chain := simchain.New(t, options)
			chain.Advance(3)
			chain.Publish(feed, "v17")
			chain.Block(func(ctx sdk.Context) {
				_, err := chain.Publisher("test").Fork(ctx, "fork", feed, 16, []byte("f17"))
				require.NoError(t, err)
			})
			chain.Advance(12)
			r := dial(t, configFor(chain, chain.Node().URL()))

			entries, err := take(r.History(deadline(t), feed), 0)
			require.Equal(t, numbered(17, 15), texts(entries))
			requireGap(t, err, 1, 14)
			require.Equal(t, []string{"f17", "v16", "v15"}, mustRead(t, r.History(deadline(t), "test/fork"), 3))
			require.Equal(t, numbered(16, 17), mustRead(t, r.Since(deadline(t), before[14].Cursor()), 2))
			for _, height := range []int64{initialHeight, initialHeight + 1} { // by the walk, and by a proof
				require.Equal(t, []string{"v16"}, mustRead(t, r.History(deadline(t), feed, client.FromHeight(height)), 1))
			}
			_, err = take(r.Since(deadline(t), before[3].Cursor(), client.SkipGaps(func(*client.GapError) {})), 1)
			requireGap(t, err, 5, 14)

			// A publish in the first block replaces the imported cell before any version holds it.
			chain = simchain.New(t, options)
			chain.Publish(feed, "v17")
			chain.Advance(3)
			r = dial(t, configFor(chain, chain.Node().URL()))
			require.Equal(t, []string{"v17"}, mustRead(t, r.Since(deadline(t), before[15].Cursor()), 1))
			entries, err = take(r.History(deadline(t), feed), 0)
			require.Equal(t, []string{"v17"}, texts(entries))
			requireGap(t, err, 1, 16)
			require.Empty(t, r.caught())
		})
	}
}

func TestCellsWalksBackFromATrustedPosition(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 5, 2)
	config := configFor(chain, chain.Node().URL())
	config.Timeout = time.Minute
	r := dial(t, config)
	entries, err := take(r.Since(deadline(t), start), 7)
	require.NoError(t, err)

	from := types.Position{Stream: feed, Sequence: 7, Digest: entries[6].Digest[:]}
	var sequences []uint64
	for stream, err := range r.Cells(deadline(t), from, 2) {
		require.NoError(t, err)
		require.NoError(t, stream.Cell.Validate())
		sequences = append(sequences, stream.Cell.Sequence)
	}
	require.Equal(t, []uint64{7, 6, 4}, sequences)
}

func TestANodeThatLagsMakesNoGap(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 10, 1)
	pruned, archive := chain.Node(), chain.Node()
	pruned.PruneState(8)
	archive.StandAt(4)
	r := dial(t, configFor(chain, pruned.URL(), archive.URL()))
	catchUp := time.AfterFunc(3*time.Second, func() { archive.StandAt(chain.Height()) }) // longer than a gap takes to be believed
	defer catchUp.Stop()
	require.Equal(t, numbered(1, 10), mustRead(t, r.Since(deadline(t), start), 10))
}
