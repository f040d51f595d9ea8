package publish

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Stream appends to one stream, of which it must be the only writer. It is safe for
// concurrent use, and calls take turns.
//
// Its methods return when their values are committed, with the sequence reached.
// They return that with an error too: the values up to it are committed, and no
// others are unless the error is [ErrUnknownOutcome].
type Stream struct {
	track *track

	mu     sync.Mutex
	engine *engine
	broken error
}

// Open returns the named stream of the account, to go on after what it has now. It
// need not exist yet.
func (p *Publisher) Open(ctx context.Context, name string) (*Stream, error) {
	return p.stream(ctx, name, WriterOptions{})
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
	return p.stream(ctx, name, WriterOptions{FirstSequence: firstSequence})
}

func (p *Publisher) stream(ctx context.Context, name string, options WriterOptions) (*Stream, error) {
	t, err := p.track(name)
	if err != nil {
		return nil, err
	}
	e := p.engine(options)
	if err = p.retry(ctx, func(ctx context.Context) error { return e.open(ctx, []*track{t}) }); err != nil {
		return nil, fmt.Errorf("opening %s: %w", t.id, err)
	}
	if err := e.readAhead(ctx); err != nil {
		return nil, err
	}
	return &Stream{track: t, engine: e}, nil
}

// ID returns the ID under which readers find the stream.
func (s *Stream) ID() string { return s.track.id }

// Sequence returns the sequence reached. The next value gets the one after it.
func (s *Stream) Sequence() uint64 { return s.track.tell() }

// UpdateState appends values, creating the stream if need be. It takes any number,
// and uses as many transactions and blocks as they need. If one is too large for
// the chain's params, it sends none.
func (s *Stream) UpdateState(ctx context.Context, values ...[]byte) (uint64, error) {
	return s.publish(ctx, s.updates(values)...)
}

// Finish appends a last value.
func (s *Stream) Finish(ctx context.Context, value []byte) (uint64, error) {
	return s.publish(ctx, Entry{Value: value, Kind: types.EndStateFinished})
}

// Fail appends a last error.
func (s *Stream) Fail(ctx context.Context, reason []byte) (uint64, error) {
	return s.publish(ctx, Entry{Value: reason, Kind: types.EndStateFailed})
}

// Fork creates the stream with the history of the one with ID parent up to
// parentSequence, then appends the values. The branch point must be in the parent's
// current cell or just before it; 0 takes the newest entry that is not terminal.
func (s *Stream) Fork(ctx context.Context, parent string, parentSequence uint64, value []byte, more ...[]byte) (uint64, error) {
	if err := types.ValidateID(parent); err != nil {
		return s.Sequence(), fmt.Errorf("the parent: %w", err)
	}
	entries := s.updates(append([][]byte{value}, more...))
	entries[0].Parent, entries[0].ParentSequence = parent, parentSequence
	return s.publish(ctx, entries...)
}

func (*Stream) updates(values [][]byte) []Entry {
	entries := make([]Entry, len(values))
	for i, value := range values {
		entries[i] = Entry{Value: value, Kind: types.EndStateOpen}
	}
	return entries
}

// publish gives each entry a group of its own, since they need not share a transaction.
func (s *Stream) publish(ctx context.Context, entries ...Entry) (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil || len(entries) == 0 {
		return s.Sequence(), s.broken
	}
	e := s.engine
	if err := e.retry(ctx, e.readLimits); err != nil {
		return s.Sequence(), err
	}
	groups := make([]*group, len(entries))
	for i, each := range entries {
		if err := checkValue(e.limits.params, each.Value); err != nil {
			return s.Sequence(), err
		}
		groups[i] = newGroup(i+1, entry{each, s.track})
	}
	e.arrivals = groups
	err := e.run(ctx)
	if refused, ok := err.(*GroupError); ok { //nolint:errorlint // the engine does not wrap it
		err = refused.Err
	}
	if errors.Is(err, ErrConflict) || errors.Is(err, ErrUnknownOutcome) {
		s.broken = err
	}
	return s.Sequence(), err
}
