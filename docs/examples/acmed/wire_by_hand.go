package main

import (
	"encoding/json"

	abci "github.com/cometbft/cometbft/abci/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/gogoproto/proto"
	"github.com/spf13/cast"

	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/core/store"
	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"
	"cosmossdk.io/x/tx/signing"
	"cosmossdk.io/x/upgrade"
	upgradekeeper "cosmossdk.io/x/upgrade/keeper"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	"github.com/cosmos/cosmos-sdk/runtime"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	"github.com/cosmos/cosmos-sdk/std"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/x/auth"
	"github.com/cosmos/cosmos-sdk/x/auth/ante"
	authkeeper "github.com/cosmos/cosmos-sdk/x/auth/keeper"
	authtx "github.com/cosmos/cosmos-sdk/x/auth/tx"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	"github.com/cosmos/cosmos-sdk/x/bank"
	bankkeeper "github.com/cosmos/cosmos-sdk/x/bank/keeper"
	"github.com/cosmos/cosmos-sdk/x/consensus"
	consensuskeeper "github.com/cosmos/cosmos-sdk/x/consensus/keeper"
	"github.com/cosmos/cosmos-sdk/x/genutil"
	"github.com/cosmos/cosmos-sdk/x/staking"
	stakingkeeper "github.com/cosmos/cosmos-sdk/x/staking/keeper"

	vstreamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	vstream "github.com/vstream-zone/vstream/x/vstream/module"
	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

var moduleAccounts = map[string][]string{
	"fee_collector":          nil,
	"bonded_tokens_pool":     {"burner", "staking"},
	"not_bonded_tokens_pool": {"burner", "staking"},
}

func wireByHand(logger log.Logger, db dbm.DB, settings servertypes.AppOptions, options []func(*baseapp.BaseApp)) *App {
	app := newBareApp(logger, db, options)
	authority := authtypes.NewModuleAddress("gov").String()
	modules := app.wireStandardModules(settings, authority)

	key := storetypes.NewKVStoreKey(vstreamtypes.StoreKey)
	transientKey := storetypes.NewTransientStoreKey(vstreamtypes.TransientStoreKey)
	app.MountStores(key, transientKey)
	streams := vstreamkeeper.NewKeeper(key, transientKey, accountCodec, authority)
	oracle := OracleModule{OracleKeeper{streams.Publisher("oracle")}}

	modules[vstreamtypes.ModuleName] = vstream.NewAppModule(streams)
	modules["oracle"] = oracle
	app.modules = module.NewManagerFromMap(modules)
	app.modules.SetOrderInitGenesis("auth", "bank", vstreamtypes.ModuleName, "staking", "genutil", "upgrade")
	app.modules.SetOrderEndBlockers("bank", "staking", vstreamtypes.ModuleName)

	app.modules.SetOrderPreBlockers("upgrade", "auth")
	app.modules.SetOrderBeginBlockers("staking", "oracle")
	app.streams = streams
	app.connectModules()
	return app
}

func newBareApp(logger log.Logger, db dbm.DB, options []func(*baseapp.BaseApp)) *App {
	registry, err := codectypes.NewInterfaceRegistryWithOptions(codectypes.InterfaceRegistryOptions{
		ProtoFiles: proto.HybridResolver, SigningOptions: signing.Options{AddressCodec: accountCodec, ValidatorAddressCodec: validatorCodec},
	})
	must(err)
	std.RegisterInterfaces(registry)
	app := &App{codec: codec.NewProtoCodec(registry), amino: codec.NewLegacyAmino()}
	app.txConfig = authtx.NewTxConfig(app.codec, authtx.DefaultSignModes)
	app.BaseApp = baseapp.NewBaseApp("acme", logger, db, app.txConfig.TxDecoder(), options...)
	app.SetInterfaceRegistry(registry)
	return app
}

func (app *App) wireStandardModules(settings servertypes.AppOptions, authority string) map[string]appmodule.AppModule {
	mount := func(name string) store.KVStoreService {
		key := storetypes.NewKVStoreKey(name)
		app.MountStores(key)
		return runtime.NewKVStoreService(key)
	}
	cdc := app.codec
	params := consensuskeeper.NewKeeper(cdc, mount("consensus"), authority, runtime.EventService{})
	accounts := authkeeper.NewAccountKeeper(cdc, mount("acc"), authtypes.ProtoBaseAccount, moduleAccounts, accountCodec, prefix, authority)
	balances := bankkeeper.NewBaseKeeper(cdc, mount("bank"), accounts, nil, authority, app.Logger())
	stake := stakingkeeper.NewKeeper(cdc, mount("staking"), accounts, balances, authority, validatorCodec, consensusCodec)
	app.upgradeKeeper = upgradekeeper.NewKeeper(nil, mount("upgrade"), cdc, cast.ToString(settings.Get("home")), app.BaseApp, admin())

	handler, err := ante.NewAnteHandler(ante.HandlerOptions{AccountKeeper: accounts, BankKeeper: balances, SignModeHandler: app.txConfig.SignModeHandler()})
	must(err)
	app.SetAnteHandler(handler)
	app.SetParamStore(params.ParamsStore)
	return map[string]appmodule.AppModule{
		"auth":      auth.NewAppModule(cdc, accounts, nil, nil),
		"bank":      bank.NewAppModule(cdc, balances, accounts, nil),
		"consensus": consensus.NewAppModule(cdc, params),
		"genutil":   genutil.NewAppModule(accounts, stake, app.BaseApp, app.txConfig),
		"staking":   staking.NewAppModule(cdc, stake, accounts, balances, nil),
		"upgrade":   upgrade.NewAppModule(app.upgradeKeeper, accountCodec),
	}
}

// connectModules is the same for any set of modules.
func (app *App) connectModules() {
	module.NewBasicManagerFromManager(app.modules, nil).RegisterInterfaces(app.codec.InterfaceRegistry())
	app.configurator = module.NewConfigurator(app.codec, app.MsgServiceRouter(), app.GRPCQueryRouter())
	must(app.modules.RegisterServices(app.configurator))
	app.upgradeKeeper.SetInitVersionMap(app.modules.GetVersionMap())

	app.SetInitChainer(func(ctx sdk.Context, req *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
		var state map[string]json.RawMessage
		if err := json.Unmarshal(req.AppStateBytes, &state); err != nil {
			return nil, err
		}
		return app.modules.InitGenesis(ctx, app.codec, state)
	})
	app.SetPreBlocker(func(ctx sdk.Context, _ *abci.RequestFinalizeBlock) (*sdk.ResponsePreBlock, error) {
		return app.modules.PreBlock(ctx)
	})
	app.SetBeginBlocker(app.modules.BeginBlock)
	app.SetEndBlocker(app.modules.EndBlock)
}
