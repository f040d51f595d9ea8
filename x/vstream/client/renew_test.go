package client_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func rootOf(chain *simchain.Chain, height int64) client.TrustRoot {
	height, hash := chain.TrustRoot(height)
	return client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash}
}

// oldChain returns a chain whose first two blocks have expired.
func oldChain(t *testing.T) *simchain.Chain {
	chain := simchain.New(t, simchain.Options{})
	for _, days := range []int{20, 19} {
		chain.Commit(simchain.Block{Time: time.Now().UTC().AddDate(0, 0, -days)})
	}
	chain.Publish(feed, "v1")
	chain.Advance(3)
	return chain
}

func TestAQuorumRenewsTrustOnce(t *testing.T) {
	t.Parallel()
	for name, prunedBelow := range map[string]int64{"expired": 0, "pruned": 4} {
		t.Run(name, func(t *testing.T) {
			chain := oldChain(t)
			nodes := []*simchain.Node{chain.Node(), chain.Node()}
			for _, node := range nodes {
				node.PruneBlocks(prunedBelow)
			}
			config := configFor(chain, nodes[0].URL(), nodes[1].URL())
			config.StateDir = t.TempDir()
			var asked atomic.Int32
			quorum := config
			config.TrustFunc = func(ctx context.Context) (client.TrustRoot, error) {
				if asked.Add(1) == 1 {
					return client.TrustRoot{}, errors.New("offline")
				}
				return client.QuorumRoot(ctx, quorum, 2, 0)
			}

			r := dial(t, config)
			var readers sync.WaitGroup
			errs := make([]error, 8)
			for i := range errs {
				readers.Go(func() { _, errs[i] = r.Latest(deadline(t), feed) })
			}
			readers.Wait()
			require.Equal(t, make([]error, 8), errs)
			r.Close()

			chain.Publish(feed, "v2")
			chain.Advance(1)
			value, err := latestValue(t, config)
			require.NoError(t, err)
			require.Equal(t, "v2", value)
			require.EqualValues(t, 2, asked.Load(), "a later run goes on from the saved header")
		})
	}
}

func TestWhatATrustFunctionGivesIsChecked(t *testing.T) {
	t.Parallel()
	chain := oldChain(t)
	config := configFor(chain, chain.Node().URL())
	for _, c := range []struct {
		root client.TrustRoot
		want error
	}{
		{rootOf(chain, 1), client.ErrTrustExpired},
		{rootOf(chain, 2), client.ErrTrustExpired},
		{client.TrustRoot{}, client.ErrBadRequest},
		{client.TrustRoot{ChainID: "other", Height: 4, Hash: rootOf(chain, 4).Hash}, client.ErrBadRequest},
		{client.TrustRoot{ChainID: chain.ID(), Height: 5, Hash: rootOf(chain, 4).Hash}, client.ErrVerification},
		{rootOf(chain, 4), nil},
	} {
		config.TrustFunc = func(context.Context) (client.TrustRoot, error) { return c.root, nil }
		_, err := latestValue(t, config)
		require.ErrorIs(t, err, c.want, c.root)
	}

	config.Trust = client.TrustRoot{}
	value, err := latestValue(t, config)
	require.NoError(t, err, "the function gives the first root too")
	require.Equal(t, "v1", value)
}

func TestOneSourceThatHasPrunedCausesNoRenewal(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 6, 1)
	pruned, full := chain.Node(), chain.Node()
	pruned.PruneBlocks(5)
	full.StandAt(chain.Height() - 1) // so that the other is asked first
	config := configFor(chain, pruned.URL(), full.URL())
	config.TrustFunc = func(context.Context) (client.TrustRoot, error) { return client.TrustRoot{}, nil } // which would end the read
	value, err := latestValue(t, config)
	require.NoError(t, err)
	require.Equal(t, "v6", value)
}

func TestAQuorumOutvotesAndWaitsForNoSingleSource(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	branch := chain.Branch(chain.Height())
	chain.Advance(3)
	branch.Publish(feed, "false")
	branch.Advance(4)
	other := simchain.New(t, simchain.Options{ChainID: "other"})
	other.Advance(20)
	a, b, forked, foreign := chain.Node().URL(), chain.Node().URL(), branch.Node().URL(), other.Node().URL()
	far, hanging := faultproxy.Start(t, forked), faultproxy.Start(t, a)
	far.Set(fault{Name: faultproxy.FarHeight})
	hanging.Set(fault{Name: faultproxy.Stall})
	defer hanging.Clear()
	lagging := chain.Node()
	lagging.StandAt(chain.Height() - 1)

	ask := func(quorum int, height int64, nodes ...string) (client.TrustRoot, error) {
		return client.QuorumRoot(deadline(t), configFor(chain, nodes...), quorum, height)
	}
	for _, third := range []string{forked, foreign, far.URL(), hanging.URL()} {
		root, err := ask(2, 0, third, a, b)
		require.NoError(t, err)
		require.Equal(t, rootOf(chain, chain.Height()), root)
	}
	root, err := ask(2, 0, far.URL(), a, lagging.URL())
	require.NoError(t, err)
	require.Equal(t, rootOf(chain, chain.Height()-1), root)
	root, err = ask(2, 2, a, forked)
	require.NoError(t, err)
	require.Equal(t, rootOf(chain, 2), root)

	ended, end := context.WithCancel(t.Context()) // so that nothing can be dialled
	end()
	_, err = client.QuorumRoot(ended, configFor(chain, "https://127.0.0.1", "https://127.0.0.1:443"), 2, 0)
	require.ErrorContains(t, err, "named twice")
	_, err = ask(2, 0, a, forked)
	require.ErrorIs(t, err, client.ErrUnavailable)
	require.ErrorContains(t, err, "no 2 sources agree")
	_, err = ask(2, 0, foreign, other.Node().URL())
	require.ErrorContains(t, err, `serves the chain "other"`)
	_, err = ask(2, chain.Height(), a, b, forked, branch.Node().URL())
	require.ErrorIs(t, err, client.ErrVerification)
	for quorum, nodes := range map[int][]string{1: {a, b}, 2: {a, a}, 3: {a, b, b + "/other-key"}, 4: {a, b}} {
		_, err = ask(quorum, 0, nodes...)
		require.ErrorIs(t, err, client.ErrBadRequest, nodes)
	}
}

func TestAStuckSourceDoesNotHoldUpRenewal(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 6, 1)
	pruned, stuck := chain.Node(), chain.Node()
	pruned.PruneBlocks(5)
	stuck.StandAt(1)
	config := configFor(chain, pruned.URL(), stuck.URL())
	config.Trust = rootOf(chain, 2)
	config.TrustFunc = func(context.Context) (client.TrustRoot, error) { return rootOf(chain, 6), nil }
	value, err := latestValue(t, config)
	require.NoError(t, err)
	require.Equal(t, "v6", value)
}

func TestAQuickLiarDoesNotKeepASlowSourceFromAQuorum(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 20, 1)
	branch := chain.Branch(10)
	branch.Advance(int(chain.Height()) - 10)
	old, slow := chain.Node(), faultproxy.Start(t, chain.Node().URL())
	old.StandAt(3)
	slow.Set(fault{Name: faultproxy.Delay, Millis: 1300})
	for _, liar := range []string{old.URL(), branch.Node().URL()} {
		root, err := client.QuorumRoot(deadline(t), configFor(chain, liar, chain.Node().URL(), slow.URL()), 2, 0)
		require.NoError(t, err)
		require.Equal(t, rootOf(chain, chain.Height()), root)
	}
}

// The false branch changes all its validators, so only a header from before the fork can judge the true one.
func TestAForkIsNoticedUnderARenewedRoot(t *testing.T) {
	t.Parallel()
	chain := oldChain(t)
	root, branch := rootOf(chain, chain.Height()), chain.Branch(chain.Height())
	branch.Commit(simchain.Block{NextValidators: simchain.NewValidators(50, 4)})
	branch.Publish(feed, "false")
	branch.Advance(2)
	forked := branch.Node().URL()
	var witnessed atomic.Value
	witnessed.Store(forked)
	witness := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(witnessed.Load().(string))
		r.SetURL(target)
	}})
	t.Cleanup(witness.Close)

	config := configFor(chain, forked)
	config.Witnesses = []string{witness.URL}
	config.TrustFunc = func(context.Context) (client.TrustRoot, error) { return root, nil }
	r := dial(t, config)
	entry, err := r.Latest(deadline(t), feed)
	require.NoError(t, err)
	require.Equal(t, "false", string(entry.Value), "nothing contradicts it")

	chain.Advance(6)
	witnessed.Store(chain.Node().URL())
	branch.Advance(2)
	eventually(t, func() bool {
		_, err = r.Latest(deadline(t), feed)
		return err != nil
	})
	require.ErrorContains(t, err, "both are validly signed")
}
