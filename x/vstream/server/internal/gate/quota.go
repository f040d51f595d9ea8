package gate

import (
	"context"
	"sync"
	"time"
)

// quotaShares is how many clients it takes to use up a quota.
const quotaShares = 3

// Quota is memory that is refused to newcomers once it is taken. No client gets more than
// a share of it, other than for one thing that is larger.
type Quota struct {
	limit int

	mu       sync.Mutex
	used     int
	byClient map[*client]int
}

// NewQuota returns a quota of so many bytes.
func NewQuota(limit int) *Quota { return &Quota{limit: limit, byClient: map[*client]int{}} }

// Take returns nil if a request cannot have the bytes. Release may be called more than once.
func (q *Quota) Take(ctx context.Context, bytes int) (release func()) {
	c, bytes := clientOf(ctx), min(bytes, q.limit)
	q.mu.Lock()
	defer q.mu.Unlock()
	if held := q.byClient[c]; q.used+bytes > q.limit || held > 0 && held+bytes > q.limit/quotaShares {
		return nil
	}
	q.used += bytes
	q.byClient[c] += bytes
	return sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.used -= bytes
		if q.byClient[c] -= bytes; q.byClient[c] == 0 {
			delete(q.byClient, c)
		}
	})
}

// Settle moves the memory of a request that will last, as a subscription does, to a quota
// of its own, where later requests cannot crowd it out.
func Settle(ctx context.Context) (release func(), _ error) {
	v := visitOf(ctx)
	if v == nil {
		return func() {}, nil
	}
	if bytes := v.memory.clear(); bytes <= smallRequest {
		return func() {}, nil
	} else if release = v.gate.lasting.Take(ctx, bytes); release == nil {
		return nil, exhaustedf("too many large subscriptions are open; name fewer streams, or try later")
	}
	return release, nil
}

// Queue notes an answer that gRPC is about to queue, and returns how many bytes its
// connection then has unread. The connection is closed unless sent is called in time.
func Queue(ctx context.Context, bytes int) (unread int, sent func()) {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok {
		return bytes, func() {}
	}
	conn := c.conn
	late := time.AfterFunc(TransferTime, func() { _ = conn.Close() })
	return int(conn.unread.Add(int64(bytes))), sync.OnceFunc(func() {
		late.Stop()
		conn.unread.Add(-int64(bytes))
	})
}
