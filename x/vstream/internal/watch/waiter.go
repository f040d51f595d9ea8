package watch

import (
	"context"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// Waiter is one follower's place in a [Watcher], whose lock guards it.
type Waiter struct {
	watcher *Watcher
	id      string
	signal  chan struct{}

	// What the follower has read.
	height   int64
	sequence uint64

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
	w.height, w.sequence = height, sequence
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

// take reports whether a read is due. Each report causes at most one.
func (w *Waiter) take() bool {
	w.watcher.mu.Lock()
	defer w.watcher.mu.Unlock()
	if !w.due() {
		return false
	}
	w.audit, w.readable = false, 0
	return true
}

// Close stops listening.
func (w *Waiter) Close() {
	w.watcher.mu.Lock()
	defer w.watcher.mu.Unlock()
	if delete(w.watcher.waiters, w); len(w.watcher.waiters) == 0 {
		w.watcher.stop()
	}
}
