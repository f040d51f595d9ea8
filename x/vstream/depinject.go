package vstream

import (
	"cmp"
	"fmt"

	"cosmossdk.io/core/address"
	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/depinject"
	"cosmossdk.io/depinject/appconfig"
	storetypes "cosmossdk.io/store/types"

	sdkaddress "github.com/cosmos/cosmos-sdk/types/address"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
	moduletypes "github.com/vstream-zone/vstream/x/vstream/types/module"
)

func init() {
	appconfig.RegisterModule(&moduletypes.Module{}, appconfig.Provide(ProvideModule, ProvidePublisher))
}

// ModuleInputs is what the module takes from the container.
type ModuleInputs struct {
	depinject.In

	Config       *moduletypes.Module
	StoreKey     *storetypes.KVStoreKey
	TransientKey *storetypes.TransientStoreKey
	AddressCodec address.Codec
}

// ModuleOutputs is what the module gives to the container.
type ModuleOutputs struct {
	depinject.Out

	Keeper *keeper.Keeper
	Module appmodule.AppModule
}

// ProvideModule builds the keeper and the module. Only depinject calls it.
func ProvideModule(in ModuleInputs) (ModuleOutputs, error) {
	authority := cmp.Or(in.Config.Authority, "gov")
	authorityBytes, err := in.AddressCodec.StringToBytes(authority)
	if err != nil {
		authorityBytes = sdkaddress.Module(authority)
	}
	if authority, err = in.AddressCodec.BytesToString(authorityBytes); err != nil {
		return ModuleOutputs{}, fmt.Errorf("vstream: authority: %w", err)
	}
	k := keeper.NewKeeper(in.StoreKey, in.TransientKey, in.AddressCodec, authority)
	return ModuleOutputs{Keeper: k, Module: NewAppModule(k)}, nil
}

// ProvidePublisher gives each module that asks for a [keeper.Publisher] the one for
// the namespace of its own name. Only depinject calls it.
func ProvidePublisher(key depinject.ModuleKey, k *keeper.Keeper) keeper.Publisher {
	return k.Publisher(key.Name())
}
