package simchain_test

import (
	"strings"
	"testing"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/cometbft/cometbft/light"
	lightdb "github.com/cometbft/cometbft/light/store/db"
	rpcclient "github.com/cometbft/cometbft/rpc/client"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	cmttypes "github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/store/rootmulti"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const storePath = "/store/vstream/key"

func Example() {
	_ = func(t *testing.T) {
		chain := simchain.New(t, simchain.Options{})
		chain.Advance(1)
		chain.Publish("oracle/price", "10", "11")
		chain.Advance(1) // this header proves the values

		node := chain.Node()
		height, hash := chain.TrustRoot(1)
		t.Logf("read from %s, trusting header %d with hash %X", node.URL(), height, hash)
	}
}

func dial(t *testing.T, node *simchain.Node) *rpchttp.HTTP {
	t.Helper()
	rpc, err := rpchttp.New(node.URL(), "/websocket")
	require.NoError(t, err)
	return rpc
}

func query(t *testing.T, node *simchain.Node, path string, data []byte, height int64, prove bool) abci.ResponseQuery {
	t.Helper()
	res, err := dial(t, node).ABCIQueryWithOptions(t.Context(), path, data, rpcclient.ABCIQueryOptions{Height: height, Prove: prove})
	require.NoError(t, err)
	return res.Response
}

// provedCell reads a cell as the stock light client and proof runtime vouch for it.
func provedCell(t *testing.T, chain *simchain.Chain, id string, height int64) *types.StreamCell {
	t.Helper()
	node := chain.Node()
	trust := light.TrustOptions{Period: time.Hour}
	trust.Height, trust.Hash = chain.TrustRoot(0)
	client, err := light.NewHTTPClient(t.Context(), chain.ID(), trust, node.URL(), []string{node.URL()}, lightdb.New(dbm.NewMemDB(), ""))
	require.NoError(t, err)
	header, err := client.VerifyLightBlockAtHeight(t.Context(), height+1, time.Now())
	require.NoError(t, err)

	res := query(t, node, storePath, types.StreamKey(id), height, true)
	path := merkle.KeyPath{}.AppendKey([]byte(types.StoreKey), merkle.KeyEncodingHex).AppendKey(types.StreamKey(id), merkle.KeyEncodingHex)
	require.NoError(t, rootmulti.DefaultProofRuntime().VerifyValue(res.ProofOps, header.AppHash, path.String(), res.Value))
	cell, err := types.DecodeCell(res.Value)
	require.NoError(t, err)
	return cell
}

func TestProofsAcrossValidatorChanges(t *testing.T) {
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(2)
	chain.Commit(simchain.Block{NextValidators: simchain.NewValidators(100, 130)})
	owner := simchain.Address("alice")
	publish := func(value string) func(sdk.Context) {
		return func(ctx sdk.Context) {
			_, err := chain.Publisher("oracle").UpdateState(ctx, "a", []byte(value))
			require.NoError(t, err)
		}
	}
	height := chain.Commit(simchain.Block{
		Begin: publish("early"),
		Msgs:  []sdk.Msg{&types.MsgUpdateState{Owner: owner, Name: "b", Values: [][]byte{[]byte("sent")}}},
		Late:  publish("late"),
	})
	chain.Advance(1)

	require.Equal(t, [][]byte{[]byte("early"), []byte("late")}, provedCell(t, chain, "oracle/a", height).Values)
	require.Equal(t, [][]byte{[]byte("sent")}, provedCell(t, chain, owner+"/b", height).Values)
	require.Len(t, chain.LightBlock(height).ValidatorSet.Validators, 130)
	require.NoError(t, light.VerifyBackwards(chain.LightBlock(height-1).Header, chain.LightBlock(height).Header))
}

func TestBranchAndExport(t *testing.T) {
	chain := simchain.New(t, simchain.Options{InitialHeight: 50})
	shared := chain.Publish("oracle/a", "shared")
	height := chain.Publish("oracle/a", "one way")
	chain.Advance(3)
	branch := chain.Branch(shared)
	require.Equal(t, height, branch.Publish("oracle/a", "another way"))
	branch.Advance(1)

	one, another := provedCell(t, chain, "oracle/a", height), provedCell(t, branch, "oracle/a", height)
	require.Equal(t, one.Prior, another.Prior)
	require.Equal(t, "one way", string(one.Values[0]))
	require.Equal(t, "another way", string(another.Values[0]))

	next := simchain.New(t, simchain.Options{ChainID: "next", Genesis: chain.Export()})
	next.Advance(3)
	imported := provedCell(t, next, "oracle/a", 2)
	require.True(t, imported.Imported)
	require.Equal(t, one.Digest, imported.Digest)
}

// Heights below the initial one and above the newest are truly missing from the
// store, so they show what a pruned and a lagging node must answer.
func TestMissingHeightsAnswerAsTheStoreDoes(t *testing.T) {
	full := simchain.New(t, simchain.Options{})
	full.Advance(20)
	node := full.Node()
	node.PruneState(10)
	node.StandAt(15)
	short := simchain.New(t, simchain.Options{InitialHeight: 10})
	short.Advance(6)
	reference := short.Node()

	for _, height := range []int64{1, 9, 16} {
		for path, data := range map[string][]byte{storePath: types.StreamKey("a/b"), "/vstream.v1.Query/Params": nil} {
			for _, prove := range []bool{false, path == storePath} {
				want, got := query(t, reference, path, data, height, prove), query(t, node, path, data, height, prove)
				// Pruning keeps the commit info, which a height that never was lacks too.
				want.Log = strings.Replace(want.Log, "no commit info found", "version mismatch on immutable IAVL tree; "+
					"version does not exist. Version has either been pruned, or is for a future block height", 1)
				require.Equal(t, want, got)
			}
		}
	}
	require.Equal(t, "version does not exist", query(t, node, storePath, types.StreamKey("a/b"), 9, false).Log)
	require.EqualValues(t, 15, query(t, node, storePath, types.StreamKey("a/b"), 0, true).Height)

	node.PruneBlocks(5)
	_, err := dial(t, node).Commit(t.Context(), new(int64(4)))
	require.ErrorContains(t, err, "lowest height is 5")
	_, err = dial(t, node).BlockResults(t.Context(), new(int64(16)))
	require.ErrorContains(t, err, "current blockchain height 15")

	node.HoldCommit(true)
	status, err := dial(t, node).Status(t.Context())
	require.NoError(t, err)
	info, err := dial(t, node).ABCIInfo(t.Context())
	require.NoError(t, err)
	require.Equal(t, []int64{15, 14}, []int64{status.SyncInfo.LatestBlockHeight, info.Response.LastBlockHeight})
}

func TestEventsAndRestart(t *testing.T) {
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(1)
	node := chain.Node()
	rpc := dial(t, node)
	node.Stop()
	_, err := rpc.Status(t.Context())
	require.Error(t, err)
	node.Start()

	require.NoError(t, rpc.Start())
	t.Cleanup(func() { _ = rpc.Stop() })
	events, err := rpc.Subscribe(t.Context(), "", "tm.event='NewBlockEvents'")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return node.Subscribers() == 1 }, time.Minute, time.Millisecond)
	height := chain.Publish("oracle/a", "1")
	event := <-events
	require.Equal(t, height, event.Data.(cmttypes.EventDataNewBlockEvents).Height)
	require.Equal(t, []string{"oracle/a"}, event.Events["vstream_cell.stream"])
}

func BenchmarkBlock(b *testing.B) {
	chain := simchain.New(b, simchain.Options{})
	for b.Loop() {
		chain.Publish("oracle/a", "value")
	}
}
