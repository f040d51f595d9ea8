package keeper

import (
	"context"
	"fmt"

	errorsmod "cosmossdk.io/errors"
	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// call is a callback that is running. It travels in the context, to notice re-entry.
type call struct {
	queryID  uint64
	consumer string
	canceled bool // perhaps in a branch that the handler then dropped
}

type callKey struct{}

func runningCall(ctx context.Context) *call {
	running, _ := ctx.Value(callKey{}).(*call)
	return running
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
func (k *Keeper) callBack(ctx sdk.Context, q types.StreamQuery, run func(sdk.Context, types.Handler) error) (canceled bool, failed *failure) {
	handler := k.handlers[q.Consumer]
	if handler == nil {
		return false, &failure{"unknown consumer", fmt.Errorf("the app wires no consumer named %q", q.Consumer)}
	}
	running := &call{queryID: q.ID, consumer: q.Consumer}
	meter := storetypes.NewGasMeter(q.Request.CallbackGasLimit)
	branch, write := ctx.WithGasMeter(meter).WithValue(callKey{}, running).CacheContext()
	failed = guard(meter, func() error {
		if err := run(branch, handler); err != nil || !running.canceled {
			return err
		}
		stored, err := k.query(branch, q.ID)
		canceled = stored.Status == types.StatusCanceled
		return err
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
