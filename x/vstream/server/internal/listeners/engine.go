// Package listeners keeps durable listeners: named places in the archive, which move
// when a subscriber acknowledges a batch.
//
// A planner cuts the archive into batches, a worker delivers those of one listener while
// it has subscribers here, and a sweep moves the others over blocks with no match. Every
// write of a checkpoint is fenced by the listener's epoch.
//
// A refused request is a [*listener.Error]. Any other error is the database's.
package listeners

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// The defaults of [Config].
const (
	DefaultMaxListeners = 10_000
	DefaultLease        = 5 * time.Second
)

const (
	// databaseTimeout bounds one transaction.
	databaseTimeout = 10 * time.Second
	// closeGrace bounds the last writes of an engine that is closing.
	closeGrace = 2 * time.Second
)

// Config tunes an engine. A zero field takes its default.
type Config struct {
	// Name is the same each time a server starts, and no other running server's. With it a
	// server takes its listeners back after a crash without waiting for its old lease.
	Name         string
	MaxListeners int
	// Lease is how long a silent server keeps its listeners.
	Lease time.Duration
	// Interval is the time between sweeps, 1 s by default.
	Interval time.Duration
	Logger   *slog.Logger
}

// Engine runs the listeners of one archive on one server. It is safe for concurrent use.
type Engine struct {
	Config
	archive   *archive.Archive
	id        string // of this run
	committer *committer
	lastBatch atomic.Uint64

	// running ends with the context of Run, and writing a little later.
	running, writing  context.Context
	stop, stopWriting context.CancelFunc
	tasks             sync.WaitGroup

	mutex   sync.Mutex
	workers map[int64]*worker
}

// New returns an engine, and makes the archive's retention respect listeners. The caller
// must call [Engine.Run].
func New(a *archive.Archive, config Config) *Engine {
	config.MaxListeners = cmp.Or(config.MaxListeners, DefaultMaxListeners)
	config.Lease = cmp.Or(config.Lease, DefaultLease)
	config.Interval = cmp.Or(config.Interval, time.Second)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if !a.Postgres() { // SQLite is for one server, so any earlier lease is its own
		config.Name = ""
	}
	e := &Engine{Config: config, archive: a, id: rand.Text(), committer: newCommitter(a), workers: map[int64]*worker{}}
	e.running, e.stop = context.WithCancel(context.Background())
	e.writing, e.stopWriting = context.WithCancel(context.Background())
	a.AddHold(retentionHold)
	return e
}

// Run works until ctx ends, and then leaves this server's listeners to others.
func (e *Engine) Run(ctx context.Context) {
	e.tasks.Go(func() { e.keepLease(e.running) })
	e.tasks.Go(func() { e.wakeWorkers(e.running) })
	e.tasks.Go(func() { e.every(e.running, e.Interval, "sweep listeners", newSweeper(e).sweep) })
	_ = e.reap(ctx, "name = ? AND id <> ?", e.Name, e.id) // Otherwise the earlier run's lease runs out.
	<-ctx.Done()

	e.mutex.Lock()
	e.stop()
	e.mutex.Unlock()
	defer time.AfterFunc(closeGrace, e.stopWriting).Stop()
	defer e.stopWriting()
	e.tasks.Wait()
	_ = e.reap(e.writing, "id = ?", e.id) // Otherwise this one does.
}

// every does work at an interval, and logs the first of each run of failures.
func (e *Engine) every(ctx context.Context, interval time.Duration, what string, work func(context.Context) error) {
	for failing := false; ; {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		attempt, cancel := context.WithTimeout(ctx, databaseTimeout)
		err := work(attempt)
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			e.Logger.Warn("cannot "+what+", and will keep trying", "error", err)
		}
		failing = err != nil
	}
}

// wakeWorkers tells those workers of new blocks whose streams are in them. One that it
// misses hears at the next sweep.
func (e *Engine) wakeWorkers(ctx context.Context) {
	for seen := e.archive.State().Position; ; {
		state, changed := e.archive.Watch()
		if workers := e.allWorkers(); len(workers) > 0 && state.Position > seen {
			news, _ := readChanges(ctx, e.archive, seen, state) // After an error it is not whole.
			for _, w := range workers {
				if !news.whole || w.namesAny(news.streams) {
					signal(w.news)
				}
			}
		}
		seen = state.Position
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (e *Engine) workerOf(id int64) *worker {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.workers[id]
}

func (e *Engine) allWorkers() []*worker {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return slices.Collect(maps.Values(e.workers))
}

// signal fills a channel of one, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
