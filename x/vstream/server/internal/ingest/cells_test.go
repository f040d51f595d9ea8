package ingest

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/blocktest"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// split cuts a cell after its first value. Both parts are valid, and link as the whole did.
func split(t *testing.T, whole *types.StreamCell, alias string) (older, newer *types.StreamCell) {
	first := whole.FirstSequence()
	digest, _ := journal.DigestAt(whole, first)
	older, newer = new(*whole), new(*whole)
	older.Values, older.Sequence, older.Digest = whole.Values[:1], first, digest[:]
	newer.Values, newer.Prior = whole.Values[1:], &types.Position{Stream: alias, Height: whole.Height, Sequence: first, Digest: digest[:]}
	require.NoError(t, errors.Join(older.Validate(), newer.Validate()))
	return older, newer
}

func TestWholeCells(t *testing.T) {
	var maker blocktest.Maker
	flush := blocktest.Flush{{ID: "a/x"}}
	first, second := maker.Block(3, flush), maker.Block(4, flush, flush, flush)
	errEnd := errors.New("the end")
	read := func(id string, streams ...types.Stream) (whole []types.Stream) {
		for stream, err := range wholeCells(id, func(yield func(types.Stream, error) bool) {
			for _, stream := range streams {
				yield(stream, nil)
			}
			yield(types.Stream{}, errEnd)
		}) {
			if err != nil {
				require.ErrorIs(t, err, errEnd)
				return whole
			}
			whole = append(whole, stream)
		}
		t.Fatal("the error was lost")
		return nil
	}

	const journal = types.JournalID
	older, newer := split(t, second.Journal, "an/alias")
	require.Equal(t, []types.Stream{{ID: journal, Cell: second.Journal}, {ID: journal, Cell: first.Journal}},
		read(journal, types.Stream{ID: journal, Cell: newer}, types.Stream{ID: "an/alias", Cell: older}, types.Stream{ID: journal, Cell: first.Journal}))

	older, newer = split(t, second.Cell("a/x"), "a/x")
	fork := []types.Stream{{ID: "a/fork", Cell: newer}, {ID: "a/x", Cell: older}}
	require.Equal(t, fork, read("a/fork", fork...), "a fork's cell and its parent's, from one block")
	require.Equal(t, second.Cells, read("a/x", types.Stream{ID: "a/x", Cell: newer}, types.Stream{ID: "a/x", Cell: older}))
}
