package listeners_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

// testKillsWithWindows kills each of so many servers on one archive, again and again, while three
// consumers share four partitions and send their acks ahead.
func testKillsWithWindows(t *testing.T, db string, count int) {
	random := rand.New(rand.NewPCG(*faultSeed, 1))
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(3)
	var servers []*serveProcess
	for range count {
		servers = append(servers, startServe(t, chain, db))
	}
	_, err := servers[0].Create(t.Context(), listener.Definition{
		Name: "l", Filters: prefix("a/"), Options: listener.Options{BatchSize: 3, Window: 4, Partitions: 4, RetryDelay: quickly},
	})
	require.NoError(t, err)

	var (
		mutex     sync.Mutex
		shared    = newLedger()
		answered  atomic.Int64
		consuming sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(t.Context())
	defer consuming.Wait()
	defer cancel()
	for i := range 3 {
		consuming.Go(func() {
			for batch, err := range servers[i%count].Consume(ctx, "l") {
				if err != nil {
					assert.ErrorIs(t, err, context.Canceled)
					return
				}
				mutex.Lock()
				for _, entry := range batch.Entries {
					shared.receive(t, entry)
				}
				mutex.Unlock()
				outcome := batch.AckAsync()
				consuming.Go(func() {
					if <-outcome == nil {
						mutex.Lock()
						defer mutex.Unlock()
						for _, entry := range batch.Entries {
							shared.acknowledged[entry.Stream] = max(shared.acknowledged[entry.Stream], entry.Sequence)
						}
						answered.Add(1)
					}
				})
				time.Sleep(time.Millisecond) // the handler, which makes a backlog last
			}
		})
	}

	published := map[string]uint64{}
	for round := range 4 * *faultRounds {
		before := answered.Load()
		for range 12 {
			id, values := fmt.Sprint("a/", random.IntN(12)), make([]string, 1+random.IntN(150))
			for i := range values {
				published[id]++
				values[i] = fmt.Sprint(id, published[id])
			}
			chain.Publish(id, values[0], values[1:]...)
		}
		chain.Advance(1)
		require.Eventually(t, func() bool { return answered.Load() > before+10 }, patience, time.Millisecond)
		victim := servers[round%count]
		kill(t, victim.process)
		victim.run(t)
	}
	awaitStatus(t, servers[0].Client, func(status listener.Status) bool { return status.Checkpoint >= chain.Height()-1 })
	cancel()
	consuming.Wait()
	require.Equal(t, published, shared.seen)
}
