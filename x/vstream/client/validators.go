package client

import (
	"bytes"
	"context"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
)

// Validators returns the set that signed at a height, if it has the given hash. The hash
// vouches for it, so the height may be older than any header that is still trusted. It
// asks each source once, and the error is an [ErrUnavailable] if none has such a set.
func (c *Client) Validators(ctx context.Context, height int64, hash []byte) (set *cmttypes.ValidatorSet, _ error) {
	if height < 1 {
		return nil, reader.BadRequestf("height %d is not positive", height)
	}
	ctx, cancel := c.reader.Pool.Bind(ctx)
	defer cancel()
	err := c.reader.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) error {
		block, err := e.Source.LightBlock(ctx, height, nil)
		if err != nil {
			return err
		}
		if block.ValidatorSet.ValidateBasic() != nil || !bytes.Equal(block.ValidatorSet.Hash(), hash) {
			return pool.Missingf("it has other validators at height %d", height)
		}
		set = block.ValidatorSet
		return nil
	})
	return set, publicError("", err)
}
