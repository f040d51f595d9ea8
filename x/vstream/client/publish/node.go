package publish

import (
	"context"

	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// node adds the module's queries to those that every sender has.
type node struct{ *txnode.Node }

func (n *node) params(ctx context.Context) (types.Params, error) {
	var res types.QueryParamsResponse
	err := n.Query(ctx, "/vstream.v1.Query/Params", 0, &types.QueryParamsRequest{}, &res)
	return res.Params, err
}

// head is the zero value for a stream that does not exist.
func (n *node) head(ctx context.Context, id string, height int64) (types.StreamHead, error) {
	var res types.QueryHeadsResponse
	if err := n.Query(ctx, "/vstream.v1.Query/Heads", height, &types.QueryHeadsRequest{Ids: []string{id}}, &res); err != nil || len(res.Streams) == 0 {
		return types.StreamHead{}, err
	}
	return res.Streams[0], nil
}

// cell is nil for a stream that does not exist.
func (n *node) cell(ctx context.Context, id string, height int64) (*types.StreamCell, error) {
	var res types.QueryCellsResponse
	if err := n.Query(ctx, "/vstream.v1.Query/Cells", height, &types.QueryCellsRequest{Ids: []string{id}}, &res); err != nil || len(res.Streams) == 0 {
		return nil, err
	}
	return res.Streams[0].Cell, nil
}
