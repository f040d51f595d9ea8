package source

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// searchWidth is how many heights each round of a bisection tries: one batch.
	searchWidth = 10
	// scatterWidth is how often a miss is asked again at once. Behind one address there
	// may be several nodes, taking turns, of which only some have the version.
	scatterWidth = 8
)

func (n node) Older(ctx context.Context, link Link, after uint64, readAhead int) iter.Seq2[*types.StreamCell, error] {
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
			heights := plan.heights(cometrpc.Width)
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
func (n node) find(ctx context.Context, link Link) (*types.StreamCell, error) {
	heights := slices.Compact([]int64{link.NextHeight - 1, link.Height})
	heights = slices.DeleteFunc(heights, func(height int64) bool { return height < 1 })
	for _, copies := range []int{1, scatterWidth} {
		for _, height := range heights {
			if cell, err := n.scatter(ctx, link, height, copies); cell != nil || err != nil {
				return cell, err
			}
		}
	}
	_, cell, err := n.bisect(ctx, link.Stream, link.Sequence)
	return cell, err
}

// scatter asks for a link's cell at one height in so many separate requests, and
// returns nil if no answer holds it.
func (n node) scatter(ctx context.Context, link Link, height int64, copies int) (*types.StreamCell, error) {
	var found atomic.Pointer[types.StreamCell]
	var group errgroup.Group
	for range copies {
		group.Go(func() error {
			cells, err := n.cellsAt(ctx, link.Stream, []int64{height})
			if err == nil && Holds(cells[0], link.Sequence) {
				found.Store(cells[0])
			}
			return err
		})
	}
	err := group.Wait()
	return found.Load(), err
}

func (n node) Locate(ctx context.Context, id string, sequence uint64) (int64, error) {
	height, _, err := n.bisect(ctx, id, sequence)
	return height, err
}

// bisect searches the heights for the cell that holds a sequence. Sequences only
// rise with height, and pruning takes the lowest heights first.
func (n node) bisect(ctx context.Context, id string, sequence uint64) (int64, *types.StreamCell, error) {
	high, err := n.rpc.Height(ctx)
	if err != nil {
		return 0, nil, err
	}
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
			if Holds(cell, sequence) {
				return heights[i], cell, nil
			}
			if cell == nil || cell.Sequence < sequence {
				low = heights[i]
				break
			}
			high = heights[i] - 1
		}
	}
	return 0, nil, Missingf("it has no version with sequence %d of %s", sequence, id)
}
