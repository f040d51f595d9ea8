package api

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
)

const (
	// outboxBytes bounds the large answers that clients have yet to read. Bulk reads have as much again.
	outboxBytes = 96 << 20
	// smallAnswer is the size up to which an answer is always sent.
	smallAnswer = 16 << 10
)

var errOutboxFull = status.Error(codes.ResourceExhausted, "too many large answers are waiting to be read; try again")

// outbox keeps clients that ask much and read slowly from filling the server's memory.
type outbox struct {
	limit int64
	room  map[bool]*semaphore.Weighted // by whether the request is a bulk read
}

func newOutbox(limit int64) outbox {
	return outbox{limit, map[bool]*semaphore.Weighted{false: semaphore.NewWeighted(limit), true: semaphore.NewWeighted(limit)}}
}

// reserve makes room for an answer. Release may be called more than once.
func (o outbox) reserve(ctx context.Context, size int) (release func(), err error) {
	if size <= smallAnswer {
		return func() {}, nil
	}
	room, held := o.room[gate.IsBulk(ctx)], min(int64(size), o.limit)
	if !room.TryAcquire(held) {
		return nil, errOutboxFull
	}
	return sync.OnceFunc(func() { room.Release(held) }), nil
}

// intercept turns each answer into a [mem.Buffer], for the server's codec to pass on. gRPC
// queues answers without limit for a client that does not read.
func (o outbox) intercept(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	res, err := handler(ctx, req)
	message, ok := res.(answer)
	if err != nil || !ok || message.Size() <= smallAnswer {
		return res, err
	}
	encoded, err := message.Marshal()
	if err != nil {
		return nil, err
	}
	release, err := o.reserve(ctx, len(encoded))
	if err != nil {
		return nil, err
	}
	runtime.AddCleanup(&encoded[0], func(release func()) { release() }, release) // a broken connection does not free its buffers
	return mem.NewBuffer(&encoded, onFree(release)), nil
}

// onFree is the pool of one buffer, which gRPC frees once it is sent.
type onFree func()

func (f onFree) Get(length int) *[]byte { return new(make([]byte, length)) }
func (f onFree) Put(*[]byte)            { f() }
