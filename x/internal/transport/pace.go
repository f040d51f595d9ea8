package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/vstream-zone/vstream/x/internal/retry"
)

const (
	maxInFlight = 16
	// A busy answer halves the requests in flight and doubles the time between two. Each
	// other answer shortens that time a little, and so many of them double the requests again.
	firstSpacing   = 10 * time.Millisecond
	longestSpacing = 500 * time.Millisecond
	calmAnswers    = 32
	// longestPause bounds Retry-After, since a source may name any time.
	longestPause = 5 * time.Minute
	// leastTries keeps a request that was unlucky in a long queue from giving up.
	leastTries = 3
)

// pace keeps the requests to one address within what its provider takes.
type pace struct {
	slots    *semaphore.Weighted // first come, first served
	patience time.Duration

	mu       sync.Mutex
	weight   int64 // the slots that one request takes
	spacing  time.Duration
	calm     int       // answers since the weight changed
	next     time.Time // no request starts before this
	slowedAt time.Time
	warnedAt time.Time
	// trouble is the last busy answer or time-out, until a request is served again.
	trouble      error
	troubleSince time.Time
}

func newPace(patience time.Duration) *pace {
	return &pace{slots: semaphore.NewWeighted(maxInFlight), patience: patience, weight: 1}
}

// run calls try in its turn, and again while it is answered as busy. A held request, which
// waits for news, takes no slot. warn hears of a busy source at most once a minute.
func (p *pace) run(ctx context.Context, held bool, try func() error, warn func(error)) error {
	for tries, queued := 1, time.Now(); ; tries++ {
		release, err := p.admit(ctx, held, queued)
		if err != nil {
			return err
		}
		sent := time.Now()
		err = try()
		news := p.record(err, sent)
		release()
		if news {
			warn(err)
		}
		if MeaningOf(err) != Busy || tries >= leastTries && time.Since(queued) > p.patience {
			return err
		}
	}
}

// admit waits for a request's turn. It gives up if the source asks for a pause beyond our
// patience, or if it served nobody while the request waited for that long.
func (p *pace) admit(ctx context.Context, held bool, queued time.Time) (release func(), err error) {
	p.mu.Lock()
	weight := p.weight
	p.mu.Unlock()
	if held {
		weight = 0
	} else if p.slots.Acquire(ctx, weight) != nil {
		return nil, context.Cause(ctx)
	}
	release = func() { p.slots.Release(weight) }
	for {
		wait, err := p.start(queued)
		if err == nil && wait <= 0 {
			return release, nil
		}
		if err == nil {
			err = retry.Sleep(ctx, wait)
		}
		if err != nil {
			release()
			return nil, err
		}
	}
}

// start lets a request go, or says how long it has to wait.
func (p *pace) start(queued time.Time) (wait time.Duration, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	wait = p.next.Sub(now)
	hopeless := now.Sub(queued) > p.patience && (now.Sub(p.troubleSince) > p.patience || MeaningOf(p.trouble) != Busy)
	if p.trouble != nil && (wait > p.patience || hopeless) {
		return 0, p.trouble
	}
	if wait <= 0 {
		p.next = now.Add(p.spacing)
	}
	return wait, nil
}

// record learns from a request's outcome, and reports whether a warning is due.
func (p *pace) record(err error, sent time.Time) (warn bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	e, _ := errors.AsType[*Error](err)
	if e == nil || e.Meaning != Busy && !e.timedOut && e.retryAfter <= 0 {
		if sent.After(p.slowedAt) {
			p.relax()
		}
		return false
	}
	if p.trouble == nil {
		p.troubleSince = now
	}
	if p.trouble = err; e.timedOut {
		return false
	}
	if sent.After(p.slowedAt) { // requests that were in flight together count once
		p.slowedAt, p.calm = now, 0
		p.weight, p.spacing = min(2*p.weight, maxInFlight), min(max(2*p.spacing, firstSpacing), longestSpacing)
	}
	if resume := now.Add(max(min(e.retryAfter, longestPause), p.spacing)); resume.After(p.next) {
		p.next = resume
	}
	if warn = now.Sub(p.warnedAt) > time.Minute; warn {
		p.warnedAt = now
	}
	return warn
}

func (p *pace) relax() {
	p.trouble = nil
	if p.spacing -= p.spacing / 16; p.spacing < time.Millisecond {
		p.spacing = 0
	}
	if p.calm++; p.calm >= calmAnswers {
		p.weight, p.calm = max(p.weight/2, 1), 0
	}
}

// LastBusy returns when the provider was last known to be busy, or the zero time.
func (c *Client) LastBusy() time.Time {
	c.pace.mu.Lock()
	defer c.pace.mu.Unlock()
	if MeaningOf(c.pace.trouble) == Busy {
		return time.Now()
	}
	return c.pace.slowedAt
}
