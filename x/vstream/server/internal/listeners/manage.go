package listeners

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const maxGapsShown = 100

// Create makes a listener and starts it, unless the same one exists.
func (e *Engine) Create(ctx context.Context, wanted listener.Definition) (info listener.Info, err error) {
	d, err := compile(wanted)
	if err != nil {
		return info, err
	}
	err = e.archive.Update(ctx, func(tx *archive.Tx) error {
		if err := tx.Lock(); err != nil { // one creation at a time, on all servers
			return err
		}
		id, existing, err := find(tx, d.Name)
		if errors.Is(err, listener.ErrNotFound) {
			id, err = e.insert(tx, d)
		} else if err == nil && difference(existing.Definition, d.Definition) != "" {
			err = refuse(listener.ErrConflict, "a listener named %q exists already, and differs in %s; delete it, or choose another name",
				d.Name, difference(existing.Definition, d.Definition))
		}
		if err == nil {
			info, err = e.describe(tx, id, d)
		}
		return err
	})
	return info, err
}

func (e *Engine) insert(tx *archive.Tx, d *definition) (int64, error) {
	var count int
	if err := tx.QueryRow("SELECT COUNT(*) FROM listeners").Scan(&count); err != nil {
		return 0, err
	} else if count >= e.MaxListeners {
		return 0, refuse(listener.ErrLimit, "the archive has its limit of %d listeners; delete one, or raise the server's max-listeners", e.MaxListeners)
	}
	at, err := startAt(tx, d.FromHeight, d.Options.OnGap, "from_height")
	if err != nil {
		return 0, err
	}
	text, err := json.Marshal(d.Definition)
	if err != nil {
		return 0, err
	}
	id := rand.Int64()
	if _, err = tx.Exec("INSERT INTO listener_definitions VALUES (?, ?, ?)", id, d.Name, string(text)); err == nil {
		_, err = tx.Exec("INSERT INTO listeners VALUES (?, TRUE, '', 1, ?, ?, 0, 0, 0, 0)", id, at, at.Keep)
	}
	return id, err
}

// Get returns a listener and its status.
func (e *Engine) Get(ctx context.Context, name string) (listener.Info, error) {
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) (listener.Info, error) { return e.get(tx, name) })
}

func (e *Engine) get(tx *archive.Tx, name string) (listener.Info, error) {
	id, d, err := find(tx, name)
	if err != nil {
		return listener.Info{}, err
	}
	return e.describe(tx, id, d)
}

// List returns the listeners whose names follow one, in order, until they pass a batch's bytes.
func (e *Engine) List(ctx context.Context, after string, limit int) ([]listener.Info, error) {
	if after != "" && checkName(after) != nil {
		return nil, refuse(listener.ErrInvalid, "after must be a listener's name")
	}
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) ([]listener.Info, error) {
		var names []string
		err := tx.Each(func(rows *sql.Rows) error {
			names = append(names, "")
			return rows.Scan(&names[len(names)-1])
		}, "SELECT name FROM listener_definitions WHERE name > ? ORDER BY name LIMIT ?", after, limit)
		page := []listener.Info{}
		for size := 0; len(page) < len(names) && size < maxBatchBytes && err == nil; {
			var info listener.Info
			info, err = e.get(tx, names[len(page)])
			text, _ := json.Marshal(info) // It came from JSON.
			page, size = append(page, info), size+len(text)
		}
		return page, err
	})
}

// Start lets a listener deliver.
func (e *Engine) Start(ctx context.Context, name string) (listener.Info, error) {
	return e.exec(ctx, name, "UPDATE listeners SET started = TRUE WHERE id = ?")
}

// Stop ends a listener's deliveries. The batch in flight can still be answered.
func (e *Engine) Stop(ctx context.Context, name string) (listener.Info, error) {
	return e.exec(ctx, name, "UPDATE listeners SET started = FALSE WHERE id = ?")
}

// Replay has a listener deliver its parked entries again.
func (e *Engine) Replay(ctx context.Context, name string) (listener.Info, error) {
	return e.exec(ctx, name, "UPDATE listener_parked SET replaying = TRUE WHERE listener = ?")
}

func (e *Engine) exec(ctx context.Context, name, statement string) (listener.Info, error) {
	return e.change(ctx, name, func(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
		if err := execEach(tx, id, statement); err != nil {
			return listener.Info{}, err
		}
		return e.describe(tx, id, d)
	})
}

var forgetEntries = []string{"DELETE FROM listener_marks WHERE listener = ?", "DELETE FROM listener_parked WHERE listener = ?"}

// Reset makes a listener deliver from a height, or with 0 from the start of the archive.
func (e *Engine) Reset(ctx context.Context, name string, height int64) (listener.Info, error) {
	if height < 0 {
		return listener.Info{}, refuse(listener.ErrInvalid, "height must not be negative")
	}
	return e.change(ctx, name, func(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
		at, err := startAt(tx, height, d.Options.OnGap, "height")
		if err == nil {
			_, err = tx.Exec(`UPDATE listeners SET epoch = epoch + 1, checkpoint = ?, keep = ?,
				returned = 0, failures = 0, retry_at = 0, redeliveries = 0 WHERE id = ?`, at, at.Keep, id)
		}
		if err == nil {
			err = execEach(tx, id, forgetEntries...)
		}
		if err != nil {
			return listener.Info{}, err
		}
		return e.describe(tx, id, d)
	})
}

// Delete removes a listener, and returns its last status.
func (e *Engine) Delete(ctx context.Context, name string) (listener.Info, error) {
	return e.change(ctx, name, func(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
		info, err := e.describe(tx, id, d)
		if err == nil {
			err = execEach(tx, id, "DELETE FROM listeners WHERE id = ?", "DELETE FROM listener_definitions WHERE listener = ?")
		}
		if err == nil {
			err = execEach(tx, id, forgetEntries...)
		}
		return info, err
	})
}

func execEach(tx *archive.Tx, id int64, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.Exec(statement, id); err != nil {
			return err
		}
	}
	return nil
}

// change edits a listener, and returns once this server's delivery has taken notice.
func (e *Engine) change(ctx context.Context, name string, edit func(*archive.Tx, int64, *definition) (listener.Info, error)) (info listener.Info, err error) {
	var id int64
	err = e.archive.Update(ctx, func(tx *archive.Tx) (err error) {
		var d *definition
		if id, d, err = find(tx, name); err == nil {
			info, err = edit(tx, id, d)
		}
		return err
	})
	if isNoRows(err) { // another server deleted it meanwhile
		err = refuse(listener.ErrNotFound, "there is no listener named %q", name)
	}
	if w := e.workerOf(id); w != nil {
		w.act(func() { w.stale.Store(true) })
	}
	return info, err
}

func (e *Engine) describe(tx *archive.Tx, id int64, d *definition) (listener.Info, error) {
	var r row
	status := listener.Status{Gaps: []listener.Gap{}}
	err := r.scan(tx.QueryRow("SELECT "+rowColumns+`, redeliveries,
		(SELECT COUNT(*) FROM listener_parked WHERE listener = listeners.id),
		(SELECT COUNT(*) FROM listener_marks WHERE listener = listeners.id AND held)
		FROM listeners WHERE id = ?`, id).Scan, &status.Redeliveries, &status.Parked, &status.HeldStreams)
	if err != nil {
		return listener.Info{}, err
	}
	state, err := tx.State()
	if err != nil {
		return listener.Info{}, err
	}
	switch front := r.at.front().After; {
	case front >= state.Position: // empty blocks need no write
		status.Checkpoint = state.Height
	case front+1 >= state.Boundary:
		status.Checkpoint = min(r.at.Height, state.Height)
	}
	status.Lag = state.Height - status.Checkpoint

	if status.HeldStreams > 0 {
		err = tx.Each(func(rows *sql.Rows) error {
			var gap listener.Gap
			err := rows.Scan(&gap.Stream, &gap.FirstSequence, &gap.LastSequence)
			status.Gaps = append(status.Gaps, gap)
			return err
		}, "SELECT stream, through + 1, lacks FROM listener_marks WHERE listener = ? AND lacks > 0 ORDER BY stream LIMIT ?", id, maxGapsShown)
	}
	for _, hole := range r.at.holes() {
		status.Gaps = append(status.Gaps, hole.gap())
	}
	if err == nil {
		status.Subscribers, err = e.subscribersElsewhere(tx, id)
	}
	if w := e.workerOf(id); w != nil {
		status.Subscribers += int(w.attached.Load())
	}
	return listener.Info{Definition: d.Definition, Started: r.started, Status: status}, err
}

// Parked returns the parked entries that follow an ID, in order, as many as a batch would hold.
func (e *Engine) Parked(ctx context.Context, name string, after int64, limit int) ([]listener.Parked, error) {
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) ([]listener.Parked, error) {
		id, _, err := find(tx, name)
		if err != nil {
			return nil, err
		}
		page, size := []listener.Parked{}, 0
		err = tx.Each(func(rows *sql.Rows) error {
			var parked listener.Parked
			var unixMilli int64
			var entry []byte
			if err := rows.Scan(&parked.ID, &parked.Replaying, &parked.Reason, &unixMilli, &entry); err != nil {
				return err
			}
			if size += len(entry); size > maxBatchBytes {
				return errEnough
			}
			parked.ParkedAt = time.UnixMilli(unixMilli).UTC()
			err := json.Unmarshal(entry, &parked.Entry)
			page = append(page, parked)
			return err
		}, "SELECT number, replaying, reason, unix_milli, entry FROM listener_parked WHERE listener = ? AND number > ? ORDER BY number LIMIT ?", id, after, limit)
		if errors.Is(err, errEnough) {
			err = nil
		}
		return page, err
	})
}
