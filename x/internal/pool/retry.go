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

// Seeker is the one place that decides on a gap. Something is denied once some sources have
// kept saying that they lack it, none is busy, and those that are down or behind have had
// their chance. What is sought right after a denial needs no second wait.
type Seeker struct {
	Patience time.Duration // for each Seek
	AtLeast  time.Duration // that the denials must last
	// Peer is set by a server. It waits only so long for another that is catching up, since
	// that may be waiting for this one.
	Peer bool

	denials int
	since   time.Time
}

// Seek is [Retry] that also ends with a [*Denial].
func (s *Seeker) Seek(ctx context.Context, op func() error) error {
	began, unbroken := time.Now(), true
	return Retry(ctx, s.Patience, func() error {
		err := op()
		u, ok := errors.AsType[*Unavailable](err)
		if !ok || u.Busy > 0 || u.catchingUp && !s.Peer {
			s.denials, unbroken = 0, false
			return err
		} else if u.Missing == 0 {
			unbroken = false
			return err
		}
		if s.denials++; s.denials == 1 {
			s.since = time.Now()
		}
		waited := time.Since(s.since)
		if waited >= u.hope(s.Patience) && (s.denials >= denialRounds && waited >= s.AtLeast || unbroken && time.Since(began) >= s.Patience) {
			return &Denial{u.Reasons}
		}
		return err
	})
}

// Seek is [Seeker.Seek] for one thing.
func Seek(ctx context.Context, patience time.Duration, op func() error) error {
	return (&Seeker{Patience: patience}).Seek(ctx, op)
}
