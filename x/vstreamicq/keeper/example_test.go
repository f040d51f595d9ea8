package keeper_test

import (
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

func ExampleConsumer_Register() {
	var (
		ctx      sdk.Context
		consumer keeper.Consumer // from Keeper.Consumer, at wiring
		payer    sdk.AccAddress
	)
	id, err := consumer.Register(ctx, payer, types.Request{
		ClientID:         "07-tendermint-0",
		Stream:           "dex/trades",
		Mode:             types.ModeEvery,
		CallbackGasLimit: 200_000,
		Fee:              sdk.NewCoins(sdk.NewInt64Coin("stake", 100)),
	}, sdk.NewCoins(sdk.NewInt64Coin("stake", 1_000_000)))
	ctx.Logger().Info("following trades", "query", id, "err", err)
}
