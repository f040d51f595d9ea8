package watch

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
)

const (
	tipInterval = time.Second
	// tipSpacing bounds the polls that callers can cause.
	tipSpacing   = 5 * time.Millisecond
	recentBlocks = 32
	// When announcements were lost, the changes of so many blocks are fetched, for so long.
	maxReplay  = 4
	replayTime = 500 * time.Millisecond
)

// Tip follows the newest header that some nodes have and that verifies, so no node's
// claim can move it. It also remembers what the last blocks are said to have changed.
type Tip struct {
	pool  *source.Pool
	light *verify.Light // nil if verification is off
	nodes []*source.Endpoint
	wake  chan struct{} // asks for a poll at once

	mu       sync.Mutex
	height   int64
	moved    chan struct{}
	changes  map[int64]source.Changes // by height, around the tip
	nextPoll *poll
	problem  error
}

// poll is one question to the nodes for their height.
type poll struct {
	done chan struct{}
	err  error
}

// NewTip returns the tip of a pool's nodes, which is 0 until [Tip.Run].
func NewTip(p *source.Pool, light *verify.Light) *Tip {
	return &Tip{
		pool: p, light: light, nodes: source.Of[*source.Node](p), wake: make(chan struct{}, 1), moved: make(chan struct{}),
		changes: map[int64]source.Changes{}, nextPoll: &poll{done: make(chan struct{})}, problem: errors.New("no node has answered yet"),
	}
}

// Run listens and polls until the context ends.
func (t *Tip) Run(ctx context.Context) {
	var listeners sync.WaitGroup
	defer listeners.Wait()
	for _, e := range t.nodes {
		listeners.Go(func() {
			listen(ctx, e, e.Source.(*source.Node).WatchAll, func(report source.Report) {
				t.remember(report.Height, report.Changes)
				_ = t.pool.Try(ctx, e, func(ctx context.Context, e *source.Endpoint) error { // the next poll reports a problem
					return t.advance(ctx, e, report.Height)
				})
			})
		})
	}
	for ctx.Err() == nil {
		t.poll(ctx)
		_ = retry.Sleep(ctx, tipSpacing)
		select {
		case <-ctx.Done():
		case <-t.wake:
		case <-time.After(tipInterval):
		}
	}
}

func (t *Tip) poll(ctx context.Context) {
	t.mu.Lock()
	current := t.nextPoll
	t.nextPoll = &poll{done: make(chan struct{})}
	t.mu.Unlock()
	defer close(current.done)

	current.err = t.pool.Each(ctx, t.nodes, func(ctx context.Context, e *source.Endpoint) error {
		claimed, err := e.Source.Height(ctx)
		if err != nil {
			return err
		}
		return t.advance(ctx, e, claimed)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.problem = current.err
}

// advance moves the tip toward the height that a node claims, as far as its headers verify.
func (t *Tip) advance(ctx context.Context, e *source.Endpoint, claimed int64) error {
	e.SetHeight(claimed)
	tip, _ := t.Height()
	if claimed <= tip {
		return nil
	}
	var header *cmttypes.LightBlock
	var err error
	switch {
	case t.light == nil:
		header, err = e.Source.LightBlock(ctx, claimed, nil)
	case claimed < t.light.RootHeight():
		err = pool.Behindf("it is at height %d, below the trust root", claimed)
	default:
		header, err = t.light.Newest(ctx, e, claimed)
	}
	if err != nil {
		return err
	}
	reached := min(header.Height, claimed)
	t.replay(ctx, e.Source.(*source.Node), tip, reached)

	t.mu.Lock()
	defer t.mu.Unlock()
	if reached > t.height {
		close(t.moved)
		t.height, t.moved = reached, make(chan struct{})
		maps.DeleteFunc(t.changes, func(height int64, _ source.Changes) bool { return !t.near(height) })
	}
	return nil
}

// replay fetches the changes that were not announced, if they are few and come at once.
func (t *Tip) replay(ctx context.Context, node *source.Node, after, through int64) {
	ctx, cancel := context.WithTimeout(ctx, replayTime)
	defer cancel()
	for height := after + 1; height <= through && after > 0 && through-after <= maxReplay; height++ {
		t.mu.Lock()
		known := t.changes[height] != nil
		t.mu.Unlock()
		if !known {
			t.remember(height, node.Changes(ctx, height))
		}
	}
}

func (t *Tip) near(height int64) bool {
	return t.height-recentBlocks < height && height <= t.height+recentBlocks
}

func (t *Tip) remember(height int64, changes source.Changes) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if changes != nil && t.near(height) {
		t.changes[height] = changes
	}
}

// Height returns the tip, and a channel that is closed when that rises.
func (t *Tip) Height() (int64, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.height, t.moved
}

// Recent returns the tip, and what each of the last blocks through it changed, oldest
// first. A block of which nothing was heard has nil. Callers must not change them.
func (t *Tip) Recent() (tip int64, blocks []source.Changes) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for height := max(t.height-recentBlocks, 0) + 1; height <= t.height; height++ {
		blocks = append(blocks, t.changes[height])
	}
	return t.height, blocks
}

// Problem returns why the last poll failed, if it did. Its text names the nodes.
func (t *Tip) Problem() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problem
}

// Refresh returns once the tip is at least what the nodes had committed when it was
// called. Callers share polls.
func (t *Tip) Refresh(ctx context.Context) error {
	t.mu.Lock()
	next := t.nextPoll
	t.mu.Unlock()
	select {
	case t.wake <- struct{}{}:
	default:
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-next.done:
		return next.err
	}
}
