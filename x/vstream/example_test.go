package vstream_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	appv1alpha1 "cosmossdk.io/api/cosmos/app/v1alpha1"
	"cosmossdk.io/depinject/appconfig"
	storetypes "cosmossdk.io/store/types"

	addresscodec "github.com/cosmos/cosmos-sdk/codec/address"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream"
	vstreamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	vstreammodule "github.com/vstream-zone/vstream/x/vstream/types/module"
)

type Oracle struct{ streams vstreamkeeper.Publisher }

func NewOracle(streams vstreamkeeper.Publisher) Oracle { return Oracle{streams} }

func (o Oracle) SetPrice(ctx context.Context, denom, price string) error {
	_, err := o.streams.UpdateState(ctx, "price/"+denom, []byte(price))
	if errors.Is(err, vstreamtypes.ErrCellFull) {
		return nil // nothing was written; the next block takes a newer price
	}
	return err
}

func TestSetPrice(t *testing.T) {
	chain := streamtest.New(t)
	oracle := NewOracle(chain.Keeper.Publisher("oracle"))
	for _, price := range []string{"9.50", "9.75"} {
		require.NoError(t, oracle.SetPrice(chain.Context(), "atom", price))
		chain.NextBlock()
	}
	require.Equal(t, []string{"9.50", "9.75"}, chain.Values("oracle/price/atom"))
}

var vstreamConfig = &appv1alpha1.ModuleConfig{
	Name:   vstreamtypes.ModuleName,
	Config: appconfig.WrapAny(&vstreammodule.Module{}),
}

// An app that is wired by hand mounts both keys, and hands out publishers.
func Example() {
	addressCodec := addresscodec.NewBech32Codec(sdk.Bech32MainPrefix)
	authority := authtypes.NewModuleAddress("gov").String()

	key := storetypes.NewKVStoreKey(vstreamtypes.StoreKey)
	transientKey := storetypes.NewTransientStoreKey(vstreamtypes.TransientStoreKey)
	streams := vstreamkeeper.NewKeeper(key, transientKey, addressCodec, authority)
	oracle := NewOracle(streams.Publisher("oracle"))
	manager := module.NewManager( /* the other modules, */ vstream.NewAppModule(streams))

	fmt.Println(manager.OrderEndBlockers, oracle.streams.ID("price/atom"))
	// Output: [vstream] oracle/price/atom
}
