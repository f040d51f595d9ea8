package main

import (
	"cmp"
	"os"
	"sync"

	dbm "github.com/cosmos/cosmos-db"

	"cosmossdk.io/log"
	upgradekeeper "cosmossdk.io/x/upgrade/keeper"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/grpc/cmtservice"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/codec/address"
	"github.com/cosmos/cosmos-sdk/server/api"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	authtx "github.com/cosmos/cosmos-sdk/x/auth/tx"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	vstreamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
)

const prefix = "acme"

var (
	build = cmp.Or(os.Getenv("ACMED_BUILD"), "depinject")

	accountCodec   = address.NewBech32Codec(prefix)
	validatorCodec = address.NewBech32Codec(prefix + "valoper")
	consensusCodec = address.NewBech32Codec(prefix + "valcons")
)

// App is what both ways of wiring produce.
type App struct {
	*baseapp.BaseApp
	codec         codec.Codec
	amino         *codec.LegacyAmino
	txConfig      client.TxConfig
	modules       *module.Manager
	configurator  module.Configurator
	upgradeKeeper *upgradekeeper.Keeper
	streams       *vstreamkeeper.Keeper
	closeOnce     sync.Once
}

type wiring func(log.Logger, dbm.DB, servertypes.AppOptions, []func(*baseapp.BaseApp)) *App

// wirings has the values of ACMED_BUILD. The files in ../lines add more.
var wirings = map[string]wiring{"depinject": wireByDepinject, "by-hand": wireByHand, "v1": wireByDepinject}

func newApp(logger log.Logger, db dbm.DB, settings servertypes.AppOptions, options ...func(*baseapp.BaseApp)) *App {
	return wirings[build](logger, db, settings, options)
}

func admin() string {
	return cmp.Or(os.Getenv("ACMED_ADMIN"), authtypes.NewModuleAddress("gov").String())
}

// Close may be called twice, as the SDK's start command does. Pebble's may not.
func (app *App) Close() (err error) {
	app.closeOnce.Do(func() { err = app.BaseApp.Close() })
	return err
}

// RegisterAPIRoutes serves the modules' queries over REST.
func (app *App) RegisterAPIRoutes(server *api.Server, _ serverconfig.APIConfig) {
	module.NewBasicManagerFromManager(app.modules, nil).RegisterGRPCGatewayRoutes(server.ClientCtx, server.GRPCGatewayRouter)
}

// RegisterTxService serves transactions over gRPC.
func (app *App) RegisterTxService(ctx client.Context) {
	authtx.RegisterTxService(app.GRPCQueryRouter(), ctx, app.Simulate, app.codec.InterfaceRegistry())
}

// RegisterTendermintService serves blocks over gRPC.
func (app *App) RegisterTendermintService(ctx client.Context) {
	cmtservice.RegisterTendermintService(ctx, app.GRPCQueryRouter(), app.codec.InterfaceRegistry(), app.Query)
}

// RegisterNodeService serves nothing: this chain does not publish its nodes' settings.
func (*App) RegisterNodeService(client.Context, serverconfig.Config) {}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
