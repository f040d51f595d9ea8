package server_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/testutil/nginxtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
)

func examplePath(t *testing.T, name string) string {
	return filepath.Join(needs.ModuleRoot(t), "docs", "examples", "operator", name)
}

// example returns a file for operators, with each of some texts, which it must have, replaced by the next.
func example(t *testing.T, name string, replacements ...string) string {
	text, err := os.ReadFile(examplePath(t, name))
	require.NoError(t, err)
	for i := 0; i < len(replacements); i += 2 {
		require.Contains(t, string(text), replacements[i])
	}
	return strings.NewReplacer(replacements...).Replace(string(text))
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestTheNginxExampleIsValid(t *testing.T) {
	t.Parallel()
	nginx, folder := needs.Program(t, "nginx", "/usr/sbin/nginx"), t.TempDir()
	var keys server.Config
	useTestCertificate(t, &keys)
	text := example(t, "nginx.conf", "/var/cache/nginx/vstream", "cache", "listen 443", "listen unix:"+filepath.Join(folder, "s"),
		"/etc/ssl/vstream/fullchain.pem", keys.TLSCert, "/etc/ssl/vstream/privkey.pem", keys.TLSKey)
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "scgi", "uwsgi"} {
		text += kind + "_temp_path " + kind + ";\n"
	}
	config := filepath.Join(folder, "nginx.conf")
	require.NoError(t, os.WriteFile(config, []byte("pid nginx.pid; events {} http { access_log off;\n"+text+"}"), 0o600))
	require.Contains(t, run(t, nginx, "-t", "-e", "stderr", "-p", folder, "-c", config), "test is successful")
}

func TestTheSystemdExampleIsValid(t *testing.T) {
	t.Parallel()
	analyze, unit := needs.Program(t, "systemd-analyze"), filepath.Join(t.TempDir(), "vstream.service")
	text := example(t, "vstream.service", "ExecStart=/usr/local/bin/vstreamd", "ExecStart="+analyze) // any program that exists
	require.NoError(t, os.WriteFile(unit, []byte(text), 0o644))
	require.NotContains(t, run(t, analyze, "verify", unit), "vstream.service", "it only warns of a key that it does not know")
}

func TestTheAlertsFireOnMetricsThatExist(t *testing.T) {
	_, s, _ := startWith(t, func(*server.Config) {})
	promtool := needs.Program(t, "promtool")
	run(t, promtool, "check", "rules", examplePath(t, "alerts.yml"))
	run(t, promtool, "test", "rules", examplePath(t, "alerts_test.yml"))
	_, metrics := get(t, s.URL()+"/metrics")
	for _, name := range regexp.MustCompile(`vstream_\w+`).FindAllString(example(t, "alerts.yml"), -1) {
		require.Contains(t, metrics, "# TYPE "+name+" ")
	}
}

// startExampleNginx runs the example without TLS in front of a server, and returns its URL.
func startExampleNginx(t *testing.T, upstream string) string {
	text := example(t, "nginx.conf", "/var/cache/nginx/vstream", "cache", "server 127.0.0.1:26660", "server "+strings.TrimPrefix(upstream, "http://"))
	outside, inside, _ := strings.Cut(regexp.MustCompile(`(?m)^ *(listen|ssl_).*$`).ReplaceAllString(text, ""), "\nserver {")
	return nginxtest.Start(t, outside, strings.TrimSuffix(inside, "}\n"))
}

func TestACacheServesCatchUp(t *testing.T) {
	t.Parallel()
	const blocks, perBlock, readers = 150, 4, 100
	chain := simchain.New(t, simchain.Options{Validators: simchain.NewValidators(0, 1)})
	value := func(sequence uint64) string { return fmt.Sprintf("%01500d", sequence) }
	for n := uint64(0); n < blocks*perBlock; n += perBlock {
		chain.Publish(price, value(n+1), value(n+2), value(n+3), value(n+4))
	}
	height := chain.Advance(1) - 1
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), withPrivateAddress)
	s.WaitHeight(height)
	config := s.Reader()
	config.Servers = []string{startExampleNginx(t, s.URL())}
	historyReads := func() float64 { return metric(t, s, `vstream_request_duration_seconds_count{route="/v1/history"}`) }

	var cursors []client.Cursor
	catchUp := func(from client.Cursor) {
		ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
		defer cancel()
		reader, err := client.Dial(ctx, config)
		require.NoError(t, err)
		defer reader.Close()
		next := from.Sequence + 1
		for entry, err := range reader.Since(ctx, from) {
			require.NoError(t, err)
			require.Equal(t, value(next), string(entry.Value))
			if cursors = append(cursors, entry.Cursor()); next == blocks*perBlock {
				return
			}
			next++
		}
	}
	catchUp(client.Cursor{Stream: price})
	require.Positive(t, historyReads())
	costly := 1
	for i := 1; i < readers; i++ { // each from a place of its own
		before := historyReads()
		if catchUp(cursors[5*i]); historyReads() > before {
			costly++
		}
	}
	t.Logf("%d of %d readers cost the server a read of history", costly, readers)
	require.LessOrEqual(t, costly, 5)

	// The TypeScript reader's test has the first of these too.
	for query, cached := range map[string]bool{
		"forward=true&sequence=129&until=256&max_bytes=524288": true, "sequence=9": true, "forward=true&sequence=1&limit=2": true,
		"forward=true&sequence=590&until=601": false, "forward=true&sequence=590": false, "limit=1": false, "sequence=601": false,
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Servers[0]+"/v1/history?stream="+price+"&"+query, nil)
		require.NoError(t, err)
		req.Header.Set("Accept", "application/x-protobuf")
		res, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		require.Equal(t, cached, strings.Contains(res.Header.Get("Cache-Control"), "immutable"), query)
		require.Equal(t, strings.Contains(query, "max_bytes"), res.Header.Get("X-Cache-Status") == "HIT", query)
	}
	require.Len(t, events(t, config.Servers[0]+"/v1/subscribe?prefix=oracle/&from_height=1", blocks*perBlock), blocks*perBlock)

	// The chain is reset, and the cache still has the old one's pages.
	chain = simchain.New(t, simchain.Options{Validators: simchain.NewValidators(0, 1)})
	value = func(sequence uint64) string { return fmt.Sprintf("%1500d", sequence) }
	for n := uint64(0); n < blocks*perBlock; n += perBlock {
		chain.Publish(price, value(n+1), value(n+2), value(n+3), value(n+4))
	}
	height = chain.Advance(1) - 1
	s.Config.Reader, s.Config.DB = servertest.OnSim(chain, chain.Node()), s.Config.DB+"2"
	s.Restart()
	s.WaitHeight(height)
	config.Trust = s.Config.Reader.Trust
	catchUp(client.Cursor{Stream: price})
}
