package subscribe

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

type request = serverv1.SubscribeRequest

func TestOrderAndCheckpoints(t *testing.T) {
	f := newFixture(t, nil)
	f.publish(2, "a/x=early")
	f.add(f.Block(4, flushOf("a/y=1", "a/x=20", "a/x=3", "b/x=0"), blocktest.Flush{{ID: "a/x", Value: []byte("40"), Kind: types.EndStateFinished}}))
	f.publish(5, "b/x=0")
	large := &serverv1.Filter{Streams: []string{"a/x"}, Where: []*serverv1.Clause{{Field: ".", Op: ">", Value: "1e1"}}}

	old := f.subscribe(request{FromHeight: 3, Filters: []*serverv1.Filter{large}}, "a/").
		expect("@2", "a/x#2 update 20 [0 1]", "a/x#3 update 3 [1]", "a/y#1 update 1 [1]", "a/x#4 finish 40 [0 1]", "@4")
	f.subscribe(request{FromHeight: 3, Prove: true}, "a/x").expect("@2",
		"journal#2 at 4: 3 of 3", "cell a/x update [20 3]", "journal#3 at 4: 1 of 1", "cell a/x finish [40]", "@4", "journal#4 at 5: 1 of 1", "@5")
	f.subscribe(request{FromJournalSequence: 3}, "a/").expect("@3", "a/x#4 finish 40 [0]", "@4")
	live := f.subscribe(request{}, "a/").expect("@5")
	future := f.subscribe(request{FromHeight: 8}, "a/").expect("@7")

	f.publish(7, "a/y=2")
	f.publish(8, "a/y=3")
	old.expect("a/y#2 update 2 [1]", "@7")
	live.expect("a/y#2 update 2 [0]", "@7", "a/y#3 update 3 [0]", "@8")
	future.expect("a/y#3 update 3 [0]", "@8")
}

func TestQuietCheckpoints(t *testing.T) {
	f := newFixture(t, func(l *Limits) { l.CheckpointInterval = 10 * time.Millisecond })
	s := f.subscribe(request{}, "a/").expect("@1", "@1")
	f.publish(3, "b/x=1")
	f.reach(9)
	for message := ""; message != "@9"; {
		message = s.next()
		require.Contains(t, []string{"@1", "@3", "@9"}, message)
	}
}

func TestEmptyBlocksWakeNobody(t *testing.T) {
	f := newFixture(t, nil)
	s := f.subscribe(request{}, "a/").expect("@1")
	waiting := f.hub.tip.Load()
	f.reach(9)
	require.Eventually(t, func() bool { return f.hub.tip.Load().Height == 9 }, patience, time.Millisecond)
	require.Equal(t, waiting.passed, f.hub.tip.Load().passed)
	f.publish(10, "a/x=1")
	s.expect("a/x#1 update 1 [0]", "@10")
}

func TestJoiningWhileBlocksArrive(t *testing.T) {
	f := newFixture(t, func(l *Limits) { l.CacheBytes, l.MaxCatchingUp = 20_000, 1 })
	var streams []stream
	for height := int64(2); height < 100; height++ {
		if f.publish(height, "a/x=v"); height%8 == 0 {
			streams = append(streams, f.subscribe(request{FromHeight: 1}, "a/"))
		}
	}
	for _, s := range streams {
		s.expect("@0")
		for height := 2; height < 100; height++ {
			s.expect(fmt.Sprintf("a/x#%d update v [0]", height-1), fmt.Sprintf("@%d", height))
		}
	}
	require.LessOrEqual(t, f.metric("vstream_subscription_cache_bytes"), 20_000.0)
}

func TestBlocksAreReadAndEncodedOnce(t *testing.T) {
	f := newFixture(t, nil)
	f.publish(2, "a/x=1")
	f.publish(3, "a/x=2")
	read := func() {
		f.subscribe(request{FromHeight: 2}, "a/").expect("@1", "a/x#1 update 1 [0]", "@2", "a/x#2 update 2 [0]", "@3")
	}
	read()
	blocks, size := f.metric("vstream_subscription_blocks_read_total"), f.metric("vstream_subscription_cache_bytes")
	require.Positive(t, blocks)
	for range 5 {
		read()
	}
	require.Equal(t, blocks, f.metric("vstream_subscription_blocks_read_total"))
	require.Equal(t, size, f.metric("vstream_subscription_cache_bytes"), "every encoding is charged")
}

func TestMissingHistoryIsAnnounced(t *testing.T) {
	f := newFixture(t, nil)
	f.publish(2, "a/x=1")
	lost := f.Block(5, flushOf("a/x=2"))
	f.publish(9, "a/x=3")
	f.subscribe(request{FromHeight: 1}, "a/").expect("@0", "a/x#1 update 1 [0]", "@2", "gap #2-2 at 3-8", "a/x#3 update 3 [0]", "@9")
	f.subscribe(request{FromHeight: 9}, "a/").expect("@8", "a/x#3 update 3 [0]")
	f.add(lost)
	f.subscribe(request{FromHeight: 3}, "a/").expect("@2", "a/x#2 update 2 [0]", "@5")
}

func TestRestartFromExport(t *testing.T) {
	f := newFixture(t, nil)
	f.publish(50, "a/x=old")
	before := f.subscribe(request{}, "a/").expect("@50")
	f.add(f.Block(1, nil, flushOf("a/x=new")))
	require.ErrorContains(t, before.end(), "restarted from an export")
	f.subscribe(request{FromHeight: 1}, "a/").expect("@0", "a/x#2 update new [0]", "@1")
	f.subscribe(request{FromJournalSequence: 1, Prove: true}, "b/").
		expect("@0", "journal#1 at 50: 1 of 1", "@0", "journal#2 at 1: 0 of 0", "journal#3 at 1: 1 of 1", "@1")
}

func TestAnEarlierChainsArchiveIsNotServed(t *testing.T) {
	f := newFixture(t, nil)
	f.publish(50, "a/x=old")
	name := func(id string) {
		require.NoError(t, f.archive.Update(f.ctx, func(tx *archive.Tx) error { return tx.SetChainID(id) }))
	}
	name("earlier")
	f.request("prefix=a/&from_journal_sequence=2").refused(http.StatusServiceUnavailable, "present chain")
	f.add(f.Block(1, nil))
	name("test")
	f.subscribe(request{FromJournalSequence: 2, Prove: true}, "a/").expect("@0", "journal#2 at 1: 0 of 0")
}

func TestLargestMessagesFit(t *testing.T) {
	f := newFixture(t, nil)
	var flush blocktest.Flush
	for i := range sse.LeavesPerEvent + 1 {
		flush = append(flush, blocktest.Publication{ID: fmt.Sprintf("b/%0253d", i)})
	}
	full := slices.Repeat(blocktest.Flush{{ID: "a/x", Value: make([]byte, types.MaxValueBytes-64)}}, 9)
	f.add(f.Block(2, append(flush, full...)))
	for query, count := range map[string]int{"prefix=a/&from_height=2": 9, "prefix=a/&from_height=2&prove=true": 3} {
		e := f.request(query)
		for range count + 1 {
			e.next()
		}
		name, _ := e.next()
		require.Equal(t, sse.EventCheckpoint, name)
	}
	f.subscribe(request{FromHeight: 2, Prove: true}, "c/").expect("@1", "journal#1 at 2: 2048 of 2050", "journal#1 at 2: 2 of 2050", "@2")
}

func TestEventStream(t *testing.T) {
	f := newFixture(t, nil)
	const hostile = "x\n\nevent: checkpoint\r\nid: 99\rdata: {\"height\":99}\n\n\u2028"
	f.publish(2, "a/x="+hostile, "b/x=\xff", "c/x=5", "d/x=")
	f.publish(3, "a/x=next")

	e := f.request("stream=a/x&prefix=b/&from_height=2&filters=" + url.QueryEscape(`{"prefixes":[""],"where":[{"field":".","op":"==","value":"5"}]}`))
	require.Equal(t, sse.ContentType, e.Header.Get("Content-Type"))
	const first = "event: checkpoint\nid: 1\ndata: {\"height\":1}\n\n"
	raw := make([]byte, len(first))
	_, err := io.ReadFull(e.Body, raw)
	require.NoError(t, err)
	require.Equal(t, first, string(raw))
	for i, want := range []string{hostile, "\xff", "5"} {
		name, data := e.next()
		require.Equal(t, sse.EventEntry, name)
		require.NotContains(t, string(data), "\r")
		var match client.Match
		require.NoError(t, json.Unmarshal(data, &match))
		require.Equal(t, want, string(match.Value))
		require.Equal(t, []int{i / 2}, match.Filters)
	}

	resumed := f.request("prefix=a/&from_height=1", "Last-Event-ID", "2")
	_, data := resumed.next()
	require.JSONEq(t, `{"height":2}`, string(data))
	_, data = resumed.next()
	require.Contains(t, string(data), `"value":"next"`)

	full := filter.Filter{Streams: slices.Repeat([]string{"a/" + strings.Repeat("x", 253)}, 256), Prefixes: slices.Repeat([]string{strings.Repeat("y", 200)}, 64)}
	body, err := json.Marshal(sse.Request{Filters: slices.Repeat([]filter.Filter{full}, 16), FromHeight: 3})
	require.NoError(t, err)
	_, data = f.request(string(body)).next()
	require.JSONEq(t, `{"height":2}`, string(data))
}

func TestRefusals(t *testing.T) {
	f := newFixture(t, func(l *Limits) { l.MaxRequestBytes = 4000 })
	f.reach(2000)
	for text, reason := range map[string]string{
		"":                                     "name what to send",
		"stream=x":                             "namespace/name",
		"prefix=a&from=1":                      `\"from\" is unknown`,
		"prefix=a&from_height=x":               "whole number",
		"prefix=a&from_height=1&from_height=2": "given once",
		"prefix=a&from_height=-1":              "negative",
		"prefix=a&from_height=999":             `"height":2000`,
		"prefix=a&from_height=2101":            "OUT_OF_RANGE",
		"prefix=%zz":                           "malformed",
		"filters=nope":                         "not JSON",
		"filters=" + strings.Repeat("[", 200):  "nested",
		"{}":                                   "1 to 16",
		"{} {}":                                "goes on",
		`{"fromHeight":1}`:                     "unknown field",
		`{"from_height":"1"}`:                  "wrong place",
		`{"filters":[{"prefixes":[""],"kinds":["fail"]}],"prove":true}`: "with prove",
	} {
		f.request(text).refused(http.StatusBadRequest, reason)
	}
	f.request("prefix=a", "Last-Event-ID", "x").refused(http.StatusBadRequest, "Last-Event-ID")
	f.request("{"+strings.Repeat(" ", 4000)).refused(http.StatusRequestEntityTooLarge, "4000 bytes")
	f.request("prefix=a&from_journal_sequence=200").refused(http.StatusServiceUnavailable, "try again")

	require.Equal(t, codes.InvalidArgument, status.Code(f.subscribe(request{}, "a//").end()))
	require.Equal(t, codes.OutOfRange, status.Code(f.subscribe(request{FromHeight: 999}, "a/").end()))
	require.Equal(t, codes.ResourceExhausted, status.Code(f.subscribe(request{}, strings.Repeat("a", 4000)).end()))
	f.subscribe(request{FromHeight: 1000}, "a/").expect("@999")
	f.subscribe(request{FromHeight: 2100}, "a/").expect("@2099")
}

func TestSeats(t *testing.T) {
	f := newFixture(t, func(l *Limits) {
		l.MaxSubscriptions, l.MaxPerClient, l.TrustedProxies = 3, 2, []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	})
	first := f.request("prefix=a")
	f.subscribe(request{}, "a").expect("@1")
	f.request("prefix=a").refused(http.StatusTooManyRequests, "127.0.0.1 already has 2")
	require.Equal(t, codes.ResourceExhausted, status.Code(f.subscribe(request{}, "a").end()))
	f.request("prefix=a", "X-Forwarded-For", "192.0.2.1").next()
	f.request("prefix=a", "X-Forwarded-For", "192.0.2.2").refused(http.StatusTooManyRequests, "the server already has 3")
	require.Equal(t, 3.0, f.metric("vstream_subscriptions_refused_total"))

	require.NoError(t, first.Body.Close())
	require.Eventually(t, func() bool { return f.hub.seats.taken() == 2 }, patience, time.Millisecond)
	f.request("prefix=a").next()
	require.Equal(t, 3.0, f.metric("vstream_subscribers"))
}

func TestClientAddress(t *testing.T) {
	limits := Limits{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	for _, c := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"192.0.2.1:5", []string{"192.0.2.9"}, "192.0.2.1"},
		{"[::ffff:192.0.2.1]:5", nil, "192.0.2.1"},
		{"[2001:db8:1:2:3::4%eth0]:5", nil, "2001:db8:1:2::/64"},
		{"10.0.0.1:5", []string{"192.0.2.7", "192.0.2.8, 192.0.2.9"}, "192.0.2.9"},
		{"10.0.0.1:5", []string{"[2001:db8::1]:80"}, "2001:db8::/64"},
		{"10.0.0.1:5", []string{"192.0.2.9, unknown"}, "10.0.0.1"},
	} {
		require.Equal(t, c.want, limits.TrustedProxies.Client(c.peer, c.forwarded))
	}
}

// addBulk adds more than the buffers of a connection hold, and returns the number of entries.
func (f *fixture) addBulk() int {
	var blocks []*archive.Block
	for height := range int64(20) {
		blocks = append(blocks, f.Block(2+height, slices.Repeat(blocktest.Flush{{ID: "a/x", Value: make([]byte, 50_000)}}, 8)))
	}
	f.add(blocks...)
	return 20 * 8
}

func TestSlowSubscribersDelayNobody(t *testing.T) {
	f := newFixture(t, func(l *Limits) { l.MaxCatchingUp, l.CacheBytes = 1, 1<<20 })
	entries := f.addBulk()
	f.request("prefix=a&from_height=1")
	slow := f.subscribe(request{FromHeight: 1}, "a").expect("@0")
	for _, s := range []stream{f.subscribe(request{FromHeight: 1}, "a"), slow} {
		count := 0
		for message := ""; message != "@21"; {
			if message = s.next(); message[0] != '@' {
				count++
			}
		}
		require.Equal(t, entries, count)
	}

	// Shutdown does not wait for the one that is still stuck.
	idle := f.request("prefix=b")
	idle.next()
	f.stop()
	require.Equal(t, codes.Unavailable, status.Code(slow.end()))
	name, data := idle.next()
	require.Equal(t, sse.EventProblem, name)
	require.Contains(t, string(data), sse.CodeUnavailable)
	f.await("vstream_subscribers", 0)
}

func TestStalledSubscribersAreDropped(t *testing.T) {
	f := newFixture(t, func(l *Limits) { l.StallTimeout = 300 * time.Millisecond })
	f.addBulk()
	f.request("prefix=a&from_height=1")
	s := f.subscribe(request{FromHeight: 1}, "a")
	f.await("vstream_subscribers_dropped_total", 2)
	f.await("vstream_subscribers", 0)
	require.Equal(t, codes.ResourceExhausted, status.Code(s.end()))
}

func TestCatchingUpWaitsForAPermit(t *testing.T) {
	f := newFixture(t, func(l *Limits) { l.MaxCatchingUp = 1 })
	f.publish(2, "a/x=1")
	live := f.subscribe(request{}, "a").expect("@2")
	f.await("vstream_subscribers", 1)
	require.Eventually(t, func() bool { return f.hub.tip.Load().Height == 2 }, patience, time.Millisecond)
	f.hub.permits <- struct{}{}
	behind := f.subscribe(request{FromHeight: 2}, "a")
	f.await("vstream_subscribers_waiting", 1)
	f.publish(3, "a/x=2")
	live.expect("a/x#2 update 2 [0]")
	<-f.hub.permits
	behind.expect("@1", "a/x#1 update 1 [0]")
}

type panicking struct{ transport }

func TestAPanicEndsOneSubscription(t *testing.T) {
	f := newFixture(t, nil)
	err := f.hub.serve(f.ctx, "test", formatSSE, panicking{}, func() (sse.Request, error) { return parseQuery("prefix=a") })
	require.ErrorContains(t, err, sse.CodeInternal)
	require.Zero(t, f.hub.seats.taken())
	f.subscribe(request{}, "a").expect("@1")
}
