// Package blocktest makes archive blocks without a chain, for tests and benchmarks of
// what reads the archive.
package blocktest

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Publication is one value for a stream. Without a kind it is an update.
type Publication struct {
	ID    string
	Value []byte
	Kind  types.EndState
	// Parent, with a stream's first value, is the stream that it forks from.
	Parent string
}

// Flush is what one journal entry commits to. An empty one marks an import.
type Flush []Publication

// Maker makes blocks that continue each other. Its zero value is ready to use.
type Maker struct {
	heads map[string]*types.StreamCell
}

// Block returns the next block, which passes [archive.Block.Check].
func (m *Maker) Block(height int64, flushes ...Flush) *archive.Block {
	if m.heads == nil {
		m.heads = map[string]*types.StreamCell{}
	}
	now, cells, b := time.Now().UTC(), map[string]*types.StreamCell{}, new(archive.Block)
	publish := func(p Publication) *types.StreamCell {
		cell := cells[p.ID]
		if cell == nil {
			cell = &types.StreamCell{Height: height, Time: now, Digest: make([]byte, len(types.Digest{}))}
			if prior := cmp.Or(p.Parent, p.ID); m.heads[prior] != nil {
				head := m.heads[prior]
				cell.Sequence, cell.Digest = head.Sequence, head.Digest
				cell.Prior = &types.Position{Stream: prior, Height: head.Height, Sequence: head.Sequence, Offset: uint32(len(head.Values) - 1), Digest: head.Digest}
			}
			cells[p.ID], m.heads[p.ID] = cell, cell
		}
		cell.Sequence++
		cell.Values, cell.EndState = append(cell.Values, p.Value), cmp.Or(p.Kind, types.EndStateOpen)
		digest := types.Digest(cell.Digest).Next(cell.Sequence, height, now.UnixNano(), cell.EndState, sha256.Sum256(p.Value))
		cell.Digest = digest[:]
		return cell
	}
	for _, flush := range flushes {
		byID := map[string]types.JournalLeaf{}
		for _, p := range flush {
			cell := publish(p)
			byID[p.ID] = types.JournalLeaf{ID: p.ID, FirstSequence: cmp.Or(byID[p.ID].FirstSequence, cell.Sequence), Digest: types.Digest(cell.Digest)}
		}
		leaves, root := slices.SortedFunc(maps.Values(byID), func(a, b types.JournalLeaf) int { return cmp.Compare(a.ID, b.ID) }), []byte{}
		if len(leaves) > 0 {
			root = types.JournalRoot(leaves)
		}
		b.Leaves, b.Journal = append(b.Leaves, leaves), publish(Publication{ID: types.JournalID, Value: root})
	}
	delete(cells, types.JournalID)
	for _, id := range slices.Sorted(maps.Keys(cells)) {
		b.Cells = append(b.Cells, types.Stream{ID: id, Cell: cells[id]})
	}
	return b
}
