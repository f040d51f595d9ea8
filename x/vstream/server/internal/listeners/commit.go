package listeners

import (
	"context"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// committer groups the writes of all workers: those that arrive while a transaction syncs to
// disk share the next one. The first writer commits at once, so a lone ack waits for nobody.
type committer struct {
	archive *archive.Archive

	mutex   sync.Mutex
	moves   []*archive.Move
	writers []chan error
	busy    bool
}

// commit returns nil once the moves are durable, or fenced.
func (c *committer) commit(ctx context.Context, moves []*archive.Move) error {
	done := make(chan error, 1)
	c.mutex.Lock()
	c.moves, c.writers = append(c.moves, moves...), append(c.writers, done)
	lead := !c.busy
	c.busy = true
	c.mutex.Unlock()
	if lead && c.commitQueue(ctx) {
		go func() {
			for c.commitQueue(ctx) {
			}
		}()
	}
	return <-done
}

// commitQueue commits the waiting moves, and reports whether more have arrived meanwhile.
func (c *committer) commitQueue(ctx context.Context) bool {
	c.mutex.Lock()
	moves, writers := c.moves, c.writers
	c.moves, c.writers = nil, nil
	c.mutex.Unlock()

	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	err := c.archive.MovePartitions(ctx, moves)
	for _, done := range writers {
		done <- err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.busy = len(c.moves) > 0
	return c.busy
}
