package archive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	// leafCacheBytes bounds the checked leaves that are kept, so that a block's root is
	// computed once, and not by each of many listeners.
	leafCacheBytes = 16 << 20
	leafBytes      = 64 // beyond its ID
)

// CheckedBlocks returns a page of blocks, each checked against its journal cell, so that a
// damaged row ends in [ErrDamaged] and is never delivered.
//
// With a selection, it leaves out the blocks that have no cell of those streams, and the
// others have only those streams' cells and leaves.
func (a *Archive) CheckedBlocks(ctx context.Context, q Query) (Page, error) {
	return Read(ctx, a, func(tx *Tx) (Page, error) {
		page, err := tx.Blocks(q)
		if err != nil {
			return Page{}, err
		}
		for _, b := range page.Blocks {
			if q.Only == nil {
				err = damaged(b, b.Check())
			} else {
				err = tx.checkSelected(b, q.Only)
			}
			if err != nil {
				return Page{}, err
			}
		}
		return page, nil
	})
}

func damaged(b *Block, fault error) error {
	if fault == nil {
		return nil
	}
	return fmt.Errorf("%w: its block at height %d: %w", ErrDamaged, b.Height(), fault)
}

// checkSelected gives a block the leaves of the selected streams, and checks its cells against them.
func (tx *Tx) checkSelected(b *Block, only *Selection) error {
	if err := b.Journal.Validate(); err != nil {
		return damaged(b, err)
	}
	all, err := tx.checkedLeaves(b.Journal)
	if err != nil {
		return err
	}
	b.Leaves = make([][]types.JournalLeaf, len(all))
	for i, leaves := range all {
		b.Leaves[i] = only.pick(leaves)
	}
	return damaged(b, b.CheckCells())
}

// checkedLeaves returns all the leaves of a valid journal cell. Callers must not change them.
func (tx *Tx) checkedLeaves(cell *types.StreamCell) ([][]types.JournalLeaf, error) {
	key := types.Digest(cell.Digest)
	if leaves, ok := tx.archive.leaves.Get(key); ok {
		return leaves, nil
	}
	stmt, err := tx.statement("SELECT leaves FROM blocks WHERE sequence = ?")
	if err != nil {
		return nil, err
	}
	message := serverv1.Block{Journal: cell}
	if err := stmt.QueryRowContext(tx.ctx, cell.Sequence).Scan(decoded{&message}); err != nil {
		return nil, err
	}
	b, size := journal.BlockFromProto(message), 0
	if err := b.CheckLeaves(); err != nil {
		return nil, damaged(b, err)
	}
	for _, leaves := range b.Leaves {
		for _, leaf := range leaves {
			size += leafBytes + len(leaf.ID)
		}
	}
	return tx.archive.leaves.Add(key, b.Leaves, size), nil
}

// pick returns those of some sorted leaves that are selected, in order.
func (s *Selection) pick(leaves []types.JournalLeaf) (picked []types.JournalLeaf) {
	search := func(id string) (int, bool) {
		return slices.BinarySearchFunc(leaves, id, func(leaf types.JournalLeaf, id string) int { return strings.Compare(leaf.ID, id) })
	}
	for _, id := range s.Streams {
		if i, ok := search(id); ok {
			picked = append(picked, leaves[i])
		}
	}
	for _, prefix := range s.Prefixes {
		for i, _ := search(prefix); i < len(leaves) && strings.HasPrefix(leaves[i].ID, prefix); i++ {
			picked = append(picked, leaves[i])
		}
	}
	slices.SortFunc(picked, func(a, b types.JournalLeaf) int { return strings.Compare(a.ID, b.ID) })
	return slices.Compact(picked)
}
