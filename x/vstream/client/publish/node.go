package publish

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// node adds the module's queries to those that every sender has.
type node struct{ *txnode.Chain }

func (n *node) params(ctx context.Context) (types.Params, error) {
	var res types.QueryParamsResponse
	err := n.Query(ctx, "/vstream.v1.Query/Params", 0, &types.QueryParamsRequest{}, &res)
	return res.Params, err
}

// heads returns those of the streams that exist, by ID. The module's service gives them
// without the values, but may need more gas to read them than the node allows a query.
func (n *node) heads(ctx context.Context, streams []*track, height int64) (map[string]types.StreamHead, error) {
	heads := make(map[string]types.StreamHead, len(streams))
	for some := range slices.Chunk(streams, types.MaxQueryHeads) {
		var req types.QueryHeadsRequest
		var res types.QueryHeadsResponse
		for _, t := range some {
			req.Ids = append(req.Ids, t.id)
		}
		err := n.Query(ctx, "/vstream.v1.Query/Heads", height, &req, &res)
		if _, refused := errors.AsType[*txnode.Refusal](err); refused || txnode.Withheld(err) {
			res.Streams, err = n.storedHeads(ctx, some, height)
		}
		if err != nil {
			return nil, err
		}
		for _, head := range res.Streams {
			heads[head.ID] = head
		}
	}
	return heads, nil
}

func (n *node) storedHeads(ctx context.Context, streams []*track, height int64) ([]types.StreamHead, error) {
	heads := make([]types.StreamHead, len(streams))
	return heads, sideBySide(ctx, streams, func(ctx context.Context, i int, t *track) error {
		raw, err := n.Stored(ctx, types.StoreKey, types.StreamKey(t.id), height)
		if err == nil && len(raw) > 0 {
			heads[i], err = types.DecodeHead(t.id, raw)
		}
		return err
	})
}

// sideBySide reads several streams at a time, until the first error.
func sideBySide(ctx context.Context, streams []*track, read func(context.Context, int, *track) error) error {
	const atOnce = 8
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, t := range streams {
		group.Go(func() error { return read(ctx, i, t) })
	}
	return group.Wait()
}

// cell is nil for a stream that does not exist.
func (n *node) cell(ctx context.Context, id string, height int64) (*types.StreamCell, error) {
	raw, err := n.Stored(ctx, types.StoreKey, types.StreamKey(id), height)
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	return types.DecodeCell(raw)
}
