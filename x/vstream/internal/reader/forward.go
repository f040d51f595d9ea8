package reader

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// A backlog of up to shortBacklog cells costs less to walk than to prove in pages.
	shortBacklog = 4
	// From nodes, one of over longBacklog cells is taken in stretches that each end in a
	// proof at an old height. The first has firstStretch cells.
	longBacklog   = 512
	firstStretch  = 32
	typicalValues = 64
	// stretchGrowth keeps the number of stretches small.
	stretchGrowth = 8
)

// paths returns the way to servers' paths in a state's log. Its Log is nil if there is none.
func (r *Reader) paths(ctx context.Context, state *State) walk.Paths {
	paths := walk.Paths{Pool: r.Pool}
	if !slices.ContainsFunc(source.Of[*source.Node](r.Pool), (*source.Endpoint).Healthy) {
		paths.Patience = r.Config.Timeout // walking would wait for the same servers
	}
	if log, _, err := r.Log(ctx, state); err == nil { // whatever is wrong, the walk meets it too
		paths.Log = log
	}
	return paths
}

// Forward yields the verified cells of a stream from the one that holds after+1 through
// its head in a state, oldest first. It retries for ever. After a [*walk.Gap] the loop may
// go on. While a stretch is walked back, and nothing can be yielded, progress hears how
// many of its entries are verified.
func (r *Reader) Forward(ctx context.Context, state *State, id string, after uint64, progress func(verified, total uint64)) iter.Seq2[*types.StreamCell, error] {
	return func(yield func(*types.StreamCell, error) bool) {
		f := forward{Reader: r, id: id, head: state.Cell(id), after: after, progress: progress, yield: yield}
		if f.backlog() > shortBacklog && slices.ContainsFunc(source.Of[*source.Server](r.Pool), (*source.Endpoint).Healthy) {
			if paths := r.paths(ctx, state); paths.Log != nil && !f.byPaths(ctx, paths) {
				return
			}
		}
		if f.backlog() <= longBacklog || f.byOldProofs(ctx, state.Height) {
			f.walkFromCell(ctx, f.head)
		}
	}
}

// forward is one run of [Reader.Forward]. Its methods report whether to go on.
type forward struct {
	*Reader
	id       string
	head     *types.StreamCell
	after    uint64 // the last sequence that was yielded or is in a gap
	progress func(verified, total uint64)
	yield    func(*types.StreamCell, error) bool
}

// backlog estimates how many cells are left before the head, which may be far larger than they are.
func (f *forward) backlog() uint64 {
	entries := max(f.head.Prior.GetSequence(), f.after) - f.after
	return entries / min(uint64(len(f.head.Values)), typicalValues)
}

// byPaths yields all before the head in pages. Where there is no path it walks back from
// the nearest entry that has one.
func (f *forward) byPaths(ctx context.Context, paths walk.Paths) bool {
	lineage, err := paths.Lineage(ctx, source.LinkBefore(f.head), f.after+1)
	for stretch := uint64(1); err == nil && f.after < f.head.Prior.Sequence; {
		end := lineage.Holder(f.after + 1)
		for cell, pageErr := range paths.Pages(ctx, end, f.after, f.head, f.budget) {
			if err = pageErr; err != nil {
				break
			}
			if f.after, stretch = cell.Sequence, 1; !f.yield(cell, nil) {
				return false
			}
		}
		if !errors.Is(err, pool.ErrUnavailable) {
			continue
		}
		var nearest journal.Entry
		switch nearest, _, err = paths.Nearest(ctx, end.Stream, min(f.after+stretch, end.Sequence)); {
		case err == nil && nearest.Sequence < end.Sequence:
			end = walk.LinkTo(nearest)
		case errors.Is(err, pool.ErrUnavailable) && end.Sequence == f.head.Prior.Sequence:
			return true
		case errors.Is(err, pool.ErrUnavailable):
			err = nil
		}
		if stretch = min(stretch*stretchGrowth, math.MaxUint32); err == nil && !f.walk(ctx, walk.FromLink(f.WalkOptions(pool.Forever), end), end.Sequence) {
			return false
		}
	}
	if err != nil {
		f.yield(nil, err)
	}
	return err == nil
}

// byOldProofs yields the backlog's start for as long as nodes can prove it at old heights.
func (f *forward) byOldProofs(ctx context.Context, newest int64) bool {
	for stretch := firstStretch * uint64(len(f.head.Values)); f.after+2*stretch < f.head.Sequence; stretch *= stretchGrowth {
		var height int64
		err := f.Pool.Among(ctx, source.Of[*source.Node](f.Pool), nil, func(ctx context.Context, e *source.Endpoint) (err error) {
			height, err = e.Source.Locate(ctx, f.id, f.after+stretch)
			return err
		})
		if err != nil {
			break
		}
		past := f.ProvePast(ctx, f.id, min(max(height, f.Config.Trust.Height-1, FirstProvableHeight), newest))
		if past == nil || past.Cell(f.id).GetSequence() <= f.after {
			break
		}
		if !f.walkFromCell(ctx, past.Cell(f.id)) {
			return false
		}
	}
	return true
}

func (f *forward) walkFromCell(ctx context.Context, cell *types.StreamCell) bool {
	return f.walk(ctx, walk.FromCell(f.WalkOptions(pool.Forever), types.Stream{ID: f.id, Cell: cell}), cell.Sequence)
}

// walk yields all up to the sequence at which the walk starts.
func (f *forward) walk(ctx context.Context, from walk.Walk, last uint64) bool {
	total, verified := last-f.after, uint64(0)
	linked := func(oldest *types.StreamCell) {
		if count := min(last-oldest.FirstSequence()+1, total); count > verified && f.progress != nil {
			verified = count
			f.progress(verified, total)
		}
	}
	for cell, err := range from.Forward(ctx, f.after, linked) {
		if _, gap := errors.AsType[*walk.Gap](err); !f.yield(cell, err) || err != nil && !gap {
			return false
		}
	}
	f.after = last
	return true
}
