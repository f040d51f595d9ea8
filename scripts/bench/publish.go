package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
)

const (
	publishCalls      = 1000
	publishValueBytes = 100
	growthValueBytes  = 32
	// A block of 1,000 calls is over before the garbage collector starts. Timing ten
	// together makes it pay its share, as the longer runs that it is compared with do.
	shortRunRepeats = 10
)

func publishSuite(ctx context.Context, r *report) error {
	for _, part := range []func(context.Context, *report) error{publishSpeed, publishGrowth, publishPrices} {
		if err := part(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func publishSpeed(ctx context.Context, r *report) error {
	var oursGas, baselineGas, floorGas, rawGas uint64
	costs, err := fastest(ctx, 20,
		publishTrial(shortRunRepeats, 1, publishCalls, publishValueBytes, &oursGas),
		jsonAppendTrial(&baselineGas), plainWriteTrial(&floorGas), rawAppendTrial(&rawGas))
	if err != nil {
		return err
	}
	ours, baseline, floor := costs[0], costs[1], costs[2]
	r.add("publish_speedup", ratio(baseline.time, ours.time), atLeast(100))
	r.add("publish_raw_speedup", ratio(costs[3].time, ours.time), noTarget)
	r.add("publish_raw_ms", costs[3].milliseconds(), noTarget)
	r.add("publish_raw_gas", float64(rawGas), noTarget)
	r.add("publish_ms", ours.milliseconds(), noTarget)
	r.add("publish_baseline_ms", baseline.milliseconds(), noTarget)
	r.add("publish_floor_ms", floor.milliseconds(), noTarget)
	r.add("publish_gas_over_floor", ratio(oursGas, floorGas), between(1, 1.5))
	r.add("publish_gas", float64(oursGas), noTarget)
	r.add("publish_baseline_gas", float64(baselineGas), noTarget)
	r.add("publish_floor_gas", float64(floorGas), noTarget)
	return nil
}

func publishGrowth(ctx context.Context, r *report) error {
	var gas uint64
	values := func(repeats, n int) trial { return publishTrial(repeats, 1, n, growthValueBytes, &gas) }
	streams := func(repeats, n int) trial { return publishTrial(repeats, n, 1, growthValueBytes, &gas) }
	for _, growth := range []struct {
		name   string
		trial  func(repeats, n int) trial
		rounds int
		target target
	}{
		{"publish_growth_10x", values, 101, atMost(12)},
		{"publish_streams_growth_10x", streams, 31, atMost(15)},
	} {
		inTime, inBytes, err := medianRatio(ctx, growth.rounds, growth.trial(1, 10_000), growth.trial(shortRunRepeats, 1000))
		if err != nil {
			return err
		}
		r.add(growth.name, max(inTime, inBytes), growth.target)
		r.add(growth.name+"_time", inTime, noTarget)
		r.add(growth.name+"_bytes", inBytes, noTarget)
	}
	return nil
}

// publishTrial makes so many calls to each of so many new streams in one block. It
// does so on several fresh chains, and returns the mean cost.
func publishTrial(repeats, streams, calls, valueBytes int, gas *uint64) trial {
	value := bytes.Repeat([]byte("v"), valueBytes)
	names := make([]string, streams)
	for i := range names {
		names[i] = "s" + strconv.Itoa(i)
	}
	return func() (cost, error) {
		chains := make([]*streamtest.Chain, repeats)
		for i := range chains {
			chains[i] = startChain()
		}
		c, err := timed(func() error {
			for _, chain := range chains {
				pub := chain.Keeper.Publisher("bench")
				ctx := context.Context(chain.Context()) // as a message or a hook gets it
				for i := range streams * calls {
					if _, err := pub.UpdateState(ctx, names[i%streams], value); err != nil {
						return err
					}
				}
				*gas = chain.Context().GasMeter().GasConsumed()
				chain.NextBlock()
			}
			return nil
		})
		for _, chain := range chains {
			err = cmp.Or(err, expectCount("values stored", len(chain.Cell("bench/"+names[streams-1]).GetValues()), calls))
		}
		return cost{time: c.time / time.Duration(repeats), bytes: c.bytes / uint64(repeats)}, err
	}
}

// jsonAppendTrial is the baseline: each call reads the block's cell as JSON, appends and writes it back.
func jsonAppendTrial(gas *uint64) trial {
	type jsonCell struct {
		BlockHeight string   `json:"blockHeight"`
		Values      []string `json:"values"`
	}
	value, path := string(bytes.Repeat([]byte("v"), publishValueBytes)), []byte("bench/s0")
	return func() (cost, error) {
		key := storetypes.NewKVStoreKey("baseline")
		var cell jsonCell
		c, err := timedBlock(startChain(key), gas, func(ctx sdk.Context) error {
			for range publishCalls {
				store := ctx.KVStore(key)
				cell = jsonCell{BlockHeight: strconv.FormatInt(ctx.BlockHeight(), 10)}
				if raw := store.Get(path); raw != nil {
					if err := json.Unmarshal(raw, &cell); err != nil {
						return err
					}
				}
				cell.Values = append(cell.Values, value)
				raw, err := json.Marshal(cell)
				if err != nil {
					return err
				}
				store.Set(path, raw)
			}
			return nil
		})
		if err != nil {
			return c, err
		}
		return c, expectCount("values in the baseline's cell", len(cell.Values), publishCalls)
	}
}

// rawAppendTrial is the baseline without its JSON: each call reads the cell's bytes, appends and writes them back.
func rawAppendTrial(gas *uint64) trial {
	value, path := bytes.Repeat([]byte("v"), publishValueBytes), []byte("bench/s0")
	return func() (cost, error) {
		key := storetypes.NewKVStoreKey("raw")
		return timedBlock(startChain(key), gas, func(ctx sdk.Context) error {
			for range publishCalls {
				store := ctx.KVStore(key)
				store.Set(path, slices.Concat(store.Get(path), value))
			}
			return nil
		})
	}
}

// plainWriteTrial is the floor: all the values' bytes in one write.
func plainWriteTrial(gas *uint64) trial {
	all := bytes.Repeat([]byte("v"), publishCalls*publishValueBytes)
	return func() (cost, error) {
		key := storetypes.NewKVStoreKey("floor")
		return timedBlock(startChain(key), gas, func(ctx sdk.Context) error {
			ctx.KVStore(key).Set([]byte("bench/s0"), all)
			return nil
		})
	}
}

// timedBlock measures work, the flush and the commit, and sets gas to what work was charged.
func timedBlock(chain *streamtest.Chain, gas *uint64, work func(sdk.Context) error) (cost, error) {
	ctx := chain.Context().WithGasMeter(storetypes.NewInfiniteGasMeter())
	return timed(func() error {
		err := work(ctx)
		*gas = ctx.GasMeter().GasConsumed()
		chain.NextBlock()
		return err
	})
}

// startChain returns a chain whose genesis is committed.
func startChain(keys ...storetypes.StoreKey) *streamtest.Chain {
	chain := streamtest.New(panicker{}, streamtest.WithStores(keys...))
	chain.NextBlock()
	return chain
}

// panicker stands in for a test. A store in memory fails only through a bug.
type panicker struct{}

func (panicker) Helper()                           {}
func (panicker) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func expectCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s: %d, not %d", what, got, want)
	}
	return nil
}
