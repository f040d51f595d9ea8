package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// UnbondingTime returns the chain's, proved from the params of x/staking. Any trusting period
// must be shorter. The error is [errors.ErrUnsupported] if the chain has no such params, or the
// client has only stream servers.
func (c *Client) UnbondingTime(ctx context.Context) (time.Duration, error) {
	nodes := source.Of[*source.Node](c.reader.Pool)
	switch {
	case c.reader.Light == nil:
		return 0, reader.BadRequestf("nothing is proved while verification is off")
	case len(nodes) == 0:
		return 0, fmt.Errorf("%w: stream servers do not have the params of x/staking", errors.ErrUnsupported)
	}
	ctx, cancel := c.reader.Pool.Bind(ctx)
	defer cancel()
	var params stakingtypes.Params
	err := pool.Retry(ctx, c.reader.Config.Timeout, func() error {
		snapshot, err := c.Provable(ctx, types.JournalID)
		if err != nil {
			return err
		}
		refused := false
		err = c.reader.Pool.Among(ctx, nodes, nil, func(ctx context.Context, e *source.Endpoint) error {
			proof, err := e.Source.(*source.Node).ProveStakingParams(ctx, snapshot.Height)
			if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.Meaning == transport.Refused && refusal.Answer.From == transport.Application {
				refused = true
				return pool.Missingf("it has no x/staking") // nothing proves that, so the others are asked
			} else if err != nil {
				return err
			}
			if err := verify.StakingParams(snapshot.Header.AppHash, proof); err != nil {
				return err
			}
			if err := params.Unmarshal(proof.Value); err != nil {
				return pool.Fatal(fmt.Errorf("%w: the chain's staking params are not the SDK's: %w", errors.ErrUnsupported, err))
			}
			return nil
		})
		if refused && errors.Is(err, pool.ErrUnavailable) {
			return nil
		}
		return err
	})
	if err == nil && params.UnbondingTime <= 0 {
		return 0, fmt.Errorf("%w: the chain has no x/staking", errors.ErrUnsupported)
	}
	return params.UnbondingTime, publicError("", err)
}
