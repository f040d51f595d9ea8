package types

import (
	"errors"
	"fmt"

	sdk "github.com/cosmos/cosmos-sdk/types"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

// The ceilings of [Params], which bound the work of EndBlock.
const (
	maxCallbackGas      = 100_000_000
	maxTimeoutsPerBlock = 1000
)

// DefaultParams asks a deposit in the SDK's default bond denomination, and keeps closed queries for a week.
func DefaultParams() Params {
	return Params{
		Deposit:             sdk.NewCoins(sdk.NewInt64Coin(sdk.DefaultBondDenom, 1_000_000)),
		MaxCallbackGas:      3_000_000,
		MaxTimeoutsPerBlock: 20,
		RetentionSeconds:    7 * 24 * 60 * 60,
	}
}

// Validate checks the params against their ceilings.
func (m Params) Validate() error {
	if err := m.Deposit.Validate(); err != nil {
		return ErrInvalidParams.Wrapf("deposit: %v", err)
	}
	if m.MaxCallbackGas < 1 || m.MaxCallbackGas > maxCallbackGas {
		return ErrInvalidParams.Wrapf("max_callback_gas is %d, and must be 1 to %d", m.MaxCallbackGas, maxCallbackGas)
	}
	if m.MaxTimeoutsPerBlock < 1 || m.MaxTimeoutsPerBlock > maxTimeoutsPerBlock {
		return ErrInvalidParams.Wrapf("max_timeouts_per_block is %d, and must be 1 to %d", m.MaxTimeoutsPerBlock, maxTimeoutsPerBlock)
	}
	return nil
}

// DefaultGenesis returns the default params and no queries.
func DefaultGenesis() *GenesisState { return &GenesisState{Params: DefaultParams(), NextID: 1} }

// RestartHeights prepares an export made after lastHeight for a chain that counts from 1
// again. Each pending query keeps the number of blocks that it had left.
func (m *GenesisState) RestartHeights(lastHeight int64) {
	for i := range m.Queries {
		if q := &m.Queries[i].Query; q.Pending() && q.Request.TimeoutHeight != 0 {
			q.Request.TimeoutHeight = max(q.Request.TimeoutHeight-lastHeight, 1)
		}
	}
}

// Validate checks all but the owners' addresses and the module's balance, which need the chain.
func (m *GenesisState) Validate() error {
	if err := m.Params.Validate(); err != nil {
		return err
	}
	if m.NextID == 0 {
		return ErrInvalidGenesis.Wrap("next_id must be at least 1")
	}
	var previous uint64
	for _, stored := range m.Queries {
		id := stored.Query.ID
		if id <= previous || id >= m.NextID {
			return ErrInvalidGenesis.Wrapf("query IDs must rise from 1 to below next_id, and %d does not", id)
		}
		if err := stored.validate(); err != nil {
			return ErrInvalidGenesis.Wrapf("query %d: %v", id, err)
		}
		previous = id
	}
	return nil
}

func (m GenesisQuery) validate() error {
	q := m.Query
	if err := errors.Join(q.Request.Validate(), q.Request.validateCursor(q.Cursor), q.Deposit.Validate(), q.Budget.Validate()); err != nil {
		return err
	}
	holds := !q.Deposit.IsZero() || !q.Budget.IsZero()
	switch {
	case q.Status < StatusOpen || q.Status > StatusCanceled:
		return fmt.Errorf("status %d is unknown", q.Status)
	case q.Pending() != (q.Closed == nil), (q.Status == StatusStalled) != (q.Stall != nil):
		return fmt.Errorf("its closing time or its stall does not fit %s", q.Status)
	case q.Owner == "" && q.Consumer == "":
		return errors.New("it has neither an owner nor a consumer")
	case holds && (q.Owner == "" || !q.Pending()):
		return errors.New("it holds coins that would never be refunded")
	case q.Request.CallbackGasLimit > maxCallbackGas:
		return fmt.Errorf("its callback gas limit is above %d", maxCallbackGas)
	case q.Deadline != nil && !streamtypes.ValidTime(*q.Deadline), q.Closed != nil && !streamtypes.ValidTime(*q.Closed):
		return errors.New("its deadline or closing time does not fit 64 bits of Unix nanoseconds")
	case q.Request.IdleTimeoutSeconds != 0 && q.Deadline == nil:
		return errors.New("it has an idle timeout but no deadline")
	case q.Cursor.Sequence < q.Request.After.Sequence:
		return errors.New("its cursor is before the one that it started from")
	case q.Request.TimeoutTime != nil && (q.Deadline == nil || q.Deadline.After(*q.Request.TimeoutTime)):
		return errors.New("its deadline is missing, or later than its timeout time")
	}
	previous := q.Cursor.Sequence
	for _, anchor := range m.Anchors {
		if err := anchor.Validate(); err != nil {
			return err
		}
		if anchor.Sequence <= previous {
			return fmt.Errorf("anchors must rise from after the cursor, and %d does not", anchor.Sequence)
		}
		previous = anchor.Sequence
	}
	return nil
}
