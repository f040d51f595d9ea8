package archive

import (
	"database/sql"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// These reads serve a listener that has passed missing blocks. Their SQL writes "block + 0"
// and "stream || ''" to keep SQLite off an index that would be the slower one.

// amongHoles is SQL that holds for a cell from between a checkpoint's first hole and its
// front. A cell without its block has no position, so its time places it. Times rise with
// positions, except in the first block after a restart from an export, which has the
// genesis file's time. So a position is reached by the later of its last two times, and
// that first block is matched by itself.
const (
	amongHoles   = "(unix_nano > " + timeReached + " AND unix_nano <= " + timeReached + " OR unix_nano = (" + journalTimes + " = ?))"
	timeReached  = "(SELECT COALESCE(MAX(unix_nano), 0) FROM (" + journalTimes + " <= ? ORDER BY first_sequence DESC LIMIT 2) AS newest)"
	journalTimes = "SELECT unix_nano FROM cells WHERE stream = '" + types.JournalID + "' AND first_sequence"
)

func (tx *Tx) amongHolesArgs(at Checkpoint) ([]any, error) {
	state, err := tx.State()
	first, front, restart := at.Unread[0].After, at.Front().After, state.Boundary
	if restart <= first || restart > front {
		restart = 0
	}
	return []any{first, front, restart}, err
}

// PlacedCell is a cell with the position of its block, or 0 if it is held without that.
type PlacedCell struct {
	*types.StreamCell
	Block uint64
}

// CellsBehind returns, in order, a stream's cells after a sequence that lie between a
// checkpoint's start and its front. They need not be next to each other. It reports
// whether one of the two limits ended the page.
func (tx *Tx) CellsBehind(at Checkpoint, id string, after uint64, maxCells, maxBytes int) (cells []PlacedCell, more bool, err error) {
	args, err := tx.amongHolesArgs(at)
	if err != nil {
		return nil, false, err
	}
	err = tx.each(func(rows *sql.Rows) error {
		var cell PlacedCell
		var row cellRow
		if err := scanHistory(rows, &cell.Block, &row.first, &row.last, &row.raw); err != nil {
			return err
		}
		if cell.StreamCell, err = checkRow(id, row.first, row.last, row.raw); err != nil {
			return err
		}
		cells, maxBytes = append(cells, cell), maxBytes-cell.Size()
		if more = len(cells) == maxCells || maxBytes <= 0; more {
			return errEnough
		}
		return nil
	}, `SELECT block, first_sequence, sequence, cell FROM cells WHERE stream = ? AND sequence > ?
		AND first_sequence >= (SELECT COALESCE(MAX(first_sequence), 0) FROM cells WHERE stream = ? AND first_sequence <= ?)
		AND (block + 0 > ? AND block + 0 <= ? OR block + 0 = 0 AND `+amongHoles+`)
		ORDER BY first_sequence LIMIT ?`,
		slices.Concat([]any{id, after, id, after, at.Start, at.Front().After}, args, []any{maxCells})...)
	// Before each cell, and after the last, the archive must know of whatever it lacks.
	for i := 0; i < len(cells) && err == nil; i++ {
		if before := cells[i].FirstSequence() - 1; before > after {
			err = tx.checkLacking(id, before)
		}
		after = cells[i].Sequence
	}
	if err == nil && !more {
		err = tx.checkLacking(id, after+1)
	}
	return cells, more, err
}

// LooseAmongHoles returns the streams that have cells without their blocks between a
// checkpoint's first hole and its front, each with the last sequence of those.
func (tx *Tx) LooseAmongHoles(at Checkpoint) (map[string]uint64, error) {
	args, err := tx.amongHolesArgs(at)
	if err != nil {
		return nil, err
	}
	newest := map[string]uint64{}
	return newest, tx.each(func(rows *sql.Rows) error {
		var id string
		var last uint64
		err := rows.Scan(&id, &last)
		newest[id] = last
		return err
	}, "SELECT stream || '', MAX(sequence) FROM cells WHERE block = 0 AND "+amongHoles+" GROUP BY 1", args...)
}

// LastRead returns a stream's last sequence, up to a limit, from a block that a checkpoint
// has behind it. If there is none, it returns the last that retention removed, or 0.
func (tx *Tx) LastRead(at Checkpoint, id string, limit uint64) (uint64, error) {
	for {
		var first, last, block uint64
		ok, err := found(tx.queryRow(`SELECT first_sequence, sequence, block FROM cells
			WHERE stream = ? AND first_sequence <= ? AND block + 0 BETWEEN 1 AND ? ORDER BY first_sequence DESC LIMIT 1`,
			id, limit, at.Front().After).Scan(&first, &last, &block))
		switch {
		case err != nil:
			return 0, err
		case !ok:
			return tx.PrunedThrough(id)
		case !slices.ContainsFunc(at.Holes(), func(hole Span) bool { return hole.After < block && block <= hole.Last }):
			return last, nil
		}
		limit = first - 1
	}
}

// ChangedBehindHoles returns the streams of the blocks that the archive holds between a
// checkpoint's first hole and its front.
func (tx *Tx) ChangedBehindHoles(at Checkpoint) (streams []string, _ error) {
	state, err := tx.State()
	if err != nil {
		return nil, err
	}
	after, front := max(at.Unread[0].Last, state.Pruned), at.Front().After
	missing, err := tx.Missing(after, 0)
	if err != nil {
		return nil, err
	}
	for _, gap := range append(missing, Range{First: front + 1}) {
		changed, err := tx.ChangedStreams(after, min(gap.First-1, front))
		if err != nil {
			return nil, err
		}
		streams, after = append(streams, changed...), gap.Last
	}
	return slices.Compact(slices.Sorted(slices.Values(streams))), nil
}
