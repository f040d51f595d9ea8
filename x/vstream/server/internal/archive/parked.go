package archive

import (
	"database/sql"
	"time"
)

// Parked is an entry that a listener set aside, because it kept failing.
type Parked struct {
	// Number counts a listener's parked entries from 1.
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

// Park sets an entry aside: a new one if number is 0, or else the same one again.
func (tx *Tx) Park(id, number int64, entry []byte, reason string) error {
	if number == 0 {
		if err := tx.queryRow("SELECT COALESCE(MAX(number), 0) + 1 FROM listener_parked WHERE listener = ?", id).Scan(&number); err != nil {
			return err
		}
	}
	_, err := tx.exec(`INSERT INTO listener_parked VALUES (?, ?, FALSE, ?, ?, 0, 0, 0, ?) ON CONFLICT (listener, number)
		DO UPDATE SET replaying = FALSE, reason = excluded.reason, unix_milli = excluded.unix_milli, returned = 0, failures = 0, retry_at = 0`,
		id, number, reason, time.Now().UnixMilli(), entry)
	return err
}

// Parked returns a listener's parked entries after a number, in order, within two limits.
func (tx *Tx) Parked(id, after int64, maxEntries, maxBytes int) (page []Parked, err error) {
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
	}, selectParked+"number > ? ORDER BY number LIMIT ?", id, after, maxEntries)
	return page, err
}

// ReplayParked has a listener deliver all its parked entries again.
func (tx *Tx) ReplayParked(id int64) error {
	return tx.execEach(id, "UPDATE listener_parked SET replaying = TRUE WHERE listener = ?")
}

// NextReplay returns the first entry that is to be delivered again, or nil.
func (tx *Tx) NextReplay(id int64) (*Parked, error) {
	p := new(Parked)
	if ok, err := found(tx.queryRow(selectParked+"replaying ORDER BY number LIMIT 1", id).Scan(p.columns()...)); !ok {
		return nil, err
	}
	return p, nil
}

// SetReplayTries records that a replayed entry came back.
func (tx *Tx) SetReplayTries(id, number int64, tries Tries) error {
	_, err := tx.exec("UPDATE listener_parked SET returned = ?, failures = ?, retry_at = ? WHERE listener = ? AND number = ?",
		tries.Returns, tries.Failures, unixMilli(tries.RetryAt), id, number)
	return err
}

// Unpark removes a parked entry.
func (tx *Tx) Unpark(id, number int64) error {
	_, err := tx.exec(deleteParked+" AND number = ?", id, number)
	return err
}
