package server

import (
	"cmp"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// Config holds a server's settings. Start from [DefaultConfig].
type Config struct {
	// Reader names the nodes, of which there must be one, the trust root, and any other
	// servers to backfill from.
	Reader client.Config
	// DB is the archive: the path of an SQLite file, or a postgres:// URL.
	DB string
	// Retention is how long history is kept. With 0 all is.
	Retention time.Duration
	// RetentionByPrefix replaces Retention for the streams under some prefixes. The longest counts.
	RetentionByPrefix map[string]time.Duration
	// KeepHeaders is how long light blocks are kept, for readers whose trust root the nodes
	// have pruned. That of the server's own root stays for good. With 0 none is kept.
	KeepHeaders time.Duration
	// CacheMiB bounds the cache of proofs and light blocks.
	CacheMiB int

	// HTTPAddress and GRPCAddress are host:port to listen on. Port 0 takes a free one.
	HTTPAddress, GRPCAddress string
	// PrivateAddress, if set, serves metrics and listeners in place of HTTPAddress. Limits do not apply there.
	PrivateAddress string
	// TLSCert and TLSKey are PEM files. With them, all ports serve only TLS.
	TLSCert, TLSKey string
	// CORSOrigins are the origins of web pages that may call the server, or "*" for all.
	CORSOrigins []string
	// WebhookAllow are the hosts and networks that listeners' webhooks may call.
	WebhookAllow []string

	// Limits has those on all of the public's requests.
	Limits LimitConfig
	// Subscriptions has the limits on subscribers.
	Subscriptions SubscriptionConfig
	Listeners     ListenerConfig

	// Logger is [slog.Default] if nil.
	Logger *slog.Logger
}

// DefaultConfig returns the default settings of a server that keeps its files in a home
// folder and listens on loopback. Only Reader is left to set.
func DefaultConfig(home string) Config {
	return Config{
		DB:          filepath.Join(home, "archive", "archive.db"),
		KeepHeaders: client.DefaultTrustingPeriod,
		CacheMiB:    64,
		HTTPAddress: "127.0.0.1:26660",
		GRPCAddress: "127.0.0.1:26661",

		Limits:        defaultLimitConfig(),
		Subscriptions: defaultSubscriptionConfig(),
		Listeners:     defaultListenerConfig(home),
	}
}

// AddFlags binds a flag to each setting apart from Reader and Logger, with its present
// value as the default. The flags' names are also the keys of config/server.toml.
func (c *Config) AddFlags(set *pflag.FlagSet) {
	set.StringVar(&c.DB, "db", c.DB, "the archive: an SQLite file's `PATH`, or a postgres:// URL")
	set.DurationVar(&c.Retention, "retention", c.Retention, "remove history older than this, such as 90d (default: keep all)")
	set.Var((*prefixRetention)(&c.RetentionByPrefix), "prefix-retention", "`PREFIX=TIME`: keep the streams under a prefix this long instead, or with 0 for good; repeat it for more")
	set.DurationVar(&c.KeepHeaders, "keep-headers", c.KeepHeaders, "keep light blocks this long, for readers whose trust root the node has pruned; 0 keeps none")
	set.IntVar(&c.CacheMiB, "cache-mib", c.CacheMiB, "memory for proofs and light blocks, in `MiB`")
	set.StringVar(&c.HTTPAddress, "http-address", c.HTTPAddress, "`HOST:PORT` to serve HTTP on")
	set.StringVar(&c.GRPCAddress, "grpc-address", c.GRPCAddress, "`HOST:PORT` to serve gRPC on")
	set.StringVar(&c.PrivateAddress, "private-address", c.PrivateAddress, "`HOST:PORT` to serve /metrics and listeners on, which the HTTP port then does not")
	set.StringVar(&c.TLSCert, "tls-cert", c.TLSCert, "PEM `FILE` of the certificate chain; all ports then serve only TLS, and SIGHUP reads it again")
	set.StringVar(&c.TLSKey, "tls-key", c.TLSKey, "PEM `FILE` of the certificate's key")
	set.StringArrayVar(&c.CORSOrigins, "cors-origin", c.CORSOrigins, "`ORIGIN` of web pages that may call the server, or * for all; repeat it for more")
	c.Limits.addFlags(set)
	c.Subscriptions.addFlags(set)
	c.Listeners.addFlags(set)
	set.StringSliceVar(&c.WebhookAllow, "webhook-allow", c.WebhookAllow,
		"`HOST` that listeners' webhooks may call: a public name, *.name, an address or a network; repeat it for more (default: none)")
	cmdline.AllowDays(set)
}

func (c *Config) prepare() error {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Reader.Logger = cmp.Or(c.Reader.Logger, c.Logger)
	switch {
	case len(c.Reader.Nodes) == 0:
		return errors.New("a server needs a node")
	case c.Retention < 0 || c.KeepHeaders < 0 || c.CacheMiB < 0:
		return errors.New("retention, keep-headers and cache-mib cannot be negative")
	case c.HTTPAddress == "" || c.GRPCAddress == "":
		return errors.New("http-address and grpc-address must each be HOST:PORT")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("give both tls-cert and tls-key, or neither")
	}
	if _, err := c.Subscriptions.limits(); err != nil {
		return err
	}
	if err := errors.Join(archive.CheckLocation(c.DB), checkRetention(c.RetentionByPrefix), c.Limits.prepare(), c.Listeners.check(), checkOrigins(c.CORSOrigins)); err != nil || c.Reader.NoVerify {
		return err
	}
	return c.Reader.Trust.Validate()
}
