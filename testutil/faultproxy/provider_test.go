package faultproxy_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	infoCall    = `{"id":1,"method":"abci_info"}`
	resultsCall = `{"id":2,"method":"block_results","params":["5"]}`
)

// send posts a body with headers, given as names and values in turn.
func (f fixture) send(url, body string, headers ...string) (status int, header http.Header, reply string) {
	req, err := http.NewRequestWithContext(f.Context(), http.MethodPost, url, strings.NewReader(body))
	require.NoError(f, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	require.NoError(f, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	require.NoError(f, err)
	return res.StatusCode, res.Header, string(text)
}

func TestRefusals(t *testing.T) {
	f := setUp(t)
	for _, c := range []struct {
		fault
		status int
		words  string
	}{
		{fault{Name: faultproxy.TooManyRequests}, 429, `{"jsonrpc":"2.0","id":0,"error":{"code":-32005,"message":"too many requests"}}`},
		{fault{Name: faultproxy.RateErrorAlone}, 200, `{"jsonrpc":"2.0","id":0,"error":{"code":-32005`},
		{fault{Name: faultproxy.RateError}, 200, `"}}},{"jsonrpc":"2.0","id":2,"error":{"code":-32005`},
		{fault{Name: faultproxy.PaymentRequired}, 402, "credits"},
		{fault{Name: faultproxy.Unauthorized}, 401, "/?a=b"},
		{fault{Name: faultproxy.Forbidden}, 403, "/?a=b"},
		{fault{Name: faultproxy.ErrorPage, Status: 503}, 503, "<html><body>/?a=b"},
		{fault{Name: faultproxy.CapRequest, Index: 20}, 413, "Too Large"},
		{fault{Name: faultproxy.CapReply, Index: 20}, 200, "too big"},
		{fault{Name: faultproxy.BlockMethod}, 200, `"code":-32601,"message":"Method not found"`},
		{fault{Name: faultproxy.UnknownError, Other: "oops"}, 200, "oops"},
		{fault{Name: faultproxy.DiscardResults}, 200, "node is not persisting finalize block responses"},
		{fault{Name: faultproxy.LateResults, Millis: 60_000}, 200, "could not find results for height #5"},
	} {
		c.Method = "commit,block_results"
		f.only(c.fault)
		require.Contains(t, f.post(f.proxy.URL(), infoCall), "last_block_height", c.Name)
		status, _, reply := f.send(f.proxy.URL()+"/?a=b", "["+infoCall+","+resultsCall+"]")
		require.Equal(t, c.status, status, c.Name)
		require.Contains(t, reply, c.words)
		require.Equal(t, 1, f.proxy.Fired(c.Name), c.Name)
	}

	f.only(fault{Name: faultproxy.QueryGasLimit})
	require.Equal(t, "{ReadFlat}: panic", f.query("/vstream.v1.Query/Streams", nil, 0, false).Log)
	require.NotEmpty(t, f.query(storePath, types.StreamKey(id), 5, false).Value)
}

func TestFaultsThatPass(t *testing.T) {
	f := setUp(t)
	for _, passing := range []fault{{Name: faultproxy.RateError, ForMillis: 20}, {Name: faultproxy.LateResults, Millis: 20}} {
		f.only(passing)
		time.Sleep(30 * time.Millisecond) // The time counts from the first call.
		require.NotContains(t, f.post(f.proxy.URL(), resultsCall), id)
		time.Sleep(20 * time.Millisecond)
		require.Eventually(t, func() bool { return strings.Contains(f.post(f.proxy.URL(), resultsCall), id) }, time.Minute, time.Millisecond)
	}

	f.only(fault{Name: faultproxy.SlowReply, Millis: 40})
	start := time.Now()
	require.Equal(t, f.post(f.node.URL(), resultsCall), f.post(f.proxy.URL(), resultsCall))
	require.GreaterOrEqual(t, time.Since(start), 40*time.Millisecond)

	f.only(fault{Name: faultproxy.TokenBucket, Index: 1})
	status, header, _ := f.send(f.proxy.URL(), infoCall)
	require.Equal(t, http.StatusTooManyRequests, status)
	require.Equal(t, "1", header.Get("Retry-After"))
	time.Sleep(time.Second)
	require.Contains(t, f.post(f.proxy.URL(), resultsCall), id)
}

func TestRequiredKeys(t *testing.T) {
	f := setUp(t)
	url := f.proxy.URL()
	for place, with := range map[faultproxy.KeyPlace]func(key string) (int, http.Header, string){
		faultproxy.InPath:   func(key string) (int, http.Header, string) { return f.send(url+"/"+key, infoCall) },
		faultproxy.InQuery:  func(key string) (int, http.Header, string) { return f.send(url+"?apikey="+key, infoCall) },
		faultproxy.InHeader: func(key string) (int, http.Header, string) { return f.send(url, infoCall, "X-Api-Key", key) },
		faultproxy.InUser: func(key string) (int, http.Header, string) {
			return f.send(strings.Replace(url, "//", "//"+key+"@", 1), infoCall)
		},
	} {
		f.only(fault{Name: faultproxy.RequireKey, In: place, Other: "right"})
		_, _, reply := with("right")
		require.Contains(t, reply, "last_block_height", place)
		status, _, reply := with("wrong")
		require.Equal(t, http.StatusUnauthorized, status, place)
		require.Contains(t, reply, "wrong", place)
		require.Equal(t, 1, f.proxy.Fired(faultproxy.RequireKey), place)
	}
}

func TestCaches(t *testing.T) {
	f := setUp(t)
	for name, keepsAnyID := range map[faultproxy.Name]bool{faultproxy.CacheReplies: false, faultproxy.CacheInfo: true} {
		f.only(fault{Name: name})
		first := f.post(f.proxy.URL(), infoCall)
		f.chain.Advance(1)
		require.Equal(t, first, f.post(f.proxy.URL(), infoCall), name)
		other := f.post(f.proxy.URL(), `{"id":9,"method":"abci_info"}`)
		require.Equal(t, keepsAnyID, strings.Replace(other, `"id":9`, `"id":1`, 1) == first, name)
	}
}

func TestBalancingAtRandom(t *testing.T) {
	f := setUp(t)
	behind := f.chain.Node()
	behind.StandAt(3)
	balancer := faultproxy.Start(t, f.node.URL(), behind.URL())
	balancer.Set(fault{Name: faultproxy.BalanceAtRandom})
	var heights string
	for range 20 {
		_, rest, _ := strings.Cut(f.post(balancer.URL(), infoCall), `"last_block_height":"`)
		heights += rest[:1]
	}
	require.Contains(t, heights, "33")
	require.Contains(t, heights, "88")
}
