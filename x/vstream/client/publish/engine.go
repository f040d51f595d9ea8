package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/internal/txnode"
)

const (
	// maxFlying is how many transactions may be undecided at once.
	maxFlying = 48
	// advanceEvery is how often to look for new blocks while there is more to send.
	advanceEvery = 100 * time.Millisecond
	// blockPatience bounds the wait for each block, while transactions are left to expire.
	blockPatience = time.Minute
)

// engine gets groups committed, for a [Stream] or a [Writer]. It is for one goroutine.
type engine struct {
	*Publisher
	options WriterOptions
	sender  *txnode.Sender
	limits  limits
	sample  sample

	queue
	intake   func() []*group // gives further groups while it runs
	arrivals []*group        // taken in, and not yet in the queue
	unread   []*track        // streams that have entries beyond their sequence, yet to be read
	flying   []*parcel
	sent     atomic.Bool // some are flying
	begun    bool        // one has been, so the height of the progress is fixed
	doubt    error       // about one that is decided

	progress Progress
	freed    int // the sizes of the finished groups
	report   func()
}

func (p *Publisher) engine(options WriterOptions) *engine {
	c := p.config
	e := &engine{Publisher: p, options: options, intake: func() []*group { return nil }, report: func() {}}
	e.sender = p.node.Sender(p.signer, txnode.Tx{
		ChainID: c.ChainID, PubKey: c.Signer.PubKey(), Memo: c.Memo, GasPrices: c.GasPrices, Fees: c.Fees, FeeGranter: c.FeeGranter,
	}, c.Signer.Sign)
	e.clear()
	return e
}

// run returns once all groups are committed. After an error it has forgotten the rest.
func (e *engine) run(ctx context.Context) (err error) {
	for err == nil && (len(e.arrivals)+len(e.flying) > 0 || !e.exhausted()) {
		if err = e.readAhead(ctx); err == nil {
			before := e.progress.Values
			err = e.node.Persist(ctx, e.config.Timeout, e.sent.Load, func(ctx context.Context) error { return e.step(ctx, before) })
		}
		if err != nil {
			err = e.giveUp(ctx, err)
		}
		e.report()
	}
	if e.doubt != nil {
		err = errors.Join(e.doubt, err)
	} else if err == nil && e.stop != nil {
		err = e.stop
	}
	if err != nil {
		e.clear()
		e.sender.Abandon()
		e.arrivals, e.flying = nil, nil
	}
	return err
}

// step does what can be done at the present height. It returns nil once more values are
// committed than before, which renews the time-out, and when run has to take over.
func (e *engine) step(ctx context.Context, before int) error {
	var advanced time.Time
	for {
		if time.Since(advanced) > advanceEvery {
			if err := e.sender.Advance(ctx); err != nil {
				return err
			}
			advanced = time.Now()
		}
		if err := e.settle(ctx); err != nil {
			return err
		}
		if err := e.takeIn(ctx); err != nil {
			return err
		}
		e.skipPublished()
		if e.progress.Values > before || len(e.unread) > 0 || len(e.flying) == 0 && e.exhausted() {
			return nil
		}
		// The next parcel is packed while a node checks the last.
		packed := make(chan *parcel, 1)
		go func() { packed <- e.pack() }()
		err := e.sender.Offer(ctx)
		next := <-packed
		if err != nil {
			return err
		}
		if slices.ContainsFunc(e.flying, func(p *parcel) bool { return p.Fate != txnode.Pending }) {
			continue
		}
		if len(e.flying) == maxFlying || len(next.groups) == 0 {
			return txnode.ErrWaiting
		}
		if err := e.prepare(ctx, next); err != nil {
			return err
		}
	}
}

// takeIn moves new groups into the queue, once their streams have been read.
func (e *engine) takeIn(ctx context.Context) error {
	if e.stop != nil {
		e.arrivals = nil
		return nil
	}
	e.arrivals = append(e.arrivals, e.intake()...)
	var fresh []*track
	seen := map[*track]bool{}
	for _, g := range e.arrivals {
		for _, each := range g.entries {
			if t := each.track; t.opened.IsZero() && !seen[t] {
				fresh, seen[t] = append(fresh, t), true
			}
		}
	}
	if err := e.open(ctx, fresh); err != nil || len(e.unread) > 0 {
		return err
	}
	for _, g := range e.arrivals {
		e.admit(g)
	}
	e.arrivals = nil
	return nil
}

// finish counts a group that is committed, or was there already.
func (e *engine) finish(g *group) {
	e.progress.Values += len(g.entries)
	e.freed += g.size()
	inOrder := e.queue.finish(g)
	e.progress.Groups, e.progress.Later = e.progress.Groups+inOrder, e.progress.Later+1-inOrder
}

// giveUp sends no more after an error, and finds out what became of the transactions that are
// under way. It returns nil if one was committed after all, so that the work can go on.
func (e *engine) giveUp(ctx context.Context, cause error) error {
	before, patience := e.progress.Values, min(e.config.Timeout, blockPatience)
	sent := slices.ContainsFunc(e.flying, (*parcel).MaySucceed)
	if sent && ctx.Err() == nil && e.sender.Expire(ctx, patience) == nil {
		// What is not settled even now is reported below.
		_ = e.node.Persist(ctx, patience, e.sent.Load, e.settle)
	}
	var expiry int64
	for _, p := range e.flying {
		if p.MaySucceed() {
			expiry = max(expiry, p.Expiry)
		}
	}
	switch {
	case expiry > 0:
		return fmt.Errorf("%w (no block after %d can include it): %w", ErrUnknownOutcome, expiry, cause)
	case e.progress.Values > before && ctx.Err() == nil:
		return nil
	case sent && !errors.Is(cause, ErrConflict):
		return fmt.Errorf("%w; what was sent can no longer be committed", cause)
	}
	return cause
}
