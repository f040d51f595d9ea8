package listeners

import (
	"context"
	"iter"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// placed is an entry with its cell, and its place in the block.
type placed struct {
	client.Entry
	cell  *types.StreamCell
	place archive.Place
}

// inOrder yields a block's entries in the order of their places.
func inOrder(block *archive.Block) iter.Seq[placed] {
	return func(yield func(placed) bool) {
		left := map[string][]client.Entry{}
		for _, stream := range block.Cells {
			cell := stream.Cell
			entry := client.Entry{Stream: stream.ID, Height: cell.Height, Time: cell.Time}
			for i, digest := range block.Digests(cell) {
				entry.Sequence, entry.Kind, entry.Value, entry.Digest = cell.FirstSequence()+uint64(i), client.Kind(cell.Kind(i)), cell.Values[i], digest
				if len(block.Leaves) > 1 {
					left[stream.ID] = append(left[stream.ID], entry)
				} else if !yield(placed{entry, cell, archive.Place{Stream: stream.ID, Sequence: entry.Sequence}}) {
					return
				}
			}
		}
		for flush, leaves := range block.Leaves {
			for _, leaf := range leaves {
				for more := true; more && len(left[leaf.ID]) > 0; left[leaf.ID] = left[leaf.ID][1:] {
					entry := left[leaf.ID][0]
					if !yield(placed{entry, block.Cell(leaf.ID), archive.Place{Flush: flush, Stream: leaf.ID, Sequence: entry.Sequence}}) {
						return
					}
					more = entry.Digest != leaf.Digest
				}
			}
		}
	}
}

// placeOffsets turns the offsets in a checkpoint, which count in this definition's streams, into places.
func (d *definition) placeOffsets(ctx context.Context, a *archive.Archive, at archive.Checkpoint) error {
	for i := range at.Unread {
		s := &at.Unread[i]
		if s.Offset == 0 {
			continue
		}
		page, err := a.CheckedBlocks(ctx, archive.Query{After: s.After, Only: d.selection, MaxBlocks: 1})
		if err != nil {
			return err
		}
		for _, block := range page.Blocks {
			for entry := range inOrder(block) {
				if s.Offset > 0 {
					s.Past, s.Offset = entry.place, s.Offset-1
				}
			}
		}
		s.Offset = 0
	}
	return nil
}
