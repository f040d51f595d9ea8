package listeners_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

func streams(ids ...string) []filter.Filter { return []filter.Filter{{Streams: ids}} }

func (s *server) define(d listener.Definition) {
	s.t.Helper()
	d.Name = "l"
	_, err := s.Create(s.t.Context(), d)
	require.NoError(s.t, err)
}

func (s *server) change(update listener.Update) listener.Info {
	s.t.Helper()
	info, err := s.Update(s.t.Context(), "l", update)
	require.NoError(s.t, err)
	return info
}

// takeOnce subscribes for some values, and leaves.
func (s *server) takeOnce(want string) {
	s.t.Helper()
	p := s.subscribe()
	p.take(want)
	_, err := p.call("vstream_unsubscribe", p.subscription, true)
	require.NoError(s.t, err)
	require.NoError(s.t, p.conn.CloseNow())
}

// parked shows the parked entries as "ID: value (reason)".
func (s *server) parked() (shown []string) {
	s.t.Helper()
	for p, err := range s.Parked(s.t.Context(), "l") {
		require.NoError(s.t, err)
		shown = append(shown, fmt.Sprintf("%d: %s (%s)", p.ID, p.Entry.Value, p.Reason))
	}
	return shown
}

func testUpdateInsideABlock(t *testing.T, s *server) {
	s.publish(flush{"a/w": {"w1"}, "a/x": {"x1", "x2", "x3"}, "a/y": {"y1"}}, flush{"a/w": {"w2"}, "a/x": {"x4"}})
	s.define(listener.Definition{Filters: streams("a/x"), Options: listener.Options{BatchSize: 2, MaxDeliveries: 3}})
	s.takeOnce("x1 x2")
	s.change(listener.Update{Filters: streams("a/w")})
	s.restart()

	p := s.subscribe()
	void := p.expect(1, "w2")
	info := s.change(listener.Update{Filters: prefix("a/"), Options: listener.OptionsUpdate{BatchSize: new(3), MaxDeliveries: new(0)}})
	require.Equal(t, []int{3, 0, 1}, []int{info.Options.BatchSize, info.Options.MaxDeliveries, info.Options.Window})
	require.ErrorIs(t, p.answer("ack", void), listener.ErrStale)
	p.ack(p.expect(1, "x3 y1 w2"))
	batch := p.expect(1, "x4")

	_, err := s.Update(t.Context(), "l", listener.Update{Filters: prefix("b/"), Options: listener.OptionsUpdate{Window: new(257)}})
	require.ErrorIs(t, err, listener.ErrInvalid)
	s.change(listener.Update{Filters: prefix("a/")})
	p.ack(batch) // neither changed anything
}

func testUpdateOfAClause(_ *testing.T, s *server) {
	s.publish(flush{"a/x": {"20", "1", "2", "30"}})
	large := []filter.Clause{{Field: ".", Op: ">", Value: json.RawMessage("10")}}
	s.define(listener.Definition{Filters: []filter.Filter{{Prefixes: []string{"a/"}, Where: large}}, Options: listener.Options{BatchSize: 1}})
	s.takeOnce("20")
	s.change(listener.Update{Filters: prefix("a/")})
	s.takeOnce("1 2 30")
}

// testUpdateOfAnOffset starts from a place as the first release stored it.
func testUpdateOfAnOffset(_ *testing.T, s *server) {
	s.publish(flush{"a/w": {"w1", "w2"}, "a/x": {"x1", "x2", "x3"}, "a/y": {"y1"}})
	s.update(func(tx *archive.Tx) error {
		return tx.AddListener(1, "l", []byte(`{"name":"l","filters":[{"streams":["a/x"]}]}`), archive.Checkpoint{Unread: []archive.Span{{Offset: 2}}})
	})
	s.change(listener.Update{Filters: prefix("a/")})
	s.takeOnce("x3 y1")
}

// testUpdateBehindAHole names streams that the listener has passed, and of which a hole hides older entries.
func testUpdateBehindAHole(_ *testing.T, s *server) {
	s.publish(flush{"a/x": {"x1"}})
	hole := s.Block(flush{"a/v": {"v1"}, "a/w": {"w1"}, "a/x": {"x2"}, "a/z": {"z1"}})
	s.publish(flush{"a/v": {"v2"}, "a/x": {"x3"}})
	s.publish(flush{"a/w": {"w2"}, "a/y": {"y1", "y2"}})
	s.define(listener.Definition{Filters: streams("a/x", "a/y"), Options: listener.Options{BatchSize: 1}})
	s.takeOnce("x1 y1")
	s.change(listener.Update{Filters: streams("a/v", "a/w", "a/y", "a/z")})
	s.publish(flush{"a/v": {"v3"}, "a/w": {"w3"}})
	p := s.subscribe()
	p.take("y2 v3 w3")
	s.awaitGaps(listener.Gap{FirstHeight: 2, LastHeight: 2})
	s.add(hole)
	p.take("z1")
	s.publish(flush{"a/v": {"v4"}})
	p.take("v4")
}

func testUpdateToReportGaps(_ *testing.T, s *server) {
	s.withHole()
	s.create(0, listener.Options{})
	p := s.subscribe()
	p.take("x1 y1 y2")
	s.change(listener.Update{Options: listener.OptionsUpdate{OnGap: new(listener.Report)}})
	p.take(":2-3 a/x:2-3 x4")
	s.restart()
	s.publish(flush{"a/x": {"x5"}})
	s.subscribe().take("x5")
}

func testSkipAndDiscard(t *testing.T, s *server) {
	ctx := t.Context()
	s.publish(flush{"a/x": strings.Fields("1 2 3 4 5 6 7")})
	s.create(0, listener.Options{BatchSize: 3, RetryDelay: listener.Duration(time.Hour)})
	skip := func(sequence uint64) error {
		_, err := s.Skip(ctx, "l", listener.EntryID{Stream: "a/x", Sequence: sequence})
		return err
	}
	p := s.subscribe()
	p.nack(p.expect(1, "1 2 3"))
	require.ErrorContains(t, skip(4), "next is 3 entries from sequence 1 of a/x")
	require.NoError(t, skip(2))
	require.ErrorIs(t, skip(2), listener.ErrInvalid)
	void := p.expect(1, "1 3 4")
	require.NoError(t, skip(1))
	require.ErrorIs(t, p.answer("ack", void), listener.ErrStale)
	p.ack(p.expect(1, "3 4 5"))
	require.ErrorIs(t, skip(5), listener.ErrInvalid, "it is acknowledged")
	s.stop()
	s.start()
	require.NoError(t, skip(7))
	s.takeOnce("6")
	s.await(caughtUp)
	require.Equal(t, []string{"1: 2 (skip)", "2: 1 (skip)", "3: 7 (skip)"}, s.parked())

	_, err := s.Discard(ctx, "l", 1, 9)
	require.ErrorIs(t, err, listener.ErrNotFound)
	_, err = s.ReplayEntries(ctx, "l")
	require.ErrorIs(t, err, listener.ErrInvalid, "none is not all")
	_, err = s.Discard(ctx, "l", 3)
	require.NoError(t, err)
	_, err = s.ReplayEntries(ctx, "l", 2)
	require.NoError(t, err)
	s.takeOnce("1")
	s.publish(flush{"a/x": {"8"}})
	require.NoError(t, skip(8))
	require.Equal(t, []string{"1: 2 (skip)", "4: 8 (skip)"}, s.parked(), "no ID is used twice")
}

func testStartAfter(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"x1"}, "a/y": {"y1"}})
	s.publish(flush{"a/x": {"x2", "x3", "x4"}, "a/y": {"y2"}})
	s.publish(flush{"a/x": {"x5"}})
	s.publish(flush{"b/x": {"no"}})
	s.publish(flush{"b/x": {"no"}})
	start := func(filters []filter.Filter, id string, sequence uint64) error {
		_, _ = s.Delete(t.Context(), "l")
		_, err := s.Create(t.Context(), listener.Definition{Name: "l", Filters: filters, After: listener.EntryID{Stream: id, Sequence: sequence}})
		return err
	}
	require.NoError(t, start(prefix("a/"), "a/x", 3))
	s.takeOnce("x4 y2 x5")
	require.ErrorContains(t, start(prefix("a/"), "b/x", 1), "a stream that the filters name")
	require.ErrorContains(t, start(prefix("a/"), "a/x", 6), "has no sequence 6")

	require.EqualValues(t, 4, s.prune())
	require.ErrorContains(t, start(streams("a/x"), "a/x", 4), "has no sequence 4")
	require.ErrorContains(t, start(prefix("a/"), "a/x", 5), "has no sequence 5", "other streams would lose entries")
	require.NoError(t, start(streams("a/x"), "a/x", 5))
	s.publish(flush{"a/x": {"x6"}})
	s.takeOnce("x6")
}

func testStartWithTheNext(_ *testing.T, s *server) {
	s.publish(flush{"a/x": {"old"}})
	s.define(listener.Definition{Filters: prefix("a/"), FromNext: true})
	s.publish(flush{"a/x": {"new"}})
	s.define(listener.Definition{Filters: prefix("a/"), FromNext: true}) // the same one
	s.takeOnce("new")
}

func testStartAfterRetentionByPrefix(t *testing.T, s *server) {
	old := s.Block(flush{"a/x": {"x1"}, "b/y": {"y1"}})
	s.add(old)
	s.publish(flush{"a/x": {"x2"}, "b/y": {"y2"}})
	s.publish(flush{"a/x": {"x3"}})
	require.NoError(t, s.archive.Retain(t.Context(), map[string]time.Time{"a/": old.Time().Add(1)}))
	for _, d := range []listener.Definition{{FromHeight: 1}, {Since: old.Time()}} {
		d.Name, d.Filters = "l", prefix("a/")
		_, err := s.Create(t.Context(), d)
		require.ErrorContains(t, err, "retention has removed", "it would wait for good")
	}
	s.define(listener.Definition{Filters: streams("a/x"), After: listener.EntryID{Stream: "a/x", Sequence: 1}})
	s.takeOnce("x2 x3")
	s.change(listener.Update{Filters: prefix("b/"), Reset: new(int64(1))})
	_, err := s.Update(t.Context(), "l", listener.Update{Filters: prefix("")})
	require.ErrorContains(t, err, "has yet to read", "y1 would be lost")
	s.takeOnce("y1 y2")
	s.change(listener.Update{Filters: prefix("")})
}
