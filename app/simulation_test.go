package app_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand"
	"slices"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/testutil/sims"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/kv"
	"github.com/cosmos/cosmos-sdk/types/module"
	simtypes "github.com/cosmos/cosmos-sdk/types/simulation"
	"github.com/cosmos/cosmos-sdk/x/auth"
	authsims "github.com/cosmos/cosmos-sdk/x/auth/simulation"
	"github.com/cosmos/cosmos-sdk/x/simulation"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var (
	simSeeds  = flag.Int64("sim.seeds", 3, "simulate with seeds 1 to this")
	simBlocks = flag.Int("sim.blocks", 15, "blocks in each simulation")
)

const simChainID = "simulation"

// simApp is the reference chain under the SDK's simulator.
type simApp struct {
	*app.App
	t       *testing.T
	manager *module.SimulationManager
	taken   map[string]int // transactions that succeeded, by type
}

func newSimApp(t *testing.T) *simApp {
	t.Helper()
	chain := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New(), baseapp.SetChainID(simChainID), baseapp.SetIAVLSyncPruning(true))
	require.NoError(t, chain.LoadLatestVersion())
	modules := []module.AppModuleSimulation{auth.NewAppModule(chain.Codec, chain.AccountKeeper, authsims.RandomGenesisAccounts, nil)}
	for _, name := range []string{"bank", "staking", "gov", types.ModuleName} {
		modules = append(modules, chain.Modules.Modules[name].(module.AppModuleSimulation))
	}
	manager := module.NewSimulationManager(modules...)
	manager.RegisterStoreDecoders()
	return &simApp{chain, t, manager, map[string]int{}}
}

// run simulates from genesis, and returns the accounts that it made up.
func (s *simApp) run(seed int64, genesis simtypes.AppStateFn) []simtypes.Account {
	s.t.Helper()
	state := module.SimulationState{AppParams: simtypes.AppParams{}, Cdc: s.Codec, TxConfig: s.TxConfig, BondDenom: app.Denom}
	state.ProposalMsgs = s.manager.GetProposalMsgs(state)
	var operations simulation.WeightedOperations
	for _, weighted := range s.manager.WeightedOperations(state) {
		operations = append(operations, simulation.NewWeightedOperation(weighted.Weight(), s.counted(weighted.Op())))
	}
	config := simtypes.Config{
		ChainID: simChainID, Seed: seed, GenesisTime: 1_700_000_000, InitialBlockHeight: 1, NumBlocks: *simBlocks, BlockSize: 30, Commit: true, Lean: true,
	}
	fewAccounts := func(r *rand.Rand, _ int) []simtypes.Account { return simtypes.RandomAccounts(r, 30) }
	_, accounts, err := simulation.SimulateFromSeedX(s.t, log.NewNopLogger(), io.Discard, s.BaseApp, genesis, fewAccounts,
		operations, nil, config, s.Codec, &simulation.DummyLogWriter{})
	require.NoError(s.t, err)
	return accounts
}

func (s *simApp) counted(operation simtypes.Operation) simtypes.Operation {
	return func(r *rand.Rand, base *baseapp.BaseApp, ctx sdk.Context, accounts []simtypes.Account, chainID string) (simtypes.OperationMsg, []simtypes.FutureOperation, error) {
		outcome, later, err := operation(r, base, ctx, accounts, chainID)
		if outcome.OK {
			s.taken[outcome.Name]++
		}
		return outcome, later, err
	}
}

func (s *simApp) runRandom(seed int64) []simtypes.Account {
	s.t.Helper()
	return s.run(seed, sims.AppStateFn(s.Codec, s.manager, s.DefaultGenesis()))
}

func (s *simApp) store(ctx sdk.Context) storetypes.KVStore {
	keys := s.CommitMultiStore().(interface {
		StoreKeysByName() map[string]storetypes.StoreKey
	}).StoreKeysByName()
	return ctx.KVStore(keys[types.StoreKey])
}

func TestSimulation(t *testing.T) {
	taken := map[string]int{}
	for seed := int64(1); seed <= *simSeeds; seed++ {
		first := newSimApp(t)
		var accounts []simtypes.Account
		if !t.Run(fmt.Sprintf("seed %d", seed), func(t *testing.T) {
			first.t = t // The simulator skips a run that loses all its validators.
			accounts = first.runRandom(seed)
		}) || accounts == nil {
			continue
		}
		for name, count := range first.taken {
			taken[name] += count
		}
		exported, err := first.Export(true)
		require.NoError(t, err)

		t.Run(fmt.Sprintf("seed %d determinism", seed), func(t *testing.T) {
			second := newSimApp(t)
			second.runRandom(seed)
			require.Equal(t, first.LastCommitID(), second.LastCommitID())
		})
		t.Run(fmt.Sprintf("seed %d import and export", seed), func(t *testing.T) {
			second := newSimApp(t)
			_, err := second.InitChain(&abci.RequestInitChain{
				ChainId: simChainID, Time: time.Unix(1_800_000_000, 0), AppStateBytes: exported.AppState, ConsensusParams: &exported.ConsensusParams,
			})
			require.NoError(t, err)
			requireImported(t, first, second)
		})
		t.Run(fmt.Sprintf("seed %d after import", seed), func(t *testing.T) {
			newSimApp(t).run(seed, func(*rand.Rand, []simtypes.Account, simtypes.Config) (json.RawMessage, []simtypes.Account, string, time.Time) {
				return exported.AppState, accounts, simChainID, time.Unix(1_800_000_000, 0)
			})
		})
	}
	for operation := types.OperationUpdateState; operation <= types.OperationFork; operation++ {
		require.Positive(t, taken[operation.MsgTypeURL()], "no %s succeeded", operation)
	}
}

// requireImported demands that an import changed nothing but the cells' imported flags.
func requireImported(t *testing.T, from, to *simApp) {
	t.Helper()
	before, after := from.NewContextLegacy(true, cmtproto.Header{}), to.NewContextLegacy(false, cmtproto.Header{})
	want, err := from.VStreamKeeper.ExportGenesis(before)
	require.NoError(t, err)
	got, err := to.VStreamKeeper.ExportGenesis(after)
	require.NoError(t, err)
	require.Equal(t, want, got)

	cells := from.store(before).Iterator(types.StreamKey(""), types.ParamsKey())
	defer cells.Close()
	for ; cells.Valid(); cells.Next() {
		old := kv.Pair{Key: cells.Key(), Value: cells.Value()}
		imported := kv.Pair{Key: old.Key, Value: to.store(after).Get(old.Key)}
		cell, err := types.DecodeCell(old.Value)
		require.NoError(t, err)
		cell.Imported = true
		if !slices.Equal(from.Codec.MustMarshal(cell), imported.Value) {
			t.Fatal(from.manager.StoreDecoders[types.StoreKey](old, imported))
		}
	}
}

func TestStoreDecoder(t *testing.T) {
	s := newSimApp(t)
	decode := s.manager.StoreDecoders[types.StoreKey]
	cell := kv.Pair{Key: types.StreamKey("a/b"), Value: s.Codec.MustMarshal(&types.StreamCell{Sequence: 7})}
	params := kv.Pair{Key: types.ParamsKey(), Value: s.Codec.MustMarshal(&types.Params{MaxCellValues: 9})}
	require.Regexp(t, `^a/b: .*sequence:7.*\nparams: max_cell_values:9`, decode(cell, params))
	head := kv.Pair{Key: types.LogKey(), Value: s.Codec.MustMarshal(&types.LogHead{FirstSequence: 5})}
	require.Equal(t, "log: first_sequence:5\nlog: first_sequence:5", decode(head, head))
	require.Equal(t, "03: 0A\n0161: FF", decode(kv.Pair{Key: []byte{3}, Value: []byte{10}}, kv.Pair{Key: types.StreamKey("a"), Value: []byte{255}}))
}
