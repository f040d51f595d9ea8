package main

import (
	"context"
	"runtime"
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

// fastest runs the trials in turn, round after round, and returns each one's
// fastest run. Taking turns exposes all to the same load, and load only ever adds time.
func fastest(ctx context.Context, rounds int, trials ...trial) ([]cost, error) {
	best := make([]cost, len(trials))
	for round := range rounds {
		for i, run := range trials {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			c, err := run()
			if err != nil {
				return nil, err
			}
			if round == 0 || c.time < best[i].time {
				best[i] = c
			}
		}
	}
	return best, nil
}

func ratio[T time.Duration | uint64](a, b T) float64 { return float64(a) / float64(b) }
