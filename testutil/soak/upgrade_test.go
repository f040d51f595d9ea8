package soak

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	upgradetypes "cosmossdk.io/x/upgrade/types"

	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	govtypes "github.com/cosmos/cosmos-sdk/x/gov/types"
	govv1 "github.com/cosmos/cosmos-sdk/x/gov/types/v1"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	votingPeriod = 15 * time.Second
	// upgradeBlocks lie between the proposal and the upgrade, and take longer than the vote.
	upgradeBlocks = int64(votingPeriod/blockTime) + 10
	// faultsAroundUpgrade take about twice as many blocks. The servers are upgraded
	// after some of them, and so before the chain or after it.
	faultsAroundUpgrade = 50
)

// genesisOfRelease returns an edit that shortens votes, and gives the module the genesis
// that the release has written into a home.
func (c *campaign) genesisOfRelease(home string) func(app.Encoding, app.GenesisState) error {
	genesis, err := genutiltypes.AppGenesisFromFile(filepath.Join(home, "config", "genesis.json"))
	require.NoError(c.t, err)
	var released app.GenesisState
	require.NoError(c.t, json.Unmarshal(genesis.AppState, &released))
	return func(encoding app.Encoding, state app.GenesisState) error {
		state[types.ModuleName] = released[types.ModuleName]
		var gov govv1.GenesisState
		return encoding.EditGenesis(state, govtypes.ModuleName, &gov, func() {
			gov.Params.VotingPeriod, gov.Params.ExpeditedVotingPeriod = new(votingPeriod), new(votingPeriod/2)
		})
	}
}

// binaryOf returns the release until the node has halted for the upgrade.
func (c *campaign) binaryOf(n *node) string {
	if _, err := os.Stat(filepath.Join(n.home, "data", upgradetypes.UpgradeInfoFilename)); err != nil && *release != "" {
		return *release
	}
	return clitest.Binary(c.t)
}

// proposeUpgrade has the chain vote for format 2, and replaces each node's binary once it halts.
func (c *campaign) proposeUpgrade() {
	governor := clitest.CLI{Home: c.home, Binary: *release}
	c.upgradeHeight = c.height.Load() + upgradeBlocks
	governor.Commit(c.t, "upgrade", "software-upgrade", app.UpgradeStartLog, "--upgrade-height", fmt.Sprint(c.upgradeHeight),
		"--no-validate", "--title", "Format 2", "--summary", "Start the log.", "--deposit", "10000000"+app.Denom, "--gas", "400000")
	governor.Commit(c.t, "gov", "vote", "1", "yes")
	for _, n := range c.nodes {
		c.tasks.Go(func() {
			for c.binaryOf(n) == *release {
				if !c.sleep(blockTime) {
					return
				}
			}
			c.t.Logf("%s %s: upgrade at height %d", time.Now().Format(time.TimeOnly), n.name, c.upgradeHeight)
			n.service.signal(syscall.SIGKILL)
		})
	}
}

// awaitUpgrade returns once the chain has format 2, and its log starts where the upgrade was.
func (c *campaign) awaitUpgrade() {
	c.await("the upgrade", func() bool { return c.height.Load() > c.upgradeHeight })
	var log *types.LogHead
	c.await("the log", func() bool {
		res, err := c.nodes[0].client.ABCIQuery(c.ctx, "/store/vstream/key", types.LogKey())
		if err == nil && len(res.Response.Value) > 0 {
			log, err = types.DecodeLogHead(res.Response.Value)
			require.NoError(c.t, err)
		}
		return log != nil
	})
	require.Equal(c.t, *release != "", log.FirstSequence > 1, "the log starts at the journal's entry %d", log.FirstSequence)
}

// upgradeServers stops both of the release's servers before the first new one migrates the archive.
func (c *campaign) upgradeServers() {
	c.t.Logf("%s servers: upgrade at height %d", time.Now().Format(time.TimeOnly), c.height.Load())
	func() {
		for _, s := range c.servers {
			s.held.Lock()
			defer s.held.Unlock()
			c.await("the end of "+s.name, func() bool { return !s.signal(syscall.SIGTERM) })
		}
		c.serversUpgraded.Store(true)
	}()
	c.awaitServers()
}
