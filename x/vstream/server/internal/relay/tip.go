package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	pollInterval = time.Second
	// pollSpacing bounds the polls that readers can cause.
	pollSpacing  = 5 * time.Millisecond
	recentBlocks = 32
	// maxReplay is how many blocks' events are fetched when announcements were lost. Past
	// that it is cheaper to fetch the heads again.
	maxReplay = 4
)

// poll is one question to the nodes for their height.
type poll struct {
	done chan struct{}
	err  error
}

func newPoll() *poll { return &poll{done: make(chan struct{})} }

// Run follows the nodes' height, by their events and by polling, until the context ends.
func (r *Relay) Run(ctx context.Context) {
	var listeners sync.WaitGroup
	for _, n := range r.nodes {
		listeners.Go(func() { r.listen(ctx, n) })
		defer n.Close()
	}
	defer listeners.Wait()
	for ctx.Err() == nil {
		r.mu.Lock()
		current := r.nextPoll
		r.nextPoll = newPoll()
		r.mu.Unlock()
		current.err = r.poll(ctx)
		close(current.done)

		time.Sleep(pollSpacing)
		select {
		case <-ctx.Done():
		case <-r.wake:
		case <-time.After(pollInterval):
		}
	}
}

// poll asks every node that works, or failing those the others.
func (r *Relay) poll(ctx context.Context) error {
	var failures []error
	answered := false
	for _, n := range r.Nodes() {
		if answered && n.resting() {
			break
		}
		var height int64
		err := r.Try(ctx, n, func(n *Node) (err error) {
			height, err = n.Height(ctx)
			return err
		})
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", n, err))
			continue
		}
		answered = true
		r.advance(ctx, n, height, nil, false)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if answered {
		r.problem = nil
		return nil
	}
	if r.problem == nil && ctx.Err() == nil {
		r.opts.Logger.Warn("no node answers", "error", errors.Join(failures...))
	}
	r.problem = errNoNode
	return r.problem
}

// listen keeps a subscription open. Where a node serves none, polling has to do.
func (r *Relay) listen(ctx context.Context, n *Node) {
	for !n.banned.Load() {
		if r.admit(ctx, n) == nil {
			_ = n.WatchBlocks(ctx, func(height int64, cells []cometrpc.CellEvent) { r.advance(ctx, n, height, cells, true) })
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
	}
}

// advance moves the tip to a height that a node has, whose events may be known. The
// cached heads stay only if the events of every block in between can be had.
func (r *Relay) advance(ctx context.Context, n *Node, height int64, cells []cometrpc.CellEvent, known bool) {
	r.advancing.Lock()
	defer r.advancing.Unlock()
	tip, _ := r.Tip()
	if height <= tip || n.banned.Load() {
		return
	}
	var blocks [][]serverv1.Change
	for h := tip + 1; h <= height && height-tip <= maxReplay && tip > 0; h++ {
		events, err := cells, error(nil)
		if h < height || !known {
			events, err = n.BlockCells(ctx, h)
		}
		if err != nil {
			break
		}
		blocks = append(blocks, changes(h, events))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if int64(len(blocks)) < height-tip {
		r.heads.Purge()
		r.recent, blocks = nil, nil
	}
	for _, change := range slices.Concat(blocks...) {
		if r.heads.Contains(change.Stream) {
			r.heads.Add(change.Stream, change)
		}
	}
	r.recent = append(r.recent, blocks...)
	r.recent = r.recent[max(0, len(r.recent)-recentBlocks):]
	close(r.moved)
	r.tip, r.moved = height, make(chan struct{})
}

func changes(height int64, events []cometrpc.CellEvent) (changes []serverv1.Change) {
	for i, event := range events {
		changes = append(changes, serverv1.Change{Stream: event.Leaf.ID, Height: height, Sequence: event.Sequence})
		if i == len(events)-1 {
			changes = append(changes, serverv1.Change{Stream: types.JournalID, Height: height, Sequence: event.JournalSequence})
		}
	}
	return changes
}

// Tip returns the newest height that a node was seen to have, which is 0 at first, and
// a channel that is closed when that rises.
func (r *Relay) Tip() (int64, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tip, r.moved
}

// Problem returns an error while no node answers.
func (r *Relay) Problem() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.problem
}

// Refresh returns once the tip is at least what the nodes had committed when it was
// called. Callers share polls.
func (r *Relay) Refresh(ctx context.Context) error {
	r.mu.Lock()
	next := r.nextPoll
	r.mu.Unlock()
	select {
	case r.wake <- struct{}{}:
	default:
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-next.done:
		return next.err
	}
}

// reach fails unless the nodes have a height.
func (r *Relay) reach(ctx context.Context, height int64) error {
	if tip, _ := r.Tip(); height <= tip {
		return nil
	}
	if err := r.Refresh(ctx); err != nil {
		return err
	}
	if tip, _ := r.Tip(); height > tip {
		return status.Errorf(codes.NotFound, "height %d is in the future: the chain is at height %d", height, tip)
	}
	return nil
}

// Changes returns the tip, and what is remembered of the blocks after a height.
func (r *Relay) Changes(after int64) (tip int64, changes []serverv1.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tip, slices.Concat(r.blocksAfter(after)...)
}

func (r *Relay) blocksAfter(height int64) [][]serverv1.Change {
	return r.recent[len(r.recent)-int(min(max(r.tip-height, 0), int64(len(r.recent)))):]
}
