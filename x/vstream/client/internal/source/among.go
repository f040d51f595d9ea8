package source

import (
	"context"
	"errors"
	"slices"

	"github.com/cenkalti/backoff/v4"
)

// Among is [Pool.Do] for work that only some sources can do. The preferred one, if it is
// not nil, has a first try before all take their turns.
func (p *Pool) Among(ctx context.Context, sources []*Endpoint, preferred *Endpoint, op Op) error {
	order := Usable(sources)
	if preferred != nil {
		order = slices.Insert(order, 0, preferred)
	}
	outcomes := map[*Endpoint]error{}
	for _, e := range order {
		if e.Banned() {
			continue
		}
		err := p.Try(ctx, e, op)
		if fatal, ok := errors.AsType[*backoff.PermanentError](err); ok {
			return fatal.Err
		} else if err == nil {
			return nil
		}
		outcomes[e] = err
	}
	return exhausted(sources, outcomes)
}
