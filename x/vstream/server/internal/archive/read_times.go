package archive

import (
	"math"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// TimeBounds says where the first block at or after some time lies, in the journal's order.
type TimeBounds struct {
	// After is a position that only earlier blocks reach, and Height the least that the
	// block can have. That is 1 unless it is known to be on the present chain.
	After  uint64
	Height int64
	// Latest is the first block whose journal cell is held and is at or after the time,
	// or 0 if there is none yet. Unless Exact is set, a hole in the journal lies between
	// After and that, and may hide the block.
	Latest uint64
	Exact  bool
}

// SeekTime looks for the first block after a position that is at or after a time.
func (tx *Tx) SeekTime(after uint64, t time.Time) (TimeBounds, error) {
	state, err := tx.State()
	if err != nil {
		return TimeBounds{}, err
	}
	reached, err := tx.firstAtOrAfter(after, t, state)
	if err != nil {
		return TimeBounds{}, err
	}
	bounds, end := TimeBounds{After: after, Height: 1, Exact: true}, state.Position
	if reached != nil {
		end = reached.FirstSequence() - 1
	}
	for through := end; through > after; {
		before, err := tx.CellAtOrBefore(types.JournalID, through)
		if err != nil {
			return TimeBounds{}, err
		}
		if bounds.Exact = bounds.Exact && before.GetSequence() == through; before.GetSequence() <= after {
			break
		} else if !marksRestart(before) {
			bounds.After = before.Sequence
			break
		}
		through = before.FirstSequence() - 1
	}
	if reached != nil {
		if bounds.Latest = reached.Sequence; bounds.Exact || reached.Time.Equal(t) {
			bounds.After, bounds.Exact = end, true
			if reached.Sequence >= state.Boundary {
				bounds.Height = reached.Height
			}
			return bounds, nil
		}
	}
	before, err := tx.Cell(types.JournalID, bounds.After)
	if before != nil && before.Sequence >= state.Boundary {
		bounds.Height = before.Height + 1
	}
	return bounds, err
}

// firstAtOrAfter returns the first of the journal's held cells after a position that is at
// or after a time, or nil. Time rises only within a chain, so it scans the earlier ones.
func (tx *Tx) firstAtOrAfter(after uint64, t time.Time, state State) (*types.StreamCell, error) {
	if after+1 < state.Boundary {
		if cell, err := tx.firstJournalCell(after+1, state.Boundary-1, t.UnixNano()); cell != nil || err != nil {
			return cell, err
		}
	}
	return tx.bisect(max(after+1, state.Boundary), state.Position, t)
}

func (tx *Tx) bisect(low, high uint64, t time.Time) (*types.StreamCell, error) {
	if low > high {
		return nil, nil
	}
	middle := low + (high-low)/2
	cell, err := tx.firstJournalCell(middle, high, math.MinInt64)
	if err != nil {
		return nil, err
	}
	early := cell != nil && cell.Time.Before(t)
	if !early || marksRestart(cell) { // one that backfill brought without its block is not in the state
		if earlier, err := tx.bisect(low, middle-1, t); earlier != nil || err != nil {
			return earlier, err
		}
	}
	if early {
		return tx.bisect(cell.Sequence+1, high, t)
	}
	return cell, nil
}

// marksRestart reports whether a journal cell is a restarted chain's first. That has the
// genesis file's time, which says nothing of the blocks before it.
func marksRestart(cell *types.StreamCell) bool {
	return len(cell.Values) > 0 && len(cell.Values[0]) == 0
}

// firstJournalCell returns the first that starts within two sequences and is not before a time, or nil.
func (tx *Tx) firstJournalCell(first, last uint64, unixNano int64) (cell *types.StreamCell, err error) {
	err = tx.eachCell(func(stream types.Stream) error {
		cell = stream.Cell
		return nil
	}, "stream = ? AND first_sequence BETWEEN ? AND ? AND unix_nano >= ? ORDER BY first_sequence LIMIT 1", types.JournalID, first, last, unixNano)
	return cell, err
}
