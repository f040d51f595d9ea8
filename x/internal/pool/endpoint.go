package pool

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

// A source that takes longer than [grace] counts as slow for so many times as long, up to a limit.
const (
	slowFactor  = 30
	longestSlow = 5 * time.Minute
)

// Source is what a pool needs of its members. Their methods are safe for concurrent use
// and bounded in time.
type Source interface {
	// Name identifies the source in messages, without any key.
	Name() string
	// ChainID returns the chain that the source claims to be on.
	ChainID(ctx context.Context) (string, error)
	// Height returns the newest height that the source claims to have.
	Height(ctx context.Context) (int64, error)
	// Close releases the source's connections.
	Close()
}

// Endpoint is a source together with what the pool has learned of it.
type Endpoint[S Source] struct {
	Source S

	mu    sync.Mutex
	known record
	rests backoff.BackOff
}

// record is what is known of a source at one moment.
type record struct {
	admitted  bool // it named the right chain
	lie       *Lie
	failure   error // of the last call, if that failed
	downSince time.Time
	restEnds  time.Time
	slowEnds  time.Time
	height    int64
}

func (r record) healthy() bool { return r.admitted && r.failure == nil && r.lie == nil }
func (r record) resting() bool { return r.failure != nil && time.Now().Before(r.restEnds) }
func (r record) slow() bool    { return time.Now().Before(r.slowEnds) }

// rank puts working sources first, and then those that claim the greatest height. A slow
// one must be two blocks ahead to come first, since any may be one ahead for a moment.
func (r record) rank() float64 {
	switch {
	case !r.healthy():
		return math.Inf(-1)
	case r.slow():
		return float64(r.height) - 1.5
	}
	return float64(r.height)
}

func (e *Endpoint[S]) state() record {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.known
}

// update changes the record, and returns it as it was.
func (e *Endpoint[S]) update(change func(*record)) (before record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before = e.known
	change(&e.known)
	return before
}

// Name returns the source's.
func (e *Endpoint[S]) Name() string { return e.Source.Name() }

// Height returns the height that the source last claimed.
func (e *Endpoint[S]) Height() int64 { return e.state().height }

// SetHeight records the source's claim. It may fall, as behind a load balancer.
func (e *Endpoint[S]) SetHeight(height int64) { e.update(func(r *record) { r.height = height }) }

// Took records how long the source kept a read waiting. Unlike a failure, that is not
// forgiven at the next answer: a node may report its height at once and hang on state.
func (e *Endpoint[S]) Took(wait time.Duration) {
	if wait >= grace {
		e.update(func(r *record) { r.slowEnds = time.Now().Add(min(slowFactor*wait, longestSlow)) })
	}
}

// Banned reports whether the source has lied.
func (e *Endpoint[S]) Banned() bool { return e.state().lie != nil }

// Healthy reports whether the source is honest so far, and answered the last call.
func (e *Endpoint[S]) Healthy() bool { return e.state().healthy() }

// prompt reports whether a source works and has kept nobody waiting lately.
func (e *Endpoint[S]) prompt() bool { return e.Healthy() && !e.state().slow() }

// answered records that the source works, and returns the failure that this ends, if any.
func (e *Endpoint[S]) answered() error {
	return e.update(func(r *record) {
		r.failure = nil
		e.rests.Reset()
	}).failure
}

// failed rests the source for longer each time, and reports whether it worked until now.
func (e *Endpoint[S]) failed(err error) (first bool) {
	return e.update(func(r *record) {
		if !r.resting() { // calls that fail together count once
			r.restEnds = time.Now().Add(e.rests.NextBackOff())
		}
		if r.failure == nil || transport.MeaningOf(r.failure) == transport.Busy {
			r.downSince = time.Now()
		}
		r.failure = err
	}).failure == nil
}

// ban records the source's first lie, and reports whether this is it.
func (e *Endpoint[S]) ban(lie *Lie) (first bool) {
	return e.update(func(r *record) {
		r.lie = cmp.Or(r.lie, &Lie{Source: e.Name(), Reason: lie.Reason, Evidence: lie.Evidence})
	}).lie == nil
}

// Usable returns those of the endpoints that are worth asking, the best first. Resting
// ones are left out, unless all are.
func Usable[S Source](endpoints []*Endpoint[S]) []*Endpoint[S] {
	states := map[*Endpoint[S]]record{}
	var honest, awake []*Endpoint[S]
	for _, e := range endpoints {
		if states[e] = e.state(); states[e].lie != nil {
			continue
		}
		if honest = append(honest, e); !states[e].resting() {
			awake = append(awake, e)
		}
	}
	if len(awake) == 0 {
		awake = honest
	}
	slices.SortStableFunc(awake, func(a, b *Endpoint[S]) int { return cmp.Compare(states[b].rank(), states[a].rank()) })
	return awake
}
