package client_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTrustShowsAConflictUntilTheRootIsNew(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	branch := chain.Branch(chain.Height())
	chain.Publish(feed, "true")
	chain.Advance(1)
	branch.Publish(feed, "false")
	branch.Advance(1)
	honest := chain.Node().URL()
	home, run := trustingHome(t, chain)
	conflictIn := func(args ...string) string {
		var status struct{ Conflict string }
		require.NoError(t, json.Unmarshal([]byte(home.Output(t, args...)), &status))
		return status.Conflict
	}
	setRoot := func(at int64) string {
		height, hash := chain.TrustRoot(at)
		return conflictIn("trust", "set", "--chain-id", chain.ID(), "--height", fmt.Sprint(height), "--hash", fmt.Sprintf("%x", hash))
	}

	printed(t, run(branch.Node().URL(), "latest "+feed+" --witness "+honest), 5)
	evidence, err := filepath.Glob(filepath.Join(home.Home, "trust-state", "*.conflict.json"))
	require.NoError(t, err)
	require.Len(t, evidence, 1)
	require.Contains(t, conflictIn("trust", "show"), evidence[0])
	require.Contains(t, home.Output(t, "trust", "show", "-o", "text"), "\nconflict  ")
	require.Contains(t, setRoot(0), evidence[0], "the same root decides nothing")

	require.Empty(t, setRoot(chain.Height()))
	require.Equal(t, []string{"true"}, printed(t, run(honest, "latest "+feed), 0))
}
