package client

import (
	"context"
	"fmt"
	"log/slog"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
)

// UnverifiedRoot returns the header that a source has at a height, or its newest if
// that is 0. Nothing checks it: before trusting it, compare its hash with one from
// somewhere else. Only the config's sources and timeouts are used.
func UnverifiedRoot(ctx context.Context, config Config, height int64) (root TrustRoot, err error) {
	config.NoVerify, config.MaxAge, config.Trust, config.Logger = true, 0, TrustRoot{}, slog.New(slog.DiscardHandler)
	c, err := Dial(ctx, config)
	if err != nil {
		return root, err
	}
	defer c.Close()
	err = pool.Retry(ctx, reader.DialPatience, func() error {
		return c.reader.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) error {
			at := height
			if at == 0 {
				if err := pool.Ping(ctx, e); err != nil {
					return err
				}
				at = e.Height()
			}
			root, err = rootAt(ctx, e.Source, at)
			return err
		})
	})
	if err != nil {
		return TrustRoot{}, publicError("", err)
	}
	return root, nil
}

func rootAt(ctx context.Context, from source.Source, height int64) (TrustRoot, error) {
	block, err := from.LightBlock(ctx, height, nil)
	if err != nil {
		return TrustRoot{}, err
	}
	if block.Height != height {
		return TrustRoot{}, fmt.Errorf("it answered for height %d, not %d", block.Height, height)
	}
	root := TrustRoot{ChainID: block.ChainID, Height: height, Hash: block.Hash()}
	if root.Validate() != nil {
		return TrustRoot{}, fmt.Errorf("its header at height %d is malformed", height)
	}
	return root, nil
}

// withRoot takes the first root from the trust function, if there is no other.
func (c Config) withRoot(ctx context.Context) (Config, error) {
	if c.TrustFunc == nil || c.NoVerify || c.Trust.Height != 0 {
		return c, nil
	}
	root, err := c.TrustFunc(ctx)
	if err != nil {
		return c, fmt.Errorf("the trust function failed: %w", err)
	}
	if c.Trust.ChainID != "" && root.ChainID != c.Trust.ChainID {
		return c, reader.BadRequestf("the trust function gave a root of the chain %q, not %q", root.ChainID, c.Trust.ChainID)
	}
	c.Trust, c.StateDir = root, "" // state is kept under the root's name, which the next run would not know
	return c, nil
}

// SavedHeader returns the newest header that readers have verified from the config's
// trust root and kept in its StateDir, or nil if there is none.
func SavedHeader(config Config) (*cmttypes.LightBlock, error) {
	blocks, err := verify.LoadState(reader.LightOptions(config.internal()))
	if err != nil || len(blocks) == 0 {
		return nil, err
	}
	return blocks[len(blocks)-1], nil
}

// SavedConflict returns the [*VerificationError] of two validly signed headers for one
// height, if a reader of the config's trust root has kept such a pair in its StateDir.
// [Dial] then fails with it too, until the trust root is another.
func SavedConflict(config Config) error {
	return publicError("", verify.LoadConflict(reader.LightOptions(config.internal())))
}
