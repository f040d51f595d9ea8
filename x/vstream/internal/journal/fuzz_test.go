package journal_test

import (
	"crypto/sha256"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// FuzzPartialTree lets a liar arrange a true tree's own leaves and hashes as it likes. Each
// pair of bytes is a node: its depth, and which of those pieces it is.
func FuzzPartialTree(f *testing.F) {
	var leaves []types.JournalLeaf
	for _, id := range strings.Fields("a/a a/aa a/ab a/b a/b/c a/ba a/c b/a b/b b/ba c/a") {
		leaves = append(leaves, types.JournalLeaf{ID: id, FirstSequence: 1})
	}
	tree, root := journal.NewTree(leaves), types.JournalRoot(leaves)
	pieces := []journal.Node{{Hash: [sha256.Size]byte(root)}}
	spell := func(nodes []journal.Node) (script []byte) {
		for _, node := range nodes {
			piece := journal.Node{Leaf: node.Leaf, Hash: node.Hash}
			if !slices.Contains(pieces, piece) {
				pieces = append(pieces, piece)
			}
			script = append(script, byte(node.Depth), byte(slices.Index(pieces, piece)))
		}
		return script
	}
	for i, leaf := range leaves {
		f.Add(leaf.ID, "", spell(tree.Partial([]int{i})))
		f.Add("b/a c/b", leaf.ID, spell(tree.Partial(journal.NewNames([]string{"b/a", "c/b"}, []string{leaf.ID}).Reveal(leaves))))
	}
	f.Fuzz(func(t *testing.T, idList, prefixList string, script []byte) {
		ids, prefixes := strings.Fields(idList), strings.Fields(prefixList)
		names := journal.NewNames(ids, prefixes)
		if honest := names.Reveal(leaves); len(honest) > 0 {
			_, err := checkPartial(names, tree.Partial(honest), root)
			require.NoError(t, err)
		}
		var nodes []journal.Node
		for ; len(script) >= 2; script = script[2:] {
			node := pieces[int(script[1])%len(pieces)]
			node.Depth = uint32(script[0])
			nodes = append(nodes, node)
		}
		revealed, err := checkPartial(names, nodes, root)
		if err != nil {
			return
		}
		require.Subset(t, leaves, revealed)
		for _, leaf := range leaves {
			if slices.Contains(ids, leaf.ID) || slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(leaf.ID, p) }) {
				require.Contains(t, revealed, leaf)
			}
		}
	})
}

// history is a chain's streams, with every entry that they published.
type history struct {
	heads   map[string]*types.StreamCell
	entries []journal.Entry
	blocks  []*journal.Block
}

// addBlock gives each stream that a flush names two more values.
func (h *history) addBlock(flushes ...[]string) {
	height, b := int64(len(h.blocks)+1), new(journal.Block)
	publish := func(id string, value []byte) *types.StreamCell {
		cell := h.heads[id]
		if cell.GetHeight() != height {
			next := &types.StreamCell{Height: height, Time: time.Unix(height, 0).UTC(), EndState: types.EndStateOpen, Digest: make([]byte, sha256.Size)}
			if cell != nil {
				next.Sequence, next.Digest = cell.Sequence, cell.Digest
				next.Prior = &types.Position{Stream: id, Height: cell.Height, Sequence: cell.Sequence, Digest: cell.Digest}
			}
			cell, h.heads[id] = next, next
		}
		e := journal.Entry{
			Stream: id, Sequence: cell.Sequence + 1, Height: height, Time: cell.Time, Kind: cell.EndState,
			ValueHash: sha256.Sum256(value), Prior: types.Digest(cell.Digest), JournalSequence: h.heads[types.JournalID].GetSequence() + 1,
		}
		e.Digest = e.Prior.Next(e.Sequence, height, e.Time.UnixNano(), e.Kind, e.ValueHash)
		cell.Sequence, cell.Digest, cell.Values = e.Sequence, e.Digest[:], append(cell.Values, value)
		h.entries = append(h.entries, e)
		return cell
	}
	for _, ids := range flushes {
		var leaves []types.JournalLeaf
		for _, id := range ids {
			publish(id, []byte("first"))
			cell := publish(id, []byte("second"))
			leaves = append(leaves, types.JournalLeaf{ID: id, FirstSequence: cell.Sequence - 1, Digest: types.Digest(cell.Digest)})
			if b.Cell(id) == nil {
				b.Cells = append(b.Cells, types.Stream{ID: id, Cell: cell})
			}
		}
		b.Leaves, b.Journal = append(b.Leaves, leaves), publish(types.JournalID, types.JournalRoot(leaves))
	}
	h.blocks = append(h.blocks, b)
}

// FuzzEntryPath checks that a path proves nothing but an entry that the chain published, to the last field.
func FuzzEntryPath(f *testing.F) {
	h := history{heads: map[string]*types.StreamCell{}}
	h.addBlock([]string{"a/x"})
	h.addBlock([]string{"a/x", "a/y", "a/z"}, []string{"a/y"})
	h.addBlock([]string{"a/y", "a/z"}, []string{"a/z"})
	var digests [][]byte
	for _, e := range h.entries {
		if e.Stream == types.JournalID {
			digests = append(digests, e.Digest[:])
		}
	}
	root, proofs := merkle.ProofsFromByteSlices(digests)
	log := journal.Log{First: 1, Size: uint64(len(digests)), Root: root}

	for _, e := range h.entries {
		b := h.blocks[e.Height-1]
		cell := b.Journal
		if e.Stream != types.JournalID {
			cell = b.Cell(e.Stream)
		}
		path := b.Path(e.Stream, cell, e.Sequence)
		path.LogPath = proofs[e.JournalSequence-1].Aunts
		proved, err := log.CheckPath(path)
		require.NoError(f, err)
		require.Equal(f, e, proved)
		encoded, err := path.Marshal()
		require.NoError(f, err)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var path serverv1.EntryPath
		if path.Unmarshal(encoded) != nil {
			return
		}
		if proved, err := log.CheckPath(&path); err == nil {
			require.Contains(t, h.entries, proved)
		}
	})
}

// FuzzLogHead checks that a head which decodes can take another leaf, and then has the right root.
func FuzzLogHead(f *testing.F) {
	head := types.NewLogHead(nil)
	for i := range 8 {
		encoded, err := head.Marshal()
		require.NoError(f, err)
		f.Add(encoded)
		head = head.Append(types.Digest{byte(i)}, i%3 == 2)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		log, err := journal.DecodeLog(encoded)
		if err != nil {
			require.ErrorIs(t, err, types.ErrInvalidLog)
			return
		}
		if log.First+log.Size > math.MaxInt64 {
			return // it is full
		}
		digest := types.Digest{1}
		grown := types.LogHead{FirstSequence: log.First, Leaves: log.Size, Peaks: log.Peaks, Imports: log.Imports}.Append(digest, true)
		stored, err := grown.Marshal()
		require.NoError(t, err)
		next, err := journal.DecodeLog(stored)
		require.NoError(t, err)
		// The old peaks are the new leaf's path, by CometBFT's own reading of RFC 6962.
		proof := merkle.Proof{Total: int64(next.Size), Index: int64(log.Size), LeafHash: journal.LeafHash(digest), Aunts: log.Peaks}
		slices.Reverse(proof.Aunts)
		require.NoError(t, proof.Verify(next.Root, digest[:]))
	})
}
