package keeper

import (
	"context"
	"errors"

	"cosmossdk.io/collections"
	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	// prunesPerBlock bounds the closed queries and anchors that one block deletes.
	prunesPerBlock = 200
	// refundGas bounds the closing of a query that timed out. Its owner chose the
	// budget's tokens, and with them any hooks that run when they move.
	refundGas = 1_000_000
)

// prepayTimeout charges for the callback that EndBlock may run, where no one pays. A
// callback's own limit has no room for that, or a query could never renew itself.
func (k *Keeper) prepayTimeout(ctx sdk.Context, q types.StreamQuery) error {
	running, err := k.runningCallback(ctx)
	if running == noCallback && (q.Request.TimeoutHeight != 0 || q.Deadline != nil) {
		ctx.GasMeter().ConsumeGas(q.Request.CallbackGasLimit, "vstreamicq time-out")
	}
	return err
}

// EndBlock times out queries and forgets old ones, a bounded number of each. A query
// that has to wait for a later block already refuses answers.
func (k *Keeper) EndBlock(goCtx context.Context) error {
	ctx := unmetered(goCtx)
	params, err := k.params.Get(ctx)
	if errors.Is(err, collections.ErrNotFound) {
		return nil // The genesis left the module out, so nothing can be registered.
	} else if err != nil {
		return err
	}
	// Each queue has its own share, so a flood of one kind cannot hold up the other.
	limit := int(params.MaxTimeoutsPerBlock)
	if err := k.expire(ctx, k.byHeight, ctx.BlockHeight(), limit); err != nil {
		return err
	}
	if err := k.expire(ctx, k.byTime, ctx.BlockTime().UnixNano(), limit); err != nil {
		return err
	}
	return k.prune(ctx, ctx.BlockTime().Add(-seconds(params.RetentionSeconds)).UnixNano())
}

type queue = collections.KeySet[collections.Pair[int64, uint64]]

// due returns the first queries of a queue whose key is at most through.
func due(ctx sdk.Context, from queue, through int64, limit int) (ids []uint64, err error) {
	err = from.Walk(ctx, collections.NewPrefixUntilPairRange[int64, uint64](through), func(key collections.Pair[int64, uint64]) (bool, error) {
		ids = append(ids, key.K2())
		return len(ids) >= limit, nil
	})
	return ids, err
}

func (k *Keeper) expire(ctx sdk.Context, from queue, through int64, limit int) error {
	ids, err := due(ctx, from, through, limit)
	if err != nil {
		return err
	}
	for _, id := range ids {
		before, err := k.query(ctx, id)
		if err != nil {
			return err
		}
		if !before.Pending() {
			continue // An earlier callback canceled it.
		}
		if failed := k.timeOut(ctx, before); failed != nil {
			q := before
			stall(ctx, &q, 0, failed)
			if err := k.save(ctx, before, q); err != nil {
				return err
			}
		}
	}
	return nil
}

// timeOut calls back and closes a query, or does neither.
func (k *Keeper) timeOut(ctx sdk.Context, q types.StreamQuery) (failed *failure) {
	branch, write := ctx.CacheContext()
	if q.Consumer != "" {
		_, failed = k.callBack(branch, q, func(ctx sdk.Context, handler types.Handler) error { return handler.OnTimeout(ctx, q) })
	}
	if failed == nil {
		// The refund runs the chain's send restrictions, which must not halt it either.
		meter := storetypes.NewGasMeter(refundGas)
		failed = guard(meter, func() error { return k.close(branch.WithGasMeter(meter), q, q, types.StatusTimedOut) })
	}
	if failed == nil {
		write()
	}
	return failed
}

// prune deletes queries that closed at or before a time, each after its anchors.
func (k *Keeper) prune(ctx sdk.Context, through int64) error {
	ids, err := due(ctx, k.closed, through, prunesPerBlock)
	if err != nil {
		return err
	}
	left := prunesPerBlock
	for _, id := range ids {
		anchors, err := k.nearestAnchors(ctx, id, left)
		if err != nil {
			return err
		}
		for _, anchor := range anchors {
			if err := k.anchors.Remove(ctx, collections.Join(id, anchor.Sequence)); err != nil {
				return err
			}
		}
		if left -= len(anchors); left == 0 {
			return nil
		}
		q, err := k.query(ctx, id)
		if err != nil {
			return err
		}
		err = errors.Join(k.reindex(ctx, q, types.StreamQuery{}), k.results.Remove(ctx, id), k.queries.Remove(ctx, id))
		if left--; left == 0 || err != nil {
			return err
		}
	}
	return nil
}
