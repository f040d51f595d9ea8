package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
	"github.com/vstream-zone/vstream/x/vstream/internal/serverrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/relay"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const parallelBlocks = 4

// result is the block of a trusted journal cell, or why there is none.
type result struct {
	journal *types.StreamCell
	block   *archive.Block

	reasons []error
	denied  bool // a source that should have had it does not
	failed  bool // a source did not answer, or is not there yet
	wrong   bool // a node's answer contradicts the journal
}

// mismatch is an answer that fails the check against the journal.
type mismatch struct{ error }

// fetch gets and checks the blocks of journal cells, which are in order: from the nodes,
// and failing those from other servers. Nodes have none from before the boundary.
func (in *Ingester) fetch(ctx context.Context, journal []*types.StreamCell, boundary uint64) []result {
	results := make([]result, len(journal))
	var group errgroup.Group
	group.SetLimit(parallelBlocks)
	for i, cell := range journal {
		r := &results[i]
		if r.journal = cell; cell.Sequence < boundary {
			r.denied, r.reasons = true, []error{errors.New("it is from before the chain's restart")}
			continue
		}
		group.Go(func() error {
			for _, n := range in.Relay.Nodes() {
				if in.fetchFromNode(ctx, n, r); r.block != nil {
					break
				}
			}
			return nil
		})
	}
	_ = group.Wait()
	for _, peer := range in.peers {
		fetchFromPeer(ctx, peer, results)
	}
	return results
}

func (in *Ingester) fetchFromNode(ctx context.Context, n *relay.Node, r *result) {
	err := in.Relay.Try(ctx, n, func(n *relay.Node) (err error) {
		r.block, err = readBlock(ctx, n, r.journal)
		return err
	})
	if err == nil {
		return
	}
	r.reasons = append(r.reasons, fmt.Errorf("%s: %w", n, err))
	switch _, wrong := errors.AsType[mismatch](err); {
	case wrong:
		r.wrong = true
	case errors.Is(err, cometrpc.ErrResultsDiscarded):
	case relay.Refused(err) && isPast(ctx, n, r.journal.Height):
		r.denied = true
	default:
		r.failed = true
	}
}

// isPast tells a node that has pruned a height from one that has not reached it.
func isPast(ctx context.Context, n *relay.Node, height int64) bool {
	tip, err := n.Height(ctx)
	return err == nil && tip > height
}

func readBlock(ctx context.Context, n *relay.Node, journal *types.StreamCell) (*archive.Block, error) {
	events, err := n.BlockCells(ctx, journal.Height)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(events, func(a, b cometrpc.CellEvent) int { return strings.Compare(a.Leaf.ID, b.Leaf.ID) })
	block := &archive.Block{Journal: journal, Leaves: make([][]types.JournalLeaf, len(journal.Values))}
	ids := make([]string, len(events))
	for i, event := range events {
		flush := event.JournalSequence - journal.FirstSequence()
		if flush >= uint64(len(block.Leaves)) {
			return nil, mismatch{fmt.Errorf("an event names the journal's entry %d, which is not this block's", event.JournalSequence)}
		}
		block.Leaves[flush], ids[i] = append(block.Leaves[flush], event.Leaf), event.Leaf.ID
	}
	if err := block.CheckLeaves(); err != nil {
		return nil, mismatch{err}
	}
	for chunk := range slices.Chunk(slices.Compact(ids), types.MaxQueryCells) {
		cells, err := readCells(ctx, n, journal.Height, chunk)
		if err != nil {
			return nil, err
		}
		block.Cells = append(block.Cells, cells...)
	}
	if err := block.Check(); err != nil {
		return nil, mismatch{err}
	}
	return block, nil
}

func readCells(ctx context.Context, n *relay.Node, height int64, ids []string) ([]types.Stream, error) {
	var res types.QueryCellsResponse
	if err := n.QueryModule(ctx, "Cells", height, &types.QueryCellsRequest{Ids: ids}, &res); !relay.Refused(err) {
		return res.Streams, err
	}
	// They may be too large for one answer, or the node has just restarted.
	stored, err := n.StoredCells(ctx, height, ids)
	if err != nil {
		return nil, err
	}
	cells := make([]types.Stream, len(ids))
	for i, raw := range stored {
		if len(raw) == 0 {
			return nil, &cometrpc.Error{Message: "no cell at that height", Data: ids[i]}
		}
		if cells[i].Cell, err = types.DecodeCell(raw); err != nil {
			return nil, mismatch{fmt.Errorf("the cell of %s: %w", ids[i], err)}
		}
		cells[i].ID = ids[i]
	}
	return cells, nil
}

// fetchFromPeer fills in the results that have no block. Another server is only an
// extra, so a wrong block from it counts as one that it does not have.
func fetchFromPeer(ctx context.Context, peer *serverrpc.Client, results []result) {
	var page []serverv1.Block
	var failure error
	for i := range results {
		r := &results[i]
		for len(page) > 0 && page[0].Journal.GetSequence() < r.journal.Sequence {
			page = page[1:]
		}
		if r.block != nil {
			continue
		}
		err := failure
		if len(page) == 0 && err == nil {
			var res serverv1.BlocksResponse
			err = peer.Call(ctx, "blocks", &serverv1.BlocksRequest{After: r.journal.FirstSequence() - 1, Limit: uint32(len(results) - i)}, &res)
			if page = res.Blocks; err != nil && !serverrpc.IsNotFound(err) {
				failure = err
			}
		}
		if err == nil && len(page) > 0 {
			block := archive.BlockFromProto(page[0])
			block.Journal = r.journal
			if err = block.Check(); err == nil {
				r.block = block
			}
		}
		if err != nil {
			r.reasons, r.failed = append(r.reasons, fmt.Errorf("%s: %w", peer, err)), r.failed || failure != nil
		}
	}
}
