package archive

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Block is all that one block published. A block that published nothing has none.
type Block struct {
	// Journal is the journal's cell, with one value for each flush.
	Journal *types.StreamCell
	// Leaves has, for each of the journal's values, all its leaves in order of ID. The
	// empty value that marks a restart from an export has none.
	Leaves [][]types.JournalLeaf
	// Cells are those of the streams that changed, in order of ID. The journal's is not among them.
	Cells []types.Stream
}

// Position returns the sequence of the block's last journal entry.
func (b *Block) Position() uint64 { return b.Journal.Sequence }

// Height returns the block's height, which before [State.Boundary] is an earlier chain's.
func (b *Block) Height() int64 { return b.Journal.Height }

// Time returns the block's time.
func (b *Block) Time() time.Time { return b.Journal.Time }

// Cell returns a stream's cell, or nil if the block has none.
func (b *Block) Cell(id string) *types.StreamCell {
	if i, ok := slices.BinarySearchFunc(b.Cells, id, func(s types.Stream, id string) int { return strings.Compare(s.ID, id) }); ok {
		return b.Cells[i].Cell
	}
	return nil
}

// Check verifies the leaves and the cells against the journal's cell, so that the block
// is whole, and as trustworthy as that.
func (b *Block) Check() error {
	if b.Journal == nil {
		return errors.New("it has no journal cell")
	}
	if err := b.Journal.Validate(); err != nil {
		return fmt.Errorf("the journal: %w", err)
	}
	if err := b.CheckLeaves(); err != nil {
		return err
	}
	flushed := map[string][]types.JournalLeaf{}
	for _, leaves := range b.Leaves {
		for _, leaf := range leaves {
			flushed[leaf.ID] = append(flushed[leaf.ID], leaf)
		}
	}
	if len(b.Cells) != len(flushed) {
		return fmt.Errorf("it has %d cells for %d changed streams", len(b.Cells), len(flushed))
	}
	for i, stream := range b.Cells {
		if i > 0 && b.Cells[i-1].ID >= stream.ID {
			return errors.New("its cells are not in order of ID")
		}
		if err := checkCell(stream.Cell, flushed[stream.ID]); err != nil {
			return fmt.Errorf("the cell of %.255q: %w", stream.ID, err)
		}
	}
	return nil
}

// CheckLeaves verifies only the leaves against the journal's values.
func (b *Block) CheckLeaves() error {
	if len(b.Leaves) != len(b.Journal.Values) {
		return fmt.Errorf("it has %d lists of changed streams for %d journal entries", len(b.Leaves), len(b.Journal.Values))
	}
	for i, leaves := range b.Leaves {
		value := b.Journal.Values[i]
		if len(value) == 0 && len(leaves) == 0 {
			continue
		}
		if !slices.IsSortedFunc(leaves, compareLeaves) || !bytes.Equal(types.JournalRoot(leaves), value) {
			return fmt.Errorf("its %d changed streams do not give the root in the journal's entry %d", len(leaves), b.Journal.FirstSequence()+uint64(i))
		}
	}
	return nil
}

func checkCell(cell *types.StreamCell, leaves []types.JournalLeaf) error {
	if cell == nil || len(leaves) == 0 {
		return errors.New("it is absent, or the journal does not list it")
	}
	if err := cell.Validate(); err != nil {
		return err
	}
	if cell.FirstSequence() != leaves[0].FirstSequence || types.Digest(cell.Digest) != leaves[len(leaves)-1].Digest {
		return fmt.Errorf("it starts at sequence %d and has the digest %x, but the journal has %d and %s",
			cell.FirstSequence(), cell.Digest, leaves[0].FirstSequence, leaves[len(leaves)-1].Digest)
	}
	return nil
}

func compareLeaves(a, b types.JournalLeaf) int { return strings.Compare(a.ID, b.ID) }

// Proto returns the block's wire form, which shares its memory.
func (b *Block) Proto() serverv1.Block {
	message := serverv1.Block{Journal: b.Journal, Cells: b.Cells, Flushes: make([]serverv1.Flush, len(b.Leaves))}
	for i, leaves := range b.Leaves {
		message.Flushes[i].Leaves = make([]serverv1.Leaf, len(leaves))
		for j := range leaves {
			message.Flushes[i].Leaves[j] = serverv1.Leaf{Stream: leaves[j].ID, FirstSequence: leaves[j].FirstSequence, Digest: leaves[j].Digest[:]}
		}
	}
	return message
}

// BlockFromProto converts a wire form. Nothing is checked until [Block.Check].
func BlockFromProto(message serverv1.Block) *Block {
	b := &Block{Journal: message.Journal, Cells: message.Cells, Leaves: make([][]types.JournalLeaf, len(message.Flushes))}
	for i, flush := range message.Flushes {
		b.Leaves[i] = make([]types.JournalLeaf, len(flush.Leaves))
		for j, leaf := range flush.Leaves {
			b.Leaves[i][j] = types.JournalLeaf{ID: leaf.Stream, FirstSequence: leaf.FirstSequence}
			copy(b.Leaves[i][j].Digest[:], leaf.Digest)
		}
	}
	return b
}

// Assemble works out a block's leaves from its cells, which are in order of ID. It
// returns nil unless they are exactly those that the journal's cell commits to.
func Assemble(journal *types.StreamCell, cells []types.Stream) *Block {
	b := &Block{Journal: journal, Cells: cells, Leaves: make([][]types.JournalLeaf, len(journal.Values))}
	unlisted := make([][]types.Digest, len(cells)) // of each cell, the entries that no leaf covers yet
	for i, stream := range cells {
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
