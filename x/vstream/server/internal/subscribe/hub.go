// Package subscribe serves filtered subscriptions over gRPC and Server-Sent Events.
//
// A subscriber is a cursor over the archive, moved by its own goroutine at the pace of
// its own connection. One loop serves old blocks and new ones, so there is no hand-over
// at which a block could be lost, and a slow subscriber delays nobody. Blocks and their
// encodings are shared through a cache.
package subscribe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/bytecache"
)

// pageBlocks and pageBytes bound one read of the archive.
const (
	pageBlocks = 256
	pageBytes  = 1 << 20
)

var (
	errShutdown = problemf(sse.CodeUnavailable, "the server is shutting down; resume after the last checkpoint")
	errWentBack = errors.New("it has lost blocks that it had; restart the server after restoring a database")
)

// Hub serves all subscriptions to one archive.
type Hub struct {
	limits  Limits
	archive *archive.Archive
	chainID func() string
	logger  *slog.Logger
	metrics *metrics
	seats   *seats
	cache   *cache
	permits chan struct{} // to read the archive
	reads   singleflight.Group
	tip     atomic.Pointer[tip]

	ctx  context.Context // ends when Run does
	stop context.CancelCauseFunc
}

// tip is the archive's state as subscribers see it: after its new blocks were cached.
type tip struct {
	archive.State
	passed chan struct{} // closed once a newer one has another position or boundary
}

// New returns a hub, which serves while [Hub.Run] runs. The limits must be valid. ChainID
// names the chain that the server follows, or is "" while that is unknown.
func New(a *archive.Archive, chainID func() string, limits Limits, registry prometheus.Registerer, logger *slog.Logger) *Hub {
	h := &Hub{limits: limits, archive: a, chainID: chainID, logger: logger, permits: make(chan struct{}, limits.MaxCatchingUp)}
	h.seats = &seats{limits: limits, byClient: map[string]int{}}
	h.cache = bytecache.New[key, *block](limits.CacheBytes)
	h.metrics = newMetrics(registry, h.cache)
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	h.tip.Store(&tip{a.State(), make(chan struct{})})
	return h
}

// Run wakes the subscribers for each block that has entries. They learn of empty blocks
// when a checkpoint is due. When the context ends, so do all subscriptions.
func (h *Hub) Run(ctx context.Context) {
	defer h.stop(errShutdown)
	for {
		state, changed := h.archive.Watch()
		last := h.tip.Load()
		if last.Position < state.Position && h.seats.taken() > 0 {
			h.readAhead(ctx, last.Position)
		}
		if last.Position == state.Position && last.Boundary == state.Boundary {
			h.tip.Store(&tip{state, last.passed})
		} else {
			h.tip.Store(&tip{state, make(chan struct{})})
			close(last.passed)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// readAhead spares those who are up to date the queue for permits. If it fails, even by a
// panic, each of them meets the same failure and reports it.
func (h *Hub) readAhead(ctx context.Context, after uint64) {
	defer func() { _ = recover() }()
	_, _ = h.read(ctx, after)
}

// step is what follows a position: a block, or a range that the archive lacks.
type step struct {
	block   *block
	missing *archive.Range
}

// next returns what follows a position that is below the archive's.
func (h *Hub) next(ctx context.Context, after uint64) (step, error) {
	if b, ok := h.cache.Get(key{after: after}); ok {
		return step{block: b}, nil
	}
	// The read is shared, so it must not end with the subscriber who began it.
	read := func() (step, error) {
		shared, err, _ := h.reads.Do(strconv.FormatUint(after, 10), func() (any, error) { return h.read(h.ctx, after) })
		return shared.(step), err
	}
	if h.tip.Load().Recent(after) { // who is up to date does not queue behind those who are not
		next, err := read()
		return next, h.readFailure(ctx, err)
	}
	return withPermit(ctx, h, read)
}

// piece returns a piece of an outline. The archive's lanes bound these reads.
func (h *Hub) piece(ctx context.Context, outline *block, p archive.Piece) (*block, error) {
	k := key{outline.key.after, p}
	if b, ok := h.cache.Get(k); ok {
		return b, nil
	}
	shared, err, _ := h.reads.Do(fmt.Sprint(k), func() (any, error) {
		stored, err := h.archive.ReadPiece(h.ctx, outline.outline, p)
		if err != nil {
			return nil, err
		}
		return cacheBlock(h.cache, stored, p, nil), nil
	})
	b, _ := shared.(*block)
	return b, h.readFailure(ctx, err)
}

// withPermit waits for a turn to read the archive. Nothing is sent while a permit is held.
func withPermit[T any](ctx context.Context, h *Hub, read func() (T, error)) (result T, err error) {
	h.metrics.waiting.Inc()
	select {
	case h.permits <- struct{}{}:
		h.metrics.waiting.Dec()
	case <-ctx.Done():
		h.metrics.waiting.Dec()
		return result, context.Cause(ctx)
	}
	defer func() { <-h.permits }()
	result, err = read()
	return result, h.readFailure(ctx, err)
}

// readFailure returns what a subscriber is told of an error from the archive, if any.
func (h *Hub) readFailure(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, archive.ErrDamaged): // which the archive has logged
		return problemf(sse.CodeUnavailable, "%v; resume after the last checkpoint, here once it is repaired or at another server", err)
	}
	h.logger.Error("a subscription cannot read the archive", "error", err)
	return problemf(sse.CodeUnavailable, "the server cannot read its archive; resume after the last checkpoint")
}

// read caches a page of blocks, and returns the first.
func (h *Hub) read(ctx context.Context, after uint64) (step, error) {
	if b, ok := h.cache.Get(key{after: after}); ok {
		return step{block: b}, nil
	}
	// A page must fit the cache many times over, or readers would evict each other's unread blocks.
	query := archive.Query{After: after, MaxBlocks: pageBlocks, MaxBytes: max(1, min(pageBytes, h.limits.CacheBytes/64)), Outlines: true, Trimmed: true}
	page, err := h.archive.CheckedBlocks(ctx, query)
	if err != nil || page.Missing != nil {
		return step{missing: page.Missing}, err
	}
	if len(page.Blocks) == 0 {
		return step{}, errWentBack
	}
	h.metrics.blocksRead.Add(float64(len(page.Blocks)))
	var first *block
	for _, b := range page.Blocks {
		var pieces []archive.Piece
		if archive.IsOutline(b) {
			if pieces, err = h.archive.Split(ctx, b); err != nil {
				return step{}, err
			}
		}
		first = cmp.Or(first, cacheBlock(h.cache, b, archive.Piece{}, pieces))
	}
	return step{block: first}, nil
}
