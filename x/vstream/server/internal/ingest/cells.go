package ingest

import (
	"iter"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// wholeCells undoes what a source can do to a run of a stream's cells, in either order,
// without changing a digest. It joins the parts of a cell that was split, which in the
// journal would pass for two blocks of one height, and so for a restart. And it knows that
// the journal is no fork.
func wholeCells(id string, cells iter.Seq2[types.Stream, error]) iter.Seq2[types.Stream, error] {
	return func(yield func(types.Stream, error) bool) {
		var held types.Stream
		for stream, err := range cells {
			cell := stream.Cell
			if err == nil && id == types.JournalID {
				if stream.ID = id; cell.Prior != nil {
					cell.Prior.Stream = id
				}
			}
			if err == nil && held.ID == stream.ID && held.Cell.Height == cell.Height && held.Cell.Time.Equal(cell.Time) {
				held.Cell = join(held.Cell, cell)
				continue
			}
			if held.Cell != nil && !yield(held, nil) {
				return
			}
			if held = stream; err != nil {
				if held = (types.Stream{}); !yield(held, err) {
					return
				}
			}
		}
		if held.Cell != nil {
			yield(held, nil)
		}
	}
}

func join(older, newer *types.StreamCell) *types.StreamCell {
	if older.Sequence > newer.Sequence {
		older, newer = newer, older
	}
	whole := *newer
	whole.Prior, whole.Values = older.Prior, slices.Concat(older.Values, newer.Values)
	return &whole
}
