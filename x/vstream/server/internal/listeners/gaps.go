package listeners

import (
	"context"
	"database/sql"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// A listener reads on past missing blocks, and keeps them in its checkpoint as a hole.
// A cell whose predecessor it has not read puts its stream on hold: reading skips the
// stream, which catches up by its own sequences as far as the archive has them, and is
// released when it reaches the checkpoint. A hole is read when its blocks arrive, for
// the streams that changed nowhere else. So a stream without a mark has had all its
// entries in the blocks that were read, and none in the others.

const (
	// mendInterval spaces the looks at all holes and held streams while backfill runs.
	mendInterval = 500 * time.Millisecond
	catchUpCells = 32
	maxReached   = 100_000
)

// timedInRange is SQL that holds for a cell from between the first hole and the front. A
// cell without its block has no position, so its time places it. Times rise with
// positions, but for the first block after a restart from an export: that has the genesis
// file's time, which may be any.
const (
	timedInRange = "(unix_nano > " + timeReached + " AND unix_nano <= " + timeReached + " OR unix_nano = (" + journalTimes + " = ?))"
	timeReached  = "(SELECT COALESCE(MAX(unix_nano), 0) FROM (" + journalTimes + " <= ? ORDER BY first_sequence DESC LIMIT 2) AS newest)"
	journalTimes = "SELECT unix_nano FROM cells WHERE stream = '" + types.JournalID + "' AND first_sequence"
)

// timedArgs returns the arguments of timedInRange.
func (p *planner) timedArgs() []any {
	first, front, restart := p.at.Unread[0].After, p.at.front().After, p.state.Boundary
	if restart <= first || restart > front {
		restart = 0
	}
	return []any{first, front, restart}
}

// gapState is the part of a planner that only holes put to use.
type gapState struct {
	marks map[string]mark
	held  int
	// due are held streams that may be able to catch up.
	due []string
	// reached caches the last sequence of streams that are in step, past a hole.
	reached map[string]uint64

	mendedAt      time.Time
	mendedChanges uint64
}

func (p *planner) setMark(id string, m mark) {
	if old := p.marks[id]; old == m {
		return
	} else if old.held {
		p.held--
	}
	if m.held {
		p.held++
	}
	if p.marks[id] = m; m == (mark{}) {
		delete(p.marks, id)
	}
	if p.next.marks == nil {
		p.next.marks = map[string]mark{}
	}
	p.next.marks[id] = m
}

// passMissing deals with a missing range at the start of a span.
func (p *planner) passMissing(i int, missing archive.Range) (bool, error) {
	s := p.at.Unread[i]
	hole := span{After: s.After, Last: missing.Last, FirstHeight: max(missing.FirstHeight, s.FirstHeight), LastHeight: missing.LastHeight}
	if s.Last > 0 && s.Last <= hole.Last {
		hole.Last, hole.LastHeight = s.Last, min(s.LastHeight, hole.LastHeight)
	}
	if p.belowFloor(hole.FirstHeight, hole.Last) {
		hole.FirstHeight = p.at.Floor
	}
	// An archive that saw the chain before its first publication began then, though it has no block of that time.
	sawEmptyChain := missing.First == 1 && missing.FirstHeight > 1
	beforeArchive := p.at.Floor == 0 && s.Last == 0 && i == 0 && s.After == p.at.Start && !sawEmptyChain
	unwanted := beforeArchive || p.belowFloor(missing.LastHeight, missing.Last)
	reported := !unwanted && s.Last == 0 && p.Options.OnGap == listener.Report
	if (beforeArchive || reported) && !missing.Pruned && p.state.Holes > p.state.Searched {
		return false, nil // both give entries up, and backfill has yet to finish its first search for them
	}
	if reported {
		if err := p.report(hole.gap()); err != nil {
			return false, err
		}
	}
	if unwanted && i == 0 {
		p.at.Start = hole.Last
	}
	// Retention passes only the holes of a listener that has reported them.
	drop := unwanted || missing.Pruned && p.Options.OnGap == listener.Report
	if hole.Last == s.Last {
		if drop {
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
	if m.held {
		return nil
	}
	through := max(m.through, p.reached[id])
	if through < before && cell.Prior.GetStream() == id {
		read, err := archive.Read(ctx, p.archive, func(tx *archive.Tx) (uint64, error) { return p.lastRead(tx, id, before) })
		if err != nil {
			return err
		}
		if through = max(through, read); through < before {
			p.setMark(id, mark{through: through, held: true})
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

// lastRead returns a stream's last sequence, up to a limit, that is in no unread block.
func (p *planner) lastRead(tx *archive.Tx, id string, limit uint64) (uint64, error) {
	for before := limit; ; {
		var first, last, block uint64
		err := tx.QueryRow("SELECT first_sequence, sequence, block FROM cells WHERE stream = ? AND first_sequence <= ? AND block + 0 BETWEEN 1 AND ? ORDER BY first_sequence DESC LIMIT 1",
			id, before, p.at.front().After).Scan(&first, &last, &block)
		if isNoRows(err) {
			return tx.PrunedThrough(id)
		} else if err != nil || !slices.ContainsFunc(p.at.holes(), func(s span) bool { return s.After < block && block <= s.Last }) {
			return last, err
		}
		before = first - 1
	}
}

// pastChanges rises whenever anything changes behind the archive's end.
func pastChanges(state archive.State) uint64 { return state.Backfills + state.Pruned }

// mend reads what has arrived of the holes, and lets held streams catch up.
func (p *planner) mend(ctx context.Context) error {
	if len(p.at.holes()) == 0 && len(p.marks) == 0 {
		return nil
	}
	state := p.archive.State()
	if state.Revision > p.state.Revision {
		p.state = state
	}
	changes := pastChanges(p.state)
	if p.mendedAt.IsZero() || changes != p.mendedChanges && time.Since(p.mendedAt) >= mendInterval {
		for i := 0; i < len(p.at.holes()); {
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
		for more := p.marks[id].held; more; {
			var err error
			if more, err = p.catchUp(ctx, id); err != nil {
				return err
			}
		}
		if len(p.at.holes()) == 0 && !p.marks[id].held {
			p.setMark(id, mark{})
		}
	}
	p.due = nil
	return nil
}

// holdLoose holds the streams of which the archive has cells from a hole without their
// blocks, so that they need not wait for those, or for their next entry.
func (p *planner) holdLoose(ctx context.Context) error {
	if len(p.at.holes()) == 0 {
		return nil
	}
	return p.archive.View(ctx, func(tx *archive.Tx) error {
		newest := map[string]uint64{}
		err := tx.Each(func(rows *sql.Rows) error {
			var id string
			var last uint64
			err := rows.Scan(&id, &last)
			if m := p.marks[id]; id != types.JournalID && p.matcher.Names(id) != 0 && !m.held && last > m.through {
				newest[id] = last
			}
			return err
		}, "SELECT stream || '', MAX(sequence) FROM cells WHERE block = 0 AND "+timedInRange+" GROUP BY 1", p.timedArgs()...)
		if err != nil {
			return err
		}
		for id, last := range newest {
			read, err := p.lastRead(tx, id, math.MaxInt64)
			if err != nil {
				return err
			} else if read < last {
				p.setMark(id, mark{through: max(read, p.marks[id].through), held: true})
			}
		}
		return nil
	})
}
