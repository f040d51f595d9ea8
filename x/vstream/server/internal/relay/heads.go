package relay

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const cachedHeads = 100_000

// Heads returns the tip, and the last change of each of the streams that exist. A
// stream's head is fetched once, and from then on follows the blocks' events.
func (r *Relay) Heads(ctx context.Context, ids []string) (int64, []serverv1.Change, error) {
	if err := r.Problem(); err != nil { // a stale height would hide that a reader should move on
		if err := r.Refresh(ctx); err != nil {
			return 0, nil, err
		}
	}
	tip, heads, unknown := r.cachedHeads(ids)
	if len(unknown) == 0 || tip == 0 {
		return tip, heads, nil
	}
	select {
	case r.fetching <- struct{}{}:
		defer func() { <-r.fetching }()
	case <-ctx.Done():
		return 0, nil, ctx.Err()
	}
	if tip, heads, unknown = r.cachedHeads(ids); len(unknown) == 0 {
		return tip, heads, nil
	}
	var fetched []types.StreamHead
	err := r.ask(ctx, func(n *Node) (err error) {
		fetched, err = fetchHeads(ctx, n, tip, unknown)
		return err
	})
	if err != nil {
		return 0, nil, status.Error(codes.Unavailable, status.Convert(err).Message())
	}
	found := make(map[string]serverv1.Change, len(unknown))
	for _, id := range unknown {
		found[id] = serverv1.Change{Stream: id}
	}
	for _, head := range fetched {
		found[head.ID] = serverv1.Change{Stream: head.ID, Height: head.Height, Sequence: head.Sequence}
		heads = append(heads, found[head.ID])
	}
	r.keepHeads(tip, found)
	return tip, heads, nil
}

func (r *Relay) cachedHeads(ids []string) (tip int64, heads []serverv1.Change, unknown []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		if head, ok := r.heads.Get(id); !ok {
			unknown = append(unknown, id)
		} else if head.Sequence > 0 {
			heads = append(heads, head)
		}
	}
	return r.tip, heads, unknown
}

// keepHeads caches heads that were read at a height, if all blocks since are remembered.
func (r *Relay) keepHeads(height int64, heads map[string]serverv1.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	since := r.blocksAfter(height)
	if int64(len(since)) < r.tip-height {
		return
	}
	for _, change := range slices.Concat(since...) {
		if _, ok := heads[change.Stream]; ok {
			heads[change.Stream] = change
		}
	}
	for id, head := range heads {
		r.heads.Add(id, head)
	}
}

func fetchHeads(ctx context.Context, n *Node, height int64, ids []string) ([]types.StreamHead, error) {
	var res types.QueryHeadsResponse
	err := n.QueryModule(ctx, "Heads", height, &types.QueryHeadsRequest{Ids: ids}, &res)
	if !Refused(err) {
		return res.Streams, err
	}
	// A node refuses module queries from a restart until its next block.
	cells, err := n.StoredCells(ctx, height, ids)
	var heads []types.StreamHead
	for i, raw := range cells {
		if head, err := types.DecodeHead(ids[i], raw); err == nil && head.Sequence > 0 {
			heads = append(heads, head)
		}
	}
	return heads, err
}

// StoredCells reads streams from the store at a height. One that does not exist has no
// bytes. A height that the node lacks is a refusal.
func (n *Node) StoredCells(ctx context.Context, height int64, ids []string) ([][]byte, error) {
	reads := make([]cometrpc.Read, len(ids))
	for i, id := range ids {
		reads[i] = cometrpc.Read{ID: id, Height: height}
	}
	answers, err := n.Query(ctx, reads, false)
	if err != nil {
		return nil, err
	}
	cells := make([][]byte, len(ids))
	for i, answer := range answers {
		if cells[i] = answer.Value; answer.Code != 0 || len(answer.Value) == 0 && answer.Log != "" {
			return nil, &cometrpc.Error{Message: "no state at that height", Data: answer.Log}
		}
	}
	return cells, nil
}
