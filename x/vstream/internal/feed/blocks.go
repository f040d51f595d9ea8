package feed

import (
	"context"
	"errors"
	"fmt"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// blockPage is whole blocks from a server, for a start that is further back than it takes subscriptions.
type blockPage struct {
	endpoint *source.Endpoint
	blocks   []serverv1.Block
}

// holder returns the server if the page has a journal entry's block, and drops the blocks before that.
func (p *blockPage) holder(sequence uint64) *source.Endpoint {
	for len(p.blocks) > 0 && p.blocks[0].Journal.GetSequence() < sequence {
		p.blocks = p.blocks[1:]
	}
	if len(p.blocks) == 0 || !journal.Holds(p.blocks[0].Journal, sequence) {
		return nil
	}
	return p.endpoint
}

// reader returns the block of a journal entry, fetching a page if need be.
func (p *blockPage) reader(ctx context.Context, e *source.Endpoint, sequence uint64) (flushReader, error) {
	if p.holder(sequence) != e {
		server := e.Source.(*source.Server)
		blocks, err := server.BlocksAfter(ctx, sequence-1, source.MaxPageBlocks)
		if errors.Is(err, pool.ErrMissing) {
			return nil, explainMissing(ctx, server, sequence)
		} else if err != nil {
			return nil, err
		}
		if *p = (blockPage{e, blocks}); p.holder(sequence) == nil {
			return nil, fmt.Errorf("it sent another block than that of journal entry %d", sequence)
		}
	}
	return block{journal.BlockFromProto(p.blocks[0])}, nil
}

// explainMissing tells a server that lacks a block from one that has yet to reach it.
func explainMissing(ctx context.Context, server *source.Server, sequence uint64) error {
	progress, err := server.Progress(ctx)
	if err != nil {
		return err
	} else if progress.JournalSequence < sequence {
		return pool.Behindf("its archive is at journal entry %d", progress.JournalSequence)
	}
	return announced{FirstJournalSequence: sequence, LastJournalSequence: max(sequence, progress.PrunedSequence)}
}

// block is a server's, and nothing in it counts until it is checked against a flush.
type block struct{ *journal.Block }

func (b block) readLeaves(f Flush) ([]types.JournalLeaf, error) {
	var leaves []types.JournalLeaf
	if flush := f.Sequence - b.Journal.FirstSequence(); flush < uint64(len(b.Leaves)) {
		leaves = b.Leaves[flush]
	}
	if err := journal.CheckFlush(f.Sequence, f.Root, leaves); err != nil {
		return nil, &pool.Lie{Reason: err.Error()}
	}
	return leaves, nil
}

// readCell cuts out of the block's cell what one flush added.
func (b block) readCell(f Flush, leaf types.JournalLeaf) (*types.StreamCell, error) {
	if cell := b.Cell(leaf.ID); cell != nil && cell.Validate() == nil && journal.Holds(cell, leaf.FirstSequence) {
		for offset, digest := range cell.Digests() {
			if last := cell.FirstSequence() + uint64(offset); digest == leaf.Digest && last >= leaf.FirstSequence {
				return journal.From(journal.Cut(cell, last), leaf.FirstSequence), nil
			}
		}
	}
	return nil, &pool.Lie{Reason: fmt.Sprintf("its values of %s at height %d are not those of the proved journal", leaf.ID, f.Height)}
}
