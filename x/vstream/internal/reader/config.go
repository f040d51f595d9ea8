package reader

import (
	"cmp"
	"context"
	"crypto/sha256"
	"log/slog"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
)

// DefaultTrustingPeriod is two thirds of the SDK's default unbonding time.
const DefaultTrustingPeriod = 14 * 24 * time.Hour

// TrustRoot is a header that is known to be the chain's.
type TrustRoot struct {
	ChainID string
	Height  int64
	Hash    []byte // the block's hash
}

// Validate checks the root's form.
func (r TrustRoot) Validate() error {
	switch {
	case r.ChainID == "":
		return BadRequestf("the trust root has no chain ID")
	case r.Height < 1:
		return BadRequestf("the trust root's height is %d, and must be positive", r.Height)
	case len(r.Hash) != sha256.Size:
		return BadRequestf("the trust root's hash has %d bytes, and a block's hash has %d", len(r.Hash), sha256.Size)
	}
	return nil
}

// Config is the public client's, which documents each field.
type Config struct {
	Nodes, Servers, Witnesses []string
	Transport                 transport.Options

	Trust          TrustRoot
	TrustFunc      func(context.Context) (TrustRoot, error)
	TrustingPeriod time.Duration
	StateDir       string
	NoVerify       bool
	MaxAge         time.Duration

	Timeout, PollInterval time.Duration
	MemoryBudget          int
	Logger                *slog.Logger
	OnLiar                func(*pool.Lie)
}

func (c Config) withDefaults() Config {
	c.TrustingPeriod = cmp.Or(c.TrustingPeriod, DefaultTrustingPeriod)
	c.Timeout = cmp.Or(c.Timeout, 20*time.Second)
	c.Transport.Timeout = cmp.Or(c.Transport.Timeout, transport.DefaultTimeout)
	c.PollInterval = cmp.Or(c.PollInterval, time.Second)
	c.MemoryBudget = cmp.Or(c.MemoryBudget, 64<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Transport.Logger = c.Logger
	return c
}

func (c Config) validate() error {
	switch {
	case len(c.Nodes)+len(c.Servers) == 0:
		return BadRequestf("no node or server is configured")
	case min(c.TrustingPeriod, c.MaxAge, c.Timeout, c.Transport.Timeout, c.PollInterval) < 0 || c.MemoryBudget < 0:
		return BadRequestf("a duration or the memory budget is negative")
	case c.NoVerify && c.MaxAge > 0:
		return BadRequestf("a maximum age needs a verified header, and verification is off")
	case c.NoVerify:
		return nil
	case c.Trust.Height == 0 && c.Trust.Hash == nil:
		return BadRequestf("there is no trust root; set Config.Trust to a chain ID, a height and that block's hash")
	}
	return c.Trust.Validate()
}

// LightOptions returns the light client's part of the configuration.
func LightOptions(c Config) verify.Options {
	opts := verify.Options{
		ChainID:        c.Trust.ChainID,
		RootHeight:     c.Trust.Height,
		RootHash:       c.Trust.Hash,
		TrustingPeriod: c.TrustingPeriod,
		WitnessTimeout: min(c.Transport.Timeout, c.Timeout),
		Dir:            c.StateDir,
		Logger:         c.Logger,
	}
	if c.TrustFunc != nil {
		opts.Renew = c.renew
	}
	return opts
}

// renew asks the trust function, whose failure is one to try again.
func (c Config) renew(ctx context.Context) (height int64, hash []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, 6*c.Transport.Timeout) // enough for a quorum's rounds
	defer cancel()
	root, err := c.TrustFunc(ctx)
	if err != nil {
		c.Logger.Warn("a newer trust root is needed, and the trust function failed", "error", err)
		return 0, nil, pool.Behindf("a newer trust root is needed, and the trust function failed: %v", err)
	}
	if err = root.Validate(); err == nil && root.ChainID != c.Trust.ChainID {
		err = BadRequestf("the trust function gave a root of the chain %q, not %q", root.ChainID, c.Trust.ChainID)
	}
	if err != nil {
		return 0, nil, pool.Fatal(err)
	}
	return root.Height, root.Hash, nil
}
