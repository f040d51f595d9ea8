package publish

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Stream appends to one stream, of which it must be the only writer. It is safe for
// concurrent use, and calls take turns.
//
// Its methods return when their values are committed, with the sequence reached.
// They return that with an error too: the values up to it are committed, and no
// others are unless the error is [ErrUnknownOutcome].
type Stream struct {
	publisher *Publisher
	name, id  string
	sequence  atomic.Uint64

	mu       sync.Mutex
	height   int64 // the newest seen; a node that is below it is waited for
	maxBytes int   // of one transaction's values; lowered when a node refuses the size
	broken   error
	resuming bool     // an earlier run's last transaction may still arrive
	ahead    []uint64 // fingerprints of the entries that the stream has after sequence
}

// Open returns the named stream of the account, to go on after what it has now. It
// need not exist yet.
func (p *Publisher) Open(ctx context.Context, name string) (*Stream, error) {
	s, err := p.stream(name)
	if err != nil {
		return nil, err
	}
	err = p.retry(ctx, func(ctx context.Context) error {
		height, err := s.nodeHeight(ctx)
		if err != nil {
			return err
		}
		head, err := p.node.head(ctx, s.id, height)
		s.sequence.Store(head.Sequence)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", s.id, err)
	}
	return s, nil
}

// Resume returns the named stream for a caller whose next value belongs at
// firstSequence: 1 for the start of a stream. Values that the stream has already are
// compared with it and not sent again, so a run that was killed can simply be repeated.
// One that differs is an [ErrConflict]. The node must still have the entries from
// firstSequence on.
func (p *Publisher) Resume(ctx context.Context, name string, firstSequence uint64) (*Stream, error) {
	if firstSequence == 0 {
		return nil, errors.New("sequences start at 1")
	}
	s, err := p.stream(name)
	if err != nil {
		return nil, err
	}
	s.sequence.Store(firstSequence - 1)
	s.resuming = true
	if err := s.readAhead(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (p *Publisher) stream(name string) (*Stream, error) {
	s := &Stream{publisher: p, name: name, id: p.address + "/" + name, maxBytes: maxBatchBytes}
	return s, types.ValidateID(s.id)
}

// ID returns the ID under which readers find the stream.
func (s *Stream) ID() string { return s.id }

// Sequence returns the sequence reached. The next value gets the one after it.
func (s *Stream) Sequence() uint64 { return s.sequence.Load() }

// UpdateState appends values, creating the stream if need be. It takes any number,
// and uses as many transactions and blocks as they need. If one is too large for
// the chain's params, it sends none.
func (s *Stream) UpdateState(ctx context.Context, values ...[]byte) (uint64, error) {
	return s.publish(ctx, request{kind: types.EndStateOpen, values: values})
}

// Finish appends a last value.
func (s *Stream) Finish(ctx context.Context, value []byte) (uint64, error) {
	return s.publish(ctx, request{kind: types.EndStateFinished, values: [][]byte{value}})
}

// Fail appends a last error.
func (s *Stream) Fail(ctx context.Context, reason []byte) (uint64, error) {
	return s.publish(ctx, request{kind: types.EndStateFailed, values: [][]byte{reason}})
}

// Fork creates the stream with the history of the one with ID parent up to
// parentSequence, then appends the values. The branch point must be in the parent's
// current cell or just before it; 0 takes the newest entry that is not terminal.
func (s *Stream) Fork(ctx context.Context, parent string, parentSequence uint64, value []byte, more ...[]byte) (uint64, error) {
	if err := types.ValidateID(parent); err != nil {
		return s.Sequence(), fmt.Errorf("the parent: %w", err)
	}
	return s.publish(ctx, request{
		kind: types.EndStateOpen, values: append([][]byte{value}, more...), parent: parent, parentSequence: parentSequence,
	})
}

// request is what remains to do of one call.
type request struct {
	kind           types.EndState
	values         [][]byte
	parent         string // set until a fork has been created
	parentSequence uint64
}

func (s *Stream) publish(ctx context.Context, r request) (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.broken
	if err == nil && r.parent != "" && (s.Sequence() > 0 || len(s.ahead) > 0) {
		err = types.ErrStreamExists.Wrapf("%s is taken, and a fork needs a new name", s.id)
	}
	for err == nil && len(r.values) > 0 {
		var done int
		if len(s.ahead) > 0 {
			done, err = s.skip(r)
		} else {
			done, err = s.commit(ctx, r)
			if errors.Is(err, ErrConflict) && s.resuming && r.parent == "" {
				err = s.readAhead(ctx)
			}
		}
		if done > 0 {
			r.values, r.parent = r.values[done:], ""
		}
	}
	if errors.Is(err, ErrConflict) || errors.Is(err, ErrUnknownOutcome) {
		s.broken = err
	}
	return s.Sequence(), err
}
