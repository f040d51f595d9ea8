// Package relay stands between readers and the server's nodes. It follows the newest
// height, and fetches each head, proof and header once, however many ask for it. It
// verifies nothing: readers do. Its errors are gRPC statuses.
package relay

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Options configure a relay.
type Options struct {
	Nodes      []string
	ChainID    string // if empty, the first node to answer names the chain
	Timeout    time.Duration
	CacheBytes int
	Logger     *slog.Logger
}

// Relay is safe for concurrent use. Callers must not change what it returns.
type Relay struct {
	opts    Options
	nodes   []*Node
	chainID atomic.Value // string
	calls   chan struct{}

	cache      *cache
	flights    singleflight.Group
	validators atomic.Pointer[cmttypes.ValidatorSet] // the last that were fetched

	advancing sync.Mutex    // held while the tip moves
	fetching  chan struct{} // held while heads are fetched
	wake      chan struct{} // asks for a poll at once

	mu       sync.Mutex
	tip      int64
	moved    chan struct{}
	recent   [][]serverv1.Change // what the last blocks through tip changed
	heads    *simplelru.LRU[string, serverv1.Change]
	nextPoll *poll
	problem  error
}

// New returns a relay, which knows no height until [Relay.Run].
func New(opts Options) (*Relay, error) {
	r := &Relay{
		opts: opts, calls: make(chan struct{}, maxCalls), cache: newCache(opts.CacheBytes), fetching: make(chan struct{}, 1),
		wake: make(chan struct{}, 1), moved: make(chan struct{}), nextPoll: newPoll(), problem: errNoNode,
	}
	r.chainID.Store(opts.ChainID)
	r.heads, _ = simplelru.NewLRU[string, serverv1.Change](cachedHeads, nil) // fails only on a size below 1
	for _, address := range opts.Nodes {
		rpc, err := cometrpc.New(address, opts.Timeout)
		if err != nil {
			return nil, err
		}
		r.nodes = append(r.nodes, &Node{Client: rpc})
	}
	return r, nil
}

// ChainID returns the nodes' chain, or "" while that is unknown.
func (r *Relay) ChainID() string { return r.chainID.Load().(string) }

// shared returns the cached value of a key, or fetches it once for all who ask meanwhile.
func shared[T any](ctx context.Context, r *Relay, key string, fetch func(context.Context, *Node) (value T, size int, err error)) (T, error) {
	if value, ok := r.cache.get(key); ok {
		return value.(T), nil
	}
	flight := r.flights.DoChan(key, func() (_ any, err error) {
		defer func() { // here a panic would end the process
			if cause := recover(); cause != nil {
				r.opts.Logger.Error("a node's answer caused a panic", "key", key, "panic", cause)
				err = errNoNode
			}
		}()
		if value, ok := r.cache.get(key); ok {
			return value, nil
		}
		// The work must outlive the caller that began it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.opts.Timeout*time.Duration(len(r.nodes)+1))
		defer cancel()
		var value T
		err = r.ask(ctx, func(n *Node) (err error) {
			var size int
			if value, size, err = fetch(ctx, n); err == nil {
				r.cache.add(key, value, size)
			}
			return err
		})
		return value, err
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

// Proof returns a stream's proof at a height.
func (r *Relay) Proof(ctx context.Context, height int64, id string) (serverv1.Proof, error) {
	if err := r.reach(ctx, height); err != nil {
		return serverv1.Proof{}, err
	}
	return shared(ctx, r, fmt.Sprint("proof ", height, " ", id), func(ctx context.Context, n *Node) (proof serverv1.Proof, size int, err error) {
		answers, err := n.Query(ctx, []cometrpc.Read{{ID: id, Height: height}}, true)
		if err == nil {
			err = answers[0].Err()
		}
		if err != nil {
			return proof, 0, err
		}
		proof.Value = answers[0].Value
		for _, op := range answers[0].Proof.GetOps() {
			proof.Ops = append(proof.Ops, serverv1.ProofOp(op))
		}
		return proof, proof.Size(), nil
	})
}

// Header returns the light block at a height.
func (r *Relay) Header(ctx context.Context, height int64) (*archive.Header, error) {
	if err := r.reach(ctx, height); err != nil {
		return nil, err
	}
	return shared(ctx, r, fmt.Sprint("header ", height), func(ctx context.Context, n *Node) (*archive.Header, int, error) {
		block, err := n.LightBlock(ctx, height, r.validators.Load())
		if err != nil {
			return nil, 0, err
		}
		if err := block.ValidateBasic(r.ChainID()); err != nil || block.Height != height {
			return nil, 0, fmt.Errorf("its header for height %d is malformed", height)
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
	tip, _ := r.Tip()
	key := fmt.Sprintf("streams %d %d %q %q", tip, limit, prefix, page)
	return shared(ctx, r, key, func(ctx context.Context, n *Node) (*serverv1.StreamsResponse, int, error) {
		var res types.QueryStreamsResponse
		req := &types.QueryStreamsRequest{Prefix: prefix, Pagination: &query.PageRequest{Key: page, Limit: uint64(limit)}}
		if err := n.QueryModule(ctx, "Streams", 0, req, &res); err != nil {
			return nil, 0, err
		}
		return &serverv1.StreamsResponse{Streams: res.Streams, Next: res.Pagination.GetNextKey(), Height: res.Height}, 2 * res.Size(), nil
	})
}
