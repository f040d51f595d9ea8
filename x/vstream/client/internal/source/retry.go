package source

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/retry"
)

// ErrUnavailable means that no source could answer now, though one may later.
var ErrUnavailable = errors.New("no source is available")

// Unavailable says why each source did not answer.
type Unavailable struct {
	Reasons []string
	Missing int // sources that work, and lack what was asked for
	Failed  int // sources that do not work
	// Hope is how long to wait for the failed ones before taking the others' word for a gap.
	Hope time.Duration
}

const (
	// hopeForStranger is short, since a source that has never answered may be a dead address.
	hopeForStranger = 5 * time.Second
	// hopeForRestart is for a source that has worked, and may be the only one with old history.
	hopeForRestart = 2 * time.Minute
)

func (u *Unavailable) Error() string {
	return ErrUnavailable.Error() + ": " + strings.Join(u.Reasons, "; ")
}

func (*Unavailable) Unwrap() error { return ErrUnavailable }

// Forever is the patience of a follower.
const Forever = time.Duration(1<<63 - 1)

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
		if unavailable.Missing > 0 && time.Since(start) < time.Minute {
			delays = waiting
		}
		if err := retry.Sleep(ctx, min(delays.NextBackOff(), left)); err != nil {
			return err
		}
	}
}
