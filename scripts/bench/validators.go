package main

import (
	"context"
	"errors"
	"time"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func hundredValidators() simchain.Options {
	return simchain.Options{Validators: simchain.NewValidators(0, 100)}
}

// validatorsSuite repeats what depends on the size of a header, with as many validators as a mainnet has.
func validatorsSuite(ctx context.Context, r *report) error {
	return errors.Join(delaysWithValidators(ctx, r), trafficWithValidators(ctx, r), firstEntryWithValidators(ctx, r),
		catchupWithValidators(ctx, r), relayWithValidators(ctx, r))
}

func delaysWithValidators(ctx context.Context, r *report) error {
	chain := newSimulatedWith(hundredValidators())
	defer chain.close()
	return chain.served(ctx, func(server client.Config) error {
		making, stop := context.WithCancel(ctx)
		stopped := make(chan struct{})
		defer func() { stop(); <-stopped }()
		go func() {
			defer close(stopped)
			for ; making.Err() == nil; time.Sleep(delayBlockTime) {
				chain.Publish(logStream, benchValue)
			}
		}()
		return deliveryDelays(ctx, r, "validators", logStream, chain.Height(), chain.reader, server)
	})
}

func trafficWithValidators(ctx context.Context, r *report) error {
	bytes, err := bytesForOne(ctx, hundredValidators(), crowdStreams)
	for i, path := range readingPaths {
		if err == nil {
			r.add("validators_"+path+"_kb_per_block", ratio(bytes[i], 1000*crowdBlocks), noTarget)
		}
	}
	return err
}

func firstEntryWithValidators(ctx context.Context, r *report) error {
	return withCells(ctx, hundredValidators(), shortBacklog, func(config client.Config) error {
		costs, err := fastest(ctx, 30, firstEntryTrial(ctx, config))
		if err != nil {
			return err
		}
		_, bytes, err := trafficToFirstEntry(ctx, config, logStream)
		if err == nil {
			r.add("validators_first_entry_kib", ratio(bytes, 1024), noTarget)
			r.add("validators_first_entry_ms", costs[0].milliseconds(), noTarget)
		}
		return err
	})
}

func catchupWithValidators(ctx context.Context, r *report) error {
	chain := newSimulatedWith(hundredValidators())
	defer chain.close()
	first := chain.Publish(ticker.Stream, benchValue)
	for i := 1; i < backlogCells && ctx.Err() == nil; i++ {
		chain.Publish(ticker.Stream, benchValue)
	}
	chain.Advance(1)
	costs, err := fastest(ctx, 3, sinceTrial(ctx, chain.reader), provedCellsTrial(ctx, chain.reader, first))
	if err == nil {
		r.add("validators_catchup_node_speedup", ratio(costs[1].time/provedSample, costs[0].time/backlogCells), noTarget)
	}
	return err
}

func relayWithValidators(ctx context.Context, r *report) error {
	chain := newSimulatedWith(hundredValidators())
	defer chain.close()
	costs, err := measureRelay(ctx, relaySource{reader: chain.reader, stream: logStream, publish: func() error {
		chain.Publish(logStream, benchValue)
		chain.Advance(1) // for the header that proves it
		return nil
	}})
	if err == nil {
		r.add("validators_relay_gas_saving", costs.baselineGas/costs.backlogGas, noTarget)
		r.add("validators_relay_baseline_gas_per_value", costs.baselineGas, noTarget)
	}
	return err
}
