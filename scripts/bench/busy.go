package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
)

const (
	crowdStreams = 2000
	crowdBlocks  = 10
	crowdBlock   = time.Second
	crowdPrefix  = logNamespace + "/"
)

// readingPaths are the ways to follow a stream: from a node, from a server, and by a proved subscription.
var readingPaths = [3]string{"node", "server", "subscription"}

// busySuite measures what a reader pays on a chain where many streams change in every block.
func busySuite(ctx context.Context, r *report) error {
	return errors.Join(oneAmongMany(ctx, r), followAll(ctx, r), completeList(ctx, r), manyBacklogs(ctx, r))
}

func crowdID(i int) string { return fmt.Sprintf("%s%04d", crowdPrefix, i) }

// publishToAll makes a block that gives each of so many streams the values.
func (s *simulated) publishToAll(streams int, values ...[]byte) {
	s.Block(func(ctx sdk.Context) {
		for i := range streams {
			for _, value := range values {
				if _, err := s.Publisher(logNamespace).UpdateState(ctx, strings.TrimPrefix(crowdID(i), crowdPrefix), value); err != nil {
					panic(err) // the name and the value are valid
				}
			}
		}
	})
}

// withCrowd serves a chain on which so many streams have one value each.
func withCrowd(ctx context.Context, options simchain.Options, streams int, use func(chain *simulated, server client.Config) error) error {
	chain := newSimulatedWith(options)
	defer chain.close()
	chain.publishToAll(streams, []byte(benchValue))
	return chain.served(ctx, func(server client.Config) error { return use(chain, server) })
}

// audience counts what its followers are given.
type audience struct {
	ctx       context.Context
	fail      context.CancelCauseFunc
	running   sync.WaitGroup
	followers int64
	delivered atomic.Int64
}

func newAudience(ctx context.Context) *audience {
	a := new(audience)
	a.ctx, a.fail = context.WithCancelCause(ctx)
	return a
}

func (a *audience) close() {
	a.fail(nil)
	a.running.Wait()
}

func listenTo[T any](a *audience, items iter.Seq2[T, error]) {
	a.followers++
	a.running.Go(func() {
		for _, err := range items {
			if a.delivered.Add(1); err != nil {
				a.fail(err)
			}
		}
	})
}

// await returns once the followers have had so many entries each.
func (a *audience) await(entries int64) error {
	for a.delivered.Load() < entries*a.followers && a.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return context.Cause(a.ctx)
}

// keepBusy changes every stream once a second, for crowdBlocks after the followers have settled,
// which it announces. It returns the longest time from a header to the last entry that this proves.
func (a *audience) keepBusy(chain *simulated, streams int, settled func()) (slowest time.Duration, err error) {
	const settling = 2
	err = a.await(1)
	for block := int64(1); block <= settling+crowdBlocks && err == nil; block++ {
		next := time.Now().Add(crowdBlock)
		if block == settling+1 {
			slowest = 0
			settled()
		}
		chain.publishToAll(streams, []byte(benchValue))
		proved := time.Now()
		err = a.await(block)
		slowest = max(slowest, time.Since(proved))
		time.Sleep(time.Until(next))
	}
	return slowest, err
}

func oneAmongMany(ctx context.Context, r *report) error {
	few, err := bytesForOne(ctx, oneValidator(), crowdStreams/10)
	if err != nil {
		return err
	}
	many, err := bytesForOne(ctx, oneValidator(), crowdStreams)
	for i, path := range readingPaths {
		if err == nil {
			r.add("busy_"+path+"_kb_per_block", ratio(many[i], 1000*crowdBlocks), atMost(10))
			r.add("busy_"+path+"_growth_10x", ratio(many[i], few[i]), atMost(1.5))
		}
	}
	return err
}

// bytesForOne returns the traffic of following one stream on each of the readingPaths.
func bytesForOne(ctx context.Context, options simchain.Options, streams int) (bytes [3]uint64, err error) {
	err = withCrowd(ctx, options, streams, func(chain *simulated, server client.Config) error {
		a, id := newAudience(ctx), crowdID(streams/3)
		defer a.close()
		var meters [3]*meter
		for i, config := range []client.Config{chain.reader, server, server} {
			meters[i] = startMeter(&config)
			defer meters[i].close()
			reader, err := client.Dial(ctx, config)
			if err != nil {
				return err
			}
			defer reader.Close()
			if i < 2 {
				listenTo(a, reader.Since(a.ctx, client.Cursor{Stream: id}))
			} else {
				listenTo(a, reader.Subscribe(a.ctx, []filter.Filter{{Streams: []string{id}}}, client.StartAt(1)))
			}
		}
		_, err := a.keepBusy(chain, streams, func() {
			for _, m := range meters {
				m.reset()
			}
		})
		for i, m := range meters {
			bytes[i] = m.wire.Load()
		}
		return err
	})
	return bytes, err
}

func followAll(ctx context.Context, r *report) error {
	return withCrowd(ctx, oneValidator(), crowdStreams, func(chain *simulated, server client.Config) error {
		return withMeteredReader(ctx, server, func(reader *client.Client, m *meter) error {
			a := newAudience(ctx)
			defer a.close()
			for i := range crowdStreams {
				listenTo(a, reader.Since(a.ctx, client.Cursor{Stream: crowdID(i)}))
			}
			slowest, err := a.keepBusy(chain, crowdStreams, m.reset)
			if err == nil {
				r.add("busy_all_requests_per_block", ratio(m.requests.Load(), crowdBlocks), atMost(30))
				r.add("busy_all_connections", float64(m.connections()), atMost(16))
				r.add("busy_all_delay_over_block", ratio(slowest, crowdBlock), atMost(1))
			}
			return err
		})
	})
}

func withMeteredReader(ctx context.Context, config client.Config, use func(*client.Client, *meter) error) error {
	m := startMeter(&config)
	defer m.close()
	reader, err := client.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer reader.Close()
	return use(reader, m)
}
