package listeners_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

func TestListeners(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		tests := map[string]func(*testing.T, *server){
			"lifecycle": testLifecycle, "batches": testBatches, "large values": testLargeValues, "no match": testNoMatch,
			"start height": testStartHeight, "redelivery": testRedelivery, "time-out": testTimeOut, "parking": testParking,
			"stop and reset": testStopAndReset, "consumer": testConsumer, "any value": testAnyValue, "restart from export": testRestartFromExport,
			"held stream": testHeldStream, "long hold": testLongHold, "loose cells": testLooseCells, "reported gap": testReportedGap,
			"loose before restart": testLooseBeforeRestart, "loose after restart": testLooseAfterRestart, "searching": testSearching,
			"late archive": testLateArchive, "first blocks missed": testFirstBlocksMissed, "retention": testRetention,
			"retention inside a block": testRetentionInsideBlock, "retention before a hole": testRetentionBeforeHole,
			"mistaken filters": testMistakenFilters,
			"since":            testSince, "since the future": testSinceTheFuture, "since, across a restart": testSinceAcrossARestart,
			"since, in a hole": testSinceInAHole, "since, after retention": testSinceAfterRetention, "since, before an unseen restart": testSinceBeforeAnUnseenRestart,
		}
		if strings.HasSuffix(t.Name(), "postgres") {
			tests["two servers"], tests["fence"], tests["silent subscribers"] = testTwoServers, testFence, testSilentSubscribers
			tests["stop during a read"] = testStopDuringARead
		}
		runEach(t, newDB, tests)
		t.Run("random histories", func(t *testing.T) { testRandomHistories(t, newDB) })
	})
}

func TestTeams(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		tests := map[string]func(*testing.T, *server){
			"window": testWindow, "consumer with a window": testConsumerWithAWindow, "clean exits": testCleanExits, "partitions": testPartitions,
			"one at a time": testOneAtATime, "extension": testExtension, "outage": testOutage, "ends block": testEndsBlock, "skip and discard": testSkipAndDiscard,
			"update inside a block": testUpdateInsideABlock, "update of a clause": testUpdateOfAClause, "update of an offset": testUpdateOfAnOffset,
			"update behind a hole": testUpdateBehindAHole, "update to report gaps": testUpdateToReportGaps,
			"start after": testStartAfter, "start with the next": testStartWithTheNext, "start after retention by prefix": testStartAfterRetentionByPrefix,
			"scopes": testScopes, "scope after an update": testScopeAfterAnUpdate, "revocation": testRevocation,
			"webhook": testWebhook, "webhook with partitions": testWebhookPartitions, "metrics and retention": testMetricsAndRetention,
		}
		if strings.HasSuffix(t.Name(), "postgres") {
			tests["partitions on two servers"] = testPartitionsOnTwoServers
		}
		runEach(t, newDB, tests)
	})
}

func runEach(t *testing.T, newDB func(testing.TB) string, tests map[string]func(*testing.T, *server)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newServer(t, newDB(t)))
		})
	}
}

func testLifecycle(t *testing.T, s *server) {
	ctx := t.Context()
	d := listener.Definition{Name: "l", Filters: []filter.Filter{{Streams: []string{"a/x", "a/y"}}}}
	created, err := s.Create(ctx, d)
	require.NoError(t, err)
	require.True(t, created.Started)
	require.Equal(t, listener.Options{
		BatchSize: 100, AckTimeout: listener.Duration(30 * time.Second), OnGap: listener.BlockStream, Window: 1, Partitions: 1,
		RetryDelay: listener.Duration(250 * time.Millisecond), MaxRetryDelay: listener.Duration(30 * time.Second),
	}, created.Options)

	_, err = s.Stop(ctx, "l")
	require.NoError(t, err)
	s.restart()
	d.Filters[0].Streams, d.Options.BatchSize = []string{"a/y", "a/x"}, 100
	again, err := s.Create(ctx, d)
	require.NoError(t, err, "the same definition in other words")
	require.False(t, again.Started)
	d.Options.BatchSize = 5
	_, err = s.Create(ctx, d)
	require.ErrorIs(t, err, listener.ErrConflict)

	for _, d.Name = range []string{"e", "d", "c", "b"} {
		_, err = s.Create(ctx, d)
		require.NoError(t, err)
	}
	d.Name = "a"
	_, err = s.Create(ctx, d)
	require.ErrorIs(t, err, listener.ErrLimit)

	p := s.subscribe()
	deleted, err := s.Delete(ctx, "l")
	require.NoError(t, err)
	require.Equal(t, 1, deleted.Status.Subscribers)
	require.ErrorIs(t, p.notification().Params.Error, listener.ErrNotFound)
	_, err = s.Get(ctx, "l")
	require.ErrorIs(t, err, listener.ErrNotFound)

	var names []string
	for info, err := range s.List(ctx) {
		require.NoError(t, err)
		names = append(names, info.Name)
	}
	require.Equal(t, []string{"b", "c", "d", "e"}, names)
}

func testBatches(t *testing.T, s *server) {
	s.publish(flush{"a/y": {"1", "2", "3"}, "b/z": {"no"}}, flush{"a/x": {"4"}}, flush{"a/y": {"5"}})
	s.Fork("a/fork", "b/z")
	s.publish(flush{"a/fork": {"6"}, "a/x": {"7"}})
	s.create(0, listener.Options{BatchSize: 2})

	first := s.subscribe()
	batch, second := first.expect(1, "1 2"), s.subscribe()
	require.ErrorIs(t, second.answer("ack", batch), listener.ErrStale, "it is another's batch")
	_, err := second.call("vstream_ack", first.subscription, batch.ID)
	require.ErrorIs(t, err, listener.ErrStale, "it is another connection's subscription")
	require.Empty(t, second.unread, "one batch is in flight at a time")
	first.ack(batch)
	require.ErrorIs(t, first.answer("ack", batch), listener.ErrStale, "it is answered")
	second.expect(1, "3 4")

	s.restart()
	p := s.subscribe()
	p.ack(p.expect(2, "3 4"))
	p.ack(p.expect(1, "5 6"))
	p.ack(p.expect(1, "7"))
	info, err := s.Get(t.Context(), "l")
	require.NoError(t, err)
	require.Equal(t, listener.Status{Checkpoint: 2, Gaps: []listener.Gap{}, Subscribers: 1, Redeliveries: 1}, info.Status)
	s.publish(flush{"a/x": {"8"}})
	p.take("8")
}

func testLargeValues(t *testing.T, s *server) {
	s.publish(flush{"a/x": slices.Repeat([]string{strings.Repeat("\x01", 65536)}, 5)}) // six times that as JSON
	s.create(0, listener.Options{})
	p := s.subscribe() // which reads 1 MiB at most
	for _, want := range []int{2, 2, 1} {
		batch := p.next()
		require.Len(t, batch.Entries, want)
		p.ack(batch)
	}
}

func testNoMatch(t *testing.T, s *server) {
	where := []filter.Clause{{Field: ".", Op: ">", Value: json.RawMessage("10")}}
	_, err := s.Create(t.Context(), listener.Definition{Name: "l", Filters: []filter.Filter{{Prefixes: []string{"a/"}, Where: where}}})
	require.NoError(t, err)
	for range 2 {
		s.publish(flush{"b/x": {"20"}})
		s.publish(flush{"a/x": {"5", "text"}})
		s.await(func(status listener.Status) bool { return status.Checkpoint == s.Height })
	}
	s.publish(flush{"b/x": {"20"}})
	s.publish(flush{"a/x": {"7", "11"}})
	s.publish(flush{"b/x": {"20"}})
	require.EqualValues(t, 2, s.await(func(status listener.Status) bool { return status.Checkpoint == 5 }).Lag)

	s.subscribe().take("11")
	s.publish(flush{"b/x": {"20"}})
	s.await(func(status listener.Status) bool { return status.Checkpoint == 8 })
}

func testStartHeight(_ *testing.T, s *server) {
	s.publish(flush{"a/x": {"1"}})
	s.create(3, listener.Options{})
	p := s.subscribe()
	s.publish(flush{"a/x": {"2"}})
	s.publish(flush{"a/x": {"3"}})
	p.take("3")
}

func testRestartFromExport(t *testing.T, s *server) {
	s.Height = 100
	s.publish(flush{"a/x": {"early"}})
	s.create(500, listener.Options{})
	s.publish(flush{"a/x": {"early"}})
	s.Height = 0
	s.publish(flush{}, flush{"a/x": {"new"}})
	s.subscribe().take("new")
	require.EqualValues(t, 1, s.await(caughtUp).Checkpoint)
}

func testRedelivery(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"1", "2"}})
	s.create(0, listener.Options{})
	p := s.subscribe()
	first, refused := p.expect(1, "1 2"), time.Now()
	p.nack(first)
	s.publish(flush{"a/x": {"3"}})
	p.expect(2, "1 2")
	require.GreaterOrEqual(t, time.Since(refused), 250*time.Millisecond)
	require.ErrorIs(t, p.answer("ack", first), listener.ErrStale)
	require.ErrorIs(t, p.answer("nack", first), listener.ErrStale)

	lost := time.Now()
	s.lose(p)
	p = s.subscribe()
	batch := p.expect(3, "1 2 3")
	require.GreaterOrEqual(t, time.Since(lost), 499*time.Millisecond)
	p.ack(batch)
	require.EqualValues(t, 2, s.await(caughtUp).Redeliveries)
}

func testTimeOut(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"1"}})
	s.create(0, listener.Options{AckTimeout: listener.Duration(50 * time.Millisecond)})
	p := s.subscribe()
	first := p.expect(1, "1")
	require.Greater(t, p.next().Delivery, 1)
	require.ErrorIs(t, p.answer("ack", first), listener.ErrStale)
	require.Zero(t, s.await(func(status listener.Status) bool { return status.Redeliveries > 0 }).Checkpoint)
}

func testParking(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"1", "bad", "3", "4", "5"}})
	s.create(0, listener.Options{BatchSize: 3, MaxDeliveries: 2})
	p := s.subscribe()
	p.nack(p.expect(1, "1 bad 3"))
	p.nack(p.expect(2, "1 bad 3"))
	p.ack(p.expect(1, "1"))
	p.nack(p.expect(1, "bad"))
	p.nack(p.expect(2, "bad"))
	p.expect(1, "3")
	for delivery := 2; delivery <= 3; delivery++ { // leaving in good order is no failure
		_, err := p.call("vstream_unsubscribe", p.subscription)
		require.NoError(t, err)
		p = s.subscribe()
		if batch := p.expect(delivery, "3"); delivery == 3 {
			p.ack(batch)
		}
	}
	p.ack(p.expect(1, "4 5"))
	require.Equal(t, 1, s.await(caughtUp).Parked)

	s.restart()
	replay := func() {
		var parked []string
		for entry, err := range s.Parked(t.Context(), "l") {
			require.NoError(t, err)
			require.False(t, entry.Replaying)
			parked = append(parked, string(entry.Entry.Value), entry.Reason)
		}
		require.Equal(t, []string{"bad", "nack"}, parked)
		_, err := s.Replay(t.Context(), "l")
		require.NoError(t, err)
	}
	replay()
	p = s.subscribe()
	p.expect(1, "bad")
	s.lose(p) // an entry that kills its consumer must not come for ever
	p = s.subscribe()
	p.nack(p.expect(2, "bad"))
	replay()
	batch := p.expect(1, "bad")
	require.True(t, batch.Replay)
	p.ack(batch)
	require.Zero(t, s.await(caughtUp).Parked)
}

func testStopAndReset(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"1"}})
	s.publish(flush{"a/x": {"2"}})
	s.publish(flush{"a/x": {"3"}})
	s.create(0, listener.Options{BatchSize: 1})
	p := s.subscribe()
	batch := p.expect(1, "1")
	_, err := s.Stop(t.Context(), "l")
	require.NoError(t, err)
	p.ack(batch)
	// Had "2" gone out, it would come before "3".
	_, err = s.Reset(t.Context(), "l", 3)
	require.NoError(t, err)
	_, err = s.Start(t.Context(), "l")
	require.NoError(t, err)
	batch = p.expect(1, "3")

	_, err = s.Reset(t.Context(), "l", 0)
	require.NoError(t, err)
	require.ErrorIs(t, p.answer("ack", batch), listener.ErrStale)
	p.take("1 2 3")
}

func testConsumer(t *testing.T, s *server) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	block := s.Block(flush{"a/x": {"", "plain", "{\"q\": \"<\\ \n\u2028é😀>\"}", "\xff\x00"}})
	s.add(block)
	s.create(0, listener.Options{BatchSize: 3})

	consumer, err := listener.New(listener.Config{Servers: []string{closedURL(t), s.url}, Token: token})
	require.NoError(t, err)
	var got []client.Entry
	for batch, err := range consumer.Consume(ctx, "l") {
		require.NoError(t, err)
		if batch.Delivery == 1 {
			require.NoError(t, batch.Nack(ctx))
			require.ErrorIs(t, batch.Ack(ctx), listener.ErrStale)
			continue
		}
		require.NoError(t, batch.Ack(ctx))
		if got = append(got, batch.Entries...); len(got) == 4 {
			break
		}
	}
	require.Equal(t, slices.Collect(client.Entries("", "a/x", block.Cell("a/x"))), got)

	_, err = s.Delete(ctx, "l")
	require.NoError(t, err)
	stranger, err := listener.New(listener.Config{Servers: []string{s.url}, Token: "wrong"})
	require.NoError(t, err)
	for c, want := range map[*listener.Client]error{consumer: listener.ErrNotFound, stranger: listener.ErrUnauthorized} {
		var ended error
		for _, ended = range c.Consume(ctx, "l") {
			require.Error(t, ended)
		}
		require.ErrorIs(t, ended, want)
	}
}

// testAnyValue passes values through the server's encoder and both of the consumer's decoders.
func testAnyValue(t *testing.T, s *server) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", `"`, `\`, `\u0041`, "\n", "\r", "\t", "é", "😀", "\u2028", "<", `","digest":"`, "}]}}}", "\x7f", "\x00", "\xff"}
	f := flush{}
	for i := range 600 {
		var value string
		for range random.IntN(5) {
			value += pieces[random.IntN(len(pieces))]
		}
		id := fmt.Sprint("a/", i%200)
		f[id] = append(f[id], value)
	}
	block := s.Block(f)
	s.add(block)
	var want []client.Entry
	for _, stream := range block.Cells {
		want = slices.AppendSeq(want, client.Entries("", stream.ID, stream.Cell))
	}
	s.create(0, listener.Options{BatchSize: 4})
	for batch, err := range s.Consume(t.Context(), "l") {
		require.NoError(t, err)
		require.Equal(t, want[:4], batch.Entries)
		require.NoError(t, batch.Ack(t.Context()))
		if want = want[4:]; len(want) == 0 {
			break
		}
	}
}
