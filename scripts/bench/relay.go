package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/app/mirror"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
)

const (
	relayValues      = 1000
	relaySampleCells = 30
	relayQuietBlocks = 100
	relayKey         = "relayer"
	relayStream      = "relayed"
	relayPatience    = 20 * time.Minute
)

func relaySuite(ctx context.Context, r *report) error {
	return withNetwork(ctx, localnet.Config{ChainID: "source", BlockTime: 5 * time.Millisecond}, func(network *localnet.Network) error {
		owner := network.Address(localnet.Key)
		costs, err := measureRelay(ctx, relaySource{reader: readerConfig(network, network.RPC), stream: owner + "/" + relayStream, publish: func() error {
			_, err := network.Commit(ctx, localnet.Key, &types.MsgUpdateState{Owner: owner, Name: relayStream, Values: [][]byte{[]byte(benchValue)}})
			return err
		}})
		if err != nil {
			return err
		}
		r.add("relay_gas_saving", costs.baselineGas/costs.backlogGas, atLeast(20))
		r.add("relay_backlog_gas_per_value", costs.backlogGas, noTarget)
		r.add("relay_baseline_gas_per_value", costs.baselineGas, noTarget)
		r.add("relay_backlog_transactions", float64(costs.backlogTxs), noTarget)
		r.add("relay_idle_transactions", float64(costs.idleTxs), atMost(0))
		return nil
	})
}

// relaySource is a chain with a stream to copy.
type relaySource struct {
	reader  client.Config
	stream  string
	publish func() error // one value, in a block and a cell of its own
}

// relayCosts count whole transactions, failed ones too, but not creating the light client. Gas is for one value.
type relayCosts struct {
	backlogGas, baselineGas float64
	backlogTxs, idleTxs     int
}

// relayBench is a real chain that mirrors a stream of the source.
type relayBench struct {
	relaySource
	destination *localnet.Network
	copies      *client.Client
}

// measureRelay publishes the backlog before the destination exists.
func measureRelay(ctx context.Context, source relaySource) (costs relayCosts, _ error) {
	ctx, cancel := context.WithTimeout(ctx, relayPatience)
	defer cancel()
	for range relayValues {
		if err := source.publish(); err != nil {
			return costs, err
		}
	}
	err := withNetwork(ctx, localnet.Config{ChainID: "destination", Keys: []string{relayKey}}, func(destination *localnet.Network) error {
		copies, err := client.Dial(ctx, readerConfig(destination, destination.RPC))
		if err != nil {
			return err
		}
		defer copies.Close()
		return relayBench{source, destination, copies}.run(ctx, &costs)
	})
	return costs, err
}

func (b relayBench) run(ctx context.Context, costs *relayCosts) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source, err := client.Dial(ctx, b.reader)
	if err != nil {
		return err
	}
	defer source.Close()
	signer, err := publish.FromKeyring(b.destination.Keyring, relayKey)
	if err != nil {
		return err
	}
	relay, err := relayer.Dial(ctx, relayer.Config{
		Source: source, Node: b.destination.RPC, Signer: signer, PollInterval: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
		UnbondingPeriod: 21 * 24 * time.Hour, // which a simulated chain cannot tell
	})
	if err != nil {
		return err
	}
	defer relay.Close()
	start := &mirror.MsgStart{Owner: b.destination.Address(localnet.Key), ClientID: relay.ClientID(), Stream: b.stream}
	if _, err := b.destination.Commit(ctx, localnet.Key, start); err != nil {
		return err
	}
	from, err := b.destination.Height(ctx)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return relay.Run(ctx) })
	group.Go(func() error {
		defer cancel()
		return b.measure(ctx, costs, from)
	})
	return group.Wait()
}

func (b relayBench) measure(ctx context.Context, costs *relayCosts, from int64) error {
	last, err := b.copies.WaitFor(ctx, mirror.Stream(1), relayValues)
	if err != nil {
		return err
	}
	backlogGas, backlogTxs, err := b.spent(ctx, from, last.Height)
	if err != nil {
		return err
	}

	// A relayer that keeps up sends one client update and one proof for each cell.
	from = last.Height
	for range relaySampleCells {
		if last, err = b.copyOneMore(ctx, last); err != nil {
			return err
		}
	}
	sampleGas, sampleTxs, err := b.spent(ctx, from, last.Height)
	if err != nil {
		return err
	}
	if sampleTxs != relaySampleCells {
		return fmt.Errorf("the baseline took %d transactions for %d cells", sampleTxs, relaySampleCells)
	}

	quiet := last.Height + relayQuietBlocks
	if err := b.destination.WaitHeight(ctx, quiet); err != nil {
		return err
	}
	_, idleTxs, err := b.spent(ctx, last.Height, quiet)
	if err != nil {
		return err
	}
	*costs = relayCosts{float64(backlogGas) / relayValues, float64(sampleGas) / relaySampleCells, backlogTxs, idleTxs}
	_, err = b.copyOneMore(ctx, last) // the relayer was idle, not dead
	return err
}

func (b relayBench) copyOneMore(ctx context.Context, last client.Entry) (client.Entry, error) {
	if err := b.publish(); err != nil {
		return last, err
	}
	return b.copies.WaitFor(ctx, mirror.Stream(1), last.Sequence+1)
}

// spent adds up all transactions, failed ones too, in the destination's blocks after one height through another.
func (b relayBench) spent(ctx context.Context, after, through int64) (gas int64, transactions int, _ error) {
	node, err := b.destination.Nodes[0].Client()
	if err != nil {
		return 0, 0, err
	}
	for height := after + 1; height <= through; height++ {
		block, err := node.BlockResults(ctx, &height)
		if err != nil {
			return 0, 0, err
		}
		for _, result := range block.TxsResults {
			gas, transactions = gas+result.GasUsed, transactions+1
		}
	}
	return gas, transactions, nil
}
