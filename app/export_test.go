package app_test

import (
	"encoding/json"
	"fmt"
	"testing"

	dbm "github.com/cosmos/cosmos-db"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	distrtypes "github.com/cosmos/cosmos-sdk/x/distribution/types"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestExportAndImport(t *testing.T) {
	for _, zeroHeight := range []bool{true, false} {
		t.Run(fmt.Sprint("zeroHeight=", zeroHeight), func(t *testing.T) {
			old := startChain(t, devnet.Config{Ticker: true, Validators: 2})
			owner := old.address(alice)
			validator := sdk.ValAddress(old.account("validator0")).String()
			stake := sdk.NewInt64Coin(app.Denom, 1000)
			old.commit(old.sign(alice,
				old.update(alice, "open", "a"), old.update(alice, "quiet", "q"),
				&types.MsgFinish{Owner: owner, Name: "ended", Value: []byte("done")},
				stakingtypes.NewMsgUndelegate(owner, validator, stake),
				stakingtypes.NewMsgBeginRedelegate(owner, validator, sdk.ValAddress(old.account("validator1")).String(), stake)))
			old.commit(old.sign(alice, old.update(alice, "open", "b", "c")))

			exported, err := old.Export(zeroHeight)
			require.NoError(t, err)
			require.Len(t, exported.Validators, 2)
			var state app.GenesisState
			require.NoError(t, json.Unmarshal(exported.AppState, &state))
			require.NoError(t, old.Basics.ValidateGenesis(old.Codec, old.TxConfig, state))
			var staking stakingtypes.GenesisState
			old.Codec.MustUnmarshalJSON(state[stakingtypes.ModuleName], &staking)
			first, unbondedAt := int64(4), int64(2)
			if zeroHeight {
				first, unbondedAt = 1, 0
			}
			require.Equal(t, unbondedAt, staking.UnbondingDelegations[0].Entries[0].CreationHeight)
			require.Equal(t, unbondedAt, staking.Redelegations[0].Entries[0].CreationHeight)

			genesis := *old.genesis
			genesis.AppState, genesis.InitialHeight = exported.AppState, exported.Height
			c := &chain{t: t, db: dbm.NewMemDB(), keys: old.keys, genesis: &genesis, now: old.now, signed: map[string]uint64{}}
			c.restart()
			c.init()
			next := &types.MsgUpdateState{Owner: owner, Name: "open", Values: toBytes("d"), FirstSequence: 4}
			result := c.block(
				c.signWith(old.factory(alice), next, distrtypes.NewMsgWithdrawDelegatorReward(owner, validator)),
				c.signWith(old.factory(alice).WithSequence(old.factory(alice).Sequence()+1), c.update(alice, "ended", "again")),
			)
			require.NoError(t, txError(result.TxResults[0]))
			require.ErrorIs(t, txError(result.TxResults[1]), types.ErrStreamEnded)
			require.Equal(t, first, c.LastBlockHeight())

			// Reading a cell checks its digest against its prior's.
			for _, id := range []string{owner + "/open", ticker.Stream, types.JournalID} {
				before, after := old.cell(id, 0), c.cell(id, 0)
				require.Equal(t, first, after.Height, id)
				require.Equal(t, before.Sequence, after.Prior.Sequence, id)
				require.Equal(t, before.Digest, after.Prior.Digest, id)
				require.False(t, after.Imported, id)
			}
			require.Equal(t, toBytes("d"), c.cell(owner+"/open", 0).Values)
			require.Empty(t, c.cell(types.JournalID, 0).Values[0], "the journal marks the boundary")
			untouched := old.cell(owner+"/quiet", 0)
			untouched.Imported = true
			require.Equal(t, untouched, c.cell(owner+"/quiet", 0))

			// At zero height, block 2 has the height of the imported cell, and must not append to it.
			c.commit(c.sign(alice, c.update(alice, "quiet", "r")))
			woken := c.cell(owner+"/quiet", 0)
			require.Equal(t, toBytes("r"), woken.Values)
			require.Equal(t, untouched.Digest, woken.Prior.Digest)
		})
	}
}

func TestExportNeedsABlock(t *testing.T) {
	_, err := newChain(t, devnet.Config{}).Export(false)
	require.ErrorContains(t, err, "no block yet")
}
