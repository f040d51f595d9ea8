package ingest

import (
	"context"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// No digest covers the stream that a cell's prior names, so it is only a source's hint. A
// false one would send readers, and the archive's own checks, to the wrong stream. So a cell
// is stored as a fork's first only once that is confirmed. Until then it names its own
// stream, where it opens a gap, and backfill asks the sources for the hint again.

// settleForks confirms or corrects the hint of each cell that claims to start a fork.
func (in *Ingester) settleForks(ctx context.Context, cells []types.Stream) error {
	var batch map[string][]*types.StreamCell
	for _, stream := range cells {
		if prior := stream.Cell.Prior; prior == nil || prior.Stream == stream.ID {
			continue
		}
		if batch == nil {
			batch = map[string][]*types.StreamCell{}
			for _, s := range cells {
				batch[s.ID] = append(batch[s.ID], s.Cell)
			}
		}
		parent, err := in.parent(ctx, stream, batch)
		if err != nil {
			return err
		}
		stream.Cell.Prior.Stream = parent
	}
	return nil
}

// parent returns the stream that is known to hold the entry before a cell, or else the
// cell's own. The batch has the cells that are stored together with it.
func (in *Ingester) parent(ctx context.Context, stream types.Stream, batch map[string][]*types.StreamCell) (string, error) {
	link := source.LinkBefore(stream.Cell)
	holds := func(cell *types.StreamCell) bool {
		digest, held := journal.DigestAt(cell, link.Sequence)
		return held && digest == link.Digest
	}
	older := func(cell *types.StreamCell) bool { return cell != nil && cell.FirstSequence() <= link.Sequence }
	var own, hinted *types.StreamCell
	err := in.Archive.View(ctx, func(tx *archive.Tx) (err error) {
		if own, err = tx.CellAtOrBefore(stream.ID, link.Sequence); err != nil {
			return err
		}
		hinted, err = tx.Cell(link.Stream, link.Sequence)
		return err
	})
	switch {
	case err != nil || own != nil || slices.ContainsFunc(batch[stream.ID], older):
		return stream.ID, err
	case holds(hinted) || slices.ContainsFunc(batch[link.Stream], holds):
		return link.Stream, nil
	}
	if state := in.Reader.ProvePast(ctx, stream.ID, stream.Cell.Height); state != nil && in.Reader.Light != nil {
		if cell := state.Cell(stream.ID); cell != nil && cell.Prior.GetSequence() == link.Sequence {
			return cell.Prior.Stream, nil
		}
	}
	if in.anySource(ctx, link, holds) {
		return link.Stream, nil
	}
	return stream.ID, ctx.Err()
}

// anySource asks each source once for the cell at a link, until one is accepted.
func (in *Ingester) anySource(ctx context.Context, link source.Link, accept func(*types.StreamCell) bool) bool {
	return nil == in.Reader.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) error {
		for cell, err := range e.Source.Older(ctx, link, link.Sequence-1, 0) {
			if err != nil || accept(cell) {
				return err
			}
			break
		}
		return pool.Missingf("it has no such cell")
	})
}

// relink asks whether a gap at a stream's start is in truth what the stream inherited.
func (in *Ingester) relink(ctx context.Context, gap archive.Gap) error {
	held, err := archive.Read(ctx, in.Archive, func(tx *archive.Tx) (*types.StreamCell, error) { return tx.Cell(gap.Stream, gap.Last+1) })
	if err != nil || held == nil || held.Prior.GetSequence() != gap.Last {
		return err
	}
	var hints []string
	in.anySource(ctx, source.Link{Stream: gap.Stream, Sequence: gap.Last + 1, Height: held.Height}, func(cell *types.StreamCell) bool {
		if hint := cell.Prior.GetStream(); cell.Prior.GetSequence() == gap.Last && hint != gap.Stream && !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
		return false
	})
	for _, held.Prior.Stream = range hints {
		fork := types.Stream{ID: gap.Stream, Cell: held}
		if held.Prior.Stream, err = in.parent(ctx, fork, nil); err != nil {
			return err
		}
		if held.Prior.Stream != gap.Stream {
			return in.Archive.Update(ctx, func(tx *archive.Tx) error { return tx.Relink(fork) })
		}
	}
	return ctx.Err()
}
