package client_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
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
