// Package module connects x/vstream to an app on any supported line of the SDK. Importing
// it registers the module with depinject; [NewAppModule] is for an app that is wired by hand.
//
// Initialize it before any module that publishes, and run its EndBlocker last.
package module

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	gwruntime "github.com/grpc-ecosystem/grpc-gateway/runtime"
	"google.golang.org/grpc"

	"cosmossdk.io/core/appmodule"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// consensusVersion is also the number of the store's format.
const consensusVersion = 2

var (
	_ module.AppModule           = AppModule{} //nolint:staticcheck // module.NewManager takes it
	_ module.HasGenesis          = AppModule{}
	_ module.HasConsensusVersion = AppModule{}
	_ appmodule.HasServices      = AppModule{}
	_ appmodule.HasEndBlocker    = AppModule{}
)

// AppModule connects the keeper to a module manager. The zero value serves as the
// module's AppModuleBasic.
type AppModule struct{ keeper *keeper.Keeper }

// NewAppModule returns the module for an app that is wired by hand.
func NewAppModule(k *keeper.Keeper) AppModule { return AppModule{keeper: k} }

// Name returns the module's name.
func (AppModule) Name() string { return types.ModuleName }

// IsAppModule marks the type as a module.
func (AppModule) IsAppModule() {}

// IsOnePerModuleType marks the type for depinject.
func (AppModule) IsOnePerModuleType() {}

// ConsensusVersion returns the version of the module's state.
func (AppModule) ConsensusVersion() uint64 { return consensusVersion }

// RegisterLegacyAminoCodec registers the messages' Amino names.
func (AppModule) RegisterLegacyAminoCodec(cdc *codec.LegacyAmino) {
	types.RegisterLegacyAminoCodec(cdc)
}

// RegisterInterfaces registers the messages.
func (AppModule) RegisterInterfaces(registry codectypes.InterfaceRegistry) {
	types.RegisterInterfaces(registry)
}

// RegisterGRPCGatewayRoutes serves the queries over REST.
func (AppModule) RegisterGRPCGatewayRoutes(clientCtx client.Context, mux *gwruntime.ServeMux) {
	if err := errors.Join(
		types.RegisterQueryHandlerClient(context.Background(), mux, types.NewQueryClient(clientCtx)),
		types.RegisterLogHandlerClient(context.Background(), mux, types.NewLogClient(clientCtx)),
	); err != nil {
		panic(err)
	}
}

// RegisterServices registers the Msg, Query and Log services, and the migration that starts the log.
func (m AppModule) RegisterServices(registrar grpc.ServiceRegistrar) error {
	if m.keeper == nil {
		return errors.New("vstream: the module has no keeper; call keeper.NewKeeper first, and pass the result to NewAppModule")
	}
	types.RegisterMsgServer(registrar, keeper.NewMsgServer(m.keeper))
	types.RegisterQueryServer(registrar, keeper.NewQueryServer(m.keeper))
	types.RegisterLogServer(registrar, keeper.NewLogServer(m.keeper))
	if configurator, ok := registrar.(module.Configurator); ok {
		return configurator.RegisterMigration(types.ModuleName, 1, func(ctx sdk.Context) error { return m.keeper.StartLog(ctx) })
	}
	return nil
}

// DefaultGenesis returns the default params and no streams.
func (AppModule) DefaultGenesis(cdc codec.JSONCodec) json.RawMessage {
	return cdc.MustMarshalJSON(types.DefaultGenesis())
}

// ValidateGenesis checks the module's part of a genesis file.
func (AppModule) ValidateGenesis(cdc codec.JSONCodec, _ client.TxEncodingConfig, raw json.RawMessage) error {
	genesis, err := decodeGenesis(cdc, raw)
	if err != nil {
		return err
	}
	return genesis.Validate()
}

// InitGenesis imports the module's state. It panics if that is invalid, as the
// SDK's interface has no other way to refuse.
func (m AppModule) InitGenesis(ctx sdk.Context, cdc codec.JSONCodec, raw json.RawMessage) {
	genesis, err := decodeGenesis(cdc, raw)
	if err == nil {
		err = m.keeper.InitGenesis(ctx, genesis)
	}
	if err != nil {
		panic(fmt.Errorf("vstream: %w", err))
	}
}

// ExportGenesis returns the module's state.
func (m AppModule) ExportGenesis(ctx sdk.Context, cdc codec.JSONCodec) json.RawMessage {
	genesis, err := m.keeper.ExportGenesis(ctx)
	if err != nil {
		panic(fmt.Errorf("vstream: %w", err))
	}
	return cdc.MustMarshalJSON(genesis)
}

// EndBlock flushes the block's values.
func (m AppModule) EndBlock(ctx context.Context) error { return m.keeper.EndBlock(ctx) }

func decodeGenesis(cdc codec.JSONCodec, raw json.RawMessage) (*types.GenesisState, error) {
	if len(raw) == 0 {
		return nil, types.ErrInvalidGenesis.Wrapf("app_state has no entry for %s; add one with the default params", types.ModuleName)
	}
	genesis := new(types.GenesisState)
	if err := cdc.UnmarshalJSON(raw, genesis); err != nil {
		return nil, types.ErrInvalidGenesis.Wrapf("%s: %v", types.ModuleName, err)
	}
	return genesis, nil
}
