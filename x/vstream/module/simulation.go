package module

import (
	"github.com/cosmos/cosmos-sdk/types/module"
	simtypes "github.com/cosmos/cosmos-sdk/types/simulation"

	"github.com/vstream-zone/vstream/x/vstream/simulation"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var (
	_ module.AppModuleSimulation = AppModule{}
	_ module.HasProposalMsgs     = AppModule{}
)

// GenerateGenesisState gives the simulator a random genesis.
func (AppModule) GenerateGenesisState(state *module.SimulationState) {
	simulation.RandomizedGenState(state)
}

// RegisterStoreDecoder lets the simulator describe the store's entries.
func (AppModule) RegisterStoreDecoder(decoders simtypes.StoreDecoderRegistry) {
	decoders[types.StoreKey] = simulation.DecodeStore
}

// WeightedOperations returns the simulator's random transactions.
func (AppModule) WeightedOperations(state module.SimulationState) []simtypes.WeightedOperation {
	return simulation.WeightedOperations(state)
}

// ProposalMsgs returns the simulator's random proposals.
func (AppModule) ProposalMsgs(module.SimulationState) []simtypes.WeightedProposalMsg {
	return simulation.ProposalMsgs()
}
