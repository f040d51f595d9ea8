package txnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/retry"
)

// ErrWaiting asks for another try although nothing is wrong.
var ErrWaiting = errors.New("no block has included the transaction")

// Quietly marks an error as one that is usual on a sound chain. Like [ErrWaiting], it is shown
// only if it lasts.
func Quietly(err error) error { return quiet{err} }

type quiet struct{ error }

func (q quiet) Unwrap() []error { return []error{q.error, ErrWaiting} }

// Persist repeats try until it succeeds, returns an error marked by [pool.Fatal], or has taken
// longer than patience.
//
// To give up on a transaction that was sent leaves its outcome unknown. So while sent reports
// one, time spent on a busy provider does not count. sent may be nil, and is called from
// another goroutine.
func (c *Chain) Persist(parent context.Context, patience time.Duration, sent func() bool, try func(context.Context) error) error {
	ctx, giveUp := context.WithCancelCause(parent)
	defer giveUp(nil)
	go func() {
		for wait := patience; wait > 0 && retry.Sleep(ctx, wait) == nil && sent != nil && sent(); {
			wait = patience - time.Since(c.lastBusy())
		}
		giveUp(context.DeadlineExceeded)
	}()

	var problem, final error
	var waitingSince time.Time
	start := time.Now()
	err := pool.Retry(ctx, pool.Forever, func() error {
		began := time.Now()
		err := try(ctx)
		if fatal, ok := errors.AsType[*backoff.PermanentError](err); ok {
			final = fatal.Err // not returned, since it may wrap what would be tried again
			return nil
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !errors.Is(err, ErrWaiting):
			c.onRetry(err)
		case waitingSince.IsZero():
			waitingSince = time.Now()
		case began.Sub(waitingSince) > patience: // the nodes answer, however slowly: it is the chain that does not
			giveUp(context.DeadlineExceeded)
		}
		if problem = err; errors.Is(err, pool.ErrUnavailable) {
			return err
		}
		return &pool.Unavailable{Behind: 1} // the next block may change the answer
	})
	if err = cmp.Or(final, err); ctx.Err() == nil || parent.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if problem == nil && c.lastBusy().After(start) {
		problem = errors.New("the provider is busy, or its quota is used up")
	}
	return fmt.Errorf("gave up after %s: %w", patience, cmp.Or(problem, err))
}

func (c *Chain) lastBusy() (last time.Time) {
	for _, e := range c.nodes.Sources() {
		if at := e.Source.LastBusy(); at.After(last) {
			last = at
		}
	}
	return last
}
