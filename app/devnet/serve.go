package devnet

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	cmtcfg "github.com/cometbft/cometbft/config"
	rpcserver "github.com/cometbft/cometbft/rpc/jsonrpc/server"
	"github.com/rs/cors"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/server/api"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"
	servergrpc "github.com/cosmos/cosmos-sdk/server/grpc"
	serverlog "github.com/cosmos/cosmos-sdk/server/log"
)

// drainTime is how long a stop waits for gRPC calls that are under way.
const drainTime = time.Second

// serve offers the stock RPC, gRPC and REST handlers on listeners of our own. CometBFT and the
// SDK would leave open connections attached to the stopped node, so that a client in the same
// process never saw a restart.
func (n *Node) serve(run *instance, ports listeners, rpcConfig *cmtcfg.RPCConfig, config *serverconfig.Config) error {
	self, err := grpc.NewClient(n.GRPC,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(
			grpc.ForceCodec(codec.NewProtoCodec(run.app.Codec.InterfaceRegistry()).GRPCCodec()),
			grpc.MaxCallRecvMsgSize(config.GRPC.MaxSendMsgSize)))
	if err != nil {
		return err
	}
	run.onClose(self.Close)

	clientCtx := run.app.ClientContext().WithChainID(n.network.ChainID()).WithHomeDir(n.home).WithClient(run.client)
	run.app.RegisterTxService(clientCtx)
	run.app.RegisterTendermintService(clientCtx)
	run.app.RegisterNodeService(clientCtx, *config)
	grpcServer, err := servergrpc.NewGRPCServer(clientCtx, run.app, config.GRPC)
	if err != nil {
		return fmt.Errorf("set up gRPC: %w", err)
	}
	go func() { _ = grpcServer.Serve(ports.grpc) }() // It ends when the listener closes.
	run.onClose(func() error {
		defer time.AfterFunc(drainTime, grpcServer.Stop).Stop()
		grpcServer.GracefulStop()
		return nil
	})

	rest := api.New(clientCtx.WithGRPCClient(self), n.logger, grpcServer)
	run.app.RegisterAPIRoutes(rest, config.API)
	n.serveHTTP(run, ports.rest, rest.GRPCGatewayRouter, rpcConfig)

	rpc, err := n.rpcHandler(run, rpcConfig)
	if err != nil {
		return fmt.Errorf("set up RPC: %w", err)
	}
	n.serveHTTP(run, ports.rpc, rpc, rpcConfig)
	return nil
}

func (n *Node) rpcHandler(run *instance, config *cmtcfg.RPCConfig) (http.Handler, error) {
	environment, err := run.comet.ConfigureRPC()
	if err != nil {
		return nil, err
	}
	routes := environment.GetRoutes()
	sockets := rpcserver.NewWebsocketManager(routes,
		rpcserver.ReadLimit(config.MaxBodyBytes),
		rpcserver.WriteChanCapacity(config.WebSocketWriteBufferSize),
		rpcserver.OnDisconnect(func(client string) {
			// It fails only if there is nothing to end.
			_ = run.comet.EventBus().UnsubscribeAll(context.Background(), client)
		}))
	mux := http.NewServeMux()
	mux.HandleFunc("/websocket", sockets.WebsocketHandler)
	rpcserver.RegisterRPCFuncs(mux, routes, n.httpLogger())
	return mux, nil
}

// serveHTTP serves handler to pages of any origin, with the limits of a stock node.
func (n *Node) serveHTTP(run *instance, port net.Listener, handler http.Handler, config *cmtcfg.RPCConfig) {
	limits := rpcserver.DefaultConfig()
	limits.MaxRequestBatchSize = config.MaxRequestBatchSize
	limits.MaxBodyBytes = config.MaxBodyBytes
	limits.MaxHeaderBytes = config.MaxHeaderBytes
	limits.WriteTimeout = max(limits.WriteTimeout, config.TimeoutBroadcastTxCommit+time.Second)
	go func() { _ = rpcserver.Serve(port, cors.AllowAll().Handler(handler), n.httpLogger(), limits) }()
	run.onClose(port.Close)
}

func (n *Node) httpLogger() serverlog.CometLoggerWrapper {
	return serverlog.CometLoggerWrapper{Logger: n.logger.With("module", "rpc-server")}
}
