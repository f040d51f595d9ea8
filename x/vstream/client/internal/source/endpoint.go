package source

import (
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A source that takes longer than [grace] counts as slow for so many times as long, up to a limit.
const (
	slowFactor  = 30
	longestSlow = 5 * time.Minute
)

// Endpoint is a source together with what the pool has learned of it.
type Endpoint struct {
	Source
	Witness bool // asked only for headers

	mu       sync.Mutex
	admitted bool // it named the right chain
	lie      *Lie
	failure  error // of the last call, if that failed
	restEnds time.Time
	slowEnds time.Time
	rests    backoff.BackOff
	height   int64
}

// Height returns the height that the source last claimed.
func (e *Endpoint) Height() int64 { return e.state().height }

// SetHeight records the source's claim. It may fall, as behind a load balancer.
func (e *Endpoint) SetHeight(height int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.height = height
}

// Took records how long the source kept a read waiting. Unlike a failure, that is not
// forgiven at the next answer: a node may report its height at once and hang on state.
func (e *Endpoint) Took(wait time.Duration) {
	if wait < grace {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.slowEnds = time.Now().Add(min(slowFactor*wait, longestSlow))
}

// Banned reports whether the source has lied.
func (e *Endpoint) Banned() bool { return e.state().lie != nil }

// Healthy reports whether the source is honest so far, and answered the last call.
func (e *Endpoint) Healthy() bool { return e.state().healthy }

type endpointState struct {
	*Endpoint
	admitted bool
	healthy  bool
	resting  bool
	slow     bool
	lie      *Lie
	failure  error
	height   int64
}

func (e *Endpoint) state() endpointState {
	e.mu.Lock()
	defer e.mu.Unlock()
	return endpointState{
		Endpoint: e,
		admitted: e.admitted,
		healthy:  e.admitted && e.failure == nil && e.lie == nil,
		resting:  e.failure != nil && time.Now().Before(e.restEnds),
		slow:     time.Now().Before(e.slowEnds),
		lie:      e.lie,
		failure:  e.failure,
		height:   e.height,
	}
}

func (e *Endpoint) admit() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.admitted = true
}

// answered records that the source works, and reports whether that is news.
func (e *Endpoint) answered() (recovered bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	recovered = e.failure != nil
	e.failure = nil
	e.rests.Reset()
	return recovered
}

// failed rests the source for longer each time, and reports whether it worked until now.
func (e *Endpoint) failed(err error) (first bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	first = e.failure == nil
	if now := time.Now(); first || now.After(e.restEnds) { // calls that fail together count once
		e.restEnds = now.Add(e.rests.NextBackOff())
	}
	e.failure = err
	return first
}

// ban records the source's first lie, and reports whether this is it.
func (e *Endpoint) ban(lie *Lie) (first bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.lie != nil {
		return false
	}
	e.lie = &Lie{Source: e.Name(), Reason: lie.Reason, Evidence: lie.Evidence}
	return true
}
