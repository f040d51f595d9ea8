package listeners

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// Reset makes a listener deliver from a height, or with 0 from the start of the archive.
func (e *Engine) Reset(ctx context.Context, grant *access.Grant, name string, height int64) (listener.Info, error) {
	return e.Update(ctx, grant, name, listener.Update{Reset: &height})
}

// Update changes a listener's filters and options. Unless it resets the listener too, the place stays.
func (e *Engine) Update(ctx context.Context, grant *access.Grant, name string, update listener.Update) (listener.Info, error) {
	if update.Reset != nil && *update.Reset < 0 {
		return listener.Info{}, refuse(listener.ErrInvalid, "height must not be negative")
	}
	if policy := update.Options.OnGap; policy != nil && *policy == "" { // which would pass for the default
		return listener.Info{}, refuse(listener.ErrInvalid, "options.on_gap must be %s or %s", listener.BlockStream, listener.Report)
	}
	if update.Filters != nil {
		if err := vet(update.Filters); err != nil {
			return listener.Info{}, err
		}
	}
	if hook := update.Options.Webhook; hook != nil {
		if err := e.checkWebhook(ctx, *hook); err != nil {
			return listener.Info{}, err
		}
	}
	var old, d *definition
	info, err := e.change(ctx, grant, name, func(tx *archive.Tx, found *definition) (err error) {
		old = found
		if d, err = propose(grant, updated(old.stored, update)); err != nil {
			return err
		}
		switch d.id, d.revision = old.id, old.revision; {
		case update.Reset != nil:
			return reset(tx, d, *update.Reset)
		case d.Options.Partitions != old.Options.Partitions:
			return refuse(listener.ErrInvalid, "options.partitions can change only with a reset, since each partition has a place of its own; "+
				"the height after the checkpoint skips no block, but a reset forgets gaps and parked entries")
		}
		return e.revise(ctx, tx, old, d)
	})
	if err != nil {
		return listener.Info{}, err
	}
	if d.Secret != old.Secret {
		info.WebhookSecret = d.Secret
	}
	e.serveWebhook(d)
	return info, nil
}

func updated(s stored, update listener.Update) stored {
	if s.Former = nil; update.Filters != nil {
		s.Filters = update.Filters
	}
	o, u := &s.Options, update.Options
	set(&o.BatchSize, u.BatchSize)
	set(&o.AckTimeout, u.AckTimeout)
	set(&o.OnGap, u.OnGap)
	set(&o.MaxDeliveries, u.MaxDeliveries)
	set(&o.Window, u.Window)
	set(&o.Partitions, u.Partitions)
	set(&o.Webhook, u.Webhook)
	set(&o.RetryDelay, u.RetryDelay)
	o.MaxRetryDelay = max(o.MaxRetryDelay, o.RetryDelay)
	set(&o.MaxRetryDelay, u.MaxRetryDelay)
	return s
}

func set[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func reset(tx *archive.Tx, d *definition, height int64) error {
	start, err := newStarter(tx, d)
	if err != nil {
		return err
	}
	at, err := start.atHeight(height, "height")
	if err == nil {
		err = tx.ReviseListener(d.id, d.encode())
	}
	if err != nil {
		return err
	}
	return tx.ResetListener(d.id, slices.Repeat([]archive.Checkpoint{at}, d.Options.Partitions))
}

// revise stores a new definition, and makes each partition's place mean the same under it.
func (e *Engine) revise(ctx context.Context, tx *archive.Tx, old, d *definition) error {
	refiltered := difference(listener.Definition{Filters: old.Filters}, listener.Definition{Filters: d.Filters}) != ""
	if refiltered || len(old.Former) > 0 {
		former := map[string]bool{}
		err := eachParked(tx, d.id, func(p listener.Parked) {
			if d.matcher.Names(p.Entry.Stream) == 0 {
				former[p.Entry.Stream] = true
			}
		})
		if d.Former = slices.Sorted(maps.Keys(former)); err != nil {
			return err
		}
	}
	if slices.Equal(old.encode(), d.encode()) {
		return nil
	}
	if err := tx.ReviseListener(d.id, d.encode()); err != nil {
		return err
	}
	partitions, err := tx.Partitions(d.id)
	for i := 0; i < len(partitions) && err == nil; i++ {
		move := &archive.Move{Partition: partitions[i]}
		if old.Options.OnGap != d.Options.OnGap {
			for i := range move.At.Holes() {
				move.At.Unread[i].Unreported = d.Options.OnGap == listener.Report
			}
		}
		if refiltered {
			if err := checkRetained(tx, move.At, old, d); err != nil {
				return err
			}
			if err := old.placeOffsets(ctx, e.archive, move.At); err != nil {
				return err
			}
			if move.Marks, err = remark(tx, move.Partition, old, d); err != nil {
				return err
			}
		}
		err = tx.MovePartitions(move)
	}
	return err
}

// checkRetained refuses new streams from which retention has taken cells in blocks that are still
// to be read. Those blocks would count as missing, for the old streams too.
func checkRetained(tx *archive.Tx, at archive.Checkpoint, old, d *definition) error {
	before, err := tx.Removed(old.selection)
	if err != nil {
		return err
	}
	removed, err := tx.Removed(d.selection)
	if err == nil && removed.Last > max(before.Last, at.Unread[0].After) {
		err = refuse(listener.ErrInvalid, "filters: retention has removed entries of the new streams through height %d, which the listener "+
			"has yet to read; update it once it has passed that, or with a reset", removed.LastHeight)
	}
	return err
}

// remark returns the changes to a partition's marks that new filters need. A stream that
// is no longer named must not be waited for. One that is newly named counts as handled
// through the blocks that were read, so older entries that arrive in a hole must not follow.
func remark(tx *archive.Tx, p archive.Partition, old, d *definition) (map[string]archive.Mark, error) {
	marks, err := tx.Marks(p.ID)
	changes := map[string]archive.Mark{}
	for id := range marks {
		if !d.names(p.Index, id) {
			changes[id] = archive.Mark{}
		}
	}
	if err != nil || len(p.At.Holes()) == 0 {
		return changes, err
	}
	streams, err := tx.ChangedBehindHoles(p.At)
	for _, id := range streams {
		if err == nil && d.names(p.Index, id) && !old.names(p.Index, id) {
			var through uint64
			through, err = tx.LastRead(p.At, id, math.MaxInt64)
			changes[id] = archive.Mark{Through: through}
		}
	}
	return changes, err
}
