package main

import (
	"bytes"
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
	relayValueBytes  = 100
	relaySampleCells = 30
	relayQuietBlocks = 100
	relayKey         = "relayer"
	relayStream      = "relayed"
	relayPatience    = 20 * time.Minute
)

// relayBench is two real chains, of which the destination mirrors a stream of the source.
type relayBench struct {
	source, destination *localnet.Network
	copies              *client.Client
}

func relaySuite(ctx context.Context, r *report) (err error) {
	ctx, cancel := context.WithTimeout(ctx, relayPatience)
	defer cancel()
	var b relayBench
	if b.source, err = localnet.Start(ctx, localnet.Config{ChainID: "source", BlockTime: 5 * time.Millisecond}); err != nil {
		return err
	}
	defer b.source.Close()
	for range relayValues {
		if err := b.publish(ctx); err != nil {
			return err
		}
	}
	if b.destination, err = localnet.Start(ctx, localnet.Config{ChainID: "destination", Keys: []string{relayKey}}); err != nil {
		return err
	}
	defer b.destination.Close()
	if b.copies, err = client.Dial(ctx, readerConfig(b.destination, b.destination.RPC)); err != nil {
		return err
	}
	defer b.copies.Close()

	source, err := client.Dial(ctx, readerConfig(b.source, b.source.RPC))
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
	})
	if err != nil {
		return err
	}
	defer relay.Close()
	start := &mirror.MsgStart{Owner: b.destination.Address(localnet.Key), ClientID: relay.ClientID(), Stream: b.stream()}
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
		return b.measure(ctx, r, from)
	})
	return group.Wait()
}

func (b relayBench) stream() string { return b.source.Address(localnet.Key) + "/" + relayStream }

// publish waits for its commit, so each value has a block and a cell of its own.
func (b relayBench) publish(ctx context.Context) error {
	_, err := b.source.Commit(ctx, localnet.Key, &types.MsgUpdateState{
		Owner: b.source.Address(localnet.Key), Name: relayStream, Values: [][]byte{bytes.Repeat([]byte("v"), relayValueBytes)},
	})
	return err
}

func (b relayBench) measure(ctx context.Context, r *report, from int64) error {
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
		if err := b.publish(ctx); err != nil {
			return err
		}
		if last, err = b.copies.WaitFor(ctx, mirror.Stream(1), last.Sequence+1); err != nil {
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
	// The relayer was idle, not dead.
	if err := b.publish(ctx); err != nil {
		return err
	}
	if _, err := b.copies.WaitFor(ctx, mirror.Stream(1), last.Sequence+1); err != nil {
		return err
	}

	perValue, perCell := float64(backlogGas)/relayValues, float64(sampleGas)/relaySampleCells
	r.add("relay_gas_saving", perCell/perValue, atLeast(20))
	r.add("relay_backlog_gas_per_value", perValue, noTarget)
	r.add("relay_baseline_gas_per_value", perCell, noTarget)
	r.add("relay_backlog_transactions", float64(backlogTxs), noTarget)
	r.add("relay_idle_transactions", float64(idleTxs), atMost(0))
	return nil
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
