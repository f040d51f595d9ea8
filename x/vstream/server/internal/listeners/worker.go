package listeners

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const (
	// verifyWithin is how recently the database must have confirmed an epoch for a batch
	// to go out, so that an owner that was paused doesn't repeat what another delivered.
	verifyWithin = 100 * time.Millisecond
	// progressInterval spaces the writes that only pass blocks with no match.
	progressInterval = 200 * time.Millisecond
	// maxLinger is how long acks wait for others to share their write with.
	maxLinger = time.Millisecond
)

var (
	errStopping = refuse(listener.ErrUnavailable, "the server is stopping")
	errFenced   = refuse(listener.ErrStale, "the batch is no longer in flight: the listener was changed, deleted or moved to another server")
)

// worker joins a listener's dispatcher to the database and the clock, for as long as it has
// subscribers on this server. Only its own goroutine changes it: others ask.
type worker struct {
	dispatcher
	engine    *Engine
	elsewhere archive.Audience
	stale     bool      // the stored listener may have changed
	standby   time.Time // before which it takes no partition
	failing   bool      // a database error was logged, and it has not taken its partitions again since

	// unanswered are the requests since the last write. If they linger, it is due at writeAt.
	unanswered []*Outcome
	writeAt    time.Time
	pipelined  bool // the last acks that it stored came ahead of each other's answers

	wake chan struct{}
	// shown is what others may read, as of the last turn.
	shown atomic.Pointer[shown]

	mutex sync.Mutex
	inbox []*Outcome
	ended bool
}

type shown struct {
	*definition
	archive.Audience
}

// Outcome is that of a request to a worker.
type Outcome struct {
	// request may return a lane that it has changed, whose write then decides.
	request func(now time.Time) (*lane, error)
	lane    *lane
	done    chan struct{}
	err     error
}

// Done is closed once the request has taken effect, or failed.
func (o *Outcome) Done() <-chan struct{} { return o.done }

// Err says how the request failed, once it is done.
func (o *Outcome) Err() error { return o.err }

func (o *Outcome) wait() error {
	<-o.done
	return o.err
}

func newWorker(e *Engine, d *definition) *worker {
	w := &worker{engine: e, wake: make(chan struct{}, 1)}
	w.definition, w.nextBatch = d, func() uint64 { return e.lastBatch.Add(1) }
	w.shown.Store(&shown{definition: d})
	return w
}

// ask has the worker run a request in its next turn. It never blocks.
func (w *worker) ask(request func(now time.Time) (*lane, error)) *Outcome {
	o := &Outcome{request: request, done: make(chan struct{})}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.ended {
		o.err = errFenced
		close(o.done)
		return o
	}
	w.inbox = append(w.inbox, o)
	signal(w.wake)
	return o
}

// tell is ask for a request that cannot fail.
func (w *worker) tell(change func()) *Outcome {
	return w.ask(func(time.Time) (*lane, error) {
		change()
		return nil, nil
	})
}

// recheck makes the worker read the stored listener again.
func (w *worker) recheck() *Outcome { return w.tell(func() { w.stale = true }) }

func (w *worker) run() {
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	for {
		select {
		case <-w.wake:
		case <-alarm.C:
		case <-w.engine.running.Done():
		}
		if w.turn(); len(w.subscribers) == 0 && w.end() {
			return
		}
		alarm.Reset(time.Until(w.nextDue()))
	}
}

// end removes the worker from its engine, unless somebody has asked something meanwhile.
func (w *worker) end() bool {
	w.engine.mutex.Lock()
	defer w.engine.mutex.Unlock()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.ended = len(w.inbox) == 0; w.ended {
		delete(w.engine.workers, w.id)
	}
	return w.ended
}

// turn runs all the requests that are waiting, stores what they changed in one write, and
// only then answers them. Last it sends what is due.
func (w *worker) turn() {
	w.mutex.Lock()
	requests, now := w.inbox, time.Now()
	w.inbox = nil
	w.mutex.Unlock()

	w.newStall = false
	for _, o := range requests {
		o.lane, o.err = o.request(now)
	}
	if w.engine.running.Err() != nil {
		w.dismiss(now, func(*Subscription) error { return errEnded })
	}
	w.expire(now)
	if audience := w.audience(); w.newStall && audience.Stalled == audience.Subscribers && w.elsewhere.Subscribers > 0 {
		w.keep(0) // all here are silent, so those on other servers get their turn
		w.standby = now.Add(2 * w.engine.Interval)
	} else {
		w.keep(w.share(w.elsewhere))
	}
	var answered []*Outcome
	if w.unanswered = append(w.unanswered, requests...); !w.linger(now) {
		w.save(now)
		answered, w.unanswered, w.writeAt = w.unanswered, nil, time.Time{}
	}
	for _, o := range answered {
		if o.lane != nil {
			o.err = w.engine.Explain(o.lane.failure)
		}
	}

	for _, l := range w.lanes {
		w.pull(l)
		if s, notBefore := w.next(l); s != nil && !time.Now().Before(notBefore) && time.Since(l.verifiedAt) > verifyWithin {
			w.stale = true
		}
	}
	if len(w.subscribers) > 0 && len(w.unanswered) == 0 && (w.stale || w.wantsMore() && !time.Now().Before(w.standby)) {
		if err := w.refresh(); err != nil {
			w.giveUp(err, w.lanes...)
		}
	}
	if present := (shown{w.definition, w.audience()}); present != *w.shown.Load() {
		w.shown.Store(&present)
	}
	for _, o := range answered {
		close(o.done)
	}
	if !w.stale { // otherwise acks linger, and the epochs will be confirmed after their write
		w.send(time.Now())
	}
}

// linger reports whether a write should wait for more acks, up to half a window of them. A
// subscriber that waits for each answer is never held up: it would send no more meanwhile.
func (w *worker) linger(now time.Time) bool {
	acks, most := 0, 0
	for _, l := range w.lanes {
		if l.Returned || l.Release || l.Unpark != 0 {
			return false
		}
		acks, most = acks+l.acks, max(most, l.acks)
	}
	if acks == 0 {
		return false
	}
	if w.writeAt.IsZero() {
		w.writeAt = now.Add(maxLinger)
	}
	if w.pipelined && !w.stale && acks == len(w.unanswered) && 2*most < w.window() && now.Before(w.writeAt) {
		return true
	}
	w.pipelined = most > 1 || acks < len(w.unanswered) && w.pipelined
	return false
}

func (w *worker) wantsMore() bool { return w.failing || len(w.lanes) < w.share(w.elsewhere) }

// nextDue returns when the worker has something to do, even if nobody asks.
func (w *worker) nextDue() time.Time {
	if len(w.unanswered) > 0 {
		return w.writeAt
	}
	due := []time.Time{time.Now().Add(time.Hour)}
	if w.wantsMore() {
		due = append(due, w.standby)
	}
	for _, s := range w.subscribers {
		if s.timed() {
			due = append(due, s.flight[0].deadline)
		}
	}
	for _, l := range w.lanes {
		if l.urgent {
			return time.Time{}
		}
		if s, notBefore := w.next(l); s != nil {
			due = append(due, notBefore)
		}
		if l.unsaved && len(l.flight) == 0 {
			due = append(due, l.savedAt.Add(progressInterval))
		}
	}
	return slices.MinFunc(due, time.Time.Compare)
}

// save stores the lanes that are due. After an error the outcome is unknown, so their epochs
// end, and the next ones start from what the database has.
func (w *worker) save(now time.Time) {
	var due []*lane
	var moves []*archive.Move
	for _, l := range w.lanes {
		if l.urgent || l.unsaved && len(l.flight) == 0 && now.Sub(l.savedAt) >= progressInterval {
			due, moves = append(due, l), append(moves, &l.Move)
		}
	}
	if len(due) == 0 {
		return
	}
	if err := w.engine.committer.commit(w.engine.writing, moves); err != nil {
		w.giveUp(err, due...)
		return
	}
	for _, l := range due {
		if l.Fenced {
			l.failure, w.stale = errFenced, true
		} else if l.Park != nil && !l.Park.Replaying {
			w.engine.Logger.Warn("a listener has parked an entry that keeps failing", "listener", w.Name, "error", l.LastError)
		}
		if l.Release && l.Problem != "" {
			w.standby = time.Now().Add(w.engine.Interval)
		}
		if w.stale = w.stale || l.Replaying && l.replay == nil; l.Fenced || l.Release || l.spent {
			w.stop(l)
		}
		l.saved()
		l.savedAt, l.verifiedAt = now, now
	}
}

// stop ends a lane and its planner.
func (w *worker) stop(l *lane) {
	l.stopPlanner()
	w.drop(l)
}

// giveUp ends lanes after an error of the database.
func (w *worker) giveUp(err error, lanes ...*lane) {
	for _, l := range slices.Clone(lanes) {
		l.failure = err
		w.stop(l)
	}
	w.standby = time.Now().Add(w.engine.Interval / 2)
	if !w.failing && w.engine.running.Err() == nil {
		w.engine.Logger.Warn("a listener cannot use the database, and will keep trying", "listener", w.Name, "error", err)
	}
	w.failing = true
}

// dismiss ends the subscriptions for which there is a reason.
func (w *worker) dismiss(now time.Time, reason func(*Subscription) error) {
	for _, s := range slices.Clone(w.subscribers) {
		if err := reason(s); err != nil {
			w.detach(s, handedBack, now)
			s.close(err)
		}
	}
}

// define takes a definition if it is newer, which means that the epoch of every lane is over.
func (w *worker) define(d *definition, now time.Time) {
	if d.revision <= w.revision {
		return
	}
	for len(w.lanes) > 0 {
		w.lanes[0].failure = errFenced
		w.stop(w.lanes[0])
	}
	w.definition = d
	w.dismiss(now, d.admit)
}

// refresh reads the stored listener, and takes free partitions up to this server's share.
func (w *worker) refresh() error {
	e, asked := w.engine, time.Now()
	// A stop must not cut this short: after an error the lanes are dropped, with their counts of deliveries.
	ctx, cancel := context.WithTimeout(e.writing, databaseTimeout)
	defer cancel()
	w.stale = false
	var stored []archive.Partition
	d, replays := w.definition, map[int64]*archive.Parked{}
	err := e.archive.View(ctx, func(tx *archive.Tx) (err error) {
		if stored, err = tx.Partitions(w.id); err == nil && stored[0].Revision != d.revision {
			d, err = readDefinition(tx, w.id)
		}
		for _, p := range stored {
			if p.Replaying && err == nil {
				replays[p.ID], err = tx.NextReplay(w.id, p.Index)
			}
		}
		return err
	})
	if errors.Is(err, archive.ErrNoListener) {
		for len(w.lanes) > 0 {
			w.stop(w.lanes[0])
		}
		w.dismiss(asked, func(*Subscription) error { return refuse(listener.ErrNotFound, "the listener %q was deleted", w.Name) })
		return nil
	} else if err != nil {
		return err
	}
	if w.define(d, asked); len(w.subscribers) == 0 {
		return nil
	}

	var free []archive.Partition
	standing := asked.Before(w.standby)
	for _, p := range stored {
		if i := slices.IndexFunc(w.lanes, func(l *lane) bool { return l.ID == p.ID }); i >= 0 && w.lanes[i].Epoch == p.Epoch {
			l := w.lanes[i]
			l.Started, l.verifiedAt = p.Started, asked
			w.setReplay(l, replays[p.ID])
			w.pull(l)
			continue
		} else if i >= 0 {
			w.stop(w.lanes[i])
		}
		// What this server owns it takes in any case, if only to release it.
		if p.Owner == e.self.ID && (!standing || !w.failing) || p.Owner == "" && !standing && len(w.lanes)+len(free) < w.share(w.elsewhere) {
			free = append(free, p)
		}
	}
	if err := w.acquire(ctx, free); err != nil || standing {
		return err
	}
	if w.failing = false; w.wantsMore() {
		w.standby = time.Now().Add(e.Interval / 2)
	}
	return nil
}

func (w *worker) acquire(ctx context.Context, free []archive.Partition) error {
	if len(free) == 0 {
		return nil
	}
	e, asked := w.engine, time.Now()
	var lanes []*lane
	var marks []map[string]archive.Mark
	err := e.archive.Update(ctx, func(tx *archive.Tx) error {
		for _, p := range free {
			owned, itsMarks, err := tx.AcquirePartition(e.self, p)
			if err != nil {
				return err
			} else if owned == nil {
				continue
			}
			parked, err := tx.NextReplay(w.id, p.Index)
			if err != nil {
				return err
			}
			l := &lane{Move: archive.Move{Partition: *owned}}
			w.limitPause(&l.Tries)
			w.setReplay(l, parked)
			lanes, marks = append(lanes, l), append(marks, itsMarks)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, l := range lanes {
		l.verifiedAt = asked
		w.plan(l, marks[i])
	}
	w.lanes = append(w.lanes, lanes...)
	return nil
}

// setReplay gives a lane the parked entry to deliver next, or none, unless one is in flight.
func (w *worker) setReplay(l *lane, parked *archive.Parked) {
	if len(l.flight) > 0 && l.flight[0].step == l.replay {
		return
	}
	if l.Replaying, l.replay = parked != nil, nil; parked != nil {
		w.limitPause(&parked.Tries)
		l.replay = &step{partition: l.Index, entries: parked.Entry, count: 1, parked: parked}
	}
}

// limitPause allows for a time that another server's clock has set.
func (w *worker) limitPause(tries *archive.Tries) {
	if longest := time.Now().Add(time.Duration(w.Options.MaxRetryDelay)); tries.RetryAt.After(longest) {
		tries.RetryAt = longest
	}
}
