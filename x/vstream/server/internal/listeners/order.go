package listeners

import (
	"iter"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// inOrder yields the entries of a block's cells by journal entry, ID and sequence, each
// with its cell. Stored offsets count in this order.
func inOrder(block *archive.Block) iter.Seq2[client.Entry, *types.StreamCell] {
	return func(yield func(client.Entry, *types.StreamCell) bool) {
		if len(block.Leaves) <= 1 {
			for _, stream := range block.Cells {
				for entry := range client.Entries("", stream.ID, stream.Cell) {
					if !yield(entry, stream.Cell) {
						return
					}
				}
			}
			return
		}
		left := map[string][]client.Entry{}
		for _, stream := range block.Cells {
			left[stream.ID] = slices.Collect(client.Entries("", stream.ID, stream.Cell))
		}
		for _, leaf := range slices.Concat(block.Leaves...) {
			for len(left[leaf.ID]) > 0 {
				entry := left[leaf.ID][0]
				if left[leaf.ID] = left[leaf.ID][1:]; !yield(entry, block.Cell(leaf.ID)) {
					return
				}
				if entry.Digest == leaf.Digest {
					break
				}
			}
		}
	}
}
