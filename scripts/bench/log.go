package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

const (
	shortBacklog = 1000
	longBacklog  = 100_000
	forkDepth    = 1000

	logNamespace = "bench"
	logStream    = logNamespace + "/feed"
)

// logSuite measures what the log is for. Every reader is new, and has no source but a server.
func logSuite(ctx context.Context, r *report) error {
	return errors.Join(
		receiptAtAMillion(ctx, r),
		deepFork(ctx, r),
		withCells(ctx, oneValidator(), shortBacklog, func(short client.Config) error {
			return withCells(ctx, oneValidator(), longBacklog, func(long client.Config) error {
				return errors.Join(firstEntryGrowth(ctx, r, short, long), wholeCatchup(ctx, r, long))
			})
		}),
	)
}

// served calls use with the configuration of a reader, once a new server has all of the chain.
func (s *simulated) served(ctx context.Context, use func(client.Config) error) error {
	noHeaders := func(c *server.Config) { c.KeepHeaders = 0 } // fetching them would go on during the trials
	return withArchive(ctx, s.reader, s.Advance(1)-1, func(started *server.Server) error { return use(s.through(started)) }, noHeaders)
}

func (s *simulated) through(started *server.Server) client.Config {
	config := s.reader
	config.Nodes, config.Servers = nil, []string{started.URL()}
	return config
}

// withCells serves a chain whose one stream has so many cells.
func withCells(ctx context.Context, options simchain.Options, cells int, use func(client.Config) error) error {
	chain := newSimulatedWith(options)
	defer chain.close()
	for i := 0; i < cells && ctx.Err() == nil; i++ {
		chain.Publish(logStream, benchValue)
	}
	return chain.served(ctx, use)
}

// firstEntry calls arrived as soon as a new client has a stream's first entry.
func firstEntry(ctx context.Context, config client.Config, id string, arrived func()) error {
	reader, err := client.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer reader.Close()
	for entry, err := range reader.Since(ctx, client.Cursor{Stream: id}) {
		if arrived(); err != nil {
			return err
		}
		return expectCount("the first sequence", int(entry.Sequence), 1)
	}
	return errors.New("the stream ended without an entry")
}

// firstEntryTrial does without [timed], whose collection of the long chain's heap would take far longer than the trial.
func firstEntryTrial(ctx context.Context, config client.Config) trial {
	return func() (c cost, err error) {
		began := time.Now()
		err = firstEntry(ctx, config, logStream, func() { c.time = time.Since(began) })
		return c, err
	}
}

// trafficToFirstEntry returns the medians of several runs, since pages that are fetched ahead race the entry.
func trafficToFirstEntry(ctx context.Context, config client.Config, id string) (requests, bytes uint64, _ error) {
	var allRequests, allBytes []uint64
	for range 5 {
		if err := withMeter(config, false, func(config client.Config, m *meter) error {
			return firstEntry(ctx, config, id, func() {
				allRequests, allBytes = append(allRequests, m.requests.Load()), append(allBytes, m.bytes.Load())
			})
		}); err != nil {
			return 0, 0, err
		}
	}
	return median(allRequests), median(allBytes), nil
}

func firstEntryGrowth(ctx context.Context, r *report, short, long client.Config) error {
	costs, err := fastest(ctx, 30, firstEntryTrial(ctx, short), firstEntryTrial(ctx, long))
	if err != nil {
		return err
	}
	_, shortBytes, shortErr := trafficToFirstEntry(ctx, short, logStream)
	requests, longBytes, longErr := trafficToFirstEntry(ctx, long, logStream)
	if err := errors.Join(shortErr, longErr); err != nil {
		return err
	}
	r.add("log_first_bytes_growth_100x", ratio(longBytes, shortBytes), atMost(1.5))
	r.add("log_first_time_growth_100x", ratio(costs[1].time, costs[0].time), atMost(1.5))
	r.add("log_first_kib", float64(longBytes)/1024, noTarget)
	r.add("log_first_requests", float64(requests), noTarget)
	r.add("log_first_ms", costs[1].milliseconds(), noTarget)
	return nil
}

// wholeCatchup compares reading by paths with the same reader's walk, which is the first release's way.
func wholeCatchup(ctx context.Context, r *report, config client.Config) error {
	catchup := func(walking bool) trial {
		return func() (c cost, err error) {
			err = withMeter(config, walking, func(config client.Config, m *meter) (err error) {
				c, err = timed(func() error { return readAll(ctx, config, longBacklog, client.Cursor{Stream: logStream}) })
				if pages := m.pathPages.Load(); err == nil && walking != (pages == 0) {
					err = fmt.Errorf("a reader asked for %d pages with paths, with walking %t", pages, walking)
				}
				return err
			})
			return c, err
		}
	}
	costs, err := fastest(ctx, 5, catchup(false), catchup(true))
	if err == nil {
		r.add("log_catchup_over_walk", ratio(costs[0].time, costs[1].time), atMost(1))
		r.add("log_catchup_cell_us", ratio(costs[0].time, time.Microsecond)/longBacklog, noTarget)
	}
	return err
}

func deepFork(ctx context.Context, r *report) error {
	chain := newSimulated()
	defer chain.close()
	chain.Publish(logStream, benchValue)
	id, publisher := logStream, chain.Publisher(logNamespace)
	for depth := uint64(1); depth <= forkDepth; depth++ {
		var err error
		name := fmt.Sprint("fork", depth)
		chain.Commit(simchain.Block{Begin: func(ctx sdk.Context) { _, err = publisher.Fork(ctx, name, id, depth, []byte(benchValue)) }})
		if id = publisher.ID(name); err != nil {
			return err
		}
	}
	return chain.served(ctx, func(config client.Config) error {
		requests, bytes, err := trafficToFirstEntry(ctx, config, id)
		if err == nil {
			r.add("log_fork_requests", float64(requests), atMost(20))
			r.add("log_fork_kib", float64(bytes)/1024, noTarget)
		}
		return err
	})
}
