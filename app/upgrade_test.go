package app_test

import (
	"testing"

	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/store/rootmulti"
	upgradetypes "cosmossdk.io/x/upgrade/types"

	"github.com/cosmos/cosmos-sdk/types/module"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func (c *chain) log(height int64) *types.LogHead {
	c.t.Helper()
	var answer types.LogHeadResponse
	require.NoError(c.t, c.queryPath("/vstream.v1.Log/Head", height, &types.LogHeadRequest{}, &answer))
	return answer.Log
}

func TestUpgradeStartsTheLog(t *testing.T) {
	// Genesis as the release of format 1 leaves it. The ticker then adds one journal entry a block.
	c := newChain(t, devnet.Config{Ticker: true})
	c.init()
	genesis := c.NewContext(false)
	genesis.KVStore(c.CommitMultiStore().(*rootmulti.Store).StoreKeysByName()[types.StoreKey]).Delete(types.LogKey())
	require.NoError(t, c.UpgradeKeeper.SetModuleVersionMap(genesis, module.VersionMap{types.ModuleName: 1}))
	c.commit()

	const height = 5
	plan := upgradetypes.Plan{Name: app.UpgradeStartLog, Height: height}
	c.commit(c.sign(alice, c.proposal(&upgradetypes.MsgSoftwareUpgrade{Authority: governance, Plan: plan})...))
	c.commit(c.sign(bob, c.update(bob, "notes", "before")))
	c.endVoting()
	c.commit()
	c.restart()
	require.Nil(t, c.log(height-1))

	leaves := [][]byte{c.cell(types.JournalID, height-1).Digest}
	for _, value := range []string{"at", "after", "later"} {
		c.commit(c.sign(bob, c.update(bob, "notes", value)))
		leaves = append(leaves, c.cell(types.JournalID, 0).Digest)
		require.EqualValues(t, height-1, c.log(0).FirstSequence)
		require.Equal(t, merkle.HashFromByteSlices(leaves), c.log(0).Root())
		c.restart()
	}
	versions, err := c.UpgradeKeeper.GetModuleVersionMap(c.NewContext(true))
	require.NoError(t, err)
	require.EqualValues(t, 2, versions[types.ModuleName])
	require.Equal(t, []string{"before", "at", "after", "later"}, c.history(c.address(bob)+"/notes"))
	require.Len(t, c.history(ticker.Stream), height+2)
}
