package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// publishRange makes one block for each number, which it publishes, and one more to prove the last.
func publishRange(chain *simchain.Chain, id string, first, last int) (values []string, height int64) {
	for n := first; n <= last; n++ {
		values = append(values, fmt.Sprint(n))
		height = chain.Publish(id, fmt.Sprint(n))
	}
	chain.Advance(1)
	return values, height
}

// readHistory returns a stream's verified values, oldest first, and the error that ended them.
func readHistory(t *testing.T, c *client.Client, id string) (values []string, err error) {
	t.Helper()
	for entry, err := range c.History(t.Context(), id) {
		if err != nil {
			return values, err
		}
		values = append([]string{string(entry.Value)}, values...)
	}
	return values, nil
}

func requireHistory(t *testing.T, c *client.Client, id string, want ...string) {
	t.Helper()
	values, err := readHistory(t, c, id)
	require.NoError(t, err)
	require.Equal(t, want, values)
}

func isWhole(status *serverv1.StatusResponse) bool { return status.MissingEntries+status.Gaps == 0 }

func requireStops(t *testing.T, s *servertest.Server, reason string) {
	t.Helper()
	select {
	case <-s.Done():
	case <-time.After(servertest.Patience):
		t.Fatalf("the server goes on, at the status %v", s.Status())
	}
	require.ErrorContains(t, s.Close(), reason)
}

func TestIngest(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, newDB func(testing.TB) string) {
		for name, test := range map[string]func(*testing.T, string){
			"history outlives pruning":   testHistoryOutlivesPruning,
			"a late start backfills":     testLateStart,
			"another chain is refused":   testUnrelatedChain,
			"retention removes the past": testRetention,
			"export, import and verify":  testExportAndVerify,
			"a restart, imported first":  testRestartFromExport("second", true),
			"a restart, imported later":  testRestartFromExport("simchain", false),
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newDB(t))
			})
		}
	})
}

func testHistoryOutlivesPruning(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	node := chain.Node()
	values, height := publishRange(chain, "oracle/price", 1, 20)
	// A backlog of several memory budgets is taken in stretches.
	s := servertest.Start(t, servertest.OnSim(chain, node), servertest.DB(db), func(c *server.Config) { c.Reader.MemoryBudget = 3 << 10 })
	s.WaitHeight(height)
	require.Zero(t, openArchive(t, db).State().Holes)

	// The parent grows after the fork, once more after the EndBlocker, so its cell is cut.
	oracle := chain.Publisher("oracle")
	publish := func(value string) func(sdk.Context) {
		return func(ctx sdk.Context) {
			_, err := oracle.UpdateState(ctx, "price", []byte(value))
			require.NoError(t, err)
		}
	}
	chain.Commit(simchain.Block{Late: publish("22"), Begin: func(ctx sdk.Context) {
		publish("21")(ctx)
		_, err := oracle.Fork(ctx, "branch", "oracle/price", 0, []byte("forked"))
		require.NoError(t, err)
	}})
	require.NoError(t, s.Close())
	later, _ := publishRange(chain, "oracle/price", 23, 30)
	s.Restart()
	tip := chain.Advance(3)
	s.WaitHeight(tip - 1)

	// The reader's trust root is gone from the node as well, once the server has kept it.
	node.PruneState(tip - 1)
	waitForHeader(t, db, tip-1)
	node.PruneBlocks(tip - 1)
	s.Restart()
	c := s.Dial()
	requireHistory(t, c, "oracle/price", append(append(values[:20:20], "21", "22"), later...)...)
	requireHistory(t, c, "oracle/branch", append(values[:20:20], "21", "forked")...)
	require.True(t, isWhole(s.Status()))
}

func testLateStart(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	full, pruned := chain.Node(), chain.Node()
	chain.Publish("oracle/dormant", "old")
	chain.Publish("oracle/dormant", "last")
	values, height := publishRange(chain, "oracle/price", 1, 20)
	pruned.PruneState(height - 4)
	s := servertest.Start(t, servertest.OnSim(chain, pruned), servertest.DB(db))
	s.WaitHeight(height)

	c := s.Dial()
	held, err := readHistory(t, c, "oracle/price")
	gap, _ := errors.AsType[*client.GapError](err)
	require.NotNil(t, gap, err)
	require.Equal(t, values[gap.Last:], held)
	require.EqualValues(t, 15, gap.Last)
	require.EqualValues(t, 17, s.Status().MissingEntries)
	require.EqualValues(t, 3, s.Status().Gaps, "the two streams and the journal")

	// Another server has the rest.
	peer := servertest.Start(t, servertest.OnSim(chain, full))
	second := servertest.Start(t, servertest.OnSim(chain, pruned), func(c *server.Config) { c.Reader.Servers = []string{peer.URL()} })
	second.WaitHeight(height)
	second.WaitFor(isWhole)
	requireHistory(t, second.Dial(), "oracle/dormant", "old", "last")

	// The first keeps trying. Its node gets back the state, but not the blocks' events.
	pruned.Unprune()
	pruned.PruneBlocks(height - 4)
	s.WaitFor(isWhole)
	requireHistory(t, c, "oracle/price", values...)
	requireHistory(t, c, "oracle/dormant", "old", "last")
}

func testUnrelatedChain(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	_, height := publishRange(chain, "oracle/price", 1, 5)
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db))
	s.WaitHeight(height)
	waitForHeader(t, db, height)
	require.NoError(t, s.Close())

	for _, other := range []struct {
		id             string
		values, pruned int
	}{{"simchain", 2, 0}, {"simchain", 12, 0}, {"simchain", 12, 10}, {"other", 12, 10}} {
		reset := simchain.New(t, simchain.Options{ChainID: other.id})
		publishRange(reset, "oracle/price", 1, other.values)
		node := reset.Node()
		node.PruneState(int64(other.pruned))
		requireStops(t, servertest.Start(t, servertest.OnSim(reset, node), servertest.DB(db)), "the archive holds another history")
	}
	s.Restart()
	s.WaitHeight(height)
	require.EqualValues(t, 5, s.Status().JournalSequence)
}

// A reader takes "not found" for a gap, which a server that has not heard from its node cannot know of.
func TestAServerWithoutItsNodeDeniesNothing(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	node := chain.Node()
	_, height := publishRange(chain, "oracle/price", 1, 3)
	s := servertest.Start(t, servertest.OnSim(chain, node))
	s.WaitHeight(height)
	node.Stop()
	s.Restart()
	publishRange(chain, "oracle/price", 4, 4)
	res, err := http.Get(s.URL() + "/v1/history?stream=oracle/price&sequence=4")
	require.NoError(t, err)
	require.NoError(t, res.Body.Close())
	require.Equal(t, http.StatusServiceUnavailable, res.StatusCode)
}

func testRetention(t *testing.T, db string) {
	now := time.Now().Add(-time.Hour)
	chain := simchain.New(t, simchain.Options{Clock: func() time.Time { return now }})
	publishRange(chain, "oracle/price", 1, 5)
	now = now.Add(2 * time.Hour / 3)
	publishRange(chain, "oracle/price", 6, 6)
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(db), func(c *server.Config) { c.Retention = time.Second })
	s.WaitFor(func(status *serverv1.StatusResponse) bool { return status.PrunedSequence == 5 })
	held, err := readHistory(t, s.Dial(), "oracle/price")
	require.ErrorIs(t, err, client.ErrGap)
	require.Equal(t, []string{"6"}, held)
	require.True(t, isWhole(s.Status()))
}
