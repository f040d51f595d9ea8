package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	parallelBlocks = 4
	// resultsRest is how long a node whose block results are refused or too large is not asked for them first.
	resultsRest = time.Minute
)

// errWrongEvents is no lie, since a publisher that discards its context's events causes it.
var errWrongEvents = errors.New("its events do not give the journal's root")

// Blocks implements [Source].
func (n *Node) Blocks(ctx context.Context, cells []*types.StreamCell) ([]*journal.Block, error) {
	if n.claimed.Load() <= cells[0].Height { // so that a pruned block is told from one that is to come
		if _, err := n.Height(ctx); err != nil {
			return nil, err
		}
	}
	blocks, errs := make([]*journal.Block, len(cells)), make([]error, len(cells))
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlocks)
	for i := 0; i == 0 || i < len(cells) && failed.Err() == nil; i++ {
		group.Go(func() error {
			blocks[i], errs[i] = n.block(ctx, cells[i])
			return errs[i]
		})
	}
	_ = group.Wait() // only the first block's error counts: the others are asked for again
	if end := slices.Index(blocks, nil); end >= 0 {
		blocks = blocks[:end]
	}
	return blocks, errs[0]
}

// block learns which streams changed from the block's announcement or results, or else by listing all.
func (n *Node) block(ctx context.Context, cell *types.StreamCell) (*journal.Block, error) {
	if events, ok := n.announced.Peek(cell.Height); ok {
		if block, err := n.blockFromEvents(ctx, cell, slices.Clone(events)); !errors.Is(err, errWrongEvents) {
			return block, err
		}
	}
	resting := n.resultsResting()
	var block *journal.Block
	var resultsErr error
	if !resting {
		block, resultsErr = n.blockFromResults(ctx, cell)
		if resultsErr == nil || errors.Is(resultsErr, pool.ErrLie) || errors.Is(resultsErr, pool.ErrMissing) {
			return block, resultsErr
		}
	}
	block, err := n.blockFromListing(ctx, cell)
	if block != nil || errors.Is(err, pool.ErrLie) || errors.Is(err, pool.ErrMissing) {
		return block, err
	}
	if resting {
		if block, resultsErr = n.blockFromResults(ctx, cell); resultsErr == nil {
			return block, nil
		}
	}
	lasting := errors.Is(resultsErr, errWrongEvents) || transport.MeaningOf(resultsErr) != transport.Failed && transport.MeaningOf(resultsErr) != transport.Busy
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot list the streams at height %d: %w, nor use the block's results: %w", cell.Height, err, resultsErr)
	case lasting && len(cell.Values) > 1:
		return nil, pool.Missingf("a listing cannot tell the late flushes of block %d apart, and its results are of no use: %v", cell.Height, resultsErr)
	}
	return nil, fmt.Errorf("the streams that it lists at height %d do not give the journal's root, and the block's results are of no use: %w", cell.Height, resultsErr)
}

func (n *Node) resultsResting() bool { return time.Now().UnixNano() < n.resultsRest.Load() }

// results returns the cell events of a block.
func (n *Node) results(ctx context.Context, height int64) ([]cellEvent, error) {
	type blockResults struct {
		Events []event `json:"finalize_block_events"`
	}
	results, err := transport.Call[blockResults](ctx, n.Client, "block_results", heightParam(height), eventsReply)
	if meaning := transport.MeaningOf(err); meaning == transport.Refused || meaning == transport.TooLarge || meaning == transport.Busy {
		n.resultsRest.Store(time.Now().Add(resultsRest).UnixNano())
	}
	if err != nil {
		return nil, err
	}
	return cellEvents(results.Events)
}

// Changes returns what a block's results say that it changed, or nil if they are not at hand.
func (n *Node) Changes(ctx context.Context, height int64) Changes {
	if n.resultsResting() {
		return nil
	}
	events, err := n.results(ctx, height)
	if err != nil {
		return nil
	}
	n.announced.Add(height, events)
	return changesOf(height, events)
}

func (n *Node) blockFromResults(ctx context.Context, cell *types.StreamCell) (*journal.Block, error) {
	events, err := n.results(ctx, cell.Height)
	for denials := 1; absent(err) && n.balanced.Load() && n.again(denials); denials++ {
		events, err = n.results(ctx, cell.Height)
	}
	if err != nil {
		return nil, err
	}
	return n.blockFromEvents(ctx, cell, events)
}

func (n *Node) blockFromEvents(ctx context.Context, cell *types.StreamCell, events []cellEvent) (_ *journal.Block, err error) {
	slices.SortStableFunc(events, func(a, b cellEvent) int { return strings.Compare(a.leaf.ID, b.leaf.ID) })
	block := &journal.Block{Journal: cell, Leaves: make([][]types.JournalLeaf, len(cell.Values))}
	ids := make([]string, len(events))
	for i, event := range events {
		flush := event.journalSequence - cell.FirstSequence()
		if flush >= uint64(len(block.Leaves)) {
			return nil, errWrongEvents
		}
		block.Leaves[flush], ids[i] = append(block.Leaves[flush], event.leaf), event.leaf.ID
	}
	if block.CheckLeaves() != nil {
		return nil, errWrongEvents
	}
	if block.Cells, err = n.cells(ctx, cell.Height, slices.Compact(ids)); err != nil {
		return nil, err
	}
	return checked(block)
}

// checked returns a block that agrees with its journal cell, and otherwise the lie.
func checked(block *journal.Block) (*journal.Block, error) {
	if err := block.Check(); err != nil {
		return nil, &pool.Lie{Reason: fmt.Sprintf("its block %d is not the one that the proved journal has: %v", block.Height(), err)}
	}
	return block, nil
}

// blockFromListing takes the streams whose cells are from the block's height. It returns
// no block and no error if they do not give the journal's roots.
func (n *Node) blockFromListing(ctx context.Context, cell *types.StreamCell) (*journal.Block, error) {
	var ids []string
	for page, limit := []byte(nil), uint64(types.MaxQueryHeads); ; {
		listed, err := n.Streams(ctx, cell.Height, "", page, limit)
		if err != nil {
			return nil, err
		}
		for _, head := range listed.Streams {
			if head.Height == cell.Height && !head.Imported && head.ID != types.JournalID {
				ids = append(ids, head.ID)
			}
		}
		next := listed.Pagination.GetNextKey()
		if len(next) == 0 {
			break
		} else if bytes.Compare(next, page) <= 0 || len(listed.Streams) == 0 || len(ids) > journal.MaxLeaves {
			return nil, errors.New("its list of streams does not end")
		}
		page, limit = next, uint64(min(len(listed.Streams), types.MaxQueryHeads))
	}
	cells, err := n.cells(ctx, cell.Height, ids)
	if err != nil {
		return nil, err
	}
	return journal.Assemble(cell, cells), nil
}

// cells returns the valid cells of streams that exist at a height.
func (n *Node) cells(ctx context.Context, height int64, ids []string) (cells []types.Stream, _ error) {
	for chunk := range slices.Chunk(ids, types.MaxQueryCells) {
		var res types.QueryCellsResponse
		err := n.query(ctx, "Cells", height, &types.QueryCellsRequest{Ids: chunk}, &res)
		if declined(err) {
			res.Streams, err = n.storedCells(ctx, height, chunk)
		}
		if err != nil {
			return nil, err
		}
		if len(res.Streams) != len(chunk) || slices.ContainsFunc(res.Streams, func(s types.Stream) bool { return s.Cell == nil }) {
			return nil, fmt.Errorf("it left out a cell at height %d", height)
		}
		cells = append(cells, res.Streams...)
	}
	return cells, nil
}

func (n *Node) storedCells(ctx context.Context, height int64, ids []string) ([]types.Stream, error) {
	stored, err := n.read(ctx, height, ids, false)
	cells := make([]types.Stream, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		cells[i].ID = ids[i]
		cells[i].Cell, err = DecodeCell(ids[i], stored[i].Value)
	}
	return cells, err
}
