package client_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// front puts a handler before a source. It passes a request on by calling next.
func front(t *testing.T, source string, handle func(w http.ResponseWriter, r *http.Request, body []byte, next func(http.ResponseWriter))) string {
	upstream, err := url.Parse(source)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		handle(w, r, body, func(w http.ResponseWriter) { proxy.ServeHTTP(w, r) })
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// busyChain has three blocks that change 3,000 other streams, and dex/a to dex/c among them.
func busyChain(t *testing.T) *simchain.Chain {
	chain := simchain.New(t, simchain.Options{})
	for n, id := range []string{"dex/a", "dex/b", "dex/c"} {
		others := append(valueForEach("aaa/", 2500, "0"), valueForEach("zzz/", 500, "0")...)
		chain.Block(publishing(t, chain, append(others, fmt.Sprint(id, "=v", n+1))...))
	}
	chain.Advance(2)
	return chain
}

type countedWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w countedWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func TestASubscriptionOnABusyChain(t *testing.T) {
	t.Parallel()
	chain := busyChain(t)
	server := serverOf(t, chain)
	subscribe := func(address string, filters []filter.Filter, limit int) ([]client.Entry, error) {
		return take(entriesOf(dial(t, throughServers(chain, address)).Subscribe(deadline(t), filters, client.StartAt(1))), limit)
	}

	var received atomic.Int64
	got, err := subscribe(front(t, server, func(w http.ResponseWriter, _ *http.Request, _ []byte, next func(http.ResponseWriter)) {
		next(countedWriter{w, &received})
	}), dex, 3)
	require.NoError(t, err)
	require.Equal(t, numbered(1, 3), texts(got))
	require.Less(t, received.Load(), int64(30_000))

	// Every fifth stream makes a tree of several messages.
	sparse := make([]filter.Filter, 2)
	for i := range 500 {
		sparse[i%2].Streams = append(sparse[i%2].Streams, fmt.Sprintf("aaa/%04d", 5*i))
	}
	got, err = subscribe(server, sparse, 1500)
	require.NoError(t, err)
	require.Equal(t, "aaa/2495", got[1499].Stream)

	got, err = subscribe(front(t, server, func(w http.ResponseWriter, _ *http.Request, body []byte, next func(http.ResponseWriter)) {
		if !bytes.Contains(body, []byte(`"partial"`)) {
			next(w)
			return
		}
		http.Error(w, `{"code":"INVALID_ARGUMENT","message":"json: unknown field \"partial\""}`, http.StatusBadRequest)
	}), dex, 3)
	require.NoError(t, err, "from a server of the first release")
	require.Equal(t, numbered(1, 3), texts(got))

	for _, lie := range []fault{
		{Name: faultproxy.HideLeaf, Stream: "dex/b"},
		{Name: faultproxy.HideLeaf, Stream: "aaa/2499", From: 2},
		{Name: faultproxy.HideLeaf, Stream: "zzz/0000", From: 2},
		{Name: faultproxy.OmitLeaf, Stream: "dex/b"},
		{Name: faultproxy.ReorderLeaves, From: 2},
		{Name: faultproxy.OmitStream, Stream: "dex/b"},
	} {
		liar := faultproxy.Start(t, server)
		liar.Set(lie)
		got, err := subscribe(liar.URL(), dex, 3)
		require.ErrorIs(t, err, client.ErrVerification, lie)
		require.Equal(t, numbered(1, 1), texts(got), lie)
	}
}

func TestAWatchHasOnlyTheWantedStreams(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	server := serverOf(t, chain)
	chain.Block(publishing(t, chain, "dex/a=0", "dex/b=0", "other/x=0", "other/y=0"))
	changed := func(query string) (ids string) {
		req, err := http.NewRequestWithContext(deadline(t), http.MethodGet, fmt.Sprint(server, "/v1/watch?after=", chain.Height()-1, query), nil)
		require.NoError(t, err)
		req.Header.Set("Accept", "application/x-protobuf")
		res, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		require.NoError(t, err)
		var watched serverv1.WatchResponse
		require.NoError(t, watched.Unmarshal(body))
		for _, change := range watched.Changes {
			ids += change.Stream + " "
		}
		return ids
	}
	require.Len(t, strings.Fields(changed("")), 5)
	require.ElementsMatch(t, []string{"dex/b"}, strings.Fields(changed("&ids=dex/b,dex/none")))
}

func TestManyFollowersShareRequests(t *testing.T) {
	const streams, blocks = 300, 6
	prepare := func(chain *simchain.Chain) {
		chain.Block(publishing(t, chain, valueForEach("many/", streams, "v1")...))
	}
	eachSource(t, prepare, func(t *testing.T, chain *simchain.Chain, proxy *faultproxy.Proxy, config client.Config) {
		config.PollInterval = time.Second
		r := dial(t, config)
		var delivered atomic.Int64
		var followers sync.WaitGroup
		got, ids, resume := make([][]client.Entry, streams), make([]string, streams), make(chan struct{})
		for i := range got {
			ids[i] = fmt.Sprintf("many/%04d", i)
			followers.Go(func() {
				for entry, err := range r.Since(deadline(t), client.Cursor{Stream: ids[i]}) {
					delivered.Add(1)
					<-resume
					if got[i] = append(got[i], entry); err != nil || len(got[i]) == blocks {
						return
					}
				}
			})
		}
		eventually(t, func() bool { return delivered.Load() == streams })
		require.Less(t, proxy.Counts().Requests, streams/2)

		// The followers fall several blocks behind. A read after each makes sure that they hear of it.
		for n := 2; n <= blocks+1; n++ {
			chain.Block(publishing(t, chain, valueForEach("many/", streams, fmt.Sprint("v", n))...))
			_, err := r.Provable(deadline(t), ids...)
			require.NoError(t, err)
		}
		proxy.ResetCounts()
		close(resume)
		followers.Wait()
		for _, entries := range got {
			require.Equal(t, numbered(1, blocks), texts(entries))
		}
		if len(config.Servers) > 0 {
			require.Less(t, proxy.Counts().Requests, streams)
		}
	})
}
