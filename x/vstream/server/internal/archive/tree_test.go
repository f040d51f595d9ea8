package archive_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// logged is blocks with the log after each, as the module keeps it.
type logged struct {
	tb      testing.TB
	archive *archive.Archive
	maker   blocktest.Maker
	head    types.LogHead
	blocks  []*archive.Block
	logs    []*journal.Log
}

func newLogged(tb testing.TB, location string, blocks int) *logged {
	a, err := archive.Open(tb.Context(), location, slog.New(slog.DiscardHandler))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, a.Close()) })
	l := &logged{tb: tb, archive: a, head: types.NewLogHead(nil)}
	for range blocks {
		l.block(blocktest.Publication{ID: "a/x", Value: []byte("v")})
	}
	return l
}

func (l *logged) block(flush ...blocktest.Publication) {
	b := l.maker.Block(int64(len(l.blocks)+1), flush)
	l.head = l.head.Append(types.Digest(b.Journal.Digest), false)
	l.blocks, l.logs = append(l.blocks, b), append(l.logs, &journal.Log{First: 1, Size: l.head.Leaves, Peaks: l.head.Peaks, Root: l.head.Root()})
}

func (l *logged) update(write func(*archive.Tx) error) {
	l.tb.Helper()
	require.NoError(l.tb, l.archive.Update(l.tb.Context(), write))
}

func (l *logged) add(blocks ...*archive.Block) {
	l.update(func(tx *archive.Tx) error { return tx.AddBlocks(blocks...) })
}

func (l *logged) addLog(size int) {
	l.update(func(tx *archive.Tx) error { return tx.AddLog(l.logs[size-1]) })
}

func (l *logged) prove(size int, use func(*archive.Prover) error) {
	require.NoError(l.tb, l.archive.View(l.tb.Context(), func(tx *archive.Tx) error {
		p, err := tx.Prover(uint64(size))
		require.NoError(l.tb, err)
		return use(p)
	}))
}

// nearest returns the sequence that the archive proves when asked for one, or 0.
func (l *logged) nearest(id string, sequence, size int) int {
	var path *serverv1.EntryPath
	l.prove(size, func(p *archive.Prover) (err error) {
		path, err = p.Nearest(id, uint64(sequence))
		return err
	})
	if path == nil {
		return 0
	}
	entry, err := l.logs[size-1].CheckPath(path)
	require.NoError(l.tb, err)
	return int(entry.Sequence)
}

func TestTheTreeIsTheSameInAnyOrder(t *testing.T) {
	const size = 21
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		l := newLogged(t, newDB(t), size)
		for step, i := range rand.New(rand.NewPCG(1, 2)).Perm(size) {
			if l.add(l.blocks[i]); step%5 == 2 {
				l.addLog(i + 1)
			}
			l.nearest("a/x", i+1, size) // whatever it gives must hold
		}
		for n := 1; n <= size; n++ {
			for sequence := 1; sequence <= n; sequence++ {
				require.Equal(t, sequence, l.nearest("a/x", sequence, n))
			}
		}
	})
}

func TestALongJournalIsHashedInSteps(t *testing.T) {
	const size = 2500
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		l := newLogged(t, newDB(t), size+1)
		l.add(l.blocks[:size]...)
		l.addLog(size)
		l.add(l.blocks[size])
		require.EqualValues(t, 1000, l.archive.State().Hashed)
		require.Equal(t, size+1, l.nearest("a/x", size+1, size+1), "a new entry waits for no old one")
		require.Equal(t, size+1, l.nearest("a/x", 1, size+1))
		require.NoError(t, l.archive.Prune(t.Context(), time.Now()))
		require.Zero(t, l.archive.State().Pruned)

		for l.archive.State().Hashing() {
			l.update((*archive.Tx).HashJournal)
		}
		for _, sequence := range []int{1, 1000, 1001, 2001, size} {
			require.Equal(t, sequence, l.nearest("a/x", sequence, size+1))
		}
		count, err := archive.Read(t.Context(), l.archive, (*archive.Tx).CheckTree)
		require.NoError(t, err)
		require.Equal(t, 2*(size+1)-len(l.head.Peaks), count)
	})
}

func TestAnEdgeFromAnyoneMustLeadToTheTree(t *testing.T) {
	l, other := newLogged(t, dbtest.SQLite(t), 30), newLogged(t, dbtest.SQLite(t), 30)
	l.add(l.blocks[20:]...)
	l.addLog(30)
	confirm := func(log *journal.Log) error {
		return l.archive.Update(t.Context(), func(tx *archive.Tx) error { return tx.ConfirmEdge(archive.PeaksOf(log)) })
	}
	require.ErrorIs(t, confirm(other.logs[20]), archive.ErrTree)
	require.ErrorIs(t, confirm(other.logs[10]), archive.ErrUnconfirmed)
	require.Equal(t, 25, l.nearest("a/x", 1, 30))
	require.NoError(t, confirm(l.logs[20]))
	require.Equal(t, 21, l.nearest("a/x", 1, 30))
}

// A peak has no parent to contradict it, and an edge has no halves either.
func TestADamagedHashIsNeitherServedNorBuiltUpon(t *testing.T) {
	for name, c := range map[string]struct{ first, size, subtree int }{
		"a peak":      {0, 6, 4},
		"a last leaf": {0, 7, 13},
		"an edge":     {5, 6, 4},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLogged(t, dbtest.SQLite(t), 9)
			l.add(l.blocks[c.first:c.size]...)
			l.addLog(c.size)
			l.update(func(tx *archive.Tx) error {
				rows, err := tx.Exec("UPDATE tree SET hash = (SELECT hash FROM tree WHERE subtree = 11) WHERE subtree = ?", c.subtree)
				require.EqualValues(t, 1, rows)
				return err
			})
			err := l.archive.View(t.Context(), func(tx *archive.Tx) error {
				p, err := tx.Prover(uint64(c.size))
				require.NoError(t, err)
				_, err = p.Nearest("a/x", 6)
				return err
			})
			require.ErrorIs(t, err, archive.ErrDamaged)
			err = l.archive.Update(t.Context(), func(tx *archive.Tx) error { return tx.AddBlocks(l.blocks[c.size:]...) })
			require.ErrorIs(t, err, archive.ErrDamaged)
		})
	}
}

func BenchmarkPathInALargeFlush(b *testing.B) {
	l := newLogged(b, dbtest.SQLite(b), 0)
	flush := make([]blocktest.Publication, 200_000)
	for i := range flush {
		flush[i] = blocktest.Publication{ID: fmt.Sprint("a/", i), Value: []byte("v")}
	}
	l.block(flush...)
	l.add(l.blocks...)
	l.addLog(1)
	began := time.Now()
	l.nearest("a/0", 1, 1)
	first := time.Since(began)
	for i := 0; b.Loop(); i++ {
		require.Equal(b, 1, l.nearest(flush[i*7919%len(flush)].ID, 1, 1))
	}
	b.ReportMetric(float64(first)/float64(b.Elapsed())*float64(b.N), "first/later")
}

// forkedDeeply archives 1,000 forks of forks, and returns a function that proves their ancestry.
func forkedDeeply(tb testing.TB, location string) (ancestry func()) {
	const depth = 1000
	l := newLogged(tb, location, 0)
	for n := range depth + 1 {
		l.block(blocktest.Publication{ID: fmt.Sprint("a/", n), Parent: fmt.Sprint("a/", n-1), Value: []byte("v")})
	}
	l.addLog(1)
	l.add(l.blocks...)
	return func() {
		l.prove(depth+1, func(p *archive.Prover) error {
			branches, err := p.Ancestry(fmt.Sprint("a/", depth), 1)
			require.NoError(tb, err)
			require.Len(tb, branches, depth)
			root, err := l.logs[depth].CheckPath(&branches[depth-1].Inherited)
			require.Equal(tb, "a/0", root.Stream)
			return err
		})
	}
}

func TestADeepAncestryComesWhole(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) { forkedDeeply(t, newDB(t))() })
}

func BenchmarkAncestry(b *testing.B) {
	ancestry := forkedDeeply(b, dbtest.SQLite(b))
	for b.Loop() {
		ancestry()
	}
}
