package streamtest_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
)

func Example() {
	t := new(testing.T) // the test's own
	chain := streamtest.New(t)
	pub := chain.Keeper.Publisher("oracle")
	for _, price := range []string{"9.50", "9.75"} {
		_, err := pub.UpdateState(chain.Context(), "atom", []byte(price))
		require.NoError(t, err)
		chain.NextBlock()
	}
	fmt.Println(chain.Values("oracle/atom"), chain.Cell("oracle/atom").Height)
	// Output: [9.50 9.75] 2
}

func TestImportersStores(t *testing.T) {
	kv, memory, transient := storetypes.NewKVStoreKey("own"), storetypes.NewMemoryStoreKey("mem"), storetypes.NewTransientStoreKey("tmp")
	chain := streamtest.New(t, streamtest.WithStores(kv, memory, transient), streamtest.WithInitialHeight(7))
	key := []byte("key")
	write := func(value string, result error) {
		gas, err := chain.Tx(func(ctx sdk.Context) error {
			for _, store := range []storetypes.StoreKey{kv, memory, transient} {
				ctx.KVStore(store).Set(key, []byte(value))
			}
			return result
		})
		require.Equal(t, result, err)
		require.Positive(t, gas)
	}
	write("first", nil)
	write("dropped", errors.New("failed"))
	chain.NextBlock()
	require.Equal(t, "first", string(chain.Context().KVStore(memory).Get(key)))
	require.Nil(t, chain.Context().KVStore(transient).Get(key))
	write("second", nil)
	chain.NextBlock()

	require.EqualValues(t, 8, chain.Height())
	require.Equal(t, "first", string(chain.QueryContext(7).KVStore(kv).Get(key)))
	require.Equal(t, "second", string(chain.QueryContext(8).KVStore(kv).Get(key)))
	require.Nil(t, chain.Cell("oracle/none"))
	require.Empty(t, chain.History("oracle/none"))
}
