package vstreamicq_test

import (
	"context"
	"crypto/sha256"
	"os"
	"regexp"
	"strings"
	"testing"

	ibckeeper "github.com/cosmos/ibc-go/v10/modules/core/keeper"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/collections"
	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/runtime"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	authkeeper "github.com/cosmos/cosmos-sdk/x/auth/keeper"
	bankkeeper "github.com/cosmos/cosmos-sdk/x/bank/keeper"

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
	var ( // The app has these already.
		cdc       codec.Codec
		accounts  authkeeper.AccountKeeper
		bank      bankkeeper.Keeper
		ibc       *ibckeeper.Keeper
		prices    *Prices
		modules   []module.AppModuleBasic
		authority string
	)
	key := storetypes.NewKVStoreKey(icqtypes.StoreKey)
	icq := icqkeeper.NewKeeper(cdc, runtime.NewKVStoreService(key), ibc.ClientKeeper, bank, accounts.AddressCodec(), authority)
	prices.consumer = icq.Consumer("prices", prices)
	modules = append(modules, vstreamicq.NewAppModule(icq))
	module.NewBasicManager(modules...)
}

func TestDocsShowTheExample(t *testing.T) {
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	example, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	for _, name := range []string{"README.md", "../../docs/interchain.md"} {
		page, err := os.ReadFile(name)
		require.NoError(t, err)
		blocks := regexp.MustCompile("(?s)```go\\s(.*?)```").FindAllSubmatch(page, -1)
		require.NotEmpty(t, blocks, name)
		for _, block := range blocks {
			require.Contains(t, words(example), words(block[1]), name)
		}
	}
}
