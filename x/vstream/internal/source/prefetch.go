package source

import (
	"cmp"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// prefetch chooses the heights at which to look for a stream's older cells. Any
// height answers with the cell that was current then, so it need not wait for each
// cell to name the next: it spreads probes over every hole between the cells it
// holds, spaced by how densely the stream seems to be written there. A wrong guess
// wastes a query, and each round finds at least the next cell.
type prefetch struct {
	after     uint64 // sequences up to here are not wanted
	readAhead int    // bytes

	last    *types.StreamCell   // the oldest cell handed out
	held    []*types.StreamCell // older than last, newest first
	floor   int64               // no wanted cell was seen at or below this height
	width   int                 // probes in the last round; it starts small, for readers that stop early
	largest int                 // bytes in the largest recent cell
}

// advance records that cell was handed out, and returns the one before it if that is held.
func (p *prefetch) advance(cell *types.StreamCell) *types.StreamCell {
	p.last = cell
	p.largest = max(p.largest-p.largest/64, Footprint(cell))
	return p.next()
}

func (p *prefetch) next() *types.StreamCell {
	wanted := p.last.Prior.Sequence
	for len(p.held) > 0 && p.held[0].Sequence >= wanted {
		cell := p.held[0]
		p.held[0], p.held = nil, p.held[1:]
		if journal.Holds(cell, wanted) {
			return cell
		}
	}
	return nil
}

// heights returns the next round's probes: at most limit, and at least one.
func (p *prefetch) heights(limit int) []int64 {
	p.width = max(1, min(4*max(p.width, 1), limit, p.readAhead/2/p.largest))
	heights := make([]int64, 0, p.width)
	for i, upper := 0, p.last; i <= len(p.held) && len(heights) < p.width; i++ {
		lowSequence, lowHeight := p.after, p.floor
		if i < len(p.held) {
			lowSequence, lowHeight = p.held[i].Sequence, p.held[i].Height
		}
		if upper.Prior.GetSequence() > lowSequence && upper.Height > 1 {
			heights = probeHole(heights, upper, lowSequence, lowHeight, i == len(p.held))
		}
		if i < len(p.held) {
			upper = p.held[i]
		}
	}
	return heights
}

// probeHole fills heights, up to its capacity, with probes for the cells between
// upper and the low sequence and height. An open hole has no known cell below it.
func probeHole(heights []int64, upper *types.StreamCell, lowSequence uint64, lowHeight int64, open bool) []int64 {
	heights = append(heights, upper.Height-1)
	top := min(upper.Prior.Height, upper.Height-1) // the first probe covers down to here
	cells := int64((upper.Prior.Sequence - lowSequence) / uint64(len(upper.Values)))
	if cells < 2 {
		return heights
	}
	step := (top - lowHeight) / cells
	if open { // the stream may be far younger than the chain
		step = min(step, upper.Height-top)
	}
	step = max(step, 1)
	for height := top - 1; height > lowHeight && cells > 1 && len(heights) < cap(heights); height -= step {
		heights = append(heights, height)
		cells--
	}
	return heights
}

// add takes a round's answers, and returns the cell before the last one handed out.
// If that is nil, the node does not have it.
func (p *prefetch) add(heights []int64, cells []*types.StreamCell) *types.StreamCell {
	for i, cell := range cells {
		if cell == nil || cell.Sequence <= p.after {
			p.floor = max(p.floor, heights[i])
		} else {
			p.held = append(p.held, cell)
		}
	}
	if p.floor >= p.last.Height-1 { // an empty answer was a passing fault
		p.floor = 0
	}
	slices.SortFunc(p.held, func(a, b *types.StreamCell) int { return cmp.Compare(b.Sequence, a.Sequence) })
	p.held = slices.CompactFunc(p.held, func(a, b *types.StreamCell) bool { return a.Sequence == b.Sequence })
	next := p.next()

	size := 0
	for i, cell := range p.held {
		if size += Footprint(cell); size > p.readAhead {
			p.held = slices.Delete(p.held, i, len(p.held))
			break
		}
	}
	return next
}

// Footprint estimates the memory that a decoded cell takes.
func Footprint(cell *types.StreamCell) int {
	const perCell, perValue = 384, 32
	size := perCell
	for _, value := range cell.Values {
		size += perValue + len(value)
	}
	return size
}
