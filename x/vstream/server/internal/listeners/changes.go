package listeners

import (
	"context"
	"slices"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// maxChangeSpan bounds the journal entries in one summary.
const maxChangeSpan = 10_000

// changes says which streams changed in a run of blocks. It spares each of many idle
// listeners a search of its own.
type changes struct {
	after, through uint64
	height         int64    // as of through
	streams        []string // sorted
	whole          bool     // false if the run was too long or has missing blocks: then any stream may have changed
}

func readChanges(ctx context.Context, a *archive.Archive, after uint64, to archive.State) (*changes, error) {
	c := &changes{after: after, through: to.Position, height: to.Height}
	if after >= to.Position || to.Position-after > maxChangeSpan {
		return c, nil
	}
	return c, a.View(ctx, func(tx *archive.Tx) error {
		state, err := tx.State()
		if err != nil {
			return err
		}
		missing, err := tx.Missing(after, 1)
		if err != nil || after < state.Pruned || len(missing) > 0 && missing[0].First <= to.Position {
			return err
		}
		c.streams, err = tx.ChangedStreams(after, to.Position)
		slices.Sort(c.streams)
		c.whole = err == nil
		return err
	})
}

// round is the state of the archive at one sweep. All idle listeners advance to it together,
// so that most stand at the same position, and share one summary of changes.
type round struct {
	state archive.State

	mutex     sync.Mutex
	summaries map[uint64]*changes // by the position that they follow
}

func newRound(a *archive.Archive) *round {
	return &round{state: a.State(), summaries: map[uint64]*changes{}}
}

// advance plans up to the round's state.
func (r *round) advance(ctx context.Context, p *planner) error {
	quiet, err := r.since(ctx, p.archive, p.at.Front().After)
	if err != nil {
		return err
	}
	p.skip(quiet)
	return p.pass(ctx, r.state.Position)
}

func (r *round) since(ctx context.Context, a *archive.Archive, after uint64) (*changes, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.summaries[after] == nil {
		summary, err := readChanges(ctx, a, after, r.state)
		if err != nil {
			return nil, err
		}
		r.summaries[after] = summary
	}
	return r.summaries[after], nil
}
