package archive

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// CheckTree compares the tree's leaves with the journal's cells, and each parent with its
// children. It returns how many hashes the tree has. What is wrong is [ErrDamaged].
func (tx *Tx) CheckTree() (count int, _ error) {
	state, err := tx.State()
	if err != nil || state.LogFirst == 0 {
		return 0, err
	}
	for after := state.LogFirst - 1; ; {
		cells, err := tx.journalAfter(after)
		if err != nil {
			return 0, err
		}
		if cells = slices.DeleteFunc(cells, func(cell *types.StreamCell) bool { return cell.Sequence > state.Hashed }); len(cells) == 0 {
			break
		}
		if err := tx.requireHashes(leavesOf(cells, state), "the journal"); err != nil {
			return 0, err
		}
		after = cells[len(cells)-1].Sequence
	}
	for after := int64(math.MinInt64); ; {
		page, parents := Hashes{}, Hashes{}
		if err := tx.readHashes(page, "subtree > ? ORDER BY subtree LIMIT ?", after, lookupStep); err != nil || len(page) == 0 {
			return count, err
		}
		family, err := tx.withSiblings(page)
		if err != nil {
			return 0, err
		}
		for s := range page {
			if after = max(after, int64(s)); family[s.sibling()] != nil {
				parents[s.parent()] = family.parentOf(s)
			}
		}
		if err := tx.requireHashes(parents, "its halves"); err != nil {
			return 0, err
		}
		count += len(page)
	}
}

func (tx *Tx) requireHashes(want Hashes, origin string) error {
	subtrees := slices.Collect(maps.Keys(want))
	held, err := tx.hashes(slices.Clone(subtrees))
	for _, s := range subtrees {
		if err == nil && !bytes.Equal(held[s], want[s]) {
			err = damagef(Site{Tree: true}, "its tree has the hash %q for the log's %s, and from %s follows %x", fmt.Sprintf("%x", held[s]), s, origin, want[s])
		}
	}
	return err
}

// CompareTree compares the tree with a trusted head of its log. Later has the journal's
// digests from the archive's end up to that head, as far as they are known.
func (tx *Tx) CompareTree(head *journal.Log, later map[uint64]types.Digest) error {
	state, err := tx.State()
	if err != nil {
		return err
	}
	want := PeaksOf(head)
	own := span{0, min(max(state.Position+1, head.First)-head.First, head.Size)}.peaks()
	held, err := tx.hashes(slices.AppendSeq(own, maps.Keys(want)))
	if err != nil {
		return err
	}
	for sequence, digest := range later {
		s := leafAt(sequence - head.First)
		for hash := journal.LeafHash(digest); hash != nil && held[s] == nil; s = s.parent() {
			held[s] = hash
			hash = held.parentOf(s)
		}
	}
	for s, hash := range want {
		if held[s] != nil && !bytes.Equal(held[s], hash) {
			return damagef(Site{Tree: true}, "its tree gives the log's %s the hash %x, and the proved head has %x", s, held[s], hash)
		}
	}
	return nil
}
