// Package gate stands between the public and the server's services, over HTTP and gRPC. It
// bounds each client's connections and rate, the memory that all requests hold, and the
// items that one may be decoded into. A [Lane] shares out work fairly among clients.
//
// Its refusals are gRPC statuses. RESOURCE_EXHAUSTED is HTTP 429, and passes with time.
package gate

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// TransferTime is how long a client has to send its request, and to read the answer.
	TransferTime = 30 * time.Second
	// answerUnit is how many bytes of an answer count as one more request.
	answerUnit = 16 << 10
	// refusalDelay slows down a client that ignores Retry-After.
	refusalDelay = 200 * time.Millisecond
)

// Limits bound what the public can ask of a server. All the numbers are positive.
type Limits struct {
	// Rate and Burst are a client's requests a second and at once. Its bulk reads have as
	// many again, so that catching up does not use up what following needs.
	Rate, Burst int
	// MaxConnections and MaxPerClient bound connections and, apart from them, requests under way.
	MaxConnections, MaxPerClient int
	// RequestBytes is the memory that all requests may hold. Open subscriptions have twice that.
	RequestBytes int
	Proxies      Proxies
}

// Gate is safe for concurrent use.
type Gate struct {
	limits  Limits
	budget  *budget
	lasting *Quota
	metrics *metrics

	mu      sync.Mutex
	all     usage
	clients map[string]*client
	sweepAt int // the number of clients at which the idle ones are forgotten
}

type usage struct{ connections, requests int }

type client struct {
	usage
	name       string
	live, bulk *rate.Limiter
}

// New returns a gate, and registers its metrics.
func New(limits Limits, registry prometheus.Registerer) *Gate {
	g := &Gate{limits: limits, budget: newBudget(limits.RequestBytes), lasting: NewQuota(2 * limits.RequestBytes), clients: map[string]*client{}}
	g.metrics = newMetrics(registry, g)
	return g
}

// client needs the lock.
func (g *Gate) client(name string) *client {
	if c := g.clients[name]; c != nil {
		return c
	}
	if full := float64(g.limits.Burst); len(g.clients) >= g.sweepAt {
		maps.DeleteFunc(g.clients, func(_ string, c *client) bool {
			return c.usage == usage{} && c.live.Tokens() >= full && c.bulk.Tokens() >= full
		})
		g.sweepAt = max(2*len(g.clients), 1024)
	}
	bucket := func() *rate.Limiter { return rate.NewLimiter(rate.Limit(g.limits.Rate), g.limits.Burst) }
	g.clients[name] = &client{name: name, live: bucket(), bulk: bucket()}
	return g.clients[name]
}

func exhaustedf(format string, args ...any) error {
	return status.Errorf(codes.ResourceExhausted, format, args...)
}

// visit is one request under way.
type visit struct {
	gate   *Gate
	client *client
	began  time.Time
	bulk   atomic.Bool
	turn   atomic.Pointer[func()] // leaves the lane that it holds
	memory *charge
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

// clientOf returns nil for the server's own work.
func clientOf(ctx context.Context) *client {
	if v := visitOf(ctx); v != nil {
		return v.client
	}
	return nil
}

// begin counts a request, which must then be ended whether or not it is refused.
func (g *Gate) begin(name string, from *conn, metered bool) (*visit, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.client(name)
	c.requests++
	g.all.requests++
	v := &visit{gate: g, client: c, began: time.Now()}
	switch {
	case from != nil && from.excess != nil:
		return v, from.excess
	case c.requests > g.limits.MaxPerClient:
		return v, exhaustedf("%s already has %d requests under way, which is the limit", name, g.limits.MaxPerClient)
	case g.all.requests > g.limits.MaxConnections:
		return v, exhaustedf("the server already has %d requests under way, which is the limit; try later, or another server", g.limits.MaxConnections)
	case metered && !c.live.Allow():
		return v, v.tooFast()
	}
	return v, nil
}

func (v *visit) tooFast() error {
	return exhaustedf("%s is past the limit of %d requests a second, in which each %d KiB of an answer counts as one", v.client.name, v.gate.limits.Rate, answerUnit>>10)
}

// sent counts an answer against the client's rate, which may leave it in debt.
func (v *visit) sent(bytes int) {
	bucket := v.client.live
	if v.bulk.Load() {
		bucket = v.client.bulk
	}
	if units := min(bytes/answerUnit, v.gate.limits.Burst); units > 0 {
		bucket.ReserveN(time.Now(), units)
	}
}

func (v *visit) end(route, code string) {
	v.release()
	if v.memory != nil {
		v.memory.close()
	}
	v.gate.metrics.observe(route, code, time.Since(v.began))
	v.gate.mu.Lock()
	defer v.gate.mu.Unlock()
	v.client.requests--
	v.gate.all.requests--
}

// MarkBulk says that a request reads old history or state. It then counts against the
// client's rate for those, and not against that for the rest.
func MarkBulk(ctx context.Context) error {
	v := visitOf(ctx)
	if v == nil || v.bulk.Swap(true) {
		return nil
	}
	v.client.live.ReserveN(time.Now(), -1) // gives back what begin took
	if v.client.bulk.Allow() {
		return nil
	}
	time.Sleep(refusalDelay)
	return v.tooFast()
}

// IsBulk reports whether [MarkBulk] was called for a request.
func IsBulk(ctx context.Context) bool {
	v := visitOf(ctx)
	return v != nil && v.bulk.Load()
}

// IsPublic reports whether a context is a request's that came through a gate.
func IsPublic(ctx context.Context) bool { return visitOf(ctx) != nil }
