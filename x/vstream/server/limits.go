package server

import (
	"cmp"
	"errors"

	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
)

const (
	// burstSeconds is how much of its rate a client may use at once.
	burstSeconds  = 10
	minRequestMiB = 16 // holds the largest request
	maxLimit      = 1 << 24
)

// LimitConfig bounds what the public can ask of a server. A zero field takes its default.
// A client is an IPv4 address or an IPv6 /64, or whom [SubscriptionConfig.TrustedProxies] name.
type LimitConfig struct {
	// Rate is a client's requests a second, in which each 16 KiB of an answer counts as
	// one more. Its reads of old history and state have as many again.
	Rate int
	// MaxConnections and MaxConnectionsPerClient bound connections, and also requests
	// under way. The limits on subscriptions are added to both, and that on listeners'
	// connections to the first.
	MaxConnections, MaxConnectionsPerClient int
	// RequestMemoryMiB bounds the memory that all requests hold.
	RequestMemoryMiB int
}

func defaultLimitConfig() LimitConfig {
	return LimitConfig{Rate: 5000, MaxConnections: 8192, MaxConnectionsPerClient: 4096, RequestMemoryMiB: 64}
}

func (c *LimitConfig) addFlags(set *pflag.FlagSet) {
	set.IntVar(&c.Rate, "rate-limit", c.Rate, "allow each client `N` requests a second; 16 KiB of an answer count as one")
	set.IntVar(&c.MaxConnections, "max-connections", c.MaxConnections, "allow `N` connections and requests under way, beside subscriptions and listeners")
	set.IntVar(&c.MaxConnectionsPerClient, "max-connections-per-client", c.MaxConnectionsPerClient, "allow `N` of those from one IPv4 address or IPv6 /64")
	set.IntVar(&c.RequestMemoryMiB, "request-memory-mib", c.RequestMemoryMiB, "memory for all requests under way, in `MiB`")
}

func (c *LimitConfig) prepare() error {
	d := defaultLimitConfig()
	*c = LimitConfig{
		cmp.Or(c.Rate, d.Rate), cmp.Or(c.MaxConnections, d.MaxConnections),
		cmp.Or(c.MaxConnectionsPerClient, d.MaxConnectionsPerClient), cmp.Or(c.RequestMemoryMiB, d.RequestMemoryMiB),
	}
	switch {
	case min(c.Rate, c.MaxConnections, c.MaxConnectionsPerClient) < 1 || c.RequestMemoryMiB < minRequestMiB:
		return errors.New("rate-limit, max-connections and max-connections-per-client must be positive, and request-memory-mib at least 16")
	case max(c.Rate, c.MaxConnections, c.MaxConnectionsPerClient, c.RequestMemoryMiB) > maxLimit:
		return errors.New("rate-limit, max-connections, max-connections-per-client and request-memory-mib can be at most 16777216")
	}
	return nil
}

func (c *Config) gateLimits() (gate.Limits, error) {
	subscriptions, err := c.Subscriptions.limits()
	return gate.Limits{
		Rate: c.Limits.Rate, Burst: burstSeconds * c.Limits.Rate, RequestBytes: c.Limits.RequestMemoryMiB << 20, Proxies: subscriptions.TrustedProxies,
		MaxConnections: c.Limits.MaxConnections + min(c.Subscriptions.Max, maxLimit) + min(c.Listeners.MaxConnections, maxLimit),
		MaxPerClient:   c.Limits.MaxConnectionsPerClient + min(c.Subscriptions.MaxPerClient, maxLimit),
	}, err
}
