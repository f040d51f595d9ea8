package listeners

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// A planner runs ahead by about a page of full batches, so that delivery goes on while it
// reads the next. Of batches with room left it makes only a few: a slow subscriber is
// better served by full ones later.
const (
	bytesAhead = 2 * pageBytes
	stepsAhead = 64
	shortAhead = 8
)

// feed is the worker's side of a lane: its planner, and its dealings with the database.
type feed struct {
	steps       chan *step          // closed if the planner fails
	room        *semaphore.Weighted // for the weights of those
	planErr     error               // set before that
	news        chan struct{}       // the listener's streams have new blocks
	rounds      chan *round
	stopPlanner context.CancelFunc

	savedAt    time.Time
	verifiedAt time.Time // when the database last confirmed the epoch
	failure    error     // why its last state was not stored
}

// plan runs a lane's planner, ahead of delivery.
func (w *worker) plan(l *lane, marks map[string]archive.Mark) {
	ctx, cancel := context.WithCancel(w.engine.running)
	l.steps, l.news, l.rounds, l.stopPlanner = make(chan *step, stepsAhead), make(chan struct{}, 1), make(chan *round, 1), cancel
	l.room = semaphore.NewWeighted(bytesAhead)
	batchSize := w.Options.BatchSize
	p := newPlanner(w.engine.archive, w.definition, l.Partition, marks, func(s *step) error {
		least := bytesAhead / stepsAhead
		if s.size() < batchSize {
			least = bytesAhead / shortAhead
		}
		s.weight = int64(min(max(cap(s.entries), least), bytesAhead))
		if err := l.room.Acquire(ctx, s.weight); err != nil {
			return err
		}
		if l.steps <- s; len(l.steps) <= 1 { // with more waiting, the worker was woken for an earlier one
			signal(w.wake)
		}
		return nil
	})
	go func() {
		err := p.pass(ctx, math.MaxUint64)
		for err == nil {
			select {
			case <-l.news:
				err = p.pass(ctx, math.MaxUint64)
			case r := <-l.rounds:
				err = r.advance(ctx, p)
			case <-ctx.Done():
				return
			}
		}
		if ctx.Err() == nil {
			l.planErr = err
			close(l.steps)
			signal(w.wake)
		}
	}()
}

// pull takes the steps that a lane has room for. Once all that a failed planner made is
// delivered, it has the lane released with the cause, for a later epoch to try again.
func (w *worker) pull(l *lane) {
	for w.hasRoom(l) {
		select {
		case s, ok := <-l.steps:
			if ok {
				l.room.Release(s.weight)
				l.enqueue(s)
				continue
			}
			if len(l.queue) == 0 && l.replay == nil {
				w.engine.noteProblem(&l.Partition, w.Name, l.planErr)
				l.Release, l.urgent = true, true
			}
		default:
		}
		return
	}
}

// noteProblem puts a planner's error in a partition's status, and logs it if it is new.
func (e *Engine) noteProblem(p *archive.Partition, name string, err error) {
	if problem := oneLine(err.Error()); problem != p.Problem {
		p.Problem = problem
		e.Logger.Error("a listener cannot read on in the archive, and waits", "listener", name, "error", err)
	}
}
