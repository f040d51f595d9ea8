package listeners

import (
	"context"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// The pause before a redelivery doubles from the first to the longest.
const (
	firstBackoff   = 250 * time.Millisecond
	longestBackoff = 30 * time.Second
)

// Why a batch came back.
const (
	reasonNack       = "nack"
	reasonTimeout    = "timeout"
	reasonDisconnect = "disconnect"
	reasonNone       = "" // its subscriber or the server left in good order, which is no failure
)

func backoffAfter(failures int) time.Duration {
	return min(firstBackoff<<min(failures-1, 10), longestBackoff)
}

// deliver sends the next batch, or returns the time before which it must not.
func (w *worker) deliver() (notBefore time.Time, err error) {
	t := w.term
	if err := w.takeStep(); err != nil || t.pending == nil {
		return notBefore, err
	}
	tries := t.triesOf(t.pending)
	if longest := time.Now().Add(longestBackoff); tries.RetryAt.After(longest) {
		tries.RetryAt = longest // another server's clock may have set it
	}
	if time.Now().Before(tries.RetryAt) {
		return tries.RetryAt, nil
	}
	if time.Since(t.verifiedAt) > verifyWithin {
		if err := w.refresh(); err != nil || w.term != t || !t.Started {
			return notBefore, err
		}
	}
	// Subscribers take turns, and those that let a batch time out are passed over if possible.
	i := max(slices.IndexFunc(w.subscribers, func(s *Subscription) bool { return !s.stalled }), 0)
	to := w.subscribers[i]
	w.subscribers = append(slices.Delete(w.subscribers, i, i+1), to)
	w.flight = &Batch{
		id: w.engine.lastBatch.Add(1), delivery: tries.Returns + 1, step: t.pending,
		to: to, deadline: time.Now().Add(time.Duration(w.Options.AckTimeout)),
	}
	to.offer(w.flight, nil)
	return notBefore, nil
}

// takeStep sets the pending step, if there is none: a parked entry to replay, or else the
// planner's next batch. Steps with nothing to deliver are accepted on the way.
func (w *worker) takeStep() error {
	t := w.term
	if t.pending == nil && t.Replaying {
		ctx, cancel := context.WithTimeout(w.engine.running, databaseTimeout)
		defer cancel()
		parked, err := archive.Read(ctx, w.engine.archive, func(tx *archive.Tx) (*archive.Parked, error) { return tx.NextReplay(w.id) })
		if err != nil {
			return err
		}
		if t.Replaying = parked != nil; t.Replaying {
			t.pending, t.replayTries = &step{count: 1, replay: parked.Number, entries: parked.Entry}, parked.Tries
		}
	}
	for t.pending == nil {
		select {
		case s := <-t.steps:
			if s.size() > 0 {
				t.pending = s
			} else {
				t.accept(s)
			}
		default:
			return nil
		}
	}
	return nil
}

func (t *term) triesOf(s *step) *archive.Tries {
	if s.replay != 0 {
		return &t.replayTries
	}
	return &t.Tries
}

// land forgets the batch in flight, if any, and withdraws it if it has not been sent yet.
func (w *worker) land() {
	if w.flight != nil {
		w.flight.to.offer(nil, nil)
		w.flight = nil
	}
}

// finish accepts the pending step as done, and returns it.
func (t *term) finish() *step {
	s := t.pending
	if t.pending, *t.triesOf(s) = nil, (archive.Tries{}); s.replay == 0 {
		t.accept(s)
	}
	return s
}

func (w *worker) acknowledge() error {
	w.land()
	change := new(write)
	if s := w.term.finish(); s.replay != 0 {
		change.also = func(tx *archive.Tx) error { return tx.Unpark(w.id, s.replay) }
	}
	return w.save(change)
}

// takeBack ends the flight unacknowledged. A batch that has failed too often comes again
// one entry at a time, and a single entry that has is parked.
func (w *worker) takeBack(reason string) error {
	w.land()
	t, change := w.term, &write{Move: archive.Move{Returned: true}}
	s, tries := t.pending, t.triesOf(t.pending)
	if s.replay != 0 {
		change.also = func(tx *archive.Tx) error { return tx.SetReplayTries(w.id, s.replay, *tries) }
	}
	if tries.Returns++; reason == reasonNone {
		return w.save(change)
	}
	tries.Failures++
	tries.RetryAt = time.Now().Add(backoffAfter(tries.Failures))
	switch limit := w.Options.MaxDeliveries; {
	case limit == 0 || tries.Failures < limit:
	case s.size() > 1:
		t.At.Singles, tries.Returns, tries.Failures = s.size(), 0, 0
		defer w.dropTerm() // so that a new planner cuts the batch into single entries
	case s.count == 1:
		t.finish()
		change.also = func(tx *archive.Tx) error { return tx.Park(w.id, s.replay, s.entries, reason) }
		w.engine.Logger.Warn("a listener is parking an entry that keeps failing", "listener", w.Name, "reason", reason)
	}
	return w.save(change)
}

// timeOut takes a batch back from a silent subscriber. If all here are silent and
// another server has subscribers, they get their turn.
func (w *worker) timeOut() error {
	e := w.engine
	w.flight.to.stalled = true
	if err := w.takeBack(reasonTimeout); err != nil || slices.ContainsFunc(w.subscribers, func(s *Subscription) bool { return !s.stalled }) {
		return err
	}
	ctx, cancel := context.WithTimeout(e.running, databaseTimeout)
	defer cancel()
	elsewhere, err := archive.Read(ctx, e.archive, func(tx *archive.Tx) (int, error) { return tx.SubscribersElsewhere(e.self, w.id) })
	if elsewhere > 0 {
		w.release()
		w.standbyTill = time.Now().Add(2 * e.Interval)
	}
	return err
}
