package app

import (
	"encoding/json"
	"errors"
	"fmt"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cosmos/gogoproto/proto"

	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	distrtypes "github.com/cosmos/cosmos-sdk/x/distribution/types"
	"github.com/cosmos/cosmos-sdk/x/staking"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	icqtypes "github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Export returns the loaded state as a genesis. The new chain starts at the next height, or
// counts from 1 again with zeroHeight. Naming modules leaves the others out.
func (app *App) Export(zeroHeight bool, modules ...string) (servertypes.ExportedApp, error) {
	var exported servertypes.ExportedApp
	if app.LastBlockHeight() == 0 {
		return exported, errors.New("the chain has no block yet, so its genesis file is all its state")
	}
	ctx := app.NewContextLegacy(true, cmtproto.Header{ChainID: app.ChainID(), Height: app.LastBlockHeight()})
	state, err := app.Modules.ExportGenesisForModules(ctx, app.Codec, modules)
	if err != nil {
		return exported, err
	}
	if !zeroHeight {
		exported.Height = app.LastBlockHeight() + 1
	} else if err := app.forgetHeights(state); err != nil {
		return exported, err
	}
	exported.ConsensusParams = app.GetConsensusParams(ctx)
	if exported.Validators, err = staking.WriteValidators(ctx, app.StakingKeeper); err != nil {
		return exported, fmt.Errorf("list validators: %w", err)
	}
	exported.AppState, err = json.MarshalIndent(state, "", "  ")
	return exported, err
}

// forgetHeights dates everything that staking and distribution compare with the block height to
// before the new chain's first block. Unpaid rewards carry over as they are: they count periods,
// and only slashing, which this chain lacks, would tie them to heights. vstream needs no help.
// A query of another chain keeps the number of blocks that it had left.
func (app *App) forgetHeights(state GenesisState) error {
	var stake stakingtypes.GenesisState
	var rewards distrtypes.GenesisState
	var queries icqtypes.GenesisState
	return errors.Join(
		app.EditGenesis(state, icqtypes.ModuleName, &queries, func() { queries.RestartHeights(app.LastBlockHeight()) }),
		app.EditGenesis(state, stakingtypes.ModuleName, &stake, func() {
			for i := range stake.Validators {
				stake.Validators[i].UnbondingHeight = 0
			}
			for _, unbonding := range stake.UnbondingDelegations {
				for i := range unbonding.Entries {
					unbonding.Entries[i].CreationHeight = 0
				}
			}
			for _, redelegation := range stake.Redelegations {
				for i := range redelegation.Entries {
					redelegation.Entries[i].CreationHeight = 0
				}
			}
		}),
		app.EditGenesis(state, distrtypes.ModuleName, &rewards, func() {
			for i := range rewards.DelegatorStartingInfos {
				rewards.DelegatorStartingInfos[i].StartingInfo.Height = 0
			}
		}),
	)
}

// EditGenesis decodes one module's part of state into part, calls edit, and puts part back.
// It does nothing if state lacks the module.
func (e Encoding) EditGenesis(state GenesisState, module string, part proto.Message, edit func()) error {
	if state[module] == nil {
		return nil
	}
	if err := e.Codec.UnmarshalJSON(state[module], part); err != nil {
		return fmt.Errorf("read the genesis of %s: %w", module, err)
	}
	edit()
	edited, err := e.Codec.MarshalJSON(part)
	if err != nil {
		return fmt.Errorf("write the genesis of %s: %w", module, err)
	}
	state[module] = edited
	return nil
}
