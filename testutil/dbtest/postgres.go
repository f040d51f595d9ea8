package dbtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/internal/child"
	"github.com/vstream-zone/vstream/testutil/needs"
)

// Postgres is a running PostgreSQL that ends with the test. Starting one takes seconds,
// so share it among subtests.
type Postgres struct {
	tb        testing.TB
	bin, dir  string
	port      int
	owner     *syscall.Credential // set when run as root, which PostgreSQL refuses
	process   *exec.Cmd
	databases atomic.Int64
}

// StartPostgres starts a PostgreSQL on a loopback port, or skips the test if none is installed.
func StartPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	initdb, err := filepath.EvalSymlinks(needs.Program(tb, "initdb", "/usr/lib/postgresql/*/bin/initdb"))
	require.NoError(tb, err)
	p := &Postgres{tb: tb, bin: filepath.Dir(initdb)}
	p.dir, err = os.MkdirTemp("", "vstream-postgres-") // other users cannot enter tb.TempDir
	require.NoError(tb, err)
	tb.Cleanup(func() {
		p.Stop()
		_ = os.RemoveAll(p.dir)
	})
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		require.NoError(tb, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		require.NoError(tb, os.Chown(p.dir, uid, gid))
	}
	output, err := p.command("initdb", "-D", "data", "-U", "vstream", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput()
	require.NoError(tb, err, "%s", output)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	p.port = listener.Addr().(*net.TCPAddr).Port
	require.NoError(tb, listener.Close())
	p.Start()
	return p
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.owner}
	child.EndWithParent(cmd.SysProcAttr)
	return cmd
}

// Start serves again after [Postgres.Stop], on the same port.
func (p *Postgres) Start() {
	p.tb.Helper()
	log, err := os.Create(filepath.Join(p.dir, "log"))
	require.NoError(p.tb, err)
	defer log.Close()
	// Without fsync only a crash of the whole machine loses commits.
	p.process = p.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(p.port), "-k", "", "-F", "-N", "300")
	p.process.Stderr = log
	require.NoError(p.tb, p.process.Start())
	for deadline := time.Now().Add(2 * time.Minute); p.exec("SELECT 1") != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			output, _ := os.ReadFile(log.Name())
			p.tb.Fatalf("PostgreSQL did not start:\n%s", output)
		}
	}
}

// Stop ends PostgreSQL as a crash would.
func (p *Postgres) Stop() {
	if p.process != nil {
		_ = p.process.Process.Signal(syscall.SIGQUIT)
		_ = p.process.Wait()
		p.process = nil
	}
}

// NewDatabase returns the URL of a new, empty database.
func (p *Postgres) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("archive%d", p.databases.Add(1))
	require.NoError(tb, p.exec("CREATE DATABASE "+name))
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://vstream@127.0.0.1:%d/%s?sslmode=disable", p.port, database)
}

func (p *Postgres) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
