package ticker_test

import (
	"fmt"
	"log"
	"testing"

	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/runtime"

	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/streamtest"
)

func Example() {
	key := storetypes.NewKVStoreKey(ticker.ModuleName)
	chain := streamtest.New(new(testing.T), streamtest.WithStores(key))
	module := ticker.NewAppModule(runtime.NewKVStoreService(key), chain.Keeper.Publisher(ticker.ModuleName))
	module.InitGenesis(chain.Context(), nil, module.DefaultGenesis(nil))

	if err := module.BeginBlock(chain.Context()); err != nil {
		log.Fatal(err)
	}
	chain.NextBlock()
	fmt.Println(chain.Values(ticker.Stream))
	// Output: [{"height":1,"time":"2023-11-14T22:13:20Z"}]
}
