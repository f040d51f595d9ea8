package client

import (
	"cmp"
	"crypto/sha256"
	"log/slog"
	"time"
)

// DefaultTrustingPeriod is two thirds of the SDK's default unbonding time.
const DefaultTrustingPeriod = 14 * 24 * time.Hour

// TrustRoot is a header that is known to be the chain's. Take it from somewhere other
// than the sources that it will check: a node of your own, or several that agree.
type TrustRoot struct {
	ChainID string
	Height  int64
	Hash    []byte // the block's hash
}

// Validate checks the root's form.
func (r TrustRoot) Validate() error {
	switch {
	case r.ChainID == "":
		return badRequestf("the trust root has no chain ID")
	case r.Height < 1:
		return badRequestf("the trust root's height is %d, and must be positive", r.Height)
	case len(r.Hash) != sha256.Size:
		return badRequestf("the trust root's hash has %d bytes, and a block's hash has %d", len(r.Hash), sha256.Size)
	}
	return nil
}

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

	// Trust is where verification starts.
	Trust TrustRoot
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
	// RequestTimeout is how long a source has for one request. The default is 10 seconds.
	RequestTimeout time.Duration
	// PollInterval is how often followers ask for news, in case an event was lost. One
	// request serves all streams. The default is 1 second.
	PollInterval time.Duration
	// MemoryBudget is about how many bytes of values each Since holds while it catches
	// up. A longer backlog is fetched twice. The default is 64 MiB.
	MemoryBudget int

	// Logger hears of sources that fail, recover or lie. By default it is [slog.Default].
	Logger *slog.Logger
	// OnLiar, if set, is called once for each source that is caught lying, even if
	// others then answer. It may be called from any goroutine, and must not block.
	OnLiar func(*VerificationError)
}

func (c Config) withDefaults() Config {
	c.TrustingPeriod = cmp.Or(c.TrustingPeriod, DefaultTrustingPeriod)
	c.Timeout = cmp.Or(c.Timeout, 20*time.Second)
	c.RequestTimeout = cmp.Or(c.RequestTimeout, 10*time.Second)
	c.PollInterval = cmp.Or(c.PollInterval, time.Second)
	c.MemoryBudget = cmp.Or(c.MemoryBudget, 64<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) validate() error {
	switch {
	case len(c.Nodes)+len(c.Servers) == 0:
		return badRequestf("no node or server is configured")
	case min(c.TrustingPeriod, c.MaxAge, c.Timeout, c.RequestTimeout, c.PollInterval) < 0 || c.MemoryBudget < 0:
		return badRequestf("a duration or the memory budget is negative")
	case c.NoVerify && c.MaxAge > 0:
		return badRequestf("a maximum age needs a verified header, and verification is off")
	case c.NoVerify:
		return nil
	case c.Trust.Height == 0 && c.Trust.Hash == nil:
		return badRequestf("there is no trust root; set Config.Trust to a chain ID, a height and that block's hash")
	}
	return c.Trust.Validate()
}
