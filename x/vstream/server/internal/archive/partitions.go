package archive

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"time"
)

// Partition is one of a listener's independent places in the archive.
type Partition struct {
	ID       int64 // never reused
	Listener int64
	Index    int
	// Revision is that of the listener's definition.
	Revision int64
	// Epoch rises whenever the owner changes, and whenever anyone else moves the checkpoint.
	Epoch int64
	Owner string // a [Server]'s ID, or ""
	// Orphan says that the owner's lease has run out.
	Orphan  bool
	Started bool
	// Replaying says that parked entries are to be delivered again.
	Replaying bool
	At        Checkpoint
	// Tries are those of the batch that follows the checkpoint.
	Tries Tries
	// LastError says why the last batch came back, and Problem why the archive cannot be read.
	LastError, Problem string
}

// Tries is the history of a batch that is not acknowledged yet.
type Tries struct {
	Returns  int // times it came back unacknowledged
	Failures int // those that count toward max_deliveries
	RetryAt  time.Time
}

// unixMilli is a time as a column. The zero time is stored as 0.
type unixMilli time.Time

func (t unixMilli) Value() (driver.Value, error) { return max(time.Time(t).UnixMilli(), 0), nil }

func (t *unixMilli) Scan(column any) error {
	stored, _ := column.(int64)
	*t = unixMilli(time.UnixMilli(stored).UTC())
	return nil
}

func (tx *Tx) partitions(where string, args ...any) ([]Partition, error) {
	return collect(tx, func(p *Partition) []any {
		return []any{
			&p.ID, &p.Listener, &p.Index, &p.Revision, &p.Epoch, &p.Owner, &p.Started, &p.At,
			&p.Tries.Returns, &p.Tries.Failures, (*unixMilli)(&p.Tries.RetryAt), &p.LastError, &p.Problem, &p.Replaying, &p.Orphan,
		}
	}, `SELECT id, listener, part, revision, epoch, owner, started, checkpoint, returned, failures, retry_at, last_error, problem,
		EXISTS (SELECT 1 FROM listener_parked WHERE listener = listeners.listener AND part = listeners.part AND replaying), `+
		tx.orphaned()+" FROM listeners "+where, args...)
}

// AllPartitions returns those of every listener.
func (tx *Tx) AllPartitions() ([]Partition, error) { return tx.partitions("") }

// Partitions returns a listener's, in order. There is at least one.
func (tx *Tx) Partitions(listener int64) ([]Partition, error) {
	partitions, err := tx.partitions("WHERE listener = ? ORDER BY part", listener)
	if err == nil && len(partitions) == 0 {
		err = ErrNoListener
	}
	return partitions, err
}

// LockPartitions keeps others from changing a listener until the transaction ends. Every
// writer takes partitions in order, and a definition last, so that none deadlock.
func (tx *Tx) LockPartitions(listener int64) (err error) {
	if tx.archive.Postgres() {
		_, err = tx.exec("SELECT 1 FROM listeners WHERE listener = ? ORDER BY part FOR UPDATE", listener)
	}
	return err
}

// Move is one write of a partition's checkpoint and tries, with all that must change along
// with them. It takes effect only while the partition is still in the epoch that it names.
type Move struct {
	Partition
	// Marks are those that changed. The zero mark removes a stream's.
	Marks map[string]Mark
	// Returned counts a batch that came back.
	Returned bool
	// Release leaves the partition without an owner, in a new epoch.
	Release bool
	// Park is an entry to set aside, or if it has a number, the new state of that one.
	Park *Parked
	// Unpark is the number of a parked entry to remove, or 0.
	Unpark int64

	// Fenced is the outcome: the partition had left the epoch, so nothing changed.
	// Otherwise Started is brought up to date.
	Fenced bool
}

const (
	setCheckpoint = "UPDATE listeners SET checkpoint = ?, keep = ?, returned = ?, failures = ?, retry_at = ?, last_error = ?, problem = ?"
	whereEpoch    = " WHERE id = ? AND epoch = ?"
)

func (m *Move) args() []any {
	return []any{m.At, m.At.Keep, m.Tries.Returns, m.Tries.Failures, unixMilli(m.Tries.RetryAt), m.LastError, m.Problem, m.ID, m.Epoch}
}

// MovePartitions makes moves durable together.
func (a *Archive) MovePartitions(ctx context.Context, moves []*Move) error {
	if len(moves) == 1 {
		if moved, err := a.moveQuickly(ctx, moves[0]); moved || err != nil {
			return err
		}
	}
	return a.Update(ctx, func(tx *Tx) error { return tx.MovePartitions(moves...) })
}

// moveQuickly makes the usual ack durable with one prepared statement, which spares SQLite
// the parsing and PostgreSQL two round trips. If it reports false, nothing has changed.
func (a *Archive) moveQuickly(ctx context.Context, m *Move) (moved bool, err error) {
	if !m.Started || len(m.Marks) > 0 || m.Returned || m.Release || m.Park != nil || m.Unpark != 0 {
		return false, nil
	}
	ack := a.ack.Load()
	if ack == nil { // The database closes the statement, and any twin that a race prepares.
		if ack, err = a.writers.PrepareContext(ctx, a.bind(setCheckpoint+whereEpoch+" AND started")); err != nil {
			return false, err
		}
		a.ack.Store(ack)
	}
	changed, err := rowsAffected(ack.ExecContext(a.statementContext(ctx), m.args()...))
	return changed > 0, err
}

// MovePartitions applies moves.
func (tx *Tx) MovePartitions(moves ...*Move) error {
	moves = slices.SortedFunc(slices.Values(moves), func(a, b *Move) int {
		return cmp.Or(cmp.Compare(a.Listener, b.Listener), cmp.Compare(a.Index, b.Index))
	})
	for _, m := range moves {
		query := setCheckpoint
		if m.Returned {
			query += ", redeliveries = redeliveries + 1"
		}
		if m.Release {
			query += ", " + disown
		}
		moved, err := found(tx.queryRow(query+whereEpoch+" RETURNING started", m.args()...).Scan(&m.Started))
		if err != nil {
			return err
		}
		m.Fenced = !moved
	}
	for _, m := range moves {
		if m.Fenced {
			continue
		}
		err := tx.setMarks(m.ID, m.Marks)
		if err == nil && m.Park != nil {
			err = tx.park(m.Listener, m.Index, *m.Park)
		}
		if err == nil && m.Unpark != 0 {
			_, err = tx.Unpark(m.Listener, m.Unpark)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
