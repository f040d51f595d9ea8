package archive

import (
	"context"
	"database/sql"
	"time"
)

// pruneStep is how many blocks one transaction removes, so that writers are not held up.
const pruneStep = 200

// Prune removes the blocks and cells from before a time, apart from the newest block and
// all that a listener, started or not, has yet to deliver. It waits for the tree to take
// in the journal, since the paths of the remaining entries need the hashes of the others.
func (a *Archive) Prune(ctx context.Context, before time.Time) error {
	return a.removeInSteps(ctx, func(tx *Tx, limit uint64) (more bool, err error) {
		s := tx.state
		old, err := tx.expired(0, limit, before)
		if err != nil || old.blocks == 0 {
			return false, err
		}
		s.Pruned, s.PrunedHeight, s.PrunedTime, tx.dirty = old.position, old.height, max(s.PrunedTime, old.latest), true
		if err := tx.removeCells(0, old, "TRUE"); err != nil {
			return false, err
		}
		for _, table := range []string{"blocks", "missing"} {
			if _, err := tx.exec("DELETE FROM "+table+" WHERE sequence <= ?", s.Pruned); err != nil {
				return false, err
			}
		}
		return old.blocks == pruneStep, tx.pruneTree()
	})
}

// removeInSteps repeats a step, each in a transaction, with the last position that it may touch.
func (a *Archive) removeInSteps(ctx context.Context, step func(tx *Tx, limit uint64) (more bool, err error)) error {
	for more := true; more; {
		err := a.Update(ctx, func(tx *Tx) (err error) {
			if err := tx.Lock(); err != nil || tx.state.Hashing() {
				more = false
				return err
			}
			var keep uint64
			if err := tx.queryRow("SELECT COALESCE(MIN(keep), ?) FROM listeners", tx.state.Position).Scan(&keep); err != nil {
				return err
			}
			// The block before a listener's stays too: its time tells the cells in a hole from older ones.
			more, err = step(tx, max(min(keep, tx.state.Position), 1)-1)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// expiry is one step's run of old blocks.
type expiry struct {
	blocks   int
	position uint64 // of the last
	height   int64
	unixNano int64
	latest   int64 // of all their times, which fall at a restart from an export
}

func (tx *Tx) expired(after, limit uint64, before time.Time) (old expiry, _ error) {
	err := tx.each(func(rows *sql.Rows) error {
		next := expiry{blocks: old.blocks + 1}
		if err := rows.Scan(&next.position, &next.height, &next.unixNano); err != nil {
			return err
		}
		if next.unixNano >= before.UnixNano() {
			return errEnough
		}
		next.latest = max(old.latest, next.unixNano)
		old = next
		return nil
	}, "SELECT sequence, height, unix_nano FROM blocks WHERE sequence > ? AND sequence <= ? ORDER BY sequence LIMIT ?", after, limit, pruneStep)
	return old, err
}

// removeCells removes those cells of the old blocks after a position, and those as old
// without a block, that meet a condition. It records how far each stream is removed.
func (tx *Tx) removeCells(after uint64, old expiry, condition string, args ...any) error {
	from := " FROM cells WHERE (block > ? AND block <= ? OR block = 0 AND unix_nano <= ?) AND " + condition
	args = append([]any{after, old.position, old.unixNano}, args...)
	_, err := tx.exec("INSERT INTO pruned SELECT stream || '', MAX(sequence)"+from+` GROUP BY 1
		ON CONFLICT (stream) DO UPDATE SET sequence = excluded.sequence WHERE excluded.sequence > pruned.sequence`, args...)
	if err == nil {
		_, err = tx.exec("DELETE"+from, args...)
	}
	if err == nil {
		_, err = tx.exec("DELETE FROM gaps WHERE sequence <= (SELECT sequence FROM pruned WHERE pruned.stream = gaps.stream)")
	}
	return err
}
