package watch

import (
	"context"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// A block that a follower passes over costs a request of its own for that stream's cell,
// while proofs share requests. So in a crowd, one that is a few blocks behind takes each in turn.
const (
	crowd    = 32
	maxSteps = 64
)

// Waiter is one follower's place in a [Watcher], whose lock guards it.
type Waiter struct {
	watcher *Watcher
	id      string
	signal  chan struct{}

	// What the follower has read.
	height   int64
	sequence uint64
	step     int64 // see [Waiter.Step]

	// What sources have said since.
	readable    int64 // the highest height reported as readable since the last wake
	first, last int64 // the heights of the earliest and the latest unread change; 0 if none
	audit       bool
}

func (w *Waiter) hear(readable int64, change source.Change) {
	w.readable = max(w.readable, readable)
	if change.Sequence > w.sequence {
		height := max(change.Height, w.height+1)
		if w.first == 0 || height < w.first {
			w.first = height
		}
		w.last = max(w.last, height)
	}
	if w.due() {
		w.nudge()
	}
}

func (w *Waiter) due() bool { return w.audit || w.first > 0 && w.readable >= w.first }

func (w *Waiter) nudge() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// Wait records that the stream stood at a sequence at a height, and returns when
// another read is worthwhile, or after so long.
func (w *Waiter) Wait(ctx context.Context, height int64, sequence uint64, longest time.Duration) error {
	w.watcher.mu.Lock()
	if height < w.step { // the sources cannot keep that report's promise
		w.readable = 0
	}
	w.height, w.sequence, w.step = height, sequence, 0
	if w.last <= height {
		w.first, w.last = 0, 0
	} else {
		w.first = max(w.first, height+1)
	}
	w.watcher.mu.Unlock()

	timeout := time.NewTimer(longest)
	defer timeout.Stop()
	for !w.take() {
		select {
		case <-timeout.C:
			return nil
		case <-w.signal:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// take reports whether a read is due. Each report causes at most one, apart from steps.
func (w *Waiter) take() bool {
	w.watcher.mu.Lock()
	defer w.watcher.mu.Unlock()
	if !w.due() {
		return false
	}
	behind := w.readable - w.first
	if w.audit = false; w.first > 0 && 0 < behind && behind <= maxSteps && w.watcher.count >= crowd {
		w.step = w.first
	} else {
		w.readable = 0
	}
	return true
}

// Step returns the height of the first unread change, if a follower that wants every entry
// should read that before the newest state. Otherwise it returns 0.
func (w *Waiter) Step() int64 {
	w.watcher.mu.Lock()
	defer w.watcher.mu.Unlock()
	return w.step
}

// Close stops listening.
func (w *Waiter) Close() {
	all := w.watcher
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.waiters[w.id] = slices.DeleteFunc(all.waiters[w.id], func(other *Waiter) bool { return other == w }); len(all.waiters[w.id]) == 0 {
		delete(all.waiters, w.id)
		all.ids = nil
	}
	if all.count--; all.count == 0 {
		all.stop()
	}
}
