package server_test

import (
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// homeFor returns a home whose server.toml, saved as on Windows, names a node and free ports.
func homeFor(t *testing.T, chain *simchain.Chain) clitest.CLI {
	home, reader := clitest.New(t), servertest.OnSim(chain, chain.Node())
	require.NoError(t, cli.WriteTrustRoot(home.Home, reader.Trust))
	settings := "\uFEFFnode = ['" + reader.Nodes[0] + "']\r\nhttp-address = '127.0.0.1:0'\r\ngrpc-address = '127.0.0.1:0'\r\n"
	require.NoError(t, os.WriteFile(filepath.Join(home.Home, "config", "server.toml"), []byte(settings), 0o600))
	return home
}

func TestServeResumesAfterAKill(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	home, random := homeFor(t, chain), rand.New(rand.NewPCG(4, 4))
	var height int64
	var process *clitest.Process
	for round := range 4 {
		if process != nil {
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond) // any moment will do
			process.Signal(t, syscall.SIGKILL)
			process.Wait(t)
		}
		_, height = publishRange(chain, "oracle/price", 50*round+1, 50*round+50)
		process = home.Start(t, "serve")
		process.WaitFor(t, "listening on")
	}
	a := openArchive(t, filepath.Join(home.Home, "archive", "archive.db"))
	require.Eventually(t, func() bool { return a.State().Height >= height }, servertest.Patience, 10*time.Millisecond)
	require.Contains(t, home.Output(t, "archive", "verify", "-o", "text"), "verified 400 cells of 2 streams, 200 blocks and 397 hashes of the log")
	require.Regexp(t, `"journal_sequence":200,.*"missing":\[\]`, home.Output(t, "archive", "status"))
	export, copied := filepath.Join(t.TempDir(), "history.bin"), "--db="+dbtest.SQLite(t)
	require.JSONEq(t, `{"blocks": 200, "cells": 200}`, home.Output(t, "archive", "export", export))
	require.Contains(t, home.Run(t, "archive", "export", export).Stderr, "exists")
	require.Equal(t, 1, home.Run(t, "archive", "import", export+".absent", copied).Status)
	require.Contains(t, home.Run(t, "archive", "status", copied).Stderr, "there is no archive")
	home.Output(t, "archive", "import", export, copied)
	require.Contains(t, home.Output(t, "archive", "verify", copied), `"blocks":200,"cells":400`)
	words := strings.Fields(process.Stdout())
	url, grpcAddress := strings.TrimSuffix(words[2], ","), words[len(words)-1]
	require.Len(t, strings.Split(home.Output(t, "history", "oracle/price", "--server", url), "\n"), 200)

	// Neither followers nor connections that say nothing keep it from stopping.
	home.Start(t, "follow", "--prefix", "oracle/", "--server", url).WaitFor(t, `"sequence":200`)
	home.Start(t, "follow", "oracle/price", "--server", url).WaitFor(t, `"sequence":200`)
	for _, address := range []string{strings.TrimPrefix(url, "http://"), grpcAddress} {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		defer conn.Close()
	}
	require.Zero(t, process.Stop(t).Status)
}

func TestServersShareOnePostgreSQL(t *testing.T) {
	t.Parallel()
	postgres, chain := dbtest.StartPostgres(t), simchain.New(t, simchain.Options{})
	db := postgres.NewDatabase(t)
	values, height := publishRange(chain, "oracle/price", 1, 5)
	first := homeFor(t, chain).Start(t, "serve", "--db", db, "--log_format", "json", "--log_level", "p2p:error,*:info")
	first.WaitFor(t, `"msg":"ingesting"`)
	second := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db))
	second.WaitHeight(height)

	first.Signal(t, syscall.SIGKILL)
	more, height := publishRange(chain, "oracle/price", 6, 10)
	second.WaitHeight(height)
	require.True(t, second.Status().Ingesting)

	postgres.Stop()
	last, height := publishRange(chain, "oracle/price", 11, 15)
	second.WaitFor(func(status *serverv1.StatusResponse) bool { return status.Problem != "" })
	postgres.Start()
	second.WaitHeight(height)
	requireHistory(t, second.Dial(), "oracle/price", append(append(values, more...), last...)...)

	testALeaseFailureIsLogged(t, chain, postgres.NewDatabase(t))
}
