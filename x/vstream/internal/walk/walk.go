// Package walk follows a stream's history back from a trusted digest. Older cells
// come without proofs, from any source, and count only once they hash to that digest.
package walk

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// trailLength is how many of the forks behind it a walk remembers.
const trailLength = 8

// Gap is a range of sequences that no source has, or that do not link to the trusted digest without those.
type Gap struct {
	First, Last uint64
	Reasons     []string
}

func (g *Gap) Error() string { return fmt.Sprintf("sequences %d to %d are missing", g.First, g.Last) }

// Options configure a walk.
type Options struct {
	Pool     *source.Pool
	Budget   *Budget
	Patience time.Duration // how long to retry while no source works
	Peer     bool          // as in [pool.Seeker]
}

// Walk is a place in a stream's history. A copy is an anchor: it can go back from
// that place later, and holds no values but those of a first cell.
type Walk struct {
	opts Options
	head types.Stream // a trusted cell that is yet to be yielded
	link source.Link  // the next entry wanted

	// Which key holds the entry is only a hint in a cell without a proof, and a false
	// one must neither hide history nor make an honest source look like a liar.
	last   source.Link      // the entry that the previous cell was fetched for
	hinter *source.Endpoint // who sent that cell; nil if it was trusted
	trail  []string         // the keys that were read, the newest last
}

// FromCell starts a walk with a trusted cell.
func FromCell(opts Options, head types.Stream) Walk {
	link := source.LinkBefore(head.Cell)
	return Walk{opts: opts, head: head, link: link, trail: []string{link.Stream}}
}

// FromLink starts a walk with the cell that holds a trusted entry.
func FromLink(opts Options, link source.Link) Walk {
	return Walk{opts: opts, link: link, trail: []string{link.Stream}}
}

var errStopped = errors.New("the loop ended")

// Back yields verified cells, newest first, down to the one that holds after+1, each
// with the ID whose key held it. A fork's parent is cut at the branch point. The walk
// has moved past a cell by the time it is yielded. Missing history is a [*Gap].
func (w *Walk) Back(ctx context.Context, after uint64) iter.Seq2[types.Stream, error] {
	return func(yield func(types.Stream, error) bool) {
		if head := w.head; head.Cell != nil {
			w.head = types.Stream{}
			if head.Cell.Sequence <= after || !yield(head, nil) {
				return
			}
		}
		for w.link.Sequence > after {
			if err := w.advance(ctx, after, yield); err != nil {
				if !errors.Is(err, errStopped) {
					yield(types.Stream{}, err)
				}
				return
			}
		}
	}
}

// advance yields at least one cell, or says why it cannot.
func (w *Walk) advance(ctx context.Context, after uint64, yield func(types.Stream, error) bool) error {
	start := w.link.Sequence
	seeker := pool.Seeker{Patience: w.opts.Patience, Peer: w.opts.Peer}
	err := seeker.Seek(ctx, func() error {
		err := w.opts.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) error {
			if w.link.Sequence <= after {
				return nil
			}
			err := w.read(ctx, e, after, yield)
			if errors.Is(err, pool.ErrMissing) && w.lags(e) {
				return pool.Behindf("it is at height %d: %v", e.Height(), err)
			}
			return err
		})
		if errors.Is(err, pool.ErrUnavailable) && w.link.Sequence < start {
			return nil
		}
		return err
	})
	if denial, ok := errors.AsType[*pool.Denial](err); ok {
		return &Gap{First: after + 1, Last: w.link.Sequence, Reasons: denial.Reasons}
	}
	return err
}

// lags reports whether a source has yet to pass the wanted entry's block, though another
// has. The height alone would not do: an imported cell's is an earlier chain's.
func (w *Walk) lags(e *source.Endpoint) bool {
	past := func(other *source.Endpoint) bool { return other.Healthy() && other.Height() > w.link.Height }
	return e.Height() > 0 && e.Height() <= w.link.Height && slices.ContainsFunc(w.opts.Pool.Sources(), past)
}

// read takes cells from one source for as long as it has them.
func (w *Walk) read(ctx context.Context, e *source.Endpoint, after uint64, yield func(types.Stream, error) bool) error {
	start := w.link.Sequence
	ownHints := w.hinter == nil || w.hinter == e
	err := w.readFrom(ctx, e, w.link, ownHints || len(w.trail) == 1, after, yield)
	// Even the source that gave the hint is asked again: a server may have corrected it since.
	if !errors.Is(err, pool.ErrMissing) || w.hinter == nil || w.link.Sequence < start {
		return err
	}
	if link, ok := w.askForHint(ctx, e); ok && link != w.link {
		return w.readFrom(ctx, e, link, true, after, yield)
	}
	return err
}

// readFrom is read with the given hints. Unless the link surely names the right
// key, a cell with another digest is merely the wrong stream's.
func (w *Walk) readFrom(ctx context.Context, e *source.Endpoint, link source.Link, sure bool, after uint64, yield func(types.Stream, error) bool) error {
	id, start, fair := link.Stream, link.Sequence, w.opts.Budget.fair()
	for cell, err := range e.Source.Older(ctx, link, after, fair/4) {
		if err != nil {
			return err
		}
		linked := journal.Cut(cell, link.Sequence)
		if linked == nil {
			break
		}
		if types.Digest(linked.Digest) != link.Digest {
			if !sure {
				break
			}
			evidence, _ := cell.Marshal() // it was just decoded
			return &pool.Lie{Evidence: evidence, Reason: fmt.Sprintf("its cell of %s gives sequence %d the digest %x, but the proved history has %s",
				id, link.Sequence, linked.Digest, link.Digest)}
		}

		w.last, w.hinter, sure = link, e, true
		w.last.Height = cell.Height
		link = source.LinkBefore(cell)
		w.link = link
		if link.Sequence > 0 && link.Stream != w.trail[len(w.trail)-1] {
			w.trail = slices.Concat(w.trail[max(0, len(w.trail)-trailLength+1):], []string{link.Stream})
		}
		if !yield(types.Stream{ID: id, Cell: linked}, nil) {
			return pool.Fatal(errStopped)
		}
		if link.Sequence <= after || link.Stream != id || w.opts.Budget.fair() < fair/2 { // the last starts again, reading less ahead
			break
		}
	}
	if link.Sequence == start {
		return pool.Missingf("it does not have sequence %d of %s", start, id)
	}
	return nil
}

// askForHint fetches the previous cell again from this source, to learn where the
// source itself says the wanted entry is.
func (w *Walk) askForHint(ctx context.Context, e *source.Endpoint) (source.Link, bool) {
	for _, id := range slices.Backward(w.trail) {
		last := w.last
		last.Stream = id
		for cell, err := range e.Source.Older(ctx, last, last.Sequence-1, 0) {
			linked := journal.Cut(cell, last.Sequence)
			if err != nil || linked == nil || types.Digest(linked.Digest) != last.Digest {
				break
			}
			link := w.link
			link.Stream, link.Height = id, cell.Height
			if !journal.Holds(cell, link.Sequence) {
				link.Stream, link.Height = cell.Prior.GetStream(), cell.Prior.GetHeight()
			}
			return link, true
		}
	}
	return source.Link{}, false
}
