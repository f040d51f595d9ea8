package source

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// searchWidth is how many heights each round of a bisection tries: one batch.
const searchWidth = 10

// Older implements [Source].
func (n *Node) Older(ctx context.Context, link Link, after uint64, readAhead int) iter.Seq2[*types.StreamCell, error] {
	return func(yield func(*types.StreamCell, error) bool) {
		cell, err := n.find(ctx, link)
		if err != nil {
			yield(nil, err)
			return
		}
		plan := prefetch{after: after, readAhead: readAhead}
		for cell != nil && yield(cell, nil) {
			if cell.Prior.GetSequence() <= after || cell.Prior.Stream != link.Stream || cell.Height == 1 {
				return
			}
			if cell = plan.advance(cell); cell != nil {
				continue
			}
			heights := plan.heights(transport.Width)
			cells, err := n.cellsAt(ctx, link.Stream, heights)
			if err != nil {
				yield(nil, err)
				return
			}
			cell = plan.add(heights, cells)
		}
	}
}

// find fetches the cell that holds a link's sequence. It asks first just below the
// next cell, since that version is the last to be pruned. A fork's parent may have
// moved on by then, and an imported cell's heights mean nothing on this chain.
func (n *Node) find(ctx context.Context, link Link) (*types.StreamCell, error) {
	for _, height := range slices.Compact([]int64{link.NextHeight - 1, link.Height}) {
		if height < 1 {
			continue
		}
		cells, err := n.storedCells(ctx, height, []string{link.Stream})
		if err != nil && !errors.Is(err, pool.ErrMissing) {
			return nil, err
		}
		if journal.Holds(cells[0].Cell, link.Sequence) {
			return cells[0].Cell, nil
		}
	}
	_, cell, err := n.bisect(ctx, link)
	return cell, err
}

// cellsAt returns a stream's cell at each height, or nil where the node has none.
func (n *Node) cellsAt(ctx context.Context, id string, heights []int64) ([]*types.StreamCell, error) {
	queries := make([]transport.Query, len(heights))
	for i, height := range heights {
		queries[i] = storeQuery(id, height, false)
	}
	results, err := n.queryStore(ctx, queries, cellReply, n.balanced.Load())
	cells := make([]*types.StreamCell, len(results))
	for i := 0; i < len(results) && err == nil; i++ {
		cells[i], err = DecodeCell(id, results[i].Value)
	}
	return cells, err
}

// Locate implements [Source].
func (n *Node) Locate(ctx context.Context, id string, sequence uint64) (int64, error) {
	height, _, err := n.bisect(ctx, Link{Stream: id, Sequence: sequence})
	return height, err
}

// bisect searches the heights for the cell that holds a sequence. Sequences only
// rise with height, and pruning takes the lowest heights first.
func (n *Node) bisect(ctx context.Context, link Link) (int64, *types.StreamCell, error) {
	tip, err := n.Height(ctx)
	if err != nil {
		return 0, nil, err
	}
	id, sequence, high := link.Stream, link.Sequence, tip
	for low := int64(0); low < high; { // the cell is in (low, high]
		var heights []int64
		for height, step := high, (high-low-1)/searchWidth+1; height > low; height -= step {
			heights = append(heights, height)
		}
		cells, err := n.cellsAt(ctx, id, heights)
		if err != nil {
			return 0, nil, err
		}
		for i, cell := range cells {
			if journal.Holds(cell, sequence) {
				return heights[i], cell, nil
			}
			if cell == nil || cell.Sequence < sequence {
				low = heights[i]
				break
			}
			high = heights[i] - 1
		}
	}
	// An imported cell's height may be above any of this chain, so the stream must be short of it too.
	if high == tip && (link.Height == 0 || link.Height >= tip) {
		return 0, nil, pool.Behindf("it is at height %d, and does not have sequence %d of %s yet", tip, sequence, id)
	}
	return 0, nil, pool.Missingf("it has no version with sequence %d of %s", sequence, id)
}
