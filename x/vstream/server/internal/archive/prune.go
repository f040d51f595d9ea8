package archive

import (
	"context"
	"database/sql"
	"math"
	"time"
)

// pruneStep is how many blocks one transaction removes, so that writers are not held up.
const pruneStep = 200

// A Hold tells retention what a reader still needs: everything after the position that
// it returns, or nothing if that is [NoHold]. It runs in the pruning transaction, after
// [Tx.Lock], so a transaction that adds a need should take that lock too.
type Hold func(*Tx) (after uint64, err error)

// NoHold is what a [Hold] returns if it needs nothing.
const NoHold = math.MaxUint64

// AddHold makes [Archive.Prune] respect a hold from now on.
func (a *Archive) AddHold(hold Hold) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holds = append(a.holds, hold)
}

// Prune removes the blocks and cells from before a time, apart from the newest block
// and whatever a hold needs.
func (a *Archive) Prune(ctx context.Context, before time.Time) error {
	a.mu.Lock()
	holds := a.holds
	a.mu.Unlock()
	for more := true; more; {
		err := a.Update(ctx, func(tx *Tx) (err error) {
			if err := tx.Lock(); err != nil {
				return err
			}
			limit := max(tx.state.Position, 1) - 1
			for _, hold := range holds {
				needed, err := hold(tx)
				if err != nil {
					return err
				}
				limit = min(limit, needed)
			}
			more, err = tx.prune(before, limit)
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
	err = tx.Each(func(rows *sql.Rows) error {
		var position uint64
		var height, unixNano int64
		if err := rows.Scan(&position, &height, &unixNano); err != nil {
			return err
		}
		if unixNano >= before.UnixNano() {
			return errEnough
		}
		s.Pruned, s.PrunedHeight, through, blocks = position, height, unixNano, blocks+1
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
		if _, err := tx.Exec(statement.query, statement.args...); err != nil {
			return false, err
		}
	}
	return blocks == pruneStep, nil
}
