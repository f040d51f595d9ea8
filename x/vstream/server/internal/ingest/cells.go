package ingest

import (
	"context"
	"iter"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// cellsBack is the client's Cells, with each block's values in one cell.
func (in *Ingester) cellsBack(ctx context.Context, from types.Position, after uint64) iter.Seq2[types.Stream, error] {
	return wholeCells(from.Stream, in.client.Cells(ctx, from, after))
}

// wholeCells undoes what a source can do to a stream's cells without changing a digest. It
// joins the parts of a cell that was split, which in the journal would pass for two blocks
// of one height, and so for a restart. And it knows that the journal is no fork.
func wholeCells(id string, newestFirst iter.Seq2[types.Stream, error]) iter.Seq2[types.Stream, error] {
	return func(yield func(types.Stream, error) bool) {
		var newer types.Stream
		for stream, err := range newestFirst {
			if err != nil {
				if newer.Cell == nil || yield(newer, nil) {
					yield(types.Stream{}, err)
				}
				return
			}
			cell := stream.Cell
			if id == types.JournalID {
				if stream.ID = id; cell.Prior != nil {
					cell.Prior.Stream = id
				}
			}
			if newer.ID == stream.ID && newer.Cell.Height == cell.Height && newer.Cell.Time.Equal(cell.Time) {
				newer.Cell.Prior, newer.Cell.Values = cell.Prior, slices.Concat(cell.Values, newer.Cell.Values)
				continue
			}
			if newer.Cell != nil && !yield(newer, nil) {
				return
			}
			newer = stream
		}
		if newer.Cell != nil {
			yield(newer, nil)
		}
	}
}
