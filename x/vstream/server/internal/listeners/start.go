package listeners

import (
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// starter chooses where a listener starts. Its transaction has locked retention out.
type starter struct {
	*definition
	tx    *archive.Tx
	state archive.State
	// removed is the blocks from which retention has taken anything of the listener's streams.
	removed archive.Range
}

func newStarter(tx *archive.Tx, d *definition) (s starter, err error) {
	s.definition, s.tx = d, tx
	if s.state, err = tx.State(); err == nil {
		s.removed, err = tx.Removed(d.selection)
	}
	return s, err
}

// first returns the first checkpoint of each partition.
func (s starter) first() ([]archive.Checkpoint, error) {
	var at archive.Checkpoint
	var err error
	switch {
	case s.After != listener.EntryID{}:
		at, err = s.afterEntry()
	case !s.Since.IsZero():
		at, err = s.atTime(s.Since)
	case s.FromNext:
		at, err = s.atHeight(s.state.Height+1, "from_next")
	default:
		at, err = s.atHeight(s.FromHeight, "from_height")
	}
	all := slices.Repeat([]archive.Checkpoint{at}, s.Options.Partitions)
	if entry := s.After; entry.Sequence > 0 {
		all[s.partitionOf(entry.Stream)].Omit = []archive.Omission{{Stream: entry.Stream, First: 1, Last: entry.Sequence}}
	}
	return all, err
}

// behind returns a checkpoint that wants all blocks after a position, from a height on.
func behind(position uint64, floor int64) archive.Checkpoint {
	return archive.Checkpoint{Unread: []archive.Span{{After: position}}, Height: max(floor-1, 0), Start: position, Floor: floor, Keep: position}
}

// atHeight returns the checkpoint before a height, or with 0 at the start of the archive.
// Field names the height in errors.
func (s starter) atHeight(height int64, field string) (archive.Checkpoint, error) {
	if height == 0 {
		return behind(s.removed.Last, 0), nil
	}
	start, err := s.tx.PositionBefore(height)
	if err == nil && start < s.removed.Last && s.Options.OnGap == listener.BlockStream {
		err = refuse(listener.ErrInvalid, "%s is %d, but retention has removed the blocks through %d; give a later height, or 0 for the start of the archive",
			field, height, s.removed.LastHeight)
	}
	return behind(start, height), err
}

// atTime returns a checkpoint that has yet to seek the first block at or after a time.
func (s starter) atTime(since time.Time) (archive.Checkpoint, error) {
	through := time.Unix(0, s.state.PrunedTime).UTC()
	// The last block may be a restarted chain's first, whose time is early, so the one before counts too.
	for last := s.removed.Last; last > s.state.Pruned && last+1 >= s.removed.Last; last-- {
		blockTime, err := s.tx.BlockTimeAfter(last - 1)
		if err != nil {
			return archive.Checkpoint{}, err
		} else if blockTime.After(through) {
			through = blockTime
		}
	}
	switch at := behind(s.removed.Last, 1); {
	case s.removed.Last == 0 || since.After(through):
		at.Since = since
		return at, nil
	case s.Options.OnGap == listener.BlockStream:
		return at, refuse(listener.ErrInvalid, "since is %s, but retention has removed the blocks through %s; give a later time, or set options.on_gap to %s",
			since.Format(time.RFC3339Nano), through.Format(time.RFC3339Nano), listener.Report)
	}
	return behind(0, 1), nil // which meets what was removed, and reports it
}

// afterEntry returns the checkpoint before the block of an entry. It goes by the block's time,
// which unlike its height holds over a restart from an export.
func (s starter) afterEntry() (at archive.Checkpoint, err error) {
	id, sequence := s.After.Stream, s.After.Sequence
	if types.ValidateID(id) != nil || s.matcher.Names(id) == 0 || sequence == 0 {
		return at, refuse(listener.ErrInvalid, "after must have a stream that the filters name, and a sequence of at least 1")
	}
	cell, err := s.tx.Cell(id, sequence)
	if err != nil {
		return at, err
	} else if cell != nil {
		return s.atTime(cell.Time)
	}
	// Retention may have taken the entry itself, and nothing that is wanted.
	pruned, err := s.tx.PrunedThrough(id)
	if err != nil {
		return at, err
	} else if pruned == sequence && len(s.selection.Streams) == 1 && len(s.selection.Prefixes) == 0 {
		return behind(s.removed.Last, 1), nil
	}
	return at, refuse(listener.ErrInvalid, "after: the archive has no sequence %d of %s, so it cannot tell where to start; "+
		"it is not published or archived yet, was inherited by a fork, or retention has removed it", sequence, id)
}
