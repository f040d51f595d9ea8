package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// A block's leaves say which cells it has, and the journal's cell vouches for them. So a
// read takes the leaves of every block that it passes, and a lost row cannot pass for a
// block in which a stream did not change.

const (
	// leafCacheBytes bounds the checked leaves that are kept, so that a block's root is
	// computed once, and not by each of many listeners.
	leafCacheBytes = 16 << 20
	leafBytes      = 64 // beyond its ID
	// pageLeafBytes ends a page whose selection would not.
	pageLeafBytes = 4 << 20
	pageBlocks    = 1000
	// hugeBytes is the weight of cells above which a block may be an outline.
	hugeBytes = 1 << 20
	// weight is SQL for about the memory of a decoded cell. Even an empty value takes some.
	weight = "length(cell) + 32.0 * (sequence - first_sequence + 1)"
)

// CheckedBlocks is [Tx.Blocks] in a transaction of its own, in the lane that suits the
// position. It ends a page before any damage, and fails only if the first block has it.
func (a *Archive) CheckedBlocks(ctx context.Context, q Query) (page Page, err error) {
	for q.MaxBlocks = cmp.Or(q.MaxBlocks, pageBlocks); ; q.MaxBlocks /= 2 {
		err = a.view(a.laneAt(ctx, q.After), func(tx *Tx) (err error) {
			page, err = tx.Blocks(q)
			return err
		})
		if damage, ok := errors.AsType[*Damage](err); !ok {
			return page, err
		} else if q.MaxBlocks == 1 {
			damage.Position = q.After + 1
			return Page{}, a.noteDamage(damage)
		}
	}
}

// fill reads blocks up to the end at most. It measures them first, so that no database
// sends more than the page holds.
func (tx *Tx) fill(page *Page, q Query, end uint64) error {
	outlines := q.Trimmed && q.After < page.State.Trimmed
	if outlines {
		end = min(end, page.State.Trimmed)
	}
	blocks, err := tx.journalCells(q, end)
	if err != nil {
		return err
	}
	condition, args := q.Only.condition()
	from := " FROM cells WHERE block > ? AND block <= ? AND stream <> ? AND " + condition
	args = append([]any{q.After, blocks[len(blocks)-1].Position(), types.JournalID}, args...)
	if !outlines {
		weights, err := weigh[uint64](tx, "SELECT block, SUM("+weight+")"+from+" GROUP BY block", args...)
		if err != nil {
			return err
		}
		room := float64(cmp.Or(q.MaxBytes, 1<<20))
		for i, b := range blocks {
			if huge := q.Outlines && weights[b.Position()] > hugeBytes; huge || room <= 0 {
				blocks, outlines = blocks[:max(i, 1)], huge && i == 0
				break
			}
			room -= weights[b.Position()]
		}
	}
	if err := tx.addCheckedLeaves(blocks); err != nil {
		return err
	}
	for _, b := range blocks {
		if page.Position = b.Position(); page.Position >= page.State.Boundary {
			page.Height = b.Height()
		}
		b.Leaves = slices.Clone(b.Leaves)
		for i, leaves := range b.Leaves {
			b.Leaves[i] = q.Only.pick(leaves)
		}
		if q.Only == nil || hasLeaves(b) {
			page.Blocks = append(page.Blocks, b)
		}
	}
	if outlines || len(page.Blocks) == 0 {
		return nil
	}

	cells := map[uint64][]types.Stream{}
	args[0], args[1] = page.Blocks[0].Position()-1, page.Blocks[len(page.Blocks)-1].Position()
	err = tx.each(func(rows *sql.Rows) error {
		var position uint64
		var raw sql.RawBytes
		var stream types.Stream
		if err := scanHistory(rows, &position, &stream.ID, &raw); err != nil || q.Only.excepts(stream.ID) {
			return err
		}
		stream.Cell = new(types.StreamCell)
		cells[position] = append(cells[position], stream)
		return decoded{stream.Cell}.Scan([]byte(raw))
	}, "SELECT block, stream, cell"+from+" ORDER BY block, stream", args...)
	check := (*Block).CheckCells
	if q.Digests {
		check = (*Block).CheckCellsAndKeepDigests
	}
	for i := 0; i < len(page.Blocks) && err == nil; i++ {
		b := page.Blocks[i]
		b.Cells = cells[b.Position()]
		err = damaged(b, check(b))
	}
	return err
}

func hasLeaves(b *Block) bool {
	return slices.ContainsFunc(b.Leaves, func(leaves []types.JournalLeaf) bool { return len(leaves) > 0 })
}

// weigh returns the rows of a query for a key and a weight.
func weigh[Key comparable](tx *Tx, query string, args ...any) (map[Key]float64, error) {
	weights := map[Key]float64{}
	return weights, tx.each(func(rows *sql.Rows) error {
		var key Key
		var bytes float64
		err := scanHistory(rows, &key, &bytes)
		weights[key] = bytes
		return err
	}, query, args...)
}

// journalCells returns one or more blocks that have only their journal cells. Those are
// valid, and each goes on from the one before.
func (tx *Tx) journalCells(q Query, end uint64) (blocks []*Block, _ error) {
	size, room := "size", cmp.Or(q.MaxBytes, 1<<20)
	if q.Only != nil {
		size, room = "length(leaves)", pageLeafBytes
	}
	reached := q.After
	err := tx.each(func(rows *sql.Rows) error {
		var position uint64
		var bytes int
		b := &Block{Journal: new(types.StreamCell)}
		if err := scanHistory(rows, &position, &bytes, decoded{b.Journal}); err != nil {
			return err
		}
		if err := b.Journal.Validate(); err != nil {
			return damagef(Site{Position: reached + 1}, "the journal's entry %d: %w", reached+1, err)
		}
		if position != b.Position() || !journal.Holds(b.Journal, reached+1) ||
			len(blocks) > 0 && b.Journal.PriorDigest() != types.Digest(blocks[len(blocks)-1].Journal.Digest) {
			return errEnough // the next read starts here, and finds no block
		}
		blocks, reached = append(blocks, b), position
		if room -= bytes; room <= 0 {
			return errEnough
		}
		return nil
	}, "SELECT sequence, "+size+", journal FROM blocks WHERE sequence > ? AND sequence <= ? ORDER BY sequence LIMIT ?", q.After, end, cmp.Or(q.MaxBlocks, pageBlocks))
	if err == nil && len(blocks) == 0 {
		err = damagef(Site{Position: q.After + 1}, "it has lost the block of the journal's entry %d", q.After+1)
	}
	return blocks, err
}

// addCheckedLeaves gives a run of blocks with valid journal cells all their leaves, which
// are shared with other readers.
func (tx *Tx) addCheckedLeaves(blocks []*Block) error {
	unknown := map[uint64]*Block{}
	for _, b := range blocks {
		var cached bool
		if b.Leaves, cached = tx.archive.leaves.Get(types.Digest(b.Journal.Digest)); !cached {
			unknown[b.Position()] = b
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	positions := slices.Sorted(maps.Keys(unknown))
	err := tx.each(func(rows *sql.Rows) error {
		var position uint64
		var message serverv1.Block
		if err := scanHistory(rows, &position, decoded{&message}); err != nil || unknown[position] == nil {
			return err
		}
		b, size := unknown[position], 0
		delete(unknown, position)
		b.Leaves = journal.BlockFromProto(message).Leaves
		if err := b.CheckLeaves(); err != nil {
			return damaged(b, err)
		}
		for _, leaves := range b.Leaves {
			for _, leaf := range leaves {
				size += leafBytes + len(leaf.ID)
			}
		}
		tx.archive.leaves.Add(types.Digest(b.Journal.Digest), b.Leaves, size)
		return nil
	}, "SELECT sequence, leaves FROM blocks WHERE sequence BETWEEN ? AND ?", positions[0], positions[len(positions)-1])
	for _, b := range unknown {
		return cmp.Or(err, damaged(b, errors.New("its leaves are lost")))
	}
	return err
}

// ChangedStreams returns, in no order, the streams that changed after one position and
// through another. The archive must hold all those blocks.
func (tx *Tx) ChangedStreams(after, through uint64) ([]string, error) {
	changed := map[string]bool{types.JournalID: true}
	for after < through {
		blocks, err := tx.journalCells(Query{After: after, Only: &Selection{}}, through)
		if err == nil {
			err = tx.addCheckedLeaves(blocks)
		}
		if err != nil {
			return nil, fmt.Errorf("the changes after the journal's entry %d: %w", after, err)
		}
		for _, b := range blocks {
			for _, leaf := range slices.Concat(b.Leaves...) {
				changed[leaf.ID] = true
			}
			after = b.Position()
		}
	}
	return slices.Collect(maps.Keys(changed)), nil
}

// pick returns those of some sorted leaves that are selected, in order.
func (s *Selection) pick(leaves []types.JournalLeaf) (picked []types.JournalLeaf) {
	if s == nil {
		return leaves
	}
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
	picked = slices.DeleteFunc(picked, func(leaf types.JournalLeaf) bool { return s.excepts(leaf.ID) })
	slices.SortFunc(picked, func(a, b types.JournalLeaf) int { return strings.Compare(a.ID, b.ID) })
	return slices.Compact(picked)
}
