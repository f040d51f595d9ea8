package keeper

import (
	"context"
	"errors"
	"fmt"

	"cosmossdk.io/collections"
	errorsmod "cosmossdk.io/errors"
	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// noCallback is what runningCallback returns outside one. Query IDs start at 1.
const noCallback = 0

// runningCallback returns the query whose callback ctx is inside. The mark is in the store,
// since a handler may replace the values of its context, but needs the store to do any harm.
func (k *Keeper) runningCallback(ctx context.Context) (id uint64, err error) {
	id, err = k.running.Get(unmetered(ctx))
	if errors.Is(err, collections.ErrNotFound) {
		return noCallback, nil
	}
	return id, err
}

// unmetered is for the fixed work around a callback, which is not the handler's to pay.
func unmetered(ctx context.Context) sdk.Context {
	return sdk.UnwrapSDKContext(ctx).WithGasMeter(storetypes.NewInfiniteGasMeter())
}

// failure is why a callback did not succeed. Only the reason is stored, since the text
// of an error or a panic may differ from node to node.
type failure struct {
	reason string
	cause  error
}

func failureOf(err error) *failure {
	codespace, code, _ := errorsmod.ABCIInfo(err, false)
	return &failure{fmt.Sprintf("error %s/%d", codespace, code), err}
}

// callBack runs one callback with the query's gas limit, charges what it used, and keeps
// its writes only if it succeeds. The caller has made sure that ctx has that much gas.
//
// The caller goes on to save its own copy of the query, so nothing may change the stored one meanwhile.
// The exception is the mark of [Consumer.Cancel], which is reported here for the caller to act on.
func (k *Keeper) callBack(ctx sdk.Context, q types.StreamQuery, run func(sdk.Context, types.Handler) error) (canceled bool, failed *failure) {
	handler := k.handlers[q.Consumer]
	if handler == nil {
		return false, &failure{"unknown consumer", fmt.Errorf("the app wires no consumer named %q", q.Consumer)}
	}
	meter := storetypes.NewGasMeter(q.Request.CallbackGasLimit)
	branch, write := ctx.WithGasMeter(meter).CacheContext()
	free := unmetered(branch)
	failed = guard(meter, func() error {
		if err := k.running.Set(free, q.ID); err != nil {
			return err
		}
		if err := run(branch, handler); err != nil {
			return err
		}
		stored, err := k.query(free, q.ID)
		canceled = stored.Status == types.StatusCanceled
		return errors.Join(err, k.running.Remove(free))
	})
	ctx.GasMeter().ConsumeGas(meter.GasConsumedToLimit(), "vstreamicq callback")
	if failed != nil {
		return false, failed
	}
	write()
	return canceled, nil
}

// guard runs another module's code, which charges the given meter.
func guard(meter storetypes.GasMeter, run func() error) (failed *failure) {
	defer func() {
		if value := recover(); value != nil {
			failed = &failure{"panic", fmt.Errorf("panic: %v", value)}
		}
		if meter.IsPastLimit() { // even if the code recovered from that
			failed = &failure{"out of gas", fmt.Errorf("it needs more than its %d gas", meter.Limit())}
		}
	}()
	if err := run(); err != nil {
		return failureOf(err)
	}
	return nil
}

// stall marks a query whose callback for a sequence failed. Sequence 0 is the time-out.
func stall(ctx sdk.Context, q *types.StreamQuery, sequence uint64, failed *failure) {
	q.Status, q.Stall = types.StatusStalled, &types.Stall{Sequence: sequence, Reason: failed.reason}
	emit(ctx, types.EventTypeStall, *q,
		number(types.AttributeSequence, sequence),
		sdk.NewAttribute(types.AttributeReason, failed.reason),
		sdk.NewAttribute(types.AttributeError, fmt.Sprintf("%.500s", failed.cause)))
}
