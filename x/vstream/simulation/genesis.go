// Package simulation is x/vstream's part in the SDK's simulator: a random genesis,
// random transactions and proposals, and a store decoder. The module hands them to a
// simulation manager, so a chain need not import this package.
package simulation

import (
	"fmt"
	"math/rand"
	"time"

	"github.com/cosmos/cosmos-sdk/types/module"
	simtypes "github.com/cosmos/cosmos-sdk/types/simulation"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// RandomizedGenState gives the module random params, and half of the time streams
// from an earlier chain. The key "vstream_params" of a params file fixes the params.
func RandomizedGenState(state *module.SimulationState) {
	r, genesis := state.Rand, new(types.GenesisState)
	state.AppParams.GetOrGenerate("vstream_params", &genesis.Params, r, func(r *rand.Rand) {
		genesis.Params = randomParams(r, state.Accounts)
		genesis.Params.AccountsMayPublish = true // or the whole run might publish nothing
	})
	if r.Intn(2) == 0 {
		for i := range 1 + r.Intn(20) {
			owner, _ := simtypes.RandomAcc(r, state.Accounts)
			id, endState := fmt.Sprintf("%s/imported/%d", owner.Address, i), types.EndStateOpen+types.EndState(r.Intn(3))
			genesis.Streams = append(genesis.Streams, randomStream(r, id, state.GenTimestamp, endState))
		}
		addRandomJournal(r, genesis, state.GenTimestamp)
	}
	state.GenState[types.ModuleName] = state.Cdc.MustMarshalJSON(genesis)
}

// addRandomJournal makes a genesis look hand-made, like an export of format 1, or like one of format 2.
func addRandomJournal(r *rand.Rand, genesis *types.GenesisState, genesisTime time.Time) {
	format := r.Intn(3)
	if format == 0 {
		return
	}
	journal := randomStream(r, types.JournalID, genesisTime, types.EndStateOpen)
	genesis.Streams = append(genesis.Streams, journal)
	if format == 2 {
		head := types.LogHead{FirstSequence: journal.Cell.FirstSequence()}
		for offset, digest := range journal.Cell.Digests() {
			head = head.Append(digest, len(journal.Cell.Values[offset]) == 0)
		}
		genesis.Log = &head
	}
}

// randomParams are often low enough for a few transactions to fill a cell.
func randomParams(r *rand.Rand, accounts []simtypes.Account) types.Params {
	params := types.DefaultParams()
	if r.Intn(3) > 0 {
		params.MaxValueBytes = uint32(1 + r.Intn(maxRandomValueBytes))
		params.MaxCellBytes = 2*types.CellHeadBytes + params.MaxValueBytes*uint32(1+r.Intn(8))
		params.MaxCellValues = uint32(1 + r.Intn(2*maxRandomValues))
	}
	params.AccountsMayPublish = r.Intn(5) > 0
	params.CreateStreamGas = uint64(r.Intn(2) * r.Intn(100_000))
	if r.Intn(2) == 0 {
		params.AllowList = new(types.AllowList)
		for _, account := range accounts[:r.Intn(1+min(owners, len(accounts)))] {
			params.AllowList.Addresses = append(params.AllowList.Addresses, account.Address.String())
		}
	}
	return params
}

func randomStream(r *rand.Rand, id string, genesisTime time.Time, endState types.EndState) types.Stream {
	cell := &types.StreamCell{
		Height:   1 + r.Int63n(100), // the new chain will repeat these
		Time:     time.Unix(0, genesisTime.UnixNano()).UTC(),
		EndState: endState,
		Values:   randomValues(r, types.DefaultParams()),
	}
	if r.Intn(2) == 0 {
		cell.Prior = &types.Position{
			Stream: id, Height: 1 + r.Int63n(cell.Height), Sequence: uint64(1 + r.Intn(1000)), Digest: randomBytes(r, len(types.Digest{})),
		}
	}
	cell.Sequence = cell.Prior.GetSequence() + uint64(len(cell.Values))
	for _, digest := range cell.Digests() {
		cell.Digest = digest[:]
	}
	return types.Stream{ID: id, Cell: cell}
}

// These keep a transaction well within the simulator's fixed gas limit.
const (
	maxRandomValues     = 5
	maxRandomValueBytes = 1024
)

// randomValues returns at least one value, and a tenth of them are empty.
func randomValues(r *rand.Rand, params types.Params) [][]byte {
	values := make([][]byte, 1+r.Intn(min(maxRandomValues, int(params.MaxCellValues))))
	for i := range values {
		size := 0
		if r.Intn(10) > 0 {
			size = 1 + r.Intn(min(maxRandomValueBytes, int(params.MaxValueBytes)))
		}
		values[i] = randomBytes(r, size)
	}
	return values
}

func randomBytes(r *rand.Rand, size int) []byte {
	value := make([]byte, size)
	r.Read(value)
	return value
}
