package gate

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	// decodedGrowth is about how much more memory a valid request takes once it is decoded.
	decodedGrowth = 3
	// These keep small what a connection and a stream can make the server hold uncharged.
	readBufferBytes   = 4 << 10
	maxMetadataBytes  = 16 << 10
	streamWindowBytes = 64 << 10
)

// GRPCListener puts the connections of a server with [Gate.GRPCOptions] through the gate.
func (g *Gate) GRPCListener(port *net.TCPListener) net.Listener {
	return &listener{TCPListener: port, gate: g, growth: 2}
}

// GRPCOptions admit a server's calls. Its codec should use [CheckItems].
func (g *Gate) GRPCOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(g.admitCall), grpc.ChainUnaryInterceptor(interceptUnary), grpc.ChainStreamInterceptor(interceptStream),
		grpc.ReadBufferSize(readBufferBytes), grpc.MaxHeaderListSize(maxMetadataBytes), grpc.StaticStreamWindowSize(streamWindowBytes),
	}
}

// call is a visit over gRPC.
type call struct {
	*visit
	conn    *conn
	reached atomic.Bool // its method
	arrived func()      // says that the first message has
	finish  func(method string, err error)
}

type callKey struct{}

// admitCall runs when a call's header has come, before any of its message is read.
func (g *Gate) admitCall(ctx context.Context, info *tap.Info) (context.Context, error) {
	from, _ := peer.FromContext(ctx)
	c := &call{conn: connOf(from.Addr)}
	var err error
	if c.visit, err = g.begin(g.limits.Proxies.Client(from.Addr.String(), info.Header.Get("x-forwarded-for")), c.conn, true); err != nil {
		c.end("", status.Code(err).String())
		return ctx, err
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(context.WithValue(ctx, visitKey{}, c.visit), callKey{}, c))
	c.memory = g.budget.open(func() { cancel(errCrowdedOut) })
	late, arrived := time.AfterFunc(TransferTime, func() { cancel(nil) }), c.conn.await()
	c.arrived = func() { late.Stop(); arrived() }
	var once sync.Once
	c.finish = func(method string, err error) {
		once.Do(func() { c.arrived(); c.end(method, status.Code(err).String()) })
	}
	// A call that is malformed, or for no method, reaches no interceptor.
	context.AfterFunc(ctx, func() {
		if !c.reached.Load() {
			c.finish("", status.Error(codes.Canceled, ""))
		}
	})
	return ctx, nil
}

func (c *call) received(message any) {
	c.arrived()
	c.memory.clear()
	if sized, ok := message.(interface{ Size() int }); ok {
		c.memory.add(decodedGrowth * sized.Size())
	}
}

// ended counts a call that reached its method, and returns its error.
func (c *call) ended(ctx context.Context, method string, err error) error {
	if err != nil && errors.Is(context.Cause(ctx), errCrowdedOut) {
		err = errCrowdedOut
	}
	c.finish(method, err)
	c.release() // if the client left first, the turn may have come after the call's end
	c.memory.clear()
	return err
}

func interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	c := ctx.Value(callKey{}).(*call)
	c.reached.Store(true)
	c.received(req)
	res, err := handler(ctx, req)
	if encoded, ok := res.(mem.Buffer); ok {
		c.sent(encoded.Len())
	}
	return res, c.ended(ctx, info.FullMethod, err)
}

func interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	c := stream.Context().Value(callKey{}).(*call)
	c.reached.Store(true)
	return c.ended(stream.Context(), info.FullMethod, handler(service, chargedStream{stream, c}))
}

type chargedStream struct {
	grpc.ServerStream
	call *call
}

func (s chargedStream) RecvMsg(message any) error {
	defer s.call.conn.await()()
	err := s.ServerStream.RecvMsg(message)
	if err == nil {
		s.call.received(message)
	}
	return err
}
