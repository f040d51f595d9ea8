package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

const (
	parallelStreams = 200
	parallelBlocks  = 50
	handlerTime     = 50 * time.Millisecond
)

// parallelConsumers compares one consumer with four on as many partitions, where handling a batch is slow.
func parallelConsumers(ctx context.Context, r *report, dir string) (err error) {
	chain := newSimulated()
	defer chain.close()
	for range parallelBlocks {
		chain.Block(func(block sdk.Context) {
			for i := range parallelStreams {
				_, refusal := chain.Publisher("bench").UpdateState(block, fmt.Sprint("market/", i), []byte(benchValue))
				err = errors.Join(err, refusal)
			}
		})
	}
	if err != nil {
		return err
	}
	return withListeners(ctx, dir, chain, func(c *listener.Client) error {
		by := func(consumers int) trial {
			return func() (cost, error) {
				return timeListener(ctx, c, listener.Options{Partitions: consumers}, func() error { return consumeSlowly(ctx, c, consumers) })
			}
		}
		costs, err := fastest(ctx, 2, by(1), by(4))
		if err == nil {
			r.add("listener_four_consumers_over_one", ratio(costs[0].time, costs[1].time), atLeast(3.2))
		}
		return err
	})
}

// consumeSlowly returns once the consumers have acknowledged every entry, each in its stream's order.
func consumeSlowly(ctx context.Context, c *listener.Client, consumers int) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var running sync.WaitGroup
	var sequences sync.Map
	var acknowledged atomic.Int64
	for range consumers {
		running.Go(func() {
			for batch, err := range c.Consume(ctx, benchListener) {
				if err != nil {
					stop(err)
					return
				}
				for _, entry := range batch.Entries {
					if last, _ := sequences.Swap(entry.Stream, entry.Sequence); entry.Sequence > 1 && last != entry.Sequence-1 {
						stop(fmt.Errorf("sequence %d of %s came after %v", entry.Sequence, entry.Stream, last))
					}
				}
				time.Sleep(handlerTime)
				if err := batch.Ack(ctx); err != nil || acknowledged.Add(int64(len(batch.Entries))) == parallelStreams*parallelBlocks {
					stop(err)
				}
			}
		})
	}
	running.Wait()
	if acknowledged.Load() != parallelStreams*parallelBlocks {
		return context.Cause(ctx)
	}
	return nil
}
