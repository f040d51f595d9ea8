package keeper

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// queryServer reads committed cells only. At any height, a query's transient store
// is that of the block in progress.
//
// The queries are marked module_query_safe, so transactions may call them: their
// answers and their gas are part of consensus.
type queryServer struct{ keeper *Keeper }

// NewQueryServer returns the module's Query service.
func NewQueryServer(k *Keeper) types.QueryServer { return queryServer{k} }

// NewLogServer returns the module's Log service.
func NewLogServer(k *Keeper) types.LogServer { return queryServer{k} }

// open returns the store at the query's height, and that height.
func (s queryServer) open(goCtx context.Context) (kvStore, int64, error) {
	ctx := sdk.UnwrapSDKContext(goCtx)
	if !hasState(ctx, s.keeper.storeKey) {
		return nil, 0, status.Errorf(codes.FailedPrecondition, "vstream has no state at height %d: it was added later, or never initialized", ctx.BlockHeight())
	}
	return ctx.KVStore(s.keeper.storeKey), ctx.BlockHeight(), nil
}

// hasState recovers because, below the height at which an upgrade added a store,
// the SDK hands out one that panics when read.
func hasState(ctx sdk.Context, key StoreKey) (ok bool) {
	defer func() { _ = recover() }()
	return ctx.MultiStore().GetKVStore(key).Has(paramsKey)
}

func (s queryServer) Params(ctx context.Context, _ *types.QueryParamsRequest) (*types.QueryParamsResponse, error) {
	store, _, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	params, err := decodeParams(store.Get(paramsKey))
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return &types.QueryParamsResponse{Params: params}, nil
}

func (s queryServer) Head(ctx context.Context, _ *types.LogHeadRequest) (*types.LogHeadResponse, error) {
	store, height, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	head, err := decodeLog(store.Get(logKey))
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return &types.LogHeadResponse{Log: head, Height: height}, nil
}

func (s queryServer) Cell(ctx context.Context, req *types.QueryCellRequest) (*types.QueryCellResponse, error) {
	res, err := s.Cells(ctx, &types.QueryCellsRequest{Ids: []string{req.GetId()}})
	if err != nil {
		return nil, err
	}
	cell := res.Streams[0].Cell
	if cell == nil {
		return nil, status.Errorf(codes.NotFound, "no such stream at height %d: %s", res.Height, req.Id)
	}
	return &types.QueryCellResponse{Cell: *cell, Height: res.Height}, nil
}

func (s queryServer) Cells(ctx context.Context, req *types.QueryCellsRequest) (*types.QueryCellsResponse, error) {
	if err := validateIDs(req.GetIds(), types.MaxQueryCells); err != nil {
		return nil, err
	}
	store, height, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	res := &types.QueryCellsResponse{Height: height, Streams: make([]types.Stream, len(req.GetIds()))}
	size := 0
	for i, id := range req.GetIds() {
		res.Streams[i].ID = id
		raw := store.Get(types.StreamKey(id))
		if raw == nil {
			continue
		}
		if size += len(raw); size > types.MaxQueryCellsBytes {
			return nil, status.Errorf(codes.InvalidArgument,
				"these cells exceed the limit of %d bytes; ask for the first %d, and then the rest, at height %d", types.MaxQueryCellsBytes, i, height)
		}
		res.Streams[i].Cell = new(types.StreamCell)
		if err := res.Streams[i].Cell.Unmarshal(raw); err != nil {
			return nil, status.Errorf(codes.Internal, "%s: %v", id, err)
		}
	}
	return res, nil
}

func (s queryServer) Heads(ctx context.Context, req *types.QueryHeadsRequest) (*types.QueryHeadsResponse, error) {
	if err := validateIDs(req.GetIds(), types.MaxQueryHeads); err != nil {
		return nil, err
	}
	store, height, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	res := &types.QueryHeadsResponse{Height: height}
	for _, id := range req.GetIds() {
		raw := store.Get(types.StreamKey(id))
		if raw == nil {
			continue
		}
		head, err := types.DecodeHead(id, raw)
		if err != nil {
			return nil, status.Error(codes.Internal, err.Error())
		}
		res.Streams = append(res.Streams, head)
	}
	return res, nil
}

func (s queryServer) Streams(ctx context.Context, req *types.QueryStreamsRequest) (*types.QueryStreamsResponse, error) {
	if err := types.ValidatePrefix(req.GetPrefix()); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "prefix: %s", err)
	}
	_, height, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	heads, page, err := s.keeper.listHeads(sdk.UnwrapSDKContext(ctx), req.GetPrefix(), req.GetPagination())
	if err != nil {
		return nil, err
	}
	return &types.QueryStreamsResponse{Streams: heads, Pagination: page, Height: height}, nil
}

func validateIDs(ids []string, limit int) error {
	if len(ids) > limit {
		return status.Errorf(codes.InvalidArgument, "the request has %d IDs, and the limit is %d", len(ids), limit)
	}
	for _, id := range ids {
		if err := types.ValidateID(id); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
	}
	return nil
}
