package client_test

import (
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// minutes is a chain's history on which entry n was published n minutes after a start.
type minutes struct {
	*simchain.Chain
	start time.Time
}

func (m minutes) at(n int) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return m.start.Add(time.Duration(n) * time.Minute)
}

// publish adds an entry for each number, in a block stamped so many minutes after the start.
func (m minutes) publish(t *testing.T, minute int, numbers ...int) {
	m.Commit(simchain.Block{Time: m.at(minute), Begin: func(ctx sdk.Context) {
		for _, n := range numbers {
			_, err := m.Publisher("test").UpdateState(ctx, "feed", fmt.Appendf(nil, "v%d", n))
			require.NoError(t, err)
		}
	}})
}

func (m minutes) publishEach(t *testing.T, first, last int) {
	for n := first; n <= last; n++ {
		m.publish(t, n, n)
	}
}

func newMinutes(t *testing.T, options simchain.Options) minutes {
	return minutes{simchain.New(t, options), time.Now().Add(-24 * time.Hour).Truncate(time.Second)}
}

// requireBetween reads a period in all three ways. The last takes a server.
func requireBetween(t *testing.T, r *reader, since, until time.Time, want []string, subscribe bool) {
	t.Helper()
	require.Equal(t, want, mustRead(t, r.Since(deadline(t), start, client.Between(since, until)), 0))
	history := mustRead(t, r.History(deadline(t), feed, client.HistoryBetween(since, until)), 0)
	slices.Reverse(history)
	require.Equal(t, want, history)
	if subscribe {
		matches := r.Subscribe(deadline(t), []filter.Filter{{Streams: []string{feed}}}, client.SubscribeBetween(since, until), client.Resume(client.Cursor{Stream: types.JournalID}))
		require.Equal(t, want, mustRead(t, entriesOf(matches), 0))
	}
}

func TestReadingBetweenTwoTimes(t *testing.T) {
	t.Parallel()
	for name, logFrom := range map[string]int{"format 2": 0, "upgraded on the way": 12, "format 1": 100} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMinutes(t, simchain.Options{Format1: logFrom > 0, Clock: func() time.Time { return time.Now().Add(-24 * time.Hour) }})
			for n := 1; n <= 30; n++ {
				if m.publish(t, n, n); n == logFrom {
					m.StartLog()
				}
			}
			m.publish(t, 40)
			fromNode, fromServer := dial(t, configFor(m.Chain, m.Node().URL())), dial(t, throughServers(m.Chain, serverOf(t, m.Chain)))
			for _, c := range [][4]int{{5, 9, 5, 8}, {0, 3, 1, 2}, {1, 2, 1, 1}, {11, 15, 11, 14}, {20, 31, 20, 30}, {30, 40, 30, 30}, {31, 35, 0, 0}, {0, 1, 0, 0}} {
				var want []string
				if c[2] > 0 {
					want = numbered(c[2], c[3])
				}
				requireBetween(t, fromNode, m.at(c[0]), m.at(c[1]), want, false)
				requireBetween(t, fromServer, m.at(c[0]), m.at(c[1]), want, true)
			}
			requireBetween(t, fromServer, m.at(5).Add(1), m.at(7).Add(1), numbered(6, 7), true)
			_, err := take(fromNode.Since(deadline(t), start, client.Between(m.at(5), m.at(5))), 0)
			require.ErrorIs(t, err, client.ErrBadRequest)
		})
	}
}

func TestAPeriodThatIsStillToCome(t *testing.T) {
	t.Parallel()
	m := newMinutes(t, simchain.Options{})
	m.publishEach(t, 1, 3)
	r := dial(t, configFor(m.Chain, m.Node().URL()))
	next, stop := iter.Pull2(r.Since(deadline(t), start, client.Between(m.at(6), m.at(20))))
	defer stop()
	go func() {
		time.Sleep(200 * time.Millisecond) // either order is right, and this one is the rarer
		m.publishEach(t, 4, 7)
		m.publish(t, 8)
	}()
	for _, want := range numbered(6, 7) {
		entry, err, _ := next()
		require.NoError(t, err)
		require.Equal(t, want, string(entry.Value))
	}
	m.publish(t, 20) // no entry tells of the end
	_, err, more := next()
	require.NoError(t, err)
	require.False(t, more)
}

func TestHistoryFromTomorrowIsEmptyOnABusyStream(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	proxy := faultproxy.Start(t, chain.Node().URL())
	proxy.Set(fault{Name: faultproxy.Delay, Millis: 20})
	r, done := dial(t, configFor(chain, proxy.URL())), make(chan struct{})
	go func() {
		defer close(done)
		entries, err := take(r.History(deadline(t), feed, client.HistoryBetween(time.Now().Add(24*time.Hour), time.Time{})), 0)
		assert.NoError(t, err)
		assert.Empty(t, texts(entries))
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(20 * time.Millisecond):
			chain.Publish(feed, "new")
		}
	}
}

func TestSeekingCostsNoBacklog(t *testing.T) {
	t.Parallel()
	m := newMinutes(t, simchain.Options{})
	m.publishEach(t, 1, 300)
	m.publish(t, 301)
	proxy := faultproxy.Start(t, serverOf(t, m.Chain))
	// Cells before the period would be caught, if they were read. A page for a cache may start up to 1,023 before.
	proxy.Set(fault{Name: faultproxy.ChangeValue, Answers: faultproxy.Unproved, To: 199}, fault{Name: faultproxy.PostOnly})
	r := dial(t, throughServers(m.Chain, proxy.URL()))
	requireBetween(t, r, m.at(200), m.at(203), numbered(200, 202), false)
	require.Zero(t, proxy.Fired(faultproxy.ChangeValue))
}

func TestTimeMayFallAtARestart(t *testing.T) {
	t.Parallel()
	old := newMinutes(t, simchain.Options{})
	old.publishEach(t, 1, 10)
	old.publish(t, 11)
	config := server.DefaultConfig(t.TempDir())
	_, first := startServer(t, old.Chain, config)
	require.NoError(t, first.Close())

	// The new chain's first block has the old genesis time.
	m := minutes{simchain.New(t, simchain.Options{Genesis: old.Export(), InitialHeight: old.Height() + 1}), old.start}
	m.publish(t, 1, 11)
	m.publishEach(t, 12, 30)
	m.publish(t, 31)
	url, _ := startServer(t, m.Chain, config)
	r := dial(t, throughServers(m.Chain, url))
	requireBetween(t, r, m.at(8), m.at(14), numbered(8, 13), true)
	requireBetween(t, r, m.at(20), m.at(22), numbered(20, 21), true)

	// A node has only the new chain, and says so unless what it has rules the old one out.
	r = dial(t, configFor(m.Chain, m.Node().URL()))
	requireBetween(t, r, m.at(20), m.at(22), numbered(20, 21), false)
	_, err := take(r.Since(deadline(t), start, client.Between(m.at(8), m.at(14))), 0)
	requireGap(t, err, 1, 10)
}
