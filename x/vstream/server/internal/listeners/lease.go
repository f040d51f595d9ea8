package listeners

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// A server owns a listener while it has subscribers to it. One lease, in
// listener_servers, covers all that it owns. The lease only decides when another server
// may take over: what keeps a checkpoint safe is the epoch.

// now is SQL for the database's clock, in Unix milliseconds, so that servers' don't matter.
func now(tx *archive.Tx) string {
	if tx.Postgres() {
		return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)"
	}
	return "CAST(unixepoch('subsec') * 1000 AS INTEGER)"
}

// orphaned is SQL that holds for a listener whose owner's lease is over.
func orphaned(tx *archive.Tx) string {
	return "owner <> '' AND owner NOT IN (SELECT id FROM listener_servers WHERE expires > " + now(tx) + ")"
}

// renew extends the lease, and tells other servers how many subscribers this one has.
func (e *Engine) renew(tx *archive.Tx, subscribers map[int64]int32) error {
	text, err := json.Marshal(subscribers)
	if err == nil {
		_, err = tx.Exec("INSERT INTO listener_servers VALUES (?, ?, "+now(tx)+` + ?, ?)
			ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, subscribers = excluded.subscribers`,
			e.id, e.Name, e.Lease.Milliseconds(), string(text))
	}
	return err
}

// keepLease renews the lease while there are subscribers, and once after the last.
func (e *Engine) keepLease(ctx context.Context) {
	announced := false
	e.every(ctx, e.Lease/5, "renew the lease on listeners", func(ctx context.Context) error {
		subscribers := map[int64]int32{}
		for _, w := range e.allWorkers() {
			subscribers[w.id] = w.attached.Load()
		}
		if len(subscribers) == 0 && !announced {
			return nil
		}
		announced = len(subscribers) > 0
		return e.archive.Update(ctx, func(tx *archive.Tx) error { return e.renew(tx, subscribers) })
	})
}

// acquire makes this server a listener's owner, in a new epoch, unless another is.
func (e *Engine) acquire(tx *archive.Tx, id int64) (owned bool, err error) {
	_, err = tx.Exec("INSERT INTO listener_servers VALUES (?, ?, "+now(tx)+` + ?, '{}')
		ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`, e.id, e.Name, e.Lease.Milliseconds())
	if err != nil {
		return false, err
	}
	changed, err := tx.Exec("UPDATE listeners SET owner = ?, epoch = epoch + 1 WHERE id = ? AND owner IN ('', ?)", e.id, id, e.id)
	return changed > 0, err
}

// reap ends the leases that have expired, and any others that a condition selects, and frees their listeners.
func (e *Engine) reap(ctx context.Context, condition string, args ...any) error {
	return e.archive.Update(ctx, func(tx *archive.Tx) error {
		_, err := tx.Exec("DELETE FROM listener_servers WHERE expires <= "+now(tx)+" OR "+condition, args...)
		if err == nil {
			_, err = tx.Exec("UPDATE listeners SET owner = '', epoch = epoch + 1 WHERE " + orphaned(tx))
		}
		return err
	})
}

func (e *Engine) subscribersElsewhere(tx *archive.Tx, id int64) (total int, err error) {
	err = tx.Each(func(rows *sql.Rows) error {
		var text []byte
		var subscribers map[int64]int
		if err := rows.Scan(&text); err != nil {
			return err
		}
		err := json.Unmarshal(text, &subscribers)
		total += subscribers[id]
		return err
	}, "SELECT subscribers FROM listener_servers WHERE id <> ? AND expires > "+now(tx), e.id)
	return total, err
}
