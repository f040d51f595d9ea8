// Package ingest fills the archive. It follows the journal with the verifying client,
// checks each block's streams against it, and looks for whatever the archive lacks.
package ingest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/serverrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/relay"
)

const (
	leaseTerm    = 5 * time.Second
	leaseRenewal = time.Second
)

// Options configure an ingester.
type Options struct {
	Archive *archive.Archive
	Relay   *relay.Relay
	// Reader has the nodes, the other servers and the trust root.
	Reader client.Config
	// Retention and KeepHeaders are how long blocks and light blocks stay. With 0, all
	// blocks do, and no light block does.
	Retention, KeepHeaders time.Duration
	Logger                 *slog.Logger
}

// Ingester writes one archive, unless another server does.
type Ingester struct {
	Options
	client *client.Client
	peers  []*serverrpc.Client

	leading atomic.Bool
	problem atomic.Pointer[error]
}

// New returns an ingester, which does nothing until [Ingester.Run].
func New(opts Options) (*Ingester, error) {
	in := &Ingester{Options: opts}
	in.setProblem(errors.New("the archive has not been compared with the chain yet"))
	in.Reader.MaxAge = 0
	in.Reader.OnLiar = func(lie *client.VerificationError) {
		opts.Relay.Ban(lie.Source)
		if opts.Reader.OnLiar != nil {
			opts.Reader.OnLiar(lie)
		}
	}
	for _, address := range opts.Reader.Servers {
		peer, err := serverrpc.New(address, opts.Reader.RequestTimeout)
		if err != nil {
			return nil, err
		}
		in.peers = append(in.peers, peer)
	}
	return in, nil
}

// Leading reports whether this server is the one that ingests.
func (in *Ingester) Leading() bool { return in.leading.Load() }

// Problem returns what the ingester is waiting out, if anything. It may name the sources.
func (in *Ingester) Problem() error { return *in.problem.Load() }

func (in *Ingester) setProblem(err error) { in.problem.Store(&err) }

// Run works until the context ends, and then returns nil. It waits out sources and a
// database that are away, and returns an error for what waiting cannot cure.
func (in *Ingester) Run(ctx context.Context) error {
	err := in.retry(ctx, func() (err error) {
		in.client, err = client.Dial(ctx, in.Reader)
		return err
	})
	if err == nil {
		defer in.client.Close()
		err = in.retry(ctx, func() error { return in.compareWithChain(ctx) })
	}
	for owner := rand.Text(); err == nil && ctx.Err() == nil; sleep(ctx, leaseRenewal) {
		if granted, _ := in.Archive.Lease(ctx, owner, leaseTerm); granted { // readiness shows a database that is away
			err = in.lead(ctx, owner)
		}
		if err != nil {
			break
		}
	}
	for _, peer := range in.peers {
		peer.Close()
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

var errLeaseLost = errors.New("the lease is lost")

// lead ingests for as long as the lease can be renewed.
func (in *Ingester) lead(ctx context.Context, owner string) error {
	in.leading.Store(true)
	in.Logger.Info("ingesting", "archive", in.Archive.String(), "height", in.Archive.State().Height)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return in.follow(groupCtx) })
	group.Go(func() error { in.backfill(groupCtx); return nil })
	group.Go(func() error { in.keepHeaders(groupCtx); return nil })
	group.Go(func() error { in.prune(groupCtx); return nil })
	group.Go(func() error {
		for sleep(groupCtx, leaseRenewal) {
			if granted, err := in.Archive.Lease(groupCtx, owner, leaseTerm); !granted && err == nil {
				return errLeaseLost
			}
		}
		return nil
	})
	err := group.Wait()
	in.leading.Store(false)
	if errors.Is(err, errLeaseLost) {
		in.Logger.Warn("another server has taken over ingesting")
		in.setProblem(nil)
		return nil
	}
	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = in.Archive.Lease(release, owner, 0) // failing that, it expires
	return err
}

// retry repeats op until it succeeds, or fails in a way that time does not cure.
func (in *Ingester) retry(ctx context.Context, op func() error) error {
	var logged time.Time
	err := backoff.RetryNotify(func() error {
		err := op()
		for _, lasting := range []error{archive.ErrConflict, client.ErrVerification, client.ErrTrustExpired, client.ErrBadRequest} {
			if errors.Is(err, lasting) {
				return backoff.Permanent(err)
			}
		}
		return err
	}, backoff.WithContext(retry.Delays(100*time.Millisecond, 3*time.Second), ctx), func(err error, _ time.Duration) {
		if in.setProblem(err); time.Since(logged) > time.Minute {
			logged = time.Now()
			in.Logger.Warn("ingest is held up, and will be tried again", "height", in.Archive.State().Height, "error", err)
		}
	})
	if err == nil {
		in.setProblem(nil)
	}
	return err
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
