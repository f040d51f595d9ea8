package dbtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/internal/child"
	"github.com/vstream-zone/vstream/testutil/internal/ports"
	"github.com/vstream-zone/vstream/testutil/needs"
)

const pgBouncerFormat = `[databases]
* = host=127.0.0.1 port=%d user=vstream
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
%s
`

// Pooled starts a PgBouncer with some lines of settings until the test ends, and returns a
// database's URL through it. Without PgBouncer, the test skips.
func (p *Postgres) Pooled(tb testing.TB, database, settings string) string {
	tb.Helper()
	program := needs.Program(tb, "pgbouncer", "/usr/sbin/pgbouncer")
	port, reservation, err := ports.Reserve()
	require.NoError(tb, err)
	defer reservation.Close()
	config := filepath.Join(p.dir, fmt.Sprint("pgbouncer-", port, ".ini"))
	require.NoError(tb, os.WriteFile(config, fmt.Appendf(nil, pgBouncerFormat, p.port, port, settings), 0o644))

	cmd := exec.CommandContext(tb.Context(), program, "-q", config)
	cmd.Stderr, cmd.SysProcAttr = tb.Output(), &syscall.SysProcAttr{Credential: p.owner}
	child.EndWithParent(cmd.SysProcAttr)
	require.NoError(tb, cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() }) // It is killed when the test ends.
	address := fmt.Sprint("127.0.0.1:", port)
	require.Eventually(tb, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond, "PgBouncer does not listen")
	return strings.Replace(database, fmt.Sprint("127.0.0.1:", p.port), address, 1)
}
