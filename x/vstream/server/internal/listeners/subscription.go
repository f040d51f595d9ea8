package listeners

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// Subscription is one subscriber's attachment to a listener.
type Subscription struct {
	// ID is letters and digits.
	ID string

	worker *worker
	ready  chan<- struct{}
	// stalled says that it let its last batch time out. The worker's mutex guards it.
	stalled bool

	mutex  sync.Mutex
	unsent *Batch
	ended  error
}

// Batch is one delivery.
type Batch struct {
	id       uint64
	delivery int
	step     *step

	to       *Subscription
	deadline time.Time
}

// AppendJSON appends the JSON form of a [listener.Batch].
func (b *Batch) AppendJSON(text []byte) []byte {
	text = strconv.AppendUint(append(text, `{"batch":`...), b.id, 10)
	text = strconv.AppendInt(append(text, `,"delivery":`...), int64(b.delivery), 10)
	if len(b.step.gaps) > 0 {
		gaps, _ := json.Marshal(b.step.gaps) // Strings and numbers always encode.
		text = append(append(text, `,"gaps":`...), gaps...)
	}
	if b.step.replay != 0 {
		text = append(text, `,"replay":true`...)
	}
	return append(append(append(text, `,"entries":[`...), b.step.entries...), "]}"...)
}

// Subscribe attaches a subscriber, who must call [Subscription.End]. Ready gets a signal
// whenever [Subscription.Take] has something. It has a buffer of one, and may be shared.
func (e *Engine) Subscribe(ctx context.Context, name string, ready chan<- struct{}) (*Subscription, error) {
	var id int64
	d, err := archive.Read(ctx, e.archive, func(tx *archive.Tx) (d *definition, err error) {
		id, d, err = find(tx, name)
		return d, err
	})
	if err != nil {
		return nil, err
	}
	e.mutex.Lock()
	if e.running.Err() != nil {
		e.mutex.Unlock()
		return nil, refuse(listener.ErrUnavailable, "the server is stopping")
	}
	w := e.workers[id]
	if w == nil {
		w = newWorker(e, id, d)
		e.workers[id] = w
		e.tasks.Go(w.run)
	}
	w.attached.Add(1)
	e.mutex.Unlock()

	s := &Subscription{ID: rand.Text(), worker: w, ready: ready}
	w.act(func() { w.subscribers = slices.Insert(w.subscribers, 0, s) })
	return s, nil
}

// Take returns the batch to send, or nil if there is none. An error, which is a
// [*listener.Error], says why the subscription has ended.
func (s *Subscription) Take() (*Batch, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	batch := s.unsent
	s.unsent = nil
	return batch, s.ended
}

func (s *Subscription) offer(batch *Batch, ended error) {
	s.mutex.Lock()
	s.unsent, s.ended = batch, ended
	s.mutex.Unlock()
	if batch != nil || ended != nil {
		signal(s.ready)
	}
}

// Answer acknowledges the batch in flight, or refuses it, and returns nil once that is durable.
func (s *Subscription) Answer(batch uint64, ack bool) (err error) {
	w := s.worker
	w.act(func() {
		s.stalled = false
		switch {
		case w.flight == nil || w.flight.id != batch || w.flight.to != s:
			err = errFenced
		case ack:
			err = w.acknowledge()
		default:
			err = w.takeBack(reasonNack)
		}
	})
	if err == errFenced { //nolint:errorlint // never wrapped
		return refuse(listener.ErrStale, "batch %d is not in flight to this subscription: it was answered, timed out, or the listener was reset or moved", batch)
	}
	return err
}

// End detaches the subscriber. If it was lost, its batch in flight counts as failed.
func (s *Subscription) End(lost bool) {
	w := s.worker
	w.act(func() {
		i := slices.Index(w.subscribers, s)
		if i < 0 {
			return
		}
		w.subscribers = slices.Delete(w.subscribers, i, i+1)
		if w.flight != nil && w.flight.to == s {
			reason := reasonNone
			if lost {
				reason = reasonDisconnect
			}
			_ = w.takeBack(reason) // It comes again either way.
		}
		w.attached.Add(-1)
	})
	signal(w.wake)
}
