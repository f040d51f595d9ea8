package listeners

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const (
	// sweepBudget bounds the planning in one sweep. Listeners come in random order, so all get turns.
	sweepBudget = time.Second
	// sweepWrites is the most checkpoints in one transaction, so that acks are not held up.
	sweepWrites = 250
)

// sweeper moves the listeners that nobody owns up to their next match, frees those of
// dead servers, and tells workers what other servers changed.
type sweeper struct {
	*Engine
	known map[int64]*swept
}

// swept is what a sweeper remembers of a listener.
type swept struct {
	row
	definition *definition // read when first needed
	// waiting says that in this epoch the next thing is a delivery.
	waiting bool
	// planned says that a pass has ended in this epoch, as of these pastChanges.
	planned     bool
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
			w.recheck()
		}
		select {
		case w.rounds <- r:
		default:
		}
	}

	var writes []*write
	deadline := time.Now().Add(sweepBudget)
	for _, l := range s.known {
		if l.owner == s.id && s.workerOf(l.id) == nil { // its release did not get through
			err = errors.Join(err, s.archive.Update(ctx, func(tx *archive.Tx) error {
				_, err := tx.Exec("UPDATE listeners SET owner = '', epoch = epoch + 1 WHERE id = ? AND epoch = ?", l.id, l.epoch)
				return err
			}))
		}
		current := l.planned && l.at.front().After >= r.state.Position && (l.pastChanges == pastChanges(r.state) || len(l.at.holes()) == 0)
		if l.owner != "" || !l.started || l.waiting || current || time.Now().After(deadline) {
			continue
		}
		w, planErr := s.plan(ctx, r, l, deadline)
		if err = errors.Join(err, planErr); w != nil {
			writes = append(writes, w)
		}
	}
	for chunk := range slices.Chunk(writes, sweepWrites) {
		if err := applyAll(ctx, s.archive, chunk); err != nil {
			clear(s.known)
			return err
		}
		for _, w := range chunk {
			if !w.fenced {
				s.known[w.id].epoch++
			}
		}
	}
	if anyOrphan {
		err = errors.Join(err, s.reap(ctx, "FALSE"))
	}
	return err
}

// poll reads every listener's row.
func (s *sweeper) poll(ctx context.Context) (anyOrphan bool, err error) {
	known := make(map[int64]*swept, len(s.known))
	err = s.archive.View(ctx, func(tx *archive.Tx) error {
		return tx.Each(func(rows *sql.Rows) error {
			var r row
			var orphan bool
			if err := r.scan(rows.Scan, &orphan); err != nil {
				return err
			}
			l := s.known[r.id]
			if l == nil {
				l = new(swept)
			}
			if l.epoch != r.epoch {
				l.waiting, l.planned = false, false
			}
			if l.epoch != r.epoch || l.started != r.started || r.replaying {
				if w := s.workerOf(r.id); w != nil {
					w.recheck()
				}
			}
			l.row, known[r.id], anyOrphan = r, l, anyOrphan || orphan && r.owner != s.id
			return nil
		}, "SELECT "+rowColumns+", "+orphaned(tx)+" FROM listeners")
	})
	if err == nil {
		s.known = known
	}
	return anyOrphan, err
}

// plan returns the write that moves a listener as far as it goes without a delivery, or nil.
func (s *sweeper) plan(ctx context.Context, r *round, l *swept, deadline time.Time) (*write, error) {
	marks := map[string]mark{}
	// Marks outlast the holes only until a pass has ended.
	if l.definition == nil || !l.planned || len(l.at.holes()) > 0 {
		err := s.archive.View(ctx, func(tx *archive.Tx) (err error) {
			if l.definition == nil {
				_, l.definition, err = readDefinition(tx, "listener", l.id)
			}
			if err == nil {
				marks, err = readMarks(tx, l.id)
			}
			return err
		})
		if isNoRows(err) { // it was just deleted
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	var w *write
	p := newPlanner(s.archive, l.definition, l.at, marks, func(progress *step) error {
		if w == nil {
			w = &write{row: l.row, marks: map[string]mark{}, release: true}
		}
		w.at = progress.after
		maps.Copy(w.marks, progress.marks)
		if time.Now().After(deadline) {
			return errEnough
		}
		return nil
	})
	if p.peek = true; l.planned && l.pastChanges == pastChanges(r.state) {
		p.mendedAt, p.mendedChanges = time.Now(), l.pastChanges
	}
	err := r.advance(ctx, p)
	l.waiting, l.planned, l.pastChanges = errors.Is(err, errDeliveryNext), err == nil, pastChanges(r.state)
	if l.waiting || errors.Is(err, errEnough) {
		err = nil
	}
	return w, err
}
