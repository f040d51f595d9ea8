package client_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// printed demands an exit status, and returns the values in the JSON lines of the output.
func printed(t *testing.T, result clitest.Result, status int) []string {
	t.Helper()
	require.Equal(t, status, result.Status, result.Stderr)
	var entries []client.Entry
	for line := range strings.Lines(result.Stdout) {
		var entry client.Entry
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		entries = append(entries, entry)
	}
	return texts(entries)
}

// trustingHome returns a home that trusts the chain's first block, and a way to run
// commands in it against a node.
func trustingHome(t *testing.T, chain *simchain.Chain) (clitest.CLI, func(node, line string) clitest.Result) {
	home := clitest.New(t)
	height, hash := chain.TrustRoot(0)
	home.Output(t, "trust", "set", "--chain-id", chain.ID(), "--height", fmt.Sprint(height), "--hash", fmt.Sprintf("%x", hash))
	return home, func(node, line string) clitest.Result {
		return home.Run(t, append(strings.Fields(line), "--node", node)...)
	}
}

func TestCommandsOnARealChain(t *testing.T) {
	t.Parallel()
	dev := clitest.StartDev(t, "--keep-versions", "20", "--block-time", "50ms")
	id := dev.Address + "/feed"
	follower := dev.Start(t, "follow", id)
	for n := 1; n <= 2; n++ {
		value := fmt.Sprint("v", n)
		dev.Commit(t, "vstream", "update-state", "feed", value)
		require.Equal(t, []string{value}, printed(t, dev.Run(t, "latest", id), 0))
		follower.WaitFor(t, `"`+value+`"`)
	}
	dev.Commit(t, "vstream", "fail", "feed", "v3")
	require.Equal(t, numbered(1, 3), printed(t, follower.Wait(t), 3))
	require.Empty(t, printed(t, dev.Run(t, "latest", id+"/none"), 6))

	eventually(t, func() bool { return dev.Run(t, "history", "ticker/blocks", "--node", dev.RPC).Status == 4 })
	stopped := dev.Run(t, "follow", "ticker/blocks", "--node", dev.RPC)
	require.Empty(t, printed(t, stopped, 4))
	require.Contains(t, stopped.Stderr, "--skip-gaps")
	skipping := dev.Run(t, "follow", "ticker/blocks", "--node", dev.RPC, "--skip-gaps", "--limit", "3")
	require.Len(t, printed(t, skipping, 0), 3)
	require.Contains(t, skipping.Stderr, "no source has sequences 1 to ")
	require.Contains(t, dev.Output(t, "follow", "ticker/blocks", "--limit", "1"), `"sequence":1,`, "dev's server has what its node pruned")
}

func TestFollowCommand(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 3)
	node := chain.Node().URL()
	home, run := trustingHome(t, chain)
	cursor := filepath.Join(t.TempDir(), "cursor")
	resume := "follow " + feed + " --cursor " + cursor

	require.Equal(t, numbered(8, 9), printed(t, run(node, "follow "+feed+" --after 7 --limit 2"), 0))
	require.Equal(t, numbered(9, 9), printed(t, run(node, "follow "+feed+" --lossy --limit 1"), 0))
	require.Equal(t, numbered(1, 4), printed(t, run(node, resume+" --limit 4"), 0))
	interrupted := home.Start(t, append(strings.Fields(resume), "--node", chain.Node().URL())...)
	interrupted.WaitFor(t, `"v9"`)
	require.Equal(t, numbered(5, 9), printed(t, interrupted.Stop(t), 0))

	chain.Block(func(ctx sdk.Context) {
		_, _ = chain.Publisher("test").Fail(ctx, "feed", []byte("v10"))
		_, _ = chain.Publisher("test").Finish(ctx, "other", []byte("done"))
	})
	chain.Advance(1)
	require.ElementsMatch(t, []string{"v10", "done"}, printed(t, run(node, resume+" test/other"), 3))
	require.Empty(t, printed(t, run(node, resume), 3), "a failure is not forgotten on resuming")

	refused := run(node, "follow test/third --cursor "+cursor)
	require.Empty(t, printed(t, refused, 1))
	require.Contains(t, refused.Stderr, "it belongs to test/feed")

	reset := feedChain(t, 2, 1)
	_, runOnReset := trustingHome(t, reset)
	refused = runOnReset(reset.Node().URL(), resume)
	require.Empty(t, printed(t, refused, 1))
	require.Contains(t, refused.Stderr, "the chain was reset")

	require.NoError(t, os.Truncate(cursor, 40))
	refused = run(node, resume)
	require.Empty(t, printed(t, refused, 1))
	require.Contains(t, refused.Stderr, cursor)
}

func TestReaderCommands(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 5, 1)
	chain.Publish("test/hostile", "a\x1b[2J\nb")
	chain.Advance(1)
	node := chain.Node().URL()
	liar := faultproxy.Start(t, node)
	liar.Set(fault{Name: faultproxy.ChangeValue, Consistent: true})
	_, run := trustingHome(t, chain)

	require.Equal(t, numbered(3, 2), printed(t, run(node, "history "+feed+" --height 3 --limit 2"), 0))
	require.Equal(t, numbered(2, 1), printed(t, run(node, "history "+feed+" --from-sequence 2"), 0))
	require.Empty(t, printed(t, run(node, "history test/hostile --height 3"), 6))
	require.Equal(t, []string{"v5"}, printed(t, run(node, "latest test/none "+feed), 6))
	require.Contains(t, run(node, "latest test/hostile -o text").Stdout, `  "a\x1b[2J\nb"`)
	require.Empty(t, printed(t, run(node, "latest "+feed+" --max-age 1ns"), 1))
	for _, line := range []string{"latest feed", "latest " + feed + " -o yaml", "history " + feed + " --height -1", "follow " + feed + " --lossy --cursor x"} {
		require.Empty(t, printed(t, run(node, line), 2), line)
	}

	for _, command := range []string{"latest ", "follow ", "history "} {
		require.Empty(t, printed(t, run(liar.URL(), command+feed), 5))
	}
	unverified := run(liar.URL(), "latest --no-verify "+feed)
	require.Len(t, printed(t, unverified, 0), 1)
	require.Contains(t, unverified.Stderr, "verification is off")
}

func TestTrustCommand(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 2, 1)
	node := chain.Node().URL()
	home := clitest.New(t)
	for _, line := range []string{"latest " + feed, "trust set --from-node", "latest " + feed} {
		result := home.Run(t, append(strings.Fields(line), "--node", node)...)
		require.Equal(t, 1, result.Status, line)
		require.Contains(t, result.Stderr, "trust root")
	}
	require.Equal(t, 2, home.Run(t, "trust", "set", "--height", "1", "--hash", "abcd").Status)

	home.Output(t, "trust", "set", "--from-node", "--height", "2", "--yes", "--node", node)
	home.Output(t, "latest", feed, "--node", node)
	_, hash := chain.TrustRoot(2)
	require.Contains(t, home.Output(t, "trust"), fmt.Sprintf(`"height":2,"hash":"%X","verified_height":4`, hash))

	expired := home.Run(t, "latest", feed, "--node", node, "--trusting-period", "1ns")
	require.Equal(t, 1, expired.Status)
	require.Contains(t, expired.Stderr, "trust has expired")

	home.Output(t, "trust", "set", "--height", "1", "--hash", fmt.Sprintf("%X", hash), "--node", node)
	require.Empty(t, printed(t, home.Run(t, "latest", feed, "--node", node), 5))
}
