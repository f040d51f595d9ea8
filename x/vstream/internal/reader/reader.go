// Package reader joins the pool, the light client and the watcher into verified reads of
// the chain's state. The public client and the stream server each hold one.
package reader

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/internal/watch"
)

// DialPatience is short, since the usual cause of a failed first contact is a wrong address.
const DialPatience = 3 * time.Second

var (
	// ErrBadRequest means that an argument or the configuration is wrong.
	ErrBadRequest = errors.New("bad request")
	// ErrFutureHeight is an ErrBadRequest for a height that the chain has not reached.
	ErrFutureHeight = fmt.Errorf("%w: the height is in the future", ErrBadRequest)
)

// BadRequestf returns an [ErrBadRequest].
func BadRequestf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrBadRequest, fmt.Errorf(format, args...))
}

// Reader is safe for concurrent use.
type Reader struct {
	Config  Config // with its defaults
	Pool    *source.Pool
	Light   *verify.Light // nil if verification is off
	Watcher *watch.Watcher

	budget *walk.Budget
	seen   atomic.Int64 // the newest height that was read without verification
}

// New returns a reader, which has sent nothing yet. Close it when done.
func New(config Config) (*Reader, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	all, err := source.Open(config.Transport, config.Servers, slices.Concat(config.Nodes, config.Witnesses))
	if err != nil {
		return nil, BadRequestf("%w", err)
	}
	r, serving := &Reader{Config: config, budget: walk.NewBudget(config.MemoryBudget)}, len(all)-len(config.Witnesses)
	r.Pool = pool.New(pool.Options{ChainID: config.Trust.ChainID, Logger: config.Logger, OnLie: r.reportLiar}, all[:serving], all[serving:])
	r.Watcher = watch.New(r.Pool, config.PollInterval, r.ProofLag())
	if config.NoVerify {
		config.Logger.Warn("verification is off: a source can make up any value")
	} else if r.Light, err = verify.NewLight(r.Pool, LightOptions(config)); err != nil {
		r.Pool.Close()
		return nil, err
	}
	return r, nil
}

// Connect returns once any source has answered for the right chain.
func (r *Reader) Connect(ctx context.Context) error {
	return pool.Retry(ctx, min(DialPatience, r.Config.Timeout), func() error {
		return r.Pool.Each(ctx, r.Pool.Sources(), func(context.Context, *source.Endpoint) error { return nil })
	})
}

// Close ends all reads, saves the light client's state and releases the connections.
func (r *Reader) Close() {
	r.Pool.Close()
	if r.Light != nil {
		r.Light.Close()
	}
}

func (r *Reader) reportLiar(lie *pool.Lie) {
	r.Config.Logger.Error("a source failed verification, and will not be used again", "source", lie.Source, "reason", lie.Reason,
		"evidence_bytes", len(lie.Evidence), "evidence_sha256", fmt.Sprintf("%x", sha256.Sum256(lie.Evidence)))
	if r.Config.OnLiar != nil {
		r.Config.OnLiar(lie)
	}
}

// ProofLag is how far readable state is behind the newest header: the state after
// block H is proved by header H+1.
func (r *Reader) ProofLag() int64 {
	if r.Config.NoVerify {
		return 0
	}
	return 1
}

// WalkOptions returns those of a walk that retries for so long while no source works.
func (r *Reader) WalkOptions(patience time.Duration) walk.Options {
	return walk.Options{Pool: r.Pool, Budget: r.budget, Patience: patience}
}
