package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
)

const (
	// maxCalls bounds the calls to nodes at once, since a node's queries hold up its consensus.
	maxCalls = 8
	// restTime is how long a node that failed is asked only after the others.
	restTime = 10 * time.Second
)

// Node is one of the server's nodes.
type Node struct {
	*cometrpc.Client
	admitted atomic.Bool // it named the right chain
	banned   atomic.Bool
	failedAt atomic.Int64 // Unix nanoseconds
}

func (n *Node) resting() bool { return time.Since(time.Unix(0, n.failedAt.Load())) < restTime }

// Ban stops using a node that was caught lying.
func (r *Relay) Ban(name string) {
	for _, n := range r.nodes {
		if n.String() == name {
			n.banned.Store(true)
		}
	}
}

// Nodes returns the nodes that are not banned, with those that failed lately last.
func (r *Relay) Nodes() []*Node {
	var working, resting []*Node
	for _, n := range r.nodes {
		switch {
		case n.banned.Load():
		case n.resting():
			resting = append(resting, n)
		default:
			working = append(working, n)
		}
	}
	return slices.Concat(working, resting)
}

// Try runs call on a node once that is known to be on the chain, and records a failure to reach it.
func (r *Relay) Try(ctx context.Context, n *Node, call func(*Node) error) error {
	err := r.admit(ctx, n)
	if err == nil {
		err = call(n)
	}
	if err != nil && !Refused(err) && ctx.Err() == nil {
		n.failedAt.Store(time.Now().UnixNano())
	}
	return err
}

func (r *Relay) admit(ctx context.Context, n *Node) error {
	if n.admitted.Load() {
		return nil
	}
	chainID, err := n.ChainID(ctx)
	if err != nil {
		return err
	}
	r.chainID.CompareAndSwap("", chainID)
	if want := r.ChainID(); chainID != want {
		return fmt.Errorf("it serves the chain %.60q, not %q", chainID, want)
	}
	n.admitted.Store(true)
	return nil
}

// Refused reports whether a node answered that it does not have something, or will not give it.
func Refused(err error) bool {
	_, refused := errors.AsType[*cometrpc.Error](err)
	return refused || errors.Is(err, cometrpc.ErrResultsDiscarded)
}

// ask tries each node in turn. Its error is NOT_FOUND if all refuse, and otherwise
// UNAVAILABLE. It goes to the public, so it does not name the nodes.
func (r *Relay) ask(ctx context.Context, call func(*Node) error) error {
	select {
	case r.calls <- struct{}{}:
		defer func() { <-r.calls }()
	case <-ctx.Done():
		return status.Error(codes.Unavailable, "the server's nodes are busy")
	}
	var refusals []string
	nodes := r.Nodes()
	for _, n := range nodes {
		err := r.Try(ctx, n, call)
		if err == nil {
			return nil
		}
		if Refused(err) {
			refusals = append(refusals, err.Error())
		}
	}
	if len(nodes) > 0 && len(refusals) == len(nodes) {
		return status.Error(codes.NotFound, strings.Join(refusals, "; "))
	}
	return errNoNode
}

var errNoNode = status.Error(codes.Unavailable, "the server cannot reach its node")
