package maintain

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cosmos/gogoproto/jsonpb"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const endRecordBytes = 2 + sha256.Size

func emptyArchive(tb testing.TB) *archive.Archive {
	a, err := archive.Open(tb.Context(), filepath.Join(tb.TempDir(), "archive.db"), slog.New(slog.DiscardHandler))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, a.Close()) })
	return a
}

func exportOf(tb testing.TB, a *archive.Archive) []byte {
	var out bytes.Buffer
	_, err := Export(tb.Context(), a, &out)
	require.NoError(tb, err)
	return out.Bytes()
}

// seal ends an export's records with their checksum.
func seal(records []byte) []byte {
	sum := sha256.Sum256(records)
	return slices.Concat(records, []byte{recordEnd, sha256.Size}, sum[:])
}

// sample returns the unsealed export of an archive with a fork, a late flush, a missing
// block and a cell of that, and the last block, which is at height 4.
func sample(tb testing.TB) ([]byte, *archive.Block) {
	var maker blocktest.Maker
	first := maker.Block(1, blocktest.Flush{{ID: "a/x", Value: []byte("1")}})
	lost := maker.Block(2, blocktest.Flush{{ID: "a/x"}, {ID: "a/y"}})
	last := maker.Block(4, blocktest.Flush{{ID: "a/fork", Parent: "a/x"}, {ID: "a/x"}}, blocktest.Flush{{ID: "a/x", Kind: types.EndStateFailed}})
	a := emptyArchive(tb)
	require.NoError(tb, a.Update(tb.Context(), func(tx *archive.Tx) error {
		require.NoError(tb, tx.AddBlocks(first, last))
		require.NoError(tb, tx.SetChainID("test"))
		return tx.AddCells(lost.Cells[0])
	}))
	export := exportOf(tb, a)
	return export[:len(export)-endRecordBytes], last
}

// sampleWithTree returns an unsealed export of version 2, in which an edge stands in for four blocks.
func sampleWithTree(tb testing.TB) []byte {
	var maker blocktest.Maker
	a, head := emptyArchive(tb), types.NewLogHead(nil)
	require.NoError(tb, a.Update(tb.Context(), func(tx *archive.Tx) error {
		for height := range int64(6) {
			block := maker.Block(height+1, blocktest.Flush{{ID: "a/x"}})
			if head = head.Append(types.Digest(block.Journal.Digest), false); height >= 4 {
				require.NoError(tb, tx.AddBlocks(block))
			}
		}
		return tx.AddLog(&journal.Log{First: head.FirstSequence, Size: head.Leaves, Peaks: head.Peaks})
	}))
	export := exportOf(tb, a)
	require.True(tb, bytes.HasPrefix(export, []byte(exportName+withTree)))
	return export[:len(export)-endRecordBytes]
}

func TestAnExportsHeightIsNotBelieved(t *testing.T) {
	records, _ := sample(t)
	claim, err := (&serverv1.StatusResponse{ArchiveHeight: 1000}).Marshal()
	require.NoError(t, err)
	a := emptyArchive(t)
	_, err = Import(t.Context(), a, bytes.NewReader(seal(slices.Concat(records, []byte{recordState, byte(len(claim))}, claim))))
	require.NoError(t, err)
	require.EqualValues(t, 4, a.State().Height)
}

// FuzzImport checks that a file changes nothing, or gives an archive whose own export
// can be imported, tree and all. It is sealed if it starts like an export, to get past the checksum.
func FuzzImport(f *testing.F) {
	records, last := sample(f)
	f.Add(records)
	f.Add([]byte(exportName))
	f.Add(sampleWithTree(f))
	state := types.DefaultGenesis()
	state.Streams = append(slices.Clone(last.Cells), types.Stream{ID: types.JournalID, Cell: last.Journal})
	genesis, err := new(jsonpb.Marshaler).MarshalToString(state)
	require.NoError(f, err)
	f.Add(fmt.Appendf(nil, `{"chain_id": "next", "app_state": {"vstream": %s}}`, genesis))

	untouched := emptyArchive(f)
	f.Fuzz(func(t *testing.T, file []byte) {
		if bytes.HasPrefix(file, []byte(exportName)) {
			file = seal(file)
		}
		a := emptyArchive(t)
		if _, err := Import(t.Context(), a, bytes.NewReader(file)); err != nil {
			require.Equal(t, exportOf(t, untouched), exportOf(t, a))
			return
		}
		copied := emptyArchive(t)
		_, err := Import(t.Context(), copied, bytes.NewReader(exportOf(t, a)))
		require.NoError(t, err)
		require.Equal(t, a.State().Position, copied.State().Position)
		edges, err := archive.Read(t.Context(), a, (*archive.Tx).Edges)
		require.NoError(t, err)
		copiedEdges, err := archive.Read(t.Context(), copied, (*archive.Tx).Edges)
		require.NoError(t, err)
		require.Equal(t, edges, copiedEdges)
	})
}
