package archive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// placedCell is a cell with its block's position, which is 0 if that block is not held.
type placedCell struct {
	id string
	*types.StreamCell
	block uint64
}

// AddCells adds valid cells without their blocks, in any order. They fill gaps, and
// open one where the entry before them is not held.
func (tx *Tx) AddCells(streams ...types.Stream) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	cells := make([]placedCell, len(streams))
	for i, stream := range streams {
		cells[i] = placedCell{id: stream.ID, StreamCell: stream.Cell}
	}
	added, err := tx.addCells(cells)
	if added {
		tx.state.Backfills++
		tx.dirty = true
	}
	return err
}

func (tx *Tx) addCells(cells []placedCell) (bool, error) {
	slices.SortFunc(cells, func(a, b placedCell) int {
		return cmp.Or(strings.Compare(a.id, b.id), cmp.Compare(a.Sequence, b.Sequence))
	})
	var journalCells []*types.StreamCell
	for _, cell := range cells {
		if cell.id == types.JournalID {
			journalCells = append(journalCells, cell.StreamCell)
		}
	}
	w := cellWriter{tx: tx}
	if err := tx.queryRow("SELECT EXISTS (SELECT 1 FROM gaps), EXISTS (SELECT 1 FROM pruned)").Scan(&w.anyGaps, &w.anyPruned); err != nil {
		return false, err
	}
	for len(cells) > 0 {
		n := 1
		for n < len(cells) && cells[n].id == cells[0].id && follows(cells[n], cells[n-1].StreamCell) {
			n++
		}
		err := w.addRun(cells[:n])
		if err == nil && n < len(cells) && cells[n].id == cells[0].id { // the next run must see this one
			err = w.flush()
		}
		if err != nil {
			return false, err
		}
		cells = cells[n:]
	}
	if err := w.flush(); err != nil {
		return false, err
	}
	for _, prior := range w.priors {
		if err := tx.want(prior); err != nil {
			return false, err
		}
	}
	return w.added, tx.addLeaves(journalCells)
}

// follows reports whether a cell goes on from another of its own stream, which may be nil.
func follows(cell placedCell, before *types.StreamCell) bool {
	return before != nil && cell.Prior.GetStream() == cell.id &&
		cell.Prior.Sequence == before.Sequence && cell.PriorDigest() == types.Digest(before.Digest)
}

// cellWriter is one run of addCells.
type cellWriter struct {
	tx                 *Tx
	anyGaps, anyPruned bool

	pending []placedCell
	priors  []*types.Position // entries before new cells, which may not be held
	added   bool
}

// addRun adds cells of one stream that follow each other. For new ones that takes one look-up.
func (w *cellWriter) addRun(run []placedCell) error {
	first, last := run[0], run[len(run)-1]
	held, err := w.cellBefore(first, last.Sequence)
	if err != nil {
		return err
	}
	switch overlaps := held.GetSequence() >= first.FirstSequence(); {
	case overlaps && len(run) > 1:
		if err := w.addRun(run[:len(run)/2]); err != nil {
			return err
		}
		return w.addRun(run[len(run)/2:])
	case overlaps:
		return w.merge(first, held)
	case held != nil && first.Prior.GetStream() != first.id:
		return fmt.Errorf("%w: %s cannot start at sequence %d, after its sequence %d", ErrConflict, first.id, first.FirstSequence(), held.Sequence)
	}
	if held == nil && w.anyPruned {
		pruned, err := w.tx.PrunedThrough(first.id)
		if err != nil {
			return err
		}
		// A block stays whole, but nothing else brings back what was pruned.
		if run = slices.DeleteFunc(slices.Clone(run), func(c placedCell) bool { return c.block == 0 && c.Sequence <= pruned }); len(run) == 0 {
			return nil
		}
		first = run[0]
	}
	w.pending, w.added = append(w.pending, run...), true
	if first.Prior != nil && !follows(first, held) {
		w.priors = append(w.priors, first.Prior)
	}
	return w.closeGaps(run)
}

// cellBefore is [Tx.CellAtOrBefore], but does not hash a cell that the next plainly follows.
func (w *cellWriter) cellBefore(next placedCell, sequence uint64) (*types.StreamCell, error) {
	row, err := w.tx.rowAtOrBefore(next.id, sequence)
	if row == nil {
		return nil, err
	}
	if cell := new(types.StreamCell); cell.Unmarshal(row.raw) == nil && len(cell.Digest) == len(types.Digest{}) && follows(next, cell) {
		return cell, nil
	}
	return checkRow(next.id, row.first, row.last, row.raw)
}

// merge adds a cell that is held already, though perhaps without its block, or cut
// short at a fork's branch point.
func (w *cellWriter) merge(cell placedCell, held *types.StreamCell) error {
	longer, shorter := cell.StreamCell, held
	if held.Sequence >= cell.Sequence {
		longer, shorter = held, cell.StreamCell
	}
	if err := checkDigest(cell.id, longer, shorter.Sequence, types.Digest(shorter.Digest)); err != nil {
		return err
	}
	if held.FirstSequence() != cell.FirstSequence() { // a source split a cell, which digests allow
		if cell.block == 0 && longer == held {
			return nil
		}
		if _, err := w.tx.exec("DELETE FROM cells WHERE stream = ? AND first_sequence BETWEEN ? AND ? AND block = 0", cell.id, cell.FirstSequence(), cell.Sequence); err != nil {
			return err
		}
		if held.FirstSequence() < cell.FirstSequence() {
			return fmt.Errorf("%w: two cells of %s hold sequence %d", ErrConflict, cell.id, cell.FirstSequence())
		}
		return w.addRun([]placedCell{cell})
	}
	if cell.block == 0 && longer == held {
		return nil
	}
	raw, err := cell.Marshal()
	if err != nil {
		return err
	}
	changed, err := w.tx.exec("UPDATE cells SET sequence = ?, block = ?, cell = ? WHERE stream = ? AND first_sequence = ? AND block = 0",
		cell.Sequence, cell.block, raw, cell.id, cell.FirstSequence())
	if err != nil {
		return err
	}
	w.added = w.added || changed > 0
	return w.closeGaps([]placedCell{cell})
}

// closeGaps takes a run out of its stream's gaps. The part of a gap below the run
// comes back as the run's prior.
func (w *cellWriter) closeGaps(run []placedCell) error {
	if !w.anyGaps {
		return nil
	}
	first, last := run[0], run[len(run)-1]
	gaps, err := w.tx.gaps("stream = ? AND first_sequence <= ? AND sequence >= ?", first.id, last.Sequence, first.FirstSequence())
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		if gap.Last > last.Sequence {
			_, err = w.tx.exec("UPDATE gaps SET first_sequence = ? WHERE stream = ? AND first_sequence = ?", last.Sequence+1, gap.Stream, gap.First)
		} else {
			end := run[slices.IndexFunc(run, func(c placedCell) bool { return c.Sequence >= gap.Last })]
			if err := checkDigest(gap.Stream, end.StreamCell, gap.Last, gap.Digest); err != nil {
				return err
			}
			_, err = w.tx.exec("DELETE FROM gaps WHERE stream = ? AND first_sequence = ?", gap.Stream, gap.First)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *cellWriter) flush() error {
	// Rows lie on disk as they are inserted: those of a block together, for subscriptions.
	slices.SortStableFunc(w.pending, func(a, b placedCell) int { return cmp.Compare(a.block, b.block) })
	rows := make([]any, 0, 6*len(w.pending))
	for _, cell := range w.pending {
		raw, err := cell.Marshal()
		if err != nil {
			return err
		}
		rows = append(rows, cell.id, int64(cell.FirstSequence()), int64(cell.Sequence), int64(cell.block), cell.Time.UnixNano(), raw)
	}
	w.pending = w.pending[:0]
	return w.tx.insert("cells", 6, rows)
}

// want compares an entry that a held cell follows with the archive's, or records a gap.
func (tx *Tx) want(entry *types.Position) error {
	held, err := tx.CellAtOrBefore(entry.Stream, entry.Sequence)
	if err != nil {
		return err
	}
	if held.GetSequence() >= entry.Sequence {
		return checkDigest(entry.Stream, held, entry.Sequence, types.Digest(entry.Digest))
	}
	pruned, err := tx.PrunedThrough(entry.Stream)
	if err != nil || pruned >= entry.Sequence {
		return err
	}
	tx.openedGap = true
	_, err = tx.exec(`INSERT INTO gaps VALUES (?, ?, ?, ?, ?) ON CONFLICT (stream, first_sequence)
		DO UPDATE SET sequence = excluded.sequence, height = excluded.height, digest = excluded.digest WHERE excluded.sequence > gaps.sequence`,
		entry.Stream, max(held.GetSequence(), pruned)+1, entry.Sequence, entry.Height, entry.Digest)
	return err
}

func checkDigest(id string, cell *types.StreamCell, sequence uint64, want types.Digest) error {
	if digest, _ := journal.DigestAt(cell, sequence); digest != want {
		return fmt.Errorf("%w: sequence %d of %s has both the digests %s and %s", ErrConflict, sequence, id, digest, want)
	}
	return nil
}
