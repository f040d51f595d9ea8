package subscribe

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

var grpcCodes = map[string]codes.Code{
	sse.CodeInvalidArgument:   codes.InvalidArgument,
	sse.CodeOutOfRange:        codes.OutOfRange,
	sse.CodeResourceExhausted: codes.ResourceExhausted,
	sse.CodeUnavailable:       codes.Unavailable,
	sse.CodeInternal:          codes.Internal,
}

// refusalOf returns the problem for a refusal by the gate, and nil for any other error.
func refusalOf(err error) *sse.Problem {
	refusal := status.Convert(err)
	for code, grpcCode := range grpcCodes {
		if grpcCode == refusal.Code() {
			return &sse.Problem{Code: code, Message: refusal.Message()}
		}
	}
	return nil
}

type grpcTransport struct {
	stream  grpc.ServerStream
	stall   *time.Timer
	timeout time.Duration
	message []byte // being sent
}

func (t *grpcTransport) send(message []byte) error {
	t.message = message
	t.stall.Reset(t.timeout)
	err := t.stream.SendMsg(t)
	t.stall.Stop()
	t.message = nil
	return err
}

// Marshal hands the server's codec the message being sent, which is encoded already.
func (t *grpcTransport) Marshal() ([]byte, error) { return t.message, nil }

func (*grpcTransport) flush() error { return nil }

// Subscribe implements [serverv1.SubscriptionsServer].
func (h *Hub) Subscribe(request *serverv1.SubscribeRequest, stream serverv1.Subscriptions_SubscribeServer) error {
	ctx, cancel := h.bind(stream.Context())
	defer cancel(nil)
	var address string
	if p, ok := peer.FromContext(ctx); ok {
		address = p.Addr.String()
	}
	client := h.limits.TrustedProxies.Client(address, metadata.ValueFromIncomingContext(ctx, "x-forwarded-for"))
	t := &grpcTransport{stream: stream, timeout: h.limits.StallTimeout}
	t.stall = time.AfterFunc(time.Hour, func() { cancel(h.stalled()) })
	t.stall.Stop()

	// Only returning from the handler interrupts a send, so sending has a goroutine of its own.
	go func() {
		cancel(h.serve(ctx, client, formatGRPC, t, func() (sse.Request, error) { return h.fromProto(request) }))
	}()
	<-ctx.Done()
	if problem, ok := errors.AsType[*sse.Problem](context.Cause(ctx)); ok {
		return status.Error(grpcCodes[problem.Code], problem.Message)
	}
	return status.FromContextError(ctx.Err()).Err()
}

func (h *Hub) fromProto(request *serverv1.SubscribeRequest) (sse.Request, error) {
	if request.Size() > h.limits.MaxRequestBytes {
		return sse.Request{}, h.tooLarge()
	}
	r := sse.Request{FromHeight: request.FromHeight, Prove: request.Prove, FromJournalSequence: request.FromJournalSequence, Partial: request.Partial}
	for _, f := range request.Filters {
		converted := filter.Filter{Streams: f.Streams, Prefixes: f.Prefixes, Kinds: f.Kinds}
		for _, c := range f.Where {
			converted.Where = append(converted.Where, filter.Clause{Field: c.Field, Op: c.Op, Value: []byte(c.Value)})
		}
		r.Filters = append(r.Filters, converted)
	}
	return r, nil
}
