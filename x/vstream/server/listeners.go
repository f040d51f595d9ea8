package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/webhook"
)

const minListenerLease = 100 * time.Millisecond

// ListenerConfig holds the settings of durable listeners.
type ListenerConfig struct {
	// TokenFile holds the operator's token, which is never logged. If it does not exist, it is
	// made readable by its owner only. Servers that share an archive should have copies of one.
	TokenFile string
	// MaxListeners bounds the listeners in the archive, and MaxConnections this
	// server's WebSockets and, apart from them, its POSTs under way.
	MaxListeners, MaxConnections int
	// Lease is how long a server that has fallen silent keeps its listeners from others.
	Lease time.Duration
	// MaxMetrics is how many listeners have metrics of their own: those furthest behind.
	MaxMetrics int
}

func defaultListenerConfig(home string) ListenerConfig {
	return ListenerConfig{
		TokenFile:    tokenfile.Path(home),
		MaxListeners: listeners.DefaultMaxListeners, MaxConnections: 1024, Lease: listeners.DefaultLease, MaxMetrics: listeners.DefaultMaxMetrics,
	}
}

func (c *ListenerConfig) addFlags(set *pflag.FlagSet) {
	set.StringVar(&c.TokenFile, "token-file", c.TokenFile, "`FILE` with the operator's token for listeners, which is made if it does not exist")
	set.IntVar(&c.MaxListeners, "max-listeners", c.MaxListeners, "allow `N` listeners in the archive")
	set.IntVar(&c.MaxConnections, "max-listener-connections", c.MaxConnections, "allow `N` WebSockets of listeners' subscribers, and as many POSTs at once")
	set.IntVar(&c.MaxMetrics, "max-listener-metrics", c.MaxMetrics, "give metrics of their own to the `N` listeners that are furthest behind")
	set.DurationVar(&c.Lease, "listener-lease", c.Lease, "how long a silent server keeps its listeners from others on the same PostgreSQL")
}

func (c *ListenerConfig) check() error {
	switch {
	case c.TokenFile == "":
		return errors.New("token-file must name a file")
	case c.MaxListeners < 1 || c.MaxConnections < 1:
		return errors.New("max-listeners and max-listener-connections must be at least 1")
	case c.MaxMetrics < 0:
		return errors.New("max-listener-metrics cannot be negative")
	case c.Lease < minListenerLease:
		return errors.New("listener-lease must be at least " + minListenerLease.String())
	}
	return nil
}

func (s *Server) mountListeners() error {
	c := s.config.Listeners
	token, err := tokenfile.Ensure(c.TokenFile)
	if err != nil {
		return err
	}
	allowed, err := webhook.ParseAllowList(s.config.WebhookAllow)
	if err != nil {
		return fmt.Errorf("%w: %w", client.ErrBadRequest, err)
	}
	host, _ := os.Hostname() // Servers that share a name only take a listener from each other once.
	engine := listeners.New(s.archive, listeners.Config{
		Name: host + " " + s.httpListener.Addr().String(), MaxListeners: c.MaxListeners, Lease: c.Lease,
		Retention: s.config.shortestRetention(), MaxMetrics: c.MaxMetrics, WebhookAllow: allowed, Logger: s.config.Logger,
	})
	tokens := access.NewKeeper(s.archive, token)
	s.private.Handle(listenerrpc.Path, listenerrpc.NewHandler(s.ctx, engine, listenerrpc.Config{
		Tokens: tokens, Origins: s.config.CORSOrigins, MaxConnections: c.MaxConnections,
	}))
	s.listenerMetrics = func(r *http.Request) prometheus.Gatherer {
		ctx, cancel := context.WithTimeout(r.Context(), probeTime)
		defer cancel()
		return engine.Metrics(tokens.MaySeeAll(ctx, listenerrpc.TokenOf(r)))
	}
	s.run(func(ctx context.Context) error { engine.Run(ctx); return nil })
	s.run(func(ctx context.Context) error { tokens.Run(ctx); return nil })
	return nil
}
