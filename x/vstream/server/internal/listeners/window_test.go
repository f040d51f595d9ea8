package listeners_test

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

const quickly = listener.Duration(10 * time.Millisecond)

// streamsOf returns a stream of each partition, by the hash that the docs state.
func streamsOf(partitions int) []string {
	streams := make([]string, partitions)
	for i := range 200 {
		id, hash := fmt.Sprint("a/", i), fnv.New32a()
		hash.Write([]byte(id))
		streams[int(hash.Sum32())%partitions] = id
	}
	return streams
}

// quiet demands that no batch has come, by the time that the worker has had another turn.
func (p *peer) quiet() {
	p.t.Helper()
	for range 2 {
		_, err := p.call("vstream_extend", p.subscription, 0)
		require.ErrorIs(p.t, err, listener.ErrStale)
	}
	require.Empty(p.t, p.unread)
}

func testWindow(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"1", "2", "3", "4", "5", "6"}})
	s.create(0, listener.Options{BatchSize: 1, Window: 3, MaxDeliveries: 2, RetryDelay: quickly})
	p := s.subscribe()
	first, second, third := p.expect(1, "1"), p.expect(1, "2"), p.expect(1, "3")
	require.Equal(t, []uint64{0, first.ID, second.ID}, []uint64{first.Previous, second.Previous, third.Previous})
	require.ErrorIs(t, p.answer("ack", second), listener.ErrStale)
	require.ErrorIs(t, p.answer("nack", third), listener.ErrStale)
	p.quiet()

	p.ack(first)
	p.expect(1, "4")
	p.nack(second)
	require.ErrorIs(t, p.answer("ack", third), listener.ErrStale, "it is void")
	again := []*listener.Batch{p.expect(2, "2"), p.expect(1, "3"), p.expect(1, "4")}
	require.Zero(t, again[0].Previous)

	for i, batch := range again { // without waiting for the answers
		request := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"vstream_ack","params":[%q,%d]}`, i, p.subscription, batch.ID)
		require.NoError(t, p.conn.Write(t.Context(), websocket.MessageText, []byte(request)))
	}
	for answered := 0; answered < len(again); {
		if m := p.read(); m.Method == "" {
			require.Equal(t, fmt.Sprint(answered, " true"), fmt.Sprintf("%s %s", m.ID, m.Result))
			answered++
		}
	}
	s.restart()
	s.subscribe().take("5 6")
	require.Zero(t, s.await(caughtUp).Parked)
}

// testConsumerWithAWindow demands that the Go client hides the batches that a failure has voided.
func testConsumerWithAWindow(t *testing.T, s *server) {
	s.publish(flush{"a/x": strings.Fields("1 2 3 4 5 6 7 8")})
	s.create(0, listener.Options{BatchSize: 1, Window: 4, RetryDelay: quickly})
	var got []string
	var acks []<-chan error
	for batch, err := range s.Consume(t.Context(), "l") {
		require.NoError(t, err)
		value := values(batch)
		if got = append(got, value); batch.Delivery == 1 && (value == "2" || value == "5") {
			require.NoError(t, batch.Nack(t.Context()))
		} else if acks = append(acks, batch.AckAsync()); value == "8" {
			break
		}
	}
	require.Equal(t, "1 2 2 3 4 5 5 6 7 8", strings.Join(got, " "))
	for _, ack := range acks {
		require.NoError(t, <-ack)
	}
	require.EqualValues(t, 2, s.await(caughtUp).Redeliveries)
}

func testCleanExits(t *testing.T, s *server) {
	s.publish(flush{"a/x": strings.Fields("1 2 3 4 5")})
	s.create(0, listener.Options{BatchSize: 1, Window: 2})
	for run := range 4 {
		for batch, err := range s.Consume(t.Context(), "l") {
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(run+1, 1), fmt.Sprint(values(batch), " ", batch.Delivery))
			require.NoError(t, batch.Ack(t.Context()))
			break
		}
	}
	require.Zero(t, s.await(func(status listener.Status) bool { return status.Subscribers == 0 }).Redeliveries)
}

func testPartitions(t *testing.T, s *server) {
	streams := streamsOf(2)
	s.publish(flush{"b/x": {"no"}})
	s.publish(flush{"b/x": {"no"}})
	for i := range 3 {
		s.publish(flush{streams[0]: {fmt.Sprint("p", i)}, streams[1]: {fmt.Sprint("q", i)}})
	}
	s.create(0, listener.Options{BatchSize: 1, Partitions: 2, AckTimeout: listener.Duration(time.Hour)})
	s.await(func(status listener.Status) bool { return status.Checkpoint == 2 })
	p := s.subscribe()
	stuck, other := p.next(), p.next()
	if stuck.Partition == 1 {
		stuck, other = other, stuck
	}
	require.Equal(t, "p0 q0", values(stuck)+" "+values(other))
	require.NotEqual(t, stuck.ID, other.ID)

	helper := s.subscribe()
	p.ack(other)
	helper.take("q1 q2") // since the first subscriber is busy
	require.EqualValues(t, 3, s.status().Lag, "the slowest partition counts")
	require.LessOrEqual(t, s.prune(), int64(2))

	s.restart()
	p = s.subscribe()
	p.take("p0 p1 p2")
	s.await(caughtUp)

	_, err := s.Update(t.Context(), "l", listener.Update{Options: listener.OptionsUpdate{Partitions: new(1)}})
	require.ErrorContains(t, err, "only with a reset")
	_, err = s.Update(t.Context(), "l", listener.Update{Options: listener.OptionsUpdate{Partitions: new(1), BatchSize: new(5)}, Reset: new(int64(5))})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"p2", "q2"}, strings.Fields(values(p.next())))
}

func testPartitionsOnTwoServers(t *testing.T, s *server) {
	other, streams := newServer(t, s.location), streamsOf(2)
	s.create(0, listener.Options{Partitions: 2, Window: 2})
	first, second := s.subscribe(), other.subscribe()
	require.Eventually(t, func() bool { return len(s.owners()) == 2 }, patience, 10*time.Millisecond)
	s.publish(flush{streams[0]: {"1"}, streams[1]: {"1"}})
	ours, theirs := first.expect(1, "1"), second.expect(1, "1")
	require.NotEqual(t, ours.Partition, theirs.Partition)
	second.ack(theirs)

	s.stop()
	require.Equal(t, ours.Partition, second.expect(2, "1").Partition)
}

func testExtension(t *testing.T, s *server) {
	const timeout = time.Second
	s.publish(flush{"a/x": {"1", "2"}})
	s.create(0, listener.Options{BatchSize: 1, AckTimeout: listener.Duration(timeout), RetryDelay: quickly})
	for batch, err := range s.Consume(t.Context(), "l") {
		require.NoError(t, err)
		if batch.Extend(t.Context(), time.Hour) != nil {
			continue // On a slow machine it can time out even before that.
		}
		require.ErrorIs(t, batch.Extend(t.Context(), 25*time.Hour), listener.ErrInvalid)
		require.NoError(t, batch.Extend(t.Context(), time.Millisecond), "which shortens nothing")
		time.Sleep(timeout * 3 / 2)
		require.NoError(t, batch.Ack(t.Context()))
		require.ErrorIs(t, batch.Extend(t.Context(), 0), listener.ErrStale)
		break
	}
}

func testOutage(t *testing.T, s *server) {
	const pause = 40 * time.Millisecond
	s.publish(flush{"a/x": {"1"}})
	s.create(0, listener.Options{MaxDeliveries: 2, RetryDelay: listener.Duration(pause), MaxRetryDelay: listener.Duration(2 * pause)})
	began := time.Now()
	for batch, err := range s.Consume(t.Context(), "l") {
		require.NoError(t, err)
		if batch.Delivery <= 4 {
			require.NoError(t, batch.Postpone(t.Context(), "the database is down"))
			status := s.status()
			require.Equal(t, "sequence 1 of a/x: nack: the database is down", status.LastError)
			require.Zero(t, status.Parked)
		} else if require.NoError(t, batch.Fail(t.Context(), "bad\x00\nprice")); batch.Delivery == 6 {
			break
		}
	}
	require.GreaterOrEqual(t, time.Since(began), 9*pause)
	require.Equal(t, []string{"1: 1 (nack: bad  price)"}, s.parked())
}

func testEndsBlock(t *testing.T, s *server) {
	s.publish(flush{"a/x": {"1", "2"}, "a/y": {"3"}}, flush{"a/x": {"4"}, "b/z": {"no"}})
	s.publish(flush{"a/x": {"5"}})
	s.publish(flush{"a/x": {"6", "7"}})
	s.create(0, listener.Options{BatchSize: 2, Window: 4})
	p, got := s.subscribe(), []string{}
	for range 4 {
		batch := p.next()
		got = append(got, fmt.Sprint(values(batch), " ", batch.EndsBlock))
	}
	require.Equal(t, []string{"1 2 false", "3 4 true", "5 6 false", "7 true"}, got)
}

// TestPingsKeepAProxyOpen has a subscriber that is silent, and reads nothing, for longer than a proxy allows.
func TestPingsKeepAProxyOpen(t *testing.T) {
	t.Parallel()
	const idleLimit = 2 * time.Second
	s := newServer(t, dbtest.SQLite(t))
	s.publish(flush{"a/x": {"1"}})
	s.create(0, listener.Options{MaxDeliveries: 1, AckTimeout: listener.Duration(time.Hour)})
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer proxy.Close()
	target, err := url.Parse(s.url)
	require.NoError(t, err)
	upstream, err := net.Dial("tcp", target.Host)
	require.NoError(t, err)
	context.AfterFunc(t.Context(), func() { _ = upstream.Close() })
	go func() {
		if conn, err := proxy.Accept(); err == nil {
			defer conn.Close()
			go func() { _, _ = io.Copy(upstream, conn) }()
			for err == nil {
				_ = upstream.SetReadDeadline(time.Now().Add(idleLimit))
				_, err = io.CopyN(conn, upstream, 1)
			}
		}
	}()

	p := subscribe(t, "http://"+proxy.Addr().String(), token)
	batch := p.expect(1, "1")
	time.Sleep(idleLimit * 3 / 2)
	p.ack(batch)
	result, err := p.call("vstream_ping")
	require.NoError(t, err)
	require.Equal(t, json.RawMessage("true"), result)
}

// testOneAtATime subscribes as the first release's clients do, which keep only their newest batch.
func testOneAtATime(t *testing.T, s *server) {
	streams := streamsOf(2)
	s.publish(flush{streams[0]: {"1", "2"}, streams[1]: {"1", "2"}})
	s.create(0, listener.Options{BatchSize: 1, Window: 8, Partitions: 2})
	p, _ := dial(t, s.url, http.Header{"Authorization": {"Bearer " + token}})
	id, err := p.call("vstream_subscribe", "l")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(id, &p.subscription))
	got := map[int]string{}
	for range 4 {
		batch := p.next()
		p.quiet()
		got[batch.Partition] += values(batch)
		p.ack(batch)
	}
	require.Equal(t, map[int]string{0: "12", 1: "12"}, got)
}
