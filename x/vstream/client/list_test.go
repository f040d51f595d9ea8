package client_test

import (
	"fmt"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// eachSource runs a test with a proxy in front of a node, and with one in front of a server.
func eachSource(t *testing.T, prepare func(*simchain.Chain), test func(*testing.T, *simchain.Chain, *faultproxy.Proxy, client.Config)) {
	t.Parallel()
	for _, kind := range []string{"node", "server"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			chain := simchain.New(t, simchain.Options{})
			prepare(chain)
			chain.Advance(2)
			if kind == "node" {
				proxy := faultproxy.Start(t, chain.Node().URL())
				test(t, chain, proxy, configFor(chain, proxy.URL()))
				return
			}
			proxy := faultproxy.Start(t, serverOf(t, chain))
			test(t, chain, proxy, throughServers(chain, proxy.URL()))
		})
	}
}

// valueForEach returns publications of one value to so many streams.
func valueForEach(prefix string, streams int, value string) (publications []string) {
	for i := range streams {
		publications = append(publications, fmt.Sprintf("%s%04d=%s", prefix, i, value))
	}
	return publications
}

func TestAListIsComplete(t *testing.T) {
	prepare := func(chain *simchain.Chain) {
		chain.Block(publishing(t, chain, "aaa/x=0", "dex/a=1", "dex/a/b=2", "dex/ab=3", "dex/b=4", "dexx/a=5", "zzz/x=6"))
		chain.Block(publishing(t, chain, valueForEach("many/", 1100, "0")...))
	}
	eachSource(t, prepare, func(t *testing.T, chain *simchain.Chain, proxy *faultproxy.Proxy, config client.Config) {
		r := dial(t, config)
		list := func(prefixes ...string) []string {
			snapshot, err := r.List(deadline(t), prefixes)
			require.NoError(t, err)
			for _, id := range snapshot.Streams() {
				stored, ops := snapshot.Proof(id)
				require.NoError(t, verify.Proof(snapshot.Header.AppHash, id, source.Proof{Value: stored, Ops: ops}))
			}
			return snapshot.Streams()
		}
		for prefixes, want := range map[string]string{
			"dex/": "dex/a dex/a/b dex/ab dex/b", "dex/a": "dex/a dex/a/b dex/ab", "dex/a/": "dex/a/b", "dex/c": "", "zzzz": "", "v": "",
			"aaa/ zzz/": "aaa/x zzz/x", "dex/a dex dex/b": "dex/a dex/a/b dex/ab dex/b dexx/a",
		} {
			require.Equal(t, want, strings.Join(list(strings.Fields(prefixes)...), " "), prefixes)
		}
		proxy.ResetCounts()
		require.Len(t, list(""), 1107)
		require.Less(t, proxy.Counts().Requests, 130)

		for _, prefix := range []string{"vstream/", "dex/*", "dex//"} {
			_, err := r.List(deadline(t), []string{prefix})
			require.ErrorIs(t, err, client.ErrBadRequest)
		}

		proxy.Set(fault{Name: faultproxy.HideStream})
		require.Len(t, list("dex/"), 4)
		require.Positive(t, proxy.Fired(faultproxy.HideStream))
		proxy.Clear()

		if len(config.Servers) == 0 {
			proxy.Set(fault{Name: faultproxy.BlockMethod, Method: "/vstream.v1.Query/Streams"})
			stop := chain.Run(config.PollInterval)
			require.Len(t, list("dex/"), 4, "a listing is only a hint")
			stop()
			proxy.Clear()
		}

		for prefix, lie := range map[string]fault{
			"dex":   {Name: faultproxy.SkipNeighbour},
			"aaa/":  {Name: faultproxy.SkipNeighbour, Consistent: true},
			"dex/":  {Name: faultproxy.SkipNeighbour, Consistent: true, Stream: "dex/ab\x00"},
			"dex/a": {Name: faultproxy.FalseAbsence, Consistent: true},
		} {
			proxy.Set(lie)
			_, err := dial(t, config).List(deadline(t), []string{prefix})
			require.ErrorIs(t, err, client.ErrVerification, lie)
			proxy.Clear()
		}

		chain.Publish("dex/c", "7")
		t.Cleanup(chain.Run(config.PollInterval))
		require.Equal(t, []string{"dex/c"}, list("dex/c"), "what is committed is listed")
	})
}

func TestAnEndlessListingDoesNotHoldUpAList(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	t.Cleanup(chain.Run(50 * time.Millisecond))
	var pages atomic.Int64
	config := throughServers(chain, front(t, serverOf(t, chain), func(w http.ResponseWriter, r *http.Request, _ []byte, next func(http.ResponseWriter)) {
		if r.URL.Path != "/v1/streams" {
			next(w)
			return
		}
		invented := fmt.Sprintf("dex/0%09d", pages.Add(1))
		page, _ := (&serverv1.StreamsResponse{Streams: []types.StreamHead{{ID: invented}}, Next: []byte(invented)}).Marshal()
		w.Header().Set("Content-Type", source.Protobuf)
		_, _ = w.Write(page)
	}))
	config.Timeout = time.Second
	r := dial(t, config)
	for entries, err := range r.ListUpdates(deadline(t), "dex/") {
		require.NoError(t, err)
		require.Equal(t, []string{"v8", "v5", "v9"}, texts(entries))
		break
	}
}

func TestListUpdates(t *testing.T) {
	prepare := func(chain *simchain.Chain) {
		chain.Block(publishing(t, chain, append(valueForEach("other/", 50, "0"), "dex/a=a1", "dex/a=a2", "dex/b=b1")...))
	}
	eachSource(t, prepare, func(t *testing.T, chain *simchain.Chain, proxy *faultproxy.Proxy, config client.Config) {
		pull, stop := iter.Pull2(dial(t, config).ListUpdates(deadline(t), "dex/"))
		defer stop()
		next := func(publications ...string) []string {
			chain.Block(publishing(t, chain, append(valueForEach("other/", 50, "0"), publications...)...))
			chain.Advance(1)
			entries, err, _ := pull()
			require.NoError(t, err)
			return texts(entries)
		}
		require.Equal(t, []string{"a2", "b1"}, next())
		require.Equal(t, []string{"a3", "b2"}, next("dex/b=b2", "dex/a=a3"))
		require.Equal(t, []string{"c1"}, next("dex/c=c1"))

		proxy.Set(fault{Name: faultproxy.HideStream, Stream: "dex/d"})
		require.Equal(t, []string{"a4", "d1"}, next("dex/d=d1", "dex/a=a4"))
		require.Equal(t, []string{"d2"}, next("dex/d=d2"))
		proxy.Clear()

		for i := range 100 {
			chain.Publish("dex/b", fmt.Sprint("b", 3+i))
		}
		for last := next(); last[0] != "b102"; {
			entries, err, _ := pull()
			require.NoError(t, err)
			last = texts(entries)
		}

		if len(config.Servers) > 0 {
			proxy.Set(fault{Name: faultproxy.HideLeaf, Stream: "dex/a"})
			chain.Block(publishing(t, chain, append(valueForEach("other/", 50, "0"), "dex/a=a5")...))
			chain.Advance(1)
			_, err, _ := pull()
			require.ErrorIs(t, err, client.ErrVerification)
		}
	})
}

func TestListCommands(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	node := chain.Node().URL()
	home, run := trustingHome(t, chain)
	require.Equal(t, []string{"v8", "v5", "v9"}, printed(t, run(node, "latest --prefix dex/"), 0))
	require.Equal(t, []string{"0", "v9", "v8", "v5"}, printed(t, run(node, "latest other/x dex/c --prefix dex/"), 0))
	none := run(node, "latest --prefix none/")
	require.Empty(t, printed(t, none, 0))
	require.Contains(t, none.Stderr, "there is no stream under")
	for _, line := range []string{"latest", "latest --prefix dex/*", "follow --prefix dex/ --lossy --from-height 1"} {
		require.Empty(t, printed(t, run(node, line), 2), line)
	}

	follower := home.Start(t, "follow", "--prefix", "dex/", "--lossy", "--limit", "4", "--node", node)
	follower.WaitFor(t, `"v9"`)
	chain.Publish("dex/d", "v10")
	chain.Advance(1)
	require.Equal(t, []string{"v8", "v5", "v9", "v10"}, printed(t, follower.Wait(t), 0))
}
