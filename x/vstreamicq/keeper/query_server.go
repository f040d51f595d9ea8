package keeper

import (
	"cmp"
	"context"
	"errors"

	"cosmossdk.io/collections"

	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	maxPage      = 1000
	shownAnchors = 256
)

type queryServer struct{ *Keeper }

// NewQueryServer returns the module's Query service.
func NewQueryServer(k *Keeper) types.QueryServer { return queryServer{k} }

func (s queryServer) Show(ctx context.Context, req *types.QueryShowRequest) (*types.QueryShowResponse, error) {
	q, err := s.query(ctx, req.Id)
	if err != nil {
		return nil, err
	}
	stored, err := s.withDetails(sdk.UnwrapSDKContext(ctx), q, shownAnchors)
	return &types.QueryShowResponse{Query: q, Result: stored.Result, Anchors: stored.Anchors}, err
}

// withDetails adds a query's result and, while they are of use, its nearest anchors.
func (k *Keeper) withDetails(ctx sdk.Context, q types.StreamQuery, maxAnchors int) (types.GenesisQuery, error) {
	stored := types.GenesisQuery{Query: q}
	result, err := k.results.Get(ctx, q.ID)
	if err == nil {
		stored.Result = &result
	} else if !errors.Is(err, collections.ErrNotFound) {
		return stored, err
	}
	if !q.Pending() {
		return stored, nil
	}
	stored.Anchors, err = k.nearestAnchors(ctx, q.ID, maxAnchors)
	return stored, err
}

func (s queryServer) List(ctx context.Context, req *types.QueryListRequest) (*types.QueryListResponse, error) {
	page, err := boundedPage(req.Pagination)
	owner := req.Owner
	if err == nil && owner != "" {
		_, owner, err = s.canonical(owner)
	}
	if err != nil {
		return nil, err
	}
	queries, next, err := query.CollectionFilteredPaginate(ctx, s.queries, page,
		func(_ uint64, q types.StreamQuery) (bool, error) { return owner == "" || q.Owner == owner, nil },
		func(_ uint64, q types.StreamQuery) (types.StreamQuery, error) { return q, nil })
	return &types.QueryListResponse{Queries: queries, Pagination: next}, err
}

func (s queryServer) Pending(ctx context.Context, req *types.QueryPendingRequest) (*types.QueryPendingResponse, error) {
	page, err := boundedPage(req.Pagination)
	if err != nil {
		return nil, err
	}
	queries, next, err := query.CollectionPaginate(ctx, s.pending, page,
		func(key collections.Pair[string, uint64], _ collections.NoValue) (types.StreamQuery, error) {
			return s.query(ctx, key.K2())
		}, query.WithCollectionPaginationPairPrefix[string, uint64](req.ClientId))
	return &types.QueryPendingResponse{Queries: queries, Pagination: next}, err
}

// boundedPage always sets a limit, since without one the SDK counts every query.
func boundedPage(asked *query.PageRequest) (*query.PageRequest, error) {
	page := *cmp.Or(asked, &query.PageRequest{})
	if page.Limit = cmp.Or(page.Limit, query.DefaultLimit); page.Limit > maxPage {
		return nil, types.ErrInvalidRequest.Wrapf("a page has at most %d queries, not %d", maxPage, page.Limit)
	}
	return &page, nil
}

func (s queryServer) Params(ctx context.Context, _ *types.QueryParamsRequest) (*types.QueryParamsResponse, error) {
	params, err := s.params.Get(ctx)
	return &types.QueryParamsResponse{Params: params}, err
}
