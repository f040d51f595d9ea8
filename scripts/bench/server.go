package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cosmos/gogoproto/jsonpb"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	busyBlocks     = 200
	busyStreams    = 100
	manyFollowers  = 1000
	followedBlocks = 10
)

func archiveSuite(ctx context.Context, r *report) error {
	return errors.Join(
		ingestRate(ctx, r),
		withNetwork(ctx, localnet.Config{Ticker: true, BlockTime: time.Second}, func(network *localnet.Network) error { return nodeCallsGrowth(ctx, r, network) }),
	)
}

// withArchive calls use with a new server, once its archive is complete through a height.
func withArchive(ctx context.Context, reader client.Config, height int64, use func(*server.Server) error, edits ...func(*server.Config)) error {
	return withServer(ctx, reader, func(s *server.Server) error {
		status, err := awaitArchive(ctx, s.URL(), height)
		if err == nil {
			err = expectCount("missing entries and gaps", int(status.MissingEntries+status.Gaps), 0)
		}
		if err == nil {
			err = use(s)
		}
		return err
	}, edits...)
}

func withServer(ctx context.Context, reader client.Config, use func(*server.Server) error, edits ...func(*server.Config)) error {
	home, err := os.MkdirTemp("", "vstream-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	config := server.DefaultConfig(home)
	config.Reader, config.HTTPAddress, config.GRPCAddress, config.Logger = reader, "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	for _, edit := range edits {
		edit(&config)
	}
	s, err := server.Start(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.Close())
}

// awaitArchive returns a server's status once its archive is complete through a height.
func awaitArchive(ctx context.Context, url string, height int64) (status serverv1.StatusResponse, err error) {
	for ; err == nil && status.ArchiveHeight < height; time.Sleep(10 * time.Millisecond) {
		err = errors.Join(ctx.Err(), archiveStatus(url, &status))
	}
	return status, err
}

func archiveStatus(url string, status *serverv1.StatusResponse) error {
	res, err := http.Get(url + "/v1/status")
	if err != nil {
		return err
	}
	defer res.Body.Close()
	return jsonpb.Unmarshal(res.Body, status)
}

func throughServer(network *localnet.Network, s *server.Server) client.Config {
	config := readerConfig(network)
	config.Servers = []string{s.URL()}
	return config
}

func catchupThroughServer(ctx context.Context, r *report, network *localnet.Network) error {
	return withArchive(ctx, readerConfig(network, network.RPC), backlogCells, func(s *server.Server) error {
		costs, err := fastest(ctx, 5, sinceTrial(ctx, throughServer(network, s)), unverifiedTrial(ctx, network.RPC, backlogCells))
		if err == nil {
			r.add("catchup_server_speedup", ratio(costs[1].time, costs[0].time), atLeast(10))
			r.add("catchup_server_cell_us", ratio(costs[0].time/backlogCells, time.Microsecond), noTarget)
		}
		return err
	})
}

// ingestRate lets a chain make busy blocks as fast as it can, and then a new server ingest them.
func ingestRate(ctx context.Context, r *report) error {
	home, err := os.MkdirTemp("", "vstream-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	var making time.Duration
	var last int64
	err = withNetwork(ctx, localnet.Config{Home: home, BlockTime: time.Millisecond}, func(network *localnet.Network) (err error) {
		making, last, err = makeBusyBlocks(ctx, network)
		return err
	})
	if err != nil {
		return err
	}
	return withNetwork(ctx, localnet.Config{Home: home, BlockTime: time.Second}, func(network *localnet.Network) error {
		costs, err := fastest(ctx, 3, func() (c cost, err error) {
			began := time.Now()
			err = withArchive(ctx, readerConfig(network, network.RPC), last, func(*server.Server) error {
				c.time = time.Since(began)
				return nil
			})
			return c, err
		})
		if err == nil {
			r.add("ingest_over_chain", ratio(making, costs[0].time), atLeast(1))
			r.add("ingest_blocks_per_second", busyBlocks/costs[0].time.Seconds(), noTarget)
			r.add("ingest_chain_blocks_per_second", busyBlocks/making.Seconds(), noTarget)
		}
		return err
	})
}

// makeBusyBlocks returns the time that the chain spent on the busy blocks, and the last one's
// height. Empty blocks in between and the signing of transactions are not counted.
func makeBusyBlocks(ctx context.Context, network *localnet.Network) (spent time.Duration, last int64, err error) {
	msgs := make([]sdk.Msg, busyStreams)
	for i := range msgs {
		msgs[i] = &types.MsgUpdateState{Owner: network.Address(localnet.Key), Name: fmt.Sprint("busy", i), Values: [][]byte{make([]byte, 100)}}
	}
	heights := make([]int64, busyBlocks)
	for i := range heights {
		hash, err := network.Broadcast(ctx, localnet.Key, 10_000_000, msgs...)
		if err != nil {
			return 0, 0, err
		}
		tx, err := network.WaitTx(ctx, hash)
		if err != nil {
			return 0, 0, err
		}
		heights[i], last = tx.Height, tx.Height
	}
	node, err := network.Nodes[0].Client()
	if err == nil {
		err = network.WaitBlocks(ctx, 3)
	}
	if err != nil {
		return 0, 0, err
	}
	// A header's time is that of the votes for the block before. So from H+1 to H+2 the chain
	// executes and commits block H, and agrees on the next.
	for _, height := range heights {
		headers, err := node.BlockchainInfo(ctx, height+1, height+2)
		if err != nil {
			return 0, 0, err
		}
		spent += headers.BlockMetas[0].Header.Time.Sub(headers.BlockMetas[1].Header.Time)
	}
	return spent, last, nil
}

func nodeCallsGrowth(ctx context.Context, r *report, network *localnet.Network) error {
	counter, err := faultproxy.Listen(0, network.RPC)
	if err != nil {
		return err
	}
	defer counter.Close()
	return withArchive(ctx, readerConfig(network, counter.URL()), 1, func(s *server.Server) error {
		one, err := callsWhileFollowing(ctx, throughServer(network, s), counter, 1)
		if err != nil {
			return err
		}
		many, err := callsWhileFollowing(ctx, throughServer(network, s), counter, manyFollowers)
		if err == nil {
			r.add("fanout_node_calls_growth", many/one, atMost(1.2))
			r.add("fanout_node_calls_per_block", many, noTarget)
		}
		return err
	})
}

// callsWhileFollowing returns the node's calls for each block, while so many separate
// clients verify every entry of the ticker.
func callsWhileFollowing(ctx context.Context, config client.Config, counter *faultproxy.Proxy, followers int) (float64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer fail(nil)
	reached := make([]atomic.Int64, followers)
	for i := range reached {
		reader, err := client.Dial(ctx, config)
		if err != nil {
			return 0, err
		}
		running.Go(func() {
			defer reader.Close()
			for entry, err := range reader.Since(ctx, client.Cursor{Stream: ticker.Stream}) {
				if reached[i].Store(entry.Height); err != nil {
					fail(err)
				}
			}
		})
	}
	// waitForAll returns the height of the slowest follower, once that is above the given one.
	waitForAll := func(above int64) (slowest int64) {
		for ; slowest <= above && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			slowest = reached[0].Load()
			for i := range reached {
				slowest = min(slowest, reached[i].Load())
			}
		}
		return slowest
	}
	first := waitForAll(waitForAll(0) + 1)
	counter.ResetCounts()
	last := waitForAll(first + followedBlocks - 1)
	calls := 0
	for name, count := range counter.Counts().Calls {
		if !strings.HasPrefix(name, "/") { // queries are counted by path as well
			calls += count
		}
	}
	return float64(calls) / float64(last-first), context.Cause(ctx)
}
