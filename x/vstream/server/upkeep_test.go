package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
)

// serve starts the command, and returns it with its URL.
func serve(t *testing.T, home clitest.CLI, args ...string) (*clitest.Process, string) {
	process := home.Start(t, append([]string{"serve"}, args...)...)
	process.WaitFor(t, "for gRPC on")
	return process, regexp.MustCompile(`listening on (\S+),`).FindStringSubmatch(process.Stdout())[1]
}

func TestBackupRestoreAndRepair(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	values, _ := publishRange(chain, "oracle/price", 1, 10)
	home := homeFor(t, chain)
	process, url := serve(t, home)
	listeners := listenerClient(t, url, tokenfile.Path(home.Home))
	createListener(t, listeners, "prices", "oracle/")
	require.Equal(t, values, consume(t.Context(), listeners, "prices", len(values)))
	token := strings.TrimSpace(home.Output(t, "token", "create", "app", "--role", "consume", "--server", url))

	backup := filepath.Join(t.TempDir(), "archive.backup")
	home.Output(t, "archive", "backup", backup)
	file, err := os.Stat(backup)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), file.Mode())
	require.Contains(t, home.Run(t, "archive", "backup", backup).Stderr, "exists")
	require.Contains(t, home.Run(t, "archive", "restore", backup).Stderr, "is in use")
	require.Contains(t, home.Output(t, "archive", "compact"), `"bytes_before"`)
	require.Zero(t, process.Stop(t).Status)

	db := dbtest.SQLite(t)
	require.Contains(t, home.Output(t, "archive", "restore", backup, "--db", db), `"journal_sequence":10`)
	more, _ := publishRange(chain, "oracle/price", 11, 15)
	process, url = serve(t, home, "--db", db)
	app, err := listener.New(listener.Config{Servers: []string{url}, Token: token})
	require.NoError(t, err)
	require.Equal(t, more, consume(t.Context(), app, "prices", len(more)), "the token works, and the listener goes on where it stood")
	require.Zero(t, process.Stop(t).Status)

	execute(t, db, "DELETE FROM cells WHERE stream = 'oracle/price' AND first_sequence IN (4, 12)")
	pruned := chain.Node()
	pruned.PruneBlocks(10)
	pruned.PruneState(10)
	left := home.Run(t, "archive", "repair", "--db", db, "--node", pruned.URL())
	require.Equal(t, 5, left.Status, left.Stderr)
	require.Contains(t, left.Stdout, `"repaired":1,"given_up":0`)
	require.Equal(t, 5, home.Run(t, "archive", "backup", backup+"2", "--db", db).Status)
	home.Output(t, "archive", "restore", backup+"2", "--db", db+"2")
	require.Contains(t, home.Output(t, "archive", "repair", "--db", db+"2", "--node", pruned.URL(), "--give-up"), `"left":[]`)
	require.Contains(t, home.Output(t, "archive", "status", "--db", db+"2"), `"missing":[{"first":4,"last":4`)
	require.Contains(t, home.Output(t, "archive", "repair", "--db", db), `"repaired":1,"given_up":0,"left":[]`)
	require.Contains(t, home.Output(t, "archive", "verify", "--db", db), `"blocks":15,"cells":30`)

	// A cell without its block stays, too, until a source has it.
	execute(t, db+"2", "INSERT INTO cells VALUES ('oracle/price', 4, 4, 0, 0, 'junk')")
	require.Equal(t, 5, home.Run(t, "archive", "repair", "--db", db+"2", "--node", pruned.URL()).Status)
	require.Contains(t, home.Output(t, "archive", "repair", "--db", db+"2"), `"repaired":1,"given_up":0,"left":[]`)
	require.Contains(t, home.Output(t, "archive", "status", "--db", db+"2"), `"gaps":[]`)

	refused := home.Run(t, "serve", "--db", "host=db password=hunter2")
	require.Equal(t, 2, refused.Status)
	require.NotContains(t, refused.Stderr, "hunter2")
}

func TestHangingUpReadsTheCertificateAgain(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tls.pem")
	issue := func(serial int64) {
		public, private, err := ed25519.GenerateKey(nil)
		require.NoError(t, err)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
		certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		require.NoError(t, err)
		key, err := x509.MarshalPKCS8PrivateKey(private)
		require.NoError(t, err)
		text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
		require.NoError(t, os.WriteFile(path, text, 0o600))
	}
	issue(1)
	process, url := serve(t, homeFor(t, simchain.New(t, simchain.Options{})), "--tls-cert", path, "--tls-key", path, "--retention", "90d")
	words := strings.Fields(process.Stdout())
	serving := func(serial int64) bool {
		for _, address := range []string{strings.TrimPrefix(url, "https://"), words[len(words)-1]} {
			conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
			require.NoError(t, err)
			if _ = conn.Close(); conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64() != serial {
				return false
			}
		}
		return true
	}
	require.NoError(t, os.WriteFile(path, []byte("half written"), 0o600))
	process.Signal(t, syscall.SIGHUP)
	process.WaitFor(t, "the old one stays")
	require.True(t, serving(1))
	issue(2)
	process.Signal(t, syscall.SIGHUP)
	eventually(t, func() bool { return serving(2) }, "the new certificate")
	require.Zero(t, process.Stop(t).Status)
}

func TestRetentionByPrefix(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	var kept []string
	for n := range 6 {
		kept = append(kept, fmt.Sprint(n))
		chain.Publish("audit/log", kept[n])
		chain.Publish("oracle/price", kept[n])
	}
	height := chain.Advance(1) - 1
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), func(c *server.Config) {
		c.Retention, c.RetentionByPrefix, c.Subscriptions.MaxBehind = time.Second, map[string]time.Duration{"audit/": 0}, 2
	})
	s.WaitHeight(height)
	a := openArchive(t, s.Config.DB)
	eventually(t, func() bool { return a.State().Trimmed == 11 }, "retention")

	requireHistory(t, s.Dial(), "audit/log", kept...)
	_, err := readHistory(t, s.Dial(), "oracle/price")
	require.ErrorIs(t, err, client.ErrGap)
	var matched []string
	for match, err := range s.Dial().Subscribe(t.Context(), []filter.Filter{{Prefixes: []string{"audit/"}}}, client.StartAt(1)) {
		require.NoError(t, err)
		if matched = append(matched, string(match.Value)); len(matched) == len(kept) {
			break
		}
	}
	require.Equal(t, kept, matched)
	require.Contains(t, events(t, s.URL()+"/v1/subscribe?prefix=oracle/&from_height=1", 1)[0], `gap {"first_journal_sequence":1,"last_journal_sequence":11`)
	listeners := listenerClient(t, s.URL(), s.Config.Listeners.TokenFile)
	createListener(t, listeners, "audit", "audit/")
	require.Equal(t, kept, consume(t.Context(), listeners, "audit", len(kept)))

	requireVerifies(t, s)
	copied := dbtest.SQLite(t)
	copyArchive(t, s.Config.DB, copied)
	requireHistory(t, servertest.Start(t, s.Config.Reader, servertest.DB(copied)).Dial(), "audit/log", kept...)
	require.Zero(t, metric(t, s, "vstream_archive_damage_total"))
}

// lineWatch notes whether a log has had a line that matches.
type lineWatch struct {
	pattern *regexp.Regexp
	seen    atomic.Bool
}

func (w *lineWatch) Write(line []byte) (int, error) {
	w.seen.CompareAndSwap(false, w.pattern.Match(line))
	return len(line), nil
}

func testALeaseFailureIsLogged(t *testing.T, chain *simchain.Chain, db string) {
	log := &lineWatch{pattern: regexp.MustCompile(`renew the lease on ingesting.*does not exist`)}
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db), func(c *server.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) })
	s.WaitHeight(chain.Height() - 1)
	execute(t, db, "ALTER TABLE ingester RENAME TO elsewhere")
	eventually(t, log.seen.Load, "the cause in the log")
}
