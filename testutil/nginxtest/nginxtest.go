// Package nginxtest runs a real nginx for a test, as providers do in front of their nodes.
package nginxtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/internal/child"
	"github.com/vstream-zone/vstream/testutil/internal/ports"
	"github.com/vstream-zone/vstream/testutil/needs"
)

// With one process and no files outside its folder, nginx runs as any user and ends with one signal.
const configFormat = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr crit;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	scgi_temp_path scgi;
	uwsgi_temp_path uwsgi;
	%s
	server {
		listen %s;
		%s
	}
}
`

// Start runs nginx on a free loopback port until the test ends, and returns its URL. The texts
// are directives for its http block and for its one server block. Without nginx, the test skips.
func Start(tb testing.TB, httpDirectives, serverDirectives string) string {
	tb.Helper()
	program, folder := needs.Program(tb, "nginx", "/usr/sbin/nginx"), tb.TempDir()
	port, reservation, err := ports.Reserve()
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = reservation.Close() })
	address, config := fmt.Sprint("127.0.0.1:", port), filepath.Join(folder, "nginx.conf")
	require.NoError(tb, os.WriteFile(config, fmt.Appendf(nil, configFormat, httpDirectives, address, serverDirectives), 0o600))

	cmd := exec.CommandContext(tb.Context(), program, "-p", folder, "-c", config)
	cmd.Stderr, cmd.SysProcAttr = tb.Output(), new(syscall.SysProcAttr)
	child.EndWithParent(cmd.SysProcAttr)
	require.NoError(tb, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // It is killed when the test ends.
	}()
	tb.Cleanup(func() { <-exited })

	for giveUp := time.After(time.Minute); ; {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return "http://" + address
		}
		select {
		case <-exited:
			tb.Fatalf("nginx ended with %v", cmd.ProcessState)
		case <-giveUp:
			tb.Fatalf("nginx does not listen on %s", address)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
