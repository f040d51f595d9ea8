package keeper

import (
	"context"
	"fmt"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Consumer lets a module register and manage its own queries, and no others. A method
// that returns an error has written nothing.
type Consumer struct {
	keeper *Keeper
	name   string
}

// Consumer claims a name for a module, whose queries then call back handler. Call it
// while wiring the app: it panics if the name is empty or taken. Queries store the
// name, so it must stay the same from one release to the next.
func (k *Keeper) Consumer(name string, handler types.Handler) Consumer {
	if name == "" || handler == nil || k.handlers[name] != nil {
		panic(fmt.Errorf("vstreamicq: consumer %q needs a handler, and a name that is not empty or taken", name))
	}
	k.handlers[name] = handler
	return Consumer{keeper: k, name: name}
}

// Register opens a query and returns its ID. The owner pays the deposit and the budget
// for fees, so the caller must have its consent. With a nil owner nothing is paid: use
// that only where users cannot cause the call. It may be called from a callback.
//
// Outside a callback, a request with a timeout costs its callback gas limit, which pays
// for [types.Handler.OnTimeout] in advance. So does each retry.
func (c Consumer) Register(ctx context.Context, owner sdk.AccAddress, request types.Request, budget sdk.Coins) (id uint64, err error) {
	err = atomically(ctx, func(ctx sdk.Context) error {
		id, err = c.keeper.register(ctx, c.name, owner, request, budget)
		return err
	})
	return id, err
}

// Query returns one of the module's queries, or [types.ErrQueryNotFound]. Inside that
// query's callback, use the argument instead: the stored cursor moves with the message.
func (c Consumer) Query(ctx context.Context, id uint64) (types.StreamQuery, error) {
	q, err := c.keeper.query(ctx, id)
	if err == nil && q.Consumer != c.name {
		return types.StreamQuery{}, types.ErrQueryNotFound.Wrapf("query %d does not belong to %s", id, c.name)
	}
	return q, err
}

// Cancel closes a query without a callback, and refunds its owner. Inside that query's
// own callback, it takes effect when the callback succeeds.
func (c Consumer) Cancel(ctx context.Context, id uint64) error {
	running, err := c.keeper.runningCallback(ctx)
	if err != nil {
		return err
	}
	if running == id {
		// Only mark it: the delivery that is under way closes it, and refunds once.
		q, err := c.Query(ctx, id)
		if err != nil {
			return err
		}
		q.Status = types.StatusCanceled
		return c.keeper.queries.Set(ctx, id, q)
	}
	return c.change(ctx, id, func(ctx sdk.Context, q types.StreamQuery) error {
		return c.keeper.close(ctx, q, q, types.StatusCanceled)
	})
}

// Retry opens a stalled query again, with a higher callback gas limit unless that is 0.
func (c Consumer) Retry(ctx context.Context, id, gasLimit uint64) error {
	return c.change(ctx, id, func(ctx sdk.Context, q types.StreamQuery) error {
		return c.keeper.retry(ctx, q, gasLimit)
	})
}

func (c Consumer) change(ctx context.Context, id uint64, apply func(sdk.Context, types.StreamQuery) error) error {
	return atomically(ctx, func(ctx sdk.Context) error {
		if _, err := c.Query(ctx, id); err != nil {
			return err
		}
		q, err := c.keeper.changeable(ctx, id)
		if err != nil {
			return err
		}
		return apply(ctx, q)
	})
}
