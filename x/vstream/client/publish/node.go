package publish

import (
	"context"
	"errors"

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

// head is the zero value for a stream that does not exist. The module's service gives it
// without the values, but may need more gas to read them than the node allows a query.
func (n *node) head(ctx context.Context, id string, height int64) (types.StreamHead, error) {
	var res types.QueryHeadsResponse
	err := n.Query(ctx, "/vstream.v1.Query/Heads", height, &types.QueryHeadsRequest{Ids: []string{id}}, &res)
	if _, refused := errors.AsType[*txnode.Refusal](err); refused || txnode.Withheld(err) {
		raw, err := n.Stored(ctx, types.StoreKey, types.StreamKey(id), height)
		if err != nil || len(raw) == 0 {
			return types.StreamHead{}, err
		}
		return types.DecodeHead(id, raw)
	}
	if err != nil || len(res.Streams) == 0 {
		return types.StreamHead{}, err
	}
	return res.Streams[0], nil
}

// cell is nil for a stream that does not exist.
func (n *node) cell(ctx context.Context, id string, height int64) (*types.StreamCell, error) {
	raw, err := n.Stored(ctx, types.StoreKey, types.StreamKey(id), height)
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	return types.DecodeCell(raw)
}
