package main

import (
	"context"
	"fmt"

	"cosmossdk.io/core/appmodule"

	sdk "github.com/cosmos/cosmos-sdk/types"

	vstreamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
)

// OracleKeeper publishes prices.
type OracleKeeper struct {
	streams vstreamkeeper.Publisher
}

// SetPrice appends to the stream oracle/price/DENOM.
func (k OracleKeeper) SetPrice(ctx context.Context, denom string, cents int64) error {
	_, err := k.streams.UpdateState(ctx, "price/"+denom, fmt.Appendf(nil, `{"cents":%d}`, cents))
	return err
}

// OracleModule makes up a price in every block.
type OracleModule struct{ keeper OracleKeeper }

// BeginBlock logs a refusal, since returning it would stop the chain.
func (m OracleModule) BeginBlock(goCtx context.Context) error {
	ctx := sdk.UnwrapSDKContext(goCtx)
	if err := m.keeper.SetPrice(ctx, "atom", 900+ctx.BlockHeight()); err != nil {
		ctx.Logger().Error("no price in this block", "err", err)
	}
	return nil
}

// IsAppModule marks the type as a module.
func (OracleModule) IsAppModule() {}

// IsOnePerModuleType marks the type for depinject.
func (OracleModule) IsOnePerModuleType() {}

// ProvideOracle gets the publisher for the namespace of its module's name.
func ProvideOracle(streams vstreamkeeper.Publisher) appmodule.AppModule {
	return OracleModule{OracleKeeper{streams}}
}
