package listener

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
)

// Consume subscribes to a listener and yields its batches. It outlasts outages, going
// round the servers with backoff, and ends with an error only if ctx ends, the token is
// refused, or the listener does not exist or has a webhook.
//
// A batch that is left unanswered comes again after the listener's ack time-out, or
// when the loop ends. With a window above 1 the batches after it still come meanwhile, so
// refuse a batch that could not be handled: those after it are then left out.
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
			case err == nil, errors.Is(err, ErrUnauthorized), errors.Is(err, ErrNotFound), errors.Is(err, ErrInvalid), errors.Is(err, ErrConflict):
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
		if s.alive.Err() != nil { // another subscriber may have acknowledged the batches that are left
			return context.Cause(s.alive)
		}
		if batch := s.next(); batch == nil {
			select {
			case <-s.arrived:
			case <-s.alive.Done():
			case <-ctx.Done():
			}
		} else if !yield(batch, nil) {
			// To vanish in the middle of a batch counts against it, and to unsubscribe doesn't.
			if batch.answered.Load() || ctx.Err() != nil {
				s.unsubscribe()
			}
			return nil
		}
	}
	s.unsubscribe()
	return context.Cause(ctx)
}

// run is batches of one partition that were sent in a row. When one of them fails, the
// server voids all the others that are in flight.
type run struct {
	void       bool
	last       uint64 // the newest batch
	unanswered int    // of those that were yielded
}

// receive queues a batch. One with none ahead of it ends its partition's earlier run.
func (s *session) receive(batch *Batch) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	present := s.runs[batch.Partition]
	if present == nil || batch.Previous == 0 {
		s.void(present)
		present = new(run)
		s.runs[batch.Partition] = present
	}
	if batch.Previous != present.last { // the batch ahead of it never came
		s.void(present)
	}
	present.last = batch.ID
	if batch.session, batch.run = s, present; !present.void {
		s.batches = append(s.batches, batch)
	}
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

// void drops a run, which may be nil. The caller holds the mutex.
func (s *session) void(r *run) {
	if r != nil {
		r.void = true
		s.batches = slices.DeleteFunc(s.batches, func(b *Batch) bool { return b.run == r })
	}
}

// next takes the batch to yield, or nil.
func (s *session) next() *Batch {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.batches) == 0 {
		return nil
	}
	batch := s.batches[0]
	s.batches = slices.Delete(s.batches, 0, 1)
	batch.run.unanswered++
	return batch
}
