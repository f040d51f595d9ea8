package archive

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"
)

// now is SQL for the database's clock, in Unix milliseconds, so that servers' clocks don't matter.
func (tx *Tx) now() string {
	if tx.archive.Postgres() {
		return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)"
	}
	return "CAST(unixepoch('subsec') * 1000 AS INTEGER)"
}

// Lease makes owner the one server that ingests for the given time, and reports
// whether it did. A time of 0 gives the lease up. It only spares the nodes, since writes
// are safe without it. On SQLite, which is for one server, it is always granted.
func (a *Archive) Lease(ctx context.Context, owner string, term time.Duration) (granted bool, err error) {
	if !a.Postgres() {
		return true, nil
	}
	err = a.Update(ctx, func(tx *Tx) error {
		rows, err := tx.exec("UPDATE ingester SET owner = ?, expires = "+tx.now()+" + ? WHERE owner = ? OR expires <= "+tx.now(), owner, term.Milliseconds(), owner)
		granted = rows > 0
		return err
	})
	return granted && err == nil, err
}

// Server is one run of a server that owns listeners. One lease covers all that it owns.
// The lease only decides when another server may take over: what keeps a checkpoint safe
// is the partition's epoch.
type Server struct {
	ID string
	// Name is the same in each run.
	Name  string
	Lease time.Duration
}

const disown = "owner = '', epoch = epoch + 1"

// orphaned is SQL that holds for a partition whose owner's lease has run out.
func (tx *Tx) orphaned() string {
	return "owner <> '' AND owner NOT IN (SELECT id FROM listener_servers WHERE expires > " + tx.now() + ")"
}

func (tx *Tx) extendLease(s Server) error {
	_, err := tx.exec("INSERT INTO listener_servers VALUES (?, ?, "+tx.now()+` + ?, '{}')
		ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`, s.ID, s.Name, s.Lease.Milliseconds())
	return err
}

// Audience counts a listener's subscribers.
type Audience struct {
	Subscribers int `json:"subscribers"`
	// Stalled are those of them that let their last batch time out.
	Stalled int `json:"stalled,omitempty"`
}

// RenewLease extends a server's lease, and records its audience of each listener.
func (tx *Tx) RenewLease(s Server, audiences map[int64]Audience) error {
	text, err := json.Marshal(audiences)
	if err == nil {
		err = tx.extendLease(s)
	}
	if err == nil {
		_, err = tx.exec("UPDATE listener_servers SET subscribers = ? WHERE id = ?", string(text), s.ID)
	}
	return err
}

// AudiencesElsewhere returns each listener's audience on all other live servers.
func (tx *Tx) AudiencesElsewhere(s Server) (map[int64]Audience, error) {
	total := map[int64]Audience{}
	return total, tx.each(func(rows *sql.Rows) error {
		var text []byte
		var audiences map[int64]Audience
		if err := rows.Scan(&text); err != nil {
			return err
		}
		err := json.Unmarshal(text, &audiences)
		for id, a := range audiences {
			total[id] = Audience{total[id].Subscribers + a.Subscribers, total[id].Stalled + a.Stalled}
		}
		return err
	}, "SELECT subscribers FROM listener_servers WHERE id <> ? AND expires > "+tx.now(), s.ID)
}

// AcquirePartition makes a server a partition's owner in a new epoch, and returns it with its
// marks. It returns nil if another is the owner, or if the partition has another revision by now.
func (tx *Tx) AcquirePartition(s Server, p Partition) (*Partition, map[string]Mark, error) {
	if err := tx.extendLease(s); err != nil {
		return nil, nil, err
	}
	changed, err := tx.exec("UPDATE listeners SET owner = ?, epoch = epoch + 1 WHERE id = ? AND revision = ? AND owner IN ('', ?)", s.ID, p.ID, p.Revision, s.ID)
	if changed == 0 {
		return nil, nil, err
	}
	owned, err := tx.partitions("WHERE id = ?", p.ID)
	if err != nil {
		return nil, nil, err
	}
	marks, err := tx.Marks(p.ID)
	return &owned[0], marks, err
}

// ReleasePartition leaves a partition without an owner, if it is still in the epoch.
func (tx *Tx) ReleasePartition(id, epoch int64) error {
	_, err := tx.exec("UPDATE listeners SET "+disown+whereEpoch, id, epoch)
	return err
}

// FreeOrphans takes their listeners from the servers whose leases have run out.
func (tx *Tx) FreeOrphans() error { return tx.endLeases("FALSE") }

// EndLease frees a server's listeners, along with any orphans.
func (tx *Tx) EndLease(s Server) error { return tx.endLeases("id = ?", s.ID) }

// EndEarlierLeases frees the listeners of a server's earlier runs, along with any orphans.
func (tx *Tx) EndEarlierLeases(s Server) error {
	return tx.endLeases("name = ? AND id <> ?", s.Name, s.ID)
}

func (tx *Tx) endLeases(condition string, args ...any) error {
	_, err := tx.exec("DELETE FROM listener_servers WHERE expires <= "+tx.now()+" OR "+condition, args...)
	if err == nil {
		_, err = tx.exec("UPDATE listeners SET " + disown + " WHERE " + tx.orphaned())
	}
	return err
}
