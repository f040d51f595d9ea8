package relayer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// assumedUnbonding is the SDK's default, for a source that cannot tell.
const assumedUnbonding = 21 * 24 * time.Hour

// periods returns those of a new client.
func (r *Relayer) periods(ctx context.Context) (trusting, unbonding time.Duration, err error) {
	if unbonding = r.config.UnbondingPeriod; unbonding == 0 {
		unbonding, err = r.config.Source.UnbondingTime(ctx)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		unbonding = assumedUnbonding
		r.log.Warn("the source's unbonding time is assumed, and the new client is unsafe if it is shorter; name a --node, or give --unbonding-period",
			"assumed", unbonding, "error", err.Error())
	} else if err != nil {
		return 0, 0, fmt.Errorf("reading the source's unbonding time, which --unbonding-period can replace: %w", err)
	}
	config := r.config
	config.UnbondingPeriod, config.TrustingPeriod = unbonding, cmp.Or(config.TrustingPeriod, unbonding/3*2)
	return config.TrustingPeriod, unbonding, config.checkLimits()
}

// checkTrustingPeriod warns of a client that leaves too little time to punish validators who sign a lie.
func (r *Relayer) checkTrustingPeriod(ctx context.Context) {
	trusting := r.client.state.TrustingPeriod
	switch unbonding, err := r.config.Source.UnbondingTime(ctx); {
	case err != nil:
		r.log.Info("the client's trusting period is not checked against the source's unbonding time", "error", err.Error())
	case trusting > unbonding/10*9:
		r.log.Warn("the client trusts for too long: validators who have unbonded could forge values for it; move its queries to a new client",
			"client", r.client.id, "trusting_period", trusting, "unbonding_time", unbonding)
	}
}
