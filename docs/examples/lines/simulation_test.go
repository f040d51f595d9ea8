package main

import (
	"io"
	"math/rand"
	"testing"

	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/testutil/sims"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	simtypes "github.com/cosmos/cosmos-sdk/types/simulation"
	vestingtypes "github.com/cosmos/cosmos-sdk/x/auth/vesting/types"
	"github.com/cosmos/cosmos-sdk/x/simulation"

	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

func init() {
	sdk.GetConfig().SetBech32PrefixForAccount(prefix, prefix+"pub")
	sdk.GetConfig().SetBech32PrefixForValidator(prefix+"valoper", prefix+"valoperpub")
	sdk.GetConfig().SetBech32PrefixForConsensusNode(prefix+"valcons", prefix+"valconspub")
}

// TestSimulation has the line's own simulator run vstream's operations, which check their outcomes.
func TestSimulation(t *testing.T) {
	const chainID = "simulation"
	app := newApp(log.NewNopLogger(), dbm.NewMemDB(), viper.New(), baseapp.SetChainID(chainID))
	require.NoError(t, app.LoadLatestVersion())
	vestingtypes.RegisterInterfaces(app.codec.InterfaceRegistry()) // Some of the random accounts vest.
	manager := module.NewSimulationManagerFromAppModules(app.modules.Modules, nil)
	genesis := module.NewBasicManagerFromManager(app.modules, nil).DefaultGenesis(app.codec)

	state := module.SimulationState{AppParams: simtypes.AppParams{}, Cdc: app.codec, TxConfig: app.txConfig}
	var operations simulation.WeightedOperations
	succeeded := map[string]bool{}
	for _, weighted := range app.modules.Modules[vstreamtypes.ModuleName].(module.AppModuleSimulation).WeightedOperations(state) {
		operations = append(operations, simulation.NewWeightedOperation(weighted.Weight(),
			func(r *rand.Rand, base *baseapp.BaseApp, ctx sdk.Context, accounts []simtypes.Account, id string) (simtypes.OperationMsg, []simtypes.FutureOperation, error) {
				outcome, later, err := weighted.Op()(r, base, ctx, accounts, id)
				succeeded[outcome.Name] = succeeded[outcome.Name] || outcome.OK
				return outcome, later, err
			}))
	}
	config := simtypes.Config{ChainID: chainID, Seed: 1, InitialBlockHeight: 1, NumBlocks: 15, BlockSize: 30, Commit: true, Lean: true}
	fewAccounts := func(r *rand.Rand, _ int) []simtypes.Account { return simtypes.RandomAccounts(r, 30) }
	_, _, err := simulation.SimulateFromSeed(t, io.Discard, app.BaseApp, sims.AppStateFn(app.codec, manager, genesis),
		fewAccounts, operations, nil, config, app.codec)
	require.NoError(t, err)
	for _, msg := range []sdk.Msg{&vstreamtypes.MsgUpdateState{}, &vstreamtypes.MsgFinish{}, &vstreamtypes.MsgFail{}, &vstreamtypes.MsgFork{}} {
		require.True(t, succeeded[sdk.MsgTypeURL(msg)], "no %T among %v", msg, succeeded)
	}
}
