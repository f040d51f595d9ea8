package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// How long an answer of [Options.Renew] stands. The sources may take a while to reach a new root.
const (
	rootKept    = time.Minute
	failureKept = 2 * time.Second
)

// prunedPatience is how long the other sources have to supply a header that one has pruned.
const prunedPatience = 10 * time.Second

var errPruned = errors.New("it lacks a header that trust depends on, so a newer trust root may be needed")

// asPruned marks a source's lack of a header below the one that is being verified.
func asPruned(err error) error {
	if errors.Is(err, pool.ErrMissing) {
		return fmt.Errorf("%w; %w", errPruned, err)
	}
	return err
}

// renewal is what a [Light] knows of newer roots. Its lock is held while one is asked for.
type renewal struct {
	sync.Mutex
	root atomic.Pointer[cmttypes.LightBlock] // the last that was taken

	// The sources that have no way on from a trusted height, and when the first said so.
	pruned      map[*source.Endpoint]bool
	prunedAt    int64
	prunedSince time.Time

	// The last answer.
	height int64
	hash   []byte
	err    error
	until  time.Time
}

// verifyOrRenew is verify, with a newer root if there is no way on from the newest trusted header.
func (l *Light) verifyOrRenew(ctx context.Context, e *source.Endpoint, height int64) (*cmttypes.LightBlock, error) {
	for {
		newest := l.Height()
		block, err := l.verify(ctx, e, height)
		if l.opts.Renew == nil || !errors.Is(err, ErrTrustExpired) && !errors.Is(err, errPruned) {
			return block, err
		}
		if err := l.renew(ctx, e, height, newest, err); err != nil {
			return nil, err
		}
	}
}

// renew returns nil once a header above newest is trusted. The cause is why a height was not verified.
func (l *Light) renew(ctx context.Context, e *source.Endpoint, height, newest int64, cause error) error {
	r := &l.renewal
	r.Lock()
	defer r.Unlock()
	switch root := r.root.Load(); {
	case root != nil && height < root.Height:
		return pool.Behindf("trust was renewed at height %d, and nothing vouches for height %d", root.Height, height)
	case height < newest:
		return cause
	case l.Height() > newest:
		return nil
	case errors.Is(cause, errPruned):
		if r.prunedAt != newest {
			r.pruned, r.prunedAt, r.prunedSince = map[*source.Endpoint]bool{}, newest, time.Now()
		}
		r.pruned[e] = true
		hopeful := func(other *source.Endpoint) bool {
			return other.Healthy() && other.Height() > newest && !r.pruned[other]
		}
		if time.Since(r.prunedSince) < prunedPatience && slices.ContainsFunc(l.pool.Sources(), hopeful) {
			return cause
		}
	}

	if time.Now().After(r.until) {
		r.height, r.hash, r.err = l.opts.Renew(ctx)
		if r.until = time.Now().Add(failureKept); r.err == nil && r.height > newest {
			r.until = time.Now().Add(rootKept)
		}
	}
	if r.err != nil {
		return r.err
	} else if r.height <= newest {
		return cause
	}
	root, err := l.fetchRoot(ctx, e, r.height, r.hash)
	if err != nil {
		return err
	}
	r.until = time.Time{}
	l.opts.Logger.Info("took a newer trust root", "height", root.Height, "hash", root.Hash().String())
	if err := l.trust(e.Name(), root); err != nil {
		return err
	}
	r.root.Store(root)
	return nil
}
