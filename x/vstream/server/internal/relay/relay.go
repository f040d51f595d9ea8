// Package relay is a cache between readers and the server's nodes: it fetches each head,
// proof and header once, however many ask for it. Its errors are gRPC statuses, which go
// to the public and so do not name the nodes.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/internal/watch"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/bytecache"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// These bound the calls to nodes at once, since a node's queries hold up its consensus. They
// leave 6 of a node's 16 requests to ingest, which does not come through here.
const (
	recentCalls    = 5
	oldCalls       = 2
	oldHeaderCalls = 1 // apart, since a new reader needs its trust root's
	ownCalls       = 2 // the server's own upkeep
)

var errNoNode = status.Error(codes.Unavailable, "the server cannot reach its node")

// Relay is safe for concurrent use. Callers must not change what it returns.
type Relay struct {
	reader *reader.Reader
	tip    *watch.Tip

	recent, old, oldHeaders, own *gate.Lane

	cache      *bytecache.Cache[string, any]
	flights    singleflight.Group
	validators atomic.Pointer[cmttypes.ValidatorSet] // the last that were fetched

	heads    *lru.Cache[string, head]
	fetching *semaphore.Weighted // held while heads are fetched
}

// New returns a relay for the reader's nodes. Other servers are never asked, since they may ask this one.
func New(r *reader.Reader, tip *watch.Tip, cacheBytes int) *Relay {
	heads, _ := lru.New[string, head](cachedHeads) // fails only on a size below 1
	return &Relay{
		reader: r, tip: tip,
		recent: gate.NewLane("the node", recentCalls), old: gate.NewLane("old state", oldCalls),
		oldHeaders: gate.NewLane("old headers", oldHeaderCalls), own: gate.NewLane("the node", ownCalls),
		cache: bytecache.New[string, any](cacheBytes), heads: heads, fetching: semaphore.NewWeighted(1),
	}
}

// ask tries each node in turn. Its error is NOT_FOUND only if all of them say so.
func (r *Relay) ask(ctx context.Context, call func(context.Context, *source.Node) error) error {
	return r.askIn(ctx, r.old, call)
}

// askIn is ask with another lane for a bulk request.
func (r *Relay) askIn(ctx context.Context, bulk *gate.Lane, call func(context.Context, *source.Node) error) error {
	lane := r.own
	if gate.IsBulk(ctx) {
		lane = bulk
	} else if gate.IsPublic(ctx) {
		lane = r.recent
	}
	leave, err := lane.Enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	err = r.reader.Pool.Among(ctx, source.Of[*source.Node](r.reader.Pool), nil, func(ctx context.Context, e *source.Endpoint) error {
		err := call(ctx, e.Source.(*source.Node))
		if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.Answer.From == transport.Application {
			return pool.Behindf("%v", err) // anyone can ask what the application turns down, so the node has not failed
		}
		return err
	})
	if u, ok := errors.AsType[*pool.Unavailable](err); ok && u.Missing == u.Sources() {
		return status.Error(codes.NotFound, "the server's nodes no longer have that height")
	} else if err != nil {
		return errNoNode
	}
	return nil
}

// shared returns the cached value of a key, or fetches it [once] and caches it.
func shared[T any](ctx context.Context, r *Relay, key string, fetch func(context.Context) (value T, size int, err error)) (T, error) {
	if value, ok := r.cache.Get(key); ok {
		return value.(T), nil
	}
	return once(ctx, r, key, func(ctx context.Context) (T, error) {
		if value, ok := r.cache.Get(key); ok {
			return value.(T), nil
		}
		value, size, err := fetch(ctx)
		if err != nil {
			return value, err
		}
		return r.cache.Add(key, value, len(key)+size).(T), nil
	})
}

// once runs one fetch for all who ask for a key meanwhile.
func once[T any](ctx context.Context, r *Relay, key string, fetch func(context.Context) (T, error)) (T, error) {
	flight := r.flights.DoChan(key, func() (_ any, err error) {
		defer func() { // here a panic would end the process
			if cause := recover(); cause != nil {
				r.reader.Config.Logger.Error("a node's answer caused a panic", "key", key, "panic", cause)
				err = errNoNode
			}
		}()
		// The work must outlive the caller that began it.
		config := r.reader.Config
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), config.Transport.Timeout*time.Duration(len(config.Nodes)+1))
		defer cancel()
		return fetch(ctx)
	})
	var value T
	select {
	case <-ctx.Done():
		return value, ctx.Err()
	case result := <-flight:
		value, _ = result.Val.(T)
		return value, result.Err
	}
}

// Refresh returns once the tip is at least what the nodes had committed when it was called.
func (r *Relay) Refresh(ctx context.Context) error {
	if r.tip.Refresh(ctx) != nil {
		return cmp.Or(ctx.Err(), errNoNode)
	}
	return nil
}

// Problem returns an error while the tip cannot be followed.
func (r *Relay) Problem() error {
	if r.tip.Problem() != nil {
		return errNoNode
	}
	return nil
}

// reach fails unless the chain has a height.
func (r *Relay) reach(ctx context.Context, height int64) error {
	if tip, _ := r.tip.Height(); height <= tip {
		return nil
	}
	if err := r.Refresh(ctx); err != nil {
		return err
	}
	if tip, _ := r.tip.Height(); height > tip {
		return status.Errorf(codes.NotFound, "height %d is in the future: the chain is at height %d", height, tip)
	}
	return nil
}

// verified returns the header at a height if the server has just verified it, or nil.
func (r *Relay) verified(height int64) *cmttypes.LightBlock {
	if r.reader.Light == nil {
		return nil
	}
	return r.reader.Light.Known(height)
}

// Header returns the light block at a height. An old one is only well formed: readers verify it.
func (r *Relay) Header(ctx context.Context, height int64) (*archive.Header, error) {
	if err := r.reach(ctx, height); err != nil {
		return nil, err
	}
	return shared(ctx, r, fmt.Sprint("header ", height), func(ctx context.Context) (_ *archive.Header, size int, err error) {
		block := r.verified(height)
		if block == nil {
			err = r.askIn(ctx, r.oldHeaders, func(ctx context.Context, n *source.Node) (err error) {
				block, err = verify.Fetch(ctx, n, r.reader.Pool.ChainID(), height, r.validators.Load())
				return err
			})
		}
		if err != nil {
			return nil, 0, err
		}
		validators, err := block.ValidatorSet.ToProto()
		if err != nil {
			return nil, 0, err
		}
		r.validators.Store(block.ValidatorSet)
		h := &archive.Header{Height: height, Time: block.Time, ValidatorsHash: block.ValidatorsHash}
		if h.ValidatorSet, err = validators.Marshal(); err != nil {
			return nil, 0, err
		}
		h.SignedHeader, err = block.SignedHeader.ToProto().Marshal()
		return h, len(h.SignedHeader) + len(h.ValidatorSet), err
	})
}

// Streams returns a page of heads at the newest height.
func (r *Relay) Streams(ctx context.Context, prefix string, page []byte, limit uint32) (*serverv1.StreamsResponse, error) {
	tip, _ := r.tip.Height()
	key := fmt.Sprintf("streams %d %d %q %q", tip, limit, prefix, page)
	return shared(ctx, r, key, func(ctx context.Context) (*serverv1.StreamsResponse, int, error) {
		var res *types.QueryStreamsResponse
		err := r.ask(ctx, func(ctx context.Context, n *source.Node) (err error) {
			res, err = n.Streams(ctx, 0, prefix, page, uint64(limit))
			return err
		})
		if err != nil {
			return nil, 0, err
		}
		return &serverv1.StreamsResponse{Streams: res.Streams, Next: res.Pagination.GetNextKey(), Height: res.Height}, 2 * res.Size(), nil
	})
}
