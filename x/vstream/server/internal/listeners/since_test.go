package listeners_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// hour is a time on the clock of [synctest].
func hour(n float64) time.Time {
	return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(n * float64(time.Hour)))
}

// blockAt makes the next block at some hour, with a value for a/x. Flushes before that may mark a restart.
func (s *server) blockAt(n float64, value string, before ...flush) (block *archive.Block) {
	synctest.Test(s.t, func(*testing.T) {
		time.Sleep(time.Until(hour(n)))
		block = s.Block(append(before, flush{"a/x": {value}})...)
	})
	return block
}

// since makes the listener "l" anew, and subscribes to it.
func (s *server) since(t time.Time, onGap listener.GapPolicy) *peer {
	s.t.Helper()
	_, _ = s.Delete(s.t.Context(), "l") // if there is one
	_, err := s.Create(s.t.Context(), listener.Definition{Name: "l", Filters: prefix("a/"), Since: t, Options: listener.Options{OnGap: onGap}})
	require.NoError(s.t, err)
	return s.subscribe()
}

func testSince(t *testing.T, s *server) {
	s.add(s.blockAt(1, "1"), s.blockAt(2, "2", flush{"b/y": {"no"}}), s.blockAt(3, "3"), s.blockAt(4, "4"))
	for since, want := range map[time.Time]string{hour(0): "1 2 3 4", hour(2): "2 3 4", hour(2).Add(1): "3 4", hour(4): "4"} {
		p := s.since(since, "")
		p.take(want)
		s.lose(p)
	}

	p := s.since(hour(3), "")
	d := listener.Definition{Name: "l", Filters: prefix("a/"), Since: hour(3).In(time.FixedZone("", 3600))}
	info, err := s.Create(t.Context(), d)
	require.NoError(t, err, "the same time in another zone")
	require.Equal(t, hour(3), info.Since)
	d.Since = hour(2)
	_, err = s.Create(t.Context(), d)
	require.ErrorContains(t, err, "differs in since")
	p.take("3 4")
	for reason, start := range map[string]map[string]any{
		"not both":      {"since": hour(1), "from_height": 1},
		"with its zone": {"since": "2000-01-01T01:00:00"},
		"2262":          {"since": "9999-01-01T00:00:00Z"},
	} {
		start["name"], start["filters"] = "m", prefix("a/")
		_, err := p.call("vstream_createListener", start)
		require.ErrorIs(t, err, listener.ErrInvalid)
		require.ErrorContains(t, err, reason)
	}
	_, err = s.Reset(t.Context(), "l", 0)
	require.NoError(t, err)
	p.take("1 2 3 4")
}

func testSinceTheFuture(t *testing.T, s *server) {
	s.lose(s.since(hour(10), ""))
	s.add(s.blockAt(1, "1"), s.blockAt(2, "2"), s.blockAt(3, "3"))
	s.await(caughtUp)
	require.NoError(t, s.archive.Prune(t.Context(), hour(9)))
	require.EqualValues(t, 2, s.archive.State().Pruned, "a listener that waits holds nothing back")

	s.restart()
	p := s.subscribe()
	s.Height = 0
	s.add(s.blockAt(0, "genesis", flush{}), s.blockAt(9, "9"))
	s.await(caughtUp)
	s.add(s.blockAt(10, "10"), s.blockAt(11, "11"))
	p.take("10 11")
}

func testSinceAcrossARestart(_ *testing.T, s *server) {
	s.Height = 100
	s.add(s.blockAt(1, "1"), s.blockAt(5, "5"))
	s.Height = 0
	s.add(s.blockAt(0, "second", flush{}), s.blockAt(2, "2"), s.blockAt(6, "6"))
	s.Height = 0
	s.add(s.blockAt(0, "third", flush{}), s.blockAt(7, "7"), s.blockAt(8, "8"))
	for since, want := range map[float64]string{2: "5 second 2 6 third 7 8", 6: "6 third 7 8", 6.5: "7 8", 8: "8"} {
		p := s.since(hour(since), "")
		p.take(want)
		s.lose(p)
	}
}

func testSinceInAHole(_ *testing.T, s *server) {
	s.add(s.blockAt(1, "1"))
	hole := []*archive.Block{s.blockAt(2, "2"), s.blockAt(3, "3"), s.blockAt(4, "4"), s.blockAt(5, "5")}
	s.add(s.blockAt(6, "6"), s.blockAt(7, "7"))
	for since, want := range map[float64]string{6: "6 7", 6.5: "7", 4.5: ":2-5 a/x:2-5 6 7"} {
		p := s.since(hour(since), listener.Report)
		p.take(want)
		s.lose(p)
	}

	s.since(hour(4.5), listener.BlockStream)
	s.awaitGaps(listener.Gap{Stream: "a/x", FirstSequence: 2, LastSequence: 5}, listener.Gap{FirstHeight: 2, LastHeight: 5})
	s.restart()
	p := s.subscribe()
	s.add(hole[2:]...)
	p.take("5 6 7")
	s.awaitGaps() // the rest of the hole has turned out to be earlier
}

// The heights go on, and only the journal's cell of the restart is held.
func testSinceBeforeAnUnseenRestart(_ *testing.T, s *server) {
	s.add(s.blockAt(1, "1"), s.blockAt(2, "2"))
	restart := s.blockAt(0, "genesis", flush{})
	s.add(s.blockAt(3, "3"), s.blockAt(4, "4"))
	s.update(func(tx *archive.Tx) error {
		return tx.AddCells(types.Stream{ID: types.JournalID, Cell: restart.Journal})
	})
	s.since(hour(2), listener.Report).take("2 :3-3 a/x:3-3 3 4")
}

func testSinceAfterRetention(t *testing.T, s *server) {
	s.add(s.blockAt(1, "1"), s.blockAt(2, "2"), s.blockAt(3, "3"), s.blockAt(4, "4"))
	require.NoError(t, s.archive.Prune(t.Context(), hour(3)))
	_, err := s.Create(t.Context(), listener.Definition{Name: "l", Filters: prefix("a/"), Since: hour(2)})
	require.ErrorIs(t, err, listener.ErrInvalid)
	require.ErrorContains(t, err, "retention has removed the blocks through 2000-01-01T02:00:00Z")
	p := s.since(hour(2), listener.Report)
	p.take(":1-2 3 4")
	s.lose(p)
	s.since(hour(2).Add(1), listener.BlockStream).take("3 4")
}
