package listener

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// Batch is entries to handle and then answer, with one call of Ack or Nack.
type Batch struct {
	// ID names this delivery in its answer. A redelivery has a new one.
	ID uint64 `json:"batch"`
	// Delivery is 1, plus the times that the server has seen this batch come back. A
	// server that crashed has not, so even a first delivery may be a repeat.
	Delivery int `json:"delivery"`
	// Entries is empty only if Gaps is not.
	Entries []client.Entry `json:"entries"`
	// Gaps, under [Report], are what is missing before Entries.
	Gaps []Gap `json:"gaps,omitempty"`
	// Replay marks a parked entry, which is out of its stream's order.
	Replay bool `json:"replay,omitempty"`

	session  *session
	answered atomic.Bool
}

// Ack says that the batch is handled, and returns nil once the server has stored that.
// After an error the batch may come again, so the loop can simply go on.
func (b *Batch) Ack(ctx context.Context) error { return b.answer(ctx, "ack") }

// Nack asks for the batch again after a pause, which doubles from 250 ms to 30 s.
// It comes again even if Nack fails.
func (b *Batch) Nack(ctx context.Context) error { return b.answer(ctx, "nack") }

func (b *Batch) answer(ctx context.Context, method string) error {
	if b.session == nil {
		return errors.New("only a batch from Consume can be answered")
	}
	b.answered.Store(true)
	_, err := b.session.call(ctx, method, b.session.subscription, b.ID)
	return err
}

// Consume subscribes to a listener and yields its batches. It outlasts outages, going
// round the servers with backoff, and ends with an error only if ctx ends, the token is
// refused, or the listener does not exist.
//
// A batch that is left unanswered comes again after the listener's ack time-out, or
// when the loop ends.
func (c *Client) Consume(ctx context.Context, name string) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		var (
			s    *session
			lost error // why the last session ended
			turn int
		)
		connect := func() (err error) {
			if err, lost = lost, nil; err == nil { // a loss counts as a failed try, so a pause follows it
				s, err = subscribe(ctx, c.servers[turn%len(c.servers)], name)
				turn++
			}
			switch {
			case err == nil, errors.Is(err, ErrUnauthorized), errors.Is(err, ErrNotFound), errors.Is(err, ErrInvalid):
				return err
			case ctx.Err() != nil:
				return context.Cause(ctx)
			}
			c.log.Warn("no connection to the listener; retrying", "listener", name, "error", err)
			return &pool.Unavailable{Failed: 1}
		}
		for {
			if err := pool.Retry(ctx, pool.Forever, connect); err != nil {
				yield(nil, err)
				return
			}
			if lost = s.consume(ctx, yield); lost == nil {
				return
			}
		}
	}
}

// consume yields the session's batches, and closes it. It returns nil if the caller's loop has ended.
func (s *session) consume(ctx context.Context, yield func(*Batch, error) bool) error {
	defer s.close(errors.New("the loop has ended"))
	for ctx.Err() == nil {
		select {
		case batch := <-s.batches:
			// A batch that outlived its connection may have been acknowledged by another subscriber.
			if s.alive.Err() != nil || yield(batch, nil) {
				continue
			}
			// To vanish in the middle of a batch counts against it, and to unsubscribe doesn't.
			if batch.answered.Load() || ctx.Err() != nil {
				s.unsubscribe()
			}
			return nil
		case <-s.alive.Done():
			return context.Cause(s.alive)
		case <-ctx.Done():
		}
	}
	s.unsubscribe()
	return context.Cause(ctx)
}
