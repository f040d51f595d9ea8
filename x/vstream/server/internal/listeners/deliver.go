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
	if time.Now().Before(tries.retryAt.Time) {
		return tries.retryAt.Time, nil
	}
	if time.Since(t.verifiedAt) > verifyWithin {
		if err := w.refresh(); err != nil || w.term != t || !t.started {
			return notBefore, err
		}
	}
	i := max(slices.IndexFunc(w.subscribers, func(s *Subscription) bool { return !s.stalled }), 0)
	to := w.subscribers[i]
	w.subscribers = append(slices.Delete(w.subscribers, i, i+1), to)
	w.flight = &Batch{
		id: w.engine.lastBatch.Add(1), delivery: tries.returns + 1, step: t.pending,
		to: to, deadline: time.Now().Add(time.Duration(w.Options.AckTimeout)),
	}
	to.offer(w.flight, nil)
	return notBefore, nil
}

// takeStep finds the next thing to deliver, if there is none yet, and accepts the progress before it.
func (w *worker) takeStep() error {
	t := w.term
	if t.pending == nil && t.replaying {
		ctx, cancel := context.WithTimeout(w.engine.running, databaseTimeout)
		defer cancel()
		replay, tries := &step{count: 1}, &t.replayTries
		err := w.engine.archive.View(ctx, func(tx *archive.Tx) error {
			return tx.QueryRow("SELECT number, entry, returned, failures, retry_at FROM listener_parked WHERE listener = ? AND replaying ORDER BY number LIMIT 1", w.id).
				Scan(&replay.replay, &replay.entries, &tries.returns, &tries.failures, &tries.retryAt)
		})
		if t.replaying = err == nil; t.replaying {
			t.pending = replay
		} else if !isNoRows(err) {
			return err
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

func (t *term) triesOf(s *step) *tries {
	if s.replay != 0 {
		return &t.replayTries
	}
	return &t.tries
}

// land ends the flight, if there is one. A batch that is not sent yet never is.
func (w *worker) land() {
	if w.flight != nil {
		w.flight.to.offer(nil, nil)
		w.flight = nil
	}
}

// finish puts the pending step behind the term.
func (t *term) finish() *step {
	s := t.pending
	if t.pending, *t.triesOf(s) = nil, (tries{}); s.replay == 0 {
		t.accept(s)
	}
	return s
}

func (w *worker) acknowledge() error {
	w.land()
	change := new(write)
	if s := w.term.finish(); s.replay != 0 {
		change.also = func(tx *archive.Tx) error {
			_, err := tx.Exec("DELETE FROM listener_parked WHERE listener = ? AND number = ?", w.id, s.replay)
			return err
		}
	}
	return w.save(change)
}

// takeBack ends the flight unacknowledged. A batch that has failed too often comes again
// one entry at a time, and a single entry that has is parked.
func (w *worker) takeBack(reason string) error {
	w.land()
	t, change := w.term, &write{returned: true}
	s, tries := t.pending, t.triesOf(t.pending)
	if s.replay != 0 {
		change.also = func(tx *archive.Tx) error {
			_, err := tx.Exec("UPDATE listener_parked SET returned = ?, failures = ?, retry_at = ? WHERE listener = ? AND number = ?",
				tries.returns, tries.failures, tries.retryAt, w.id, s.replay)
			return err
		}
	}
	if tries.returns++; reason == reasonNone {
		return w.save(change)
	}
	tries.failures++
	tries.retryAt.Time = time.Now().Add(backoffAfter(tries.failures))
	switch limit := w.Options.MaxDeliveries; {
	case limit == 0 || tries.failures < limit:
	case s.size() > 1:
		t.at.Singles, tries.returns, tries.failures = s.size(), 0, 0
		defer w.dropTerm() // the next plans afresh
	case s.count == 1:
		t.finish()
		change.also = func(tx *archive.Tx) error { return park(tx, w.id, s, reason) }
		w.engine.Logger.Warn("a listener is parking an entry that keeps failing", "listener", w.Name, "reason", reason)
	}
	return w.save(change)
}

func park(tx *archive.Tx, id int64, s *step, reason string) error {
	number := s.replay
	if number == 0 {
		if err := tx.QueryRow("SELECT COALESCE(MAX(number), 0) + 1 FROM listener_parked WHERE listener = ?", id).Scan(&number); err != nil {
			return err
		}
	}
	_, err := tx.Exec(`INSERT INTO listener_parked VALUES (?, ?, FALSE, ?, ?, 0, 0, 0, ?) ON CONFLICT (listener, number)
		DO UPDATE SET replaying = FALSE, reason = excluded.reason, unix_milli = excluded.unix_milli, returned = 0, failures = 0, retry_at = 0`,
		id, number, reason, time.Now().UnixMilli(), s.entries)
	return err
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
	elsewhere, err := archive.Read(ctx, e.archive, func(tx *archive.Tx) (int, error) { return e.subscribersElsewhere(tx, w.id) })
	if elsewhere > 0 {
		w.release()
		w.standbyTill = time.Now().Add(2 * e.Interval)
	}
	return err
}
