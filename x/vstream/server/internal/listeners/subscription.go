package listeners

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const maxReasonBytes = 1000

// errEnded says that a subscriber has left, or that the server is stopping.
var errEnded = errors.New("the subscription has ended")

// Subscription is one subscriber's attachment to a listener.
type Subscription struct {
	// ID is letters and digits.
	ID string

	worker  *worker
	grant   *access.Grant
	webhook bool // the server itself is the subscriber
	single  bool // it takes one batch at a time, as the first release's clients must
	ready   chan<- struct{}

	// These are the dispatcher's.
	flight  []*Batch // in the order of sending; only the first can time out
	lanes   int      // how many they belong to
	stalled bool     // it let a batch time out, and has not been heard from since

	mutex  sync.Mutex
	unsent []*Batch
	ended  error
}

func (s *Subscription) full() bool { return s.single && len(s.flight) > 0 }

// timed reports whether a time-out is running. A webhook's request has its own.
func (s *Subscription) timed() bool { return len(s.flight) > 0 && !s.webhook }

// Batch is one delivery.
type Batch struct {
	id, previous uint64
	delivery     int
	step         *step
	definition   *definition
	landed       atomic.Bool

	// These are the dispatcher's.
	lane     *lane
	to       *Subscription
	deadline time.Time
	excused  bool // its subscriber was lost over an earlier batch
}

// InFlight reports whether the batch is still worth sending.
func (b *Batch) InFlight() bool { return !b.landed.Load() }

// AppendMembers appends the JSON form of a [listener.Batch], without its braces. Call it only once.
func (b *Batch) AppendMembers(text []byte) []byte {
	defer b.step.uncopied.Add(-1)
	text = strconv.AppendUint(append(text, `"batch":`...), b.id, 10)
	text = strconv.AppendInt(append(text, `,"delivery":`...), int64(b.delivery), 10)
	text = strconv.AppendInt(append(text, `,"partition":`...), int64(b.step.partition), 10)
	if b.previous != 0 {
		text = strconv.AppendUint(append(text, `,"previous":`...), b.previous, 10)
	}
	return b.step.appendContent(strconv.AppendBool(append(text, `,"ends_block":`...), !b.step.splitsBlock))
}

func (s *step) appendContent(text []byte) []byte {
	if len(s.gaps) > 0 {
		gaps, _ := json.Marshal(s.gaps) // Strings and numbers always encode.
		text = append(append(text, `,"gaps":`...), gaps...)
	}
	if s.parked != nil {
		text = append(text, `,"replay":true`...)
	}
	return append(append(append(text, `,"entries":[`...), s.entries...), ']')
}

// Subscribe attaches a subscriber, who must call [Subscription.End] or [Subscription.Lose].
// Ready gets a signal whenever [Subscription.Take] has something. It has a buffer of one, and may be shared.
// Unless the subscriber asks for several, it has one batch in flight, whatever the window and partitions.
func (e *Engine) Subscribe(ctx context.Context, grant *access.Grant, name string, several bool, ready chan<- struct{}) (*Subscription, error) {
	d, err := archive.Read(ctx, e.archive, func(tx *archive.Tx) (*definition, error) { return find(tx, grant, name) })
	if err != nil {
		return nil, err
	}
	s := &Subscription{ID: rand.Text(), grant: grant, single: !several, ready: ready}
	return s, e.attach(s, d)
}

func (e *Engine) attach(s *Subscription, d *definition) error {
	e.mutex.Lock()
	if e.running.Err() != nil {
		e.mutex.Unlock()
		return errStopping
	}
	w := e.workers[d.id]
	if w == nil {
		w = newWorker(e, d)
		e.workers[d.id] = w
		e.tasks.Go(w.run)
	}
	s.worker = w
	attached := w.ask(func(now time.Time) (*lane, error) {
		w.define(d, now)
		err := w.admit(s)
		if err == nil {
			w.attach(s)
		}
		return nil, err
	})
	e.mutex.Unlock()
	return attached.wait()
}

// admit says why a subscriber may not consume the listener as it is defined now.
func (d *definition) admit(s *Subscription) error {
	switch {
	case !d.within(s.grant):
		return notFound(d.Name)
	case s.webhook != d.hasWebhook():
		return refuse(listener.ErrConflict, "the listener %q has a webhook, which is its only consumer", d.Name)
	}
	return nil
}

// Take returns the next batch to send, or nil if there is none. An error says why the
// subscription has ended: a [*listener.Error] is for the subscriber to hear.
func (s *Subscription) Take() (batch *Batch, ended error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.unsent) > 0 {
		batch = s.unsent[0]
		s.unsent = slices.Delete(s.unsent, 0, 1)
	}
	return batch, s.ended
}

// Ended reports whether the subscription has.
func (s *Subscription) Ended() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.ended != nil
}

func (s *Subscription) offer(b *Batch) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	b.step.uncopied.Add(1)
	s.unsent = append(s.unsent, b)
	signal(s.ready)
}

func (s *Subscription) withdraw(b *Batch) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.unsent = without(s.unsent, b)
	b.landed.Store(true)
}

func (s *Subscription) close(why error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.ended = why
	signal(s.ready)
}

// Ack acknowledges a batch. Like the other answers, it is done once that is durable.
func (s *Subscription) Ack(batch uint64) *Outcome {
	return s.answer(batch, func(l *lane, _ time.Time) { l.acknowledge() })
}

// Nack refuses a batch, for a reason that may be empty. In an outage the batch is not to blame.
func (s *Subscription) Nack(batch uint64, reason string, isOutage bool) *Outcome {
	how, cause := fault, "nack"
	if isOutage {
		how = outage
	}
	if s.webhook {
		cause = "webhook"
	}
	if reason = oneLine(reason); reason != "" {
		cause += ": " + reason
	}
	return s.answer(batch, func(l *lane, now time.Time) {
		s.worker.takeBack(l, how, cause, now)
		if s.webhook && isOutage { // another server may reach the endpoint
			s.stalled, s.worker.newStall = true, true
		}
	})
}

func (s *Subscription) answer(batch uint64, apply func(*lane, time.Time)) *Outcome {
	return s.worker.ask(func(now time.Time) (*lane, error) {
		l, err := s.worker.answered(s, batch, now)
		if err == nil {
			apply(l, now)
		}
		return l, err
	})
}

// Extend gives the subscriber at least so long to answer a batch, or with 0 the ack time-out.
func (s *Subscription) Extend(batch uint64, by time.Duration) *Outcome {
	return s.worker.ask(func(now time.Time) (*lane, error) {
		if by < 0 || by > time.Duration(maxDuration) {
			return nil, refuse(listener.ErrInvalid, "time must be 0s to %s", maxDuration)
		} else if by == 0 {
			by = s.worker.ackTimeout()
		}
		return nil, s.extend(batch, now.Add(by))
	})
}

// End detaches a subscriber that leaves in good order. Its batches in flight count as
// redeliveries, unless it has not looked at them.
func (s *Subscription) End(looked bool) {
	if looked {
		s.end(handedBack)
	} else {
		s.end(unread)
	}
}

// Lose detaches a subscriber that has vanished, which counts against its oldest batch.
func (s *Subscription) Lose() { s.end(fault) }

func (s *Subscription) end(how blame) {
	_ = s.worker.ask(func(now time.Time) (*lane, error) { // It fails only if the worker has detached everybody.
		s.worker.detach(s, how, now)
		s.close(errEnded)
		return nil, nil
	}).wait()
}

// oneLine makes others' words fit to be stored and shown.
func oneLine(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], "")))
}
