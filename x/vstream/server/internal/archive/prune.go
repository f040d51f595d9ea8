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
			more, err = tx.prune(before, max(min(keep, tx.state.Position), 1)-1)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) prune(before time.Time, limit uint64) (more bool, err error) {
	s := tx.state
	var blocks int
	var through int64 // the time of the last block to go
	err = tx.each(func(rows *sql.Rows) error {
		var position uint64
		var height, unixNano int64
		if err := rows.Scan(&position, &height, &unixNano); err != nil {
			return err
		}
		if unixNano >= before.UnixNano() {
			return errEnough
		}
		s.Pruned, s.PrunedHeight, through, blocks = position, height, unixNano, blocks+1
		s.PrunedTime = max(s.PrunedTime, unixNano)
		return nil
	}, "SELECT sequence, height, unix_nano FROM blocks WHERE sequence <= ? ORDER BY sequence LIMIT ?", limit, pruneStep)
	if err != nil || blocks == 0 {
		return false, err
	}
	tx.dirty = true
	const old = " FROM cells WHERE block BETWEEN 1 AND ? OR block = 0 AND unix_nano <= ?"
	for _, statement := range []struct {
		query string
		args  []any
	}{
		{"INSERT INTO pruned SELECT stream, MAX(sequence)" + old + ` GROUP BY stream
			ON CONFLICT (stream) DO UPDATE SET sequence = excluded.sequence WHERE excluded.sequence > pruned.sequence`, []any{s.Pruned, through}},
		{"DELETE" + old, []any{s.Pruned, through}},
		{"DELETE FROM blocks WHERE sequence <= ?", []any{s.Pruned}},
		{"DELETE FROM missing WHERE sequence <= ?", []any{s.Pruned}},
		{"DELETE FROM gaps WHERE sequence <= (SELECT sequence FROM pruned WHERE pruned.stream = gaps.stream)", nil},
	} {
		if _, err := tx.exec(statement.query, statement.args...); err != nil {
			return false, err
		}
	}
	return blocks == pruneStep, tx.pruneTree()
}
