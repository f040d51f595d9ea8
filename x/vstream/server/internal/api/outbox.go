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
)

const (
	// outboxBytes bounds the large answers that one port's clients have yet to read.
	outboxBytes = 256 << 20
	// smallAnswer is the size up to which an answer is always sent.
	smallAnswer = 16 << 10
)

var errOutboxFull = status.Error(codes.ResourceExhausted, "too many large answers are waiting to be read; try again")

// outbox keeps clients that ask much and read slowly from filling the server's memory.
type outbox struct {
	limit int64
	room  *semaphore.Weighted
}

func newOutbox(limit int64) outbox { return outbox{limit, semaphore.NewWeighted(limit)} }

// reserve makes room for an answer. Release may be called more than once.
func (o outbox) reserve(size int) (release func(), err error) {
	if size <= smallAnswer {
		return func() {}, nil
	}
	held := min(int64(size), o.limit)
	if !o.room.TryAcquire(held) {
		return nil, errOutboxFull
	}
	return sync.OnceFunc(func() { o.room.Release(held) }), nil
}

// BoundAnswers returns an interceptor that turns each answer into a [mem.Buffer], for the
// server's codec to pass on. gRPC queues answers without limit for a client that does not read.
func BoundAnswers() grpc.UnaryServerInterceptor { return newOutbox(outboxBytes).intercept }

func (o outbox) intercept(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	res, err := handler(ctx, req)
	answer, ok := res.(message)
	if err != nil || !ok || answer.Size() <= smallAnswer {
		return res, err
	}
	encoded, err := answer.Marshal()
	if err != nil {
		return nil, err
	}
	release, err := o.reserve(len(encoded))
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
