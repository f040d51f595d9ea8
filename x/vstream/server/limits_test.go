package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

func startWith(t *testing.T, edit func(*server.Config)) (*simchain.Chain, *servertest.Server, []string) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	values, height := publishRange(chain, "oracle/price", 1, 30)
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), edit)
	eventually(t, func() bool { return metric(t, s, "vstream_archive_height") >= float64(height) }, "ingest")
	return chain, s, values
}

func withPrivateAddress(c *server.Config) { c.PrivateAddress = "127.0.0.1:0" }

func metric(t *testing.T, s *servertest.Server, name string) (value float64) {
	t.Helper()
	_, text := get(t, s.PrivateURL()+"/metrics")
	if match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (.*)`).FindStringSubmatch(text); match != nil {
		value, _ = strconv.ParseFloat(match[1], 64)
	}
	return value
}

func post(t *testing.T, url, mediaType string, body []byte) (code int, text string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	require.NoError(t, err)
	req.Header = http.Header{"Content-Type": {mediaType}, "Accept": {mediaType}}
	res, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer res.Body.Close()
	answer, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return res.StatusCode, string(answer)
}

func dialGRPC(t *testing.T, s *servertest.Server) *grpc.ClientConn {
	conn, err := grpc.NewClient(s.GRPCAddress(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func dialTCP(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(address, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestItemsAreCountedBeforeTheyAreDecoded(t *testing.T) {
	_, s, _ := startWith(t, func(*server.Config) {})
	const many, refusal = 70_000, "more than 32768 items"
	heads := &serverv1.HeadsRequest{Ids: make([]string, many)}
	encoded, err := heads.Marshal()
	require.NoError(t, err)
	filters := `{"filters":[` + strings.Repeat("{},", many) + "{}]}"
	for _, request := range [][3]string{
		{"/v1/subscribe", "application/json", filters},
		{"/v1/subscribe", source.Protobuf, filters},
		{"/v1/heads", "application/json", `{"ids":[` + strings.Repeat(`"",`, many) + `""]}`},
		{"/v1/proofs", source.Protobuf, strings.Repeat("\x12\x00", many)},
		{"/v1/heads", source.Protobuf, string(encoded)},
		{"/v1/subscribe?filters=[" + strings.Repeat("{}%2C", many) + "{}]", "", ""},
	} {
		code, text := post(t, s.URL()+request[0], request[1], []byte(request[2]))
		require.Equal(t, http.StatusBadRequest, code, text)
		require.Contains(t, text, refusal)
	}
	conn := dialGRPC(t, s)
	_, err = serverv1.NewArchiveClient(conn).Heads(t.Context(), heads)
	require.ErrorContains(t, err, refusal)
	nested := &serverv1.SubscribeRequest{Filters: []*serverv1.Filter{{Streams: heads.Ids}}}
	stream, err := serverv1.NewSubscriptionsClient(conn).Subscribe(t.Context(), nested)
	require.NoError(t, err)
	_, err = stream.Recv()
	require.ErrorContains(t, err, refusal)

	// The largest valid filters pass, and commas in a string are no items.
	clause := `{"field":"a","op":"in","value":[` + strings.Repeat(`",,\",",`, 31) + `1]}`
	largest := `{"streams":[` + strings.Repeat(`"a/b",`, 255) + `"a/b"],"prefixes":[` + strings.Repeat(`"a",`, 63) + `"a"],"where":[` + strings.Repeat(clause+",", 31) + clause + `]}`
	res, err := http.Post(s.URL()+"/v1/subscribe", "", strings.NewReader(`{"filters":[`+strings.Repeat(largest+",", 15)+largest+"]}"))
	require.NoError(t, err)
	defer res.Body.Close()
	require.Equal(t, http.StatusOK, res.StatusCode)

	for _, path := range []string{"/v1/subscribe?prefix=ticker/*", "/v1/history?stream=x", "/v1/streams?prefix=*"} {
		_, text := get(t, s.URL()+path)
		require.Regexp(t, `invalid stream ID"}\n$`, text, "it ends with the cause")
	}
}

// startGRPCCall sends the header of a call, and the start of a message that is longer.
func startGRPCCall(conn net.Conn, bodyBytes int) {
	var header bytes.Buffer
	for field := range slices.Chunk([]string{":method", "POST", ":scheme", "http", ":path", "/vstream.server.v1.Archive/Heads", ":authority", "test", "content-type", "application/grpc"}, 2) {
		_ = hpack.NewEncoder(&header).WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	_, _ = io.WriteString(conn, http2.ClientPreface)
	frames := http2.NewFramer(conn, conn)
	_ = frames.WriteSettings()
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: header.Bytes(), EndHeaders: true})
	err := frames.WriteData(1, false, []byte{0, 0, 0x1f, 0, 0})
	for granted := false; err == nil && !granted; {
		var frame http2.Frame
		frame, err = frames.ReadFrame()
		granted = err == nil && frame.Header().Type == http2.FrameWindowUpdate && frame.Header().StreamID == 1
	}
	for ; bodyBytes > 0 && err == nil; bodyBytes -= 16 << 10 {
		err = frames.WriteData(1, false, make([]byte, 16<<10))
	}
}

func TestUnfinishedRequestsShareOneBudget(t *testing.T) {
	const budget, body = 16 << 20, 1 << 20
	_, s, _ := startWith(t, func(c *server.Config) { c.Limits.RequestMemoryMiB = budget >> 20; withPrivateAddress(c) })
	ids := make([]string, 1000)
	for i := range ids {
		ids[i] = fmt.Sprintf("a/%0200d", i)
	}
	subscription, err := http.Post(s.URL()+"/v1/subscribe", "", strings.NewReader(`{"filters":[{"streams":["`+strings.Join(ids[:256], `","`)+`"]}]}`))
	require.NoError(t, err)
	defer subscription.Body.Close()
	require.Zero(t, metric(t, s, "vstream_request_memory_bytes"), "an open subscription cannot be crowded out")
	for name, begin := range map[string]func() net.Conn{
		"body": func() net.Conn {
			conn := dialTCP(t, s.URL())
			fmt.Fprintf(conn, "POST /v1/heads HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", body, strings.Repeat(" ", body-1))
			return conn
		},
		"header": func() net.Conn {
			conn := dialTCP(t, s.URL())
			fmt.Fprintf(conn, "GET /v1/heads HTTP/1.1\r\nHost: %s", strings.Repeat("h", body/4))
			return conn
		},
		"gRPC message": func() net.Conn {
			conn := dialTCP(t, s.GRPCAddress())
			startGRPCCall(conn, body)
			return conn
		},
	} {
		var conns []net.Conn
		for range 20 {
			conns = append(conns, begin())
			require.LessOrEqual(t, metric(t, s, "vstream_request_memory_bytes"), float64(budget), name)
		}
		eventually(t, func() bool { return metric(t, s, "vstream_request_memory_bytes") > budget/2 }, "the charge for each "+name)
		_, err := serverv1.NewArchiveClient(dialGRPC(t, s)).Heads(t.Context(), &serverv1.HeadsRequest{Ids: ids})
		require.NoError(t, err, "a large request that does finish")
		if answer, _ := io.ReadAll(conns[0]); name == "body" {
			require.Contains(t, string(answer), "429 Too Many Requests")
		}
		for _, conn := range conns {
			_ = conn.Close()
		}
		eventually(t, func() bool { return metric(t, s, "vstream_request_memory_bytes") == 0 }, "the release of each "+name)
	}
}

func TestUnreadAnswersAreBoundedForEachClient(t *testing.T) {
	chain, s, _ := startWith(t, func(c *server.Config) { c.Subscriptions.TrustedProxies = []string{"127.0.0.1"} })
	large := strings.Repeat("v", 60_000)
	chain.Publish("oracle/large", large, large, large, large, large, large, large, large)
	s.WaitHeight(chain.Advance(1) - 1)
	request := &serverv1.HistoryRequest{Stream: "oracle/large"}
	conn, err := grpc.NewClient(s.GRPCAddress(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithInitialWindowSize(1<<16))
	require.NoError(t, err)
	defer conn.Close()
	greedy := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-for", "192.0.2.1")
	for unread := 0; ; unread++ {
		require.Less(t, unread, 80, "a third of 96 MiB")
		stream, err := conn.NewStream(greedy, &grpc.StreamDesc{}, "/vstream.server.v1.Archive/History")
		require.NoError(t, err)
		require.NoError(t, stream.SendMsg(request))
		if header, _ := stream.Header(); header == nil {
			require.Equal(t, codes.ResourceExhausted, status.Code(stream.RecvMsg(new(serverv1.HistoryResponse))))
			break
		}
	}
	others := serverv1.NewArchiveClient(dialGRPC(t, s))
	for range 100 { // more than its own share, so answers that are read give theirs back
		_, err = others.History(t.Context(), request)
		require.NoError(t, err)
	}
}

func TestAClientsRateIsLimited(t *testing.T) {
	_, s, values := startWith(t, func(c *server.Config) {
		c.Limits.Rate, c.Subscriptions.TrustedProxies = 2, []string{"127.0.0.1"}
		withPrivateAddress(c)
	})
	ask := func(client, path string) (code int, retryAfter string) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL()+path, nil)
		require.NoError(t, err)
		req.Header.Set("X-Forwarded-For", client)
		res, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		return res.StatusCode, res.Header.Get("Retry-After")
	}
	exhaust := func(client, path string) {
		eventually(t, func() bool {
			code, retryAfter := ask(client, path)
			return code == http.StatusTooManyRequests && retryAfter == "1"
		}, "a refusal")
	}
	const old = "/v1/history?stream=oracle/price"
	exhaust("192.0.2.1", old)
	for client, path := range map[string]string{"192.0.2.1": "/v1/heads", "192.0.2.2": old} {
		code, _ := ask(client, path)
		require.Equal(t, http.StatusOK, code, "neither following nor another client is held up")
	}
	archive := serverv1.NewArchiveClient(dialGRPC(t, s))
	eventually(t, func() bool {
		_, err := archive.Status(t.Context(), &serverv1.StatusRequest{})
		return status.Code(err) == codes.ResourceExhausted
	}, "a refusal over gRPC")
	requireHistory(t, s.Dial(), "oracle/price", values...)
	require.Positive(t, metric(t, s, `vstream_requests_total{code="429",route="/v1/history"}`))
	require.Positive(t, metric(t, s, `vstream_request_duration_seconds_count{route="/vstream.server.v1.Archive/Status"}`))
}

func TestAClientsConnectionsAreLimited(t *testing.T) {
	_, s, _ := startWith(t, func(c *server.Config) {
		c.Limits.MaxConnectionsPerClient, c.Subscriptions.MaxPerClient = 2, 1
		withPrivateAddress(c)
	})
	conns := []net.Conn{dialTCP(t, s.URL()), dialTCP(t, s.URL()), dialTCP(t, s.URL())}
	eventually(t, func() bool { return metric(t, s, "vstream_connections") == 3 }, "the connections")
	code, text := get(t, s.URL()+"/v1/status")
	require.Equal(t, http.StatusTooManyRequests, code)
	require.Contains(t, text, "127.0.0.1 already has 3 connections")
	_, err := serverv1.NewArchiveClient(dialGRPC(t, s)).Status(t.Context(), &serverv1.StatusRequest{})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	require.NoError(t, conns[0].Close())
	eventually(t, func() bool { code, _ := get(t, s.URL()+"/v1/status"); return code == http.StatusOK }, "room")
}

func TestThePrivateAddress(t *testing.T) {
	_, s, values := startWith(t, withPrivateAddress)
	for _, path := range []string{"/metrics", "/v1/rpc"} {
		code, _ := get(t, s.URL()+path)
		require.Equal(t, http.StatusNotFound, code, path)
	}
	listeners := listenerClient(t, s.PrivateURL(), s.Config.Listeners.TokenFile)
	createListener(t, listeners, "all", "oracle/")
	require.Equal(t, values, consume(t.Context(), listeners, "all", len(values)))
	require.Positive(t, metric(t, s, "vstream_archive_bytes"))
	require.Greater(t, metric(t, s, "vstream_trust_expiry_timestamp_seconds"), 1e9)
	_, text := get(t, s.PrivateURL()+"/metrics")
	require.Regexp(t, `vstream_build_info{go_version="go.+",version=".+"} 1`, text)
}

func TestAHugeBlockIsSentInPieces(t *testing.T) {
	const streams, each, cacheMiB = 12, 4000, 4
	chain, s, _ := startWith(t, func(c *server.Config) { c.Subscriptions.CacheMiB = cacheMiB })
	publisher := chain.Publisher("huge")
	publish := func(ctx sdk.Context) {
		for i := range streams {
			_, err := publisher.UpdateState(ctx, fmt.Sprintf("%02d", i), nil, make([][]byte, each/2-1)...)
			require.NoError(t, err)
		}
	}
	height := chain.Commit(simchain.Block{Begin: publish, Late: publish})
	s.WaitHeight(chain.Advance(1) - 1)

	res, err := http.Get(fmt.Sprint(s.URL(), "/v1/subscribe?prefix=huge/&from_height=", height))
	require.NoError(t, err)
	defer res.Body.Close()
	for range 4 {
		_, err := io.CopyN(io.Discard, res.Body, 2<<20)
		require.NoError(t, err)
		require.LessOrEqual(t, metric(t, s, "vstream_subscription_cache_bytes"), float64(cacheMiB<<20))
	}

	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	last, matches := map[string]uint64{}, 0
	for match, err := range s.Dial().Subscribe(ctx, []filter.Filter{{Prefixes: []string{"huge/1"}}}, client.StartAt(height)) {
		require.NoError(t, err)
		last[match.Stream]++
		require.Equal(t, last[match.Stream], match.Sequence)
		if matches++; matches == 2*each {
			break
		}
	}
	listeners := listenerClient(t, s.URL(), s.Config.Listeners.TokenFile)
	createListener(t, listeners, "huge", "huge/")
	require.Len(t, consume(ctx, listeners, "huge", streams*each), streams*each)
	eventually(t, func() bool { info, _ := listeners.Get(ctx, "huge"); return info.Status.Checkpoint >= height }, "the block's end")

	// Other servers, and subscribers that are far behind, still get it whole.
	request := &serverv1.BlocksRequest{After: 30}
	overGRPC, err := serverv1.NewArchiveClient(dialGRPC(t, s)).Blocks(ctx, request)
	require.NoError(t, err)
	require.Len(t, overGRPC.Blocks[0].Cells, streams)
	require.NoError(t, journal.BlockFromProto(overGRPC.Blocks[0]).Check())
	encoded, _ := request.Marshal()
	whole, _ := overGRPC.Marshal()
	_, overHTTP := post(t, s.URL()+"/v1/blocks", source.Protobuf, encoded)
	require.True(t, overHTTP == string(whole))
}
