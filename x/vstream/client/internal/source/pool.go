package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/vstream-zone/vstream/x/internal/retry"
)

// grace is how long [Pool.Each] waits for the other sources once one has answered.
const grace = time.Second

// Op is work on one source. The pool sorts its error as [Source] describes; one
// wrapped by [Fatal] is no fault of the source, and ends the attempt.
type Op func(ctx context.Context, e *Endpoint) error

// Fatal marks an error that asking another source cannot cure.
func Fatal(err error) error { return backoff.Permanent(err) }

// Pool chooses among sources. It rests those that fail, and never again uses one that lied.
type Pool struct {
	endpoints []*Endpoint
	logger    *slog.Logger
	onLie     func(*Lie)

	ctx    context.Context // ends at Close
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup

	mu      sync.Mutex
	chainID string
}

// ErrClosed is the cause of everything that [Pool.Close] interrupts.
var ErrClosed = errors.New("the client is closed")

// NewPool returns a pool for a chain. With no chain ID, the first source to answer
// names the chain. onLie hears once of each liar.
func NewPool(chainID string, sources, witnesses []Source, logger *slog.Logger, onLie func(*Lie)) *Pool {
	p := &Pool{chainID: chainID, logger: logger, onLie: onLie}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	for i, s := range slices.Concat(sources, witnesses) {
		p.endpoints = append(p.endpoints, &Endpoint{Source: s, Witness: i >= len(sources), rests: retry.Delays(500*time.Millisecond, 30*time.Second)})
	}
	return p
}

// ChainID returns the chain that the sources must be on.
func (p *Pool) ChainID() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.chainID
}

// Bind returns a context that also ends when the pool closes.
func (p *Pool) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if p.ctx.Err() != nil {
		cancel(ErrClosed)
	}
	stop := context.AfterFunc(p.ctx, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(context.Canceled) }
}

// Go runs a task that Close cancels and waits for. It reports false if the pool is closed.
func (p *Pool) Go(task func(ctx context.Context)) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.tasks.Go(func() { task(p.ctx) })
	return true
}

// Close ends all tasks and closes the sources.
func (p *Pool) Close() {
	p.mu.Lock()
	p.cancel(ErrClosed)
	p.mu.Unlock()
	p.tasks.Wait()
	for _, e := range p.endpoints {
		e.Close()
	}
}

// Sources returns the endpoints that serve data, as they were configured.
func (p *Pool) Sources() []*Endpoint {
	return slices.DeleteFunc(slices.Clone(p.endpoints), func(e *Endpoint) bool { return e.Witness })
}

// Witnesses returns the endpoints that serve only headers.
func (p *Pool) Witnesses() []*Endpoint { return p.endpoints[len(p.Sources()):] }

// Usable returns those of the endpoints that are worth asking: working ones first,
// then by the height that they claim. A slow one must be two blocks ahead to come
// first, since any may be one ahead for a moment. Resting ones are left out, unless all are.
func Usable(endpoints []*Endpoint) []*Endpoint {
	var states []endpointState
	allResting := true
	for _, e := range endpoints {
		if state := e.state(); state.lie == nil {
			states = append(states, state)
			allResting = allResting && state.resting
		}
	}
	rank := func(s endpointState) float64 {
		switch {
		case !s.healthy:
			return math.Inf(-1)
		case s.slow:
			return float64(s.height) - 1.5
		}
		return float64(s.height)
	}
	slices.SortStableFunc(states, func(a, b endpointState) int { return cmp.Compare(rank(b), rank(a)) })
	var usable []*Endpoint
	for _, state := range states {
		if allResting || !state.resting {
			usable = append(usable, state.Endpoint)
		}
	}
	return usable
}

// Do tries op on each usable source in turn, until it succeeds. Otherwise it returns
// a fatal error, an [*Unavailable], or a [*Lie] if no honest source is left.
func (p *Pool) Do(ctx context.Context, op Op) error {
	sources := p.Sources()
	outcomes := map[*Endpoint]error{}
	for _, e := range Usable(sources) {
		// A source that works but is behind is worth waiting for. One that may hang is not.
		if len(outcomes) > 0 && !e.Healthy() && slices.ContainsFunc(sources, (*Endpoint).Healthy) {
			p.Go(func(ctx context.Context) { _ = p.Try(ctx, e, Ping) })
			continue
		}
		asked := time.Now()
		err := p.Try(ctx, e, op)
		if fatal, ok := errors.AsType[*backoff.PermanentError](err); ok {
			return fatal.Err
		} else if err == nil {
			return nil
		} else if !errors.Is(err, ErrMissing) {
			e.Took(time.Since(asked))
		}
		outcomes[e] = err
	}
	return exhausted(sources, outcomes)
}

// Ping is the [Op] that only learns a source's height.
func Ping(ctx context.Context, e *Endpoint) error {
	report, err := e.Heads(ctx, nil)
	if err == nil {
		e.SetHeight(report.Height)
	}
	return err
}

// Each runs op on all the usable endpoints side by side. It returns nil once one has
// succeeded and the working ones have finished or had their grace; the rest go on
// in the background. If none succeeds it fails as Do does.
func (p *Pool) Each(ctx context.Context, endpoints []*Endpoint, op Op) error {
	type outcome struct {
		endpoint *Endpoint
		err      error
	}
	usable := Usable(endpoints)
	done := make(chan outcome, len(usable))
	awaited := map[*Endpoint]bool{}
	firstContact := !slices.ContainsFunc(p.endpoints, (*Endpoint).Healthy)
	for _, e := range usable {
		if firstContact || e.Healthy() {
			awaited[e] = true
		}
		if !p.Go(func(ctx context.Context) { done <- outcome{e, p.Try(ctx, e, op)} }) {
			return ErrClosed
		}
	}

	outcomes := map[*Endpoint]error{}
	var graceEnds <-chan time.Time
	for range usable {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-graceEnds:
			return nil
		case o := <-done:
			if fatal, ok := errors.AsType[*backoff.PermanentError](o.err); ok {
				return fatal.Err
			}
			if outcomes[o.endpoint] = o.err; o.err == nil && graceEnds == nil {
				graceEnds = time.After(grace)
			}
			if delete(awaited, o.endpoint); graceEnds != nil && len(awaited) == 0 {
				return nil
			}
		}
	}
	return exhausted(endpoints, outcomes)
}

// Try runs op on one endpoint, first checking its chain, and records how that went.
func (p *Pool) Try(ctx context.Context, e *Endpoint, op Op) error {
	err := p.admit(ctx, e)
	if err == nil {
		err = op(ctx, e)
	}
	_, fatal := errors.AsType[*backoff.PermanentError](err)
	lie, lied := errors.AsType[*Lie](err)
	switch {
	case fatal:
	case lied:
		if e.ban(lie) {
			p.onLie(e.state().lie)
		}
	case err != nil && ctx.Err() != nil:
		return Fatal(context.Cause(ctx))
	case err == nil || errors.Is(err, ErrMissing):
		if e.answered() {
			p.logger.Info("a source works again", "source", e.Name())
		}
	case e.failed(err):
		p.logger.Warn("a source failed, and will be tried again", "source", e.Name(), "error", err)
	}
	return err
}

func (p *Pool) admit(ctx context.Context, e *Endpoint) error {
	if e.state().admitted {
		return nil
	}
	chainID, err := e.ChainID(ctx)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.chainID = cmp.Or(p.chainID, chainID)
	want := p.chainID
	p.mu.Unlock()
	if chainID != want {
		return &Lie{Reason: fmt.Sprintf("it serves the chain %.60q, not %q", chainID, want)}
	}
	e.admit()
	return nil
}

// exhausted explains why none of the endpoints gave an answer.
func exhausted(endpoints []*Endpoint, outcomes map[*Endpoint]error) error {
	var unavailable Unavailable
	var lies []error
	for _, e := range endpoints {
		state, reason := e.state(), outcomes[e]
		switch {
		case state.lie != nil:
			lies = append(lies, state.lie)
			reason = errors.New("not used, since " + state.lie.Reason)
		case errors.Is(reason, ErrMissing):
			unavailable.Missing++
		default:
			reason = cmp.Or(reason, state.failure, errors.New("it has not answered yet"))
			unavailable.Failed++
			if unavailable.Hope = max(unavailable.Hope, hopeForStranger); state.admitted {
				unavailable.Hope = hopeForRestart
			}
		}
		unavailable.Reasons = append(unavailable.Reasons, e.Name()+": "+reason.Error())
	}
	if len(lies) > 0 && len(lies) == len(endpoints) {
		return lies[0]
	}
	return &unavailable
}
