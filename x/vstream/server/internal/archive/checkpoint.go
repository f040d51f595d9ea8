package archive

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Checkpoint is a listener's place in the archive. It is stored as JSON, under the
// version of the archive's schema.
type Checkpoint struct {
	// Unread is all that the listener has yet to read, in order. The last span, the front,
	// has no end. Those before it are holes: blocks that were missing when it came by.
	Unread []Span `json:"unread"`
	// Height is that of the front's start, on the present chain.
	Height int64 `json:"height"`
	// Start is the position through which the listener wants nothing.
	Start uint64 `json:"start"`
	// Floor is the height that the listener asked to start at. It is kept for as long as
	// lower blocks may follow Start, and is 0 from then on.
	Floor int64 `json:"floor,omitempty"`
	// Since is the time that the listener asked to start at, until its block is known.
	// Latest is set if a hole hides that block: it is that position's, or an earlier one.
	Since  time.Time `json:"since,omitzero"`
	Latest uint64    `json:"latest,omitempty"`
	// Keep is the position after which retention must leave everything.
	Keep uint64 `json:"keep"`
	// Singles is how many more entries go one to a batch, to find the one that makes a batch fail.
	Singles int `json:"singles,omitempty"`
}

// Span is the blocks after a position. In the first of them, Offset entries of the
// listener's streams are read already.
type Span struct {
	After  uint64 `json:"after"`
	Offset int    `json:"offset,omitempty"`
	// Only a hole has a last position, and the heights within which its blocks lie.
	Last        uint64 `json:"last,omitempty"`
	FirstHeight int64  `json:"first_height,omitempty"`
	LastHeight  int64  `json:"last_height,omitempty"`
}

// Seeking reports whether the listener has yet to find where its time begins.
func (c Checkpoint) Seeking() bool { return !c.Since.IsZero() && c.Latest == 0 }

// Holes returns the unread spans that have an end.
func (c Checkpoint) Holes() []Span { return c.Unread[:len(c.Unread)-1] }

// Front returns the span in which new blocks arrive.
func (c Checkpoint) Front() *Span { return &c.Unread[len(c.Unread)-1] }

// Clone returns a copy that shares no memory.
func (c Checkpoint) Clone() Checkpoint {
	c.Unread = slices.Clone(c.Unread)
	return c
}

// Value implements [driver.Valuer].
func (c Checkpoint) Value() (driver.Value, error) {
	text, err := json.Marshal(c)
	return string(text), err
}

// Scan implements [sql.Scanner].
func (c *Checkpoint) Scan(column any) error {
	text, _ := column.(string)
	*c = Checkpoint{}
	if err := json.Unmarshal([]byte(text), c); err != nil || len(c.Unread) == 0 {
		return fmt.Errorf("a listener's checkpoint is damaged: %.200q", text)
	}
	return nil
}

// Mark is a listener's place in one stream that a hole put out of step with its checkpoint.
type Mark struct {
	// Through is the last sequence that was handled. Reading blocks skips all up to it.
	Through uint64
	// Held says that reading blocks skips the whole stream, which catches up on its own.
	Held bool
	// Lacks is the last sequence of the gap after Through, or 0 if the stream waits for none.
	Lacks uint64
}

// Marks returns a listener's marks by stream.
func (tx *Tx) Marks(id int64) (map[string]Mark, error) {
	marks := map[string]Mark{}
	return marks, tx.each(func(rows *sql.Rows) error {
		var stream string
		var m Mark
		err := rows.Scan(&stream, &m.Through, &m.Held, &m.Lacks)
		marks[stream] = m
		return err
	}, "SELECT stream, through, held, lacks FROM listener_marks WHERE listener = ?", id)
}

// AwaitedGaps returns up to limit of the gaps at which a listener's streams wait, by stream.
// They have no heights or digest.
func (tx *Tx) AwaitedGaps(id int64, limit int) ([]Gap, error) {
	return collect(tx, func(g *Gap) []any { return []any{&g.Stream, &g.First, &g.Last} },
		"SELECT stream, through + 1, lacks FROM listener_marks WHERE listener = ? AND lacks > 0 ORDER BY stream LIMIT ?", id, limit)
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

// Move is one write of a listener's checkpoint and tries. It takes effect only while the
// listener is still in the epoch that it names.
type Move struct {
	Listener
	// Marks are those that changed. The zero mark removes a stream's.
	Marks map[string]Mark
	// Returned counts a batch that came back.
	Returned bool
	// Release leaves the listener without an owner, in a new epoch.
	Release bool
}

const (
	setCheckpoint = "UPDATE listeners SET checkpoint = ?, keep = ?, returned = ?, failures = ?, retry_at = ?"
	whereEpoch    = " WHERE id = ? AND epoch = ?"
)

func (m *Move) args() []any {
	return []any{m.At, m.At.Keep, m.Tries.Returns, m.Tries.Failures, unixMilli(m.Tries.RetryAt), m.ID, m.Epoch}
}

// MoveListener reports whether the move took effect. If so, it brings m.Started up to date.
func (tx *Tx) MoveListener(m *Move) (moved bool, err error) {
	query := setCheckpoint
	if m.Returned {
		query += ", redeliveries = redeliveries + 1"
	}
	if m.Release {
		query += ", " + disown
	}
	if moved, err = found(tx.queryRow(query+whereEpoch+" RETURNING started", m.args()...).Scan(&m.Started)); !moved {
		return false, err
	}
	for stream, mark := range m.Marks {
		if mark == (Mark{}) {
			_, err = tx.exec("DELETE FROM listener_marks WHERE listener = ? AND stream = ?", m.ID, stream)
		} else {
			_, err = tx.exec(`INSERT INTO listener_marks VALUES (?, ?, ?, ?, ?) ON CONFLICT (listener, stream)
				DO UPDATE SET through = excluded.through, held = excluded.held, lacks = excluded.lacks`, m.ID, stream, mark.Through, mark.Held, mark.Lacks)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// MoveListenerQuickly makes the usual ack durable with one prepared statement, which spares
// SQLite the parsing and PostgreSQL two round trips. If it reports false, nothing has
// changed, and the move needs [Tx.MoveListener].
func (a *Archive) MoveListenerQuickly(ctx context.Context, m *Move) (moved bool, err error) {
	if !m.Started || len(m.Marks) > 0 || m.Returned || m.Release {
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
