package listeners

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// errFenced says that the listener was reset, deleted or taken over since it was read.
var errFenced = errors.New("the listener has a newer epoch")

// write is one move of a checkpoint, with all that must change along with it.
type write struct {
	archive.Move
	// also runs in the same transaction, unless the move is fenced.
	also func(*archive.Tx) error

	fenced bool // the listener had left the move's epoch, so nothing changed
	done   chan error
}

func (w *write) apply(tx *archive.Tx) error {
	moved, err := tx.MoveListener(&w.Move)
	if w.fenced = !moved; !moved || w.also == nil {
		return err
	}
	return w.also(tx)
}

// applyAll stores writes in one transaction. Those that are fenced change nothing.
func applyAll(ctx context.Context, a *archive.Archive, writes []*write) error {
	slices.SortFunc(writes, func(a, b *write) int { return cmp.Compare(a.ID, b.ID) }) // all servers lock rows in one order, so none deadlock
	return a.Update(ctx, func(tx *archive.Tx) error {
		for _, w := range writes {
			if err := w.apply(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// committer groups writes: those that arrive while a transaction syncs to disk share the
// next one. The first writer commits at once, so a lone ack waits for nobody.
type committer struct {
	archive *archive.Archive

	mutex sync.Mutex
	queue []*write
	busy  bool
}

// apply is applyAll, with a short way for the usual ack.
func (c *committer) apply(ctx context.Context, writes []*write) error {
	if w := writes[0]; len(writes) == 1 && w.also == nil {
		if moved, err := c.archive.MoveListenerQuickly(ctx, &w.Move); moved || err != nil {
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

// commitQueue commits the waiting writes, and reports whether more have arrived meanwhile.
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
