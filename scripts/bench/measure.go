package main

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"time"
)

// cost is what one run of some work took.
type cost struct {
	time  time.Duration
	bytes uint64 // allocated
}

func (c cost) milliseconds() float64 { return c.time.Seconds() * 1000 }

// trial sets up, passes the work to [timed], and checks that the work was done.
type trial func() (cost, error)

// timed measures work, starting from a collected heap.
func timed(work func() error) (cost, error) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	err := work()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return cost{time: elapsed, bytes: after.TotalAlloc - before.TotalAlloc}, err
}

// inTurn runs the trials in turn, round after round, which exposes all of them to
// the same load. It returns each one's costs by round.
func inTurn(ctx context.Context, rounds int, trials ...trial) ([][]cost, error) {
	costs := make([][]cost, len(trials))
	for range rounds {
		for i, run := range trials {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			c, err := run()
			if err != nil {
				return nil, err
			}
			costs[i] = append(costs[i], c)
		}
	}
	return costs, nil
}

// fastest runs the trials in turn and returns each one's fastest run: load only ever adds time.
func fastest(ctx context.Context, rounds int, trials ...trial) ([]cost, error) {
	costs, err := inTurn(ctx, rounds, trials...)
	best := make([]cost, len(costs))
	for i, runs := range costs {
		best[i] = slices.MinFunc(runs, func(a, b cost) int { return cmp.Compare(a.time, b.time) })
	}
	return best, err
}

// medianRatio runs two trials in turn and returns the median of a's cost over b's in
// the same round. Where both run about as long, it is steadier than their fastest
// runs, of which one may have been lucky.
func medianRatio(ctx context.Context, rounds int, a, b trial) (inTime, inBytes float64, err error) {
	costs, err := inTurn(ctx, rounds, a, b)
	if err != nil {
		return 0, 0, err
	}
	times, bytes := make([]float64, rounds), make([]float64, rounds)
	for round := range rounds {
		times[round] = ratio(costs[0][round].time, costs[1][round].time)
		bytes[round] = ratio(costs[0][round].bytes, costs[1][round].bytes)
	}
	return median(times), median(bytes), nil
}

// medianCost takes the median of the times and that of the bytes.
func medianCost(runs []cost) cost {
	times, bytes := make([]time.Duration, len(runs)), make([]uint64, len(runs))
	for i, c := range runs {
		times[i], bytes[i] = c.time, c.bytes
	}
	return cost{time: median(times), bytes: median(bytes)}
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func ratio[T time.Duration | uint64](a, b T) float64 { return float64(a) / float64(b) }
