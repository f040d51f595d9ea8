// Package app is the reference chain: the standard Cosmos SDK modules, x/vstream and the
// example modules that publish through it, wired by hand.
//
// keepers.go and modules.go hold everything that another chain has to copy to add streams.
package app

import (
	"encoding/json"
	"fmt"
	"sync"

	abci "github.com/cometbft/cometbft/abci/types"
	dbm "github.com/cosmos/cosmos-db"

	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/baseapp"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/version"
	"github.com/cosmos/cosmos-sdk/x/auth/ante"

	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

// Name is the name that the chain reports over ABCI.
const Name = "vstream"

// Denom is the token for staking and fees.
const Denom = "stake"

// GenesisState is the app_state of a genesis file, by module name.
type GenesisState map[string]json.RawMessage

// App is the chain's ABCI application.
type App struct {
	*baseapp.BaseApp
	Encoding
	Keepers

	// Modules runs the genesis and block hooks. Basics is its stateless side, for commands.
	Modules *module.Manager
	Basics  module.BasicManager

	storeKeys map[string]*storetypes.KVStoreKey
	closeOnce func() error
}

var _ servertypes.Application = (*App)(nil)

// New wires an application over db without reading it: call LoadLatestVersion or LoadVersion
// next. Nodes use [Open], which also applies their settings. It panics on a wiring mistake.
func New(logger log.Logger, db dbm.DB, settings servertypes.AppOptions, options ...func(*baseapp.BaseApp)) *App {
	app := &App{Encoding: newEncoding(), storeKeys: map[string]*storetypes.KVStoreKey{}}
	app.BaseApp = baseapp.NewBaseApp(Name, logger, db, app.TxConfig.TxDecoder(), options...)
	app.closeOnce = sync.OnceValue(app.BaseApp.Close)
	app.SetVersion(version.Version)
	app.SetInterfaceRegistry(app.Codec.InterfaceRegistry())
	app.SetTxEncoder(app.TxConfig.TxEncoder())

	app.wireKeepers(settings)
	app.wireModules()

	app.SetInitChainer(app.initChain)
	app.SetPreBlocker(func(ctx sdk.Context, _ *abci.RequestFinalizeBlock) (*sdk.ResponsePreBlock, error) {
		return app.Modules.PreBlock(ctx)
	})
	app.SetBeginBlocker(app.Modules.BeginBlock)
	app.SetEndBlocker(app.Modules.EndBlock)
	app.SetAnteHandler(must(ante.NewAnteHandler(ante.HandlerOptions{
		AccountKeeper:   app.AccountKeeper,
		BankKeeper:      app.BankKeeper,
		SignModeHandler: app.TxConfig.SignModeHandler(),
		SigGasConsumer:  ante.DefaultSigVerificationGasConsumer,
	})))
	return app
}

// DefaultGenesis returns every module's default state. It has no accounts and no validators.
func (app *App) DefaultGenesis() GenesisState {
	return app.Basics.DefaultGenesis(app.Codec)
}

// Close closes the databases. It may be called again: the SDK's start command does, and Pebble
// panics when it is closed twice.
func (app *App) Close() error { return app.closeOnce() }

func (app *App) initChain(ctx sdk.Context, req *abci.RequestInitChain) (_ *abci.ResponseInitChain, err error) {
	defer func() {
		// A module has no other way to refuse its genesis.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("import the genesis file: %v", cause)
		}
	}()
	var state GenesisState
	if err := json.Unmarshal(req.AppStateBytes, &state); err != nil {
		return nil, fmt.Errorf("read app_state of the genesis file: %w", err)
	}
	if state[vstreamtypes.ModuleName] == nil {
		// The SDK would pass over the module, and the chain would refuse every publish.
		return nil, fmt.Errorf("app_state of the genesis file has no entry for %s; copy the one that \"init\" writes", vstreamtypes.ModuleName)
	}
	if err := app.UpgradeKeeper.SetModuleVersionMap(ctx, app.Modules.GetVersionMap()); err != nil {
		return nil, fmt.Errorf("record module versions: %w", err)
	}
	return app.Modules.InitGenesis(ctx, app.Codec, state)
}

// must is for wiring steps, which only a mistake in this package can fail.
func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}

func mustSucceed(err error) {
	if err != nil {
		panic(fmt.Errorf("wire the application: %w", err))
	}
}
