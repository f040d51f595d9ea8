// Package txnode is what the publisher and the relayer share to send transactions: the
// questions that they put to a chain's nodes, their patience with them, and the encoding of a
// signed transaction.
package txnode

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

// dialPatience is short, as a node that has never answered is likely a wrong address.
const dialPatience = 3 * time.Second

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
}

type node struct{ *transport.Client }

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
	c := &Chain{nodes: pool.New(pool.Options{ChainID: opts.ChainID}, nodes, nil), onRetry: opts.OnRetry}
	if c.onRetry == nil {
		c.onRetry = func(error) {}
	}
	return c, nil
}

// Reach returns the chain's ID once a node of it has answered.
func (c *Chain) Reach(ctx context.Context) (chainID string, _ error) {
	err := pool.Retry(ctx, dialPatience, func() error {
		return c.ask(ctx, func(context.Context, node) error { return nil })
	})
	if lie, wrongChain := errors.AsType[*pool.Lie](err); wrongChain {
		return "", fmt.Errorf("the node at %s: %s; correct the chain ID or the node", lie.Source, lie.Reason)
	}
	return c.nodes.ChainID(), err
}

// Close releases the idle connections. The chain stays usable.
func (c *Chain) Close() {
	for _, e := range c.nodes.Sources() {
		e.Source.Close()
	}
}

// unanswered is a question that no node answered. Its meaning is that of the last one's failure.
type unanswered struct {
	all  *pool.Unavailable
	last error
}

func (u unanswered) Error() string   { return strings.Join(u.all.Reasons, "; ") }
func (u unanswered) Unwrap() []error { return []error{u.all, u.last} }

// ask puts a question to the nodes in turn, and again for as long as one is only busy. A
// [*Refusal] is the chain's answer, and so goes to no other node.
func (c *Chain) ask(ctx context.Context, question func(context.Context, node) error) (err error) {
	interrupted := pool.Retry(ctx, pool.Forever, func() error {
		var last error
		err = c.nodes.Do(ctx, func(ctx context.Context, e *pool.Endpoint[node]) error {
			last = question(ctx, e.Source)
			if _, refused := errors.AsType[*Refusal](last); refused {
				return pool.Fatal(last)
			} else if transport.MeaningOf(last) == transport.Absent {
				return pool.Missingf("%v", last)
			}
			return last
		})
		all, ok := errors.AsType[*pool.Unavailable](err)
		if !ok {
			return nil
		}
		if err = (unanswered{all, cmp.Or[error](last, all)}); all.Busy == 0 {
			return nil
		}
		c.onRetry(err)
		return all
	})
	return cmp.Or(interrupted, err)
}
