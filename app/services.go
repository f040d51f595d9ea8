package app

import (
	autocliv1 "cosmossdk.io/api/cosmos/autocli/v1"
	reflectionv1 "cosmossdk.io/api/cosmos/reflection/v1"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/grpc/cmtservice"
	nodeservice "github.com/cosmos/cosmos-sdk/client/grpc/node"
	runtimeservices "github.com/cosmos/cosmos-sdk/runtime/services"
	"github.com/cosmos/cosmos-sdk/server/api"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"
	authtx "github.com/cosmos/cosmos-sdk/x/auth/tx"
)

// registerIntrospection lets generic clients discover the chain's messages and commands.
func (app *App) registerIntrospection() {
	autocliv1.RegisterQueryServer(app.GRPCQueryRouter(), runtimeservices.NewAutoCLIQueryService(app.Modules.Modules))
	reflectionv1.RegisterReflectionServiceServer(app.GRPCQueryRouter(), must(runtimeservices.NewReflectionService()))
}

// RegisterAPIRoutes serves every gRPC query over REST.
func (app *App) RegisterAPIRoutes(server *api.Server, _ serverconfig.APIConfig) {
	ctx, router := server.ClientCtx, server.GRPCGatewayRouter
	app.Basics.RegisterGRPCGatewayRoutes(ctx, router)
	authtx.RegisterGRPCGatewayRoutes(ctx, router)
	cmtservice.RegisterGRPCGatewayRoutes(ctx, router)
	nodeservice.RegisterGRPCGatewayRoutes(ctx, router)
}

// RegisterTxService adds the gRPC service that simulates, broadcasts and finds transactions.
func (app *App) RegisterTxService(ctx client.Context) {
	authtx.RegisterTxService(app.GRPCQueryRouter(), ctx, app.Simulate, app.Codec.InterfaceRegistry())
}

// RegisterTendermintService adds the gRPC service for blocks, validators and ABCI queries.
func (app *App) RegisterTendermintService(ctx client.Context) {
	cmtservice.RegisterTendermintService(ctx, app.GRPCQueryRouter(), app.Codec.InterfaceRegistry(), app.Query)
}

// RegisterNodeService adds the gRPC service for the node's settings and status.
func (app *App) RegisterNodeService(ctx client.Context, config serverconfig.Config) {
	nodeservice.RegisterNodeService(ctx, app.GRPCQueryRouter(), config)
}
