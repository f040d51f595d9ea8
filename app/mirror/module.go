package mirror

import (
	"github.com/grpc-ecosystem/grpc-gateway/runtime"
	"google.golang.org/grpc"

	autocliv1 "cosmossdk.io/api/cosmos/autocli/v1"
	"cosmossdk.io/core/address"
	"cosmossdk.io/core/appmodule"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/codec/legacy"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	"github.com/cosmos/cosmos-sdk/types/msgservice"

	icqkeeper "github.com/vstream-zone/vstream/x/vstreamicq/keeper"
)

// AppModule serves the messages that start and stop copies.
type AppModule struct{ server msgServer }

var _ appmodule.HasServices = AppModule{}

// NewAppModule returns the module. consumer is the one that calls back a [Handler].
func NewAppModule(consumer icqkeeper.Consumer, addresses address.Codec) AppModule {
	return AppModule{msgServer{consumer: consumer, addresses: addresses}}
}

// WithHandler returns the module with its consumer's handler, through which it learns
// vstream's params. Without that, a copy that they forbid is started, and then stalls.
func (m AppModule) WithHandler(handler Handler) AppModule {
	m.server.handler = &handler
	return m
}

// Name returns [ModuleName].
func (AppModule) Name() string { return ModuleName }

// ConsensusVersion numbers the module's behavior.
func (AppModule) ConsensusVersion() uint64 { return 1 }

// IsAppModule marks a module.
func (AppModule) IsAppModule() {}

// IsOnePerModuleType marks a module.
func (AppModule) IsOnePerModuleType() {}

// RegisterServices registers the Msg service.
func (m AppModule) RegisterServices(registrar grpc.ServiceRegistrar) error {
	RegisterMsgServer(registrar, m.server)
	return nil
}

// RegisterInterfaces registers the messages.
func (AppModule) RegisterInterfaces(registry codectypes.InterfaceRegistry) {
	msgservice.RegisterMsgServiceDesc(registry, &_Msg_serviceDesc)
}

// RegisterLegacyAminoCodec registers the messages' Amino names.
func (AppModule) RegisterLegacyAminoCodec(cdc *codec.LegacyAmino) {
	legacy.RegisterAminoMsg(cdc, &MsgStart{}, "mirror/MsgStart")
	legacy.RegisterAminoMsg(cdc, &MsgStop{}, "mirror/MsgStop")
}

// RegisterGRPCGatewayRoutes does nothing: a copy is read like any stream.
func (AppModule) RegisterGRPCGatewayRoutes(client.Context, *runtime.ServeMux) {}

// AutoCLIOptions describes the module's commands.
func (AppModule) AutoCLIOptions() *autocliv1.ModuleOptions {
	return &autocliv1.ModuleOptions{Tx: &autocliv1.ServiceCommandDescriptor{
		Service: _Msg_serviceDesc.ServiceName,
		Short:   "Copy streams of other chains",
		RpcCommandOptions: []*autocliv1.RpcCommandOptions{
			{
				RpcMethod:      "Start",
				Use:            "start CLIENT STREAM",
				Short:          "Copy a stream of another chain to mirror/N, where N is the new query's ID",
				Example:        "  tx mirror start 07-tendermint-0 ticker/blocks --from dev",
				PositionalArgs: []*autocliv1.PositionalArgDescriptor{{ProtoField: "client_id"}, {ProtoField: "stream"}},
			},
			{
				RpcMethod:      "Stop",
				Use:            "stop QUERY",
				Short:          "Stop a copy that you started, and get back its deposit",
				Example:        "  tx mirror stop 1 --from dev",
				PositionalArgs: []*autocliv1.PositionalArgDescriptor{{ProtoField: "query_id"}},
			},
		},
	}}
}
