package soak

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	memoryCapMiB = 768
	// mostTaken is the most that a process may take of an endless input, socket buffers included.
	mostTaken = 160 << 20
)

// oneShot keeps no connection open.
var oneShot = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// startServer runs "serve" on the ports that a dev chain keeps for one, and returns its URL once it is ready.
func startServer(t *testing.T, program clitest.CLI, dev *clitest.Dev) string {
	address := loopback(dev.PortBase + 3)
	process := program.Start(t, "serve", "--node", dev.RPC, "--http-address", address, "--grpc-address", loopback(dev.PortBase+4))
	if !assert.Eventually(t, func() bool { return isReady(address) }, clitest.Patience, 50*time.Millisecond) {
		t.Fatal(process.Stderr())
	}
	return "http://" + address
}

func isReady(address string) bool {
	res, err := oneShot.Get("http://" + address + "/readyz")
	return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
}

// capped returns a program that dies if it takes more memory than that.
func capped(t *testing.T, program clitest.CLI, mebibytes int) clitest.CLI {
	program.Binary, program.Env = filepath.Join(t.TempDir(), "vstreamd"), []string{"CAPPED=" + clitest.Binary(t)}
	require.NoError(t, os.WriteFile(program.Binary, fmt.Appendf(nil, "#!/bin/sh\nulimit -d %d\nexec \"$CAPPED\" \"$@\"\n", mebibytes<<10), 0o700))
	return program
}

// endless yields its start, and then one byte for ever.
type endless struct {
	start string
	fill  byte
	taken atomic.Int64
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.fill
	}
	if at := e.taken.Add(int64(len(p))) - int64(len(p)); at < int64(len(e.start)) {
		copy(p, e.start[at:])
	}
	return len(p), nil
}

func TestWhatIsPastALimitIsRefusedUnderAMemoryCap(t *testing.T) {
	dev := clitest.StartDev(t, "--no-server")
	if runtime.GOOS == "linux" { // other systems do not count a Go heap against the cap
		require.NotZero(t, capped(t, dev.CLI, 16).Run(t, "version").Status, "the cap must bite")
	}
	program := capped(t, dev.CLI, memoryCapMiB)
	server := startServer(t, program, dev)
	token, err := os.ReadFile(filepath.Join(dev.Home, "config", "server-token"))
	require.NoError(t, err)
	header := http.Header{"Authorization": {"Bearer " + strings.TrimSpace(string(token))}, "Content-Type": {"application/json"}}

	t.Run("HTTP", func(t *testing.T) { refusesRequests(t, server, header) })
	t.Run("WebSocket", func(t *testing.T) { refusesMessages(t, server, header) })
	t.Run("gRPC", func(t *testing.T) { refusesCalls(t, loopback(dev.PortBase+4)) })
	t.Run("input", func(t *testing.T) { refusesInput(t, program, server) })
	t.Run("answers", func(t *testing.T) { refusesAnswers(t, program) })
	program.Output(t, "latest", ticker.Stream, "--server", server)
}

func refusesRequests(t *testing.T, server string, header http.Header) {
	post := func(path string, body io.Reader) (status int, answer string, err error) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server+path, body)
		if err != nil {
			return 0, "", err
		}
		req.Header = header
		res, err := oneShot.Do(req)
		if err != nil {
			return 0, "", err
		}
		defer res.Body.Close()
		text, err := io.ReadAll(res.Body)
		return res.StatusCode, string(text), err
	}
	var senders sync.WaitGroup
	for _, path := range []string{"/v1/heads", "/v1/watch", "/v1/proofs", "/v1/history", "/v1/blocks", "/v1/subscribe", "/v1/rpc"} {
		for range 4 {
			senders.Go(func() {
				body := &endless{start: `{"stream": "`, fill: 'a'}
				if status, answer, err := post(path, body); err == nil { // or else it hung up before we looked for its answer
					assert.Contains(t, []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}, status, "%s: %s", path, answer)
				}
				assert.Less(t, body.taken.Load(), int64(mostTaken), path)
			})
		}
		senders.Go(func() {
			status, answer, err := post(path, strings.NewReader(`{"filters": `+strings.Repeat("[", 1<<19)))
			assert.NoError(t, err, path)
			assert.True(t, status == http.StatusBadRequest || strings.Contains(answer, `"error"`), "%s: %d %s", path, status, answer)
		})
	}
	senders.Wait()
}

func refusesMessages(t *testing.T, server string, header http.Header) {
	conn, _, err := websocket.Dial(t.Context(), server+"/v1/rpc", &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // the connection owns it
	require.NoError(t, err)
	defer conn.CloseNow() //nolint:errcheck // the server closes first
	conn.CloseRead(t.Context())
	message, err := conn.Writer(t.Context(), websocket.MessageText)
	require.NoError(t, err)
	_, err = io.CopyN(message, &endless{fill: '['}, mostTaken)
	require.Error(t, err)
}

func refusesCalls(t *testing.T, address string) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	huge := strings.Repeat("a", 32<<20)
	_, err = serverv1.NewArchiveClient(conn).History(t.Context(), &serverv1.HistoryRequest{Stream: huge})
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
	stream, err := serverv1.NewSubscriptionsClient(conn).Subscribe(t.Context(), &serverv1.SubscribeRequest{Filters: []*serverv1.Filter{{Streams: []string{huge}}}})
	require.NoError(t, err)
	_, err = stream.Recv()
	require.Equal(t, codes.ResourceExhausted, status.Code(err))
}

func refusesInput(t *testing.T, program clitest.CLI, server string) {
	huge := filepath.Join(t.TempDir(), "huge")
	require.NoError(t, os.WriteFile(huge, nil, 0o600))
	require.NoError(t, os.Truncate(huge, 4*memoryCapMiB<<20)) // sparse, so it takes no room
	for _, c := range []struct {
		cause string
		args  []string
	}{
		{"too large", []string{"publish", "lines", "--from", "dev"}},
		{"limit", []string{"tx", "vstream", "update-state", "values", huge, "--file", "--from", "dev", "--yes"}},
		{"limit", []string{"follow", ticker.Stream, "--cursor", huge}},
		{"limit", []string{"listener", "create", "huge", "--filters", huge, "--server", server}},
		{"limit", []string{"listener", "list", "--token-file", huge, "--server", server}},
		{"export", []string{"archive", "import", huge}},
	} {
		program.Stdin = &endless{fill: 'a'}
		refused(t, program.Run(t, c.args...), c.cause, c.args)
	}
}

func refusesAnswers(t *testing.T, program clitest.CLI) {
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/x-protobuf")
		_, err := io.CopyN(w, &endless{start: `{"result": "`, fill: 'a'}, mostTaken)
		assert.Error(t, err, "the reader took all")
	}))
	defer source.Close()
	for _, flag := range []string{"--node", "--server"} {
		args := []string{"latest", ticker.Stream, flag, source.URL, "--timeout", "1s"}
		refused(t, program.Run(t, args...), "limit", args)
	}
}

func refused(t *testing.T, result clitest.Result, cause string, args []string) {
	assert.Contains(t, []int{1, 2}, result.Status, "%v", args)
	assert.NotContains(t, result.Stderr, "goroutine ", "%v crashed", args)
	assert.Contains(t, result.Stderr, cause, "%v", args)
}
