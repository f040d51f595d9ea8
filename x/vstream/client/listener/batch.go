package listener

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

var errNotConsumed = errors.New("only a batch from Consume can be answered")

// Batch is entries to handle and then answer, with one ack or nack. A partition's batches
// are answered in the order that they came. A webhook's body has the same JSON form.
type Batch struct {
	// ID names this delivery in its answer. A redelivery has a new one.
	ID uint64 `json:"batch"`
	// Delivery is 1, plus the times that the server has seen this batch come back. A
	// server that crashed has not, so even a first delivery may be a repeat.
	Delivery  int `json:"delivery"`
	Partition int `json:"partition"`
	// Previous is the ID of the partition's batch that was in flight ahead of this one, or 0.
	Previous uint64 `json:"previous,omitempty"`
	// EndsBlock is false if the partition's next batch goes on in the same block.
	EndsBlock bool `json:"ends_block"`
	// Entries is empty only if Gaps is not.
	Entries []client.Entry `json:"entries"`
	// Gaps, under [Report], are what is missing before Entries.
	Gaps []Gap `json:"gaps,omitempty"`
	// Replay marks a parked entry, which is out of its stream's order.
	Replay bool `json:"replay,omitempty"`

	session  *session
	run      *run
	answered atomic.Bool
}

// Ack says that the batch is handled, and returns nil once the server has stored that.
// After an error the batch may come again, so the loop can simply go on.
func (b *Batch) Ack(ctx context.Context) error { return await(ctx, b.AckAsync()) }

// AckAsync is Ack without the wait: the channel gets its outcome. With a window above 1,
// the server stores the acks that are waiting together, which is much faster.
func (b *Batch) AckAsync() <-chan error { return b.answer("ack") }

// Nack asks for the batch again after the listener's retry delay. It comes again even if Nack fails.
func (b *Batch) Nack(ctx context.Context) error { return await(ctx, b.answer("nack")) }

// Fail is Nack with a reason, which shows in the listener's status and on a parked entry.
func (b *Batch) Fail(ctx context.Context, reason string) error {
	return await(ctx, b.answer("nack", reason))
}

// Postpone is Fail for an outage, such as a database that is down. That is not the
// batch's fault, so it does not count toward MaxDeliveries.
func (b *Batch) Postpone(ctx context.Context, reason string) error {
	return await(ctx, b.answer("nack", reason, true))
}

// Extend gives the subscriber at least so long from now to answer: at most 24 hours, or
// with 0 the listener's ack time-out.
func (b *Batch) Extend(ctx context.Context, by time.Duration) error {
	if b.session == nil {
		return errNotConsumed
	}
	_, err := b.session.call(ctx, "extend", b.session.subscription, b.ID, Duration(by))
	return err
}

func (b *Batch) answer(method string, more ...any) <-chan error {
	outcome, s := make(chan error, 1), b.session
	if s == nil {
		outcome <- errNotConsumed
		return outcome
	}
	first := !b.answered.Swap(true)
	s.mutex.Lock()
	if first {
		if b.run.unanswered--; method == "nack" {
			s.void(b.run)
		}
	}
	s.mutex.Unlock()
	s.send(func(_ json.RawMessage, err error) {
		if err != nil && first {
			s.mutex.Lock()
			s.void(b.run)
			s.mutex.Unlock()
		}
		outcome <- err
	}, method, append([]any{s.subscription, b.ID}, more...)...)
	return outcome
}
