// Package listeners keeps durable listeners: named places in the archive, which move
// when a subscriber acknowledges a batch.
//
// A listener has one or more partitions, each with a checkpoint of its own. A planner reads the
// archive from a checkpoint and cuts it into steps. While a listener has subscribers on a server,
// a worker there owns a share of its partitions, and a dispatcher decides who gets which step.
// A periodic sweep moves the other partitions over blocks that hold nothing for them.
//
// A partition's epoch rises with each change of owner, update or sweep. A write of its checkpoint
// names the epoch in which it was planned, and is fenced (has no effect) in any other.
//
// A refused request is a [*listener.Error]. Any other error is the database's.
package listeners

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/webhook"
)

// The defaults of a server.
const (
	DefaultMaxListeners = 10_000
	DefaultMaxMetrics   = 100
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
	// Retention is the archive's, or 0 if it keeps everything.
	Retention time.Duration
	// MaxMetrics is how many listeners have metrics of their own. It has no default.
	MaxMetrics   int
	WebhookAllow webhook.AllowList
	Logger       *slog.Logger
}

// Engine runs the listeners of one archive on one server. It is safe for concurrent use.
type Engine struct {
	Config
	archive   *archive.Archive
	self      archive.Server
	committer *committer
	sender    *webhook.Sender
	lastBatch atomic.Uint64

	// running ends with the context of Run. writing lasts closeGrace longer, for the last checkpoints.
	running, writing  context.Context
	stop, stopWriting context.CancelFunc
	tasks             sync.WaitGroup

	mutex    sync.Mutex
	workers  map[int64]*worker // by listener
	webhooks map[int64]bool    // the listeners whose webhooks it serves
}

// New returns an engine. The caller must call [Engine.Run].
func New(a *archive.Archive, config Config) *Engine {
	config.MaxListeners = cmp.Or(config.MaxListeners, DefaultMaxListeners)
	config.Lease = cmp.Or(config.Lease, DefaultLease)
	config.Interval = cmp.Or(config.Interval, time.Second)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	if !a.Postgres() { // SQLite is for one server, so any earlier lease is its own
		config.Name = ""
	}
	e := &Engine{Config: config, archive: a, committer: &committer{archive: a}, sender: webhook.NewSender(config.WebhookAllow)}
	e.workers, e.webhooks = map[int64]*worker{}, map[int64]bool{}
	e.self = archive.Server{ID: rand.Text(), Name: config.Name, Lease: config.Lease}
	e.running, e.stop = context.WithCancel(context.Background())
	e.writing, e.stopWriting = context.WithCancel(context.Background())
	return e
}

// Run works until ctx ends, and then leaves this server's listeners to others.
func (e *Engine) Run(ctx context.Context) {
	e.tasks.Go(func() { e.keepLease(e.running) })
	e.tasks.Go(func() { e.wakeWorkers(e.running) })
	e.tasks.Go(func() { e.every(e.running, e.Interval, "sweep listeners", (&sweeper{Engine: e}).sweep) })
	// If a lease cannot be ended, here or below, it runs out by itself.
	_ = e.archive.Update(ctx, func(tx *archive.Tx) error { return tx.EndEarlierLeases(e.self) })
	<-ctx.Done()

	e.mutex.Lock()
	e.stop()
	e.mutex.Unlock()
	defer time.AfterFunc(closeGrace, e.stopWriting).Stop()
	defer e.stopWriting()
	e.tasks.Wait()
	e.sender.Close()
	_ = e.archive.Update(e.writing, func(tx *archive.Tx) error { return tx.EndLease(e.self) })
}

// every does work at an interval, and logs the first of each run of failures.
func (e *Engine) every(ctx context.Context, interval time.Duration, what string, work func(context.Context) error) {
	for failing := false; retry.Sleep(ctx, interval) == nil; {
		attempt, cancel := context.WithTimeout(ctx, databaseTimeout)
		err := work(attempt)
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			e.Logger.Warn("cannot "+what+", and will keep trying", "error", err)
		}
		failing = err != nil
	}
}

// keepLease renews this server's lease while it has subscribers. One more renewal after the
// last has left tells other servers so.
func (e *Engine) keepLease(ctx context.Context) {
	hadSubscribers := false
	e.every(ctx, e.Lease/5, "renew the lease on listeners", func(ctx context.Context) error {
		subscribers := map[int64]archive.Audience{}
		for id, w := range e.allWorkers() {
			subscribers[id] = w.shown.Load().Audience
		}
		if len(subscribers) == 0 && !hadSubscribers {
			return nil
		}
		hadSubscribers = len(subscribers) > 0
		return e.archive.Update(ctx, func(tx *archive.Tx) error { return tx.RenewLease(e.self, subscribers) })
	})
}

// wakeWorkers wakes each worker when a new block changes one of its streams. A worker that
// misses its signal catches up at the next sweep.
func (e *Engine) wakeWorkers(ctx context.Context) {
	for seen := e.archive.State().Position; ; {
		state, changed := e.archive.Watch()
		if workers := e.allWorkers(); len(workers) > 0 && state.Position > seen {
			news, _ := readChanges(ctx, e.archive, seen, state) // An error leaves it incomplete, which wakes all.
			for _, w := range workers {
				if !news.whole || w.shown.Load().namesAny(news.streams) {
					w.tell(func() {
						for _, l := range w.lanes {
							signal(l.news)
						}
					})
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

// Explain logs an error of the database, and returns it as a request's. It leaves a refusal as it is.
func (e *Engine) Explain(err error) error {
	if _, refused := errors.AsType[*listener.Error](err); err == nil || refused {
		return err
	}
	e.Logger.Warn("a listener request failed", "error", err)
	return refuse(listener.ErrUnavailable, "the archive's database is unavailable: %v", err)
}

func (e *Engine) workerOf(id int64) *worker {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.workers[id]
}

func (e *Engine) allWorkers() map[int64]*worker {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return maps.Clone(e.workers)
}

// signal wakes the reader of a channel with a buffer of one, and never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
