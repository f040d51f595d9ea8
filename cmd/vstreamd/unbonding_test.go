package main_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

type periods struct {
	Period    float64 `json:"trusting_period_seconds"`
	Unbonding float64 `json:"unbonding_time_seconds"`
}

func periodsIn(t *testing.T, output string) (shown periods) {
	require.NoError(t, json.Unmarshal([]byte(output), &shown), output)
	return shown
}

func TestTheTrustingPeriodStaysBelowTheUnbondingTime(t *testing.T) {
	t.Parallel()
	network := localnet.New(t, localnet.Config{Ticker: true, EditState: func(e app.Encoding, state app.GenesisState) error {
		var staking stakingtypes.GenesisState
		return e.EditGenesis(state, stakingtypes.ModuleName, &staking, func() { staking.Params.UnbondingTime = 48 * time.Hour })
	}})
	given := []string{"trust", "set", "--chain-id", network.ChainID(), "--height", fmt.Sprint(network.TrustHeight), "--hash", fmt.Sprintf("%X", network.TrustHash)}
	var home clitest.CLI
	for _, args := range [][]string{given, {"trust", "set", "--from-node", "--yes"}, {"trust", "set", "--quorum", "2", "--node", faultproxy.Start(t, network.RPC).URL()}} {
		home = clitest.New(t)
		shown := periodsIn(t, home.Output(t, append(args, "--node", network.RPC, "--request-timeout", localnet.Patience.String())...))
		require.Equal(t, []float64{32 * 3600, 48 * 3600}, []float64{shown.Period, shown.Unbonding}, args)
	}
	require.EqualValues(t, 32*3600, periodsIn(t, home.Output(t, given...)).Period, "a root that is set offline keeps what is known")

	for setting, want := range map[string]time.Duration{"": 32 * time.Hour, "1h": time.Hour, "40h": 40 * time.Hour, "48h": 32 * time.Hour} {
		require.NoError(t, cli.WriteSettings(home.Home, cli.Settings{TrustingPeriod: setting}))
		config, err := cli.HomeConfig(home.Home)
		require.NoError(t, err)
		require.Equal(t, want, config.TrustingPeriod, setting)
	}
	require.Contains(t, home.Run(t, "latest", "ticker/blocks", "--node", network.RPC, "--trusting-period", "336h").Stderr, "used=32h")
}
