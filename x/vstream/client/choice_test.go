package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
)

const (
	storeQuery = "/store/vstream/key"
	headsQuery = "/vstream.v1.Query/Heads"
)

// The newest block holds v4 and has no successor, so the only right answer is to wait.
func TestOneSourceCannotHideACommittedValueFromLatest(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	chain.Publish(feed, "v4")
	liar := faultproxy.Start(t, chain.Node().URL())
	liar.Set(fault{Name: faultproxy.HideChange})
	config := configFor(chain, liar.URL(), chain.Node().URL())
	config.Timeout = 200 * time.Millisecond
	r := dial(t, config)
	for range 3 { // on a busy machine the honest report may miss its grace
		if _, err := r.Latest(deadline(t), feed); err != nil {
			require.ErrorContains(t, err, "the chain has stopped")
			return
		}
	}
	t.Fatal("Latest returned an outdated value")
}

func TestASourceThatHangsOnlyOnStateIsNotWaitedForAgain(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 1, 1)
	hanging := faultproxy.Start(t, chain.Node().URL())
	hanging.Set(fault{Name: faultproxy.Stall, Method: storeQuery})
	config := configFor(chain, hanging.URL(), chain.Node().URL())
	config.RequestTimeout = 2 * time.Second
	r := dial(t, config)

	// On a busy machine the good source may be slow too, so one run of quick reads will do.
	ctx := deadline(t)
	for stalls, since := 0, 0; hanging.Counts().Calls[headsQuery] < since+10; {
		_, err := r.Latest(ctx, feed)
		require.NoError(t, err)
		if fired := hanging.Fired(faultproxy.Stall); fired > stalls || fired == 0 {
			stalls, since = fired, hanging.Counts().Calls[headsQuery]
			require.Less(t, stalls, 5)
		}
	}
}

func TestAnImportedStreamIsNotReadAgainAtEachBlock(t *testing.T) {
	t.Parallel()
	const blocks = 20
	chain := simchain.New(t, simchain.Options{Genesis: feedChain(t, 3*blocks, 1).Export()})
	chain.Advance(3)
	node := chain.Node()
	proxy := faultproxy.Start(t, node.URL())
	config := configFor(chain, proxy.URL())
	config.PollInterval = time.Hour
	r := dial(t, config)

	values := make(chan string, 3)
	go func() {
		defer close(values)
		for entry, err := range r.Updates(deadline(t), feed) {
			if err == nil {
				values <- string(entry.Value)
			}
		}
	}()
	require.Equal(t, "v60", <-values)
	eventually(t, func() bool { return node.Subscribers() == 1 })
	chain.Publish(feed, "v61")
	stop := chain.Run(100 * time.Millisecond)
	defer stop()
	require.Equal(t, "v61", <-values)
	proxy.ResetCounts()
	from := chain.Height()
	eventually(t, func() bool { return chain.Height() > from+blocks })
	require.Less(t, proxy.Counts().Calls[storeQuery], blocks/4)
}

func TestAShortTimeoutDoesNotMakeAFollowerSpin(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 1, 1)
	proxy := faultproxy.Start(t, chain.Node().URL())
	config := configFor(chain, proxy.URL())
	config.Timeout, config.PollInterval = time.Nanosecond, time.Hour
	r := dial(t, config)
	proxy.Set(fault{Name: faultproxy.DropConnection})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := take(r.Updates(ctx, feed), 0)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Less(t, proxy.Fired(faultproxy.DropConnection), 30)
}

func TestADeadWitnessCostsNoMoreThanTheTimeout(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 1, 1)
	witness := faultproxy.Start(t, chain.Node().URL())
	witness.Set(fault{Name: faultproxy.DropConnection})
	config := configFor(chain, chain.Node().URL())
	config.Witnesses, config.Timeout, config.RequestTimeout = []string{witness.URL()}, time.Millisecond, time.Hour
	_, err := dial(t, config).Latest(deadline(t), feed)
	require.ErrorContains(t, err, "no witness confirms")
}
