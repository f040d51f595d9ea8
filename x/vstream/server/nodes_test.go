package server_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
)

// twoNodes starts a server on a chain with five values, whose nodes are behind proxies.
func twoNodes(t *testing.T) (chain *simchain.Chain, s *servertest.Server, first, second *faultproxy.Proxy) {
	chain = simchain.New(t, simchain.Options{})
	_, height := publishRange(chain, "oracle/price", 1, 5)
	first, second = faultproxy.Start(t, chain.Node().URL()), faultproxy.Start(t, chain.Node().URL())
	reader := servertest.OnSim(chain)
	reader.Nodes, reader.RequestTimeout = []string{first.URL(), second.URL()}, time.Hour
	s = servertest.Start(t, reader)
	s.WaitHeight(height)
	return chain, s, first, second
}

func requireLatest(t *testing.T, c *client.Client, want string) {
	t.Helper()
	entry, err := c.Latest(t.Context(), "oracle/price")
	require.NoError(t, err)
	require.Equal(t, want, string(entry.Value))
}

func TestANodesClaimDoesNotMoveTheTip(t *testing.T) {
	t.Parallel()
	chain, s, _, second := twoNodes(t)
	second.Set(faultproxy.Fault{Name: faultproxy.FarHeight, Method: "abci_info"})
	require.Eventually(t, func() bool { return second.Fired(faultproxy.FarHeight) > 1 }, servertest.Patience, 10*time.Millisecond)
	require.Equal(t, chain.Height(), s.Status().Height)
	_, height := publishRange(chain, "oracle/price", 6, 8)
	requireLatest(t, s.Dial(), "8")
	s.WaitHeight(height)
}

// The server's requests would wait for an hour, so nothing here may depend on the second node.
func TestANodeThatHangsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	chain, s, _, second := twoNodes(t)
	second.Set(faultproxy.Fault{Name: faultproxy.Stall}, faultproxy.Fault{Name: faultproxy.SilenceSocket})
	defer second.Clear()
	c := s.Dial()
	for n := 6; n < 10; n++ {
		_, height := publishRange(chain, "oracle/price", n, n)
		requireLatest(t, c, fmt.Sprint(n))
		s.WaitHeight(height)
	}
	require.Positive(t, second.Fired(faultproxy.Stall))
}

func TestAFalseHintIsNeverFinal(t *testing.T) {
	t.Parallel()
	inherited := []string{"1", "2", "3", "4", "5"}
	fork := func(chain *simchain.Chain) {
		chain.Block(func(ctx sdk.Context) {
			_, err := chain.Publisher("oracle").Fork(ctx, "branch", "oracle/price", 0, []byte("f1"))
			require.NoError(t, err)
		})
		chain.Publish("oracle/branch", "f2")
	}
	for name, hint := range map[string]string{"no stream": "oracle/none", "itself": "oracle/branch", "a shorter stream": "oracle/short", "another history": "oracle/other"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, s, first, second := twoNodes(t)
			chain.Publish("oracle/short", "s1")
			chain.Publish("oracle/other", "a", "b", "c", "d", "e", "f")
			lie := faultproxy.Fault{Name: faultproxy.HintPriorStream, Stream: "oracle/branch", Other: hint, Times: 1, From: chain.Height() + 1, Method: "/vstream.v1.Query/Cells"}
			first.Set(lie)
			second.Set(lie)
			fork(chain)
			chain.Publish("oracle/short", "s2", "s3", "s4", "s5", "s6")
			s.WaitHeight(chain.Advance(1) - 1)
			require.Positive(t, first.Fired(lie.Name)+second.Fired(lie.Name))
			requireHistory(t, s.Dial(), "oracle/branch", append(inherited[:5:5], "f1", "f2")...)
			s.WaitFor(isWhole)
		})
	}
	t.Run("in a stream that is no fork", func(t *testing.T) {
		t.Parallel()
		chain, s, first, second := twoNodes(t)
		lie := faultproxy.Fault{Name: faultproxy.HintPriorStream, Stream: "oracle/price", Answers: faultproxy.Unproved}
		first.Set(lie)
		second.Set(lie)
		later, height := publishRange(chain, "oracle/price", 6, 7)
		s.WaitHeight(height)
		require.Positive(t, first.Fired(lie.Name)+second.Fired(lie.Name))
		requireHistory(t, s.Dial(), "oracle/price", append(inherited[:5:5], later...)...)
	})
	t.Run("below the trust root, until the node tells the truth", func(t *testing.T) {
		t.Parallel()
		chain := simchain.New(t, simchain.Options{})
		publishRange(chain, "oracle/price", 1, 5)
		fork(chain)
		tip := chain.Advance(3)
		node := faultproxy.Start(t, chain.Node().URL())
		node.Set(faultproxy.Fault{Name: faultproxy.HintPriorStream, Stream: "oracle/branch", Answers: faultproxy.Unproved})
		reader := servertest.OnSim(chain)
		reader.Nodes = []string{node.URL()}
		reader.Trust.Height, reader.Trust.Hash = chain.TrustRoot(tip)
		s := servertest.Start(t, reader)
		s.WaitHeight(tip - 1)
		require.EqualValues(t, 1, s.Status().Gaps)
		node.Clear()
		s.WaitFor(isWhole)
		requireHistory(t, s.Dial(), "oracle/branch", append(inherited[:5:5], "f1", "f2")...)
	})
}

func TestALateFlushWithoutItsEventIsArchived(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	publish := func(value string) func(sdk.Context) {
		return func(ctx sdk.Context) {
			_, err := chain.Publisher("oracle").UpdateState(ctx.WithEventManager(sdk.NewEventManager()), "price", []byte(value))
			require.NoError(t, err)
		}
	}
	chain.Commit(simchain.Block{Late: publish("1")})
	chain.Commit(simchain.Block{Begin: publish("2"), Late: publish("3")})
	_, height := publishRange(chain, "oracle/price", 4, 4)
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()))
	s.WaitHeight(height)
	require.Zero(t, openArchive(t, s.Config.DB).State().Holes)
	requireHistory(t, s.Dial(), "oracle/price", "1", "2", "3", "4")
}
