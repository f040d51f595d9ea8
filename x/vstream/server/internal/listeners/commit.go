package listeners

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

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

const (
	setCheckpoint = "UPDATE listeners SET checkpoint = ?, keep = ?, returned = ?, failures = ?, retry_at = ?"
	whereFence    = " WHERE id = ? AND epoch = ?"
)

func (w *write) args() []any {
	return []any{w.at, w.at.Keep, w.tries.returns, w.tries.failures, w.tries.retryAt, w.id, w.epoch}
}

func (w *write) apply(tx *archive.Tx) error {
	query := setCheckpoint
	if w.returned {
		query += ", redeliveries = redeliveries + 1"
	}
	if w.release {
		query += ", owner = '', epoch = epoch + 1"
	}
	err := tx.QueryRow(query+whereFence+" RETURNING started", w.args()...).Scan(&w.started)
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
	archive  *archive.Archive
	plainAck *archive.Statement

	mutex sync.Mutex
	queue []*write
	busy  bool
}

func newCommitter(a *archive.Archive) *committer {
	return &committer{archive: a, plainAck: a.Statement(setCheckpoint + whereFence + " AND started")}
}

// apply is applyAll, with a short way for the usual ack.
func (c *committer) apply(ctx context.Context, writes []*write) error {
	if w := writes[0]; len(writes) == 1 && w.started && len(w.marks) == 0 && !w.returned && !w.release && w.also == nil {
		if changed, err := c.plainAck.Exec(ctx, w.args()...); err != nil || changed > 0 {
			return err
		}
	}
	return applyAll(ctx, c.archive, writes)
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
			for c.commitQueue(ctx) {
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
	err := c.apply(ctx, writes)
	for _, w := range writes {
		w.done <- err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.busy = len(c.queue) > 0
	return c.busy
}
