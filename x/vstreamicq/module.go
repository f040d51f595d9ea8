// Package vstreamicq is the Cosmos SDK module that follows streams of other chains,
// through IBC light clients. The other chain needs only x/vstream. README.md is its
// specification.
//
// Initialize it after the bank, and run its EndBlocker before vstream's if a consumer publishes.
package vstreamicq

import (
	"context"
	"encoding/json"
	"fmt"

	gwruntime "github.com/grpc-ecosystem/grpc-gateway/runtime"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"cosmossdk.io/core/appmodule"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"

	"github.com/vstream-zone/vstream/x/vstreamicq/internal/txcmd"
	"github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

var (
	_ module.AppModuleBasic      = AppModule{}
	_ module.HasGenesis          = AppModule{}
	_ module.HasConsensusVersion = AppModule{}
	_ appmodule.HasServices      = AppModule{}
	_ appmodule.HasEndBlocker    = AppModule{}
)

// AppModule connects the keeper to a module manager. The zero value serves as the
// module's AppModuleBasic.
type AppModule struct{ keeper *keeper.Keeper }

// NewAppModule returns the module. Like ibc-go's own, it is wired by hand.
func NewAppModule(k *keeper.Keeper) AppModule { return AppModule{keeper: k} }

// Name returns the module's name.
func (AppModule) Name() string { return types.ModuleName }

// IsAppModule marks the type as a module.
func (AppModule) IsAppModule() {}

// IsOnePerModuleType marks the type for depinject.
func (AppModule) IsOnePerModuleType() {}

// ConsensusVersion returns the version of the module's state.
func (AppModule) ConsensusVersion() uint64 { return 1 }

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
	if err := types.RegisterQueryHandlerClient(context.Background(), mux, types.NewQueryClient(clientCtx)); err != nil {
		panic(err)
	}
}

// RegisterServices registers the Msg and Query services.
func (m AppModule) RegisterServices(registrar grpc.ServiceRegistrar) error {
	types.RegisterMsgServer(registrar, keeper.NewMsgServer(m.keeper))
	types.RegisterQueryServer(registrar, keeper.NewQueryServer(m.keeper))
	return nil
}

// GetTxCmd returns the commands below "tx vstreamicq".
func (AppModule) GetTxCmd() *cobra.Command { return txcmd.New() }

// DefaultGenesis returns the default params and no queries.
func (AppModule) DefaultGenesis(cdc codec.JSONCodec) json.RawMessage {
	return cdc.MustMarshalJSON(types.DefaultGenesis())
}

// ValidateGenesis checks the module's part of a genesis file.
func (AppModule) ValidateGenesis(cdc codec.JSONCodec, _ client.TxEncodingConfig, raw json.RawMessage) error {
	var genesis types.GenesisState
	if err := cdc.UnmarshalJSON(raw, &genesis); err != nil {
		return types.ErrInvalidGenesis.Wrapf("app_state needs a well-formed entry for %s: %v", types.ModuleName, err)
	}
	return genesis.Validate()
}

// InitGenesis imports the module's state, and panics if that is invalid.
func (m AppModule) InitGenesis(ctx sdk.Context, cdc codec.JSONCodec, raw json.RawMessage) {
	var genesis types.GenesisState
	cdc.MustUnmarshalJSON(raw, &genesis)
	if err := m.keeper.InitGenesis(ctx, &genesis); err != nil {
		panic(fmt.Errorf("vstreamicq: %w", err))
	}
}

// ExportGenesis returns the module's state.
func (m AppModule) ExportGenesis(ctx sdk.Context, cdc codec.JSONCodec) json.RawMessage {
	genesis, err := m.keeper.ExportGenesis(ctx)
	if err != nil {
		panic(fmt.Errorf("vstreamicq: %w", err))
	}
	return cdc.MustMarshalJSON(genesis)
}

// EndBlock times out the queries that are due.
func (m AppModule) EndBlock(ctx context.Context) error { return m.keeper.EndBlock(ctx) }
