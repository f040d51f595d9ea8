package listeners

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// maxIDs bounds the parked entries that one request names.
const maxIDs = 1000

// Parked returns the parked entries that follow an ID, in order, as many as a batch would hold.
func (e *Engine) Parked(ctx context.Context, grant *access.Grant, name string, after int64, limit int) ([]listener.Parked, error) {
	return archive.Read(ctx, e.archive, func(tx *archive.Tx) ([]listener.Parked, error) {
		d, err := find(tx, grant, name)
		if err != nil {
			return nil, err
		}
		return parkedPage(tx, d.id, after, limit)
	})
}

func parkedPage(tx *archive.Tx, id, after int64, limit int) ([]listener.Parked, error) {
	stored, err := tx.Parked(id, after, limit, maxBatchBytes)
	page := make([]listener.Parked, len(stored))
	for i, p := range stored {
		page[i] = listener.Parked{ID: p.Number, Replaying: p.Replaying, Reason: p.Reason, ParkedAt: p.At}
		err = errors.Join(err, json.Unmarshal(p.Entry, &page[i].Entry))
	}
	return page, err
}

func eachParked(tx *archive.Tx, id int64, visit func(listener.Parked)) error {
	for after := int64(0); ; {
		page, err := parkedPage(tx, id, after, maxIDs)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, p := range page {
			visit(p)
			after = p.ID
		}
	}
}

// Replay has a listener deliver some parked entries again, or with nil all.
func (e *Engine) Replay(ctx context.Context, grant *access.Grant, name string, ids []int64) (listener.Info, error) {
	if ids == nil {
		return e.change(ctx, grant, name, func(tx *archive.Tx, d *definition) error { return tx.ReplayAll(d.id) })
	}
	return e.changeParked(ctx, grant, name, ids, (*archive.Tx).Replay)
}

// Discard removes some parked entries.
func (e *Engine) Discard(ctx context.Context, grant *access.Grant, name string, ids []int64) (listener.Info, error) {
	return e.changeParked(ctx, grant, name, ids, (*archive.Tx).Unpark)
}

func (e *Engine) changeParked(ctx context.Context, grant *access.Grant, name string, ids []int64, edit func(*archive.Tx, int64, int64) (bool, error)) (listener.Info, error) {
	if len(ids) < 1 || len(ids) > maxIDs {
		return listener.Info{}, refuse(listener.ErrInvalid, "ids must name 1 to %d parked entries", maxIDs)
	}
	return e.change(ctx, grant, name, func(tx *archive.Tx, d *definition) error {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			if found, err := edit(tx, d.id, id); err != nil {
				return err
			} else if !found {
				return refuse(listener.ErrNotFound, "the listener %q has no parked entry with the ID %d; nothing was changed", name, id)
			}
		}
		if len(d.Former) == 0 {
			return nil
		}
		narrowed := *d
		return e.revise(ctx, tx, d, &narrowed) // which looks whether entries of those streams are left
	})
}

var errMoved = errors.New("the partition has moved")

// Skip parks an entry of the batches that are due, and has the listener go on without it.
func (e *Engine) Skip(ctx context.Context, grant *access.Grant, name string, skipped listener.EntryID) (listener.Info, error) {
	for {
		// The search may be long, so it holds no lock.
		seen, entry, err := e.findDue(ctx, grant, name, skipped)
		if err != nil {
			return listener.Info{}, err
		}
		info, err := e.change(ctx, grant, name, func(tx *archive.Tx, d *definition) error {
			partitions, err := tx.Partitions(d.id)
			if err != nil {
				return err
			} else if d.id != seen.Listener || d.revision != seen.Revision {
				return errMoved
			}
			marks, err := tx.Marks(seen.ID) // which are all that a held stream's acks move
			if err != nil {
				return err
			} else if !reflect.DeepEqual(partitions[seen.Index].At, seen.At) || !maps.Equal(marks, seen.Marks) {
				return errMoved
			}
			move := &archive.Move{Partition: partitions[seen.Index], Release: true, Park: &archive.Parked{Entry: entry, Reason: "skip", At: time.Now()}}
			move.At.Omit = append(move.At.Omit, archive.Omission{Stream: skipped.Stream, First: skipped.Sequence, Last: skipped.Sequence})
			move.Tries, move.LastError = archive.Tries{}, ""
			return tx.MovePartitions(move)
		})
		if !errors.Is(err, errMoved) {
			return info, err
		}
	}
}

// findDue returns an entry as JSON, and its partition with all its marks, if it is within a window of the checkpoint.
func (e *Engine) findDue(ctx context.Context, grant *access.Grant, name string, wanted listener.EntryID) (p archive.Move, entry []byte, err error) {
	var d *definition
	err = e.archive.View(ctx, func(tx *archive.Tx) (err error) {
		if d, err = find(tx, grant, name); err != nil {
			return err
		}
		partitions, err := tx.Partitions(d.id)
		if err == nil {
			p.Partition = partitions[d.partitionOf(wanted.Stream)]
			p.Marks, err = tx.Marks(p.ID)
		}
		return err
	})
	if err != nil {
		return p, nil, err
	}
	left, next := d.Options.BatchSize*d.Options.Window, "nothing"
	err = newPlanner(e.archive, d, p.Partition, maps.Clone(p.Marks), func(s *step) error {
		var entries []client.Entry
		if err := json.Unmarshal(slices.Concat([]byte("["), s.entries, []byte("]")), &entries); err != nil {
			return err
		}
		if s.size() > 0 && next == "nothing" {
			next = s.String()
		}
		for _, due := range entries {
			if due.Stream == wanted.Stream && due.Sequence == wanted.Sequence {
				entry = due.AppendJSON(nil)
			}
		}
		if left -= s.size(); entry != nil || left <= 0 {
			return errEnough
		}
		return nil
	}).pass(ctx, math.MaxUint64)
	switch {
	case entry != nil:
		return p, entry, nil
	case err != nil && !errors.Is(err, errEnough):
		return p, nil, err
	}
	return p, nil, refuse(listener.ErrInvalid, "sequence %d of %.255q is not in the batches that are due, so it blocks nothing; next is %s",
		wanted.Sequence, wanted.Stream, next)
}
