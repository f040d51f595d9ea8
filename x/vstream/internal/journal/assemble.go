package journal

import (
	"bytes"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Assemble works out a block's leaves from its cells, which are in order of ID. It
// returns nil unless they are exactly those that the journal's cell commits to.
func Assemble(journal *types.StreamCell, cells []types.Stream) *Block {
	b := &Block{Journal: journal, Cells: cells, Leaves: make([][]types.JournalLeaf, len(journal.Values))}
	unlisted := make([][]types.Digest, len(cells)) // of each cell, the entries that no leaf covers yet
	for i, stream := range cells {
		if stream.Cell.Validate() != nil {
			return nil
		}
		for _, digest := range stream.Cell.Digests() {
			unlisted[i] = append(unlisted[i], digest)
		}
	}
	leaf := func(i, offset int) types.JournalLeaf {
		return types.JournalLeaf{ID: cells[i].ID, FirstSequence: cells[i].Cell.FirstSequence() + uint64(offset), Digest: unlisted[i][len(unlisted[i])-1]}
	}
	// Each flush after the EndBlocker's holds the end of one cell, so those peel off from the last.
	peel := func(root []byte) []types.JournalLeaf {
		for i := range cells {
			for offset := range slices.Backward(unlisted[i]) {
				if late := []types.JournalLeaf{leaf(i, offset)}; bytes.Equal(types.JournalRoot(late), root) {
					unlisted[i] = unlisted[i][:offset]
					return late
				}
			}
		}
		return nil
	}
	for flush, root := range slices.Backward(journal.Values) {
		if len(root) == 0 {
			continue
		}
		if flush > 0 {
			if b.Leaves[flush] = peel(root); b.Leaves[flush] != nil {
				continue
			}
		}
		for i := range cells {
			if len(unlisted[i]) > 0 {
				b.Leaves[flush] = append(b.Leaves[flush], leaf(i, 0))
			}
		}
		break
	}
	if b.Check() != nil {
		return nil
	}
	return b
}
