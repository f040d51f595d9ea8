package soak

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
)

// server is a stream server's process.
type server struct {
	*service
	address string // host:port
}

// startServers runs two stream servers on one PostgreSQL, and returns once both are ready.
func (c *campaign) startServers() {
	c.archive = c.database.NewDatabase(c.t)
	location, err := url.Parse(c.archive)
	require.NoError(c.t, err)
	database, ports := location.Host, clitest.FreePortBase(c.t)
	for i := range 2 {
		s := &server{&service{name: fmt.Sprint("server", i)}, loopback(ports + 2*i)}
		location.Host = strings.TrimPrefix(c.linkFrom(s.service, database), "http://")
		args := []string{
			"serve", "--db", location.String(), "--http-address", s.address, "--grpc-address", loopback(ports + 2*i + 1),
			"--listener-lease", "3s", "--checkpoint-interval", "2s",
		}
		before := slices.Concat(args, c.nodeFlags(s.service))
		after := slices.Concat(args, repeated("--node", c.nodeProviders(s.service)), []string{"--webhook-allow", "127.0.0.1"})
		s.command = func(ctx context.Context) *exec.Cmd {
			if c.serversUpgraded.Load() {
				return c.vstreamd(ctx, c.home, after...)
			}
			return command(ctx, *release, c.home, before...)
		}
		c.supervise(s.service)
		c.servers = append(c.servers, s)
		c.awaitServers()
	}
}

func (c *campaign) awaitServers() {
	for _, s := range c.servers {
		c.await(s.name, func() bool { return isReady(s.address) })
	}
}

func (c *campaign) stopDatabase() (undo func()) {
	c.database.Stop()
	return c.database.Start
}

// serverURLs returns the servers' addresses through links that become the service's.
func (c *campaign) serverURLs(s *service) (urls []string) {
	for _, server := range c.servers {
		urls = append(urls, c.linkFrom(s, server.address))
	}
	return urls
}

func repeated(flag string, values []string) (args []string) {
	for _, value := range values {
		args = append(args, flag, value)
	}
	return args
}

// startServerReaders runs each kind of reader that the release's servers can serve too.
func (c *campaign) startServerReaders(from int64) {
	c.followServers(c.current(), "follow", from, c.serverProviders)
	c.startJavaScript()
	c.startEventSource(from)
	c.startListener(from)
}
