package api

import (
	"context"
	"runtime"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
)

const (
	// outboxBytes bounds the large answers that clients have yet to read. Bulk reads have as much again.
	outboxBytes = 96 << 20
	// smallAnswer is how much a connection may always have unread.
	smallAnswer = 16 << 10
	// leastBuffer is above the size from which gRPC says when it has sent a buffer.
	leastBuffer = 2 << 10
)

var errOutboxFull = status.Error(codes.ResourceExhausted, "too many answers are waiting to be read; try again")

// outbox keeps clients that ask much and read slowly from filling the server's memory.
type outbox struct{ live, bulk *gate.Quota }

func newOutbox(limit int) outbox { return outbox{gate.NewQuota(limit), gate.NewQuota(limit)} }

// reserve makes room for an answer. Release may be called more than once.
func (o outbox) reserve(ctx context.Context, size int) (release func(), err error) {
	if size <= smallAnswer {
		return func() {}, nil
	}
	return o.take(ctx, size)
}

func (o outbox) take(ctx context.Context, size int) (release func(), err error) {
	room := o.live
	if gate.IsBulk(ctx) {
		room = o.bulk
	}
	if release = room.Take(ctx, size); release == nil {
		return nil, errOutboxFull
	}
	return release, nil
}

// intercept turns each answer into a [mem.Buffer], for the server's codec to pass on. gRPC
// queues answers without limit for a client that does not read.
func (o outbox) intercept(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	res, err := handler(ctx, req)
	message, ok := res.(answer)
	if err != nil || !ok {
		return res, err
	}
	encoded, err := message.Marshal()
	if err != nil {
		return nil, err
	}
	encoded = slices.Grow(encoded, max(leastBuffer-len(encoded), 0))
	unread, sent := gate.Queue(ctx, cap(encoded))
	release := sent
	if unread > smallAnswer {
		free, err := o.take(ctx, cap(encoded))
		if err != nil {
			sent()
			return nil, err
		}
		release = func() { sent(); free() }
	}
	runtime.AddCleanup(&encoded[:1][0], func(release func()) { release() }, release) // a broken connection does not free its buffers
	return mem.NewBuffer(&encoded, onFree(release)), nil
}

// onFree is the pool of one buffer, which gRPC frees once it is sent.
type onFree func()

func (f onFree) Get(length int) *[]byte { return new(make([]byte, length)) }
func (f onFree) Put(*[]byte)            { f() }
