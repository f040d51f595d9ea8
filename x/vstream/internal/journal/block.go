// Package journal holds what the journal proves about blocks and cells. It does no I/O.
package journal

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// MaxLeaves bounds the leaves of one flush that a source can make a reader hold before
// anything can be checked.
const MaxLeaves = 1 << 20

// Block is all that one block published. A block that published nothing has none.
type Block struct {
	// Journal is the journal's cell, with one value for each flush.
	Journal *types.StreamCell
	// Leaves has, for each of the journal's values, all its leaves in order of ID. The
	// empty value that marks a restart from an export has none.
	Leaves [][]types.JournalLeaf
	// Cells are those of the streams that changed, in order of ID. The journal's is not among them.
	Cells []types.Stream

	trees   []flushTree                          // of the leaves, once HashLeaves has run
	digests map[*types.StreamCell][]types.Digest // once CheckCellsAndKeepDigests has run
}

// Position returns the sequence of the block's last journal entry.
func (b *Block) Position() uint64 { return b.Journal.Sequence }

// Height returns the block's height, which before a restart from an export is an earlier chain's.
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
	return b.CheckCells()
}

// CheckCells verifies only that the cells are those of the leaves.
func (b *Block) CheckCells() error { return b.checkCells((*types.StreamCell).Validate) }

// CheckCellsAndKeepDigests is [Block.CheckCells], and spares [Block.Digests] the hashing.
func (b *Block) CheckCellsAndKeepDigests() error {
	b.digests = make(map[*types.StreamCell][]types.Digest, len(b.Cells))
	return b.checkCells(func(cell *types.StreamCell) (err error) {
		b.digests[cell], err = cell.ValidDigests()
		return err
	})
}

// Digests is [types.StreamCell.Digests] for one of the block's cells.
func (b *Block) Digests(cell *types.StreamCell) iter.Seq2[int, types.Digest] {
	if kept := b.digests[cell]; kept != nil {
		return slices.All(kept)
	}
	return cell.Digests()
}

func (b *Block) checkCells(validate func(*types.StreamCell) error) error {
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
		if err := checkCell(stream.Cell, flushed[stream.ID], validate); err != nil {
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
		if err := CheckFlush(b.Journal.FirstSequence()+uint64(i), b.Journal.Values[i], leaves); err != nil {
			return err
		}
	}
	return nil
}

// CheckFlush verifies that the leaves are all that the journal's entry with that sequence
// and value commits to, in order. The empty value that marks an import has none.
func CheckFlush(sequence uint64, value []byte, leaves []types.JournalLeaf) error {
	for i := range leaves {
		if types.ValidateID(leaves[i].ID) != nil || i > 0 && leaves[i].ID <= leaves[i-1].ID {
			return fmt.Errorf("its leaf %.80q of the journal's entry %d is invalid, repeated or out of order", leaves[i].ID, sequence)
		}
	}
	if len(value)+len(leaves) > 0 && !bytes.Equal(types.JournalRoot(leaves), value) {
		return fmt.Errorf("its %d changed streams do not give the root in the journal's entry %d", len(leaves), sequence)
	}
	return nil
}

func checkCell(cell *types.StreamCell, leaves []types.JournalLeaf, validate func(*types.StreamCell) error) error {
	if cell == nil || len(leaves) == 0 {
		return errors.New("it is absent, or the journal does not list it")
	}
	if err := validate(cell); err != nil {
		return err
	}
	if cell.FirstSequence() != leaves[0].FirstSequence || types.Digest(cell.Digest) != leaves[len(leaves)-1].Digest {
		return fmt.Errorf("it starts at sequence %d and has the digest %x, but the journal has %d and %s",
			cell.FirstSequence(), cell.Digest, leaves[0].FirstSequence, leaves[len(leaves)-1].Digest)
	}
	return nil
}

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
