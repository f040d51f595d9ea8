package keeper

import (
	"cmp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// listHeads returns one page of the streams whose IDs start with prefix. A page's
// key is the ID it starts at. Unlike query.Paginate, it never counts the total
// unasked, which would visit every cell.
func (k *Keeper) listHeads(ctx sdk.Context, prefix string, req *query.PageRequest) ([]types.StreamHead, *query.PageResponse, error) {
	limit := cmp.Or(req.GetLimit(), query.DefaultLimit)
	from := string(req.GetKey())
	switch {
	case limit > types.MaxQueryHeads:
		return nil, nil, status.Errorf(codes.InvalidArgument, "a page has at most %d streams, not %d", types.MaxQueryHeads, limit)
	case from != "" && req.Offset > 0:
		return nil, nil, status.Error(codes.InvalidArgument, "give a page's key or an offset, not both")
	case from != "" && (!strings.HasPrefix(from, prefix) || types.ValidateID(from) != nil):
		return nil, nil, status.Error(codes.InvalidArgument, "the page's key is not from a listing of this prefix")
	}

	store := ctx.KVStore(k.storeKey)
	iterate, start, end := store.Iterator, types.StreamKey(prefix), streamsEnd(prefix)
	if req.GetReverse() {
		iterate = store.ReverseIterator
		if from != "" {
			end = append(types.StreamKey(from), 0) // the next key after it
		}
	} else if from != "" {
		start = types.StreamKey(from)
	}
	it := iterate(start, end)
	defer it.Close()

	var heads []types.StreamHead
	page := new(query.PageResponse)
	countTotal := req.GetCountTotal() && from == ""
	var seen uint64
	for ; it.Valid() && (page.NextKey == nil || countTotal); it.Next() {
		seen++
		id := string(it.Key()[1:])
		switch {
		case seen <= req.GetOffset() || page.NextKey != nil:
		case uint64(len(heads)) == limit:
			page.NextKey = []byte(id)
		default:
			head, err := types.DecodeHead(id, it.Value())
			if err != nil {
				return nil, nil, status.Error(codes.Internal, err.Error())
			}
			heads = append(heads, head)
		}
	}
	if countTotal {
		page.Total = seen
	}
	return heads, page, nil
}
