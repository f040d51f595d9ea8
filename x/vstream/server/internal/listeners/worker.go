package listeners

import (
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const (
	// verifyWithin is how recently the database must have confirmed the epoch for a batch
	// to go out, so that an owner that was paused doesn't repeat what another delivered.
	verifyWithin = 100 * time.Millisecond
	// progressInterval spaces the writes that only pass blocks with no match.
	progressInterval = 200 * time.Millisecond
	// stepsAhead keeps delivery going while the planner reads its next page.
	stepsAhead = 4
)

// worker delivers one listener's batches to this server's subscribers.
type worker struct {
	engine *Engine
	id     int64
	*definition

	attached atomic.Int32 // rises only under the engine's mutex
	stale    atomic.Bool  // the stored listener may have changed
	wake     chan struct{}
	news     chan struct{} // its streams have new blocks
	rounds   chan *round

	// mutex is held through the writes of a checkpoint, which keeps them in order.
	mutex       sync.Mutex
	subscribers []*Subscription // next in turn first
	term        *term           // nil unless this server owns the listener
	flight      *Batch          // sent, and not yet answered
	standbyTill time.Time       // before which it does not try to become the owner
	alarm       *time.Timer
	failing     bool // a database error was logged, and no write has succeeded since
}

// term is one epoch in which this server owns the listener. Its checkpoint may be ahead of
// the stored one, but only by blocks that had nothing to deliver.
type term struct {
	archive.Listener
	verifiedAt time.Time // when the database last confirmed the epoch
	savedAt    time.Time
	unsaved    map[string]archive.Mark // nil if there is no progress to save

	pending     *step // taken from steps, and not yet acknowledged
	replayTries archive.Tries
	steps       chan *step
	failure     atomic.Pointer[error] // the planner's
	stopPlanner context.CancelFunc
}

func newWorker(e *Engine, id int64, d *definition) *worker {
	w := &worker{engine: e, id: id, definition: d, wake: make(chan struct{}, 1), news: make(chan struct{}, 1), rounds: make(chan *round, 1)}
	w.alarm = time.AfterFunc(time.Hour, func() { signal(w.wake) })
	return w
}

// run lasts while there are subscribers.
func (w *worker) run() {
	e := w.engine
	for idle := false; !idle; {
		select {
		case <-w.wake:
			w.act(func() {})
		case <-e.running.Done():
		}
		e.mutex.Lock()
		if idle = w.attached.Load() == 0 || e.running.Err() != nil; idle {
			delete(e.workers, w.id)
		}
		e.mutex.Unlock()
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.alarm.Stop()
	if w.flight != nil {
		_ = w.takeBack(reasonNone) // It comes again either way.
	}
	w.release()
}

// recheck makes the worker read the stored listener again, soon.
func (w *worker) recheck() {
	w.stale.Store(true)
	signal(w.wake)
}

// act changes the worker, and then does whatever has become due.
func (w *worker) act(change func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	change()
	if len(w.subscribers) == 0 {
		w.release()
		return
	}
	if w.engine.running.Err() != nil {
		return
	}
	next, err := w.advance()
	if err != nil {
		w.giveUp(err)
	}
	if w.term == nil {
		w.alarm.Reset(time.Until(w.standbyTill))
	} else if !next.IsZero() {
		w.alarm.Reset(time.Until(next))
	}
}

// advance does what is due. It returns when the worker next has something to do, if it knows.
func (w *worker) advance() (next time.Time, err error) {
	if w.flight != nil && time.Now().After(w.flight.deadline) {
		if err := w.timeOut(); err != nil {
			return next, err
		}
	}
	if stale := w.stale.Swap(false); stale || w.term == nil && !time.Now().Before(w.standbyTill) {
		if err := w.refresh(); err != nil {
			return next, err
		}
	}
	t := w.term
	if t == nil {
		return next, nil
	}
	if failure := t.failure.Load(); failure != nil && w.flight == nil {
		return next, *failure
	}
	if w.flight == nil && t.Started {
		if next, err = w.deliver(); err != nil || w.term != t {
			return time.Now(), err
		}
	}
	if w.flight != nil { // its answer saves any progress
		return w.flight.deadline, nil
	}
	if t.unsaved != nil {
		if due := t.savedAt.Add(progressInterval); time.Now().After(due) {
			return next, w.save(&write{})
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return next, nil
}

// refresh reads the stored listener, and takes it if nobody else has it.
func (w *worker) refresh() error {
	e, asked := w.engine, time.Now()
	ctx, cancel := context.WithTimeout(e.running, databaseTimeout)
	defer cancel()
	r, err := archive.Read(ctx, e.archive, func(tx *archive.Tx) (archive.Listener, error) { return tx.Listener(w.id) })
	if errors.Is(err, archive.ErrNoListener) {
		w.dropTerm()
		for _, s := range w.subscribers {
			s.offer(nil, refuse(listener.ErrNotFound, "the listener %q was deleted", w.Name))
		}
		w.attached.Add(-int32(len(w.subscribers)))
		w.subscribers = nil
		signal(w.wake)
		return nil
	} else if err != nil {
		return err
	}
	if t := w.term; t != nil && t.Epoch == r.Epoch {
		t.Started, t.Replaying, t.verifiedAt = r.Started, r.Replaying, asked
		return nil
	}
	w.dropTerm()
	if time.Now().Before(w.standbyTill) {
		return nil
	}
	if r.Owner != "" && r.Owner != e.self.ID {
		w.standbyTill = time.Now().Add(e.Interval / 2)
		return nil
	}

	var marks map[string]archive.Mark
	err = e.archive.Update(ctx, func(tx *archive.Tx) error {
		owned, err := tx.AcquireListener(e.self, w.id)
		if err == nil && owned {
			if r, err = tx.Listener(w.id); err == nil {
				marks, err = tx.Marks(w.id)
			}
		}
		return err
	})
	if err == nil && marks != nil {
		w.term = &term{Listener: r, verifiedAt: asked}
		w.plan(w.term, marks)
	}
	return err
}

// plan runs a term's planner, a few steps ahead of delivery.
func (w *worker) plan(t *term, marks map[string]archive.Mark) {
	e := w.engine
	ctx, cancel := context.WithCancel(e.running)
	t.steps, t.stopPlanner = make(chan *step, stepsAhead), cancel
	p := newPlanner(e.archive, w.definition, t.At, marks, func(s *step) error {
		select {
		case t.steps <- s:
			if len(t.steps) <= 1 { // with more waiting, the worker was woken for an earlier one
				signal(w.wake)
			}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	go func() {
		err := p.pass(ctx, math.MaxUint64)
		for err == nil {
			select {
			case <-w.news:
				err = p.pass(ctx, math.MaxUint64)
			case r := <-w.rounds:
				err = r.advance(ctx, p)
			case <-ctx.Done():
				return
			}
		}
		t.failure.Store(&err)
		signal(w.wake)
	}()
}

// accept moves the term past a step. It is durable after the next save.
func (t *term) accept(s *step) {
	if t.At = s.after; t.unsaved == nil {
		t.unsaved = map[string]archive.Mark{}
	}
	maps.Copy(t.unsaved, s.marks)
}

// save stores the term's state, along with what the write asks for. After an error the
// outcome is unknown, so the term ends and the next starts from what the database has.
func (w *worker) save(change *write) error {
	t, asked := w.term, time.Now()
	change.Listener, change.Marks = t.Listener, t.unsaved
	if err := w.engine.committer.commit(w.engine.writing, change); err != nil {
		w.giveUp(err)
		return err
	}
	t.Started, t.unsaved, t.savedAt, t.verifiedAt = change.Started, nil, asked, asked
	w.failing = false
	return nil
}

// release saves progress, and leaves the listener to whichever server wants it.
func (w *worker) release() {
	if w.term != nil {
		_ = w.save(&write{Move: archive.Move{Release: true}}) // If this fails, a sweep releases it.
		w.dropTerm()
	}
}

// giveUp ends the term after an error.
func (w *worker) giveUp(err error) {
	w.dropTerm()
	if errors.Is(err, errFenced) {
		return
	}
	w.standbyTill = time.Now().Add(w.engine.Interval / 2)
	if !w.failing && w.engine.running.Err() == nil {
		w.engine.Logger.Warn("a listener cannot use the database, and will keep trying", "listener", w.Name, "error", err)
	}
	w.failing = true
}

func (w *worker) dropTerm() {
	if w.term != nil {
		w.term.stopPlanner()
	}
	w.term = nil
	w.land()
}
