package listeners

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// A listener does not wait at missing blocks. It notes them in its checkpoint as a hole, and
// reads on. Two things keep each stream in order all the same:
//
//   - If it meets a cell whose predecessor it has not read, it marks that stream as held.
//     Reading blocks then skips the stream, which instead catches up by its own sequences,
//     as far as the archive has them. The hold ends when it reaches the checkpoint.
//   - When a hole's blocks arrive, it reads them for the streams that have no mark.
//
// So a stream without a mark has had all its entries in the blocks that were read, and none
// in the others.

const (
	// mendInterval is the least time between two looks at all holes and held streams, while backfill runs.
	mendInterval = 500 * time.Millisecond
	// catchUpCells is how many cells of a held stream are read at once.
	catchUpCells = 32
	// maxReached bounds the streams in [gapState.reached].
	maxReached = 100_000
)

// gapState is what a planner needs only once it has passed missing blocks.
type gapState struct {
	marks map[string]archive.Mark
	held  int // how many of the marks are held
	// due are held streams that may be able to catch up.
	due []string
	// reached remembers the last sequence read of streams that are not held, to spare
	// holdIfAhead a query for each cell.
	reached map[string]uint64

	// mendedAt is when all holes were last looked at, and mendedChanges was pastChanges then.
	// The zero time asks for a look at once.
	mendedAt      time.Time
	mendedChanges uint64
}

func (p *planner) setMark(id string, m archive.Mark) {
	if old := p.marks[id]; old == m {
		return
	} else if old.Held {
		p.held--
	}
	if m.Held {
		p.held++
	}
	if p.marks[id] = m; m == (archive.Mark{}) {
		delete(p.marks, id)
	}
	if p.next.marks == nil {
		p.next.marks = map[string]archive.Mark{}
	}
	p.next.marks[id] = m
}

// passMissing moves the unread span i past the missing range at its start, and reports whether
// the span changed. The range becomes a hole, unless the listener will never read it.
func (p *planner) passMissing(i int, missing archive.Range) (bool, error) {
	s := p.at.Unread[i]
	hole := archive.Span{After: s.After, Last: missing.Last, FirstHeight: max(missing.FirstHeight, s.FirstHeight), LastHeight: missing.LastHeight}
	if s.Last > 0 && s.Last <= hole.Last {
		hole.Last, hole.LastHeight = s.Last, min(s.LastHeight, hole.LastHeight)
	}
	if p.belowFloor(hole.FirstHeight, hole.Last) {
		hole.FirstHeight = p.at.Floor
	}
	// A listener without a start height begins where the archive does, so it does not want a missing
	// range at the very start. But if the archive saw the chain while that was empty, it began before the range.
	sawEmptyChain := missing.First == 1 && missing.FirstHeight > 1
	beforeArchive := p.at.Floor == 0 && s.Last == 0 && i == 0 && s.After == p.at.Start && !sawEmptyChain
	unwanted := beforeArchive || p.belowFloor(missing.LastHeight, missing.Last)
	reported := !unwanted && (s.Last == 0 || s.Unreported) && p.Options.OnGap == listener.Report
	if (beforeArchive || reported) && !missing.Pruned && p.state.Holes > p.state.Searched {
		return false, nil // either gives the entries up, so first let backfill finish one search for them
	}
	if reported {
		if err := p.report(gapOf(hole)); err != nil {
			return false, err
		}
	}
	if unwanted && i == 0 {
		p.at.Start = hole.Last
	}
	// Pruned blocks never come back, so a listener that has reported them need not keep the hole.
	drop := unwanted || missing.Pruned && p.Options.OnGap == listener.Report
	if hole.Last == s.Last {
		if p.at.Unread[i].Unreported = false; drop {
			p.closeHole(i)
		}
		return drop, nil
	}
	p.moveTo(i, hole.Last, hole.LastHeight)
	if !drop {
		p.at.Unread, p.mendedAt = slices.Insert(p.at.Unread, i, hole), time.Time{}
	}
	return true, nil
}

func (p *planner) closeHole(i int) {
	p.at.Unread = slices.Delete(p.at.Unread, i, i+1)
	p.mendedAt = time.Time{}
}

// holdIfAhead holds a stream if the listener has not had the entry before a cell.
func (p *planner) holdIfAhead(ctx context.Context, id string, cell *types.StreamCell) error {
	m, before := p.marks[id], cell.FirstSequence()-1
	if m.Held {
		return nil
	}
	through := max(m.Through, p.reached[id])
	if through < before && cell.Prior.GetStream() == id {
		read, err := archive.Read(ctx, p.archive, func(tx *archive.Tx) (uint64, error) { return tx.LastRead(p.at, id, before) })
		if err != nil {
			return err
		}
		if through = max(through, read); through < before {
			p.setMark(id, archive.Mark{Through: through, Held: true})
			p.due = append(p.due, id)
			return nil
		}
	}
	if len(p.reached) >= maxReached {
		clear(p.reached)
	}
	p.reached[id] = cell.Sequence
	return nil
}

// pastChanges is a counter that rises whenever backfill or retention changes the archive's past, or a search of it ends.
func pastChanges(state archive.State) uint64 { return state.Backfills + state.Pruned + state.Searched }

// mend reads what has arrived of the holes, and lets held streams catch up.
func (p *planner) mend(ctx context.Context) error {
	if len(p.at.Holes()) == 0 && len(p.marks) == 0 {
		return nil
	}
	state := p.archive.State()
	if state.Revision > p.state.Revision {
		p.state = state
	}
	changes := pastChanges(p.state)
	if p.mendedAt.IsZero() || changes != p.mendedChanges && time.Since(p.mendedAt) >= mendInterval {
		if err := p.raiseFloor(ctx); err != nil {
			return err
		}
		for i := 0; i < len(p.at.Holes()); {
			changed, err := p.read(ctx, i)
			if err != nil {
				return err
			} else if !changed {
				i++
			}
		}
		if err := p.holdLoose(ctx); err != nil {
			return err
		}
		p.due, p.mendedAt, p.mendedChanges = slices.Sorted(maps.Keys(p.marks)), time.Now(), changes
	}
	for _, id := range p.due {
		for more := p.marks[id].Held; more; {
			var err error
			if more, err = p.catchUp(ctx, id); err != nil {
				return err
			}
		}
		if len(p.at.Holes()) == 0 && !p.marks[id].Held {
			p.setMark(id, archive.Mark{})
		}
	}
	p.due = nil
	return nil
}

// holdLoose holds each stream for which backfill has brought cells of a hole, but not their
// blocks. A held stream catches up by itself, so those cells are delivered now.
func (p *planner) holdLoose(ctx context.Context) error {
	if len(p.at.Holes()) == 0 {
		return nil
	}
	return p.archive.View(ctx, func(tx *archive.Tx) error {
		newest, err := tx.LooseAmongHoles(p.at)
		if err != nil {
			return err
		}
		for id, last := range newest {
			if m := p.marks[id]; id == types.JournalID || !p.names(p.partition, id) || m.Held || last <= m.Through {
				continue
			}
			read, err := tx.LastRead(p.at, id, math.MaxInt64)
			if err != nil {
				return err
			} else if read < last {
				p.setMark(id, archive.Mark{Through: max(read, p.marks[id].Through), Held: true})
			}
		}
		return nil
	})
}

// gapOf describes a hole as subscribers see it.
func gapOf(hole archive.Span) listener.Gap {
	return listener.Gap{FirstHeight: hole.FirstHeight, LastHeight: hole.LastHeight}
}
