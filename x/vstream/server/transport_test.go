package server_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// useTestCertificate borrows httptest's certificate for 127.0.0.1, and returns a client that trusts it.
func useTestCertificate(t *testing.T, config *server.Config) *http.Client {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	config.TLSCert, config.TLSKey = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(config.TLSCert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(config.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return donor.Client()
}

func TestTransports(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	node := chain.Node()
	_, height := publishRange(chain, "oracle/price", 1, 5)
	s := servertest.Start(t, servertest.OnSim(chain, node), func(c *server.Config) { c.CORSOrigins = []string{"https://app.example"} })
	s.WaitHeight(height)
	web := useTestCertificate(t, &s.Config)
	s.Restart()
	call := func(method, path, body, origin string) (code int, text string, header http.Header) {
		req, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, strings.NewReader(body))
		require.NoError(t, err)
		req.Header.Set("Origin", origin)
		if method == http.MethodOptions {
			req.Header.Set("Access-Control-Request-Method", http.MethodPost)
			req.Header.Set("Access-Control-Request-Headers", "authorization,content-type")
		}
		res, err := web.Do(req)
		require.NoError(t, err)
		defer res.Body.Close()
		raw, err := io.ReadAll(res.Body)
		require.NoError(t, err)
		return res.StatusCode, string(raw), res.Header
	}
	waitReady := func(want int) {
		require.Eventually(t, func() bool {
			code, _, _ := call("GET", "/readyz", "", "")
			return code == want
		}, servertest.Patience, 10*time.Millisecond)
	}
	waitReady(http.StatusOK)

	for _, test := range []struct {
		path, body string
		code       int
		want       string
	}{
		{"/healthz", "", 200, "ok"},
		{"/metrics", "", 200, "vstream_ingest_lag_blocks 0"},
		{"/v1/heads?ids=oracle/price&ids=no/such", "", 200, `"heads":[{"stream":"oracle/price","height":"5","sequence":"5"}]`},
		{"/v1/streams?prefix=oracle/", "", 200, `"id":"oracle/price"`},
		{"/v1/watch?after=5", "", 200, `"height":"6"`},
		{"/v1/history?stream=oracle/price&forward=true&limit=1", "", 200, `"values":["MQ=="]}]`},
		{"/v1/history", `{"stream": "oracle/price", "limit": 1}`, 200, `"values":["NQ=="]}]`},
		{"/v1/history?stream=oracle/price&sequence=6", "", 404, "does not have sequence 6"},
		{"/v1/history?stream=oracle/price&sequence=-1", "", 400, "sequence: "},
		{"/v1/history?stream=oracle/price&max_bytes=99999999", "", 400, "max_bytes: "},
		{"/v1/history?id=oracle/price", "", 400, "there is no parameter"},
		{"/v1/history", strings.Repeat("[", 30_000), 400, "malformed"},
		{"/v1/history", strings.Repeat("[", 100_000), 400, "more than 32768 items"},
		{"/v1/heads", strings.Repeat(" ", 1<<20+1), 400, "longer than the limit"},
		{"/v1/proofs?height=99&ids=oracle/price", "", 404, "in the future"},
		{"/v1/proofs?ids=oracle/price", "", 400, "positive height"},
	} {
		method := http.MethodGet
		if test.body != "" {
			method = http.MethodPost
		}
		code, text, _ := call(method, test.path, test.body, "")
		require.Contains(t, text, test.want, test.path)
		require.Equal(t, test.code, code, test.path)
	}
	for origin, allowed := range map[string]string{"https://app.example": "https://app.example", "https://other.example": ""} {
		_, _, header := call(http.MethodOptions, "/v1/heads", "", origin)
		require.Equal(t, allowed, header.Get("Access-Control-Allow-Origin"))
	}

	tooLong, _, _ := call(http.MethodGet, "/healthz?"+strings.Repeat("x", 48<<10), "", "")
	require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, tooLong, "with TLS, the gate cannot see a busy connection's headers")

	roots := web.Transport.(*http.Transport).TLSClientConfig.RootCAs
	conn, err := grpc.NewClient(s.GRPCAddress(), grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots})))
	require.NoError(t, err)
	defer conn.Close()
	page, err := serverv1.NewArchiveClient(conn).History(t.Context(), &serverv1.HistoryRequest{Stream: "oracle/price", Until: 3})
	require.NoError(t, err)
	require.Len(t, page.Cells, 3)
	_, err = serverv1.NewArchiveClient(conn).History(t.Context(), &serverv1.HistoryRequest{Stream: "bad"})
	require.Equal(t, codes.InvalidArgument, status.Code(err))
	reflector, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	for _, service := range []string{"vstream.server.v1.Archive", "vstream.server.v1.Subscriptions"} {
		require.NoError(t, reflector.Send(&reflection.ServerReflectionRequest{
			MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
		}))
		described, err := reflector.Recv()
		require.NoError(t, err)
		require.NotEmpty(t, described.GetFileDescriptorResponse().GetFileDescriptorProto(), described)
	}
	require.NoError(t, reflector.CloseSend())

	node.Stop()
	waitReady(http.StatusServiceUnavailable)
	code, _, _ := call(http.MethodGet, "/v1/history?stream=oracle/price", "", "")
	require.Equal(t, http.StatusOK, code)
	node.Start()
	waitReady(http.StatusOK)
}

func TestMetricsKeepOneTeamsListenersFromAnother(t *testing.T) {
	_, s, _ := startWith(t, func(*server.Config) {})
	file, err := os.ReadFile(s.Config.Listeners.TokenFile)
	require.NoError(t, err)
	operator := strings.TrimSpace(string(file))
	c, err := listener.New(listener.Config{Servers: []string{s.URL()}, Token: operator})
	require.NoError(t, err)
	_, err = c.Create(t.Context(), listener.Definition{Name: "payroll", Filters: []filter.Filter{{Prefixes: []string{"oracle/"}}}})
	require.NoError(t, err)
	team, err := c.CreateToken(t.Context(), listener.Token{Name: "team", Role: listener.RoleManage, Listeners: "team-"})
	require.NoError(t, err)

	for _, token := range []string{"", team.Secret, operator} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL()+"/metrics", nil)
		require.NoError(t, err)
		req.Header.Set("Authorization", "Bearer "+token)
		res, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		text, err := io.ReadAll(res.Body)
		require.NoError(t, errors.Join(err, res.Body.Close()))
		require.Contains(t, string(text), "vstream_listeners 1")
		require.Equal(t, token == operator, strings.Contains(string(text), "payroll"))
	}
}
