package verify

import (
	"context"
	"errors"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// Newest is Header for a source's tip. If this machine's clock is too slow for that
// header, it returns the newest one that the clock allows.
func (l *Light) Newest(ctx context.Context, e *source.Endpoint, tip int64) (*cmttypes.LightBlock, error) {
	block, err := l.Header(ctx, e, tip)
	if !errors.Is(err, ErrFuture) {
		return block, err
	}
	l.warnOfClock(err)
	trusted, err := l.atOrBelow(tip)
	if err != nil {
		return nil, err
	}
	allowed := trusted.Height
	for early := tip; allowed+1 < early; { // a false time only makes the source seem behind
		middle := allowed + (early-allowed)/2
		switch block, err := l.fetch(ctx, e.Source, middle, trusted.ValidatorSet); {
		case err == nil && l.early(block):
			early = middle
		case err == nil || errors.Is(err, pool.ErrMissing):
			allowed = middle
		default:
			return nil, err
		}
	}
	return l.Header(ctx, e, allowed)
}

func (l *Light) warnOfClock(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.warnedAt) > time.Minute {
		l.warnedAt = time.Now()
		l.opts.Logger.Warn("this machine's clock is behind the chain's, so values come late", "error", err)
	}
}
