package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// checkStep is how many cells one transaction of [Archive.Scrub] reads.
const checkStep = 64

// Check reads a block or a cell again, and returns the damage that is still there.
func (a *Archive) Check(ctx context.Context, site Site) error {
	if site.Stream == "" {
		_, err := a.checkBlocks(ctx, Query{After: site.Position - 1, MaxBlocks: 1})
		return err
	}
	return a.View(ctx, func(tx *Tx) error {
		_, err := tx.Cells(CellQuery{Stream: site.Stream, Sequence: site.Sequence, MaxCells: 1})
		return err
	})
}

// checkBlocks reads a page whole, and returns the position to go on from.
func (a *Archive) checkBlocks(ctx context.Context, q Query) (after uint64, _ error) {
	q.Outlines, q.Trimmed = true, true
	page, err := a.CheckedBlocks(ctx, q)
	if err != nil {
		return q.After + 1, err
	} else if page.Missing != nil {
		return page.Missing.Last, nil
	}
	for _, b := range slices.DeleteFunc(page.Blocks, func(b *Block) bool { return !IsOutline(b) }) {
		pieces, err := a.Split(ctx, b)
		for i := 0; i < len(pieces) && err == nil; i++ {
			_, err = a.ReadPiece(ctx, b, pieces[i])
		}
		if err != nil {
			return b.Position(), err
		}
	}
	return max(page.Position, q.After+1), nil
}

// Scrub reads all blocks and cells, and then the tree, and passes each damage to found. It needs no source.
func (a *Archive) Scrub(ctx context.Context, found func(*Damage) error) error {
	judge := func(err error) error {
		if damage, ok := errors.AsType[*Damage](err); ok {
			return found(damage)
		}
		return err
	}
	var err error
	for after, end := uint64(0), a.State().Position; after < end && err == nil; err = judge(err) {
		after, err = a.checkBlocks(ctx, Query{After: after})
	}
	var id string
	for sequence := uint64(0); err == nil; {
		var starts []cellStart
		if starts, err = Read(ctx, a, func(tx *Tx) ([]cellStart, error) { return tx.cellStarts(id, sequence) }); len(starts) == 0 {
			break
		}
		last := starts[len(starts)-1]
		id, sequence = last.stream, last.sequence
		if a.view(ctx, func(tx *Tx) error { return tx.checkCells(starts) }) == nil {
			continue
		}
		for i := 0; i < len(starts) && err == nil; i++ {
			err = judge(a.View(ctx, func(tx *Tx) error { return tx.checkCells(starts[i : i+1]) }))
		}
	}
	if err != nil {
		return err
	}
	return judge(a.View(ctx, func(tx *Tx) error {
		_, err := tx.CheckTree()
		return err
	}))
}

type cellStart struct {
	stream   string
	sequence uint64
}

func (tx *Tx) cellStarts(id string, after uint64) ([]cellStart, error) {
	return collect(tx, func(c *cellStart) []any { return []any{&c.stream, &c.sequence} },
		"SELECT stream, first_sequence FROM cells WHERE (stream, first_sequence) > (?, ?) ORDER BY stream, first_sequence LIMIT ?", id, after, checkStep)
}

// checkCells checks some cells, and that the entry before each is not lost.
func (tx *Tx) checkCells(starts []cellStart) error {
	var before placedCell
	for _, start := range starts {
		cell, err := tx.CellAtOrBefore(start.stream, start.sequence)
		if err == nil && cell != nil && (before.id != start.stream || !links(before.StreamCell, cell)) {
			err = tx.checkLacking(start.stream, start.sequence-1)
		}
		if err != nil {
			return err
		} else if cell != nil { // or retention has removed it meanwhile
			before = placedCell{id: start.stream, StreamCell: cell}
		}
	}
	return nil
}

// BlockOf returns a position in the held block that has, or seems to have had, a damaged
// cell. It returns 0 if there is no such block.
func (tx *Tx) BlockOf(site Site) (position uint64, err error) {
	if site.Stream == types.JournalID {
		position = site.Sequence
	} else {
		const holder = "SELECT block FROM cells WHERE stream = ? AND first_sequence = ?"
		held, err := found(tx.queryRow(holder, site.Stream, site.Sequence).Scan(&position))
		if err != nil {
			return 0, err
		} else if !held {
			next, err := tx.CellAfter(site.Stream, site.Sequence)
			if next == nil || next.Prior == nil {
				return 0, err
			}
			if position, err = tx.PositionBefore(next.Prior.Height); err != nil {
				return 0, err
			}
			position++
		}
	}
	if held, err := tx.holdsBlock(position); !held {
		return 0, err
	}
	return position, nil
}

// holdsBlock reports whether the archive should have the block of a journal entry.
func (tx *Tx) holdsBlock(position uint64) (bool, error) {
	state, err := tx.State()
	if err != nil || position <= state.Pruned || position > state.Position {
		return false, err
	}
	missing, err := tx.Missing(position-1, 1)
	return err == nil && (len(missing) == 0 || missing[0].First > position), err
}

// SoundJournalCell returns the journal's cell that holds a position or, if both of its
// copies are damaged, the next sound one. It returns nil if there is none nearby.
func (tx *Tx) SoundJournalCell(position uint64) (nearest *types.StreamCell, _ error) {
	for _, query := range []string{
		"SELECT journal FROM blocks WHERE sequence >= ? ORDER BY sequence LIMIT ?",
		"SELECT cell FROM cells WHERE block >= ? AND stream || '' = '" + types.JournalID + "' ORDER BY block LIMIT ?",
	} {
		copies, err := collect(tx, oneColumn[[]byte], query, position, checkStep)
		if err != nil {
			return nil, err
		}
		for _, raw := range copies {
			if cell, err := types.DecodeCell(raw); err == nil && cell.Sequence >= position && (nearest == nil || cell.Sequence < nearest.Sequence) {
				nearest = cell
			}
		}
		if journal.Holds(nearest, position) {
			break
		}
	}
	return nearest, nil
}

// ReplaceBlock writes a block that has passed [Block.Check] over whatever is left of it.
func (tx *Tx) ReplaceBlock(b *Block) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	if held, err := tx.holdsBlock(b.Position()); !held {
		return err
	}
	row, err := blockRow(b)
	if err == nil {
		_, err = tx.exec("DELETE FROM blocks WHERE sequence BETWEEN ? AND ?", b.Journal.FirstSequence(), b.Position())
	}
	if err == nil {
		_, err = tx.exec("DELETE FROM cells WHERE block = ?", b.Position())
	}
	if err != nil {
		return err
	}
	w := cellWriter{tx: tx, anyGaps: true}
	for _, stream := range append(slices.Clip(b.Cells), types.Stream{ID: types.JournalID, Cell: b.Journal}) {
		cell := placedCell{stream.ID, stream.Cell, b.Position()}
		removed, err := tx.PrunedThrough(cell.id)
		if err == nil {
			_, err = tx.exec("DELETE FROM cells WHERE stream = ? AND first_sequence BETWEEN ? AND ?", cell.id, cell.FirstSequence(), cell.Sequence)
		}
		if err == nil && (removed < cell.Sequence || b.Position() > tx.state.Trimmed) {
			w.pending, err = append(w.pending, cell), w.closeGaps([]placedCell{cell})
		}
		if err != nil {
			return err
		}
	}
	tx.state.Backfills, tx.dirty = tx.state.Backfills+1, true
	return cmp.Or(tx.insert("blocks", len(row), row), w.flush())
}

// GiveUpCell turns a damaged or lost cell that belongs to no block into a gap, for backfill to fill.
func (tx *Tx) GiveUpCell(site Site) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	if _, err := tx.exec("DELETE FROM cells WHERE stream = ? AND first_sequence = ? AND block = 0", site.Stream, site.Sequence); err != nil {
		return err
	}
	tx.state.Holes, tx.dirty = tx.state.Holes+1, true
	next, err := tx.CellAfter(site.Stream, site.Sequence)
	if next == nil || next.Prior == nil {
		return err
	}
	return tx.want(next.Prior)
}

// GiveUpBlock records the block of a trusted journal cell as missing, which readers are
// told of as a gap. Its sound cells stay, on their own.
func (tx *Tx) GiveUpBlock(cell *types.StreamCell) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	if held, err := tx.holdsBlock(cell.Sequence); !held {
		return err
	}
	type row struct {
		id string
		cellRow
	}
	rows, err := collect(tx, func(r *row) []any { return []any{&r.id, &r.first, &r.last, &r.raw} },
		"SELECT stream, first_sequence, sequence, cell FROM cells WHERE block = ?", cell.Sequence)
	if err == nil {
		_, err = tx.exec("UPDATE cells SET block = 0 WHERE block = ?", cell.Sequence)
	}
	if err == nil {
		_, err = tx.exec("DELETE FROM blocks WHERE sequence BETWEEN ? AND ?", cell.FirstSequence(), cell.Sequence)
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		if _, fault := checkRow(rows[i].id, rows[i].first, rows[i].last, rows[i].raw); fault != nil {
			err = tx.GiveUpCell(Site{Stream: rows[i].id, Sequence: rows[i].first})
		}
	}
	if err != nil {
		return err
	}
	tx.state.Holes, tx.dirty = tx.state.Holes+1, true
	return cmp.Or(tx.addMissing(Range{First: cell.FirstSequence(), Last: cell.Sequence, FirstHeight: cell.Height, LastHeight: cell.Height}),
		tx.AddCells(types.Stream{ID: types.JournalID, Cell: cell}))
}

// CountRepair tells all servers on the archive to forget the damage that they have met.
func (tx *Tx) CountRepair() error {
	if err := tx.Lock(); err != nil {
		return err
	}
	tx.state.Repairs, tx.dirty = tx.state.Repairs+1, true
	return nil
}
