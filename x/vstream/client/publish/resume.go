package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var fingerprintSeed = maphash.MakeSeed()

// fingerprint stands for an entry in 8 bytes, so that millions can be held.
func fingerprint(kind types.EndState, value []byte) uint64 {
	return maphash.Bytes(fingerprintSeed, value) + uint64(kind)
}

// skip passes over the values that the stream has already, and returns their number.
func (s *Stream) skip(r request) (int, error) {
	count := min(len(r.values), len(s.ahead))
	for i, value := range r.values[:count] {
		if fingerprint(r.kind, value) != s.ahead[0] {
			return i, fmt.Errorf("%w: %s already has another entry at sequence %d", ErrConflict, s.id, s.Sequence()+1)
		}
		s.ahead = s.ahead[1:]
		s.sequence.Add(1)
	}
	return count, nil
}

// readAhead notes the entries that the stream has after its sequence.
func (s *Stream) readAhead(ctx context.Context) error {
	p, first := s.publisher, s.Sequence()+1
	var cell *types.StreamCell
	err := p.retry(ctx, func(ctx context.Context) error {
		height, err := s.nodeHeight(ctx)
		if err == nil {
			cell, err = p.node.cell(ctx, s.id, height)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("opening %s: %w", s.id, err)
	}
	next := cell.GetSequence() + 1
	if next < first {
		return fmt.Errorf("%w: the next sequence of %s is %d, not %d", ErrConflict, s.id, next, first)
	}

	var ahead []uint64
	for sequence := next - 1; sequence >= first; sequence-- {
		if sequence < cell.FirstSequence() {
			if cell, err = s.priorCell(ctx, cell); err != nil {
				return fmt.Errorf("cannot compare sequence %d of %s: %w; leave out the %d values that the stream has, and resume at sequence %d",
					sequence, s.id, err, next-first, next)
			}
		}
		offset := int(sequence - cell.FirstSequence())
		ahead = append(ahead, fingerprint(cell.Kind(offset), cell.Values[offset]))
	}
	slices.Reverse(ahead)
	s.ahead = ahead
	return nil
}

var errNoHistory = errors.New("the node does not have it")

func (s *Stream) priorCell(ctx context.Context, cell *types.StreamCell) (prior *types.StreamCell, err error) {
	if cell.Prior.GetStream() != s.id {
		return nil, errors.New("it was inherited from the fork's parent")
	}
	if cell.Imported {
		return nil, errNoHistory
	}
	p := s.publisher
	err = p.retry(ctx, func(ctx context.Context) error {
		return pool.Fatal(pool.Seek(ctx, pool.Forever, func() (err error) {
			prior, err = p.node.cell(ctx, s.id, max(cell.Height-1, 1))
			return err
		}))
	})
	if _, denied := errors.AsType[*pool.Denial](err); denied || err == nil && !bytes.Equal(prior.GetDigest(), cell.Prior.Digest) {
		return nil, errNoHistory
	}
	return prior, err
}
