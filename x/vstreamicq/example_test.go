package vstreamicq_test

import (
	"context"
	"crypto/sha256"
	"fmt"

	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/viper"

	"cosmossdk.io/collections"
	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/runtime"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/x/vstreamicq"
	icqkeeper "github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	icqtypes "github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Prices keeps the last price that another chain published.
type Prices struct {
	consumer icqkeeper.Consumer
	price    collections.Item[[]byte]
}

// AwaitChange asks for the next price that differs from the known one.
func (p *Prices) AwaitChange(ctx sdk.Context, payer sdk.AccAddress, known []byte, seenAt icqtypes.Height) (uint64, error) {
	hash := sha256.Sum256(known)
	return p.consumer.Register(ctx, payer, icqtypes.Request{
		ClientID:         "07-tendermint-0",
		Stream:           "oracle/price/atom",
		Mode:             icqtypes.ModeOnce,
		AfterHeight:      seenAt,
		DiffersFrom:      hash[:],
		TimeoutHeight:    ctx.BlockHeight() + 100,
		CallbackGasLimit: 100_000,
	}, nil)
}

func (p *Prices) OnValue(ctx context.Context, _ icqtypes.StreamQuery, entry icqtypes.Entry) error {
	return p.price.Set(ctx, entry.Value)
}

func (p *Prices) OnEnd(ctx context.Context, _ icqtypes.StreamQuery, _ icqtypes.Entry) error {
	return p.price.Remove(ctx)
}

func (p *Prices) OnTimeout(ctx context.Context, _ icqtypes.StreamQuery) error {
	return p.price.Remove(ctx)
}

func Example() {
	chain := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New()) // Your app has these already.
	cdc, accounts, bank, ibc := chain.Codec, chain.AccountKeeper, chain.BankKeeper, chain.IBCKeeper
	prices, authority := new(Prices), bank.GetAuthority()
	var modules []module.AppModuleBasic

	key := storetypes.NewKVStoreKey(icqtypes.StoreKey)
	icq := icqkeeper.NewKeeper(cdc, runtime.NewKVStoreService(key), ibc.ClientKeeper, bank, accounts.AddressCodec(), authority)
	prices.consumer = icq.Consumer("prices", prices)
	modules = append(modules, vstreamicq.NewAppModule(icq))

	fmt.Println(modules[0].Name())
	// Output: vstreamicq
}
