package main

import (
	"maps"
	"slices"

	dbm "github.com/cosmos/cosmos-db"

	runtimev1alpha1 "cosmossdk.io/api/cosmos/app/runtime/v1alpha1"
	appv1alpha1 "cosmossdk.io/api/cosmos/app/v1alpha1"
	authmodule "cosmossdk.io/api/cosmos/auth/module/v1"
	bankmodule "cosmossdk.io/api/cosmos/bank/module/v1"
	consensusmodule "cosmossdk.io/api/cosmos/consensus/module/v1"
	genutilmodule "cosmossdk.io/api/cosmos/genutil/module/v1"
	stakingmodule "cosmossdk.io/api/cosmos/staking/module/v1"
	txconfig "cosmossdk.io/api/cosmos/tx/config/v1"
	upgrademodule "cosmossdk.io/api/cosmos/upgrade/module/v1"
	"cosmossdk.io/depinject"
	"cosmossdk.io/depinject/appconfig"
	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/runtime"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	_ "github.com/cosmos/cosmos-sdk/x/auth/tx/config" // registers the providers of "tx"

	_ "github.com/vstream-zone/vstream/x/vstream/module" // registers the providers
	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	vstreammodule "github.com/vstream-zone/vstream/x/vstream/types/module"
)

func wireByDepinject(logger log.Logger, db dbm.DB, settings servertypes.AppOptions, options []func(*baseapp.BaseApp)) *App {
	order := &runtimev1alpha1.Module{
		AppName:           "acme",
		OverrideStoreKeys: []*runtimev1alpha1.StoreKeyConfig{{ModuleName: "auth", KvStoreKey: "acc"}},
		PreBlockers:       []string{"upgrade", "auth"},
		InitGenesis:       []string{"auth", "bank", "staking", "genutil", "upgrade"},
		BeginBlockers:     []string{"staking"},
		EndBlockers:       []string{"bank", "staking"},
	}
	modules, oracle := standardModules(), depinject.Configs()

	if build != "v1" {
		modules = append(modules, &appv1alpha1.ModuleConfig{
			Name:   vstreamtypes.ModuleName,
			Config: appconfig.WrapAny(&vstreammodule.Module{}),
		})
		order.InitGenesis = []string{"auth", "bank", vstreamtypes.ModuleName, "staking", "genutil", "upgrade"}
		order.EndBlockers = []string{"bank", "staking", vstreamtypes.ModuleName}

		oracle = depinject.ProvideInModule("oracle", ProvideOracle)
		order.BeginBlockers = []string{"staking", "oracle"}
	}
	modules = append(modules, &appv1alpha1.ModuleConfig{Name: "runtime", Config: appconfig.WrapAny(order)})

	var (
		app     App
		builder *runtime.AppBuilder
	)
	outputs := []any{&builder, &app.codec, &app.amino, &app.txConfig, &app.upgradeKeeper}
	if build != "v1" {
		outputs = append(outputs, &app.streams)
	}
	must(depinject.Inject(
		depinject.Configs(appconfig.Compose(&appv1alpha1.Config{Modules: modules}), oracle, depinject.Supply(logger, settings)),
		outputs...))
	built := builder.Build(db, nil, options...)
	must(built.Load(false))
	app.BaseApp, app.modules, app.configurator = built.BaseApp, built.ModuleManager, built.Configurator()
	return &app
}

func standardModules() []*appv1alpha1.ModuleConfig {
	var accounts []*authmodule.ModuleAccountPermission
	for _, name := range slices.Sorted(maps.Keys(moduleAccounts)) {
		accounts = append(accounts, &authmodule.ModuleAccountPermission{Account: name, Permissions: moduleAccounts[name]})
	}
	return []*appv1alpha1.ModuleConfig{
		{Name: "auth", Config: appconfig.WrapAny(&authmodule.Module{Bech32Prefix: prefix, ModuleAccountPermissions: accounts})},
		{Name: "bank", Config: appconfig.WrapAny(&bankmodule.Module{})},
		{Name: "consensus", Config: appconfig.WrapAny(&consensusmodule.Module{})},
		{Name: "genutil", Config: appconfig.WrapAny(&genutilmodule.Module{})},
		{Name: "staking", Config: appconfig.WrapAny(&stakingmodule.Module{})},
		{Name: "tx", Config: appconfig.WrapAny(&txconfig.Config{})},
		{Name: "upgrade", Config: appconfig.WrapAny(&upgrademodule.Module{Authority: admin()})},
	}
}
