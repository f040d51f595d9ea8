package journal

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxTreeDepth is far more than a flush of [MaxLeaves] needs.
const maxTreeDepth = 32

// Node is a piece of a partial tree: a leaf of a flush, or the hash of a subtree that is
// left out. Their depths, from left to right, give the tree's shape.
type Node struct {
	Depth uint32 // the root's is 0
	Leaf  *types.JournalLeaf
	Hash  [sha256.Size]byte // if Leaf is nil
}

// Names are the streams that a reader wants.
type Names struct{ ids, prefixes []string } // in order; no prefix starts with another

// NewNames returns the streams that have one of the IDs or prefixes.
func NewNames(ids, prefixes []string) Names {
	n := Names{ids: slices.Sorted(slices.Values(ids))}
	for _, prefix := range slices.Sorted(slices.Values(prefixes)) {
		if len(n.prefixes) == 0 || !strings.HasPrefix(prefix, n.prefixes[len(n.prefixes)-1]) {
			n.prefixes = append(n.prefixes, prefix)
		}
	}
	return n
}

// Prefixes returns the prefixes in order, without those that another covers.
func (n Names) Prefixes() []string { return n.prefixes }

func (n Names) covers(id string) bool {
	i := firstAbove(n.prefixes, id)
	return i > 0 && strings.HasPrefix(id, n.prefixes[i-1])
}

// between reports whether a wanted ID could lie strictly between two others. An empty one is an edge.
func (n Names) between(left, right string) bool {
	fits := func(names []string) bool {
		i := firstAbove(names, left)
		return i < len(names) && (right == "" || names[i] < right)
	}
	return n.covers(left) || fits(n.ids) || fits(n.prefixes)
}

func firstAbove(sorted []string, text string) int {
	return sort.Search(len(sorted), func(i int) bool { return sorted[i] > text })
}

// Reveal returns the indexes, in order, of the leaves that prove what a flush holds of the
// names: those that are wanted, and the two neighbours of each name.
func (n Names) Reveal(leaves []types.JournalLeaf) (indexes []int) {
	reveal := func(name string, matches func(id, name string) bool) {
		first := sort.Search(len(leaves), func(i int) bool { return leaves[i].ID >= name })
		end := first + sort.Search(len(leaves)-first, func(i int) bool { return !matches(leaves[first+i].ID, name) })
		for i := max(first-1, 0); i <= min(end, len(leaves)-1); i++ {
			indexes = append(indexes, i)
		}
	}
	for _, id := range n.ids {
		reveal(id, func(id, name string) bool { return id == name })
	}
	for _, prefix := range n.prefixes {
		reveal(prefix, strings.HasPrefix)
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// Tree is a flush's leaves with their inner hashes.
type Tree struct {
	leaves []types.JournalLeaf
	levels flushTree
}

// NewTree hashes the leaves of a flush, which are in order of ID.
func NewTree(leaves []types.JournalLeaf) *Tree { return &Tree{leaves, newFlushTree(leaves)} }

// Partial returns the tree with only the leaves at some indexes, of which there is at least one.
func (t *Tree) Partial(indexes []int) (nodes []Node) {
	var descend func(level, i int, depth uint32)
	descend = func(level, i int, depth uint32) {
		switch {
		case len(indexes) == 0 || indexes[0]>>level != i:
			nodes = append(nodes, Node{Depth: depth, Hash: t.levels[level][i]})
		case level == 0:
			nodes, indexes = append(nodes, Node{Depth: depth, Leaf: &t.leaves[i]}), indexes[1:]
		case 2*i+1 == len(t.levels[level-1]): // an odd one moved up as it is
			descend(level-1, 2*i, depth)
		default:
			descend(level-1, 2*i, depth+1)
			descend(level-1, 2*i+1, depth+1)
		}
	}
	descend(len(t.levels), 0, 0)
	return nodes
}

// PartialCheck verifies a partial tree as its nodes arrive. Set Names, and add until it is whole.
type PartialCheck struct {
	Names Names

	stack  []Node // subtrees that wait for their right sibling
	leaves []types.JournalLeaf
	hidden bool // something was left out since the last leaf
	nodes  int
}

// Whole reports whether the nodes so far make a tree.
func (c *PartialCheck) Whole() bool { return len(c.stack) == 1 && c.stack[0].Depth == 0 }

// Add takes the next node from the left.
func (c *PartialCheck) Add(node Node) error {
	if c.nodes++; c.nodes > MaxLeaves {
		return fmt.Errorf("its tree has over %d nodes", MaxLeaves)
	}
	if c.Whole() || node.Depth > maxTreeDepth || len(c.stack) > 0 && node.Depth < c.stack[len(c.stack)-1].Depth {
		return errors.New("the depths of its nodes do not make a tree")
	}
	if leaf := node.Leaf; leaf == nil {
		c.hidden = true
	} else {
		if types.ValidateID(leaf.ID) != nil || leaf.ID <= c.lastID() {
			return fmt.Errorf("its leaf %.80q is invalid, repeated or out of order", leaf.ID)
		}
		if err := c.closeRun(leaf.ID); err != nil {
			return err
		}
		c.leaves = append(c.leaves, *leaf)
		node.Hash = [sha256.Size]byte(types.JournalRoot(c.leaves[len(c.leaves)-1:]))
	}
	for top := len(c.stack) - 1; top >= 0 && c.stack[top].Depth == node.Depth; top-- {
		node = Node{Depth: node.Depth - 1, Hash: [sha256.Size]byte(NodeHash(c.stack[top].Hash[:], node.Hash[:]))}
		c.stack = c.stack[:top]
	}
	c.stack = append(c.stack, node)
	return nil
}

func (c *PartialCheck) lastID() string {
	if len(c.leaves) == 0 {
		return ""
	}
	return c.leaves[len(c.leaves)-1].ID
}

// closeRun checks what was left out before a leaf, or for "" before the right edge.
func (c *PartialCheck) closeRun(next string) error {
	if c.hidden && c.Names.between(c.lastID(), next) {
		return fmt.Errorf("it leaves out the leaves between %q and %q, where a wanted stream may be", c.lastID(), next)
	}
	c.hidden = false
	return nil
}

// Leaves returns the revealed leaves, which include all that are wanted, if the tree has that root.
func (c *PartialCheck) Leaves(root []byte) ([]types.JournalLeaf, error) {
	if !c.Whole() || !bytes.Equal(c.stack[0].Hash[:], root) {
		return nil, errors.New("its tree does not give the journal's root")
	}
	if err := c.closeRun(""); err != nil {
		return nil, err
	}
	return c.leaves, nil
}
