package archive

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The tree is the part of the log's Merkle tree that the archive knows. Leaves come from
// the journal's cells, with or without their blocks. Where those are lacking, the peaks of
// a log's head stand in for them, as an edge. Two siblings always have their parent, in
// whatever order they came, so a path takes only look-ups.

const (
	// hashStep is how many journal cells one call of [Tx.HashJournal] takes.
	hashStep = 1000
	// lookupStep is how many subtrees one query asks for.
	lookupStep = 500
)

var (
	// ErrTree marks hashes that contradict the tree. It is an [ErrConflict].
	ErrTree = fmt.Errorf("%w in its tree", ErrConflict)
	// ErrUnconfirmed marks an edge that does not lead up to any hash that the tree had.
	ErrUnconfirmed = errors.New("the tree cannot confirm the edge")
)

// AddLog takes the peaks of a trusted head as an edge, and so checks the tree against
// them. A log that starts elsewhere than the tree's is a new chain's, and replaces it.
func (tx *Tx) AddLog(log *journal.Log) error { return tx.AddEdges(log.First, PeaksOf(log)) }

// AddEdges is [Tx.AddLog] for any hashes of the log that starts at a journal sequence.
func (tx *Tx) AddEdges(first uint64, edges Hashes) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	if first != tx.state.LogFirst {
		if err := tx.DropTree(); err != nil {
			return err
		}
		tx.state.LogFirst, tx.state.Hashed = first, first-1
		if err := tx.HashJournal(); err != nil {
			return err
		}
	}
	_, err := tx.join(edges)
	return err
}

// ConfirmEdge adds hashes from anyone. The transaction must end if it fails, as it does
// unless they lead up to hashes that the tree had, which proves them.
func (tx *Tx) ConfirmEdge(edge Hashes) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	lone, err := tx.join(edge)
	if err == nil && lone > 0 {
		return ErrUnconfirmed
	}
	return err
}

// DropTree forgets the log. The next head starts the tree again.
func (tx *Tx) DropTree() error {
	if err := tx.Lock(); err != nil {
		return err
	}
	tx.state.LogFirst, tx.state.Hashed, tx.dirty = 0, 0, true
	_, err := tx.exec("DELETE FROM tree")
	return err
}

// HashJournal takes one step through the cells that were stored before the log was known.
func (tx *Tx) HashJournal() error {
	if err := tx.Lock(); err != nil || !tx.state.Hashing() {
		return err
	}
	cells, err := tx.journalAfter(tx.state.Hashed)
	if err != nil {
		return err
	}
	tx.state.Hashed, tx.dirty = tx.state.Position, true
	if len(cells) == hashStep {
		tx.state.Hashed = cells[hashStep-1].Sequence
	}
	return tx.addLeaves(cells)
}

// journalAfter returns the next hashStep of the journal's cells that end after a sequence.
func (tx *Tx) journalAfter(sequence uint64) (cells []*types.StreamCell, err error) {
	err = tx.eachCell(func(stream types.Stream) error {
		cells = append(cells, stream.Cell)
		return nil
	}, "stream = ? AND first_sequence >= ? AND sequence > ? ORDER BY first_sequence LIMIT ?",
		types.JournalID, max(sequence, types.MaxCellValues)-types.MaxCellValues, sequence, hashStep)
	return cells, err
}

// addLeaves adds the digests of the journal's cells, which are in order.
func (tx *Tx) addLeaves(cells []*types.StreamCell) error {
	s := tx.state
	if s.LogFirst == 0 {
		return nil
	}
	for _, cell := range cells {
		if cell.FirstSequence()-1 <= s.Hashed && s.Hashed < cell.Sequence {
			s.Hashed, tx.dirty = cell.Sequence, true
		}
	}
	_, err := tx.join(leavesOf(cells, *s))
	return err
}

// leavesOf includes the digest before each cell, so a hole of one entry is none in the tree.
func leavesOf(cells []*types.StreamCell, s State) Hashes {
	leaves := Hashes{}
	add := func(sequence uint64, digest types.Digest) {
		if sequence >= s.LogFirst && sequence > s.Pruned {
			leaves[leafAt(sequence-s.LogFirst)] = journal.LeafHash(digest)
		}
	}
	for _, cell := range cells {
		add(cell.FirstSequence()-1, cell.PriorDigest())
		for offset, digest := range cell.Digests() {
			add(cell.FirstSequence()+uint64(offset), digest)
		}
	}
	return leaves
}

// join adds hashes, and then the parents that they complete. It counts the new ones that
// are left without a sibling.
func (tx *Tx) join(fresh Hashes) (int, error) {
	lone := map[Subtree]bool{}
	for len(fresh) > 0 {
		held, err := tx.withSiblings(fresh)
		if err != nil {
			return 0, err
		}
		var rows []any
		parents := Hashes{}
		for _, s := range slices.Sorted(maps.Keys(fresh)) {
			if hash := held[s]; hash != nil {
				if !bytes.Equal(hash, fresh[s]) {
					return 0, fmt.Errorf("%w: the log's %s have both the hashes %x and %x", ErrTree, s, hash, fresh[s])
				}
				continue
			}
			rows, held[s], lone[s] = append(rows, int64(s), s.seal(fresh[s])), fresh[s], true
			if parent := held.parentOf(s); parent != nil {
				parents[s.parent()] = parent
				delete(lone, s)
				delete(lone, s.sibling())
			}
		}
		if err := tx.insert("tree", 2, rows); err != nil {
			return 0, err
		}
		fresh = parents
	}
	return len(lone), nil
}

// parentOf returns the hash above a subtree and its sibling, or nil if either is lacking.
func (h Hashes) parentOf(s Subtree) []byte {
	left, right := h[min(s, s.sibling())], h[max(s, s.sibling())]
	if left == nil || right == nil {
		return nil
	}
	return journal.NodeHash(left, right)
}

// withSiblings returns what the tree has of some subtrees and of their siblings.
func (tx *Tx) withSiblings(of Hashes) (Hashes, error) {
	var wanted []Subtree
	for s := range of {
		wanted = append(wanted, s, s.sibling())
	}
	return tx.hashes(wanted)
}

// hashes returns those of the subtrees that the tree has. It reorders its argument.
func (tx *Tx) hashes(subtrees []Subtree) (Hashes, error) {
	slices.Sort(subtrees)
	held := Hashes{}
	for chunk := range slices.Chunk(slices.Compact(subtrees), lookupStep) {
		list, args := listOf(chunk)
		if err := tx.readHashes(held, "subtree IN "+list, args...); err != nil {
			return nil, err
		}
	}
	return held, nil
}

func (tx *Tx) readHashes(into Hashes, where string, args ...any) error {
	return tx.each(func(rows *sql.Rows) error {
		var subtree int64
		var sealed []byte
		err := rows.Scan(&subtree, &sealed)
		if err == nil {
			into[Subtree(subtree)], err = Subtree(subtree).unseal(sealed)
		}
		return err
	}, "SELECT subtree, hash FROM tree WHERE "+where, args...)
}

// listOf returns an SQL list of one or more subtrees, with its arguments.
func listOf(subtrees []Subtree) (list string, args []any) {
	for _, s := range subtrees {
		args = append(args, int64(s))
	}
	return "(?" + strings.Repeat(",?", len(args)-1) + ")", args
}

// HasEdge reports whether the tree has the peaks of the log of some size.
func (tx *Tx) HasEdge(size uint64) (bool, error) {
	peaks := span{0, size}.peaks()
	held, err := tx.hashes(peaks)
	return len(held) == len(peaks), err
}

// Edges returns the inner hashes that do not follow from their halves. They and the
// journal's cells give the whole tree.
func (tx *Tx) Edges() (Hashes, error) {
	const half = "(tree.subtree & -tree.subtree) / 2"
	edges := Hashes{}
	return edges, tx.readHashes(edges, "subtree % 2 = 0 AND (SELECT COUNT(*) FROM tree AS child WHERE child.subtree IN (tree.subtree - "+half+", tree.subtree + "+half+")) < 2")
}

// pruneTree removes the hashes that only the paths of pruned entries need.
func (tx *Tx) pruneTree() error {
	s := tx.state
	if s.LogFirst == 0 || s.Pruned < s.LogFirst {
		return nil
	}
	gone := s.Pruned - s.LogFirst + 1
	kept := span{0, gone}.peaks()
	for above := leafAt(gone); above.width() < 1<<62; above = above.parent() {
		kept = append(kept, above)
	}
	list, args := listOf(kept)
	_, err := tx.exec("DELETE FROM tree WHERE subtree NOT IN "+list+" AND subtree BETWEEN 1 AND ?", append(args, min(2*gone, math.MaxInt64))...)
	return err
}
