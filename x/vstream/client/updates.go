package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// followPatience is the least time between a follower's warnings that it still waits.
const followPatience = 20 * time.Second

// Updates yields a stream's newest entry, and again whenever there is a newer one.
// It skips what is outdated by the time the loop is ready, so it suits streams whose
// every value is a whole state. It waits for a stream that does not exist yet, and
// ends after the terminal entry.
func (c *Client) Updates(ctx context.Context, id string) iter.Seq2[Entry, error] {
	return iterate(ctx, c, id, func(ctx context.Context, send func(Entry) error) error {
		var delivered uint64
		return c.follow(ctx, following{id: id, lossy: true}, func(snapshot *reader.State) error {
			if snapshot.Cell(id).GetSequence() <= delivered {
				return nil
			}
			entry, err := c.snapshot(snapshot).Latest(id)
			if err != nil {
				return err
			}
			delivered = entry.Sequence
			return send(entry)
		})
	})
}

// WaitFor returns a stream's newest entry once its sequence is at least the given
// one. If the stream ends before that, the error is an [ErrNotFound].
func (c *Client) WaitFor(ctx context.Context, id string, sequence uint64) (Entry, error) {
	var last uint64
	for entry, err := range c.Updates(ctx, id) {
		if err != nil || entry.Sequence >= sequence {
			return entry, err
		}
		last = entry.Sequence
	}
	return Entry{}, fmt.Errorf("%w with sequence %d: %s ended at sequence %d", ErrNotFound, sequence, id, last)
}

// following says how to follow a stream.
type following struct {
	id string
	// lossy wants only the newest state. The first is then not one that the sources know to
	// be outdated, unless the chain has stopped.
	lossy bool
	until time.Time // if not zero, following ends once the chain has passed it
}

// follow passes a stream's state to handle, now and whenever it may have changed,
// until the stream has ended.
func (c *Client) follow(ctx context.Context, how following, handle func(*reader.State) error) error {
	id, until := how.id, how.until
	waiter := c.reader.Watcher.Watch(id)
	defer waiter.Close()
	if !how.lossy {
		ctx = source.Unhurried(ctx)
	}
	read := reader.HeadRead{IDs: []string{id}, Committed: how.lossy, Patience: c.reader.Config.Timeout}
	for {
		var snapshot *reader.State
		var err error
		if !how.lossy {
			snapshot = c.reader.ProvePast(ctx, id, waiter.Step())
		}
		if snapshot == nil {
			snapshot, err = c.reader.Head(ctx, read)
		}
		// A follower never gives up, so a short timeout would only defeat the backoff.
		read.Committed, read.Announced, read.Patience = false, err == nil, max(read.Patience, followPatience)
		if errors.Is(err, pool.ErrUnavailable) {
			c.reader.Config.Logger.Warn("still waiting for a source", "stream", id, "error", err)
			continue
		}
		if err == nil {
			err = handle(snapshot)
		}
		if err != nil {
			return err
		}
		cell := snapshot.Cell(id)
		if cell != nil && cell.EndState != types.EndStateOpen || !until.IsZero() && c.reader.Passed(ctx, snapshot, until) {
			return nil
		}
		longest := pool.Forever
		if !until.IsZero() { // no change announces the end
			longest = max(time.Until(until), c.reader.Config.PollInterval)
		}
		if err := waiter.Wait(ctx, snapshot.Height, cell.GetSequence(), longest); err != nil {
			return err
		}
	}
}
