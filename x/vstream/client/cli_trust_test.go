package client_test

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

type shownTrust struct {
	Hash           string
	VerifiedHeight int64   `json:"verified_height"`
	VerifiedHash   string  `json:"verified_hash"`
	Period         float64 `json:"trusting_period_seconds"`
	Unbonding      float64 `json:"unbonding_time_seconds"`
}

func trustIn(t *testing.T, output string) (shown shownTrust) {
	require.NoError(t, json.Unmarshal([]byte(output), &shown), output)
	return shown
}

func TestTrustByQuorum(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	branch := chain.Branch(2)
	branch.Advance(5)
	a, b, forked := chain.Node().URL(), chain.Node().URL(), branch.Node().URL()
	home := clitest.New(t)
	set := func(quorum string, nodes ...string) clitest.Result {
		args := []string{"trust", "set", "--quorum", quorum}
		for _, node := range nodes {
			args = append(args, "--node", node)
		}
		return home.Run(t, args...)
	}
	for _, result := range []clitest.Result{set("0", a, b), set("1", a, b), set("3", a, b), set("2", a, a)} {
		require.Equal(t, 2, result.Status, result.Stderr)
	}
	require.Contains(t, set("2", a, forked).Stderr, "no 2 sources agree")
	require.Contains(t, home.Run(t, "trust").Stderr, "has no trust root")

	result := set("2", forked, a, b)
	require.Zero(t, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, "unbonding time was not read", "this chain has no staking")
	require.Equal(t, shownTrust{Hash: fmt.Sprintf("%X", rootOf(chain, chain.Height()).Hash), Period: 14 * 24 * 3600}, trustIn(t, result.Stdout))

	chain.Advance(2)
	home.Output(t, "latest", feed, "--node", a)
	shown := trustIn(t, home.Output(t, "trust", "show"))
	require.Equal(t, chain.Height(), shown.VerifiedHeight)
	require.Equal(t, fmt.Sprintf("%X", rootOf(chain, chain.Height()).Hash), shown.VerifiedHash)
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
		shown := trustIn(t, home.Output(t, append(args, "--node", network.RPC, "--request-timeout", patience.String())...))
		require.Equal(t, []float64{32 * 3600, 48 * 3600}, []float64{shown.Period, shown.Unbonding}, args)
	}
	require.EqualValues(t, 32*3600, trustIn(t, home.Output(t, given...)).Period, "a root that is set offline keeps what is known")

	for setting, want := range map[string]time.Duration{"": 32 * time.Hour, "1h": time.Hour, "40h": 40 * time.Hour, "48h": 32 * time.Hour} {
		require.NoError(t, cli.WriteSettings(home.Home, cli.Settings{TrustingPeriod: setting}))
		config, err := cli.HomeConfig(home.Home)
		require.NoError(t, err)
		require.Equal(t, want, config.TrustingPeriod, setting)
	}
	require.Contains(t, home.Run(t, "latest", "ticker/blocks", "--node", network.RPC, "--trusting-period", "336h").Stderr, "used=32h")
}
