// Package pool chooses which source to ask, for readers, the server, publishers and the
// relayer. It admits only those of one chain, rests those that fail, never again uses one
// that lied, and decides when what they all lack is a gap.
package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

// grace is how long [Pool.Each] waits for the other sources once one has answered.
const grace = time.Second

// Op is work on one source. Its error wraps [ErrMissing] for what the source does not
// have, is a [*Lie] for what no honest source sends, or is marked by [Fatal] if it is no
// fault of the source's. Any other is a failure of the source.
type Op[S Source] func(ctx context.Context, e *Endpoint[S]) error

// Options configure a pool.
type Options struct {
	ChainID string // if empty, the first source to answer names the chain
	Logger  *slog.Logger
	OnLie   func(*Lie) // hears once of each liar; may be nil
}

// Pool is a set of sources, and the background work on them.
type Pool[S Source] struct {
	sources, witnesses []*Endpoint[S]
	logger             *slog.Logger
	onLie              func(*Lie)

	ctx    context.Context // ends at Close
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup

	mu      sync.Mutex
	chainID string
}

// New returns a pool. Witnesses are sources that are asked only by name.
func New[S Source](opts Options, sources, witnesses []S) *Pool[S] {
	endpoints := func(sources []S) (endpoints []*Endpoint[S]) {
		for _, s := range sources {
			endpoints = append(endpoints, &Endpoint[S]{Source: s, rests: retry.Delays(500*time.Millisecond, 30*time.Second)})
		}
		return endpoints
	}
	p := &Pool[S]{
		sources: endpoints(sources), witnesses: endpoints(witnesses),
		chainID: opts.ChainID, logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), onLie: opts.OnLie,
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	return p
}

// ChainID returns the chain that the sources must be on, or "" while that is unknown.
func (p *Pool[S]) ChainID() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.chainID
}

// Sources returns the endpoints that serve data, as they were configured.
func (p *Pool[S]) Sources() []*Endpoint[S] { return slices.Clone(p.sources) }

// Witnesses returns the endpoints that serve only headers.
func (p *Pool[S]) Witnesses() []*Endpoint[S] { return p.witnesses }

// Bind returns a context that also ends when the pool closes.
func (p *Pool[S]) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if p.ctx.Err() != nil {
		cancel(ErrClosed)
	}
	stop := context.AfterFunc(p.ctx, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(context.Canceled) }
}

// Go runs a task that Close cancels and waits for. It reports false if the pool is closed.
func (p *Pool[S]) Go(task func(ctx context.Context)) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.tasks.Go(func() { task(p.ctx) })
	return true
}

// Close ends all tasks and closes the sources.
func (p *Pool[S]) Close() {
	p.mu.Lock()
	p.cancel(ErrClosed)
	p.mu.Unlock()
	p.tasks.Wait()
	for _, e := range slices.Concat(p.sources, p.witnesses) {
		e.Source.Close()
	}
}

// Do tries op on each usable source in turn, until it succeeds. Otherwise it returns
// a fatal error, an [*Unavailable], or a [*Lie] if no honest source is left.
func (p *Pool[S]) Do(ctx context.Context, op Op[S]) error { return p.Among(ctx, p.sources, nil, op) }

// Among is Do on some of the sources. The preferred one, if it is not nil, has a first
// try before all take their turns.
func (p *Pool[S]) Among(ctx context.Context, sources []*Endpoint[S], preferred *Endpoint[S], op Op[S]) error {
	order := Usable(sources)
	if preferred != nil {
		order = slices.Insert(order, 0, preferred)
	}
	outcomes := map[*Endpoint[S]]error{}
	for _, e := range order {
		if e.Banned() {
			continue
		}
		// A source that works but is behind is worth waiting for. One that may hang is not.
		if len(outcomes) > 0 && e != preferred && !e.Healthy() && slices.ContainsFunc(sources, (*Endpoint[S]).Healthy) {
			p.Go(func(ctx context.Context) { _ = p.Try(ctx, e, Ping) })
			continue
		}
		asked := time.Now()
		err := p.Try(ctx, e, op)
		if err == nil || cause(err) != nil {
			return cause(err)
		}
		if outcomes[e] = err; !errors.Is(err, ErrMissing) {
			e.Took(time.Since(asked))
		}
	}
	return exhausted(sources, outcomes)
}

// Ping is the [Op] that only learns a source's height.
func Ping[S Source](ctx context.Context, e *Endpoint[S]) error {
	height, err := e.Source.Height(ctx)
	if err == nil {
		e.SetHeight(height)
	}
	return err
}

// Each runs op on all the usable endpoints side by side. It returns nil once one has
// succeeded and the prompt ones have finished or had their grace; the rest go on in the
// background. If none succeeds it fails as Do does.
func (p *Pool[S]) Each(ctx context.Context, endpoints []*Endpoint[S], op Op[S]) error {
	return p.each(ctx, endpoints, op, nil)
}

// InPassing is Each for a question that needs no answer: the grace starts at once, and
// only a fatal error is returned.
func (p *Pool[S]) InPassing(ctx context.Context, endpoints []*Endpoint[S], op Op[S]) error {
	return p.each(ctx, endpoints, op, time.After(grace))
}

func (p *Pool[S]) each(ctx context.Context, endpoints []*Endpoint[S], op Op[S], graceEnds <-chan time.Time) error {
	type outcome struct {
		endpoint *Endpoint[S]
		err      error
	}
	usable := Usable(endpoints)
	done := make(chan outcome, len(usable))
	awaited := map[*Endpoint[S]]bool{}
	firstContact := !slices.ContainsFunc(slices.Concat(p.sources, p.witnesses), (*Endpoint[S]).Healthy)
	for _, e := range usable {
		if firstContact || e.prompt() {
			awaited[e] = true
		}
		if !p.Go(func(ctx context.Context) { done <- outcome{e, p.Try(ctx, e, op)} }) {
			return ErrClosed
		}
	}

	outcomes := map[*Endpoint[S]]error{}
	for i := 0; graceEnds == nil || len(awaited) > 0; i++ {
		if i == len(usable) {
			return exhausted(endpoints, outcomes)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-graceEnds:
			for e := range awaited { // so that one which hangs holds up only this round
				e.Took(grace)
			}
			return nil
		case o := <-done:
			if fatal := cause(o.err); fatal != nil {
				return fatal
			}
			if outcomes[o.endpoint] = o.err; o.err == nil && graceEnds == nil {
				graceEnds = time.After(grace)
			}
			delete(awaited, o.endpoint)
		}
	}
	return nil
}

// Try runs op on one endpoint, first checking its chain, and records how that went.
func (p *Pool[S]) Try(ctx context.Context, e *Endpoint[S], op Op[S]) error {
	err := p.admit(ctx, e)
	if err == nil {
		err = op(ctx, e)
	}
	switch lie, lied := errors.AsType[*Lie](err); {
	case cause(err) != nil:
	case lied:
		if e.ban(lie) && p.onLie != nil {
			p.onLie(e.state().lie)
		}
	case err != nil && ctx.Err() != nil:
		return Fatal(context.Cause(ctx))
	case err == nil || errors.Is(err, ErrMissing):
		if failure := e.answered(); failure != nil && !logged(failure) {
			p.logger.Info("a source works again", "source", e.Name())
		}
	case e.failed(err) && !logged(err):
		p.logger.Warn("a source failed, and will be tried again", "source", e.Name(), "error", err)
	}
	return err
}

// logged reports whether the transport has already told of a failure.
func logged(err error) bool {
	meaning := transport.MeaningOf(err)
	return meaning == transport.Busy || meaning == transport.Refused
}

func (p *Pool[S]) admit(ctx context.Context, e *Endpoint[S]) error {
	if e.state().admitted {
		return nil
	}
	chainID, err := e.Source.ChainID(ctx)
	if err != nil {
		return err
	}
	if chainID == "" {
		return errors.New("it names no chain")
	}
	p.mu.Lock()
	p.chainID = cmp.Or(p.chainID, chainID)
	want := p.chainID
	p.mu.Unlock()
	if chainID != want {
		return &Lie{Reason: fmt.Sprintf("it serves the chain %.60q, not %q", chainID, want)}
	}
	e.update(func(r *record) { r.admitted = true })
	return nil
}
