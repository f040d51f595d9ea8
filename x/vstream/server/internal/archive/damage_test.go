package archive_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func exec(t *testing.T, a *archive.Archive, statement string, args ...any) {
	t.Helper()
	require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	}))
}

// readAll returns the blocks up to the archive's end, or up to an error.
func readAll(ctx context.Context, a *archive.Archive, only *archive.Selection) (blocks []*archive.Block, _ error) {
	for after := uint64(0); after < a.State().Position; {
		page, err := a.CheckedBlocks(ctx, archive.Query{After: after, Only: only})
		if err != nil {
			return blocks, err
		} else if page.Missing != nil {
			return blocks, fmt.Errorf("%+v is missing", *page.Missing)
		}
		blocks, after = append(blocks, page.Blocks...), page.Position
	}
	return blocks, nil
}

// repair replaces each damaged block with the history's, and counts them.
func repair(t *testing.T, a *archive.Archive, h *history) (repaired int) {
	t.Helper()
	require.NoError(t, a.Scrub(t.Context(), func(d *archive.Damage) error {
		repaired++
		return a.Update(t.Context(), func(tx *archive.Tx) (err error) {
			position := d.Position
			if d.Stream != "" {
				position, err = tx.BlockOf(d.Site)
			}
			require.NoError(t, err)
			require.NotZero(t, position, d)
			return tx.ReplaceBlock(h.blocks[position-1])
		})
	}))
	return repaired
}

var checking = map[string]func(t *testing.T, location string){
	"damage is neither given nor passed over, and can be repaired": func(t *testing.T, location string) {
		h := newHistory(9)
		add(t, open(t, location), h.blocks...)
		for _, damage := range []string{
			"DELETE FROM cells WHERE block = 5 AND stream = 'b/y'", // the block's only one that is selected
			"UPDATE cells SET stream = 'c/y' WHERE block = 5 AND stream = 'b/y'",
			"UPDATE cells SET block = 4 WHERE block = 5 AND stream = 'b/y'",
			"UPDATE cells SET cell = (SELECT cell FROM cells WHERE block = 3 AND stream = 'b/y') WHERE block = 5 AND stream = 'b/y'",
			"DELETE FROM blocks WHERE sequence = 5",
			"UPDATE blocks SET journal = leaves WHERE sequence = 5",
			"UPDATE blocks SET leaves = (SELECT leaves FROM blocks WHERE sequence = 4) WHERE sequence = 5",
		} {
			a, only := open(t, location), &archive.Selection{Streams: []string{"b/y"}}
			exec(t, a, damage)
			before, err := readAll(t.Context(), a, only)
			require.ErrorIs(t, err, archive.ErrDamaged, damage)
			require.Len(t, before, 2, "the sound blocks before %s", damage)
			require.Equal(t, archive.Site{Position: 5}, a.Damage()[0].Site, damage)
			if changed, err := archive.Read(t.Context(), a, func(tx *archive.Tx) ([]string, error) { return tx.ChangedStreams(3, 6) }); err == nil {
				require.Contains(t, changed, "b/y", damage)
			}

			require.Positive(t, repair(t, a, h), damage)
			all, err := readAll(t.Context(), a, nil)
			require.NoError(t, err, damage)
			require.Equal(t, h.blocks, all, damage)
			require.NoError(t, a.Close())
		}
	},
	"a lost or changed cell is no gap in history": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(6)
		add(t, a, h.blocks...)
		for _, damage := range []string{"DELETE FROM cells", "UPDATE cells SET cell = substr(cell, 1, length(cell) - 102)", "UPDATE cells SET sequence = 9"} {
			exec(t, a, damage+" WHERE stream = 'a/x' AND first_sequence = 5")
			require.Equal(t, []uint64{2, 4}, sequences(t, a, archive.CellQuery{Stream: "a/x", Forward: true}), damage)
			require.Equal(t, []uint64{12, 10, 8}, sequences(t, a, archive.CellQuery{Stream: "a/x"}), damage)
			require.ErrorIs(t, a.Check(t.Context(), archive.Site{Stream: "a/x", Sequence: 5}), archive.ErrDamaged, damage)
			require.EqualValues(t, 3, read(t, a, func(tx *archive.Tx) (uint64, error) { return tx.BlockOf(a.Damage()[0].Site) }), damage)
			require.Equal(t, 1, repair(t, a, h))
			a.Repaired(a.Damage()[0].Site)
		}
	},
	"a changed hint is no fork": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(6)
		add(t, a, h.blocks...)
		for _, other := range []string{"a/y", "b/y"} {
			raw, err := h.blocks[2].Cell("a/x").Marshal()
			require.NoError(t, err)
			exec(t, a, "UPDATE cells SET cell = ? WHERE stream = 'a/x' AND first_sequence = 5", bytes.Replace(raw, []byte("a/x"), []byte(other), 1))
			require.Equal(t, []uint64{2, 4}, sequences(t, a, archive.CellQuery{Stream: "a/x", Forward: true}))
			require.Equal(t, []uint64{12, 10, 8}, sequences(t, a, archive.CellQuery{Stream: "a/x"}))
			require.ErrorIs(t, a.Check(t.Context(), archive.Site{Stream: "a/x", Sequence: 6}), archive.ErrDamaged)
			require.Equal(t, 1, repair(t, a, h))
		}
	},
	"a block that is given up is missing, and its sound cells stay": func(t *testing.T, location string) {
		a, h := open(t, location), newHistory(5)
		add(t, a, h.blocks...)
		exec(t, a, "UPDATE cells SET cell = substr(cell, 1, 50) WHERE block = 3 AND stream = 'b/y'")
		require.NoError(t, a.Update(t.Context(), func(tx *archive.Tx) error { return tx.GiveUpBlock(h.blocks[2].Journal) }))
		require.Equal(t, &archive.Range{First: 3, Last: 3, FirstHeight: 6, LastHeight: 6}, page(t, a, archive.Query{After: 2}).Missing)
		require.Equal(t, []string{"b/y 3-4"}, gaps(t, a))
		require.Zero(t, repair(t, a, h))
		add(t, a, h.blocks[2])
		require.Equal(t, h.blocks, page(t, a, archive.Query{}).Blocks)
	},
	"a huge block comes in pieces, in the order of delivery": func(t *testing.T, location string) {
		var flushes [2]blocktest.Flush
		var want []string
		for f := range flushes {
			for stream := f; stream < 12; stream += f + 1 {
				for i := range 3000 {
					flushes[f] = append(flushes[f], blocktest.Publication{ID: fmt.Sprintf("a/%02d", stream), Value: []byte{}})
					want = append(want, fmt.Sprintf("a/%02d#%d", stream, 3000*f+i+1))
				}
			}
		}
		a := open(t, location)
		add(t, a, new(blocktest.Maker).Block(1, flushes[:]...))
		outline := page(t, a, archive.Query{Outlines: true}).Blocks[0]
		require.Empty(t, outline.Cells)
		var got []string
		for piece, err := range a.Pieces(t.Context(), outline) {
			require.NoError(t, err)
			require.LessOrEqual(t, len(piece.Cells), 3)
			for _, stream := range piece.Cells {
				require.Equal(t, len(piece.Leaves) > 1, archive.Continued(stream.Cell))
				for entry := range client.Entries("", stream.ID, stream.Cell) {
					got = append(got, fmt.Sprintf("%s#%d", entry.Stream, entry.Sequence))
				}
			}
		}
		require.True(t, slices.Equal(want, got))

		exec(t, a, "DELETE FROM cells WHERE stream = 'a/07'")
		require.ErrorIs(t, a.Check(t.Context(), archive.Site{Position: 1}), archive.ErrDamaged)
	},
}

// Whatever happens to a page of the file, a read gives the truth or an error, and repair brings all back.
func TestAMalformedFileIsSalvaged(t *testing.T) {
	const pageBytes = 4096
	location, h := dbtest.SQLite(t), newHistory(150)
	a := open(t, location)
	add(t, a, h.blocks...)
	pages := read(t, a, func(tx *archive.Tx) ([]string, error) {
		return tx.Column("SELECT pageno FROM dbstat WHERE name LIKE '%cells%' OR name LIKE '%blocks%'")
	})
	require.NoError(t, a.Close())
	sound, err := os.ReadFile(location)
	require.NoError(t, err)

	random, refused := rand.New(rand.NewPCG(18, 1)), 0
	random.Shuffle(len(pages), func(i, j int) { pages[i], pages[j] = pages[j], pages[i] })
	pages = pages[:16]
	for round, text := range pages {
		number, _ := strconv.Atoi(text)
		file := bytes.Clone(sound)
		page := file[(number-1)*pageBytes:][:pageBytes]
		if at := bytes.LastIndex(page, []byte("b/y")); round%2 == 0 && at > 0 {
			page[at+random.IntN(3)] ^= 1
		} else {
			clear(page)
		}
		location := dbtest.SQLite(t)
		require.NoError(t, os.WriteFile(location, file, 0o600))
		a := open(t, location)
		selected, err := readAll(t.Context(), a, &archive.Selection{Streams: []string{"b/y"}})
		for i, b := range selected {
			require.Equal(t, h.blocks[2*i].Cell("b/y").Values, b.Cell("b/y").Values, number)
		}
		if err != nil {
			require.ErrorIs(t, err, archive.ErrDamaged, number)
			refused++
		} else {
			require.Len(t, selected, 75, number)
		}

		_, err = a.Salvage(t.Context())
		require.NoError(t, err, number)
		repair(t, a, h)
		require.NoError(t, a.Compact(t.Context()), number)
		all, err := readAll(t.Context(), a, nil)
		require.NoError(t, err, number)
		require.Len(t, all, 150, number)
		require.Len(t, sequences(t, a, archive.CellQuery{Stream: types.JournalID}), 150, number)
		require.Equal(t, []string{"ok"}, read(t, a, func(tx *archive.Tx) ([]string, error) { return tx.Column("PRAGMA integrity_check") }), number)
		require.NoError(t, a.Close())
	}
	require.Greater(t, refused, len(pages)/3)
}

func TestLostListenersAreNotSalvaged(t *testing.T) {
	location := dbtest.SQLite(t)
	a := open(t, location)
	addListener(t, a, 0)
	root := read(t, a, func(tx *archive.Tx) ([]string, error) {
		return tx.Column("SELECT rootpage FROM sqlite_schema WHERE name = 'listener_definitions'")
	})
	require.NoError(t, a.Close())
	file, err := os.ReadFile(location)
	require.NoError(t, err)
	number, _ := strconv.Atoi(root[0])
	clear(file[(number-1)*4096:][:4096])
	require.NoError(t, os.WriteFile(location, file, 0o600))
	_, err = open(t, location).Salvage(t.Context())
	require.ErrorContains(t, err, "restore a backup")
}
