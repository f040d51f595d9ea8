package listeners_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

// BenchmarkIngest commits blocks that each change 100 streams, beside listeners that match
// none of them. scripts/bench runs it. It is here because reading a node, the only public
// way to add live blocks, would hide what the listeners cost.
func BenchmarkIngest(b *testing.B) {
	b.Run("alone", func(b *testing.B) { benchmarkIngest(b, 0, 0) })
	b.Run("idle", func(b *testing.B) { benchmarkIngest(b, 1000, 0) })
	b.Run("subscribed", func(b *testing.B) { benchmarkIngest(b, 1000, 1) })
}

func benchmarkIngest(b *testing.B, idle, subscribersEach int) {
	a, err := archive.Open(b.Context(), dbtest.SQLite(b), slog.Default())
	require.NoError(b, err)
	defer a.Close()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(b.Context())
	engine := listeners.New(a, listeners.Config{Logger: slog.Default()})
	running.Go(func() { engine.Run(ctx) })
	web := httptest.NewServer(listenerrpc.NewHandler(ctx, engine, listenerrpc.Config{Tokens: access.NewKeeper(a, token), MaxConnections: 1024}))
	defer web.Close()
	defer cancel()
	c, err := listener.New(listener.Config{Servers: []string{web.URL}, Token: token})
	require.NoError(b, err)
	awaitAll := func(condition func(listener.Status) bool) {
		require.Eventually(b, func() bool {
			for info, err := range c.List(ctx) {
				if err != nil || !condition(info.Status) {
					return false
				}
			}
			return true
		}, patience, 200*time.Millisecond)
	}

	for i := range idle {
		name := fmt.Sprint("idle", i)
		_, err := c.Create(ctx, listener.Definition{Name: name, Filters: prefix(name + "/")})
		require.NoError(b, err)
		for range subscribersEach {
			running.Go(func() {
				for _, err := range c.Consume(ctx, name) {
					if ctx.Err() == nil {
						b.Errorf("%s got a batch, or ended: %v", name, err)
					}
				}
			})
		}
	}
	awaitAll(func(status listener.Status) bool { return status.Subscribers == subscribersEach })
	h, busy, blocks := new(history), flush{}, make([]*archive.Block, b.N)
	for i := range 100 {
		busy[fmt.Sprint("busy/", i)] = []string{strings.Repeat("v", 100)}
	}
	for i := range blocks {
		blocks[i] = h.Block(busy)
	}
	runtime.GC()
	b.ResetTimer()
	for _, block := range blocks {
		require.NoError(b, a.Update(ctx, func(tx *archive.Tx) error { return tx.AddBlocks(block) }))
	}
	b.StopTimer()
	awaitAll(func(status listener.Status) bool { return status.Checkpoint == h.Height })
}
