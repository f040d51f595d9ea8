package server

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/subscribe"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// SubscriptionConfig bounds what subscribers can ask of a server. All its numbers are positive.
type SubscriptionConfig struct {
	// Max bounds all subscriptions, and MaxPerClient those of one IPv4 address or IPv6 /64.
	Max, MaxPerClient int
	// MaxCatchingUp is how many subscribers read the archive at once. The others wait.
	MaxCatchingUp int
	// MaxBehind and MaxAhead are how many blocks a start may be from the newest. For a cursor
	// they count journal entries. MaxBehind does not apply while retention by prefix has cut
	// into blocks, since a client could then not read whole blocks instead.
	MaxBehind, MaxAhead int64
	// MaxRequestKiB bounds a request.
	MaxRequestKiB int
	// CacheMiB bounds the blocks and encodings that subscribers share.
	CacheMiB int
	// StallTimeout is how long a subscriber may leave a message unread before it is dropped.
	StallTimeout time.Duration
	// CheckpointInterval is the longest time between two checkpoints.
	CheckpointInterval time.Duration
	// TrustedProxies are the addresses or CIDR ranges whose last X-Forwarded-For entry names the client.
	TrustedProxies []string
}

func defaultSubscriptionConfig() SubscriptionConfig {
	return SubscriptionConfig{
		Max: 1024, MaxPerClient: 256, MaxCatchingUp: 8, MaxBehind: 50_000, MaxAhead: 1000,
		MaxRequestKiB: 2048, CacheMiB: 64, StallTimeout: time.Minute, CheckpointInterval: 10 * time.Second,
	}
}

func (c *SubscriptionConfig) addFlags(set *pflag.FlagSet) {
	set.IntVar(&c.Max, "max-subscriptions", c.Max, "the most subscriptions at once")
	set.IntVar(&c.MaxPerClient, "max-subscriptions-per-client", c.MaxPerClient, "the most subscriptions from one IPv4 address or IPv6 /64")
	set.IntVar(&c.MaxCatchingUp, "max-catching-up", c.MaxCatchingUp, "the most subscribers that read the archive at once; others wait")
	set.Int64Var(&c.MaxBehind, "max-blocks-behind", c.MaxBehind, "how far back a subscription may start")
	set.Int64Var(&c.MaxAhead, "max-blocks-ahead", c.MaxAhead, "how far ahead a subscription may start")
	set.IntVar(&c.MaxRequestKiB, "max-subscribe-request-kib", c.MaxRequestKiB, "the largest request to subscribe, in `KiB`")
	set.IntVar(&c.CacheMiB, "subscription-cache-mib", c.CacheMiB, "memory for the blocks that subscribers share, in `MiB`")
	set.DurationVar(&c.StallTimeout, "stall-timeout", c.StallTimeout, "drop a subscriber that reads nothing for this long")
	set.DurationVar(&c.CheckpointInterval, "checkpoint-interval", c.CheckpointInterval, "the longest time between a subscription's checkpoints")
	set.StringArrayVar(&c.TrustedProxies, "trusted-proxy", c.TrustedProxies, "`ADDRESS` or CIDR range of a proxy whose X-Forwarded-For names the client; repeat it for more")
}

func (c SubscriptionConfig) limits() (subscribe.Limits, error) {
	limits := subscribe.Limits{
		MaxSubscriptions: c.Max, MaxPerClient: c.MaxPerClient, MaxCatchingUp: c.MaxCatchingUp, MaxBehind: c.MaxBehind, MaxAhead: c.MaxAhead,
		MaxRequestBytes: c.MaxRequestKiB << 10, CacheBytes: c.CacheMiB << 20, StallTimeout: c.StallTimeout, CheckpointInterval: c.CheckpointInterval,
	}
	for _, setting := range []struct {
		name  string
		value int64
	}{
		{"max-subscriptions", int64(c.Max)},
		{"max-subscriptions-per-client", int64(c.MaxPerClient)},
		{"max-catching-up", int64(c.MaxCatchingUp)},
		{"max-blocks-behind", c.MaxBehind},
		{"max-blocks-ahead", c.MaxAhead},
		{"max-subscribe-request-kib", int64(limits.MaxRequestBytes)},
		{"subscription-cache-mib", int64(limits.CacheBytes)},
		{"stall-timeout", int64(c.StallTimeout)},
		{"checkpoint-interval", int64(c.CheckpointInterval)},
	} {
		if setting.value < 1 {
			return limits, errors.New(setting.name + " must be positive")
		}
	}
	for _, text := range c.TrustedProxies {
		proxies, err := netip.ParsePrefix(text)
		if address, single := netip.ParseAddr(text); single == nil {
			proxies = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		} else if err != nil {
			return limits, fmt.Errorf("trusted-proxy %q is not an IP address or a range such as 10.0.0.0/8", text)
		}
		limits.TrustedProxies = append(limits.TrustedProxies, proxies)
	}
	return limits, nil
}

func (s *Server) mountSubscriptions() error {
	limits, err := s.config.Subscriptions.limits()
	if err != nil {
		return err
	}
	hub := subscribe.New(s.archive, s.reader.Pool.ChainID, limits, s.metrics, s.config.Logger)
	s.mux.Handle("GET "+sse.Path, hub)
	s.mux.Handle("POST "+sse.Path, hub)
	serverv1.RegisterSubscriptionsServer(s.grpc, hub)
	s.run(func(ctx context.Context) error { hub.Run(ctx); return nil })
	return nil
}
