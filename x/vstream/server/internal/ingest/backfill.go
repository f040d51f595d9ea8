package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	parallelGaps = 16
	// restFactor keeps searches that find nothing to a small share of the sources' time.
	restFactor = 5
)

// backfill searches for what the archive lacks: at once when history was passed over,
// and again and again, less often, for as long as any is left.
func (in *Ingester) backfill(ctx context.Context) {
	pauses := retry.Delays(2*time.Second, 5*time.Minute)
	for ctx.Err() == nil {
		before, began := in.Archive.State(), time.Now()
		err := in.mend(ctx, func() error { return in.search(ctx, before) })
		if err != nil && ctx.Err() == nil {
			in.Logger.Warn("backfill failed, and will be tried again", "error", err)
		}
		if before.Holes > before.Searched && err == nil || in.Archive.State().Backfills > before.Backfills {
			pauses.Reset()
		}
		next := time.Now().Add(max(pauses.NextBackOff(), min(restFactor*time.Since(began), time.Hour)))
		for state, changed := in.Archive.Watch(); state.Holes == before.Holes && time.Now().Before(next); state, changed = in.Archive.Watch() {
			if !wait(ctx, time.Until(next), changed) {
				return
			}
		}
	}
}

func (in *Ingester) search(ctx context.Context, state archive.State) error {
	fresh := state.Holes > state.Searched
	if err := in.fillGaps(ctx, &archive.Selection{Streams: []string{types.JournalID}}); err != nil {
		return err
	}
	seeker := pool.Seeker{Patience: blockPatience, Peer: true}
	err := in.eachMissing(ctx, func(cells []*types.StreamCell) (bool, error) {
		return in.fillBlocks(ctx, &seeker, cells, state.Boundary)
	})
	if err == nil && fresh {
		err = in.addHeads(ctx)
	}
	if err == nil {
		err = in.fillGaps(ctx, nil)
	}
	if err == nil && (fresh || in.Archive.State().Backfills > state.Backfills) {
		err = in.eachMissing(ctx, func(cells []*types.StreamCell) (bool, error) {
			return true, in.Archive.Update(ctx, func(tx *archive.Tx) error { return tx.AssembleBlocks(cells...) })
		})
	}
	if err != nil || !fresh {
		return err
	}
	return in.Archive.Update(ctx, func(tx *archive.Tx) error {
		entries, gaps, err := tx.Lacking()
		if err != nil {
			return err
		}
		if entries+gaps > 0 {
			in.Logger.Warn("the sources lack some history, which backfill will keep looking for", "journal_entries", entries, "stream_gaps", gaps)
		}
		return tx.MarkSearched(state.Holes)
	})
}

// eachMissing passes the journal's held cells of each missing range to visit, the newest
// batch first, until visit has had enough of that range.
func (in *Ingester) eachMissing(ctx context.Context, visit func([]*types.StreamCell) (more bool, err error)) error {
	ranges, err := archive.Read(ctx, in.Archive, func(tx *archive.Tx) ([]archive.Range, error) { return tx.Missing(0, 0) })
	if err != nil {
		return err
	}
	for _, r := range slices.Backward(ranges) {
		for more := true; more; {
			cells, err := archive.Read(ctx, in.Archive, func(tx *archive.Tx) ([]*types.StreamCell, error) {
				return tx.JournalCells(r.First, r.Last, batchBlocks/4)
			})
			if err != nil {
				return err
			}
			if len(cells) == 0 {
				break
			}
			slices.Reverse(cells)
			if more, err = visit(cells); err != nil {
				return err
			}
			r.Last = cells[0].FirstSequence() - 1
		}
	}
	return nil
}

// fillBlocks adds the blocks that the sources have, and reports whether older ones are
// worth asking for. Nodes prune the oldest first, but another server may have any.
func (in *Ingester) fillBlocks(ctx context.Context, seeker *pool.Seeker, cells []*types.StreamCell, boundary uint64) (bool, error) {
	var blocks []*journal.Block
	for len(cells) > 0 {
		var got []*journal.Block
		err := seeker.Seek(ctx, func() (err error) {
			got, err = in.fetch(ctx, cells, boundary)
			return err
		})
		if _, denied := errors.AsType[*pool.Denial](err); err != nil && !denied {
			return false, err
		}
		blocks, cells = append(blocks, got...), cells[max(len(got), 1):]
	}
	if len(blocks) == 0 {
		return len(in.Reader.Config.Servers) > 0, nil
	}
	if err := in.settleForks(ctx, cellsOf(blocks)); err != nil {
		return false, err
	}
	return true, in.Archive.Update(ctx, func(tx *archive.Tx) error { return tx.AddBlocks(blocks...) })
}

// addHeads adds the proved cells of the streams that last changed in a missing block, or
// came through genesis. Nothing else leads to them.
func (in *Ingester) addHeads(ctx context.Context) error {
	for page := []byte(nil); ; {
		listed, err := in.Relay.Streams(ctx, "", page, types.MaxQueryCells)
		if err != nil {
			return err
		}
		var ids []string
		err = in.Archive.View(ctx, func(tx *archive.Tx) error {
			for _, head := range listed.Streams {
				if held, err := tx.Cell(head.ID, head.Sequence); err != nil {
					return err
				} else if held == nil && head.ID != types.JournalID {
					ids = append(ids, head.ID)
				}
			}
			return nil
		})
		if err == nil && len(ids) > 0 {
			err = in.addProved(ctx, ids)
		}
		if page = listed.Next; err != nil || len(page) == 0 {
			return err
		}
	}
}

func (in *Ingester) addProved(ctx context.Context, ids []string) error {
	snapshot, err := in.prove(ctx, append(ids, types.JournalID)...)
	if err != nil {
		return err
	}
	// Once the archive has got that far, only what it passed over is new to it.
	for state, changed := in.Archive.Watch(); state.Position < snapshot.Cell(types.JournalID).GetSequence(); state, changed = in.Archive.Watch() {
		if !wait(ctx, time.Second, changed) {
			return ctx.Err()
		}
	}
	var cells []types.Stream
	for _, id := range ids {
		if cell := snapshot.Cell(id); cell != nil {
			cells = append(cells, types.Stream{ID: id, Cell: cell})
		}
	}
	return in.addCells(ctx, cells)
}

func (in *Ingester) addCells(ctx context.Context, cells []types.Stream) error {
	if len(cells) == 0 {
		return nil
	}
	return in.Archive.Update(ctx, func(tx *archive.Tx) error { return tx.AddCells(cells...) })
}

// fillGaps tries each gap, and then those that appear in forks' parents.
func (in *Ingester) fillGaps(ctx context.Context, only *archive.Selection) error {
	tried := map[archive.Gap]bool{}
	for {
		gaps, err := archive.Read(ctx, in.Archive, func(tx *archive.Tx) ([]archive.Gap, error) { return tx.Gaps(only) })
		if gaps = slices.DeleteFunc(gaps, func(gap archive.Gap) bool { return tried[gap] }); err != nil || len(gaps) == 0 {
			return err
		}
		var group errgroup.Group
		group.SetLimit(parallelGaps)
		for _, gap := range gaps {
			tried[gap] = true
			group.Go(func() error { return in.fillGap(ctx, gap) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
}

// fillGap walks back from a gap's end for as long as the sources have its cells.
func (in *Ingester) fillGap(ctx context.Context, gap archive.Gap) error {
	var cells []types.Stream
	size, found := 0, false
	store := func() error {
		defer func() { cells, size = nil, 0 }()
		if err := in.settleForks(ctx, cells); err != nil {
			return err
		}
		return in.addCells(ctx, cells)
	}
	link := source.Link{Stream: gap.Stream, Height: gap.LastHeight, Sequence: gap.Last, Digest: gap.Digest}
	history := walk.FromLink(in.walkOptions(), link)
	for stream, err := range wholeCells(gap.Stream, history.Back(ctx, gap.First-1)) {
		if _, lacking := errors.AsType[*walk.Gap](err); lacking {
			break
		} else if err != nil {
			return errors.Join(err, store())
		}
		if stream.ID != gap.Stream { // what a fork inherited is its parent's gap, if any
			break
		}
		if size > batchBytes/parallelGaps {
			if err := store(); err != nil {
				return err
			}
		}
		cells, size, found = append(cells, stream), size+stream.Cell.Size(), true
	}
	if !found && gap.First == 1 && gap.Stream != types.JournalID {
		return in.relink(ctx, gap)
	}
	return store()
}
