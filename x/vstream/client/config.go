package client

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net/http"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
)

// DefaultTrustingPeriod is two thirds of the SDK's default unbonding time.
const DefaultTrustingPeriod = reader.DefaultTrustingPeriod

// TrustRoot is a header that is known to be the chain's. Take it from somewhere other
// than the sources that it will check: a node of your own, or several that agree.
type TrustRoot struct {
	ChainID string
	Height  int64
	Hash    []byte // the block's hash
}

// Validate checks the root's form.
func (r TrustRoot) Validate() error { return reader.TrustRoot(r).Validate() }

// Config says where to read and what to trust. A source and the trust root are required.
type Config struct {
	// Nodes are the RPC addresses of unmodified nodes, such as "http://localhost:26657".
	// Reads go to the one that is furthest ahead, and move on if it fails. New headers
	// are compared with the others', to notice a fork.
	Nodes []string
	// Servers are the HTTP addresses of stream servers, such as "http://localhost:26660".
	// One is enough for every read, and has the history that nodes prune. They are trusted
	// no more than nodes, and are asked first when equally far ahead.
	Servers []string
	// Witnesses are nodes that are asked only for headers. If there are any, no header
	// is believed until one of them confirms it.
	Witnesses []string

	// Headers has the HTTP header fields, such as a provider's key, for each of the addresses
	// above, spelled as it is there. A key may also stand in an address's path, query or
	// user name. Messages show only the scheme, host and port.
	Headers map[string]http.Header
	// RootCAs, if set, replaces the system's certificate authorities. Proxies come from
	// HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
	RootCAs *x509.CertPool

	// Trust is where verification starts.
	Trust TrustRoot
	// TrustFunc, if set, is asked for a newer root when the newest trusted header has expired,
	// or no source has the headers that lead on from it. Whatever it returns is believed: see
	// [QuorumRoot]. Reads retry while it fails. If Trust has no height, [Dial] asks it for the
	// first root too, and StateDir is not used.
	TrustFunc func(context.Context) (TrustRoot, error)
	// TrustingPeriod is how long a verified header can vouch for later ones. Keep it
	// well below the chain's unbonding time. The default is [DefaultTrustingPeriod].
	TrustingPeriod time.Duration
	// StateDir keeps the newest verified header between runs, so that trust lasts for
	// as long as some reader runs once in each trusting period. Any number of
	// processes may share it. By default nothing is kept.
	StateDir string
	// NoVerify turns off headers and proofs, so that a source can make up anything.
	// Of the trust root only the chain ID is then used, if it is set.
	NoVerify bool
	// MaxAge makes Latest and Snapshot fail with [ErrStale] if the newest header is
	// older. By default there is no limit.
	MaxAge time.Duration

	// Timeout is how long a read that is not a follower retries, or waits for the next
	// header. The default is 20 seconds.
	Timeout time.Duration
	// RequestTimeout is how long a source has for a small request. It has as long again
	// for each MiB that arrives, and for each 64 MiB that might. The default is 10 seconds.
	RequestTimeout time.Duration
	// PollInterval is how often followers ask for news, in case an event was lost. One
	// request serves all streams. The default is 1 second.
	PollInterval time.Duration
	// MemoryBudget is about how many bytes of values the client holds for all streams
	// that are catching up. A longer backlog is fetched twice. The default is 64 MiB.
	MemoryBudget int

	// Logger hears of sources that fail, recover or lie. By default it is [slog.Default].
	Logger *slog.Logger
	// OnLiar, if set, is called once for each source that is caught lying, even if
	// others then answer. It may be called from any goroutine, and must not block.
	OnLiar func(*VerificationError)
}

// internal has a counterpart for the server, which cannot reach it: ingest.ReaderConfig.
func (c Config) internal() reader.Config {
	config := reader.Config{
		Nodes: c.Nodes, Servers: c.Servers, Witnesses: c.Witnesses,
		Transport: transport.Options{Headers: c.Headers, RootCAs: c.RootCAs, Timeout: c.RequestTimeout},
		Trust:     reader.TrustRoot(c.Trust), TrustingPeriod: c.TrustingPeriod, StateDir: c.StateDir, NoVerify: c.NoVerify, MaxAge: c.MaxAge,
		Timeout: c.Timeout, PollInterval: c.PollInterval, MemoryBudget: c.MemoryBudget, Logger: c.Logger,
	}
	if c.TrustFunc != nil {
		config.TrustFunc = func(ctx context.Context) (reader.TrustRoot, error) {
			root, err := c.TrustFunc(ctx)
			return reader.TrustRoot(root), err
		}
	}
	if c.OnLiar != nil {
		config.OnLiar = func(lie *pool.Lie) { c.OnLiar((*VerificationError)(lie)) }
	}
	return config
}
