package listeners

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const maxGapsShown = 100

func (e *Engine) describe(tx *archive.Tx, d *definition) (listener.Info, error) {
	partitions, err := tx.Partitions(d.id)
	if err != nil {
		return listener.Info{}, err
	}
	status := listener.Status{Gaps: []listener.Gap{}}
	var awaited []archive.Gap
	if status.Redeliveries, status.Parked, status.HeldStreams, err = tx.ListenerCounts(d.id); status.HeldStreams > 0 {
		awaited, err = tx.AwaitedGaps(d.id, maxGapsShown)
	}
	for _, gap := range awaited {
		status.Gaps = append(status.Gaps, listener.Gap{Stream: gap.Stream, FirstSequence: gap.First, LastSequence: gap.Last})
	}
	if err == nil {
		err = e.describePlace(tx, partitions, &status)
	}
	if err != nil {
		return listener.Info{}, err
	}
	elsewhere, err := tx.AudiencesElsewhere(e.self)
	status.Subscribers = elsewhere[d.id].Subscribers
	if w := e.workerOf(d.id); w != nil {
		status.Subscribers += w.shown.Load().Subscribers
	}
	return listener.Info{Definition: d.Definition, Started: partitions[0].Started, Status: status}, err
}

// describePlace says how far the slowest partition has come, and what holds any of them up.
func (e *Engine) describePlace(tx *archive.Tx, partitions []archive.Partition, status *listener.Status) error {
	state, err := tx.State()
	if err != nil {
		return err
	}
	front, keep := uint64(math.MaxInt64), uint64(math.MaxInt64)
	// Empty blocks never move a stored height, so they are counted here: else the next full one would set the checkpoint back.
	status.Checkpoint = state.Height
	for _, p := range partitions {
		after := p.At.Front().After
		if after+1 < state.Boundary {
			status.Checkpoint = 0
		} else if after < state.Position {
			status.Checkpoint = min(status.Checkpoint, max(p.At.Height, tx.NextHeight(after)-1))
		}
		front, keep = min(front, after), min(keep, p.At.Keep)
		status.LastError, status.Problem = cmp.Or(status.LastError, p.LastError), cmp.Or(status.Problem, p.Problem)
		for _, hole := range p.At.Holes() {
			if !slices.Contains(status.Gaps, gapOf(hole)) {
				status.Gaps = append(status.Gaps, gapOf(hole))
			}
		}
	}
	status.Lag = state.Height - status.Checkpoint
	if status.HoldsRetention, err = e.holdsRetention(tx, keep); err == nil {
		status.OldestUnacked, err = tx.BlockTimeAfter(front)
	}
	if err != nil { // The blocks may be unreadable, and then the status is needed most.
		status.Problem = cmp.Or(status.Problem, oneLine(err.Error()))
	}
	return nil
}

// holdsRetention reports whether a checkpoint keeps a block that is old enough to go.
func (e *Engine) holdsRetention(tx *archive.Tx, keep uint64) (bool, error) {
	if e.Retention == 0 {
		return false, nil
	}
	oldest, err := tx.BlockTimeAfter(keep)
	return !oldest.IsZero() && time.Since(oldest) > e.Retention, err
}
