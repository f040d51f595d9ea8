package module

import (
	"cmp"
	"fmt"

	"cosmossdk.io/core/address"
	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/depinject"
	"cosmossdk.io/depinject/appconfig"

	sdkaddress "github.com/cosmos/cosmos-sdk/types/address"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
	moduletypes "github.com/vstream-zone/vstream/x/vstream/types/module"
)

func init() {
	provideModule := withKeysOf(keeper.NewKeeper, ProvideModule)
	appconfig.RegisterModule(&moduletypes.Module{}, appconfig.Provide(provideModule, ProvidePublisher))
}

// withKeysOf has the compiler give the provider the constructor's key types, which are
// those that the SDK's runtime module puts into the container.
func withKeysOf[KV, Transient keeper.StoreKey](
	_ func(KV, Transient, address.Codec, string) *keeper.Keeper,
	provider func(*moduletypes.Module, KV, Transient, address.Codec) (Outputs, error),
) any {
	return provider
}

// Outputs is what the module gives to the container.
type Outputs struct {
	depinject.Out

	Keeper *keeper.Keeper
	Module appmodule.AppModule
}

// ProvideModule builds the keeper and the module. Only depinject calls it.
func ProvideModule[KV, Transient keeper.StoreKey](config *moduletypes.Module, key KV, transientKey Transient, codec address.Codec) (Outputs, error) {
	authority := cmp.Or(config.Authority, "gov")
	authorityBytes, err := codec.StringToBytes(authority)
	if err != nil {
		authorityBytes = sdkaddress.Module(authority)
	}
	if authority, err = codec.BytesToString(authorityBytes); err != nil {
		return Outputs{}, fmt.Errorf("vstream: authority: %w", err)
	}
	k := keeper.New(key, transientKey, codec, authority)
	return Outputs{Keeper: k, Module: NewAppModule(k)}, nil
}

// ProvidePublisher gives each module that asks for a [keeper.Publisher] the one for
// the namespace of its own name. Only depinject calls it.
func ProvidePublisher(key depinject.ModuleKey, k *keeper.Keeper) keeper.Publisher {
	return k.Publisher(key.Name())
}
