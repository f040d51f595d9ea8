package listeners

import (
	"context"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// A listener that starts at a time first seeks its block, and then is one that started at
// that block's height. If a hole in the journal may hide the block, it starts before the
// hole instead, and leaves out the earlier blocks as they arrive.

// seek moves a seeking checkpoint over the blocks that are before its time.
func (p *planner) seek(ctx context.Context) error {
	bounds, err := p.seekTime(ctx, p.at.Start)
	if err != nil {
		return err
	}
	at := &p.at
	at.Front().After, at.Start, at.Floor, at.Height = bounds.After, bounds.After, bounds.Height, bounds.Height-1
	switch {
	case bounds.Latest == 0:
	case bounds.Exact:
		at.Since = time.Time{}
	case p.state.Searched >= p.state.Holes: // until then backfill may make it exact
		at.Latest = bounds.Latest
	}
	return nil
}

func (p *planner) seekTime(ctx context.Context, after uint64) (archive.TimeBounds, error) {
	return archive.Read(ctx, p.archive, func(tx *archive.Tx) (_ archive.TimeBounds, err error) {
		if p.state, err = tx.State(); err != nil {
			return archive.TimeBounds{}, err
		}
		return tx.SeekTime(after, p.at.Since)
	})
}

// raiseFloor uses what has arrived of the hole that hid the start, so that the listener
// does not wait for blocks that have turned out to be earlier.
func (p *planner) raiseFloor(ctx context.Context) error {
	if p.at.Unread[0].After >= p.at.Latest || p.restarted() {
		return nil
	}
	bounds, err := p.seekTime(ctx, p.at.Start)
	if err == nil && !p.restarted() {
		p.at.Floor = max(p.at.Floor, bounds.Height)
	}
	return err
}

// beforeStart reports whether a cell's block is before the listener's start. Its position
// may be 0 for unknown.
func (p *planner) beforeStart(height int64, blockTime time.Time, position uint64) bool {
	return p.belowFloor(height, position) || blockTime.Before(p.at.Since) && position < p.at.Latest && p.onFirstChain(position)
}
