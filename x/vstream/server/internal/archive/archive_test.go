package archive_test

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// history makes valid blocks without a chain. Block n is at height 2n and second n.
type history struct {
	heads  map[string]*types.Position
	height int64
	salt   string
	blocks []*archive.Block
}

func (h *history) cell(id string, values ...[]byte) *types.StreamCell {
	if h.heads == nil {
		h.heads = map[string]*types.Position{}
	}
	cell := &types.StreamCell{
		Height: h.height, Time: time.Unix(int64(len(h.blocks)+1), 0).UTC(), EndState: types.EndStateOpen,
		Prior: h.heads[id], Sequence: h.heads[id].GetSequence() + uint64(len(values)), Values: values,
	}
	for _, digest := range cell.Digests() {
		cell.Digest = digest[:]
	}
	h.heads[id] = &types.Position{Stream: id, Height: h.height, Sequence: cell.Sequence, Offset: uint32(len(values) - 1), Digest: cell.Digest}
	return cell
}

// block publishes two values to each stream. The IDs are in order.
func (h *history) block(ids ...string) *archive.Block {
	b := &archive.Block{Leaves: make([][]types.JournalLeaf, 1)}
	h.height += 2
	root := []byte{}
	for _, id := range ids {
		cell := h.cell(id, fmt.Appendf(nil, "%s%d", h.salt, h.height), make([]byte, 100))
		b.Cells = append(b.Cells, types.Stream{ID: id, Cell: cell})
		b.Leaves[0] = append(b.Leaves[0], types.JournalLeaf{ID: id, FirstSequence: cell.FirstSequence(), Digest: types.Digest(cell.Digest)})
		root = types.JournalRoot(b.Leaves[0])
	}
	b.Journal = h.cell(types.JournalID, root)
	h.blocks = append(h.blocks, b)
	return b
}

func newHistory(blocks int) *history {
	h := new(history)
	for i := range blocks {
		if i%2 == 0 {
			h.block("a/x", "b/y")
		} else {
			h.block("a/x")
		}
	}
	return h
}

func open(t *testing.T, location string) *archive.Archive {
	a, err := archive.Open(t.Context(), location, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, a.Close()) })
	return a
}

func add(t *testing.T, a *archive.Archive, blocks ...*archive.Block) {
	t.Helper()
	require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error { return tx.AddBlocks(blocks...) }))
}

func read[T any](t *testing.T, a *archive.Archive, f func(*archive.Tx) (T, error)) T {
	t.Helper()
	result, err := archive.Read(t.Context(), a, f)
	require.NoError(t, err)
	return result
}

func page(t *testing.T, a *archive.Archive, q archive.Query) archive.Page {
	t.Helper()
	return read(t, a, func(tx *archive.Tx) (archive.Page, error) { return tx.Blocks(q) })
}

func gaps(t *testing.T, a *archive.Archive) (spans []string) {
	t.Helper()
	for _, gap := range read(t, a, func(tx *archive.Tx) ([]archive.Gap, error) { return tx.Gaps(nil) }) {
		spans = append(spans, fmt.Sprintf("%s %d-%d", gap.Stream, gap.First, gap.Last))
	}
	return spans
}

func sequences(t *testing.T, a *archive.Archive, q archive.CellQuery) []uint64 {
	t.Helper()
	return read(t, a, func(tx *archive.Tx) (last []uint64, err error) {
		cells, err := tx.Cells(q)
		for _, raw := range cells {
			cell, err := types.DecodeCell(raw)
			require.NoError(t, err)
			last = append(last, cell.Sequence)
		}
		return last, err
	})
}

func positionBefore(t *testing.T, a *archive.Archive, height int64) uint64 {
	t.Helper()
	return read(t, a, func(tx *archive.Tx) (uint64, error) { return tx.PositionBefore(height) })
}

var conformance = map[string]func(t *testing.T, location string){
	"blocks come back whole and in pages": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(40)
		add(t, a, h.blocks...)
		add(t, a, h.blocks[10:]...)
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error { return tx.Complete("test", 40, 99) }))

		all := page(t, open(t, location), archive.Query{})
		require.Equal(t, h.blocks, all.Blocks)
		require.EqualValues(t, 99, all.Height)
		require.NoError(t, all.Blocks[0].Check())

		small := page(t, a, archive.Query{After: 3, MaxBytes: 1})
		require.Equal(t, h.blocks[3:4], small.Blocks)
		require.EqualValues(t, 8, small.Height)
		require.EqualValues(t, 4, positionBefore(t, a, 9))
		require.EqualValues(t, 4, positionBefore(t, a, 10))
	},
	"the database selects streams": func(t *testing.T, location string) {
		a := open(t, location)
		add(t, a, newHistory(6).blocks...)
		many := &archive.Selection{Streams: []string{"b/y"}}
		for i := range 1024 {
			many.Prefixes = append(many.Prefixes, fmt.Sprint("c", i))
		}
		for _, only := range []*archive.Selection{{Prefixes: []string{"b"}}, many} {
			sparse := page(t, a, archive.Query{Only: only})
			require.Len(t, sparse.Blocks, 3)
			require.Len(t, sparse.Blocks[0].Cells, 1)
			require.NotNil(t, sparse.Blocks[0].Cell("b/y"))
			require.EqualValues(t, 6, sparse.Position)
		}
		none := page(t, a, archive.Query{Only: &archive.Selection{}})
		require.Empty(t, none.Blocks)
		require.EqualValues(t, 6, none.Position)
	},
	"a damaged block is refused": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(0)
		for range 4 {
			add(t, a, h.block("a/x", "a/y", "b/z"))
		}
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error {
			for _, damage := range []string{
				"DELETE FROM cells WHERE block = 2 AND stream = 'a/y'",
				"UPDATE cells SET cell = (SELECT cell FROM cells WHERE block = 1 AND stream = 'a/x') WHERE block = 3 AND stream = 'a/x'",
				"UPDATE blocks SET leaves = (SELECT leaves FROM blocks WHERE sequence = 1) WHERE sequence = 4",
			} {
				_, err := tx.Exec(damage)
				require.NoError(t, err)
			}
			return nil
		}))
		for cells, only := range map[int]*archive.Selection{3: nil, 2: {Streams: []string{"a/y"}, Prefixes: []string{"a/"}}} {
			sound, err := a.CheckedBlocks(t.Context(), archive.Query{MaxBlocks: 1, Only: only})
			require.NoError(t, err)
			require.Len(t, sound.Blocks[0].Cells, cells)
			require.Len(t, sound.Blocks[0].Leaves[0], cells)
			for after := uint64(1); after <= 3; after++ {
				query := archive.Query{After: after, MaxBlocks: 1, Only: only}
				_, err := a.CheckedBlocks(t.Context(), query)
				require.ErrorIs(t, err, archive.ErrDamaged, after)
			}
		}
	},
	"cells come in both directions and stop at a gap": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(8)
		add(t, a, slices.Concat(h.blocks[:3], h.blocks[5:])...)
		require.Equal(t, []uint64{16, 14, 12}, sequences(t, a, archive.CellQuery{Stream: "a/x"}))
		require.Equal(t, []uint64{2, 4, 6}, sequences(t, a, archive.CellQuery{Stream: "a/x", Forward: true}))
		require.Equal(t, []uint64{6, 4}, sequences(t, a, archive.CellQuery{Stream: "a/x", Sequence: 5, Until: 4}))
		require.Equal(t, []uint64{12, 14}, sequences(t, a, archive.CellQuery{Stream: "a/x", Sequence: 12, Until: 13, Forward: true}))
		require.Equal(t, []uint64{16, 14}, sequences(t, a, archive.CellQuery{Stream: "a/x", MaxBytes: 250}))
		require.Empty(t, sequences(t, a, archive.CellQuery{Stream: "a/x", Sequence: 8}))

		require.Equal(t, []string{"a/x 7-10", "b/y 5-6", "vstream/journal 4-5"}, gaps(t, a))
		require.EqualValues(t, 3, page(t, a, archive.Query{}).Position)
		require.Equal(t, &archive.Range{First: 4, Last: 5, FirstHeight: 7, LastHeight: 11}, page(t, a, archive.Query{After: 3}).Missing)
		require.EqualValues(t, 3, positionBefore(t, a, 11))
		require.EqualValues(t, 5, positionBefore(t, a, 12))
	},
	"a false hint hides no missing range": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(8)
		h.blocks[7].Journal.Prior.Height, h.blocks[4].Journal.Prior.Height = 1, 1
		add(t, a, h.blocks[0], h.blocks[7])
		require.EqualValues(t, 1, positionBefore(t, a, 14))
		add(t, a, h.blocks[4])
		require.EqualValues(t, 1, positionBefore(t, a, 8))
	},
	"any order of arrival gives the same archive": func(t *testing.T, location string) {
		a, h, random := open(t, location), newHistory(30), rand.New(rand.NewPCG(1, 2))
		for _, i := range random.Perm(30) {
			loose := h.blocks[random.IntN(30)].Cells[0]
			require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error { return tx.AddCells(loose) }))
			add(t, a, h.blocks[i])
		}
		require.Equal(t, h.blocks, page(t, a, archive.Query{}).Blocks)
		require.Empty(t, gaps(t, a))
	},
	"a fork wants its parent, and a cut cell grows": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(2)
		cut := *h.blocks[1].Cells[0].Cell
		digest, _ := journal.DigestAt(&cut, 3)
		cut.Sequence, cut.Values, cut.Digest = 3, cut.Values[:1], digest[:]
		h.heads["f/ork"] = &types.Position{Stream: "a/x", Height: 4, Sequence: 3, Digest: digest[:]}
		add(t, a, h.block("f/ork"))
		require.Equal(t, []string{"a/x 1-3", "vstream/journal 1-2"}, gaps(t, a))
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error { return tx.AddCells(types.Stream{ID: "a/x", Cell: &cut}) }))
		require.Equal(t, []string{"a/x 1-2", "vstream/journal 1-2"}, gaps(t, a))
		add(t, a, h.blocks[:2]...)
		require.Empty(t, gaps(t, a))
		require.Equal(t, []uint64{4, 2}, sequences(t, a, archive.CellQuery{Stream: "a/x"}))
	},
	"another history is refused": func(t *testing.T, location string) {
		a, h, other := open(t, location), newHistory(4), &history{salt: "other"}
		add(t, a, h.blocks[0], h.blocks[2])
		before := a.State()
		for range 4 {
			block := other.block("a/x")
			require.ErrorIs(t, a.Update(t.Context(), func(tx *archive.Tx) error { return tx.AddBlocks(block) }), archive.ErrConflict)
		}
		require.Equal(t, before, read(t, a, (*archive.Tx).State))
	},
	"heights select only the present chain": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(5)
		h.height = 0
		h.block()
		h.block("a/x")
		add(t, a, h.blocks...)
		require.EqualValues(t, 6, a.State().Boundary)
		require.EqualValues(t, 4, a.State().Height)
		require.EqualValues(t, 5, positionBefore(t, a, 1))
		require.EqualValues(t, 6, positionBefore(t, a, 4))
		require.Zero(t, page(t, a, archive.Query{MaxBlocks: 3}).Height)
	},
	"retention respects listeners and leaves no gap": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(10)
		add(t, a, h.blocks...)
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error {
			return tx.AddListener(1, "l", nil, archive.Checkpoint{Unread: []archive.Span{{After: 4}}, Keep: 4})
		}))
		require.NoError(t, a.Prune(t.Context(), time.Unix(6, 0)))
		require.EqualValues(t, 3, a.State().Pruned)
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error { return tx.DeleteListener(1) }))
		require.NoError(t, a.Prune(t.Context(), time.Unix(6, 0)))
		require.Equal(t, &archive.Range{First: 1, Last: 5, FirstHeight: 1, LastHeight: 10, Pruned: true}, page(t, a, archive.Query{}).Missing)
		require.NoError(t, a.Prune(t.Context(), time.Now()))
		add(t, a, h.block("b/y"))
		require.Equal(t, h.blocks[9:], page(t, a, archive.Query{After: 9}).Blocks)
		require.Empty(t, gaps(t, a))
	},
	"another process is woken": func(t *testing.T, location string) {
		a, other := open(t, location), open(t, location)
		_, changed := other.Watch()
		add(t, a, newHistory(1).blocks...)
		<-changed
		require.Equal(t, a.State(), other.State())
	},
	"headers are kept for a time": func(t *testing.T, location string) {
		a, hash := open(t, location), sha256.Sum256(nil)
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error {
			for height := int64(1); height <= 4; height++ {
				require.NoError(t, tx.AddHeader(&archive.Header{
					Height: height, Time: time.Unix(height, 0), SignedHeader: []byte("h"), ValidatorsHash: hash[:], ValidatorSet: []byte("v"),
				}))
			}
			return tx.PruneHeaders(time.Unix(3, 0), 1)
		}))
		for height, kept := range []bool{false, true, false, true, true} {
			require.Equal(t, kept, read(t, a, func(tx *archive.Tx) (*archive.Header, error) { return tx.Header(int64(height)) }) != nil, height)
		}
	},
	"a newer schema is refused": func(t *testing.T, location string) {
		require.NoError(t, open(t, location).Update(t.Context(), func(tx *archive.Tx) error {
			_, err := tx.Exec("INSERT INTO vstream_schema VALUES (?)", 99)
			return err
		}))
		_, err := archive.Open(t.Context(), location, slog.Default())
		require.ErrorContains(t, err, "version 99")
	},
}

func TestConformance(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		for _, tests := range []map[string]func(*testing.T, string){conformance, checking, upkeep} {
			for name, test := range tests {
				t.Run(name, func(t *testing.T) { test(t, newDB(t)) })
			}
		}
		t.Run("a backup restores into either database", func(t *testing.T) { testBackup(t, newDB) })
	})
}
