package keeper_test

import (
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var writeGolden = flag.String("golden", "", "write the golden files of this `name` first")

const goldenRoot = "testdata/golden"

// goldenChain uses every message and every kind of cell. It returns the chain, and what all
// validators must agree on: the gas of each message and the app hash of each block.
func goldenChain(t *testing.T, options ...streamtest.Option) (*fixture, string) {
	f := setup(t, options...)
	var consensus strings.Builder
	params := types.Params{MaxValueBytes: 1024, MaxCellBytes: 65536, MaxCellValues: 100, AccountsMayPublish: true}
	for _, block := range [][]sdk.Msg{
		{
			&types.MsgUpdateState{Owner: alice, Name: "log", Values: toBytes("one", "", "\x00\xff")},
			&types.MsgUpdateState{Owner: alice, Name: "quiet", Values: toBytes("only"), FirstSequence: 1},
			&types.MsgFail{Owner: bob, Name: "failed", Reason: []byte("boom")},
		},
		{},
		{
			&types.MsgUpdateParams{Authority: f.Authority, Params: params},
			&types.MsgUpdateState{Owner: alice, Name: "log", Values: toBytes("four", "five")},
			&types.MsgFork{Owner: bob, Name: "fork", Parent: alice + "/log", ParentSequence: 4, Values: toBytes("other")},
			&types.MsgUpdateState{Owner: bob, Name: "finished", Values: toBytes("first")},
			&types.MsgFinish{Owner: bob, Name: "finished", Value: []byte("last")},
		},
	} {
		for _, msg := range block {
			fmt.Fprintf(&consensus, "%T gas %d\n", msg, f.send(msg))
		}
		f.endBlock()
		if len(block) > 0 {
			f.update("late", "after the EndBlocker")
		}
		f.Commit()
		fmt.Fprintf(&consensus, "block %d app hash %x\n", f.Height(), f.AppHash())
	}
	return f, consensus.String()
}

// dumpState gives each key and its value in hex, a pair on a line.
func (f *fixture) dumpState() (text string) {
	store := f.Keeper.Store(f.Context())
	for _, key := range f.Keeper.StoreKeys(f.Context()) {
		text += fmt.Sprintf("%x %x\n", key, store.Get([]byte(key)))
	}
	return text
}

var goldenCodec = codec.NewProtoCodec(codectypes.NewInterfaceRegistry())

func (f *fixture) exportJSON() string {
	text, err := json.MarshalIndent(vstream.NewAppModule(f.Keeper).ExportGenesis(f.Context(), goldenCodec), "", "  ")
	require.NoError(f.t, err)
	return string(text) + "\n"
}

func TestGoldenState(t *testing.T) {
	today, consensus := goldenChain(t)
	current := map[string]string{"state.hex": today.dumpState(), "genesis.json": today.exportJSON(), "consensus.txt": consensus}
	if *writeGolden != "" {
		require.NoError(t, os.MkdirAll(filepath.Join(goldenRoot, *writeGolden), 0o755))
		for name, text := range current {
			require.NoError(t, os.WriteFile(filepath.Join(goldenRoot, *writeGolden, name), []byte(text), 0o644))
		}
	}
	sets, err := os.ReadDir(goldenRoot)
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	read := func(set os.DirEntry, name string) string {
		text, err := os.ReadFile(filepath.Join(goldenRoot, set.Name(), name))
		require.NoError(t, err)
		return string(text)
	}
	for _, set := range sets {
		// Today's code writes each format exactly as its release did.
		original, agreed := today, consensus
		if set.Name() == "v1" {
			original, agreed = goldenChain(t, streamtest.WithFormat1())
		}
		const broken = "this breaks consensus: see docs/compatibility.md"
		require.Equal(t, read(set, "consensus.txt"), agreed, broken)
		require.Equal(t, read(set, "state.hex"), original.dumpState(), broken)
		// An export may gain fields, at their zero values.
		var exported types.GenesisState
		require.NoError(t, goldenCodec.UnmarshalJSON([]byte(read(set, "genesis.json")), &exported))
		require.JSONEq(t, string(goldenCodec.MustMarshalJSON(&exported)), original.exportJSON(), broken)

		t.Run(set.Name()+"/state", func(t *testing.T) {
			f := setup(t, streamtest.WithGenesis(nil), streamtest.WithInitialHeight(today.Height()))
			for line := range strings.Lines(read(set, "state.hex")) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				f.Keeper.Store(f.Context()).Set(fromHex(t, key), fromHex(t, value))
			}
			f.Commit()
			require.Equal(t, original.log(), f.log())
			requireGoldenStreams(t, f, original)
		})
		t.Run(set.Name()+"/genesis", func(t *testing.T) {
			f, genesis := setup(t, streamtest.WithGenesis(nil)), json.RawMessage(read(set, "genesis.json"))
			require.NoError(t, vstream.AppModule{}.ValidateGenesis(goldenCodec, nil, genesis))
			vstream.NewAppModule(f.Keeper).InitGenesis(f.Context(), goldenCodec, genesis)
			requireGoldenStreams(t, f, original)
		})
	}
}

func TestLogChangesNeitherGasNorCells(t *testing.T) {
	before, agreedBefore := goldenChain(t, streamtest.WithFormat1())
	after, agreedAfter := goldenChain(t)
	gas := regexp.MustCompile(`gas \d+`)
	require.Equal(t, gas.FindAllString(agreedBefore, -1), gas.FindAllString(agreedAfter, -1))
	require.Equal(t, before.dumpState()+fmt.Sprintf("04 %x\n", goldenCodec.MustMarshal(after.log())), after.dumpState())
}

// requireGoldenStreams checks that a chain has all that the original had, and goes on from there.
func requireGoldenStreams(t *testing.T, f, original *fixture) {
	t.Helper()
	want, err := original.Keeper.ExportGenesis(original.Context())
	require.NoError(t, err)
	got, err := f.Keeper.ExportGenesis(f.Context())
	require.NoError(t, err)
	if want.Log == nil {
		got.Log = nil // An import starts one.
	}
	require.Equal(t, want, got)

	_, err = f.msgs.UpdateState(f.Context(), &types.MsgUpdateState{Owner: bob, Name: "finished", Values: toBytes("more")})
	require.ErrorIs(t, err, types.ErrStreamEnded)
	f.send(&types.MsgUpdateState{Owner: alice, Name: "log", Values: toBytes("six"), FirstSequence: 6})
	f.requireJournal(f.NextBlock())
	for _, id := range []string{alice + "/log", types.JournalID} {
		require.Equal(t, original.Cell(id).Digest, f.Cell(id).Prior.Digest, id)
	}
}

func fromHex(t *testing.T, text string) []byte {
	t.Helper()
	raw, err := hex.DecodeString(text)
	require.NoError(t, err)
	return raw
}
