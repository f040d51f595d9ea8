package client_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func TestBadEndpointsArePassedOver(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 30, 1)
	dead, stale, pruned := chain.Node(), chain.Node(), chain.Node()
	dead.Stop()
	stale.StandAt(10)
	pruned.PruneState(25)
	pruned.PruneBlocks(25)
	hanging := faultproxy.Start(t, chain.Node().URL())
	hanging.Set(fault{Name: faultproxy.Stall})
	other := simchain.New(t, simchain.Options{ChainID: "other"})
	other.Publish(feed, "false")
	other.Advance(50)
	wrong := other.Node()

	for name, bad := range map[string]string{"dead": dead.URL(), "stale": stale.URL(), "pruned": pruned.URL(), "hanging": hanging.URL(), "wrong chain": wrong.URL()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := dial(t, configFor(chain, bad, chain.Node().URL()))
			eventually(t, func() bool { // the good node may be slower than the grace at first
				entry, err := r.Latest(deadline(t), feed)
				return err == nil && entry.Sequence == 30
			})
			require.Equal(t, numbered(1, 30), mustRead(t, r.Since(deadline(t), start), 30))
			for _, lie := range r.caught() {
				require.Equal(t, wrong.URL(), lie.Source)
			}
		})
	}

	_, err := client.Dial(deadline(t), configFor(chain, wrong.URL()))
	require.ErrorIs(t, err, client.ErrVerification)
	require.ErrorContains(t, err, `"other"`)
	config := configFor(chain, dead.URL())
	config.Timeout = time.Millisecond
	_, err = client.Dial(deadline(t), config)
	require.ErrorIs(t, err, client.ErrUnavailable)
	require.ErrorContains(t, err, dead.URL())
}

func TestHistoryIsPiecedTogetherFromSeveralNodes(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 60, 1)
	old, middle, recent := chain.Node(), chain.Node(), chain.Node()
	old.StandAt(20)
	middle.StandAt(40)
	middle.PruneState(21)
	recent.PruneState(41)
	r := dial(t, configFor(chain, old.URL(), middle.URL(), recent.URL()))
	require.Equal(t, numbered(1, 60), mustRead(t, r.Since(deadline(t), start), 60))
	require.Empty(t, r.caught())
}

func TestAFollowerOutlastsOutages(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 1, 1)
	first, second := chain.Node(), chain.Node()
	proxy := faultproxy.Start(t, second.URL())
	config := configFor(chain, first.URL(), proxy.URL())
	config.RequestTimeout, config.Timeout = 2*time.Second, time.Second
	r := dial(t, config)
	next := stepper(t, r.Since(deadline(t), start))
	require.Equal(t, "v1", next())

	for n, outage := range []func(){
		first.Stop,
		func() { proxy.Set(fault{Name: faultproxy.Stall}); first.Start() },
		func() { first.Stop(); second.Stop(); proxy.Clear(); second.Start() },
		func() { first.Start(); first.StandAt(chain.Height()) },
	} {
		outage()
		value := fmt.Sprint("v", n+2)
		chain.Publish(feed, value)
		chain.Advance(1)
		require.Equal(t, value, next())
	}
	require.Empty(t, r.caught())
}

func TestReadsNeverGoBackwardBehindALoadBalancer(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 30, 1)
	ahead, behind, pruned := chain.Node(), chain.Node(), chain.Node()
	behind.StandAt(20)
	pruned.PruneState(28)
	balancer := faultproxy.Start(t, ahead.URL(), behind.URL(), pruned.URL())
	balancer.Set(fault{Name: faultproxy.Balance})
	r := dial(t, configFor(chain, balancer.URL()))
	var newest uint64
	for range 10 {
		entry, err := r.Latest(deadline(t), feed)
		require.NoError(t, err)
		require.GreaterOrEqual(t, entry.Sequence, newest)
		newest = entry.Sequence
	}
	require.Equal(t, numbered(1, 30), mustRead(t, r.Since(deadline(t), start), 30))
	require.Empty(t, r.caught())
}

func TestEventsWakeAndPollingMakesUpForThem(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]faultproxy.Name{"events": "", "dropped": faultproxy.DropEvents, "quiet socket": faultproxy.SilenceSocket} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain := feedChain(t, 1, 1)
			node := chain.Node()
			proxy := faultproxy.Start(t, node.URL())
			config := configFor(chain, proxy.URL())
			if lost == "" {
				config.PollInterval = time.Hour
			}
			next := stepper(t, dial(t, config).Updates(deadline(t), feed))
			require.Equal(t, "v1", next())
			eventually(t, func() bool { return node.Subscribers() == 1 })
			if lost != "" {
				proxy.Set(fault{Name: lost})
			}
			chain.Publish(feed, "v2", "v3")
			chain.Advance(1)
			require.Equal(t, "v3", next())
		})
	}
}

func TestManyStreamsShareOneSocketAndEachHeader(t *testing.T) {
	t.Parallel()
	const streams = 20
	chain := feedChain(t, 1, 1)
	node := chain.Node()
	proxy := faultproxy.Start(t, node.URL())
	r := dial(t, configFor(chain, proxy.URL()))

	var followers sync.WaitGroup
	results := make([][]client.Entry, streams)
	for i := range streams {
		followers.Go(func() { results[i], _ = take(r.Since(deadline(t), client.Cursor{Stream: fmt.Sprint("test/s", i)}), 0) })
	}
	eventually(t, func() bool { return node.Subscribers() == 1 && proxy.Counts().Calls["/store/vstream/key"] >= streams })
	chain.Block(func(ctx sdk.Context) {
		for i := range streams {
			_, err := chain.Publisher("test").Finish(ctx, fmt.Sprint("s", i), fmt.Append(nil, i))
			require.NoError(t, err)
		}
	})
	chain.Advance(1)
	followers.Wait()
	for i, entries := range results {
		require.Equal(t, []string{fmt.Sprint(i)}, texts(entries))
	}
	calls := proxy.Counts().Calls
	require.Equal(t, 1, calls["subscribe"])
	require.LessOrEqual(t, calls["commit"], 4, "the root, and at most one for each height read")
	eventually(t, func() bool { return node.Subscribers() == 0 })
}
