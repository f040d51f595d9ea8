package keeper

import (
	"errors"

	"github.com/cosmos/ibc-go/v10/modules/core/exported"

	"cosmossdk.io/collections"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// register opens a query. Only a module's may be without an owner.
func (k *Keeper) register(ctx sdk.Context, consumer string, owner sdk.AccAddress, request types.Request, budget sdk.Coins) (uint64, error) {
	if err := request.Validate(); err != nil {
		return 0, err
	}
	params, err := k.params.Get(ctx)
	if errors.Is(err, collections.ErrNotFound) {
		return 0, types.ErrInvalidParams.Wrap("this chain's genesis left the module out; governance starts it by setting its params")
	} else if err != nil {
		return 0, err
	}
	q := types.StreamQuery{Consumer: consumer, Request: request, Status: types.StatusOpen, Cursor: request.After, Budget: budget}
	rearm(ctx, &q)
	if err := k.checkBudget(ctx, request.Fee, budget); err != nil {
		return 0, err
	}
	switch limit := request.CallbackGasLimit; {
	case consumer == "" && limit != 0:
		return 0, types.ErrInvalidRequest.Wrap("an account's query has no callbacks, so it takes no callback gas limit")
	case consumer != "" && (limit == 0 || limit > params.MaxCallbackGas):
		return 0, types.ErrInvalidRequest.Wrapf("the callback gas limit is %d, and must be 1 to %d", limit, params.MaxCallbackGas)
	case q.Expired(ctx.BlockHeight(), ctx.BlockTime()):
		return 0, types.ErrInvalidRequest.Wrapf("its timeout has passed: this chain is at height %d and time %s", ctx.BlockHeight(), ctx.BlockTime())
	case !request.Fee.IsAllLTE(budget):
		return 0, types.ErrInvalidRequest.Wrapf("the budget %q does not cover one fee of %s", budget, request.Fee)
	case owner.Empty() && !budget.IsZero():
		return 0, types.ErrInvalidRequest.Wrap("a budget needs an owner to pay it")
	case owner.Equals(k.escrow):
		return 0, types.ErrInvalidRequest.Wrap("the module's own account holds others' deposits, so it cannot own a query")
	}
	if err := k.checkClient(ctx, request.ClientID); err != nil {
		return 0, err
	}
	if err := k.prepayTimeout(ctx, q); err != nil {
		return 0, err
	}

	if !owner.Empty() {
		if q.Owner, err = k.addresses.BytesToString(owner); err != nil {
			return 0, err
		}
		q.Deposit = params.Deposit
		if err := k.bank.SendCoinsFromAccountToModule(ctx, owner, types.ModuleName, held(q)); err != nil {
			return 0, err
		}
	}
	if q.ID, err = k.nextID.Next(ctx); err != nil {
		return 0, err
	}
	emit(ctx, types.EventTypeRegister, q,
		sdk.NewAttribute(types.AttributeOwner, q.Owner),
		sdk.NewAttribute(types.AttributeConsumer, consumer),
		sdk.NewAttribute(types.AttributeMode, request.Mode.String()))
	return q.ID, k.save(ctx, types.StreamQuery{}, q)
}

// held is what the module's account holds for a query.
func held(q types.StreamQuery) sdk.Coins { return q.Deposit.Add(q.Budget...) }

func (k *Keeper) checkBudget(ctx sdk.Context, fee, budget sdk.Coins) error {
	if err := budget.Validate(); err != nil {
		return types.ErrInvalidRequest.Wrapf("budget: %v", err)
	}
	if fee.IsZero() && !budget.IsZero() {
		return types.ErrInvalidRequest.Wrap("the query offers no fee, so it takes no budget")
	}
	if !budget.DenomsSubsetOf(fee) {
		return types.ErrInvalidRequest.Wrapf("the budget has a denomination that the fee of %s lacks", fee)
	}
	// A fee is a transfer between accounts.
	return k.bank.IsSendEnabledCoins(ctx, budget...)
}

func (k *Keeper) checkClient(ctx sdk.Context, id string) error {
	switch status := k.clients.GetClientStatus(ctx, id); status {
	case exported.Active:
		return nil
	case exported.Frozen, exported.Expired:
		return types.ErrClientUnusable.Wrapf("%s has the status %s; governance can recover it", id, status)
	default:
		return types.ErrClientUnusable.Wrapf("this chain has no client %s, or does not allow its type", id)
	}
}

// rearm starts the wait for the next entry.
func rearm(ctx sdk.Context, q *types.StreamQuery) {
	q.Deadline = q.Request.TimeoutTime
	if q.Request.IdleTimeoutSeconds == 0 {
		return
	}
	if idle := ctx.BlockTime().Add(seconds(q.Request.IdleTimeoutSeconds)); q.Deadline == nil || idle.Before(*q.Deadline) {
		q.Deadline = &idle
	}
}

// changeable returns a query that is neither closed nor in the middle of a callback.
func (k *Keeper) changeable(ctx sdk.Context, id uint64) (types.StreamQuery, error) {
	q, err := k.query(ctx, id)
	if err != nil {
		return q, err
	}
	running, err := k.runningCallback(ctx)
	switch {
	case running == id:
		err = types.ErrReentry.Wrapf("query %d is being delivered", id)
	case !q.Pending():
		err = types.ErrClosed.Wrapf("query %d has %s", id, q.Status)
	}
	return q, err
}

// close saves a query with its final status, and refunds what it held.
func (k *Keeper) close(ctx sdk.Context, before, q types.StreamQuery, status types.Status) error {
	refund := held(q)
	q.Status, q.Closed, q.Stall, q.Deposit, q.Budget = status, new(ctx.BlockTime()), nil, nil, nil
	emit(ctx, types.EventTypeClose, q,
		sdk.NewAttribute(types.AttributeStatus, status.String()),
		sdk.NewAttribute(types.AttributeAmount, refund.String()))
	if err := k.save(ctx, before, q); err != nil {
		return err
	}
	return k.pay(ctx, q.Owner, refund)
}

// pay sends from the module's account. It passes over the bank's list of blocked
// recipients, since an owner may be a module account that is on it.
//
// Save the query before moving its coins, either way: a token's hook may send messages
// to this module, and would be refunded from what it finds stored.
func (k *Keeper) pay(ctx sdk.Context, recipient string, amount sdk.Coins) error {
	if amount.IsZero() {
		return nil
	}
	to, _, err := k.canonical(recipient)
	if err != nil {
		return err
	}
	return k.bank.SendCoins(ctx, k.escrow, to, amount)
}

// retry opens a stalled query. A relayer, or EndBlock for a time-out, then repeats the callback.
func (k *Keeper) retry(ctx sdk.Context, before types.StreamQuery, gasLimit uint64) error {
	if before.Status != types.StatusStalled {
		return types.ErrInvalidRequest.Wrapf("query %d is not stalled", before.ID)
	}
	q := before
	if gasLimit != 0 {
		params, err := k.params.Get(ctx)
		if err != nil {
			return err
		}
		if gasLimit < q.Request.CallbackGasLimit || gasLimit > params.MaxCallbackGas {
			return types.ErrInvalidRequest.Wrapf("the callback gas limit may rise from %d up to %d, and %d is outside that",
				q.Request.CallbackGasLimit, params.MaxCallbackGas, gasLimit)
		}
		q.Request.CallbackGasLimit = gasLimit
	}
	q.Status, q.Stall = types.StatusOpen, nil
	if err := k.prepayTimeout(ctx, q); err != nil {
		return err
	}
	emit(ctx, types.EventTypeRetry, q)
	return k.save(ctx, before, q)
}
