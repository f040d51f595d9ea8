package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"
	"golang.org/x/sync/singleflight"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

const (
	clockDrift  = 10 * time.Second
	keptHeaders = 64
	// saveInterval spares the disk while following. Close saves the rest.
	saveInterval = 10 * time.Second
)

// Options configure a [Light].
type Options struct {
	ChainID        string
	RootHeight     int64
	RootHash       []byte
	TrustingPeriod time.Duration
	WitnessTimeout time.Duration // how long to wait for a witness to reach a height
	Dir            string        // where verified headers outlive the process; may be empty
	Logger         *slog.Logger
	// Renew, if set, supplies a newer root. Its errors are those of a [source.Op].
	Renew func(context.Context) (height int64, hash []byte, err error)
}

// Light verifies headers forward from a trust root, and remembers them.
//
// It applies CometBFT's light.Verify itself rather than through light.Client, which
// serves one caller at a time, locks its store against other processes, and drops
// for good a provider whose connection fails once.
type Light struct {
	rules
	opts    Options
	pool    *source.Pool
	flights singleflight.Group
	renewal renewal

	mu       sync.Mutex
	trusted  []*cmttypes.LightBlock // by height; the root first, once it is known
	conflict *pool.Lie              // two valid headers for one height; nothing is verified after that
	savedAt  time.Time
	saved    int64 // the newest height on disk
	// inherited is the height of a header from an earlier run that this one has not compared
	// with its own sources and witnesses yet, or 0.
	inherited int64
	warnedAt  time.Time
}

// NewLight returns a light client that resumes from the saved state, if there is any.
func NewLight(pool *source.Pool, opts Options) (*Light, error) {
	l := &Light{rules: rules{opts.ChainID, opts.TrustingPeriod, clockDrift, time.Now}, opts: opts, pool: pool}
	var err error
	if l.trusted, err = LoadState(opts); err != nil {
		return nil, err
	}
	if l.saved = l.Height(); l.saved > opts.RootHeight {
		l.inherited = l.saved
	}
	return l, LoadConflict(opts)
}

// OfferRoot takes a copy of the root's header, for when the sources have pruned it.
// Any other header is ignored.
func (l *Light) OfferRoot(root *cmttypes.LightBlock) {
	if l.checkForm(root, l.opts.RootHeight) == nil && l.isRoot(root, l.opts.RootHash) == nil {
		_ = l.trust("the archive", root) // the next read reports a conflict
	}
}

// RootHeight returns the height of the trust root.
func (l *Light) RootHeight() int64 { return l.opts.RootHeight }

// Known returns the verified header at a height if it is at hand, and otherwise nil.
func (l *Light) Known(height int64) *cmttypes.LightBlock {
	if block, _ := l.atOrBelow(height); block != nil && block.Height == height && !l.isInherited(height) {
		return block
	}
	return nil
}

func (l *Light) isInherited(height int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inherited == height
}

// Height returns the height of the newest trusted header.
func (l *Light) Height() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.trusted) == 0 {
		return l.opts.RootHeight
	}
	return l.trusted[len(l.trusted)-1].Height
}

// Root returns the root's header, or the oldest trusted one if that was pruned and renewed. Call it only once a header has been verified.
func (l *Light) Root() *cmttypes.LightBlock {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.trusted[0]
}

// atOrBelow returns the newest trusted header at or below a height, or nil.
func (l *Light) atOrBelow(height int64) (*cmttypes.LightBlock, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conflict != nil {
		return nil, pool.Fatal(l.conflict)
	}
	for _, block := range slices.Backward(l.trusted) {
		if block.Height <= height {
			return block, nil
		}
	}
	return nil, nil
}

// Header returns the verified header at a height, asking the endpoint for what it
// needs. Callers share one verification, and must not change the result. Its errors
// are those of a [source.Op].
func (l *Light) Header(ctx context.Context, e *source.Endpoint, height int64) (*cmttypes.LightBlock, error) {
	if height < l.opts.RootHeight {
		return nil, pool.Fatal(fmt.Errorf("height %d is below the trust root at height %d", height, l.opts.RootHeight))
	}
	flight := l.flights.DoChan(fmt.Sprintf("%p %d", e, height), func() (any, error) {
		// The work must outlive the caller that began it.
		ctx, cancel := l.pool.Bind(context.WithoutCancel(ctx))
		defer cancel()
		return l.verifyOrRenew(ctx, e, height)
	})
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case result := <-flight:
		block, _ := result.Val.(*cmttypes.LightBlock)
		return block, result.Err
	}
}

func (l *Light) verify(ctx context.Context, e *source.Endpoint, height int64) (*cmttypes.LightBlock, error) {
	trusted, err := l.atOrBelow(height)
	if err == nil && trusted == nil {
		trusted, err = l.checkRoot(ctx, e)
	}
	if err != nil {
		return nil, asPruned(err)
	}
	if err := l.checkUnexpired(trusted); err != nil {
		return nil, pool.Fatal(err)
	}
	if trusted.Height == height && l.isInherited(height) {
		if err := l.crossCheck(ctx, e, trusted, trusted); err != nil {
			return nil, err
		}
		return trusted, l.trust(e.Name(), trusted)
	} else if trusted.Height == height {
		return trusted, nil
	}
	block, err := l.fetch(ctx, e.Source, height, trusted.ValidatorSet)
	if err != nil {
		return nil, err
	}
	if err := l.skip(ctx, e.Source, trusted, block); err != nil {
		return nil, asPruned(err)
	}
	if err := l.crossCheck(ctx, e, trusted, block); err != nil {
		return nil, err
	}
	return block, l.trust(e.Name(), block)
}

// CheckBehind tells a source whose tip is below the trusted height because it lags
// from one on a reset chain. The root alone cannot: a chain that starts again from
// its genesis, or from an export, may have the same first header.
func (l *Light) CheckBehind(ctx context.Context, e *source.Endpoint, tip int64) error {
	if tip >= l.opts.RootHeight {
		if _, err := l.checkRoot(ctx, e); err != nil && !errors.Is(err, pool.ErrMissing) {
			return err
		}
	}
	newest, err := l.atOrBelow(math.MaxInt64)
	if err != nil || newest == nil || tip < 1 {
		return err
	}
	block, err := l.fetch(ctx, e.Source, tip, newest.ValidatorSet)
	if err == nil && block.Time.After(newest.Time) {
		return headerLie(block, "its header at height %d is later than the trusted one at height %d: "+
			"it is on another chain, or the chain was reset and needs a newer trust root", tip, newest.Height)
	}
	return err
}

// checkRoot trusts the root's header, as an endpoint has it.
func (l *Light) checkRoot(ctx context.Context, e *source.Endpoint) (*cmttypes.LightBlock, error) {
	root, err := l.fetchRoot(ctx, e, l.opts.RootHeight, l.opts.RootHash)
	if err != nil {
		return nil, err
	}
	return root, l.trust(e.Name(), root)
}

// fetchRoot fetches a root's header from an endpoint and compares it with the trusted hash.
func (l *Light) fetchRoot(ctx context.Context, e *source.Endpoint, height int64, hash []byte) (*cmttypes.LightBlock, error) {
	root, err := l.fetch(ctx, e.Source, height, nil)
	if err != nil {
		return nil, fmt.Errorf("fetching the trust root: %w", err)
	}
	return root, l.isRoot(root, hash)
}

func (l *Light) isRoot(root *cmttypes.LightBlock, hash []byte) error {
	if !bytes.Equal(root.Hash(), hash) {
		return headerLie(root, "its header at height %d has the hash %X, not the trust root's %X: "+
			"it is on another chain, or the chain was reset, or the root is wrong", root.Height, root.Hash(), hash)
	}
	// The hash does not cover the commit, and others may be handed this block.
	if err := root.ValidatorSet.VerifyCommitLight(l.chainID, root.Commit.BlockID, root.Height, root.Commit); err != nil {
		return headerLie(root, "its header at height %d is not signed by its validators: %.300q", root.Height, err.Error())
	}
	return nil
}

// trust adds a verified header.
func (l *Light) trust(from string, block *cmttypes.LightBlock) error {
	block.ValidatorSet.TotalVotingPower() // fills a cache that readers would otherwise race for
	l.mu.Lock()
	defer l.mu.Unlock()
	i, found := slices.BinarySearchFunc(l.trusted, block.Height, func(b *cmttypes.LightBlock, h int64) int { return cmp.Compare(b.Height, h) })
	if found && !bytes.Equal(l.trusted[i].Hash(), block.Hash()) {
		l.recordConflict(signed{from, block}, signed{"another source", l.trusted[i]})
	}
	if l.conflict != nil {
		return pool.Fatal(l.conflict)
	}
	if block.Height == l.inherited {
		l.inherited = 0
	}
	if found {
		return nil
	}
	if l.trusted = slices.Insert(l.trusted, i, block); len(l.trusted) > keptHeaders {
		l.trusted = slices.Delete(l.trusted, 1, 2)
	}
	if len(l.trusted) > 1 && time.Since(l.savedAt) > saveInterval {
		l.save()
	}
	return nil
}

// Close saves the newest header.
func (l *Light) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.save()
}

// save only warns of a failure, since the state can be verified again from the root.
func (l *Light) save() {
	if l.opts.Dir == "" || len(l.trusted) == 0 || l.conflict != nil {
		return
	}
	newest := l.trusted[len(l.trusted)-1]
	if newest.Height == l.saved {
		return
	}
	l.savedAt, l.saved = time.Now(), newest.Height
	if err := saveState(l.opts, l.trusted[0], newest); err != nil {
		l.opts.Logger.Warn("cannot save the light client's state", "error", err)
	}
}
