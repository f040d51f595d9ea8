package gate

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// lanePatience is well within the time that our readers give a request.
const lanePatience = 5 * time.Second

// Lane lets a few requests do one kind of work at a time. Each client queues with at most
// that few, so one that asks a great deal holds up another by about one turn.
type Lane struct {
	work  string
	width int64
	turns *semaphore.Weighted

	mu     sync.Mutex
	queues map[*client]*queue
}

type queue struct {
	places *semaphore.Weighted
	users  int
}

// NewLane returns a lane for the work that its refusals name.
func NewLane(work string, width int) *Lane {
	return &Lane{work: work, width: int64(width), turns: semaphore.NewWeighted(int64(width)), queues: map[*client]*queue{}}
}

// Enter waits for a turn, and refuses the request if none comes soon.
func (l *Lane) Enter(ctx context.Context) (leave func(), _ error) {
	c := clientOf(ctx)
	waiting, cancel := context.WithTimeout(ctx, lanePatience)
	defer cancel()
	q := l.join(c)
	if q.places.Acquire(waiting, 1) == nil {
		if l.turns.Acquire(waiting, 1) == nil {
			return func() { l.turns.Release(1); q.places.Release(1); l.quit(c) }, nil
		}
		q.places.Release(1)
	}
	l.quit(c)
	return nil, exhaustedf("too many requests are waiting for %s; try again", l.work)
}

func (l *Lane) join(c *client) *queue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queues[c] == nil {
		l.queues[c] = &queue{places: semaphore.NewWeighted(l.width)}
	}
	l.queues[c].users++
	return l.queues[c]
}

func (l *Lane) quit(c *client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queues[c].users--; l.queues[c].users == 0 {
		delete(l.queues, c)
	}
}

// Hold takes a turn for the rest of a request's work, which includes encoding its answer
// but not sending it. It does nothing if the request holds one, or came through no gate.
func (l *Lane) Hold(ctx context.Context) error {
	v := visitOf(ctx)
	if v == nil || v.turn.Load() != nil {
		return nil
	}
	leave, err := l.Enter(ctx)
	if err == nil {
		v.turn.Store(&leave)
	}
	return err
}

// Release gives up the turn that a request holds, before it waits for something else.
func Release(ctx context.Context) {
	if v := visitOf(ctx); v != nil {
		v.release()
	}
}

func (v *visit) release() {
	if leave := v.turn.Swap(nil); leave != nil {
		(*leave)()
	}
}
