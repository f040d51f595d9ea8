// Package servertest starts stream servers for tests, inside the test's process.
//
//	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
//		chain := simchain.New(t, simchain.Options{})
//		s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(newDB(t)))
//		height := chain.Publish("oracle/price", "10")
//		chain.Advance(1) // the header that proves it
//		s.WaitHeight(height)
//	})
package servertest

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/cosmos/gogoproto/jsonpb"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Patience bounds each wait. It allows for an overloaded machine.
const Patience = 2 * time.Minute

// OnSim returns the reader settings for nodes of a simulated chain. If the chain has
// fewer than the three blocks that it takes to prove any state, it makes them.
func OnSim(chain *simchain.Chain, nodes ...*simchain.Node) client.Config {
	for chain.Height() < 3 {
		chain.Advance(1)
	}
	height, hash := chain.TrustRoot(0)
	config := client.Config{Trust: client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash}}
	for _, node := range nodes {
		config.Nodes = append(config.Nodes, node.URL())
	}
	return config
}

// DB chooses the archive, in place of a new SQLite file.
func DB(location string) func(*server.Config) { return func(c *server.Config) { c.DB = location } }

// Server is a running server, which stops with its test.
type Server struct {
	*server.Server
	// Config has the ports that were taken, so [Server.Restart] keeps them.
	Config server.Config
	// Home holds the server's files.
	Home string

	tb testing.TB
}

// Start starts a server on free loopback ports. It does not wait for ingest.
func Start(tb testing.TB, reader client.Config, edits ...func(*server.Config)) *Server {
	tb.Helper()
	s := &Server{tb: tb, Home: tb.TempDir()}
	s.Config = server.DefaultConfig(s.Home)
	port := clitest.FreePortBase(tb) // one that the system chose could go to another socket during a restart
	s.Config.Reader, s.Config.HTTPAddress, s.Config.GRPCAddress = reader, fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.1:", port+1)
	s.Config.Logger = slog.New(slog.NewTextHandler(tb.Output(), nil))
	for _, edit := range edits {
		edit(&s.Config)
	}
	s.Restart()
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

// Restart stops the server if it is running, and starts it with its present Config.
func (s *Server) Restart() {
	s.tb.Helper()
	if s.Server != nil {
		_ = s.Close()
	}
	started, err := server.Start(s.tb.Context(), s.Config)
	require.NoError(s.tb, err)
	s.Server = started
}

// Reader returns the settings of a client that has no source but this server.
func (s *Server) Reader() client.Config {
	return client.Config{Servers: []string{s.URL()}, Trust: s.Config.Reader.Trust, Timeout: Patience, Logger: slog.New(slog.DiscardHandler)}
}

// Dial returns a client for [Server.Reader], which closes with the test.
func (s *Server) Dial() *client.Client {
	s.tb.Helper()
	c, err := client.Dial(s.tb.Context(), s.Reader())
	require.NoError(s.tb, err)
	s.tb.Cleanup(c.Close)
	return c
}

// Status asks the server for its status.
func (s *Server) Status() *serverv1.StatusResponse {
	s.tb.Helper()
	res, err := http.Get(s.URL() + "/v1/status")
	if err != nil {
		s.tb.Fatalf("%v; the server stopped with: %v", err, s.Close())
	}
	defer res.Body.Close()
	status := new(serverv1.StatusResponse)
	require.NoError(s.tb, jsonpb.UnmarshalNext(json.NewDecoder(res.Body), status))
	return status
}

// WaitFor waits until the server's status meets a condition.
func (s *Server) WaitFor(condition func(*serverv1.StatusResponse) bool) {
	s.tb.Helper()
	for deadline := time.Now().Add(Patience); !condition(s.Status()); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.tb.Fatalf("gave up waiting, at the status %v", s.Status())
		}
	}
}

// WaitHeight waits until the archive is complete through a height, which takes the next header.
func (s *Server) WaitHeight(height int64) {
	s.tb.Helper()
	s.WaitFor(func(status *serverv1.StatusResponse) bool {
		return status.ArchiveHeight >= height && status.Problem == ""
	})
}
