package main

import (
	"os"
	"slices"

	wasmapp "github.com/CosmWasm/wasmd/app"
	wasmkeeper "github.com/CosmWasm/wasmd/x/wasm/keeper"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/gogoproto/proto"
	"github.com/spf13/viper"

	"cosmossdk.io/log/v2"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	"github.com/cosmos/cosmos-sdk/runtime"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	storetypes "github.com/cosmos/cosmos-sdk/store/v2/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	"github.com/vstream-zone/vstream/x/sdk54/vstreamicq"
	icqkeeper "github.com/vstream-zone/vstream/x/sdk54/vstreamicq/keeper"
	icqtypes "github.com/vstream-zone/vstream/x/sdk54/vstreamicq/types"
	vstreamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	vstream "github.com/vstream-zone/vstream/x/vstream/module"
	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

func init() { wirings["wasmd"] = wireWasmd }

// wireWasmd adds vstream, vstreamicq and the oracle to wasmd's own app. It does so from
// outside, where a chain would edit its copy of wasmd's app.go.
func wireWasmd(logger log.Logger, db dbm.DB, settings servertypes.AppOptions, options []func(*baseapp.BaseApp)) *App {
	if settings.Get("home") == nil { // The app is only for the commands, but its VM locks a folder.
		home, err := os.MkdirTemp("", "acmed")
		must(err)
		defer os.RemoveAll(home)
		settings.(*viper.Viper).Set("home", home)
	}
	var app *wasmapp.WasmApp
	router := routerFunc(func(path string) baseapp.GRPCQueryHandler { return app.GRPCQueryRouter().Route(path) })
	app = wasmapp.NewWasmApp(logger, db, false, settings, contractQueries(router), options...)

	authority := authtypes.NewModuleAddress("gov").String()
	key, icqKey := storetypes.NewKVStoreKey(vstreamtypes.StoreKey), storetypes.NewKVStoreKey(icqtypes.StoreKey)
	transientKey := storetypes.NewTransientStoreKey(vstreamtypes.TransientStoreKey)
	app.MountStores(key, transientKey, icqKey)
	app.AccountKeeper.GetModulePermissions()[icqtypes.ModuleName] = authtypes.NewPermissionsForAddress(icqtypes.ModuleName, nil)
	streams := vstreamkeeper.NewKeeper(key, transientKey, accountCodec, authority)
	following := icqkeeper.NewKeeper(app.AppCodec(), runtime.NewKVStoreService(icqKey), app.IBCKeeper.ClientKeeper, app.BankKeeper, accountCodec, authority)

	added := &module.Manager{Modules: map[string]any{
		vstreamtypes.ModuleName: vstream.NewAppModule(streams),
		icqtypes.ModuleName:     vstreamicq.NewAppModule(following),
		"oracle":                OracleModule{OracleKeeper{streams.Publisher("oracle")}},
	}}
	module.NewBasicManagerFromManager(added, nil).RegisterInterfaces(app.InterfaceRegistry())
	configurator := module.NewConfigurator(app.AppCodec(), app.MsgServiceRouter(), app.GRPCQueryRouter())
	must(added.RegisterServices(configurator))

	all := app.ModuleManager
	for name, each := range added.Modules {
		all.Modules[name] = each
	}
	all.SetOrderInitGenesis(slices.Concat([]string{vstreamtypes.ModuleName}, all.OrderInitGenesis, []string{icqtypes.ModuleName})...)
	all.SetOrderBeginBlockers(append(all.OrderBeginBlockers, "oracle")...)
	all.SetOrderEndBlockers(append(all.OrderEndBlockers, icqtypes.ModuleName, vstreamtypes.ModuleName)...)
	return &App{
		BaseApp: app.BaseApp, codec: app.AppCodec(), amino: app.LegacyAmino(), txConfig: app.TxConfig(),
		modules: all, configurator: configurator, upgradeKeeper: app.UpgradeKeeper, streams: streams,
	}
}

// contractQueries lets contracts read heads and cells.
func contractQueries(router wasmkeeper.GRPCQueryRouter) (wasmOpts []wasmkeeper.Option) {
	appCodec := codec.NewProtoCodec(codectypes.NewInterfaceRegistry())
	accepted := wasmkeeper.AcceptedQueries{
		"/vstream.v1.Query/Heads": func() proto.Message { return new(vstreamtypes.QueryHeadsResponse) },
		"/vstream.v1.Query/Cell":  func() proto.Message { return new(vstreamtypes.QueryCellResponse) },
	}
	wasmOpts = append(wasmOpts, wasmkeeper.WithQueryPlugins(&wasmkeeper.QueryPlugins{
		Grpc:     wasmkeeper.AcceptListGrpcQuerier(accepted, router, appCodec),
		Stargate: wasmkeeper.AcceptListStargateQuerier(accepted, router, appCodec),
	}))
	return wasmOpts
}

// routerFunc stands in for the router of an app that is not built yet.
type routerFunc func(path string) baseapp.GRPCQueryHandler

func (f routerFunc) Route(path string) baseapp.GRPCQueryHandler { return f(path) }
