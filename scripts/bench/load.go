package main

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	loadRounds          = 3
	loadValueBytes      = 32
	loadStreamsPerBlock = 1000
	loadBroadcasts      = 20
	// chainPart runs in this process, so its cost is the time that passed and the bytes that were allocated.
	chainPart = "chain"
)

// loadJob gives the cost of each of its parts, by its name.
type loadJob func(ctx context.Context, c *loadedChain, size int) (map[string]cost, error)

var loadJobs = []struct {
	name string
	size int
	run  loadJob
}{
	{"streams", 100_000, manyStreams},
	{"entries", 1_000_000, manyEntries},
	{"subscribers", 10_000, manySubscribers},
}

// loadSuite runs each job at its size, at a tenth of that, and at size 1 to learn what
// merely starting costs. Servers and readers are processes of the real program.
func loadSuite(ctx context.Context, r *report) error {
	folder, err := os.MkdirTemp("", "vstream-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	program, err := buildVstreamd(ctx, folder)
	if err != nil {
		return err
	}
	for _, job := range loadJobs {
		runs := map[string][3][]cost{} // by part and size
		for round := range loadRounds {
			for i, size := range []int{1, job.size / 10, job.size} {
				costs, err := runLoadJob(ctx, program, filepath.Join(folder, fmt.Sprint(job.name, size, "-", round)), job.run, size)
				if err != nil {
					return fmt.Errorf("%d %s: %w", size, job.name, err)
				}
				for part, c := range costs {
					bySize := runs[part]
					bySize[i] = append(bySize[i], c)
					runs[part] = bySize
				}
			}
		}
		for _, part := range slices.Sorted(maps.Keys(runs)) {
			start, small, large := medianCost(runs[part][0]), medianCost(runs[part][1]), medianCost(runs[part][2])
			name := "load_" + job.name + "_" + part
			r.add(name+"_time_growth", ratio(large.time-start.time, max(small.time-start.time, 1)), atMost(12))
			r.add(name+"_memory_growth", ratio(max(large.bytes, start.bytes)-start.bytes, max(small.bytes, start.bytes+1)-start.bytes), atMost(12))
			r.add(name+"_seconds", large.time.Seconds(), noTarget)
			if part != chainPart {
				r.add(name+"_peak_mib", ratio(large.bytes, 1<<20), noTarget)
			}
		}
	}
	return nil
}

func runLoadJob(ctx context.Context, program, home string, job loadJob, size int) (costs map[string]cost, err error) {
	defer os.RemoveAll(home)
	err = withNetwork(ctx, localnet.Config{Home: home, BlockTime: 50 * time.Millisecond}, func(network *localnet.Network) (err error) {
		if err = cli.WriteTrustRoot(home, readerConfig(network).Trust); err == nil {
			costs, err = job(ctx, &loadedChain{network, program, home}, size)
		}
		return err
	})
	return costs, err
}

func manyStreams(ctx context.Context, c *loadedChain, size int) (map[string]cost, error) {
	owner := c.Address(localnet.Key)
	msgs := make([]sdk.Msg, size)
	for i := range msgs {
		msgs[i] = &types.MsgUpdateState{Owner: owner, Name: fmt.Sprint("stream", i), Values: [][]byte{make([]byte, loadValueBytes)}}
	}
	return c.publishAndFollow(ctx, size, slices.Collect(slices.Chunk(msgs, loadStreamsPerBlock)), map[string][]string{
		"subscriber": {"--prefix", owner + "/", "--server", c.serverURL()},
	})
}

func manyEntries(ctx context.Context, c *loadedChain, size int) (map[string]cost, error) {
	owner := c.Address(localnet.Key)
	var blocks [][]sdk.Msg
	for values := range slices.Chunk(slices.Repeat([][]byte{make([]byte, loadValueBytes)}, size), int(types.DefaultParams().MaxCellValues)) {
		blocks = append(blocks, []sdk.Msg{&types.MsgUpdateState{Owner: owner, Name: "long", Values: values}})
	}
	return c.publishAndFollow(ctx, size, blocks, map[string][]string{
		"node_reader":   {owner + "/long", "--node", c.RPC},
		"server_reader": {owner + "/long", "--server", c.serverURL()},
	})
}

// publishAndFollow commits one transaction a block, then starts a server, and then each follower.
func (c *loadedChain) publishAndFollow(ctx context.Context, entries int, blocks [][]sdk.Msg, followers map[string][]string) (costs map[string]cost, err error) {
	costs = map[string]cost{}
	var last int64
	costs[chainPart], err = timed(func() error {
		for _, msgs := range blocks {
			tx, err := c.Commit(ctx, localnet.Key, msgs...)
			if err != nil {
				return err
			}
			last = tx.Height
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	costs["server"], err = c.serve(ctx, last, func() (err error) {
		for name, args := range followers {
			if costs[name], err = c.follow(ctx, entries, args); err != nil {
				return fmt.Errorf("the %s: %w", name, err)
			}
		}
		return nil
	})
	return costs, err
}

// manySubscribers gives each subscriber a connection of its own, and all of them the same entries.
func manySubscribers(ctx context.Context, c *loadedChain, size int) (map[string]cost, error) {
	owner := c.Address(localnet.Key)
	server, err := c.serve(ctx, 1, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		subscribers, ctx := errgroup.WithContext(ctx)
		for range size {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.serverURL()+"/v1/subscribe?prefix="+owner, nil)
			if err != nil {
				return err
			}
			res, err := http.DefaultClient.Do(req) // the body ends with the context
			if err != nil {
				return err
			}
			subscribers.Go(func() error { return awaitLines(bufio.NewScanner(res.Body), "event: entry", loadBroadcasts) })
		}
		for range loadBroadcasts {
			if _, err := c.Commit(ctx, localnet.Key, &types.MsgUpdateState{Owner: owner, Name: "news", Values: [][]byte{make([]byte, loadValueBytes)}}); err != nil {
				return err
			}
		}
		return subscribers.Wait()
	})
	return map[string]cost{"server": server}, err
}

func awaitLines(lines *bufio.Scanner, prefix string, want int) error {
	count := 0
	for count < want && lines.Scan() {
		if strings.HasPrefix(lines.Text(), prefix) {
			count++
		}
	}
	return expectCount("entries", count, want)
}
