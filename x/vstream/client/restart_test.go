package client_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// A chain that starts again from the same genesis has the same first header.
func TestAChainThatWasResetAboveTheRootIsNotTakenForALaggingOne(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 10, 1)
	config := configFor(chain, chain.Node().URL())
	config.StateDir = t.TempDir()
	_, err := latestValue(t, config)
	require.NoError(t, err)

	reset := chain.Branch(1)
	reset.Advance(3)
	config.Nodes, config.Timeout = []string{reset.Node().URL()}, 5*time.Second
	_, err = latestValue(t, config)
	require.ErrorIs(t, err, client.ErrVerification)
	require.ErrorContains(t, err, "the chain was reset")
}

// An export keeps the genesis time, so the new chain's first block is older than the imported cells.
func TestHistoryFromAPrunedHeightKeepsWhatWasImported(t *testing.T) {
	t.Parallel()
	genesisTime := time.Now().Add(-time.Hour)
	chain := simchain.New(t, simchain.Options{Genesis: feedChain(t, 8, 1).Export()})
	chain.Commit(simchain.Block{Time: genesisTime})
	chain.Advance(12)
	chain.Publish(feed, "v9")
	chain.Advance(1)
	node := chain.Node()
	node.PruneState(10)
	r := dial(t, configFor(chain, node.URL()))
	require.Equal(t, []string{"v8"}, mustRead(t, r.History(deadline(t), feed, client.FromHeight(4)), 1))
}
