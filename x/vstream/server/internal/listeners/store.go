package listeners

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// errFenced says that the listener was reset, deleted or taken over since it was read.
var errFenced = errors.New("the listener has a newer epoch")

// row is a listener's changing state.
type row struct {
	id int64 // never reused, unlike the name
	// epoch rises whenever the owner changes, and whenever anyone else moves the checkpoint.
	epoch     int64
	owner     string // a server's ID, or ""
	started   bool
	replaying bool
	at        checkpoint
	tries     tries
}

const rowColumns = `id, epoch, owner, started, checkpoint, returned, failures, retry_at,
	EXISTS (SELECT 1 FROM listener_parked WHERE listener = listeners.id AND replaying)`

func (r *row) scan(scan func(...any) error, more ...any) error {
	var retryAt int64
	err := scan(append([]any{&r.id, &r.epoch, &r.owner, &r.started, &r.at, &r.tries.returns, &r.tries.failures, &retryAt, &r.replaying}, more...)...)
	r.tries.retryAt = time.UnixMilli(retryAt)
	return err
}

func isNoRows(err error) bool { return errors.Is(err, sql.ErrNoRows) }

func readRow(tx *archive.Tx, id int64) (r row, err error) {
	err = r.scan(tx.QueryRow("SELECT "+rowColumns+" FROM listeners WHERE id = ?", id).Scan)
	return r, err
}

// find returns a listener's ID and definition.
func find(tx *archive.Tx, name string) (id int64, d *definition, err error) {
	if err := checkName(name); err != nil {
		return 0, nil, err
	}
	if id, d, err = readDefinition(tx, "name", name); isNoRows(err) {
		err = refuse(listener.ErrNotFound, "there is no listener named %q", name)
	}
	return id, d, err
}

func readDefinition(tx *archive.Tx, column string, key any) (id int64, d *definition, err error) {
	var text []byte
	if err := tx.QueryRow("SELECT listener, definition FROM listener_definitions WHERE "+column+" = ?", key).Scan(&id, &text); err != nil {
		return 0, nil, err
	}
	var stored listener.Definition
	if err = json.Unmarshal(text, &stored); err == nil {
		d, err = compile(stored)
	}
	if err != nil { // not wrapped: it is no fault of the request
		return 0, nil, fmt.Errorf("the definition of listener %v is damaged: %s", key, err.Error())
	}
	return id, d, nil
}

func readMarks(tx *archive.Tx, id int64) (map[string]mark, error) {
	marks := map[string]mark{}
	return marks, tx.Each(func(rows *sql.Rows) error {
		var stream string
		var m mark
		err := rows.Scan(&stream, &m.through, &m.held, &m.lacks)
		marks[stream] = m
		return err
	}, "SELECT stream, through, held, lacks FROM listener_marks WHERE listener = ?", id)
}

// write is one move of a checkpoint, with all that must change along with it.
type write struct {
	row      // id and epoch fence the write; at and tries are stored
	marks    map[string]mark
	returned bool // a batch came back
	// release leaves the listener without an owner, in a new epoch.
	release bool
	// also runs if the fence holds.
	also func(*archive.Tx) error

	fenced bool
	done   chan error
}

func (w *write) apply(tx *archive.Tx) error {
	query := "UPDATE listeners SET checkpoint = ?, keep = ?, returned = ?, failures = ?, retry_at = ?"
	if w.returned {
		query += ", redeliveries = redeliveries + 1"
	}
	if w.release {
		query += ", owner = '', epoch = epoch + 1"
	}
	query += " WHERE id = ? AND epoch = ? RETURNING started"
	err := tx.QueryRow(query, w.at, w.at.Keep, w.tries.returns, w.tries.failures, max(w.tries.retryAt.UnixMilli(), 0), w.id, w.epoch).Scan(&w.started)
	if w.fenced = isNoRows(err); w.fenced {
		return nil
	}
	for stream, m := range w.marks {
		switch {
		case err != nil:
		case m == mark{}:
			_, err = tx.Exec("DELETE FROM listener_marks WHERE listener = ? AND stream = ?", w.id, stream)
		default:
			_, err = tx.Exec(`INSERT INTO listener_marks VALUES (?, ?, ?, ?, ?) ON CONFLICT (listener, stream)
				DO UPDATE SET through = excluded.through, held = excluded.held, lacks = excluded.lacks`, w.id, stream, m.through, m.held, m.lacks)
		}
	}
	if err != nil || w.also == nil {
		return err
	}
	return w.also(tx)
}

// applyAll stores writes in one transaction. Those that are fenced change nothing.
func applyAll(ctx context.Context, a *archive.Archive, writes []*write) error {
	slices.SortFunc(writes, func(a, b *write) int { return cmp.Compare(a.id, b.id) }) // all servers lock in one order
	return a.Update(ctx, func(tx *archive.Tx) error {
		for _, w := range writes {
			if err := w.apply(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// committer lets the writes that arrive during one sync share the next.
type committer struct {
	archive *archive.Archive

	mutex sync.Mutex
	queue []*write
	busy  bool
}

// commit returns nil once the write is durable.
func (c *committer) commit(ctx context.Context, w *write) error {
	w.done = make(chan error, 1)
	c.mutex.Lock()
	c.queue = append(c.queue, w)
	lead := !c.busy
	c.busy = true
	c.mutex.Unlock()
	if lead && c.commitQueue(ctx) {
		go func() {
			for c.commitQueue(ctx) { //nolint:revive // the condition does the work
			}
		}()
	}
	if err := <-w.done; err != nil || !w.fenced {
		return err
	}
	return errFenced
}

// commitQueue reports whether more writes have arrived.
func (c *committer) commitQueue(ctx context.Context) bool {
	c.mutex.Lock()
	writes := c.queue
	c.queue = nil
	c.mutex.Unlock()

	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	err := applyAll(ctx, c.archive, writes)
	for _, w := range writes {
		w.done <- err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.busy = len(c.queue) > 0
	return c.busy
}

// retentionHold keeps all that any listener, started or not, has yet to deliver.
func retentionHold(tx *archive.Tx) (uint64, error) {
	var keep sql.Null[uint64]
	if err := tx.QueryRow("SELECT MIN(keep) FROM listeners").Scan(&keep); err != nil || keep.Valid {
		return keep.V, err
	}
	return archive.NoHold, nil
}
