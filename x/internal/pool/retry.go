package pool

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/retry"
)

const (
	// Forever is the patience of a follower.
	Forever = time.Duration(1<<63 - 1)
	// denialRounds is how often the sources must deny something before that is believed.
	// One denial may be a load balancer's pruned node, or a read that raced pruning.
	denialRounds = 6
)

// Retry repeats op while its error is an [*Unavailable], until patience runs out.
// It asks again soon while a source works, since the wait is then for a block.
func Retry(ctx context.Context, patience time.Duration, op func() error) error {
	start := time.Now()
	waiting, failing := retry.Delays(20*time.Millisecond, 250*time.Millisecond), retry.Delays(100*time.Millisecond, 3*time.Second)
	for {
		err := op()
		unavailable, ok := errors.AsType[*Unavailable](err)
		left := patience - time.Since(start)
		if !ok || left <= 0 {
			return err
		}
		delays := failing
		if unavailable.Missing+unavailable.Behind > 0 && time.Since(start) < time.Minute {
			delays = waiting
		}
		if err := retry.Sleep(ctx, min(delays.NextBackOff(), left)); err != nil {
			return err
		}
	}
}

// Denial is the sources' last word that they do not have something.
type Denial struct{ Reasons []string }

func (d *Denial) Error() string { return "no source has it: " + strings.Join(d.Reasons, "; ") }

// Seek is Retry for history, and the one place that decides on a gap. It returns a
// [*Denial] once some sources have kept denying it for at least the given time, none is
// busy, and those that are down or behind have had their chance or all the patience.
func Seek(ctx context.Context, patience, atLeast time.Duration, op func() error) error {
	began, rounds, denials := time.Now(), 0, 0
	var firstDenial time.Time
	return Retry(ctx, patience, func() error {
		err := op()
		u, ok := errors.AsType[*Unavailable](err)
		if rounds++; !ok || u.Missing == 0 || u.Busy > 0 {
			return err
		}
		if denials++; denials == 1 {
			firstDenial = time.Now()
		}
		outOfTime := time.Since(began) >= patience
		if denials >= denialRounds && (outOfTime || time.Since(firstDenial) >= max(u.hope, atLeast)) || outOfTime && denials == rounds {
			return &Denial{u.Reasons}
		}
		return err
	})
}
