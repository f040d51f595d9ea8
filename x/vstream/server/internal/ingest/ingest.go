// Package ingest fills the archive. It follows the journal as any verifying reader does,
// checks each block's streams against it, and looks for whatever the archive lacks.
package ingest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/internal/watch"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/relay"
)

const (
	leaseTerm    = 5 * time.Second
	leaseRenewal = time.Second
)

// Ingester writes one archive, unless another server does. It does nothing until [Ingester.Run].
type Ingester struct {
	Archive *archive.Archive
	Reader  *reader.Reader
	Tip     *watch.Tip
	Relay   *relay.Relay
	// Retention is how long the streams under each prefix stay. With 0 they do for good.
	Retention map[string]time.Duration
	// KeepHeaders is how long light blocks stay. With 0 none does.
	KeepHeaders time.Duration
	Logger      *slog.Logger

	leading atomic.Bool
	log     logCheck

	mu       sync.Mutex
	wake     chan struct{} // starts a round of ingest without a new block
	working  bool          // it has started, and nothing holds it up
	heldUpAt time.Time
	warnedAt time.Time
	leaseErr error // of the last attempt
}

// Leading reports whether this server is the one that ingests.
func (in *Ingester) Leading() bool { return in.leading.Load() }

// Working reports whether the ingester has started and is not held up. The log says by what.
func (in *Ingester) Working() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.working
}

// report records how a step went. Trouble that passes within a moment is not worth a word.
func (in *Ingester) report(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case err == nil:
		in.working, in.heldUpAt = true, time.Time{}
	case in.heldUpAt.IsZero():
		in.heldUpAt = time.Now()
	case time.Since(in.heldUpAt) > time.Second:
		if in.working = false; time.Since(in.warnedAt) > time.Minute {
			in.warnedAt = time.Now()
			in.Logger.Warn("ingest is held up, and will be tried again", "height", in.Archive.State().Height, "error", err)
		}
	}
}

func (in *Ingester) chainID() string { return in.Reader.Pool.ChainID() }

// Run works until the context ends, and then returns nil. It waits out sources and a
// database that are away, and returns an error for what waiting cannot cure.
func (in *Ingester) Run(ctx context.Context) error {
	var healing sync.WaitGroup
	defer healing.Wait()
	ctx, stop := context.WithCancel(archive.InLane(ctx, archive.Ingest))
	defer stop()
	healing.Go(func() { in.heal(archive.InLane(ctx, archive.Bulk)) })

	err := in.retry(ctx, func() error {
		if err := cmp.Or(in.offerRoot(ctx), in.Reader.Connect(ctx)); err != nil {
			return err
		}
		return in.compareWithChain(ctx)
	})
	for owner := rand.Text(); err == nil && ctx.Err() == nil; sleep(ctx, leaseRenewal) {
		if granted, _ := in.lease(ctx, owner); granted {
			err = in.lead(ctx, owner)
		}
		if err != nil {
			break
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// lease takes or renews the lease, and logs the first of each run of failures.
func (in *Ingester) lease(ctx context.Context, owner string) (granted bool, err error) {
	attempt, cancel := context.WithTimeout(ctx, leaseTerm)
	defer cancel()
	granted, err = in.Archive.Lease(attempt, owner, leaseTerm)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err != nil && in.leaseErr == nil && ctx.Err() == nil {
		in.Logger.Warn("cannot take or renew the lease on ingesting, and will keep trying", "error", err)
	} else if err == nil && in.leaseErr != nil {
		in.Logger.Info("the lease on ingesting can be asked for again", "granted", granted)
	}
	in.leaseErr = err
	return granted, err
}

var errLeaseLost = errors.New("the lease is lost")

// lead ingests for as long as the lease can be renewed.
func (in *Ingester) lead(ctx context.Context, owner string) error {
	in.leading.Store(true)
	in.Logger.Info("ingesting", "archive", in.Archive.String(), "height", in.Archive.State().Height)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return in.follow(groupCtx) })
	upkeep := archive.InLane(groupCtx, archive.Bulk)
	group.Go(func() error { in.backfill(upkeep); return nil })
	group.Go(func() error { in.tendTree(upkeep); return nil })
	group.Go(func() error { in.keepHeaders(upkeep); return nil })
	group.Go(func() error { in.prune(upkeep); return nil })
	group.Go(func() error {
		for sleep(groupCtx, leaseRenewal) {
			if granted, err := in.lease(groupCtx, owner); !granted && err == nil {
				return errLeaseLost
			}
		}
		return nil
	})
	err := group.Wait()
	in.leading.Store(false)
	if errors.Is(err, errLeaseLost) {
		in.Logger.Warn("another server has taken over ingesting")
		in.report(nil)
		return nil
	}
	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = in.Archive.Lease(release, owner, 0) // failing that, it expires
	return err
}

// retry repeats op until it succeeds, or fails in a way that time does not cure.
func (in *Ingester) retry(ctx context.Context, op func() error) error {
	return pool.Retry(ctx, pool.Forever, func() error {
		err := op()
		in.report(err)
		lasting := []error{archive.ErrConflict, pool.ErrLie, verify.ErrTrustExpired, reader.ErrBadRequest}
		if err == nil || slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) }) {
			return err
		}
		return &pool.Unavailable{Reasons: []string{err.Error()}} // a database that is away, too
	})
}

// sleep reports whether the context outlasted the delay.
func sleep(ctx context.Context, delay time.Duration) bool { return wait(ctx, delay, nil) }

// wait is sleep that also ends at a signal.
func wait(ctx context.Context, delay time.Duration, signal <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-time.After(delay):
	}
	return ctx.Err() == nil
}
