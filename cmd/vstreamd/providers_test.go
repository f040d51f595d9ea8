package main_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
)

const (
	providerKey = "s3cr3t-right"
	wrongKey    = "s3cr3t-wrong"
)

// providers is a development chain whose node and stream server are put behind providers.
type providers struct {
	*clitest.Dev
	server, stream string
}

func TestProviders(t *testing.T) {
	t.Parallel()
	dev := clitest.StartDev(t, "--no-ticker")
	p := providers{dev, fmt.Sprint("http://127.0.0.1:", dev.PortBase+3), dev.Address + "/first"}
	dev.Commit(t, "vstream", "update-state", "first", "hello")
	dev.Output(t, "listener", "create", "all", "--stream", p.stream)

	for _, place := range []faultproxy.KeyPlace{faultproxy.InPath, faultproxy.InQuery, faultproxy.InUser, faultproxy.InHeader} {
		t.Run("a key in the "+string(place), func(t *testing.T) { p.testKey(t, place) })
	}
	t.Run("settings and environment", p.testSettings)
	t.Run("a forward proxy and a private authority", p.testForwardProxy)
	t.Run("mistakes", p.testMistakes)
	t.Run("a height that is yet to come", func(t *testing.T) {
		result := dev.Run(t, "history", p.stream, "--height", "999999999", "--timeout", "3s")
		require.Equal(t, 7, result.Status, result.Stderr)
	})
}

// keyed returns a provider that wants the key in a place, and the arguments that give it a key there.
func keyed(t *testing.T, upstream string, place faultproxy.KeyPlace) (*faultproxy.Proxy, func(flag, key string) string) {
	proxy := faultproxy.Start(t, upstream)
	proxy.Set(faultproxy.Fault{Name: faultproxy.RequireKey, In: place, Other: providerKey})
	form := map[faultproxy.KeyPlace]string{
		faultproxy.InPath: "http://HOST/KEY", faultproxy.InQuery: "http://HOST/?apikey=KEY",
		faultproxy.InUser: "http://KEY@HOST", faultproxy.InHeader: "http://HOST --header X-Api-Key:KEY",
	}[place]
	return proxy, func(flag, key string) string {
		return " " + flag + " " + strings.NewReplacer("HOST", strings.TrimPrefix(proxy.URL(), "http://"), "KEY", key).Replace(form)
	}
}

// run runs a command line with one line of input, and demands that it shows no secret.
func (p providers) run(t *testing.T, line string, env ...string) clitest.Result {
	t.Helper()
	shell := p.CLI
	shell.Stdin, shell.Env = strings.NewReader("value\n"), env
	result := shell.Run(t, strings.Fields(line)...)
	require.NotContains(t, result.Stdout+result.Stderr, "s3cr3t", line)
	return result
}

func (p providers) succeeds(t *testing.T, line string, env ...string) {
	t.Helper()
	result := p.run(t, line, env...)
	require.Zero(t, result.Status, "%s: %s", line, result.Stderr)
}

func (p providers) testKey(t *testing.T, place faultproxy.KeyPlace) {
	nodeProxy, node := keyed(t, p.RPC, place)
	serverProxy, server := keyed(t, p.server, place)
	// Each goes through a provider in a way of its own.
	lines := func(key string) []string {
		return []string{
			"latest --timeout 5s " + p.stream + node("--node", key),
			"listener list" + server("--server", key),
			"query vstream params" + node("--node", key),
			"publish keyed --from dev" + node("--node", key),
			"tx vstream update-state sent a --dry-run --from " + p.Address + node("--node", key),
		}
	}
	for _, line := range append(lines(providerKey),
		"follow --limit 1 --from-height 1 --prefix "+p.stream+server("--server", providerKey)+node("--witness", providerKey),
		"archive verify"+node("--node", providerKey),
	) {
		p.succeeds(t, line)
	}
	require.Zero(t, nodeProxy.Fired(faultproxy.RequireKey)+serverProxy.Fired(faultproxy.RequireKey), "requests went without the key")

	// The refusals quote the request.
	for _, line := range lines(wrongKey) {
		result := p.run(t, line)
		require.Equal(t, 1, result.Status, "%s: %s", line, result.Stderr)
		require.Contains(t, result.Stderr, "invalid key", line)
	}
}

// home returns a copy of the chain's trust root, with other settings.
func (p providers) home(t *testing.T, files map[string]string) providers {
	home := t.TempDir()
	files["trust.toml"] = readFile(t, p.Home, "config", "trust.toml")
	require.NoError(t, os.Mkdir(filepath.Join(home, "config"), 0o700))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(home, "config", name), []byte(text), 0o600))
	}
	p.Dev = &clitest.Dev{CLI: clitest.CLI{Home: home}}
	return p
}

func (p providers) testSettings(t *testing.T) {
	inHeader, _ := keyed(t, p.RPC, faultproxy.InHeader)
	inPath, _ := keyed(t, p.RPC, faultproxy.InPath)
	key := "PROVIDER_KEY=" + providerKey

	p.succeeds(t, "latest "+p.stream+" --node "+inHeader.URL(), "VSTREAMD_HEADER=X-Api-Key: "+providerKey)
	p.succeeds(t, "publish settings --from dev", "VSTREAMD_NODE="+inPath.URL()+"/"+providerKey)
	p.succeeds(t, "status --header X-Api-Key:${PROVIDER_KEY} --node "+inHeader.URL(), key)

	other := p.home(t, map[string]string{
		"reader.toml": fmt.Sprintf("nodes = [%q]\nwitnesses = [%q]\n[headers]\n%[1]q = ['X-Api-Key: ${PROVIDER_KEY}']\n", inHeader.URL(), inPath.URL()+"/${PROVIDER_KEY}"),
		"server.toml": fmt.Sprintf("node = %q\nhttp-address = '127.0.0.1:0'\ngrpc-address = '127.0.0.1:0'\n", inHeader.URL()+"/"),
	})
	other.succeeds(t, "latest "+p.stream, key)
	require.Contains(t, other.run(t, "latest "+p.stream).Stderr, "PROVIDER_KEY is not set")

	other.Env = []string{key}
	serve := other.Start(t, "serve", "--log_level", "debug")
	serve.WaitFor(t, "listening on ")
	address := strings.TrimSuffix(strings.Fields(serve.Stdout())[2], ",")
	p.succeeds(t, "latest "+p.stream+" --server "+address)
	require.Zero(t, inHeader.Fired(faultproxy.RequireKey)+inPath.Fired(faultproxy.RequireKey), "requests went without the key")

	inHeader.Set(faultproxy.Fault{Name: faultproxy.ErrorPage})
	serve.WaitFor(t, "502")
	for _, route := range []string{"/readyz", "/metrics", "/v1/status"} {
		res, err := http.Get(address + route)
		require.NoError(t, err)
		body, err := io.ReadAll(res.Body)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		require.NotContains(t, string(body), "s3cr3t", route)
	}
	require.NotContains(t, serve.Stop(t).Stderr, "s3cr3t")
}

// selfSigned returns a certificate for the names below vstream.invalid, and its PEM file.
func selfSigned(t *testing.T) (tls.Certificate, string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{"*.vstream.invalid"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, path
}

// secured puts TLS before an address, and wants the key both as the user and in the query.
func secured(t *testing.T, upstream string, certificate tls.Certificate) *httptest.Server {
	target, err := url.Parse(upstream)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "" {
			t.Error("the provider was sent the proxy's password")
		}
		if user, _, _ := r.BasicAuth(); user != providerKey || r.URL.Query().Get("apikey") != providerKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog, server.TLS = forward.ErrorLog, &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

// forwardProxy wants a password, and tunnels to nothing but the hosts that it is given.
func forwardProxy(t *testing.T, hosts map[string]*httptest.Server) (address string, tunnels *atomic.Int64) {
	tunnels = new(atomic.Int64)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+providerKey)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method != http.MethodConnect || hosts[r.Host] == nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		far, err := net.Dial("tcp", hosts[r.Host].Listener.Addr().String())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		tunnels.Add(1)
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String(), tunnels
}

func (p providers) testForwardProxy(t *testing.T) {
	certificate, authority := selfSigned(t)
	node, server := secured(t, p.RPC, certificate), secured(t, p.server, certificate)
	// Go takes no proxy to a loopback address. These names exist only for the proxy.
	proxy, tunnels := forwardProxy(t, map[string]*httptest.Server{"node.vstream.invalid:443": node, "server.vstream.invalid:443": server})
	env := func(password string) []string {
		return []string{"HTTPS_PROXY=http://me:" + password + "@" + proxy, "NO_PROXY=", "no_proxy="}
	}

	keyedHost := func(name string) string {
		return "https://" + providerKey + "@" + name + ".vstream.invalid/?apikey=" + providerKey
	}
	publish := "publish proxied --from dev --node " + keyedHost("node")
	for _, line := range []string{
		publish,
		"latest " + p.stream + " --node " + keyedHost("node"),
		"query vstream params --node " + keyedHost("node"),
		"listener consume all --limit 1 --server " + keyedHost("server"),
	} {
		before := tunnels.Load()
		p.succeeds(t, line+" --ca-file "+authority, env(providerKey)...)
		require.Greater(t, tunnels.Load(), before, line)
	}
	require.Contains(t, p.run(t, publish, env(providerKey)...).Stderr, "certificate")
	require.Contains(t, p.run(t, publish, append(env(wrongKey), "VSTREAMD_CA_FILE="+authority)...).Stderr, "Proxy Authentication Required")
}

func (p providers) testMistakes(t *testing.T) {
	latest := "latest " + p.stream + " --node " + p.RPC
	for line, want := range map[string]string{
		latest + " --header s3cr3t":                          "a colon",
		latest + " --header X-Api-Key: s3cr3t":               "one pair of quotes",
		latest + " --header X-Api-Key:${NO_SUCH_VARIABLE}":   "NO_SUCH_VARIABLE is not set",
		latest + " --request-timeout -1s":                    "negative",
		latest + " " + p.RPC + "/s3cr3t?a=s3cr3t":            "invalid stream ID",
		"trust set " + p.RPC + "/s3cr3t":                     "unknown command",
		"latest a/b --header A:s3cr3t":                       "any of 2 addresses",
		"latest a/b --node http://127.0.0.1:port/s3cr3t":     "URL",
		"listener list --server http://me:s3cr3t/@127.0.0.1": "URL",
	} {
		result := p.run(t, line)
		require.Equal(t, 2, result.Status, "%s: %s", line, result.Stderr)
		require.Contains(t, result.Stderr, want, line)
	}
	const malformed = "http://127.0.0.1:port/s3cr3t"
	for _, command := range []string{"publish a --from dev", "query vstream params", "query wait-tx 00", "tx vstream finish a b --from dev"} {
		require.Contains(t, p.run(t, command+" --node "+malformed).Stderr, "URL", command)
	}
	require.Contains(t, p.run(t, latest, "VSTREAMD_NODE="+malformed).Stderr, "URL")
	require.Contains(t, p.run(t, latest+" --ca-file "+filepath.Join(p.Home, "config", "reader.toml")).Stderr, "no certificate")
	p.succeeds(t, "publish --node "+p.RPC+"/s3cr3t --header A:s3cr3t --help", "VSTREAMD_HEADER=B: s3cr3t")
}
