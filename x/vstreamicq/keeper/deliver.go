package keeper

import (
	"encoding/base64"
	"errors"

	"cosmossdk.io/collections"
	sdkmath "cosmossdk.io/math"

	sdk "github.com/cosmos/cosmos-sdk/types"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	gasPerDelivery  = 500 // a branch of the store, or an event
	gasPerEventByte = 2
)

// answerable returns a query that a relayer may work on. One that got all it wanted
// is not an error, since relayers race: the caller finds it no longer pending.
func (k *Keeper) answerable(ctx sdk.Context, id uint64) (types.StreamQuery, error) {
	if running, err := k.runningCallback(ctx); err != nil {
		return types.StreamQuery{}, err
	} else if running != noCallback {
		return types.StreamQuery{}, types.ErrReentry.Wrap("a callback cannot relay")
	}
	q, err := k.query(ctx, id)
	switch {
	case err != nil || q.Status == types.StatusAnswered || q.Status == types.StatusEnded:
		return q, err
	case q.Status == types.StatusCanceled:
		return q, types.ErrClosed.Wrapf("query %d was canceled", id)
	case q.Status == types.StatusTimedOut || q.Expired(ctx.BlockHeight(), ctx.BlockTime()):
		return q, types.ErrTimedOut.Wrapf("query %d", id)
	case q.Status == types.StatusStalled:
		return q, types.ErrStalled.Wrapf("query %d waits for a retry of sequence %d (%s)", id, q.Stall.Sequence, q.Stall.Reason)
	}
	// Anchors are only as good as the client that proved them.
	return q, k.checkClient(ctx, q.Request.ClientID)
}

// verifyAnswer returns the entries that an answer has for a query.
func (k *Keeper) verifyAnswer(ctx sdk.Context, q types.StreamQuery, msg *types.MsgAnswer) (_ []types.Entry, err error) {
	every := q.Request.Mode == types.ModeEvery
	if !every && (msg.AnchorOnly || len(msg.Values) > 0) {
		return nil, types.ErrInvalidAnswer.Wrapf("query %d wants only the newest value, so it takes only a proof", q.ID)
	}
	var cell *streamtypes.StreamCell
	if len(msg.Proof) > 0 {
		if cell, err = k.proveCell(ctx, q, msg); err != nil {
			return nil, err
		}
	}
	switch {
	case !every:
		return newestEntry(q, cell)
	case msg.AnchorOnly:
		return nil, k.anchor(ctx, q, types.Cursor{Sequence: cell.Sequence, Digest: cell.Digest})
	}
	return k.everyEntry(ctx, q, msg, cell)
}

// deliver hands over verified entries until one is refused or closes the query, and
// saves the query. The cursor counts exactly the callbacks whose writes were kept.
func (k *Keeper) deliver(ctx sdk.Context, before types.StreamQuery, relayer string, entries []types.Entry) (*types.MsgAnswerResponse, error) {
	q := before
	delivered := 0
	for delivered < len(entries) && q.Status == types.StatusOpen {
		taken, err := k.offer(ctx, &q, entries[delivered])
		if err != nil {
			return nil, err
		}
		if !taken {
			break
		}
		delivered++
	}
	var fee sdk.Coins
	if delivered > 0 {
		// The fee goes by entries, so that splitting a delivery earns nothing more.
		fee = q.Budget.Min(q.Request.Fee.MulInt(sdkmath.NewInt(int64(delivered))))
		if err := k.recordProgress(ctx, &q, entries[:delivered], relayer, fee); err != nil {
			return nil, err
		}
	}
	if err := k.saveDelivered(ctx, before, q, entries[len(entries)-1].Cursor()); err != nil {
		return nil, err
	}
	return &types.MsgAnswerResponse{Delivered: uint64(delivered), Status: q.Status}, k.pay(ctx, relayer, fee)
}

// saveDelivered closes a query or saves it, after an answer that was verified up to a position.
func (k *Keeper) saveDelivered(ctx sdk.Context, before, q types.StreamQuery, verified types.Cursor) error {
	if !q.Pending() {
		return k.close(ctx, before, q, q.Status)
	}
	if q.Request.Mode == types.ModeEvery {
		// What was verified but not taken needs no second proof.
		if err := k.anchor(ctx, q, verified); err != nil {
			return err
		}
	}
	return k.save(ctx, before, q)
}

// offer gives one entry to the query's module or account, and moves the cursor if it is taken.
func (k *Keeper) offer(ctx sdk.Context, q *types.StreamQuery, entry types.Entry) (taken bool, _ error) {
	ctx.GasMeter().ConsumeGas(gasPerDelivery, "vstreamicq delivery")
	terminal, canceled := entry.Kind != streamtypes.EndStateOpen, false
	if q.Consumer == "" {
		announce(ctx, q.ID, entry)
	} else {
		// Otherwise a relayer could make a sound callback run out of gas.
		if left, limit := ctx.GasMeter().GasRemaining(), q.Request.CallbackGasLimit; left < limit {
			return false, types.ErrCallbackGas.Wrapf("%d is left at sequence %d, and each callback of query %d is owed %d; add that to the estimate",
				left, entry.Sequence, q.ID, limit)
		}
		var failed *failure
		canceled, failed = k.callBack(ctx, *q, func(ctx sdk.Context, handler types.Handler) error {
			if terminal {
				return handler.OnEnd(ctx, *q, entry)
			}
			return handler.OnValue(ctx, *q, entry)
		})
		if failed != nil {
			if !errors.Is(failed.cause, types.ErrBusy) {
				stall(ctx, q, entry.Sequence, failed)
			}
			return false, nil
		}
	}
	q.Cursor = entry.Cursor()
	switch {
	case terminal:
		q.Status = types.StatusEnded
	case q.Request.Mode == types.ModeOnce:
		q.Status = types.StatusAnswered
	case canceled:
		q.Status = types.StatusCanceled
	}
	return true, nil
}

func announce(ctx sdk.Context, id uint64, entry types.Entry) {
	ctx.GasMeter().ConsumeGas(gasPerEventByte*uint64(len(entry.Value)), "vstreamicq event")
	ctx.EventManager().EmitEvent(sdk.NewEvent(types.EventTypeEntry,
		number(types.AttributeQueryID, id),
		number(types.AttributeSequence, entry.Sequence),
		sdk.NewAttribute(types.AttributeKind, entry.Kind.String()),
		sdk.NewAttribute(types.AttributeValue, base64.StdEncoding.EncodeToString(entry.Value))))
}

// recordProgress does what follows from delivered entries: the budget, the new deadline,
// an account's result, and the end of the anchors that the cursor has reached.
func (k *Keeper) recordProgress(ctx sdk.Context, q *types.StreamQuery, delivered []types.Entry, relayer string, fee sdk.Coins) error {
	q.Budget = q.Budget.Sub(fee...)
	rearm(ctx, q)
	emit(ctx, types.EventTypeDeliver, *q,
		number(types.AttributeSequence, q.Cursor.Sequence),
		number(types.AttributeCount, uint64(len(delivered))),
		sdk.NewAttribute(types.AttributeRelayer, relayer),
		sdk.NewAttribute(types.AttributeAmount, fee.String()))
	if q.Consumer == "" {
		if err := k.results.Set(ctx, q.ID, delivered[len(delivered)-1]); err != nil {
			return err
		}
	}
	if q.Request.Mode != types.ModeEvery {
		return nil
	}
	return k.anchors.Clear(ctx, collections.NewPrefixedPairRange[uint64, uint64](q.ID).EndInclusive(q.Cursor.Sequence))
}
