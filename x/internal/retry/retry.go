// Package retry holds the delays between tries, for the reader, the publisher, the server
// and the relayer. All are jittered, so that clients do not return to a node together.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Delays double from first to longest, without end.
func Delays(first, longest time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}

// Sleep waits for the delay, or returns why the context ended first.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
