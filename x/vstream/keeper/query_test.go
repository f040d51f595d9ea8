package keeper_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/cosmos/gogoproto/proto"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	protov2 "google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	queryv1 "cosmossdk.io/api/cosmos/query/v1"

	"github.com/cosmos/cosmos-sdk/types/query"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestQueriesReadCommittedCellsAtAnyHeight(t *testing.T) {
	f := setup(t)
	f.update("a", "1")
	f.NextBlock()
	f.update("a", "2")
	f.update("b", "2")
	f.setParams(func(p *types.Params) { p.MaxCellValues = 2 })
	f.NextBlock()
	f.update("a", "staged")

	for height, maxValues := range map[int64]uint32{1: types.MaxCellValues, 2: 2} {
		ctx, ids := f.QueryContext(height), []string{"oracle/b", "oracle/none", "oracle/a"}
		cell, err := f.queries.Cell(ctx, &types.QueryCellRequest{Id: "oracle/a"})
		require.NoError(t, err)
		require.Equal(t, height, cell.Height)
		require.Equal(t, toBytes(strconv.FormatInt(height, 10)), cell.Cell.Values)

		cells, err := f.queries.Cells(ctx, &types.QueryCellsRequest{Ids: ids})
		require.NoError(t, err)
		require.Equal(t, height == 2, cells.Streams[0].Cell != nil)
		require.Equal(t, []types.Stream{{ID: "oracle/none"}, {ID: "oracle/a", Cell: &cell.Cell}}, cells.Streams[1:])

		heads, err := f.queries.Heads(ctx, &types.QueryHeadsRequest{Ids: ids})
		require.NoError(t, err)
		require.Len(t, heads.Streams, int(height))
		require.Equal(t, cell.Cell.Digest, heads.Streams[height-1].Digest)

		listed, err := f.queries.Streams(ctx, &types.QueryStreamsRequest{Prefix: "oracle/"})
		require.NoError(t, err)
		require.ElementsMatch(t, heads.Streams, listed.Streams)
		require.Equal(t, []int64{height, height, height}, []int64{cells.Height, heads.Height, listed.Height})

		params, err := f.queries.Params(ctx, &types.QueryParamsRequest{})
		require.NoError(t, err)
		require.Equal(t, maxValues, params.Params.MaxCellValues)
	}

	// A query may be handed the transient store of the block in progress.
	cell, err := f.queries.Cell(f.Context(), &types.QueryCellRequest{Id: "oracle/a"})
	require.NoError(t, err)
	require.Equal(t, toBytes("2"), cell.Cell.Values)
}

func TestStreamsPagination(t *testing.T) {
	f := setup(t)
	var ids []string
	for i := range 120 {
		ids = append(ids, "oracle/p/"+strconv.Itoa(i))
		f.update("p/"+strconv.Itoa(i), "v")
	}
	slices.Sort(ids)
	f.update("p", "sorts just before the prefix")
	f.update("p0", "and just after it")
	f.NextBlock()
	list := func(prefix string, page *query.PageRequest) (listed []string, next *query.PageResponse) {
		res, err := f.queries.Streams(f.QueryContext(1), &types.QueryStreamsRequest{Prefix: prefix, Pagination: page})
		require.NoError(t, err)
		for _, head := range res.Streams {
			listed = append(listed, head.ID)
		}
		return listed, res.Pagination
	}

	for _, limit := range []uint64{1, 7, 60, 120, 1000} {
		for _, reverse := range []bool{false, true} {
			var all []string
			for page := (&query.PageRequest{Limit: limit, Reverse: reverse}); all == nil || page.Key != nil; {
				listed, next := list("oracle/p/", page)
				require.Len(t, listed, min(int(limit), len(ids)-len(all)))
				all, page.Key = append(all, listed...), next.NextKey
			}
			if reverse {
				slices.Reverse(all)
			}
			require.Equal(t, ids, all)
		}
	}

	listed, next := list("oracle/p/", nil)
	require.Equal(t, ids[:100], listed)
	require.Equal(t, &query.PageResponse{NextKey: []byte(ids[100])}, next, "no total unless asked")
	listed, next = list("oracle/p/", &query.PageRequest{Offset: 10, Limit: 5, CountTotal: true})
	require.Equal(t, ids[10:15], listed)
	require.Equal(t, &query.PageResponse{NextKey: []byte(ids[15]), Total: 120}, next)
	listed, next = list("", &query.PageRequest{Limit: 1, Reverse: true, CountTotal: true})
	require.Equal(t, []string{types.JournalID}, listed)
	require.EqualValues(t, 123, next.Total)
	listed, _ = list("none/", nil)
	require.Empty(t, listed)
}

func TestQueryErrors(t *testing.T) {
	f := setup(t)
	f.updateBytes("full", fullCell())
	f.NextBlock()
	ctx := f.QueryContext(1)
	errOf := func(_ any, err error) error { return err }
	cells := func(n int, id string) error {
		return errOf(f.queries.Cells(ctx, &types.QueryCellsRequest{Ids: slices.Repeat([]string{id}, n)}))
	}
	streams := func(prefix string, page query.PageRequest) error {
		return errOf(f.queries.Streams(ctx, &types.QueryStreamsRequest{Prefix: prefix, Pagination: &page}))
	}
	require.NoError(t, cells(7, "oracle/full"))
	require.NoError(t, cells(100, "oracle/none"))
	for want, err := range map[string]error{
		"namespace/name":                    errOf(f.queries.Cell(ctx, nil)),
		"101 IDs, and the limit is 100":     cells(101, "oracle/none"),
		"ask for the first 7":               cells(8, "oracle/full"),
		"1001 IDs, and the limit is 1000":   errOf(f.queries.Heads(ctx, &types.QueryHeadsRequest{Ids: make([]string, 1001)})),
		"prefix: ":                          streams("a b", query.PageRequest{}),
		"at most 1000 streams":              streams("", query.PageRequest{Limit: 1001}),
		"not both":                          streams("", query.PageRequest{Key: []byte("a/b"), Offset: 1}),
		"not from a listing of this prefix": streams("oracle/", query.PageRequest{Key: []byte("a/b")}),
	} {
		require.Equal(t, codes.InvalidArgument, status.Code(err), want)
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, codes.NotFound, status.Code(errOf(f.queries.Cell(ctx, &types.QueryCellRequest{Id: "oracle/none"}))))

	// Neither a module without state nor a store that this height lacks may pass for "no such stream".
	bare := setup(t, streamtest.WithGenesis(nil))
	bare.NextBlock()
	for _, server := range []types.QueryServer{bare.queries, f.queries} {
		_, err := server.Cell(bare.QueryContext(1), &types.QueryCellRequest{Id: "oracle/a"})
		require.Equal(t, codes.FailedPrecondition, status.Code(err))
	}
}

func TestEveryQueryIsSafeForModules(t *testing.T) {
	service, err := proto.HybridResolver.FindDescriptorByName("vstream.v1.Query")
	require.NoError(t, err)
	methods := service.(protoreflect.ServiceDescriptor).Methods()
	for i := range methods.Len() {
		require.Equal(t, true, protov2.GetExtension(methods.Get(i).Options(), queryv1.E_ModuleQuerySafe), methods.Get(i).Name())
	}
}
