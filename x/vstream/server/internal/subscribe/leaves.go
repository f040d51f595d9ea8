package subscribe

import (
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// sendLeaves sends a flush's partial tree for some names. If there are none, or it would
// reveal most leaves, it sends the whole list, whose encoding subscribers share.
func (b *block) sendLeaves(f *flush, names *journal.Names, as format, send func([]byte) error) error {
	if names != nil {
		if revealed := names.Reveal(f.leaves); 0 < len(revealed) && len(revealed) <= len(f.leaves)/2 {
			return b.sendTree(f, f.tree().Partial(revealed), as, send)
		}
	}
	for i := range f.journal {
		err := send(b.encoded(&f.journal[i], as, 0, func() any {
			list := &sse.Journal{Sequence: f.sequence, Height: b.height, Time: b.time, LeafCount: uint32(len(f.leaves)), Leaves: []sse.Leaf{}}
			for _, leaf := range f.leaves[i*sse.LeavesPerEvent : min(len(f.leaves), (i+1)*sse.LeavesPerEvent)] {
				list.Leaves = append(list.Leaves, sse.Leaf(leaf))
			}
			return list
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *block) sendTree(f *flush, nodes []journal.Node, as format, send func([]byte) error) error {
	for run := range slices.Chunk(nodes, sse.LeavesPerEvent) {
		tree := &sse.Tree{Sequence: f.sequence, Height: b.height, Time: b.time, Nodes: make([]sse.Node, len(run))}
		for i, node := range run {
			if tree.Nodes[i] = (sse.Node{Depth: node.Depth, Leaf: (*sse.Leaf)(node.Leaf)}); node.Leaf == nil {
				tree.Nodes[i].Hash = (*types.Digest)(&run[i].Hash)
			}
		}
		if err := send(as.encode(tree)); err != nil {
			return err
		}
	}
	return nil
}
