package cli

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// unbondingPatience is short, since a root can be set without the answer.
const unbondingPatience = 10 * time.Second

// trustingPeriod returns the period that was asked for, or the default. Where that is not
// safely below a known unbonding time, it returns two thirds of that.
func trustingPeriod(asked, unbonding time.Duration) time.Duration {
	if unbonding <= 0 || asked != 0 && asked < unbonding {
		return asked
	}
	return min(cmp.Or(asked, client.DefaultTrustingPeriod), max(unbonding/3*2, 1))
}

// readUnbondingTime proves the chain's unbonding time from a root that is not saved yet.
func readUnbondingTime(cmd *cobra.Command, root client.TrustRoot) (time.Duration, error) {
	config, err := sourceConfig(cmd)
	if err != nil {
		return 0, err
	}
	config.Trust, config.StateDir, config.MaxAge, config.Logger = root, "", 0, slog.New(slog.DiscardHandler)
	config.Timeout = max(unbondingPatience, config.RequestTimeout)
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*config.Timeout)
	defer cancel()
	reader, err := client.Dial(ctx, config)
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	return reader.UnbondingTime(ctx)
}
