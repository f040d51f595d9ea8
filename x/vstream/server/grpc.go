package server

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	gogoproto "github.com/cosmos/gogoproto/proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/reflection"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
)

const (
	maxGRPCRequestBytes = 2 << 20
	maxGRPCStreams      = 1024 // on one connection
)

var errStopping = status.Error(codes.Unavailable, "the server is stopping")

func (s *Server) newGRPCServer(secure *tls.Config) *grpc.Server {
	options := append(s.gate.GRPCOptions(),
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.MaxRecvMsgSize(max(maxGRPCRequestBytes, s.config.Subscriptions.MaxRequestKiB<<10)),
		grpc.MaxConcurrentStreams(maxGRPCStreams),
		grpc.ConnectionTimeout(drainTime), // Stop waits for handshakes
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (res any, err error) {
			err = s.guard(ctx, info.FullMethod, func(ctx context.Context) (err error) {
				res, err = handler(ctx, req)
				return err
			})
			return res, err
		}, func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			return s.service.Intercept(ctx, req, info, handler) // which is mounted later
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return s.guard(stream.Context(), info.FullMethod, func(ctx context.Context) error {
				return handler(service, boundStream{stream, ctx})
			})
		}),
	)
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	server := grpc.NewServer(options...)
	described := reflection.ServerOptions{Services: server, DescriptorResolver: gogoproto.HybridResolver}
	reflectionv1.RegisterServerReflectionServer(server, reflection.NewServerV1(described))
	reflectionv1alpha.RegisterServerReflectionServer(server, reflection.NewServer(described))
	return server
}

// guard runs a call with a context that ends when the server stops, and keeps a panic to that call.
func (s *Server) guard(ctx context.Context, method string, call func(context.Context) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	defer func() {
		if cause := recover(); cause != nil {
			s.reportPanic(method, cause)
			err = status.Error(codes.Internal, "the server failed on this request")
		} else if err != nil && s.ctx.Err() != nil {
			err = errStopping
		}
	}()
	return call(ctx)
}

type boundStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (b boundStream) Context() context.Context { return b.ctx }

// codec lets a message encode itself, as the generated ones do. So bytes that were
// encoded once go to any number of clients without a copy.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	switch message := v.(type) {
	case mem.Buffer:
		return mem.BufferSlice{message}, nil
	case interface{ Marshal() ([]byte, error) }:
		encoded, err := message.Marshal()
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if message, ok := v.(interface {
		gogoproto.Message
		Unmarshal([]byte) error
	}); ok {
		encoded := data.Materialize()
		if err := gate.CheckItems(encoded, message); err != nil {
			return errors.New(status.Convert(err).Message())
		}
		return message.Unmarshal(encoded)
	}
	return c.CodecV2.Unmarshal(data, v)
}
