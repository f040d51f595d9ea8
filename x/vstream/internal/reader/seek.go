package reader

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Boundary is the place before a stream's first entry at or after some time.
type Boundary struct {
	// Sequence and Digest are those of the entry before it: the head, if there is none yet.
	Sequence uint64
	Digest   types.Digest
	// First is that entry. Its sequence is 0 if there is none yet.
	First source.Link
	// Doubt, if set, is history before the boundary that no source has, and that may
	// have such an entry.
	Doubt *walk.Gap
}

// Seek finds a boundary by verified entries alone. Time rises only between imports, since
// a chain's first block is stamped with its genesis time. So it bisects each stretch between
// the log's imports by paths, and walks wherever there are none.
func (r *Reader) Seek(ctx context.Context, state *State, id string, at time.Time, patience time.Duration) (Boundary, error) {
	head := state.Cell(id)
	if head == nil {
		return Boundary{}, nil
	}
	s := seek{Reader: r, head: types.Stream{ID: id, Cell: head}, at: at, patience: patience, paths: r.paths(ctx, state)}
	ends := []uint64{0} // the journal sequence at which each stretch but the last ends; without a log, anywhere
	if log := s.paths.Log; log != nil {
		if ends = slices.Clone(log.Imports); log.First > 1 {
			ends = slices.Insert(ends, 0, log.First)
		}
		var err error
		if s.lineage, err = s.paths.Lineage(ctx, source.Link{Stream: id, Sequence: head.Sequence}, 1); err != nil {
			return Boundary{}, err
		}
	}
	boundary, err := s.find(ctx, append(ends, math.MaxUint64))
	// Only a first block's time is out of order, and first blocks share the genesis time. So
	// two different early times after a gap show that all in the gap is early too.
	if s.latest.Equal(s.earliest) {
		boundary.Doubt = s.gap
	}
	return boundary, err
}

// seek is one run of [Reader.Seek].
type seek struct {
	*Reader
	head     types.Stream
	at       time.Time
	patience time.Duration
	paths    walk.Paths
	lineage  walk.Lineage

	gap              *walk.Gap
	earliest, latest time.Time // of the early entries that were seen after the gap
}

// early reports whether an entry's time is before the wanted one.
func (s *seek) early(t time.Time) bool {
	if !t.Before(s.at) {
		return false
	}
	if s.earliest.IsZero() || t.Before(s.earliest) {
		s.earliest = t
	}
	if t.After(s.latest) {
		s.latest = t
	}
	return true
}

func (s *seek) find(ctx context.Context, ends []uint64) (Boundary, error) {
	var low journal.Entry // it and all before it are early
	for i, end := range ends {
		if end <= low.JournalSequence && low.Sequence > 0 {
			continue
		}
		high, err := s.bisect(ctx, &low, end)
		if err != nil {
			return Boundary{}, err
		}
		from := walk.FromCell(s.WalkOptions(s.patience), s.head)
		if high != nil {
			from = walk.FromLink(s.WalkOptions(s.patience), walk.LinkTo(*high))
		}
		if high == nil || high.Sequence > low.Sequence+1 {
			oneStretch := i == len(ends)-1 || high != nil && high.JournalSequence < end
			if boundary, err := s.scan(ctx, from, low.Sequence, oneStretch); err != nil || boundary.First.Sequence > 0 {
				return boundary, err
			}
		}
		if high == nil {
			break
		} else if !s.early(high.Time) {
			return Boundary{Sequence: high.Sequence - 1, Digest: high.Prior, First: walk.LinkTo(*high)}, nil
		}
		low = *high
	}
	return Boundary{Sequence: s.head.Cell.Sequence, Digest: types.Digest(s.head.Cell.Digest)}, nil
}

// bisect raises low to the last entry with a path that is early and in the stretch, and
// returns the next one with a path, or nil.
func (s *seek) bisect(ctx context.Context, low *journal.Entry, end uint64) (high *journal.Entry, _ error) {
	// The first question is for the very next entry, since many stretches are empty.
	for limit, middle := s.head.Cell.Sequence+1, low.Sequence+1; low.Sequence+1 < limit; middle = low.Sequence + (limit-low.Sequence)/2 {
		switch entry, err := s.probe(ctx, middle); {
		case err != nil:
			return nil, err
		case entry == nil || entry.Sequence >= limit:
			limit = middle
		case entry.JournalSequence < end && s.early(entry.Time):
			*low = *entry
		default:
			high, limit = entry, middle
		}
	}
	return high, nil
}

// probe proves the first entry from a sequence on that has a path, or returns nil.
func (s *seek) probe(ctx context.Context, sequence uint64) (*journal.Entry, error) {
	for s.lineage != nil && sequence <= s.head.Cell.Sequence {
		holder := s.lineage.Holder(sequence)
		entry, _, err := s.paths.Nearest(ctx, holder.Stream, sequence)
		if err == nil && entry.Sequence <= holder.Sequence {
			return &entry, nil
		} else if err != nil && !errors.Is(err, pool.ErrUnavailable) {
			return nil, err
		}
		sequence = holder.Sequence + 1
	}
	return nil, nil
}

// scan walks back to a sequence, and returns the boundary if it lies on the way. Within
// one stretch it stops at the first early cell.
func (s *seek) scan(ctx context.Context, from walk.Walk, after uint64, oneStretch bool) (boundary Boundary, _ error) {
	earliest, latest := s.earliest, s.latest // they come before any gap on this way
	s.earliest, s.latest = time.Time{}, time.Time{}
	for stream, err := range from.Back(ctx, after) {
		if gap, ok := errors.AsType[*walk.Gap](err); ok {
			if s.gap != nil && latest.Equal(earliest) { // the one before it is still in doubt
				gap.First = s.gap.First
			}
			s.gap = gap
			return boundary, nil
		} else if err != nil {
			return boundary, err
		}
		if cell := stream.Cell; !s.early(cell.Time) {
			first, _ := journal.DigestAt(cell, cell.FirstSequence())
			boundary = Boundary{
				Sequence: cell.Prior.GetSequence(), Digest: cell.PriorDigest(),
				First: source.Link{Stream: stream.ID, Sequence: cell.FirstSequence(), Digest: first, Height: cell.Height},
			}
		} else if oneStretch {
			break
		}
	}
	if !earliest.IsZero() {
		s.early(earliest)
		s.early(latest)
	}
	return boundary, nil
}

// Passed reports whether every block after a state is at or after a time.
func (r *Reader) Passed(ctx context.Context, state *State, at time.Time) bool {
	header := state.Header
	if header == nil {
		_ = r.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) (err error) { // the next state is asked about again
			header, err = e.Source.LightBlock(ctx, state.Height, nil)
			return err
		})
	}
	return header != nil && !header.Time.Before(at)
}
