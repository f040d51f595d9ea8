package archive

import (
	"database/sql"
	"time"
)

// Parked is an entry that a listener set aside.
type Parked struct {
	// Number counts a listener's parked entries from 1, and is not used twice.
	Number    int64
	Entry     []byte // as JSON
	Reason    string
	At        time.Time
	Replaying bool
	Tries     Tries // of the replay
}

const selectParked = "SELECT number, entry, reason, unix_milli, replaying, returned, failures, retry_at FROM listener_parked WHERE listener = ? AND "

func (p *Parked) columns() []any {
	return []any{&p.Number, &p.Entry, &p.Reason, (*unixMilli)(&p.At), &p.Replaying, &p.Tries.Returns, &p.Tries.Failures, (*unixMilli)(&p.Tries.RetryAt)}
}

// park adds an entry, or updates the one with its number unless that was discarded.
func (tx *Tx) park(listener int64, partition int, p Parked) error {
	if p.Number != 0 {
		_, err := tx.exec(`UPDATE listener_parked SET replaying = ?, reason = ?, unix_milli = ?, returned = ?, failures = ?, retry_at = ?
			WHERE listener = ? AND number = ?`,
			p.Replaying, p.Reason, unixMilli(p.At), p.Tries.Returns, p.Tries.Failures, unixMilli(p.Tries.RetryAt), listener, p.Number)
		return err
	}
	err := tx.queryRow("UPDATE listener_definitions SET last_parked = last_parked + 1 WHERE listener = ? RETURNING last_parked", listener).Scan(&p.Number)
	if err == nil {
		_, err = tx.exec(`INSERT INTO listener_parked (listener, part, number, reason, unix_milli, entry, replaying, returned, failures, retry_at)
			VALUES (?, ?, ?, ?, ?, ?, FALSE, 0, 0, 0)`, listener, partition, p.Number, p.Reason, unixMilli(p.At), p.Entry)
	}
	return err
}

// Parked returns a listener's parked entries after a number, in order, within two limits.
func (tx *Tx) Parked(listener, after int64, maxEntries, maxBytes int) (page []Parked, err error) {
	err = tx.each(func(rows *sql.Rows) error {
		var p Parked
		if err := rows.Scan(p.columns()...); err != nil {
			return err
		}
		if maxBytes -= len(p.Entry); maxBytes < 0 {
			return errEnough
		}
		page = append(page, p)
		return nil
	}, selectParked+"number > ? ORDER BY number LIMIT ?", listener, after, maxEntries)
	return page, err
}

const setReplaying = "UPDATE listener_parked SET replaying = TRUE WHERE listener = ?"

// ReplayAll has a listener deliver all its parked entries again.
func (tx *Tx) ReplayAll(listener int64) error { return tx.execEach(listener, setReplaying) }

// Replay has a listener deliver a parked entry again, and reports whether there is such a one.
func (tx *Tx) Replay(listener, number int64) (bool, error) {
	changed, err := tx.exec(setReplaying+" AND number = ?", listener, number)
	return changed > 0, err
}

// NextReplay returns the first entry of a partition that is to be delivered again, or nil.
func (tx *Tx) NextReplay(listener int64, partition int) (*Parked, error) {
	p := new(Parked)
	if ok, err := found(tx.queryRow(selectParked+"part = ? AND replaying ORDER BY number LIMIT 1", listener, partition).Scan(p.columns()...)); !ok {
		return nil, err
	}
	return p, nil
}

// Unpark removes a parked entry, and reports whether there was such a one.
func (tx *Tx) Unpark(listener, number int64) (bool, error) {
	changed, err := tx.exec(deleteParked+" AND number = ?", listener, number)
	return changed > 0, err
}
