package listeners

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const (
	// sweepBudget bounds the planning in one sweep. Map order is random, so all listeners get turns.
	sweepBudget = time.Second
	// sweepWrites is the most checkpoints in one transaction, so that acks are not held up.
	sweepWrites = 250
)

// sweeper looks after all listeners at an interval. It moves those that nobody owns up to
// their next match, so that their lag stays true and retention can follow. It also frees
// those of dead servers, and tells this server's workers what other servers changed.
type sweeper struct {
	*Engine
	known map[int64]*swept
}

// swept is what a sweeper remembers of a listener, to spare it work in the next sweep.
// A change of epoch by anyone else clears awaitsSubscriber and caughtUp.
type swept struct {
	archive.Listener
	definition *definition // read when first needed
	// awaitsSubscriber says that it has something to deliver next, so no sweep can move it.
	awaitsSubscriber bool
	// caughtUp says that its last plan ran to the end, and pastChanges is the archive's count as of then.
	caughtUp    bool
	pastChanges uint64
}

func newSweeper(e *Engine) *sweeper { return &sweeper{Engine: e, known: map[int64]*swept{}} }

func (s *sweeper) sweep(ctx context.Context) error {
	anyOrphan, err := s.poll(ctx)
	if err != nil {
		return err
	}
	r := newRound(s.archive)
	for _, w := range s.allWorkers() {
		if s.known[w.id] == nil {
			w.recheck() // its listener was deleted
		}
		select {
		case w.rounds <- r:
		default:
		}
	}

	var writes []*write
	deadline := time.Now().Add(sweepBudget)
	for _, l := range s.known {
		if l.Owner == s.self.ID && s.workerOf(l.ID) == nil { // its worker has ended, but failed to release it
			err = errors.Join(err, s.archive.Update(ctx, func(tx *archive.Tx) error { return tx.ReleaseListener(l.ID, l.Epoch) }))
		}
		current := l.caughtUp && l.At.Front().After >= r.state.Position && (l.pastChanges == pastChanges(r.state) || len(l.At.Holes()) == 0)
		if l.Owner != "" || !l.Started || l.awaitsSubscriber || current || time.Now().After(deadline) {
			continue
		}
		w, planErr := s.plan(ctx, r, l, deadline)
		if err = errors.Join(err, planErr); w != nil {
			writes = append(writes, w)
		}
	}
	for chunk := range slices.Chunk(writes, sweepWrites) {
		if err := applyAll(ctx, s.archive, chunk); err != nil {
			clear(s.known) // it is unknown which writes took effect
			return err
		}
		for _, w := range chunk {
			if !w.fenced {
				s.known[w.ID].Epoch++ // as the write did, so the next poll sees no change by others
			}
		}
	}
	if anyOrphan {
		err = errors.Join(err, s.archive.Update(ctx, (*archive.Tx).FreeOrphans))
	}
	return err
}

// poll reads every listener, and tells the workers of those that changed. It reports whether
// any belongs to another server whose lease has run out.
func (s *sweeper) poll(ctx context.Context) (anyOrphan bool, err error) {
	known := make(map[int64]*swept, len(s.known))
	err = s.archive.View(ctx, func(tx *archive.Tx) error {
		return tx.EachListener(func(r archive.Listener, orphan bool) {
			l := s.known[r.ID]
			if l == nil {
				l = new(swept)
			}
			if l.Epoch != r.Epoch {
				l.awaitsSubscriber, l.caughtUp = false, false
			}
			if l.Epoch != r.Epoch || l.Started != r.Started || r.Replaying {
				if w := s.workerOf(r.ID); w != nil {
					w.recheck()
				}
			}
			l.Listener, known[r.ID], anyOrphan = r, l, anyOrphan || orphan && r.Owner != s.self.ID
		})
	})
	if err == nil {
		s.known = known
	}
	return anyOrphan, err
}

// plan returns the write that moves a listener as far as it goes without a delivery, or nil.
func (s *sweeper) plan(ctx context.Context, r *round, l *swept, deadline time.Time) (*write, error) {
	marks := map[string]archive.Mark{}
	// A listener that has caught up and has no holes has no marks, so the query can be spared.
	if l.definition == nil || !l.caughtUp || len(l.At.Holes()) > 0 {
		err := s.archive.View(ctx, func(tx *archive.Tx) (err error) {
			if l.definition == nil {
				l.definition, err = readDefinition(tx, l.ID)
			}
			if err == nil {
				marks, err = tx.Marks(l.ID)
			}
			return err
		})
		if errors.Is(err, archive.ErrNoListener) { // it was just deleted
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	var w *write
	p := newPlanner(s.archive, l.definition, l.At, marks, func(progress *step) error {
		if w == nil {
			w = &write{Move: archive.Move{Listener: l.Listener, Marks: map[string]archive.Mark{}, Release: true}}
		}
		w.At = progress.after
		maps.Copy(w.Marks, progress.marks)
		if time.Now().After(deadline) {
			return errOutOfTime
		}
		return nil
	})
	if p.peek = true; l.caughtUp && l.pastChanges == pastChanges(r.state) {
		p.mendedAt, p.mendedChanges = time.Now(), l.pastChanges // nothing can have arrived in its holes
	}
	err := r.advance(ctx, p)
	l.awaitsSubscriber, l.caughtUp, l.pastChanges = errors.Is(err, errDeliveryNext), err == nil, pastChanges(r.state)
	if l.awaitsSubscriber || errors.Is(err, errOutOfTime) {
		err = nil
	}
	return w, err
}
