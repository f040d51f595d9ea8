package keeper_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var jsonCodec = codec.NewProtoCodec(codectypes.NewInterfaceRegistry())

// restart exports the chain as JSON and starts a new one from that.
func (f *fixture) restart(height int64) *fixture {
	f.t.Helper()
	module := vstream.NewAppModule(f.Keeper)
	raw := module.ExportGenesis(f.QueryContext(f.Height()), jsonCodec)
	require.NoError(f.t, module.ValidateGenesis(jsonCodec, nil, raw))
	genesis := new(types.GenesisState)
	require.NoError(f.t, jsonCodec.UnmarshalJSON(raw, genesis))
	return setup(f.t, streamtest.WithGenesis(genesis), streamtest.WithInitialHeight(height))
}

func TestExportAndImport(t *testing.T) {
	old := setup(t)
	old.update("a", "1", "")
	old.update("twice", "1")
	old.NextBlock()
	old.update("twice", "2")
	old.fork("fork", "a", 1, "\x00\xff")
	old.updateBytes("full", fullCell())
	old.must(old.pub.Finish(old.Context(), "full", make([]byte, types.MaxValueBytes)))
	old.updateBytes("many", make([][]byte, types.MaxCellValues))
	old.must(old.pub.Fail(old.Context(), "many", nil))
	old.setParams(func(p *types.Params) { p.MaxValueBytes, p.MaxCellBytes, p.MaxCellValues = 10, 1000, 5 })
	old.NextBlock()

	// At zero height, the first block has the same height as the imported cell of a.
	for name, height := range map[string]int64{"zero height": 1, "next height": old.Height() + 1} {
		t.Run(name, func(t *testing.T) {
			f := old.restart(height)
			require.EqualValues(t, 3, f.update("a", "3"))
			f.fork("new", "twice", 0, "x")
			_, err := f.pub.UpdateState(f.Context(), "full", nil)
			require.ErrorIs(t, err, types.ErrStreamEnded)
			_, err = f.pub.UpdateState(f.Context(), "a", make([]byte, 11))
			require.ErrorIs(t, err, types.ErrValueTooLarge, "the params came along")
			f.requireJournal(f.NextBlock())

			for _, id := range []string{"oracle/twice", "oracle/fork", "oracle/full", "oracle/many"} {
				want := old.Cell(id)
				want.Imported = true
				require.Equal(t, want, f.Cell(id))
			}
			cell := f.Cell("oracle/a")
			require.False(t, cell.Imported)
			require.Equal(t, toBytes("3"), cell.Values)
			require.Equal(t, old.Cell("oracle/a").Digest, cell.Prior.Digest)
			f.requireValues("a", "1", "", "3")
			f.requireValues("new", "2", "x")

			journal := f.Cell(types.JournalID)
			require.Equal(t, old.Cell(types.JournalID).Digest, journal.Prior.Digest)
			require.EqualValues(t, 4, journal.Sequence)
			require.Empty(t, journal.Values[0], "the boundary")
			require.Len(t, journal.Values[1], 32)
		})
	}

	t.Run("idle first block, twice", func(t *testing.T) {
		f := old
		for _, sequence := range []uint64{3, 4} {
			f = f.restart(1)
			require.Empty(t, f.NextBlock())
			require.Equal(t, [][]byte{{}}, f.Cell(types.JournalID).Values)
			require.Equal(t, sequence, f.Cell(types.JournalID).Sequence)
		}
	})
}

func TestImportWithoutAJournalStartsOne(t *testing.T) {
	old := setup(t)
	old.update("a", "1")
	old.NextBlock()
	genesis := types.DefaultGenesis()
	genesis.Streams = []types.Stream{{ID: "oracle/a", Cell: old.Cell("oracle/a")}}
	f := setup(t, streamtest.WithGenesis(genesis))
	f.NextBlock()
	require.True(t, f.Cell("oracle/a").Imported)
	require.Equal(t, []string{""}, f.Values(types.JournalID))
}

func TestBrokenGenesisChangesNothing(t *testing.T) {
	const params = `"params":{"max_value_bytes":1,"max_cell_bytes":1000,"max_cell_values":1}`
	for raw, want := range map[string]string{
		``:                                "no entry for vstream",
		`{`:                               "unexpected EOF",
		`{}`:                              "max_value_bytes is 0",
		`null`:                            "max_value_bytes is 0",
		`{` + params + `,"stream":[]}`:    `unknown field "stream"`,
		`{` + params + `,"streams":[{}]}`: "streams[0]",
		`{` + params + `,"streams":[{"id":"a/b","cell":null}]}`: "a/b: it has no cell",
		`{` + params + `,"streams":[{"id":"a/b","cell":{}}]}`:   "a/b: it has no values",
	} {
		control, f := setup(t, streamtest.WithGenesis(nil)), setup(t, streamtest.WithGenesis(nil))
		module := vstream.NewAppModule(f.Keeper)
		for _, err := range []error{
			module.ValidateGenesis(jsonCodec, nil, []byte(raw)),
			panicOf(func() { module.InitGenesis(f.Context(), jsonCodec, []byte(raw)) }),
		} {
			require.ErrorIs(t, err, types.ErrInvalidGenesis, raw)
			require.ErrorContains(t, err, want, raw)
		}
		requireSameOutcome(t, control, f)
	}
}
