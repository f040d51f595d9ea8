package walk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Paths reads through stream servers' paths to one proved log. Its methods ask each
// server once. Where none has a path their error is a [*pool.Unavailable], and the caller
// walks the hash chain instead.
type Paths struct {
	Pool *source.Pool
	Log  *journal.Log
}

func (p Paths) ask(ctx context.Context, op func(context.Context, *source.Server) error) error {
	return p.Pool.Among(ctx, source.Of[*source.Server](p.Pool), nil, func(ctx context.Context, e *source.Endpoint) error {
		return op(ctx, e.Source.(*source.Server))
	})
}

// check verifies a path, which must be that of the stream.
func (p Paths) check(path *serverv1.EntryPath, id string) (journal.Entry, error) {
	entry, err := p.Log.CheckPath(path)
	if err == nil && entry.Stream != id {
		err = fmt.Errorf("it is for %s", entry.Stream)
	}
	if err != nil {
		return entry, pathLie(path, "its path for sequence %d of %.255q does not hold: %v", path.Sequence, id, err)
	}
	return entry, nil
}

func pathLie(path *serverv1.EntryPath, format string, args ...any) error {
	evidence, _ := path.Marshal() // it was just decoded
	return &pool.Lie{Reason: fmt.Sprintf(format, args...), Evidence: evidence}
}

// Nearest proves the entry that a stream published under a sequence or, if no server has
// its path, the nearest later one that has. It also returns the path.
func (p Paths) Nearest(ctx context.Context, id string, sequence uint64) (nearest journal.Entry, nearestPath *serverv1.EntryPath, _ error) {
	err := p.ask(ctx, func(ctx context.Context, s *source.Server) error {
		path, err := s.Path(ctx, id, sequence, p.Log.Size)
		if err != nil {
			return err
		}
		entry, err := p.check(path, id)
		switch {
		case err != nil:
			return err
		case entry.Sequence < sequence:
			return pathLie(path, "it sent the path of sequence %d of %s for sequence %d", entry.Sequence, id, sequence)
		case nearestPath == nil || entry.Sequence < nearest.Sequence:
			nearest, nearestPath = entry, path
		}
		if entry.Sequence > sequence {
			return pool.Missingf("it has no path for sequence %d of %s", sequence, id)
		}
		return nil
	})
	if nearestPath != nil && errors.Is(err, pool.ErrUnavailable) {
		err = nil
	}
	return nearest, nearestPath, err
}

// Lineage is the streams whose keys held a history, the oldest first, each with the last
// entry that it contributed.
type Lineage []source.Link

// Holder returns the part that has a sequence, which must not be beyond the last.
func (l Lineage) Holder(sequence uint64) source.Link {
	i, _ := slices.BinarySearchFunc(l, sequence, func(end source.Link, sequence uint64) int { return cmp.Compare(end.Sequence, sequence) })
	return l[i]
}

// Lineage follows the forks from a trusted entry down to a sequence, for as far as the
// servers can prove them. An ancestor counts only once its own path shows the digest that
// its child started from: they then have one history up to there, whichever was forked.
func (p Paths) Lineage(ctx context.Context, end source.Link, sequence uint64) (Lineage, error) {
	lineage := Lineage{end}
	for more := end.Stream != types.JournalID; more; {
		err := p.ask(ctx, func(ctx context.Context, s *source.Server) error {
			branches, err := s.Ancestry(ctx, end.Stream, sequence, p.Log.Size)
			for i := 0; i < len(branches) && err == nil; i++ {
				var parent source.Link
				if parent, err = p.checkBranch(&branches[i], end, sequence); err == nil {
					lineage, end = append(lineage, parent), parent
				}
			}
			more = len(branches) > 0
			return err
		})
		if errors.Is(err, pool.ErrUnavailable) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	slices.Reverse(lineage)
	return lineage, nil
}

// checkBranch returns the end of a child's parent, which must be at or above a sequence.
func (p Paths) checkBranch(branch *serverv1.Branch, child source.Link, sequence uint64) (source.Link, error) {
	first, err := p.check(&branch.First, child.Stream)
	if err != nil {
		return source.Link{}, err
	}
	inherited, err := p.check(&branch.Inherited, branch.Inherited.Stream)
	if err != nil {
		return source.Link{}, err
	}
	if first.Sequence > child.Sequence || inherited.Sequence != first.Sequence-1 || inherited.Sequence < sequence || inherited.Digest != first.Prior {
		return source.Link{}, pathLie(&branch.Inherited, "it says that %s branched from %s at sequence %d, and their paths do not", child.Stream, inherited.Stream, inherited.Sequence)
	}
	return LinkTo(inherited), nil
}

// LinkTo returns the link to a proved entry.
func LinkTo(entry journal.Entry) source.Link {
	return source.Link{Stream: entry.Stream, Sequence: entry.Sequence, Digest: entry.Digest, Height: entry.Height}
}

// Page returns verified cells of one stream, about maxBytes of them, from the one that
// holds first toward the one that holds last.
func (p Paths) Page(ctx context.Context, id string, first, last uint64, maxBytes int) (cells []*types.StreamCell, _ error) {
	err := p.ask(ctx, func(ctx context.Context, s *source.Server) error {
		page, path, err := s.Page(ctx, id, first, last, maxBytes, p.Log.Size)
		if err != nil {
			return err
		}
		end, err := p.check(path, id)
		if err != nil {
			return err
		}
		sequence, digest := end.Sequence, end.Digest
		for _, cell := range slices.Backward(page) {
			if cell.Sequence != sequence || types.Digest(cell.Digest) != digest {
				evidence, _ := cell.Marshal() // it was just decoded
				return &pool.Lie{Evidence: evidence, Reason: fmt.Sprintf("its cell of %s ends at sequence %d with the digest %x, but the proved history has %d and %s",
					id, cell.Sequence, cell.Digest, sequence, digest)}
			}
			sequence, digest = cell.Prior.GetSequence(), cell.PriorDigest()
		}
		if !journal.Holds(page[0], first) {
			return pool.Missingf("it did not send sequence %d of %s", first, id)
		}
		cells = page
		return nil
	})
	return cells, err
}
