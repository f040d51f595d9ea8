package listeners_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// withHole archives blocks 1 and 4, and returns 2 and 3. In those a/x goes on, and a/quiet
// publishes its only value.
func (s *server) withHole() []*archive.Block {
	s.publish(flush{"a/x": {"x1"}, "a/y": {"y1"}})
	hole := []*archive.Block{s.Block(flush{"a/x": {"x2"}, "a/quiet": {"q1"}}), s.Block(flush{"a/x": {"x3"}})}
	s.publish(flush{"a/x": {"x4"}, "a/y": {"y2"}})
	return hole
}

func (s *server) awaitGaps(want ...listener.Gap) {
	s.t.Helper()
	s.await(func(status listener.Status) bool { return slices.Equal(status.Gaps, want) })
}

func testHeldStream(_ *testing.T, s *server) {
	hole := s.withHole()
	s.create(0, listener.Options{BatchSize: 1})
	p := s.subscribe()
	p.take("x1 y1 y2")
	s.awaitGaps(listener.Gap{Stream: "a/x", FirstSequence: 2, LastSequence: 3}, listener.Gap{FirstHeight: 2, LastHeight: 3})

	s.restart()
	p = s.subscribe()
	s.Fork("a/fork", "a/x")
	s.publish(flush{"a/fork": {"f5"}, "a/x": {"x5"}, "a/y": {"y3"}})
	p.take("f5 y3")
	s.add(hole[1])
	s.awaitGaps(listener.Gap{Stream: "a/x", FirstSequence: 2, LastSequence: 2}, listener.Gap{FirstHeight: 2, LastHeight: 2})
	s.add(hole[0])
	p.take("q1 x2 x3 x4 x5")
	s.awaitGaps()
	s.publish(flush{"a/x": {"x6"}})
	p.take("x6")
}

// testLongHold has more pile up behind a gap than one page holds, in cells and in bytes.
func testLongHold(t *testing.T, s *server) {
	hole := s.withHole()
	var want []string
	var later []*archive.Block
	for i := range 80 {
		value := fmt.Sprint(i, strings.Repeat("v", i/70*60_000))
		want, later = append(want, value), append(later, s.Block(flush{"a/x": {value}}))
	}
	s.add(later...)
	s.create(0, listener.Options{BatchSize: 10})
	p := s.subscribe()
	p.take("x1 y1 y2")
	s.await(caughtUp)
	s.add(hole...)
	p.take("q1 x2 x3 x4 0 1 2 3 4 5")
	require.Equal(t, listener.Status{Checkpoint: s.Height, Gaps: []listener.Gap{}, HeldStreams: 1, Subscribers: 1}, s.await(caughtUp))
	p.take(strings.Join(want[6:], " "))
	require.Zero(t, s.await(caughtUp).HeldStreams)
}

func testLooseCells(_ *testing.T, s *server) {
	hole := s.withHole()
	s.create(0, listener.Options{})
	p := s.subscribe()
	p.take("x1 y1 y2")
	s.update(func(tx *archive.Tx) error { return tx.AddCells(hole[0].Cells[1], hole[1].Cells[0]) })
	p.take("x2 x3 x4")
	s.awaitGaps(listener.Gap{FirstHeight: 2, LastHeight: 3})
	s.update(func(tx *archive.Tx) error { return tx.AddCells(hole[0].Cells[0]) })
	p.take("q1")
	s.add(hole...)
	s.awaitGaps()
	s.publish(flush{"a/x": {"x5"}})
	p.take("x5")
}

// restartedBlock is a chain's first after an export, which has the time of the old genesis file.
func (s *server) restartedBlock(f flush) (block *archive.Block) {
	s.Height = 0
	synctest.Test(s.t, func(*testing.T) { block = s.Block(flush{}, f) }) // whose clock is in the year 2000
	return block
}

func testLooseBeforeRestart(_ *testing.T, s *server) {
	s.Height = 100
	s.publish(flush{"a/x": {"x1"}})
	last := s.Block(flush{"a/x": {"x2"}, "b/z": {"no"}})
	s.add(s.restartedBlock(flush{"a/x": {"x3"}}))
	s.create(0, listener.Options{})
	p := s.subscribe()
	p.take("x1")
	s.await(func(status listener.Status) bool { return status.HeldStreams == 1 })
	s.update(func(tx *archive.Tx) error {
		return tx.AddCells(last.Cells[0], types.Stream{ID: types.JournalID, Cell: last.Journal})
	})
	p.take("x2 x3")
}

func testLooseAfterRestart(_ *testing.T, s *server) {
	s.Height = 100
	s.publish(flush{"a/x": {"x1"}})
	first := s.restartedBlock(flush{"a/x": {"x2"}, "b/z": {"no"}})
	s.publish(flush{"a/x": {"x3"}})
	s.update(func(tx *archive.Tx) error {
		return tx.AddCells(first.Cells[0], types.Stream{ID: types.JournalID, Cell: first.Journal})
	})
	s.create(0, listener.Options{})
	s.subscribe().take("x1 x2 x3")
}

// testSearching shows that nothing is given up while backfill may still bring it.
func testSearching(_ *testing.T, s *server) {
	s.searching = true
	first := s.Block(flush{"a/z": {"z1"}})
	hole := s.withHole()
	s.create(0, listener.Options{OnGap: listener.Report})
	p := s.subscribe()
	s.add(first)
	p.take("z1 x1 y1")
	s.add(hole...)
	p.take("q1 x2 x3 x4 y2")
}

func testReportedGap(_ *testing.T, s *server) {
	hole := s.withHole()
	s.create(0, listener.Options{OnGap: listener.Report})
	p := s.subscribe()
	p.take("x1 y1 :2-3 y2 a/x:2-3 x4")
	s.add(hole...)
	p.take("q1")
	s.publish(flush{"a/x": {"x5"}})
	p.take("x5")
}

func testLateArchive(t *testing.T, s *server) {
	early := []*archive.Block{s.Block(flush{"a/x": {"x1"}, "a/y": {"y1"}}), s.Block(flush{"a/x": {"x2"}})}
	s.create(0, listener.Options{})
	s.publish(flush{"a/x": {"x3"}, "a/y": {"y2"}})
	p := s.subscribe()
	p.take("x3 y2")
	s.awaitGaps()

	_, err := s.Reset(t.Context(), "l", 2)
	require.NoError(t, err)
	p.take("y2")
	s.add(early[1])
	p.take("x2 x3")
	s.awaitGaps()
}

// testFirstBlocksMissed has the server miss the chain's first publications, though it ran before them.
func testFirstBlocksMissed(_ *testing.T, s *server) {
	s.Height = 5
	s.update(func(tx *archive.Tx) error { return tx.Complete("chain", 0, s.Height) })
	s.create(0, listener.Options{})
	missed := s.Block(flush{"a/x": {"x1"}})
	s.publish(flush{"a/x": {"x2"}, "a/y": {"y1"}})
	p := s.subscribe()
	p.take("y1")
	s.awaitGaps(listener.Gap{Stream: "a/x", FirstSequence: 1, LastSequence: 1}, listener.Gap{FirstHeight: 6, LastHeight: 6})
	s.add(missed)
	p.take("x1 x2")
}

// prune removes all that retention may, and returns the height of the last block to go.
func (s *server) prune() int64 {
	require.NoError(s.t, s.archive.Prune(s.t.Context(), time.Now()))
	return s.archive.State().PrunedHeight
}

func testRetention(t *testing.T, s *server) {
	hole := s.withHole()
	s.publish(flush{"a/x": {"x5"}})
	s.create(0, listener.Options{})
	require.Zero(t, s.prune())
	p := s.subscribe()
	p.take("x1 y1 y2")
	s.await(caughtUp)
	require.LessOrEqual(t, s.prune(), int64(1), "the held stream needs all after the hole")
	s.add(hole...)
	p.take("q1 x2 x3 x4 x5")
	s.awaitGaps()
	require.EqualValues(t, 4, s.prune())

	_, err := s.Reset(t.Context(), "l", 2)
	require.ErrorIs(t, err, listener.ErrInvalid)
	_, err = s.Reset(t.Context(), "l", 0)
	require.NoError(t, err)
	p.take("x5")
}

func testRetentionInsideBlock(t *testing.T, s *server) {
	s.publish(flush{"b/x": {"no"}})
	s.publish(flush{"a/x": {"1"}})
	s.publish(flush{"a/x": {"2", "3"}}, flush{"a/y": {"4"}})
	s.publish(flush{"a/x": {"5"}})
	s.create(0, listener.Options{BatchSize: 2})
	s.subscribe().take("1 2")
	_, err := s.Stop(t.Context(), "l")
	require.NoError(t, err)
	s.restart()
	require.EqualValues(t, 1, s.prune())

	_, err = s.Start(t.Context(), "l")
	require.NoError(t, err)
	s.subscribe().take("3 4 5")
}

// testRetentionBeforeHole has a cell from before the start turn up after retention has run.
func testRetentionBeforeHole(_ *testing.T, s *server) {
	early := s.Block(flush{"a/early": {"unwanted"}})
	s.publish(flush{"a/x": {"x1"}})
	s.create(2, listener.Options{})
	p := s.subscribe()
	p.take("x1")
	hole := s.Block(flush{"a/x": {"x2"}})
	s.publish(flush{"a/y": {"y1"}})
	p.take("y1")
	s.prune()
	s.update(func(tx *archive.Tx) error { return tx.AddCells(early.Cells[0], hole.Cells[0]) })
	p.take("x2")
}
