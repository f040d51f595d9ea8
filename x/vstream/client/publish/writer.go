package publish

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// queuedBytes is how far a writer's input may be ahead of the chain.
	queuedBytes = 96 << 20
	// linger is how long a group waits for others to share its transaction.
	linger = 50 * time.Millisecond
)

var errClosed = errors.New("the writer is closed")

// Entry is a value for one of the account's streams.
type Entry struct {
	// Name is the stream's, without the account's address.
	Name  string
	Value []byte
	// Kind is types.EndStateFinished or types.EndStateFailed for a value that ends the stream.
	Kind types.EndState
	// Parent and ParentSequence create the stream as a fork, as [Stream.Fork] does. The fork of one
	// of the account's streams waits for all earlier groups, and holds up all later ones.
	Parent         string
	ParentSequence uint64
}

// WriterOptions configure a [Writer]. With the zero value it appends to each stream.
//
// With FirstSequence or AfterHeight, values that a stream has already are compared with the input
// and not sent again, as by [Publisher.Resume]. So a run that was killed can be repeated.
type WriterOptions struct {
	// FirstSequence is where the first value for each stream belongs.
	FirstSequence uint64
	// AfterHeight places the first value for each stream after what it had at this height. Give
	// the [Progress.Height] of the run that is repeated.
	AfterHeight int64
	// OnStart, if set, gets that height before the first transaction is sent.
	OnStart func(height int64)
	// DryRun simulates each transaction, and counts it as committed. Nothing is sent.
	DryRun bool
}

// Progress says how far a [Writer] has got.
type Progress struct {
	// Height is the AfterHeight with which the same input goes on where this run ends. It may rise
	// until the first transaction is sent, and is of no use with FirstSequence.
	Height int64
	// Groups counts those from the first on that are all committed. Later counts the others that
	// are, since streams may overtake each other.
	Groups, Later int
	// Values counts all that are committed. Of those, Skipped were there already.
	Values, Skipped int
	// Streams counts those that groups were written for.
	Streams int
	// Transactions counts those that succeeded, with the sum of their gas limits and fees.
	Transactions int
	Gas          uint64
	Fees         sdk.Coins
}

// GroupError is the reason why a [Writer] could not publish a group. All before it are committed.
type GroupError struct {
	// Group counts the calls of [Writer.Write] that returned nil, from 1.
	Group int
	Err   error
}

func (e *GroupError) Error() string { return fmt.Sprintf("group %d: %v", e.Group, e.Err) }
func (e *GroupError) Unwrap() error { return e.Err }

// Writer appends to any number of streams, of which it must be the only writer from its start.
// It packs many into each transaction, keeps the order of each, and never splits a group. It is safe for
// concurrent use.
//
// It stops at the first group that it cannot publish, and returns that error from then on.
type Writer struct {
	publisher *Publisher
	done      chan struct{}
	wake      chan struct{} // for the engine

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when the engine reports
	params   types.Params
	tracks   map[string]*track
	inbox    []*group
	arrived  time.Time // the first in the inbox
	groups   int       // written
	barrier  int       // the last group that later ones must not overtake
	written  int       // their sizes
	freed    int
	progress Progress
	closed   bool
	err      error
}

// NewWriter starts a writer. It works in the background until it is closed, or the context ends.
func (p *Publisher) NewWriter(ctx context.Context, options WriterOptions) (*Writer, error) {
	if options.AfterHeight < 0 || options.AfterHeight > 0 && options.FirstSequence > 0 {
		return nil, errors.New("give a first sequence or a positive height, not both")
	}
	e := p.engine(options)
	var height int64
	err := p.retry(ctx, func(ctx context.Context) (err error) {
		if height, err = p.node.Newest(ctx); err != nil {
			return err
		}
		return e.readLimits(ctx)
	})
	if err != nil {
		return nil, err
	}
	if options.AfterHeight > height {
		return nil, fmt.Errorf("the chain is at height %d, so no run can have begun at %d", height, options.AfterHeight)
	}
	e.progress.Height = cmp.Or(options.AfterHeight, height)
	w := &Writer{
		publisher: p, done: make(chan struct{}), wake: make(chan struct{}, 1), changed: make(chan struct{}),
		params: e.limits.params, tracks: map[string]*track{}, progress: e.progress,
	}
	e.intake = w.take
	e.report = func() { w.update(func() { w.progress, w.freed, w.params = e.progress, e.freed, e.limits.params }) }
	go func() {
		err := w.work(ctx, e)
		w.update(func() { w.err = err })
		close(w.done)
	}()
	return w, nil
}

func (w *Writer) work(ctx context.Context, e *engine) error {
	for {
		if e.arrivals = e.intake(); len(e.arrivals) > 0 {
			if err := e.run(ctx); err != nil {
				return err
			}
			continue
		}
		w.mu.Lock()
		waiting, closed := len(w.inbox) > 0, w.closed
		w.mu.Unlock()
		var ripe <-chan time.Time
		if waiting {
			ripe = time.After(linger)
		} else if closed {
			return nil
		}
		select {
		case <-ripe:
		case <-w.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// take empties the inbox, once its first group has waited for company.
func (w *Writer) take() (groups []*group) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.arrived) >= linger {
		groups, w.inbox = w.inbox, nil
	}
	return groups
}

func (w *Writer) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	close(w.changed)
	w.changed = make(chan struct{})
}

// await is called with the lock, and gives it up until the condition holds or the writer has failed.
func (w *Writer) await(ctx context.Context, condition func() bool) error {
	for w.err == nil && !condition() {
		changed := w.changed
		w.mu.Unlock()
		select {
		case <-changed:
			w.mu.Lock()
		case <-ctx.Done():
			w.mu.Lock()
			return context.Cause(ctx)
		}
	}
	return w.err
}

// hurry ends the wait for company. It is called with the lock.
func (w *Writer) hurry() {
	w.arrived = time.Time{}
	w.signal()
}

func (w *Writer) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Write queues an atomic group: its entries are committed in one transaction, or none is. It copies
// the values, and waits only while the queue is full.
//
// After an error nothing of the group is queued. One that is about the group itself, such as
// [ErrGroupTooLarge], leaves the writer usable.
func (w *Writer) Write(ctx context.Context, entries ...Entry) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// What a fork inherits depends on its place among the parent's values.
	barrier := slices.ContainsFunc(entries, func(e Entry) bool { return e.Parent != "" && strings.HasPrefix(e.Parent, w.publisher.address+"/") })
	err := w.await(ctx, func() bool {
		return w.written-w.freed < queuedBytes && w.progress.Groups >= w.barrier && (!barrier || w.progress.Groups == w.groups)
	})
	if err != nil {
		return err
	}
	if w.closed {
		return errClosed
	}
	g, fresh, err := w.group(entries)
	if err != nil {
		return err
	}
	if maps.Copy(w.tracks, fresh); barrier {
		w.barrier = g.number
	}
	if w.inbox = append(w.inbox, g); len(w.inbox) == 1 {
		w.arrived = time.Now()
		w.signal()
	}
	w.groups, w.written = g.number, w.written+g.size()
	return nil
}

// group checks entries, and returns them with the streams that are new to the writer.
func (w *Writer) group(entries []Entry) (g *group, fresh map[string]*track, err error) {
	if len(entries) == 0 {
		return nil, nil, types.ErrNoValues.Wrap("the group is empty")
	}
	g = newGroup(w.groups + 1)
	for i, e := range entries {
		t := cmp.Or(w.tracks[e.Name], fresh[e.Name])
		if t == nil {
			if t, err = w.publisher.track(e.Name); err != nil {
				return nil, nil, err
			}
			if fresh == nil {
				fresh = map[string]*track{}
			}
			fresh[e.Name] = t
		}
		e.Name, e.Value, e.Kind = t.name, bytes.Clone(e.Value), cmp.Or(e.Kind, types.EndStateOpen)
		if g.entries = append(g.entries, entry{e, t}); e.Kind < types.EndStateOpen || e.Kind > types.EndStateFailed {
			return nil, nil, fmt.Errorf("%d is not a kind of entry", e.Kind)
		}
		if err := g.entries[i].checkFork(); err != nil {
			return nil, nil, err
		}
	}
	for _, fork := range g.entries {
		if fork.Parent != "" && slices.ContainsFunc(g.entries, func(e entry) bool { return e.track.id == fork.Parent }) {
			return nil, nil, fmt.Errorf("one group cannot both write to %s and fork it", fork.Parent)
		}
	}
	return g, fresh, w.publisher.checkGroup(w.params, g)
}

func (e entry) checkFork() error {
	if e.Parent == "" && e.ParentSequence == 0 {
		return nil
	}
	if err := types.ValidateID(e.Parent); err != nil {
		return fmt.Errorf("the parent: %w", err)
	}
	if e.terminal() {
		return errors.New("a fork needs at least one value that does not end the stream")
	}
	return nil
}

// Flush waits until all that was written before it is committed.
func (w *Writer) Flush(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hurry()
	written := w.groups
	return w.await(ctx, func() bool { return w.progress.Groups >= written })
}

// Close waits until all is committed or the writer has failed, and returns its error. To stop
// sooner, end the writer's context.
func (w *Writer) Close() error {
	w.mu.Lock()
	w.closed = true
	w.hurry()
	w.mu.Unlock()
	<-w.done
	return w.err
}

// Done is closed once the writer has stopped. Close then returns the reason.
func (w *Writer) Done() <-chan struct{} { return w.done }

// Progress returns how far the writer has got.
func (w *Writer) Progress() Progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	progress := w.progress
	progress.Streams = len(w.tracks)
	return progress
}

// Sequence returns the sequence that a stream has reached. It is 0 until the writer has had a
// group for the stream, and has asked the chain about it.
func (w *Writer) Sequence(name string) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.tracks[name]; t != nil {
		return t.tell()
	}
	return 0
}
