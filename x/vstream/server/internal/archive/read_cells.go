package archive

import (
	"cmp"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// CellQuery asks for a run of the cells that one stream's key held.
type CellQuery struct {
	Stream string
	// Sequence is held by the first cell. 0 is the newest, or going forward the oldest.
	Sequence uint64
	// Forward goes toward newer cells, instead of older ones.
	Forward bool
	// Until is held by the last cell. 0 sets no end.
	Until uint64
	// MaxCells is 10,000 by default.
	MaxCells int
	// MaxBytes ends the run with the cell that reaches it. The default is 1 MiB.
	MaxBytes int
}

// Cells returns checked cells, each next to the one before. It stops at a gap or before
// damage, and returns none if the archive lacks the first.
func (tx *Tx) Cells(q CellQuery) (cells []serverv1.RawCell, err error) {
	start := q.Sequence
	if start > 0 {
		held, err := tx.CellAtOrBefore(q.Stream, start)
		if err != nil {
			return nil, err
		} else if held.GetSequence() < start {
			return nil, tx.checkLacking(q.Stream, start)
		}
		start = held.FirstSequence()
	}
	// No cell has more values than MaxCellValues and a terminal one, so the index can end the search.
	order, low, high := "first_sequence DESC", max(q.Until, types.MaxCellValues)-types.MaxCellValues, cmp.Or(start, math.MaxInt64)
	if q.Forward {
		order, low, high = "first_sequence", start, cmp.Or(q.Until, math.MaxInt64)
	}
	room := cmp.Or(q.MaxBytes, 1<<20)
	query := "SELECT first_sequence, sequence, cell FROM cells WHERE stream = ? AND first_sequence BETWEEN ? AND ? ORDER BY " + order + " LIMIT ?"
	args := []any{q.Stream, min(low, math.MaxInt64), min(high, math.MaxInt64), cmp.Or(q.MaxCells, 10_000)}
	if tx.archive.Postgres() { // it sends all rows, whether or not they are read
		query = "SELECT first_sequence, sequence, cell FROM (SELECT *, SUM(length(cell)) OVER (ORDER BY " + order + ") - length(cell) AS sent FROM (" +
			query + ") AS run) AS measured WHERE sent < ? ORDER BY " + order
		args = append(args, room)
	}
	var previous *types.StreamCell
	err = tx.each(func(rows *sql.Rows) error {
		var first, last uint64
		var raw []byte
		if err := scanHistory(rows, &first, &last, &raw); err != nil {
			return err
		}
		cell, err := checkRow(q.Stream, first, last, raw)
		if err != nil {
			return err
		}
		older, newer := previous, cell
		if !q.Forward {
			older, newer = cell, previous
		}
		if previous != nil && (!links(older, newer) || newer.Prior.Stream != q.Stream) || !q.Forward && last < q.Until {
			return errEnough
		}
		cells, previous = append(cells, raw), cell
		if room -= len(raw); room <= 0 {
			return errEnough
		}
		return nil
	}, query, args...)
	if err == nil && len(cells) > 0 { // only a page's oldest cell can name another stream, and going forward that was checked
		if err = tx.checkHint(q.Stream, previous); err != nil {
			cells = cells[:len(cells)-1]
		}
	}
	if len(cells) > 0 && errors.Is(err, ErrDamaged) { // the next page meets it
		return cells, nil
	}
	return cells, err
}

// Recent reports whether a stream has changed only in the newest blocks since a sequence.
func (tx *Tx) Recent(stream string, sequence uint64) (bool, error) {
	var position uint64
	held, err := found(tx.queryRow("SELECT block + 0"+fromSequence, stream, sequence, stream, sequence).Scan(&position))
	return !held || tx.archive.State().Recent(position), err
}

// Cell returns the cell that holds a stream's sequence, or nil if the archive lacks it.
func (tx *Tx) Cell(stream string, sequence uint64) (*types.StreamCell, error) {
	cell, err := tx.CellAtOrBefore(stream, sequence)
	if err != nil || cell.GetSequence() < sequence {
		return nil, err
	}
	return cell, nil
}

// NewestCell returns the newest cell that is held of a stream, or nil.
func (tx *Tx) NewestCell(stream string) (*types.StreamCell, error) {
	return tx.CellAtOrBefore(stream, math.MaxInt64)
}

// CellAtOrBefore returns the stream's last cell that starts at or before a sequence, or nil.
func (tx *Tx) CellAtOrBefore(stream string, sequence uint64) (*types.StreamCell, error) {
	row, err := tx.rowAtOrBefore(stream, sequence)
	if row == nil {
		return nil, err
	}
	cell, err := checkRow(stream, row.first, row.last, row.raw)
	if err == nil {
		err = tx.checkHint(stream, cell)
	}
	if err != nil {
		return nil, err
	}
	return cell, nil
}

// cellRow is a cell as it is stored.
type cellRow struct {
	first, last uint64
	raw         []byte
}

func (tx *Tx) rowAtOrBefore(stream string, sequence uint64) (*cellRow, error) {
	stmt, err := tx.statement("SELECT first_sequence, sequence, cell FROM cells WHERE stream = ? AND first_sequence <= ? ORDER BY first_sequence DESC LIMIT 1")
	if err != nil {
		return nil, err
	}
	row := new(cellRow)
	if ok, err := found(stmt.QueryRowContext(tx.ctx, stream, min(sequence, math.MaxInt64)).Scan(&row.first, &row.last, &row.raw)); !ok {
		return nil, err
	}
	return row, nil
}

// NextStream returns the first ID after the given one of which a cell is held, or "".
func (tx *Tx) NextStream(after string) (id string, err error) {
	_, err = found(tx.queryRow("SELECT stream FROM cells WHERE stream > ? ORDER BY stream LIMIT 1", after).Scan(&id))
	return id, err
}

// looseCellsAt returns, in order of ID, the cells from one block time that are held
// without their block. The journal's is not among them.
func (tx *Tx) looseCellsAt(blockTime time.Time) (cells []types.Stream, err error) {
	err = tx.eachCell(func(stream types.Stream) error {
		cells = append(cells, stream)
		return nil
	}, "block = 0 AND unix_nano = ? AND stream <> ? ORDER BY stream || ''", blockTime.UnixNano(), types.JournalID)
	return cells, err
}

// JournalCells returns up to limit of the journal's cells that start within two sequences, newest first.
func (tx *Tx) JournalCells(first, last uint64, limit int) (cells []*types.StreamCell, err error) {
	err = tx.eachCell(func(stream types.Stream) error {
		cells = append(cells, stream.Cell)
		return nil
	}, "stream = ? AND first_sequence BETWEEN ? AND ? ORDER BY first_sequence DESC LIMIT ?", types.JournalID, first, last, limit)
	return cells, err
}

// EachLooseCell visits every cell that is held without its whole block, by stream and sequence.
func (tx *Tx) EachLooseCell(visit func(types.Stream) error) error {
	return tx.eachCell(visit, "block <= (SELECT trimmed FROM state) ORDER BY stream, first_sequence")
}

// EachCell visits every held cell of a stream, newest first.
func (tx *Tx) EachCell(id string, visit func(types.Stream) error) error {
	return tx.eachCell(visit, "stream = ? ORDER BY first_sequence DESC", id)
}

func (tx *Tx) eachCell(visit func(types.Stream) error, where string, args ...any) error {
	return tx.each(func(rows *sql.Rows) error {
		var id string
		var row cellRow
		if err := scanHistory(rows, &id, &row.first, &row.last, &row.raw); err != nil {
			return err
		}
		cell, err := checkRow(id, row.first, row.last, row.raw)
		if err != nil {
			return err
		}
		return visit(types.Stream{ID: id, Cell: cell})
	}, "SELECT stream, first_sequence, sequence, cell FROM cells WHERE "+where, args...)
}

// Gap is a run of one stream's entries that a held cell follows, and that the archive
// lacks and still looks for. What retention removed is no gap: see [Tx.PrunedThrough].
type Gap struct {
	Stream string
	// Range has no FirstHeight. A fork may turn out to have inherited its first entries.
	Range
	// Digest is that of the last entry, as LastHeight is.
	Digest types.Digest
}

// Gaps returns the gaps of the selected streams, or of all if only is nil, by stream and sequence.
func (tx *Tx) Gaps(only *Selection) ([]Gap, error) {
	condition, args := only.condition()
	return tx.gaps(condition, args...)
}

func (tx *Tx) gaps(where string, args ...any) (gaps []Gap, err error) {
	err = tx.each(func(rows *sql.Rows) error {
		var gap Gap
		var digest []byte
		err := rows.Scan(&gap.Stream, &gap.First, &gap.Last, &gap.LastHeight, &digest)
		copy(gap.Digest[:], digest)
		gaps = append(gaps, gap)
		return err
	}, "SELECT stream, first_sequence, sequence, height, digest FROM gaps WHERE "+where+" ORDER BY stream, first_sequence", args...)
	return gaps, err
}

// PrunedThrough returns the sequence through which retention has removed a stream's entries.
func (tx *Tx) PrunedThrough(id string) (sequence uint64, err error) {
	_, err = found(tx.queryRow("SELECT sequence FROM pruned WHERE stream = ?", id).Scan(&sequence))
	return sequence, err
}

// Lacking counts the journal entries in missing ranges, and the gaps.
func (tx *Tx) Lacking() (entries, gaps uint64, err error) {
	err = tx.queryRow("SELECT (SELECT CAST(COALESCE(SUM(sequence - first_sequence + 1), 0) AS BIGINT) FROM missing), (SELECT COUNT(*) FROM gaps)").Scan(&entries, &gaps)
	return entries, gaps, err
}
