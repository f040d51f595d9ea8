package soak

import (
	"context"
	"io"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

// TestNothingOutlivesItsReader abandons each kind of read in each way, and counts
// goroutines and descriptors in this process and in the server's.
func TestNothingOutlivesItsReader(t *testing.T) {
	const rounds = 12
	dev := clitest.StartDev(t, "--no-server")
	server := startServer(t, dev.CLI, dev)
	config, err := cli.HomeConfig(dev.Home)
	require.NoError(t, err)
	token, err := os.ReadFile(filepath.Join(dev.Home, "config", "server-token"))
	require.NoError(t, err)
	filters := []filter.Filter{{Streams: []string{ticker.Stream}}}

	readAll := func(round int) {
		config.Nodes, config.Servers = []string{dev.RPC}, nil
		if round%2 == 1 {
			config.Nodes, config.Servers = nil, []string{server}
		}
		reader, err := client.Dial(t.Context(), config)
		require.NoError(t, err)
		defer reader.Close()
		cancels := round%4 < 2
		abandon(t, cancels, func(ctx context.Context) iter.Seq2[client.Entry, error] { return reader.Updates(ctx, ticker.Stream) })
		abandon(t, cancels, func(ctx context.Context) iter.Seq2[client.Entry, error] { return reader.History(ctx, ticker.Stream) })
		abandon(t, cancels, func(ctx context.Context) iter.Seq2[client.Entry, error] {
			return reader.Since(ctx, client.Cursor{Stream: ticker.Stream})
		})
		if config.Servers == nil {
			return
		}
		abandon(t, cancels, func(ctx context.Context) iter.Seq2[client.Match, error] {
			return reader.Subscribe(ctx, filters, client.StartAt(2))
		})
		transport := new(http.Transport)
		defer transport.CloseIdleConnections()
		listeners, err := listener.New(listener.Config{Servers: config.Servers, Token: string(token), HTTPClient: &http.Client{Transport: transport}})
		require.NoError(t, err)
		name := "round" + strconv.Itoa(round)
		_, err = listeners.Create(t.Context(), listener.Definition{Name: name, Filters: filters})
		require.NoError(t, err)
		abandon(t, cancels, func(ctx context.Context) iter.Seq2[*listener.Batch, error] { return listeners.Consume(ctx, name) })
		_, err = listeners.Delete(t.Context(), name)
		require.NoError(t, err)
	}

	ours, theirs := openDescriptors(t), serverUsage(t, server)
	present := goleak.IgnoreCurrent()
	readAll(0)
	readAll(1)
	warm := serverUsage(t, server) // its pools have grown, and the readers may not have left yet
	for round := range 2 * rounds {
		readAll(round)
	}
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.LessOrEqual(t, openDescriptors(t), ours)
		for name, count := range serverUsage(t, server) {
			assert.Less(t, count, max(theirs[name], warm[name])+rounds, "the server's %s grew with its readers", name)
		}
	}, time.Minute, 100*time.Millisecond)
	goleak.VerifyNone(t, present)
}

// abandon leaves a read after its first item, by breaking out of the loop or by canceling.
func abandon[T any](t *testing.T, cancels bool, read func(context.Context) iter.Seq2[T, error]) {
	ctx, cancel := context.WithCancel(context.Background())
	if cancels {
		defer cancel()
	} else {
		t.Cleanup(cancel) // too late to do the read's cleaning up
	}
	for _, err := range read(ctx) {
		if ctx.Err() == nil {
			require.NoError(t, err)
		}
		if !cancels {
			break
		}
		cancel()
	}
}

func openDescriptors(t require.TestingT) int {
	open, err := os.ReadDir("/dev/fd")
	require.NoError(t, err)
	return len(open)
}

var usageMetrics = regexp.MustCompile(`(?m)^(go_goroutines|process_open_fds) (\d+)$`)

func serverUsage(t require.TestingT, server string) map[string]int {
	res, err := oneShot.Get(server + "/metrics")
	require.NoError(t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	usage := map[string]int{}
	for _, match := range usageMetrics.FindAllStringSubmatch(string(text), -1) {
		usage[match[1]], _ = strconv.Atoi(match[2])
	}
	require.Len(t, usage, 2)
	return usage
}
