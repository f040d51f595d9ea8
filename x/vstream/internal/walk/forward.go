package walk

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Forward yields the cells between after and the walk's start, oldest first. The
// first may also hold earlier sequences.
//
// Trust flows backward, so it goes all the way back before it yields. Past the
// memory budget it keeps only anchors on the way, and fetches their cells again on
// the way forward. linked hears of each cell on the way back.
//
// After a [*Gap] the loop may go on, with the cells that follow the gap.
func (w *Walk) Forward(ctx context.Context, after uint64, linked func(*types.StreamCell)) iter.Seq2[*types.StreamCell, error] {
	return func(yield func(*types.StreamCell, error) bool) {
		memory := w.opts.Budget.join()
		defer memory.leave()
		var cells []*types.StreamCell
		for anchors := []Walk{*w}; len(anchors) > 0; {
			top := anchors[len(anchors)-1]
			anchors = anchors[:len(anchors)-1]
			walk, before, size, overhead := top, top, 0, 1
			for stream, err := range walk.Back(ctx, after) {
				if err != nil {
					if _, gap := errors.AsType[*Gap](err); !yield(nil, err) || !gap {
						return
					}
					after = walk.link.Sequence
					break
				}
				if memory.hold(overhead*size) < overhead*size {
					anchors, top = append(anchors, top), before
					cells, size = slices.Delete(cells, 0, len(cells)), 0
					overhead = 2 // what was let go stays on the heap until the next collection
				}
				cells, size, before = append(cells, stream.Cell), size+source.Footprint(stream.Cell), walk
				linked(stream.Cell)
			}
			for i, cell := range slices.Backward(cells) {
				if cells[i] = nil; !yield(cell, nil) {
					return
				}
				after = cell.Sequence
			}
			cells = cells[:0]
		}
	}
}
