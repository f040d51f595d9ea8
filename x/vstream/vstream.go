// Package vstream is the Cosmos SDK module for publish streams: the chain keeps one
// provable key per stream, holding the newest block's values and a pointer to the
// ones before. README.md is its specification.
//
// This package names the store of SDK v0.50 and v0.53, so it is for those lines alone.
// It forwards to [module], which is for every line.
package vstream

import (
	"cosmossdk.io/core/address"
	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/depinject"
	"cosmossdk.io/depinject/appconfig"
	storetypes "cosmossdk.io/store/types"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/module"
	moduletypes "github.com/vstream-zone/vstream/x/vstream/types/module"
)

// This replaces the registration of [module], so that an app finds this package's AppModule in its manager.
func init() {
	appconfig.RegisterModule(&moduletypes.Module{}, appconfig.Provide(ProvideModule, ProvidePublisher))
}

// AppModule has the methods of [module.AppModule].
type AppModule struct{ portable }

type portable = module.AppModule

// NewAppModule is [module.NewAppModule].
func NewAppModule(k *keeper.Keeper) AppModule { return AppModule{module.NewAppModule(k)} }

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

// ProvideModule is [module.ProvideModule].
func ProvideModule(in ModuleInputs) (ModuleOutputs, error) {
	out, err := module.ProvideModule(in.Config, in.StoreKey, in.TransientKey, in.AddressCodec)
	return ModuleOutputs{Keeper: out.Keeper, Module: NewAppModule(out.Keeper)}, err
}

// ProvidePublisher is [module.ProvidePublisher].
func ProvidePublisher(key depinject.ModuleKey, k *keeper.Keeper) keeper.Publisher {
	return module.ProvidePublisher(key, k)
}
