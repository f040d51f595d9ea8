package types

import (
	"context"

	"github.com/cosmos/ibc-go/v10/modules/core/exported"

	sdk "github.com/cosmos/cosmos-sdk/types"
)

// Handler gets the callbacks of a module's queries. Each call has the query's gas limit
// to itself. If it returns an error, panics or runs out of gas, its writes are dropped
// and the query stalls at that call. The query is passed as it stood before the call.
type Handler interface {
	// OnValue gets an update. It may return [ErrBusy].
	OnValue(ctx context.Context, query StreamQuery, entry Entry) error
	// OnEnd gets the finish or fail entry, after which the query closes. It may return [ErrBusy].
	OnEnd(ctx context.Context, query StreamQuery, entry Entry) error
	// OnTimeout runs in EndBlock. It means that nothing was delivered in time, not
	// that nothing was published.
	OnTimeout(ctx context.Context, query StreamQuery) error
}

// ClientKeeper is the part of ibc-go's client keeper that the module uses.
type ClientKeeper interface {
	GetClientStatus(ctx sdk.Context, clientID string) exported.Status
	GetClientTimestampAtHeight(ctx sdk.Context, clientID string, height exported.Height) (uint64, error)
	VerifyMembership(ctx sdk.Context, clientID string, height exported.Height,
		delayTime, delayBlocks uint64, proof []byte, path exported.Path, value []byte) error
}

// BankKeeper is the part of the bank keeper that holds deposits and pays fees.
type BankKeeper interface {
	GetBalance(ctx context.Context, address sdk.AccAddress, denom string) sdk.Coin
	IsSendEnabledCoins(ctx context.Context, coins ...sdk.Coin) error
	SendCoins(ctx context.Context, from, to sdk.AccAddress, amount sdk.Coins) error
	SendCoinsFromAccountToModule(ctx context.Context, from sdk.AccAddress, module string, amount sdk.Coins) error
}
