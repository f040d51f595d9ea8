package listeners

import (
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// gapOf describes a hole as subscribers see it.
func gapOf(hole archive.Span) listener.Gap {
	return listener.Gap{FirstHeight: hole.FirstHeight, LastHeight: hole.LastHeight}
}

// samePlace reports whether two checkpoints are too alike for the second to be worth a write.
func samePlace(a, b archive.Checkpoint) bool {
	return slices.Equal(a.Unread, b.Unread) && a.Height == b.Height && a.Keep == b.Keep && a.Singles == b.Singles &&
		a.Seeking() == b.Seeking()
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
