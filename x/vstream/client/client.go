package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/client/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/client/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/client/internal/watch"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// dialPatience is short, since the usual cause of a failed Dial is a wrong address.
const dialPatience = 3 * time.Second

// Client reads any number of streams, sharing its connections and its verified
// headers among them. It is safe for concurrent use.
type Client struct {
	config  Config
	pool    *source.Pool
	light   *verify.Light // nil if verification is off
	watcher *watch.Watcher
	seen    atomic.Int64 // the newest height that was read without verification
}

// Dial returns a client once any source has answered for the right chain. The
// context covers only that. Close the client when done.
func Dial(ctx context.Context, config Config) (*Client, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	servers, err := openSources(source.NewServer, config.Servers, config.RequestTimeout)
	if err != nil {
		return nil, err
	}
	nodes, err := openSources(source.NewNode, config.Nodes, config.RequestTimeout)
	if err != nil {
		return nil, err
	}
	witnesses, err := openSources(source.NewNode, config.Witnesses, config.RequestTimeout)
	if err != nil {
		return nil, err
	}

	c := &Client{config: config}
	c.pool = source.NewPool(config.Trust.ChainID, append(servers, nodes...), witnesses, config.Logger, c.reportLiar)
	c.watcher = watch.New(c.pool, config.PollInterval, c.proofLag())
	if config.NoVerify {
		config.Logger.Warn("verification is off: a source can make up any value")
	} else if c.light, err = verify.NewLight(c.pool, config.lightOptions()); err != nil {
		c.Close()
		return nil, err
	}
	err = source.Retry(ctx, min(dialPatience, config.Timeout), func() error {
		return c.pool.Each(ctx, c.pool.Sources(), func(context.Context, *source.Endpoint) error { return nil })
	})
	if err != nil {
		c.Close()
		return nil, publicError("", err)
	}
	return c, nil
}

func openSources(open func(string, time.Duration) (source.Source, error), addresses []string, timeout time.Duration) ([]source.Source, error) {
	sources := make([]source.Source, len(addresses))
	for i, address := range addresses {
		var err error
		if sources[i], err = open(address, timeout); err != nil {
			return nil, badRequestf("%w", err)
		}
	}
	return sources, nil
}

func (c Config) lightOptions() verify.Options {
	return verify.Options{
		ChainID:        c.Trust.ChainID,
		RootHeight:     c.Trust.Height,
		RootHash:       c.Trust.Hash,
		TrustingPeriod: c.TrustingPeriod,
		WitnessTimeout: min(c.RequestTimeout, c.Timeout),
		Dir:            c.StateDir,
		Logger:         c.Logger,
	}
}

// ChainID returns the chain that the client reads.
func (c *Client) ChainID() string { return c.pool.ChainID() }

// Close ends all reads with [ErrClosed], saves the light client's state and releases
// the connections.
func (c *Client) Close() {
	c.pool.Close()
	if c.light != nil {
		c.light.Close()
	}
}

func (c *Client) reportLiar(lie *source.Lie) {
	c.config.Logger.Error("a source failed verification, and will not be used again", "source", lie.Source, "reason", lie.Reason,
		"evidence_bytes", len(lie.Evidence), "evidence_sha256", fmt.Sprintf("%x", sha256.Sum256(lie.Evidence)))
	if c.config.OnLiar != nil {
		c.config.OnLiar((*VerificationError)(lie))
	}
}

// proofLag is how far readable state is behind the newest header: the state after
// block H is proved by header H+1.
func (c *Client) proofLag() int64 {
	if c.config.NoVerify {
		return 0
	}
	return 1
}

func (c *Client) walkOptions(patience time.Duration) walk.Options {
	return walk.Options{Pool: c.pool, Budget: c.config.MemoryBudget, Patience: patience}
}

// errStopped ends a read whose loop has ended.
var errStopped = errors.New("the loop ended")

// iterate makes an iterator of a read of one stream. The read passes each item to
// send, and returns any error that send does.
func iterate[T any](ctx context.Context, c *Client, id string, read func(ctx context.Context, send func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, cancel := c.pool.Bind(ctx)
		defer cancel()
		err := validateIDs(id)
		if err == nil {
			err = read(ctx, func(item T) error {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if !yield(item, nil) {
					return errStopped
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			var none T
			yield(none, publicError(id, err))
		}
	}
}

func validateIDs(ids ...string) error {
	for _, id := range ids {
		if err := types.ValidateID(id); err != nil {
			return badRequestf("%s", err.Error()) // wrapped, an SDK error would add its source position
		}
	}
	return nil
}
