package subscribe

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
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
	TrustedProxies     []netip.Prefix // whose X-Forwarded-For counts
}

func problemf(code, format string, args ...any) *sse.Problem {
	return &sse.Problem{Code: code, Message: fmt.Sprintf(format, args...)}
}

// client names whom a subscription counts against. Of X-Forwarded-For only the last
// entry is the proxy's own word: the client can write the others.
func (l Limits) client(peer string, forwardedFor []string) string {
	address := parseAddress(peer)
	if len(forwardedFor) > 0 && slices.ContainsFunc(l.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(address) }) {
		entries := forwardedFor[len(forwardedFor)-1]
		if forwarded := parseAddress(entries[strings.LastIndexByte(entries, ',')+1:]); forwarded.IsValid() {
			address = forwarded
		}
	}
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

// parseAddress reads an IP address with or without a port.
func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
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
