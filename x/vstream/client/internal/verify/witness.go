package verify

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/vstream/client/internal/source"
)

// otherSourcesWait is how long a header waits to be compared with the other sources.
// A slower answer is still compared when it comes.
const otherSourcesWait = time.Second

// crossCheck compares a verified header with what others have at its height, to
// notice validators who signed two chains. The other sources are asked in passing.
// If there are witnesses, one of them must confirm it.
func (l *Light) crossCheck(ctx context.Context, from *source.Endpoint, trusted, block *cmttypes.LightBlock) error {
	compare := func(ctx context.Context, e *source.Endpoint) error {
		other, err := l.fetch(ctx, e, block.Height, block.ValidatorSet)
		if err != nil || bytes.Equal(other.Hash(), block.Hash()) {
			return err
		}
		if err := l.skip(ctx, e, trusted, other); err != nil {
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.conflict == nil {
			l.conflict = conflict(e, other, from.Name(), block)
		}
		return source.Fatal(l.conflict)
	}

	others := slices.DeleteFunc(l.pool.Sources(), func(e *source.Endpoint) bool { return e == from || !e.Healthy() })
	wait, cancel := context.WithTimeout(ctx, otherSourcesWait)
	_ = l.pool.Each(wait, others, compare) // a conflict is recorded, and nothing else matters here
	cancel()

	witnesses := l.pool.Witnesses()
	if len(witnesses) == 0 {
		return nil
	}
	err := source.Retry(ctx, l.opts.WitnessTimeout, func() error { return l.pool.Each(ctx, witnesses, compare) })
	if unavailable, ok := errors.AsType[*source.Unavailable](err); ok {
		return source.Missingf("no witness confirms its header at height %d (%s)", block.Height, strings.Join(unavailable.Reasons, "; "))
	} else if err != nil {
		return source.Fatal(err)
	}
	return nil
}

func conflict(e *source.Endpoint, block *cmttypes.LightBlock, otherName string, other *cmttypes.LightBlock) *source.Lie {
	lie := headerLie(block, "its header %X at height %d conflicts with %X from %s, and both are validly signed: "+
		"the chain has forked or its validators attack, so trust neither until you know which", block.Hash(), block.Height, other.Hash(), otherName)
	lie.Source = e.Name()
	return lie
}
