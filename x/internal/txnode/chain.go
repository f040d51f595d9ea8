// Package txnode is what the publisher and the relayer share to send transactions: the
// questions that they put to a chain's nodes, their patience with them, and the [Sender], which
// sees each transaction into a block or to its expiry.
package txnode

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

const (
	// dialPatience is short, as a node that has never answered is likely a wrong address.
	dialPatience = 3 * time.Second
	// heightSamples is how often [Chain.Newest] asks, since each answer may be from another
	// node behind a balancer.
	heightSamples = 6
)

// Options configure a chain.
type Options struct {
	transport.Options
	// ChainID, if set, must be the nodes'.
	ChainID string
	// OnRetry, if set, is told of each problem that is being waited out.
	OnRetry func(error)
}

// Chain puts each question to the first of a chain's nodes that answers it. Questions about
// state name their height, so it does not matter which one does. Errors that no retry can cure
// are marked by [pool.Fatal].
type Chain struct {
	nodes   *pool.Pool[node]
	onRetry func(error)

	stranger atomic.Pointer[pool.Lie] // a node of another chain
	mempool  atomic.Pointer[endpoint] // the node that was last given a transaction

	mu     sync.Mutex
	newest int64 // the greatest height that a node has named
}

type (
	node     struct{ *transport.Client }
	endpoint = pool.Endpoint[node]
)

func (n node) ChainID(ctx context.Context) (string, error) {
	chainID, catchingUp, err := n.Status(ctx)
	if catchingUp {
		return "", errors.New("it is still catching up with its chain")
	}
	return chainID, err
}

// Height is the application's, from a query that no cache has seen. A reader is only delayed by
// an old height, but a sender would take its own last transaction for a competitor's.
func (n node) Height(ctx context.Context) (int64, error) {
	result, err := n.Query(ctx, transport.Query{Path: "/app/version", Data: []byte(rand.Text())})
	return result.Height, err
}

// Addresses joins the two fields in which a configuration names nodes. The first may be empty.
func Addresses(first string, more []string) []string {
	if first == "" {
		return more
	}
	return append([]string{first}, more...)
}

// Open returns the chain of the nodes at the addresses. It sends nothing yet.
func Open(opts Options, addresses ...string) (*Chain, error) {
	clients, err := transport.Open(opts.Options, addresses...)
	if err != nil {
		return nil, err
	}
	var nodes []node
	for _, client := range clients {
		nodes = append(nodes, node{client})
	}
	c := &Chain{onRetry: opts.OnRetry}
	c.nodes = pool.New(pool.Options{ChainID: opts.ChainID, Logger: opts.Logger, OnLie: c.stranger.Store}, nodes, nil)
	if c.onRetry == nil {
		c.onRetry = func(error) {}
	}
	return c, nil
}

// Reach returns the chain's ID once a node of it has answered. A node of another chain is an error.
func (c *Chain) Reach(ctx context.Context) (chainID string, _ error) {
	err := pool.Retry(ctx, dialPatience, func() error {
		return c.route(ctx, c.toAll, func(context.Context, *endpoint) error { return nil })
	})
	if lie := c.stranger.Load(); lie != nil {
		return "", fmt.Errorf("the node at %s: %s; correct the chain ID or the node", lie.Source, lie.Reason)
	}
	return c.nodes.ChainID(), err
}

// Height returns the last height that any node has committed. It never goes back, although a
// load balancer may.
func (c *Chain) Height(ctx context.Context) (int64, error) {
	claimed, newest, err := c.survey(ctx)
	if err == nil && claimed < newest {
		err = Quietly(fmt.Errorf("the node is at height %d, and has yet to reach %d", claimed, newest))
	}
	return newest, err
}

// Newest is Height for a caller who cannot tell an old state from the present one.
func (c *Chain) Newest(ctx context.Context) (newest int64, err error) {
	for range heightSamples {
		if _, newest, err = c.survey(ctx); err != nil {
			break
		}
	}
	return newest, err
}

// survey asks every node for its height, so that those which are behind are asked last.
func (c *Chain) survey(ctx context.Context) (claimed, newest int64, _ error) {
	if err := c.route(ctx, c.toAll, pool.Ping); err != nil {
		return 0, 0, err
	}
	for _, e := range c.nodes.Sources() {
		claimed = max(claimed, e.Height())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newest = max(c.newest, claimed, 1)
	return claimed, c.newest, nil
}

// Close releases the idle connections. The chain stays usable.
func (c *Chain) Close() {
	for _, e := range c.nodes.Sources() {
		e.Source.Close()
	}
}

// unanswered is a question that no node answered. Its meaning is that of a node which withheld
// the answer, or else that of the last one's failure.
type unanswered struct {
	all  *pool.Unavailable
	last error
}

func (u unanswered) Error() string   { return strings.Join(u.all.Reasons, "; ") }
func (u unanswered) Unwrap() []error { return []error{u.all, u.last} }

// ask puts a question to the nodes in turn.
func (c *Chain) ask(ctx context.Context, question func(context.Context, node) error) error {
	return c.route(ctx, c.nodes.Do, func(ctx context.Context, e *endpoint) error { return question(ctx, e.Source) })
}

// route runs op on the nodes that a way chooses, and again for as long as one is only busy. A
// [*Refusal] is the chain's answer, and so goes to no other node.
func (c *Chain) route(ctx context.Context, way func(context.Context, pool.Op[node]) error, op pool.Op[node]) (err error) {
	interrupted := pool.Retry(ctx, pool.Forever, func() error {
		var last atomic.Pointer[error]
		last.Store(new(error))
		err = way(ctx, func(ctx context.Context, e *endpoint) error {
			err := op(ctx, e)
			if kept := *last.Load(); !Withheld(kept) && !TooLarge(kept) {
				last.Store(&err)
			}
			if _, refused := errors.AsType[*Refusal](err); refused {
				return pool.Fatal(err)
			} else if Withheld(err) || TooLarge(err) || transport.MeaningOf(err) == transport.Absent {
				return pool.Missingf("%v", err) // the node is good for other questions
			}
			return err
		})
		all, ok := errors.AsType[*pool.Unavailable](err)
		if !ok {
			return nil
		}
		if err = (unanswered{all, cmp.Or[error](*last.Load(), all)}); all.Busy == 0 {
			return nil
		}
		c.onRetry(err)
		return all
	})
	return cmp.Or(interrupted, err)
}

func (c *Chain) toAll(ctx context.Context, op pool.Op[node]) error {
	if all := c.nodes.Sources(); len(all) > 1 {
		return c.nodes.Each(ctx, all, op)
	}
	return c.nodes.Do(ctx, op)
}

// toMempool keeps to one node while it works, since only its mempool is sure to know the
// account's earlier transactions.
func (c *Chain) toMempool(ctx context.Context, op pool.Op[node]) error {
	keep := func(ctx context.Context, e *endpoint) error {
		c.mempool.Store(e)
		return op(ctx, e)
	}
	if e := c.mempool.Load(); len(c.nodes.Sources()) > 1 && e != nil && c.current(e) {
		if err := c.nodes.Among(ctx, []*endpoint{e}, nil, keep); !errors.Is(err, pool.ErrUnavailable) {
			return err
		}
	}
	return c.nodes.Do(ctx, keep)
}

// NextMempool turns to the next node that works and is not behind, if there is one.
func (c *Chain) NextMempool() {
	all := c.nodes.Sources()
	at := slices.Index(all, c.mempool.Load()) + 1
	others := slices.Concat(all[at:], all[:at])
	if next := slices.IndexFunc(others, c.current); next >= 0 {
		c.mempool.Store(others[next])
	}
}

// current allows for one block, by which any node may be behind for a moment.
func (c *Chain) current(e *endpoint) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return e.Healthy() && e.Height() >= c.newest-1
}
