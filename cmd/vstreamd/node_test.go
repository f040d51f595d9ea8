package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
)

// TestNodeByHand sets up, runs and maintains a node the way an operator would.
func TestNodeByHand(t *testing.T) {
	t.Parallel()
	cli, port := clitest.New(t), clitest.FreePortBase(t)
	cli.Env = []string{
		"VSTREAMD_KEYRING_BACKEND=test", "VSTREAMD_CHAIN_ID=by-hand-1", "VSTREAMD_CONSENSUS_TIMEOUT_COMMIT=100ms",
		fmt.Sprintf("VSTREAMD_NODE=tcp://127.0.0.1:%d", port),
	}
	run := func(line string) string { return cli.Output(t, strings.Fields(line)...) }
	start := strings.Fields(fmt.Sprintf(
		"start --rpc.laddr tcp://127.0.0.1:%d --grpc.address 127.0.0.1:%d --p2p.laddr tcp://127.0.0.1:%d --rpc.pprof_laddr=", port, port+1, port+2))
	appFile := filepath.Join(cli.Home, "config", "app.toml")

	requireFailure(t, cli.Run(t, start...), 1, "genesis.json: no such file")
	settings, err := os.ReadFile(appFile)
	require.NoError(t, err)
	for _, safe := range []string{`app-db-backend = "pebbledb"`, "inter-block-cache = false", "iavl-cache-size = 20000", "iavl-disable-fastnode = true"} {
		require.Contains(t, string(settings), safe)
	}

	run("init operator")
	run("keys add dev")
	run("genesis add-genesis-account dev 1000000000stake")
	run("genesis gentx dev 100000000stake --ip 127.0.0.1")
	run("genesis collect-gentxs")
	run("genesis validate")
	id := run("keys show dev --address") + "/log"
	publishOnce := func(sequence uint64) {
		node := cli.Start(t, start...)
		node.WaitFor(t, "committed state")
		require.Equal(t, sequence, queryCell(t, cli, id, cli.Commit(t, "vstream", "update-state", "log", "value", "--gas", "auto")).Sequence)
		result := node.Stop(t)
		require.Zero(t, result.Status, result.Stderr)
	}
	publishOnce(1)

	setBackend := func(backend string) {
		writeFile(t, appFile, strings.Replace(string(settings), `"pebbledb"`, `"`+backend+`"`, 1))
	}
	setBackend("goleveldb")
	for _, args := range [][]string{start, {"export"}, {"prune"}, {"rollback"}, {"snapshots", "export"}} {
		requireFailure(t, cli.Run(t, args...), 1, `set app-db-backend = "pebbledb"`)
	}

	// The SDK would take an empty setting for goleveldb.
	setBackend("")
	require.Contains(t, run("export"), id)
	run("snapshots export")
	run("prune everything")
	publishOnce(2)
}
