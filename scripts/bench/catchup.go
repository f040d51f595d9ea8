package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	cmtdb "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/cometbft/cometbft/light"
	"github.com/cometbft/cometbft/light/provider"
	lighthttp "github.com/cometbft/cometbft/light/provider/http"
	lightdb "github.com/cometbft/cometbft/light/store/db"
	rpcclient "github.com/cometbft/cometbft/rpc/client"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"golang.org/x/sync/errgroup"

	"cosmossdk.io/store/rootmulti"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	backlogCells = 10_000
	provedSample = 300
	storePath    = "/store/" + types.StoreKey + "/key"
)

func catchupSuite(ctx context.Context, r *report) error {
	return errors.Join(
		withBacklog(ctx, func(network *localnet.Network) error {
			return errors.Join(catchupSpeed(ctx, r, network), catchupThroughServer(ctx, r, network))
		}),
		withNetwork(ctx, localnet.Config{BlockTime: 10 * time.Millisecond}, func(network *localnet.Network) error { return catchupMemory(ctx, r, network) }),
		withNetwork(ctx, localnet.Config{Ticker: true, BlockTime: time.Second}, func(network *localnet.Network) error { return idleRequests(ctx, r, network) }),
	)
}

// withBacklog calls measure with a real node whose ticker has published in each of
// backlogCells blocks, and which now makes a block a second.
func withBacklog(ctx context.Context, measure func(*localnet.Network) error) error {
	home, err := os.MkdirTemp("", "vstream-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	err = withNetwork(ctx, localnet.Config{Home: home, Ticker: true, BlockTime: time.Millisecond}, func(network *localnet.Network) error {
		return network.WaitHeight(ctx, backlogCells)
	})
	if err != nil {
		return err
	}
	return withNetwork(ctx, localnet.Config{Home: home, BlockTime: time.Second}, measure)
}

func withNetwork(ctx context.Context, config localnet.Config, use func(*localnet.Network) error) error {
	network, err := localnet.Start(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(use(network), network.Close())
}

func readerConfig(network *localnet.Network, nodes ...string) client.Config {
	return client.Config{
		Nodes:  nodes,
		Trust:  client.TrustRoot{ChainID: network.ChainID(), Height: network.TrustHeight, Hash: network.TrustHash},
		Logger: slog.New(slog.DiscardHandler),
	}
}

func catchupSpeed(ctx context.Context, r *report, network *localnet.Network) error {
	const delayedSample = 40
	costs, err := fastest(ctx, 5,
		sinceTrial(ctx, readerConfig(network, network.RPC)),
		provedCellsTrial(ctx, readerConfig(network, network.RPC), 2),
		unverifiedTrial(ctx, network.RPC, backlogCells),
		batchedTrial(ctx, network.RPC))
	if err != nil {
		return err
	}
	ours, proved, unverified := costs[0].time/backlogCells, costs[1].time/provedSample, costs[2].time/backlogCells
	r.add("catchup_node_speedup", ratio(proved, ours), atLeast(10))
	r.add("catchup_node_over_unverified", ratio(ours, unverified), atMost(1))
	r.add("catchup_node_over_batched", ratio(costs[0].time, costs[3].time), noTarget)
	r.add("catchup_node_cell_us", ratio(ours, time.Microsecond), noTarget)
	r.add("catchup_proved_cell_us", ratio(proved, time.Microsecond), noTarget)
	r.add("catchup_unverified_cell_us", ratio(unverified, time.Microsecond), noTarget)

	distant, err := faultproxy.Listen(0, network.RPC)
	if err != nil {
		return err
	}
	defer distant.Close()
	distant.Set(faultproxy.Fault{Name: faultproxy.Delay, Millis: 50})
	costs, err = fastest(ctx, 2, sinceTrial(ctx, readerConfig(network, distant.URL())), unverifiedTrial(ctx, distant.URL(), delayedSample))
	if err != nil {
		return err
	}
	r.add("catchup_delay_speedup", ratio(costs[1].time/delayedSample, costs[0].time/backlogCells), atLeast(30))
	return nil
}

// sinceTrial times a new client, from Dial to the last entry of the backlog.
func sinceTrial(ctx context.Context, config client.Config) trial {
	return func() (cost, error) {
		return timed(func() error { return readAll(ctx, config, backlogCells, client.Cursor{Stream: ticker.Stream}) })
	}
}

// readAll reads so many entries after each cursor, side by side, with a new client.
func readAll(ctx context.Context, config client.Config, entries int, cursors ...client.Cursor) error {
	reader, err := client.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer reader.Close()
	var group errgroup.Group
	for _, cursor := range cursors {
		group.Go(func() error { return readEntries(ctx, reader, cursor, entries) })
	}
	return group.Wait()
}

func readEntries(ctx context.Context, reader *client.Client, cursor client.Cursor, entries int) error {
	count := 0
	for entry, err := range reader.Since(ctx, cursor) {
		if count++; err == nil {
			err = expectCount("entries", int(entry.Sequence-cursor.Sequence), count)
		}
		if err != nil || count == entries {
			return err
		}
	}
	return expectCount("entries", count, entries)
}

// unverifiedTrial follows the ticker's prior pointers with CometBFT's client, one query for each cell.
func unverifiedTrial(ctx context.Context, url string, cells int) trial {
	return func() (cost, error) {
		node, err := rpchttp.New(url, "/websocket")
		if err != nil {
			return cost{}, err
		}
		return timed(func() error {
			height := int64(backlogCells)
			for range cells {
				res, err := node.ABCIQueryWithOptions(ctx, storePath, types.StreamKey(ticker.Stream), rpcclient.ABCIQueryOptions{Height: height})
				if err != nil {
					return err
				}
				var cell types.StreamCell
				if err := cell.Unmarshal(res.Response.Value); err != nil {
					return err
				}
				if cell.Height != height {
					return fmt.Errorf("no cell at height %d", height)
				}
				height = cell.Prior.GetHeight()
			}
			return nil
		})
	}
}

// provedCellsTrial proves provedSample cells from a height on, each against its own header from
// CometBFT's light client. It goes upward from the root, which is that client's cheapest way.
func provedCellsTrial(ctx context.Context, config client.Config, first int64) trial {
	return func() (cost, error) {
		node, err := rpchttp.New(config.Nodes[0], "/websocket")
		if err != nil {
			return cost{}, err
		}
		source := lighthttp.NewWithClient(config.Trust.ChainID, node)
		root := light.TrustOptions{Period: client.DefaultTrustingPeriod, Height: config.Trust.Height, Hash: config.Trust.Hash}
		headers, err := light.NewClient(ctx, config.Trust.ChainID, root, source, []provider.Provider{source}, lightdb.New(cmtdb.NewMemDB(), ""))
		if err != nil {
			return cost{}, err
		}
		key := types.StreamKey(ticker.Stream)
		path := merkle.KeyPath{}.AppendKey([]byte(types.StoreKey), merkle.KeyEncodingURL).AppendKey(key, merkle.KeyEncodingHex).String()
		proofs := rootmulti.DefaultProofRuntime()
		return timed(func() error {
			for height := first; height < first+provedSample; height++ {
				res, err := node.ABCIQueryWithOptions(ctx, storePath, key, rpcclient.ABCIQueryOptions{Height: height, Prove: true})
				if err != nil {
					return err
				}
				header, err := headers.VerifyLightBlockAtHeight(ctx, height+1, time.Now())
				if err != nil {
					return err
				}
				if err := proofs.VerifyValue(res.Response.ProofOps, header.AppHash, path, res.Response.Value); err != nil {
					return err
				}
			}
			return nil
		})
	}
}
