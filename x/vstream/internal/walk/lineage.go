package walk

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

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
	if inherited.Stream == child.Stream || first.Sequence > child.Sequence || inherited.Sequence != first.Sequence-1 || inherited.Sequence < sequence || inherited.Digest != first.Prior {
		return source.Link{}, pathLie(&branch.Inherited, "it says that %s branched from %s at sequence %d, and their paths do not", child.Stream, inherited.Stream, inherited.Sequence)
	}
	return LinkTo(inherited), nil
}
