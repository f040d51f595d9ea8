package listeners

import (
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// gapOf describes a hole as subscribers see it.
func gapOf(hole archive.Span) listener.Gap {
	return listener.Gap{FirstHeight: hole.FirstHeight, LastHeight: hole.LastHeight}
}

// samePlace reports whether two checkpoints are too alike for the second to be worth a write.
func samePlace(a, b archive.Checkpoint) bool {
	return slices.Equal(a.Unread, b.Unread) && a.Height == b.Height && a.Keep == b.Keep && a.Singles == b.Singles &&
		a.Seeking() == b.Seeking() && len(a.Omit) == len(b.Omit)
}

// start returns the first checkpoint of each partition.
func (d *definition) start(tx *archive.Tx) ([]archive.Checkpoint, error) {
	state, err := tx.State()
	if err != nil {
		return nil, err
	}
	var at archive.Checkpoint
	switch {
	case d.After != listener.EntryID{}:
		at, err = d.startAfter(tx, state)
	case !d.Since.IsZero():
		at, err = startSince(tx, d.Since, d.Options.OnGap)
	case d.FromNext:
		at, err = startAt(tx, state.Height+1, d.Options.OnGap, "from_next")
	default:
		at, err = startAt(tx, d.FromHeight, d.Options.OnGap, "from_height")
	}
	all := slices.Repeat([]archive.Checkpoint{at}, d.Options.Partitions)
	if after := d.After; after.Sequence > 0 {
		all[d.partitionOf(after.Stream)].Omit = []archive.Omission{{Stream: after.Stream, First: 1, Last: after.Sequence}}
	}
	return all, err
}

// startAfter returns the checkpoint before the block of an entry. It goes by the block's time,
// which unlike its height holds over a restart from an export.
func (d *definition) startAfter(tx *archive.Tx, state archive.State) (at archive.Checkpoint, err error) {
	id, sequence := d.After.Stream, d.After.Sequence
	if types.ValidateID(id) != nil || d.matcher.Names(id) == 0 || sequence == 0 {
		return at, refuse(listener.ErrInvalid, "after must have a stream that the filters name, and a sequence of at least 1")
	}
	cell, err := tx.Cell(id, sequence)
	if err != nil {
		return at, err
	} else if cell != nil {
		return startSince(tx, cell.Time, d.Options.OnGap)
	}
	// Retention may have taken the entry itself, and nothing that is wanted.
	pruned, err := tx.PrunedThrough(id)
	if err != nil {
		return at, err
	} else if pruned == sequence && len(d.selection.Streams) == 1 && len(d.selection.Prefixes) == 0 {
		return afterPruned(state), nil
	}
	return at, refuse(listener.ErrInvalid, "after: the archive has no sequence %d of %s, so it cannot tell where to start; "+
		"it is not published or archived yet, was inherited by a fork, or retention has removed it", sequence, id)
}

// afterPruned returns the checkpoint that insists on all that retention has left.
func afterPruned(state archive.State) archive.Checkpoint {
	return archive.Checkpoint{Unread: []archive.Span{{After: state.Pruned}}, Start: state.Pruned, Keep: state.Pruned, Floor: 1}
}

// startAt returns the checkpoint before a height, or with 0 at the start of the archive.
// It locks retention out until the transaction ends. Field names the height in errors.
func startAt(tx *archive.Tx, height int64, onGap listener.GapPolicy, field string) (archive.Checkpoint, error) {
	if err := tx.Lock(); err != nil {
		return archive.Checkpoint{}, err
	}
	state, err := tx.State()
	if err != nil {
		return archive.Checkpoint{}, err
	}
	start := state.Pruned
	if height > 0 {
		if start, err = tx.PositionBefore(height); err != nil {
			return archive.Checkpoint{}, err
		}
	}
	if start < state.Pruned && onGap == listener.BlockStream {
		return archive.Checkpoint{}, refuse(listener.ErrInvalid,
			"%s is %d, but retention has removed the blocks through %d; give a later height, or 0 for the start of the archive", field, height, state.PrunedHeight)
	}
	return archive.Checkpoint{Unread: []archive.Span{{After: start}}, Height: max(height-1, 0), Start: start, Floor: height, Keep: start}, nil
}
