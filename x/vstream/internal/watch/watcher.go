// Package watch tells followers when to read again. It listens to every source's
// events and also polls, since events get lost. Nothing that it hears is trusted: a
// false report costs a wasted read, and a withheld one is made up for by an audit.
package watch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// auditPolls is how many polls pass between reads that nothing announced. They
// catch sources that hide a change, and keep the light client's trust fresh.
const auditPolls = 60

// Watcher serves all of a client's followers with one subscription for each source
// and one poll. It is idle while there are none.
type Watcher struct {
	pool     *source.Pool
	interval time.Duration
	lag      int64

	mu      sync.Mutex
	waiters map[string][]*Waiter // by stream
	count   int
	ids     []string                       // of the waiters, in order; nil while that is to be worked out
	polled  map[*source.Endpoint]time.Time // when each source's watch last did the work of a poll
	stop    context.CancelFunc
}

// New returns a watcher for readers whose state is lag blocks behind the newest header.
func New(pool *source.Pool, interval time.Duration, lag int64) *Watcher {
	return &Watcher{pool: pool, interval: interval, lag: lag, waiters: map[string][]*Waiter{}, polled: map[*source.Endpoint]time.Time{}}
}

// Watch starts listening for a stream. Call it before the first read, and close the result.
func (w *Watcher) Watch(id string) *Waiter {
	waiter := &Waiter{watcher: w, id: id, signal: make(chan struct{}, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters[id], w.ids = append(w.waiters[id], waiter), nil
	if w.count++; w.count == 1 {
		var ctx context.Context
		ctx, w.stop = w.pool.Bind(context.Background())
		w.pool.Go(func(context.Context) { w.poll(ctx) })
		for _, e := range w.pool.Sources() {
			watch := func(ctx context.Context, each func(source.Report)) error { return e.Source.Watch(ctx, w.streams, each) }
			w.pool.Go(func(context.Context) {
				listen(ctx, e, watch, func(report source.Report) { w.hear(e, report, w.streams()) })
			})
		}
	}
	return waiter
}

// Ask fetches a source's report on some streams, and passes it on to their waiters.
func (w *Watcher) Ask(ctx context.Context, e *source.Endpoint, ids []string) (source.Report, error) {
	report, err := e.Source.Heads(ctx, ids)
	if err == nil {
		w.hear(e, report, ids)
	}
	return report, err
}

func (w *Watcher) hear(e *source.Endpoint, report source.Report, ids []string) {
	e.SetHeight(report.Height)
	w.mu.Lock()
	defer w.mu.Unlock()
	if report.Polled {
		w.polled[e] = time.Now()
	}
	for _, id := range ids {
		change := report.Changes[id]
		change.Height = min(change.Height, report.Height) // an imported cell's is an earlier chain's
		for _, waiter := range w.waiters[id] {
			waiter.hear(report.Height-w.lag, change)
		}
	}
}

// poll asks the sources in turn, so that one which is stale cannot hide news for long.
func (w *Watcher) poll(ctx context.Context) {
	var busy sync.Map // the sources with a poll in flight: one that hangs delays no other
	for turn := 1; retry.Sleep(ctx, w.interval) == nil; turn++ {
		if turn%auditPolls == 0 {
			w.wake()
		}
		sources := w.pool.Sources()
		usable := pool.Usable(sources)
		sources = slices.DeleteFunc(sources, func(e *source.Endpoint) bool {
			_, inFlight := busy.Load(e)
			return inFlight || !slices.Contains(usable, e) || w.justPolled(e)
		})
		if len(usable) == 0 {
			w.wake() // the followers' reads will say that only liars are left
		}
		if len(sources) == 0 {
			continue
		}
		e := sources[turn%len(sources)]
		busy.Store(e, true)
		w.pool.Go(func(context.Context) {
			defer busy.Delete(e)
			_ = w.pool.Try(ctx, e, func(ctx context.Context, e *source.Endpoint) error { // the pool records failures
				_, err := w.Ask(source.Unhurried(ctx), e, w.streams())
				return err
			})
		})
	}
}

func (w *Watcher) justPolled(e *source.Endpoint) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return e.Healthy() && time.Since(w.polled[e]) < w.interval
}

// streams returns the IDs being watched, which callers must not change.
func (w *Watcher) streams() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ids == nil {
		w.ids = slices.Sorted(maps.Keys(w.waiters))
	}
	return w.ids
}

// wake makes every follower read, whether or not anything was announced.
func (w *Watcher) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiters := range w.waiters {
		for _, waiter := range waiters {
			waiter.audit = true
			waiter.nudge()
		}
	}
}

// listen keeps a subscription open while the source works. Its failures are not held
// against the source, since many serve no WebSocket.
func listen(ctx context.Context, e *source.Endpoint, watch func(context.Context, func(source.Report)) error, hear func(source.Report)) {
	delays := retry.Delays(250*time.Millisecond, time.Minute)
	for !e.Banned() {
		began, healthy := time.Now(), e.Healthy()
		if healthy {
			watchCtx, cancel := context.WithCancel(ctx)
			_ = watch(watchCtx, func(report source.Report) {
				if e.Banned() {
					cancel()
					return
				}
				hear(report)
			})
			cancel()
		}
		if !healthy || time.Since(began) > 10*time.Second {
			delays.Reset()
		}
		if retry.Sleep(ctx, delays.NextBackOff()) != nil {
			return
		}
	}
}
