package main

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	cmttypes "github.com/cometbft/cometbft/types"
	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

const (
	pipelineValues     = 50_000 // for each publisher
	pipelineValueBytes = 100
	delayBlocks        = 300
	delayBlockTime     = 100 * time.Millisecond
)

var pipelineKeys = []string{"first", "second", "third", "fourth"}

// pipelineSuite measures the whole way, from a signed transaction to a verified entry.
func pipelineSuite(ctx context.Context, r *report) error {
	return errors.Join(
		withNetwork(ctx, localnet.Config{BlockTime: 100 * time.Millisecond, Keys: pipelineKeys}, func(network *localnet.Network) error {
			one, err := valuesPerSecond(ctx, network, "alone", pipelineKeys[:1])
			if err != nil {
				return err
			}
			four, err := valuesPerSecond(ctx, network, "together", pipelineKeys)
			if err == nil {
				r.add("pipeline_one_stream_values_per_second", one, noTarget)
				r.add("pipeline_four_streams_values_per_second", four, noTarget)
			}
			return err
		}),
		withNetwork(ctx, localnet.Config{Ticker: true, BlockTime: delayBlockTime}, func(network *localnet.Network) error {
			return withArchive(ctx, readerConfig(network, network.RPC), 1, func(s *server.Server) error {
				height, err := network.Height(ctx)
				if err != nil {
					return err
				}
				return deliveryDelays(ctx, r, "pipeline", ticker.Stream, height, readerConfig(network, network.RPC), throughServer(network, s))
			})
		}),
	)
}

// valuesPerSecond has each key publish a stream as fast as it can, while a follower verifies it.
func valuesPerSecond(ctx context.Context, network *localnet.Network, name string, keys []string) (float64, error) {
	values := slices.Repeat([][]byte{make([]byte, pipelineValueBytes)}, pipelineValues)
	c, err := timed(func() error {
		group, ctx := errgroup.WithContext(ctx)
		for _, key := range keys {
			group.Go(func() error { return publishValues(ctx, network, key, name, values) })
			group.Go(func() error {
				return readAll(ctx, readerConfig(network, network.RPC), len(values), client.Cursor{Stream: network.Address(key) + "/" + name})
			})
		}
		return group.Wait()
	})
	return float64(len(keys)*len(values)) / c.time.Seconds(), err
}

func publishValues(ctx context.Context, network *localnet.Network, key, name string, values [][]byte) error {
	signer, err := publish.FromKeyring(network.Keyring, key)
	if err != nil {
		return err
	}
	publisher, err := publish.Dial(ctx, publish.Config{Node: network.RPC, Signer: signer})
	if err != nil {
		return err
	}
	defer publisher.Close()
	stream, err := publisher.Open(ctx, name)
	if err == nil {
		_, err = stream.UpdateState(ctx, values...)
	}
	return err
}

// arrivals notes when each height was first heard of.
type arrivals map[int64]time.Time

// deliveryDelays measures, for each block after a height, the time from the node's announcement
// of the next block, whose header is the first that can prove it, to its verified entry.
func deliveryDelays(ctx context.Context, r *report, suite, id string, height int64, fromNode, fromServer client.Config) error {
	first := height + 20 // by when all have connected
	last := first + delayBlocks - 1
	ofNode, err := client.Dial(ctx, fromNode)
	if err != nil {
		return err
	}
	defer ofNode.Close()
	ofServer, err := client.Dial(ctx, fromServer)
	if err != nil {
		return err
	}
	defer ofServer.Close()
	subscriber, err := client.Dial(ctx, fromServer) // so that it verifies its own headers
	if err != nil {
		return err
	}
	defer subscriber.Close()

	start, entryHeight := client.Cursor{Stream: id}, func(e client.Entry) int64 { return e.Height }
	matches := subscriber.Subscribe(ctx, []filter.Filter{{Streams: []string{id}}})
	var (
		commits, node, archive, subscription arrivals
		errs                                 [4]error
		readers                              sync.WaitGroup
	)
	readers.Go(func() {
		commits, errs[0] = noteArrivals(commitHeights(ctx, fromNode.Nodes[0]), last+1, func(h int64) int64 { return h })
	})
	readers.Go(func() { node, errs[1] = noteArrivals(ofNode.Since(ctx, start), last, entryHeight) })
	readers.Go(func() { archive, errs[2] = noteArrivals(ofServer.Since(ctx, start), last, entryHeight) })
	readers.Go(func() {
		subscription, errs[3] = noteArrivals(matches, last, func(m client.Match) int64 { return m.Height })
	})
	readers.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	for _, heard := range []arrivals{commits, node, archive, subscription} {
		if heard[first].IsZero() {
			return errors.New("a reader connected too late")
		}
	}

	for i, heard := range []arrivals{node, archive, subscription} {
		var delays []time.Duration
		for h := first; h <= last; h++ {
			delays = append(delays, heard[h].Sub(commits[h+1]))
		}
		slices.Sort(delays)
		r.add(suite+"_"+readingPaths[i]+"_delay_ms", ratio(median(delays), time.Millisecond), noTarget)
		r.add(suite+"_"+readingPaths[i]+"_delay_p99_ms", ratio(delays[len(delays)*99/100], time.Millisecond), noTarget)
	}
	return nil
}

func noteArrivals[T any](items iter.Seq2[T, error], last int64, heightOf func(T) int64) (arrivals, error) {
	heard := arrivals{}
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		if heard[heightOf(item)] = time.Now(); heightOf(item) >= last {
			break
		}
	}
	return heard, nil
}

// commitHeights yields each height as the node announces its commit.
func commitHeights(ctx context.Context, url string) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		node, err := rpchttp.New(url, "/websocket")
		if err == nil {
			err = node.Start()
		}
		if err != nil {
			yield(0, err)
			return
		}
		defer node.Stop() //nolint:errcheck // it fails only if stopped already
		events, err := node.Subscribe(ctx, "bench", cmttypes.EventQueryNewBlockHeader.String(), delayBlocks)
		for ; err == nil; err = ctx.Err() {
			select {
			case event := <-events:
				if !yield(event.Data.(cmttypes.EventDataNewBlockHeader).Header.Height, nil) {
					return
				}
			case <-ctx.Done():
			}
		}
		yield(0, err)
	}
}
