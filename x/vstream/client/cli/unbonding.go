package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// unbondingPatience is short, since a root can be set without the answer.
const unbondingPatience = 5 * time.Second

// trustingPeriod returns the period that was asked for, or the default. Where that is not
// safely below a known unbonding time, it returns two thirds of that.
func trustingPeriod(asked, unbonding time.Duration) time.Duration {
	if unbonding <= 0 || asked != 0 && asked < unbonding {
		return asked
	}
	return min(cmp.Or(asked, client.DefaultTrustingPeriod), max(unbonding/3*2, 1))
}

// readUnbondingTime returns the shortest that any node of the chain states. Nothing proves
// it, but a false one cannot lengthen the trusting period.
func readUnbondingTime(cmd *cobra.Command, chainID string) (time.Duration, error) {
	config, err := sourceConfig(cmd)
	if err != nil {
		return 0, err
	}
	if len(config.Nodes) == 0 {
		return 0, errors.New("a stream server does not tell it; add --node")
	}
	nodes, err := transport.Open(transport.Options{Headers: config.Headers, RootCAs: config.RootCAs, Timeout: config.RequestTimeout}, config.Nodes...)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), max(unbondingPatience, config.RequestTimeout))
	defer cancel()
	times, failures := make([]time.Duration, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			defer node.Close()
			times[i], failures[i] = unbondingTimeOf(ctx, node, chainID)
		})
	}
	asking.Wait()

	var shortest time.Duration
	for _, stated := range times {
		if stated > 0 {
			shortest = min(cmp.Or(shortest, stated), stated)
		}
	}
	if shortest == 0 {
		return 0, fmt.Errorf("%s: %w", nodes[0].Name(), cmp.Or(failures[0], errors.New("it states none")))
	}
	return shortest, nil
}

func unbondingTimeOf(ctx context.Context, node *transport.Client, chainID string) (time.Duration, error) {
	if serves, _, err := node.Status(ctx); err != nil {
		return 0, err
	} else if serves != chainID {
		return 0, fmt.Errorf("it serves the chain %.60q", serves)
	}
	var reply stakingtypes.QueryParamsResponse
	err := node.QueryService(ctx, "/cosmos.staking.v1beta1.Query/Params", 0, &stakingtypes.QueryParamsRequest{}, &reply)
	return reply.Params.UnbondingTime, err
}
