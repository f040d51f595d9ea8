package archive

import "github.com/vstream-zone/vstream/x/vstream/types"

// Relink makes a fork's first cell, which is held under a prior in its own stream, name
// the parent that the given copy does. The gap that it had opened moves there.
func (tx *Tx) Relink(fork types.Stream) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	raw, err := fork.Cell.Marshal()
	if err != nil {
		return err
	}
	first := fork.Cell.FirstSequence()
	changed, err := tx.exec("UPDATE cells SET cell = ? WHERE stream = ? AND first_sequence = ? AND sequence = ?", raw, fork.ID, first, fork.Cell.Sequence)
	if err != nil || changed == 0 {
		return err
	}
	if _, err := tx.exec("DELETE FROM gaps WHERE stream = ? AND sequence < ?", fork.ID, first); err != nil {
		return err
	}
	tx.state.Backfills, tx.dirty = tx.state.Backfills+1, true
	return tx.want(fork.Cell.Prior)
}

// SearchNewGaps has backfill look at once for any gap that this transaction has opened.
// Until it has, the archive denies nothing.
func (tx *Tx) SearchNewGaps() {
	if tx.openedGap && tx.state.Holes == tx.state.Searched {
		tx.state.Holes++
	}
}
