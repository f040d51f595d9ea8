package server_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

func TestPaths(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		for name, test := range map[string]func(*testing.T, string){
			"every entry and page":            testEveryPath,
			"an ancestry":                     testAncestry,
			"retention":                       testPathsAfterRetention,
			"a late start, and backfill":      testPathsAfterALateStart,
			"a hole":                          testPathsAroundAHole,
			"an export's edges":               testExportedEdges,
			"a false edge":                    testFalseEdge,
			"an upgrade":                      testUpgradeUnderAServer,
			"a restart with the log":          testRestartedLog(false, false),
			"a restart from format 1":         testRestartedLog(true, false),
			"a restart that drops the log":    testRestartedLog(false, true),
			"an archive from before the tree": testArchiveWithoutATree,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newDB(t))
			})
		}
	})
}

// updates returns a step of a block that publishes numbers to each of the oracle's streams.
func updates(t *testing.T, chain *simchain.Chain, names []string, numbers ...int) func(sdk.Context) {
	oracle := chain.Publisher("oracle")
	return func(ctx sdk.Context) {
		for _, name := range names {
			for _, n := range numbers {
				_, err := oracle.UpdateState(ctx, name, fmt.Append(nil, n))
				require.NoError(t, err)
			}
		}
	}
}

func testEveryPath(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db))
	publishRange(chain, "oracle/price", 1, 6)
	early := newProver(t, chain, s)
	others := []string{"a", "b", "c", "d", "e", "z"}
	chain.Commit(simchain.Block{
		Begin: func(ctx sdk.Context) {
			updates(t, chain, others, 1, 2)(ctx)
			updates(t, chain, []string{"price"}, 7, 8, 9)(ctx)
		},
		Late: updates(t, chain, []string{"price"}, 10, 11),
	})
	publishRange(chain, "oracle/price", 12, 15)
	p := newProver(t, chain, s)
	p.requirePaths("oracle/price", 1, 15)
	early.requirePaths("oracle/price", 1, 6)
	for _, name := range others {
		p.requirePaths("oracle/"+name, 1, 2)
	}
	for sequence := 1; sequence <= int(p.log.Size); sequence++ {
		require.EqualValues(t, sequence, p.nearest(types.JournalID, sequence).Sequence)
	}

	for _, page := range []struct {
		prover
		query       string
		cells, last int
	}{{p, "sequence=2&until=8", 6, 11}, {p, "limit=3", 3, 3}, {p, "sequence=14", 2, 15}, {early, "sequence=5", 2, 6}, {early, "sequence=14", 2, 0}} {
		var res serverv1.HistoryResponse
		page.get(&res, "history?stream=oracle/price&forward=true&log_size=%d&%s", page.log.Size, page.query)
		require.Len(t, res.Cells, page.cells, page.query)
		require.EqualValues(t, page.last, page.check("oracle/price", res.Path).Sequence, page.query)
	}

	conn, err := grpc.NewClient(s.GRPCAddress(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	for size, want := range map[uint64]int{p.log.Size: 3, p.log.Size + 1: 0, 1 << 62: 0} {
		res, err := serverv1.NewPathsClient(conn).Path(t.Context(), &serverv1.PathRequest{Stream: "oracle/price", Sequence: 3, LogSize: size})
		require.NoError(t, err)
		require.EqualValues(t, want, p.check("oracle/price", res.Path).Sequence)
	}
	require.Zero(t, p.nearest("oracle/unknown", 1))
	require.Zero(t, p.nearest("oracle/price", 1<<63-1))
	for query, field := range map[string]string{
		"path?stream=oracle/price&sequence=1":                                  "log_size",
		"path?stream=oracle/price&log_size=1":                                  "sequence",
		"ancestry?sequence=1&log_size=1":                                       "stream",
		"ancestry?stream=oracle/price&sequence=1&log_size=9223372036854775808": "log_size",
		"history?stream=oracle/price&log_size=1":                               "log_size",
	} {
		code, body := p.ask("%s", query)
		require.Equal(t, http.StatusBadRequest, code, query)
		require.Contains(t, body, field+":")
	}
}

func testAncestry(t *testing.T, db string) {
	const depth = 30
	chain := simchain.New(t, simchain.Options{})
	chain.Publish("oracle/0", "1")
	oracle := chain.Publisher("oracle")
	for first := 1; first <= depth; first += 10 {
		chain.Block(func(ctx sdk.Context) {
			for n := first; n < first+10; n++ {
				_, err := oracle.Fork(ctx, fmt.Sprint(n), fmt.Sprint("oracle/", n-1), 0, fmt.Append(nil, n+1))
				require.NoError(t, err)
			}
		})
	}
	chain.Advance(1)
	p := newProver(t, chain, servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db)))
	for sequence, want := range map[int]int{1: depth, 20: 11, depth + 1: 0} {
		var res serverv1.AncestryResponse
		p.get(&res, "ancestry?stream=oracle/%d&sequence=%d&log_size=%d", depth, sequence, p.log.Size)
		require.Len(t, res.Branches, want)
		for i, branch := range res.Branches {
			first, inherited := p.check(fmt.Sprint("oracle/", depth-i), &branch.First), p.check(fmt.Sprint("oracle/", depth-i-1), &branch.Inherited)
			require.Equal(t, first.Prior, inherited.Digest)
		}
	}
}
