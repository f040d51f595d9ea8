package listeners

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const (
	// sweepBudget bounds the planning in one sweep. Map order is random, so all partitions get turns.
	sweepBudget = time.Second
	// sweepWrites is the most checkpoints in one transaction, so that acks are not held up.
	sweepWrites = 250
	// remindEvery spaces the warnings that one listener holds retention back.
	remindEvery = time.Hour
)

// sweeper looks after all listeners at an interval. It moves the partitions that nobody owns
// up to their next match, so that their lag stays true and retention can follow. It also frees
// those of dead servers, starts webhooks, and tells workers what other servers changed.
type sweeper struct {
	*Engine
	known       map[int64]*swept      // by partition
	definitions map[int64]*definition // by listener

	holder   int64 // the listener that was last said to hold retention back
	warnedAt time.Time
}

// swept is what a sweeper remembers of a partition, to spare it work in the next sweep.
// A change of epoch by anyone else clears awaitsSubscriber and caughtUp.
type swept struct {
	archive.Partition
	// awaitsSubscriber says that it has something to deliver next, so no sweep can move it.
	awaitsSubscriber bool
	// caughtUp says that its last plan ran to the end, and pastChanges is the archive's count as of then.
	caughtUp    bool
	pastChanges uint64
}

func (s *sweeper) sweep(ctx context.Context) error {
	err := s.poll(ctx)
	if err != nil {
		return err
	}
	var moves []*archive.Move
	anyOrphan, r, deadline := false, newRound(s.archive), time.Now().Add(sweepBudget)
	for _, w := range s.allWorkers() {
		w.tell(func() {
			for _, l := range w.lanes {
				select {
				case l.rounds <- r:
				default:
				}
			}
		})
	}
	for _, p := range s.known {
		anyOrphan = anyOrphan || p.Orphan && p.Owner != s.self.ID
		if p.Owner == s.self.ID && s.workerOf(p.Listener) == nil { // its worker has ended, but failed to release it
			err = errors.Join(err, s.archive.Update(ctx, func(tx *archive.Tx) error { return tx.ReleasePartition(p.ID, p.Epoch) }))
		}
		d, readErr := s.definitionOf(ctx, p)
		if err = cmp.Or(err, readErr); d == nil {
			continue
		}
		s.serveWebhook(d)
		current := p.caughtUp && p.At.Front().After >= r.state.Position && (p.pastChanges == pastChanges(r.state) || len(p.At.Holes()) == 0)
		if p.Owner != "" || !p.Started || p.awaitsSubscriber || current || time.Now().After(deadline) {
			continue
		}
		move, planErr := s.plan(ctx, r, d, p, deadline)
		if err = cmp.Or(err, planErr); move != nil {
			moves = append(moves, move)
		}
	}
	for chunk := range slices.Chunk(moves, sweepWrites) {
		if err := s.archive.MovePartitions(ctx, chunk); err != nil {
			clear(s.known) // it is unknown which moves took effect
			return err
		}
		for _, move := range chunk {
			if !move.Fenced {
				s.known[move.ID].Epoch++ // as the move did, so the next poll sees no change by others
			}
		}
	}
	if anyOrphan {
		err = errors.Join(err, s.archive.Update(ctx, (*archive.Tx).FreeOrphans))
	}
	return errors.Join(err, s.warnOfRetention(ctx))
}

// poll reads every partition, and tells the workers of those that changed.
func (s *sweeper) poll(ctx context.Context) error {
	var partitions []archive.Partition
	var elsewhere map[int64]archive.Audience
	err := s.archive.View(ctx, func(tx *archive.Tx) (err error) {
		if partitions, err = tx.AllPartitions(); err == nil {
			elsewhere, err = tx.AudiencesElsewhere(s.self)
		}
		return err
	})
	if err != nil {
		return err
	}
	known, definitions, changed := make(map[int64]*swept, len(partitions)), make(map[int64]*definition, len(s.definitions)), map[int64]bool{}
	for _, p := range partitions {
		last := s.known[p.ID]
		if last == nil || last.Epoch != p.Epoch {
			last, changed[p.Listener] = new(swept), true
		} else if last.Started != p.Started || p.Replaying {
			changed[p.Listener] = true
		}
		last.Partition, known[p.ID], definitions[p.Listener] = p, last, s.definitions[p.Listener]
	}
	s.known, s.definitions = known, definitions
	for id, w := range s.allWorkers() {
		_, exists := definitions[id]
		w.tell(func() { w.elsewhere, w.stale = elsewhere[id], w.stale || changed[id] || !exists })
	}
	return nil
}

// definitionOf returns nil if the listener has been changed or deleted since the partition was read.
func (s *sweeper) definitionOf(ctx context.Context, p *swept) (d *definition, err error) {
	if d = s.definitions[p.Listener]; d == nil || d.revision < p.Revision {
		d, err = archive.Read(ctx, s.archive, func(tx *archive.Tx) (*definition, error) { return readDefinition(tx, p.Listener) })
		s.definitions[p.Listener] = d
	}
	if errors.Is(err, archive.ErrNoListener) || err == nil && d.revision != p.Revision {
		return nil, nil
	}
	return d, err
}

// plan returns the move that takes a partition as far as it goes without a delivery, or nil.
func (s *sweeper) plan(ctx context.Context, r *round, d *definition, p *swept, deadline time.Time) (*archive.Move, error) {
	marks := map[string]archive.Mark{}
	// A partition that has caught up and has no holes has no marks, so the query can be spared.
	if !p.caughtUp || len(p.At.Holes()) > 0 {
		var err error
		if marks, err = archive.Read(ctx, s.archive, func(tx *archive.Tx) (map[string]archive.Mark, error) { return tx.Marks(p.ID) }); err != nil {
			return nil, err
		}
	}
	move, moved := &archive.Move{Partition: p.Partition, Release: true}, false
	planner := newPlanner(s.archive, d, p.Partition, marks, func(progress *step) error {
		move.At, move.Marks, moved = progress.after, merged(move.Marks, progress.marks), true
		if time.Now().After(deadline) {
			return errEnough
		}
		return nil
	})
	if planner.peek = true; p.caughtUp && p.pastChanges == pastChanges(r.state) {
		planner.mendedAt, planner.mendedChanges = time.Now(), p.pastChanges // nothing can have arrived in its holes
	}
	err := r.advance(ctx, planner)
	p.awaitsSubscriber, p.caughtUp, p.pastChanges = errors.Is(err, errDeliveryNext), err == nil, pastChanges(r.state)
	if err == nil || p.awaitsSubscriber || errors.Is(err, errEnough) {
		move.Problem = ""
	} else if ctx.Err() == nil {
		s.noteProblem(&move.Partition, d.Name, err)
	}
	if !moved && move.Problem == p.Problem {
		return nil, ctx.Err()
	}
	return move, ctx.Err()
}

// warnOfRetention names the listener that keeps the oldest blocks, if those are due to go.
func (s *sweeper) warnOfRetention(ctx context.Context) error {
	var slowest *swept
	for _, p := range s.known {
		if slowest == nil || p.At.Keep < slowest.At.Keep || p.At.Keep == slowest.At.Keep && p.Listener < slowest.Listener {
			slowest = p
		}
	}
	if s.Retention == 0 || slowest == nil || time.Since(s.warnedAt) < time.Minute || slowest.Listener == s.holder && time.Since(s.warnedAt) < remindEvery {
		return nil
	}
	holds, err := archive.Read(ctx, s.archive, func(tx *archive.Tx) (bool, error) { return s.holdsRetention(tx, slowest.At.Keep) })
	if d := s.definitions[slowest.Listener]; holds && d != nil {
		s.holder, s.warnedAt = d.id, time.Now()
		s.Logger.Warn("a listener holds retention back; consume, reset or delete it", "listener", d.Name, "checkpoint", slowest.At.Height)
	}
	return err
}
