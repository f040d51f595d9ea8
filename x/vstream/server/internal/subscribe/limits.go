package subscribe

import (
	"fmt"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
)

// Limits bound what subscribers can ask of a hub. All the numbers are positive.
type Limits struct {
	MaxSubscriptions   int
	MaxPerClient       int // by IPv4 address, or IPv6 /64
	MaxCatchingUp      int // reads of the archive at once
	MaxBehind          int64
	MaxAhead           int64
	MaxRequestBytes    int
	CacheBytes         int
	StallTimeout       time.Duration
	CheckpointInterval time.Duration
	TrustedProxies     gate.Proxies
}

func problemf(code, format string, args ...any) *sse.Problem {
	return &sse.Problem{Code: code, Message: fmt.Sprintf(format, args...)}
}

// seats counts subscriptions, in all and by client.
type seats struct {
	limits   Limits
	mu       sync.Mutex
	total    int
	byClient map[string]int
}

func (s *seats) take(client string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.byClient[client] >= s.limits.MaxPerClient:
		return problemf(sse.CodeResourceExhausted, "%s already has %d subscriptions, which is the limit; put several filters in one", client, s.limits.MaxPerClient)
	case s.total >= s.limits.MaxSubscriptions:
		return problemf(sse.CodeResourceExhausted, "the server already has %d subscriptions, which is the limit; try later, or another server", s.limits.MaxSubscriptions)
	}
	s.total++
	s.byClient[client]++
	return nil
}

func (s *seats) release(client string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	if s.byClient[client]--; s.byClient[client] == 0 {
		delete(s.byClient, client)
	}
}

func (s *seats) taken() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}
