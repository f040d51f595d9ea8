package source

import (
	"context"
	"errors"
	"slices"
	"time"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// node is an unmodified CometBFT node.
type node struct{ rpc *cometrpc.Client }

// NewNode returns the source for a node's RPC address. The timeout is for each request.
func NewNode(address string, timeout time.Duration) (Source, error) {
	rpc, err := cometrpc.New(address, timeout)
	if err != nil {
		return nil, err
	}
	return node{rpc}, nil
}

func (n node) Name() string { return n.rpc.String() }
func (n node) Close()       { n.rpc.Close() }

func (n node) ChainID(ctx context.Context) (string, error) { return n.rpc.ChainID(ctx) }

func (n node) Heads(ctx context.Context, ids []string) (Report, error) {
	if len(ids) == 0 {
		return n.headsFromStore(ctx, nil)
	}
	report := Report{Changes: make(map[string]Change, len(ids))}
	for chunk := range slices.Chunk(ids, types.MaxQueryHeads) {
		var res types.QueryHeadsResponse
		err := n.rpc.QueryModule(ctx, "Heads", report.Height, &types.QueryHeadsRequest{Ids: chunk}, &res)
		if refused(err) { // as from a restart until the next block
			return n.headsFromStore(ctx, ids)
		} else if err != nil {
			return Report{}, err
		}
		report.Height = res.Height
		for _, head := range res.Streams {
			report.Changes[head.ID] = Change{Height: head.Height, Sequence: head.Sequence}
		}
	}
	return report, nil
}

func (n node) headsFromStore(ctx context.Context, ids []string) (Report, error) {
	height, err := n.rpc.Height(ctx)
	if err != nil || height < 1 {
		return Report{}, err
	}
	answers, err := n.rpc.Query(ctx, readsAt(height, ids), false)
	if err != nil {
		return Report{}, err
	}
	report := Report{Height: height, Changes: make(map[string]Change, len(ids))}
	for i, answer := range answers {
		if head, err := types.DecodeHead(ids[i], answer.Value); err == nil && head.Sequence > 0 {
			report.Changes[head.ID] = Change{Height: head.Height, Sequence: head.Sequence}
		}
	}
	return report, nil
}

func (n node) Watch(ctx context.Context, each func(Report)) error {
	return n.rpc.WatchBlocks(ctx, func(height int64, cells []cometrpc.CellEvent) {
		report := Report{Height: height, Changes: make(map[string]Change, len(cells))}
		for _, cell := range cells {
			report.Changes[cell.Leaf.ID] = Change{Height: height, Sequence: cell.Sequence}
			report.Changes[types.JournalID] = Change{Height: height, Sequence: cell.JournalSequence}
		}
		each(report)
	})
}

func (n node) LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (*cmttypes.LightBlock, error) {
	block, err := n.rpc.LightBlock(ctx, height, known)
	if refused(err) {
		return nil, Missingf("no header at height %d: %v", height, err)
	}
	return block, err
}

func (n node) Prove(ctx context.Context, height int64, ids []string) ([]Proof, error) {
	answers, err := n.rpc.Query(ctx, readsAt(height, ids), true)
	if err != nil {
		return nil, err
	}
	proofs := make([]Proof, len(answers))
	for i, answer := range answers {
		if err := answer.Err(); err != nil {
			return nil, Missingf("no state of the vstream module at height %d: %v", height, err)
		}
		proofs[i] = Proof{Value: answer.Value, Ops: answer.Proof}
	}
	return proofs, nil
}

// cellsAt returns a stream's cell at each height, or nil where the node has none.
func (n node) cellsAt(ctx context.Context, id string, heights []int64) ([]*types.StreamCell, error) {
	reads := make([]cometrpc.Read, len(heights))
	for i, height := range heights {
		reads[i] = cometrpc.Read{ID: id, Height: height}
	}
	answers, err := n.rpc.Query(ctx, reads, false)
	if err != nil {
		return nil, err
	}
	cells := make([]*types.StreamCell, len(answers))
	for i, answer := range answers {
		if answer.Err() != nil { // a read that races pruning can fail
			continue
		}
		if cells[i], err = DecodeCell(id, answer.Value); err != nil {
			return nil, err
		}
	}
	return cells, nil
}

func readsAt(height int64, ids []string) []cometrpc.Read {
	reads := make([]cometrpc.Read, len(ids))
	for i, id := range ids {
		reads[i] = cometrpc.Read{ID: id, Height: height}
	}
	return reads
}

func refused(err error) bool {
	_, ok := errors.AsType[*cometrpc.Error](err)
	return ok
}
