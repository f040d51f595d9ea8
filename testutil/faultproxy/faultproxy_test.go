package faultproxy_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	dbm "github.com/cometbft/cometbft-db"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/cometbft/cometbft/light"
	lighthttp "github.com/cometbft/cometbft/light/provider/http"
	lightdb "github.com/cometbft/cometbft/light/store/db"
	rpcclient "github.com/cometbft/cometbft/rpc/client"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/store/rootmulti"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	id        = "oracle/a"
	storePath = "/store/vstream/key"
)

type fault = faultproxy.Fault

func Example() {
	_ = func(t *testing.T) {
		proxy := faultproxy.Start(t, "http://127.0.0.1:26657")
		proxy.Set(faultproxy.Fault{Name: faultproxy.ChangeValue, Answers: faultproxy.Unproved, Consistent: true})

		// Read through proxy.URL(), and check that the lie is caught.

		require.Positive(t, proxy.Fired(faultproxy.ChangeValue))
	}
}

// fixture has cells at heights 3 and 5, and 8 blocks.
type fixture struct {
	*testing.T
	chain *simchain.Chain
	node  *simchain.Node
	proxy *faultproxy.Proxy
}

func setUp(t *testing.T) fixture {
	t.Helper()
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(2)
	chain.Publish(id, "1", "2")
	chain.Advance(1)
	chain.Publish(id, "3", "4")
	chain.Advance(3)
	node := chain.Node()
	return fixture{t, chain, node, faultproxy.Start(t, node.URL())}
}

func (f fixture) only(faults ...fault) {
	f.proxy.Clear()
	f.proxy.ResetCounts()
	f.proxy.Set(faults...)
}

func (f fixture) rpc(url string) *rpchttp.HTTP {
	rpc, err := rpchttp.New(url, "/websocket")
	require.NoError(f, err)
	return rpc
}

func (f fixture) query(path string, data []byte, height int64, prove bool) abci.ResponseQuery {
	res, err := f.rpc(f.proxy.URL()).ABCIQueryWithOptions(f.Context(), path, data, rpcclient.ABCIQueryOptions{Height: height, Prove: prove})
	require.NoError(f, err)
	return res.Response
}

func (f fixture) verifyProof(appHash []byte) error {
	res := f.query(storePath, types.StreamKey(id), 5, true)
	if res.ProofOps == nil {
		return errors.New("no proof")
	}
	path := merkle.KeyPath{}.AppendKey([]byte(types.StoreKey), merkle.KeyEncodingHex).AppendKey(types.StreamKey(id), merkle.KeyEncodingHex)
	return rootmulti.DefaultProofRuntime().VerifyValue(res.ProofOps, appHash, path.String(), res.Value)
}

func post(ctx context.Context, url, body string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(res.Body, 1<<20))
	return string(reply), err
}

func (f fixture) post(url, body string) string {
	reply, err := post(f.Context(), url, body)
	require.NoError(f, err)
	return reply
}

func TestLiesAboutCellsBreakTheProof(t *testing.T) {
	f := setUp(t)
	appHash := f.chain.LightBlock(6).AppHash
	require.NoError(t, f.verifyProof(appHash))
	for _, name := range []faultproxy.Name{
		faultproxy.ChangeValue, faultproxy.DropValue, faultproxy.RepeatValue, faultproxy.OlderCell, faultproxy.WrapTime,
		faultproxy.WrapEndState, faultproxy.HintPriorStream, faultproxy.HintPriorHeight, faultproxy.HintPriorOffset,
		faultproxy.HintImported, faultproxy.OtherKey, faultproxy.OtherStore, faultproxy.OtherHeight,
		faultproxy.FalseAbsence, faultproxy.EmptyAnswer, faultproxy.FlipCellByte, faultproxy.FlipProofByte,
	} {
		for _, consistent := range []bool{false, true} {
			f.only(fault{Name: name, Consistent: consistent})
			require.Error(t, f.verifyProof(appHash), name)
			require.Equal(t, 1, f.proxy.Fired(name), name)
		}
		for _, elsewhere := range []fault{{Answers: faultproxy.Unproved}, {Stream: "oracle/b"}, {To: 4}, {Skip: 1}} {
			elsewhere.Name = name
			f.only(elsewhere)
			require.NoError(t, f.verifyProof(appHash), name)
			require.Zero(t, f.proxy.Fired(name), name)
		}
	}
}

func TestSubtleLiesHashCorrectly(t *testing.T) {
	f := setUp(t)
	for _, name := range []faultproxy.Name{
		faultproxy.ChangeValue, faultproxy.DropValue, faultproxy.RepeatValue, faultproxy.WrapTime, faultproxy.WrapEndState,
	} {
		f.only(fault{Name: name, Consistent: true})
		request, err := (&types.QueryCellsRequest{Ids: []string{id}}).Marshal()
		require.NoError(t, err)
		var cells types.QueryCellsResponse
		require.NoError(t, cells.Unmarshal(f.query("/vstream.v1.Query/Cells", request, 0, false).Value))
		require.Equal(t, 1, f.proxy.Fired(name), name)

		cell := cells.Streams[0].Cell
		var last types.Digest
		for _, digest := range cell.Digests() {
			last = digest
		}
		require.Equal(t, cell.Digest, last[:], name)
	}
}

func TestLiesAboutHeadersFailTheLightClient(t *testing.T) {
	f := setUp(t)
	verify := func() error {
		trust := light.TrustOptions{Period: time.Hour}
		trust.Height, trust.Hash = f.chain.TrustRoot(1)
		url := f.proxy.URL()
		client, err := light.NewHTTPClient(t.Context(), f.chain.ID(), trust, url, []string{url}, lightdb.New(dbm.NewMemDB(), ""))
		require.NoError(t, err)
		_, err = client.VerifyLightBlockAtHeight(t.Context(), 6, time.Now())
		return err
	}
	require.NoError(t, verify())
	for _, name := range []faultproxy.Name{faultproxy.FewSignatures, faultproxy.ChangeHeader, faultproxy.ForgeHeader} {
		f.only(fault{Name: name, From: 2})
		require.Error(t, verify(), name)
		require.Positive(t, f.proxy.Fired(name), name)
	}

	// The forged header is signed by its own validators, and proves the forged cell.
	f.only(fault{Name: faultproxy.TwoWayHeader, Stream: id}, fault{Name: faultproxy.ChangeValue, Consistent: true})
	provider := lighthttp.NewWithClient(f.chain.ID(), f.rpc(f.proxy.URL()))
	forged, err := provider.LightBlock(t.Context(), 6)
	require.NoError(t, err)
	require.NoError(t, forged.ValidatorSet.VerifyCommit(f.chain.ID(), forged.Commit.BlockID, 6, forged.Commit))
	require.NoError(t, f.verifyProof(forged.AppHash))
	genuine, err := provider.LightBlock(t.Context(), 6)
	require.NoError(t, err)
	require.Equal(t, f.chain.LightBlock(6).Hash(), genuine.Hash())
	require.NotEqual(t, forged.Hash(), genuine.Hash())
}

func TestLagAndPruningMatchANode(t *testing.T) {
	f := setUp(t)
	f.only(fault{Name: faultproxy.Lag, Height: 6}, fault{Name: faultproxy.PruneState, To: 3}, fault{Name: faultproxy.PruneBlocks, Height: 3})
	node := f.chain.Node()
	node.StandAt(6)
	node.PruneState(4)
	node.PruneBlocks(3)

	calls := []string{`"status"`, `"abci_info"`, `"validators"`, `"block_results"`}
	for _, height := range []string{`"0"`, `"2"`, `"4"`, `"7"`, `"8"`} {
		calls = append(calls,
			`"commit","params":[`+height+`]`,
			`"validators","params":{"height":`+height+`}`,
			`"abci_query","params":["/vstream.v1.Query/Heads","",`+height+`,false]`,
			`"abci_query","params":["/store/vstream/key","01",`+height+`,false]`,
			`"abci_query","params":["/store/vstream/key","01",`+height+`,true]`)
	}
	for _, call := range calls {
		request := `{"jsonrpc":"2.0","id":7,"method":` + call + `}`
		want := strings.Replace(f.post(node.URL(), request), "(latest height: 6)", "(latest height: 8)", 1)
		require.JSONEq(t, want, f.post(f.proxy.URL(), request), call)
	}
}

func TestLiesAboutHeads(t *testing.T) {
	f := setUp(t)
	heads := func() (res types.QueryHeadsResponse) {
		request, err := (&types.QueryHeadsRequest{Ids: []string{id}}).Marshal()
		require.NoError(t, err)
		require.NoError(t, res.Unmarshal(f.query("/vstream.v1.Query/Heads", request, 0, false).Value))
		return res
	}
	f.only(fault{Name: faultproxy.HideChange, Height: 4})
	require.EqualValues(t, 2, heads().Streams[0].Sequence)
	f.only(fault{Name: faultproxy.HideChange})
	require.Empty(t, heads().Streams)
	f.only(fault{Name: faultproxy.FarHeight, Height: 999})
	require.EqualValues(t, 999, heads().Height)

	results := `{"id":1,"method":"block_results","params":["5"]}`
	require.Contains(t, f.post(f.proxy.URL(), results), id)
	f.only(fault{Name: faultproxy.HideEvents})
	require.NotContains(t, f.post(f.proxy.URL(), results), id)
}

func TestTransport(t *testing.T) {
	f := setUp(t)
	url := f.proxy.URL()
	const one, two = `{"id":1,"method":"abci_info"}`, `[{"id":1,"method":"health"},{"id":2,"method":"health"}]`

	f.only(fault{Name: faultproxy.ReorderBatch})
	require.Regexp(t, `"id":2.*"id":1`, f.post(url, two))
	require.Equal(t, faultproxy.Counts{
		Requests: 1, Calls: map[string]int{"health": 2}, Fired: map[faultproxy.Name]int{faultproxy.ReorderBatch: 1},
	}, f.proxy.Counts())
	require.Contains(t, f.post(url, "["+strings.Repeat(one+",", 10)+one+"]"), "exceeds maximum (10)")

	f.only(fault{Name: faultproxy.RefuseBatch})
	require.Contains(t, f.post(url, two), "exceeds maximum (0)")

	for _, name := range []faultproxy.Name{faultproxy.DropConnection, faultproxy.LoseReply} {
		f.only(fault{Name: name, Method: "abci_info", Times: 1})
		f.post(url, two)
		_, err := post(t.Context(), url, one)
		require.Error(t, err)
		f.post(url, one)
	}
	for _, name := range []faultproxy.Name{faultproxy.EndlessReply, faultproxy.HugeReply} {
		f.only(fault{Name: name})
		require.Len(t, f.post(url, one), 1<<20)
	}

	f.only(fault{Name: faultproxy.Delay, Millis: 30})
	start := time.Now()
	f.post(url, one)
	require.GreaterOrEqual(t, time.Since(start), 30*time.Millisecond)

	f.only(fault{Name: faultproxy.Stall})
	done := make(chan error, 1)
	go func() { _, err := post(t.Context(), url, one); done <- err }()
	require.Eventually(t, func() bool { return f.proxy.Fired(faultproxy.Stall) == 1 }, time.Minute, time.Millisecond)
	require.Empty(t, done)
	f.proxy.Clear(faultproxy.Stall)
	require.NoError(t, <-done)

	behind := f.chain.Node()
	behind.StandAt(3)
	balancer := faultproxy.Start(t, f.node.URL(), behind.URL())
	balancer.Set(fault{Name: faultproxy.Balance})
	require.NotEqual(t, f.post(balancer.URL(), one), f.post(balancer.URL(), one))
}

func TestWebSocket(t *testing.T) {
	f := setUp(t)
	conn, _, err := websocket.Dial(t.Context(), f.proxy.URL()+"/websocket", nil) //nolint:bodyclose // closed by the library
	require.NoError(t, err)
	defer func() { _ = conn.CloseNow() }()
	read := func() string {
		_, message, err := conn.Read(t.Context())
		require.NoError(t, err)
		return string(message)
	}
	require.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte(`{"id":1,"method":"subscribe","params":["tm.event='NewBlockEvents'"]}`)))
	read()

	for _, lost := range []fault{{Name: faultproxy.DropEvents}, {Name: faultproxy.SilenceSocket}, {Name: faultproxy.Lag, Height: 8}} {
		f.only(lost)
		f.chain.Publish("oracle/lost", "1")
		require.Eventually(t, func() bool { return f.proxy.Fired(lost.Name) == 1 }, time.Minute, time.Millisecond)
	}
	f.only()
	f.chain.Publish(id, "5")
	require.Contains(t, read(), id)
	f.only(fault{Name: faultproxy.HideEvents})
	f.chain.Publish(id, "6")
	require.NotContains(t, read(), id)

	f.only(fault{Name: faultproxy.DropConnection})
	_, _, err = conn.Read(t.Context())
	require.Error(t, err)
}

func TestControlAndCORS(t *testing.T) {
	f := setUp(t)
	control := func(method, path, body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		f.proxy.Control().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(body)))
		return w
	}
	require.Equal(t, http.StatusBadRequest, control(http.MethodPost, "/faults", `{"name":"typo"}`).Code)
	require.Equal(t, http.StatusOK, control(http.MethodPost, "/faults", `{"name":"empty-answer"}`).Code)
	require.Empty(t, f.query(storePath, types.StreamKey(id), 5, false).Value)
	require.Contains(t, control(http.MethodGet, "/counts", "").Body.String(), `"empty-answer":1`)
	control(http.MethodDelete, "/faults/empty-answer", "")
	require.NotEmpty(t, f.query(storePath, types.StreamKey(id), 5, false).Value)

	preflight, err := http.NewRequestWithContext(t.Context(), http.MethodOptions, f.proxy.URL(), nil)
	require.NoError(t, err)
	preflight.Header.Set("Access-Control-Request-Headers", "content-type")
	res, err := http.DefaultClient.Do(preflight)
	require.NoError(t, err)
	defer res.Body.Close()
	require.Equal(t, "*", res.Header.Get("Access-Control-Allow-Origin"))
	require.Equal(t, "content-type", res.Header.Get("Access-Control-Allow-Headers"))
}
