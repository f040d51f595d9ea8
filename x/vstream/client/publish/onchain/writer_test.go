package onchain_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func (f fixture) writer(config publish.Config, options publish.WriterOptions) *publish.Writer {
	f.Helper()
	writer, err := f.dial(config).NewWriter(f.Context(), options)
	require.NoError(f, err)
	return writer
}

// entry is for a stream whose name starts with the fixture's.
func (f fixture) entry(suffix, value string) publish.Entry {
	return publish.Entry{Name: f.name + suffix, Value: []byte(value)}
}

func (f fixture) write(writer *publish.Writer, groups ...[]publish.Entry) error {
	for _, group := range groups {
		if err := writer.Write(f.Context(), group...); err != nil {
			return err
		}
	}
	return writer.Close()
}

// heights returns that of each of a stream's own entries.
func (f fixture) heights(id string) (heights []int64) {
	for _, cell := range f.cells(id) {
		for range cell.Values {
			heights = append(heights, cell.Height)
		}
	}
	return heights
}

// randomGroups need several transactions. Each value starts with its group's number.
func (f fixture) randomGroups(seed uint64) (groups [][]publish.Entry) {
	random := rand.New(rand.NewPCG(seed, 0))
	for number := range 600 {
		// Streams fall into four sets that no group joins, so that transactions can overtake each other.
		set, group := random.IntN(4), make([]publish.Entry, 1+random.IntN(3)*random.IntN(2))
		for i := range group {
			group[i] = f.entry(fmt.Sprint("/", set, "/", random.IntN(3)), fmt.Sprint(number, " ", i, strings.Repeat(".", random.IntN(4000))))
		}
		groups = append(groups, group)
	}
	return groups
}

// requireGroups checks that each stream has its values once and in order, and each group one block.
func (f fixture) requireGroups(groups [][]publish.Entry) {
	f.Helper()
	require.NoError(f, f.network.WaitBlocks(f.Context(), 2))
	values, heights := map[string][]string{}, map[string][]int64{}
	for number, group := range groups {
		var height int64
		for i, e := range group {
			if id := strings.TrimSuffix(f.id, f.name) + e.Name; values[e.Name] == nil {
				values[e.Name], heights[e.Name] = f.values(id), f.heights(id)
			}
			require.NotEmpty(f, values[e.Name], "group %d is missing", number)
			require.True(f, values[e.Name][0] == string(e.Value), "group %d is not next in %s", number, e.Name)
			require.True(f, i == 0 || height == heights[e.Name][0], "group %d is split", number)
			height, values[e.Name], heights[e.Name] = heights[e.Name][0], values[e.Name][1:], heights[e.Name][1:]
		}
	}
	for name, rest := range values {
		require.Zero(f, len(rest), "%s has too many values", name)
	}
}

func testWriter(t *testing.T, network *localnet.Network) {
	t.Helper()
	direct := publish.Config{Node: network.RPC}

	run(t, network, "random groups through faults", func(f fixture) {
		groups := f.randomGroups(1)
		f.proxy.Set(
			fault{Name: faultproxy.LoseTx, Skip: 1, Times: 1},
			fault{Name: faultproxy.LoseReply, Method: broadcast, Skip: 1, Times: 2},
			fault{Name: faultproxy.DiscardResults, Skip: 1},
		)
		writer := f.writer(publish.Config{}, publish.WriterOptions{})
		require.NoError(f, f.write(writer, groups...))
		f.requireGroups(groups)
		require.Positive(f, f.proxy.Fired(faultproxy.LoseTx))
		require.Equal(f, len(groups), writer.Progress().Groups)
		require.Less(f, writer.Progress().Transactions, 30)
	})

	run(t, network, "a bulk that is neither simulated nor fetched back", func(f fixture) {
		var groups [][]publish.Entry
		for i := range 1200 {
			groups = append(groups, []publish.Entry{f.entry(fmt.Sprint("/", i%4), fmt.Sprintf("%05000d", i))})
		}
		// With no margin, an estimate that is too low would fail in its block.
		writer := f.writer(publish.Config{GasAdjustment: 1.01, OnRetry: func(err error) { f.Error(err) }}, publish.WriterOptions{})
		require.NoError(f, f.write(writer, groups...))
		f.requireGroups(groups)
		calls, sent := f.proxy.Counts().Calls, writer.Progress().Transactions
		require.Less(f, calls["/app/simulate"], sent)
		require.Less(f, calls["block"], calls["block_results"])
	})

	run(t, network, "a writer that is stopped and repeated", func(f fixture) {
		earlier := [][]publish.Entry{{f.entry("/0/0", "earlier")}, {f.entry("/1/1", "earlier"), f.entry("/1/1", "earlier")}}
		require.NoError(f, f.write(f.writer(direct, publish.WriterOptions{}), earlier...))

		groups := f.randomGroups(2)
		f.proxy.Set(fault{Name: faultproxy.Stall, Method: broadcast, Skip: 2})
		ctx, stop := context.WithCancel(f.Context())
		defer stop()
		first, err := f.dial(publish.Config{}).NewWriter(ctx, publish.WriterOptions{})
		require.NoError(f, err)
		done := make(chan error, 1)
		go func() { done <- f.write(first, groups...) }()
		f.waitFired(faultproxy.Stall)
		stop()
		require.ErrorIs(f, <-done, publish.ErrUnknownOutcome)

		// The stalled transaction arrives while the second run is under way.
		again := publish.WriterOptions{AfterHeight: first.Progress().Height}
		second := f.writer(direct, again)
		require.NoError(f, second.Write(f.Context(), groups[0]...))
		require.NoError(f, second.Flush(f.Context()))
		f.proxy.Clear()
		require.NoError(f, f.write(second, groups[1:]...))
		require.Positive(f, second.Progress().Skipped)
		f.requireGroups(append(earlier, groups...))

		third := f.writer(direct, again)
		require.NoError(f, f.write(third, groups...))
		require.Zero(f, third.Progress().Transactions)
	})

	run(t, network, "a group that is only partly there", func(f fixture) {
		require.NoError(f, f.write(f.writer(direct, publish.WriterOptions{}), []publish.Entry{f.entry("/a", "1")}))
		err := f.write(f.writer(direct, publish.WriterOptions{FirstSequence: 1}), []publish.Entry{f.entry("/a", "1"), f.entry("/b", "1")})
		require.ErrorIs(f, err, publish.ErrConflict)
		require.Empty(f, f.values(f.id+"/b"))
	})

	run(t, network, "a competitor on one stream of a group", func(f fixture) {
		writer := f.writer(publish.Config{}, publish.WriterOptions{})
		require.NoError(f, writer.Write(f.Context(), f.entry("/a", "1"), f.entry("/b", "1")))
		require.NoError(f, writer.Flush(f.Context()))
		require.NoError(f, f.write(f.writer(direct, publish.WriterOptions{}), []publish.Entry{f.entry("/b", "theirs")}))
		err := f.write(writer, []publish.Entry{f.entry("/a", "2")}, []publish.Entry{f.entry("/a", "3"), f.entry("/b", "3")}, []publish.Entry{f.entry("/a", "4")})
		require.ErrorIs(f, err, publish.ErrConflict)
		require.ErrorContains(f, err, "group 3")
		require.Equal(f, []string{"1", "2"}, f.values(f.id+"/a"))
	})

	run(t, network, "groups that are refused whole", func(f fixture) {
		writer, largest := f.writer(direct, publish.WriterOptions{}), strings.Repeat("x", types.MaxValueBytes)
		var wide, long []publish.Entry
		for _, name := range numbered(8, 1) {
			wide = append(wide, f.entry("/"+name, largest))
		}
		for range types.MaxCellValues + 1 {
			long = append(long, f.entry("/0", ""))
		}
		require.ErrorIs(f, writer.Write(f.Context(), wide...), publish.ErrGroupTooLarge)
		require.ErrorIs(f, writer.Write(f.Context(), long...), publish.ErrGroupTooLarge)
		require.ErrorIs(f, writer.Write(f.Context(), f.entry("/0", "a"), f.entry("/1", largest+"x")), types.ErrValueTooLarge)
		require.ErrorIs(f, writer.Write(f.Context(), f.entry("/0", "a"), f.entry("/a b", "")), types.ErrInvalidID)
		require.ErrorIs(f, writer.Write(f.Context()), types.ErrNoValues)

		last := f.entry("/0", "last")
		last.Kind = types.EndStateFinished
		err := f.write(writer, wide[:7], []publish.Entry{last}, []publish.Entry{f.entry("/7", "b"), f.entry("/0", "late")})
		require.ErrorIs(f, err, types.ErrStreamEnded)
		require.Len(f, f.values(f.id+"/0"), 2)
		require.Empty(f, f.values(f.id+"/7"))
	})

	run(t, network, "opening through a node that is behind", func(f fixture) {
		height, err := network.Height(f.Context())
		require.NoError(f, err)
		f.mustUpdate(f.open(direct), "1")
		require.NoError(f, network.WaitBlocks(f.Context(), 1))

		f.proxy.Set(fault{Name: faultproxy.Lag, Height: height, Method: "/app/version", Times: 3})
		require.EqualValues(f, 1, f.open(publish.Config{}).Sequence(), "one of the answers was fresh")

		f.proxy.Set(fault{Name: faultproxy.Lag, Height: height})
		unseen, seen := f.open(publish.Config{}), f.open(publish.Config{})
		require.Zero(f, seen.Sequence())
		f.proxy.Clear()
		_, err = f.update(seen, "1")
		require.ErrorIs(f, err, publish.ErrConflict, "the caller may have built on the old sequence")
		reached, err := f.update(unseen, "2")
		require.NoError(f, err)
		require.EqualValues(f, 2, reached)
		f.requireValues("1", "2")
	})

	run(t, network, "a competitor with the same values and no blocks", func(f fixture) {
		f.proxy.Set(fault{Name: faultproxy.Forbidden, Method: "block"})
		testCompetitor(publish.Config{})(f)
	})

	run(t, network, "an index that never has the transaction", func(f fixture) {
		f.proxy.Set(fault{Name: faultproxy.Forbidden, Method: "block"}, fault{Name: faultproxy.UnknownError, Method: "tx", Other: "tx (AB) not found"})
		_, err := f.update(f.open(publish.Config{}), "1")
		require.ErrorIs(f, err, publish.ErrUnknownOutcome)
		f.requireValues("1")
	})

	run(t, network, "an index that only the second node has", func(f fixture) {
		second := faultproxy.Start(f, network.RPC)
		noBlocks, lacking := fault{Name: faultproxy.Forbidden, Method: "block"}, fault{Name: faultproxy.UnknownError, Method: "tx", Other: "tx (AB) not found"}
		f.proxy.Set(noBlocks, lacking)
		second.Set(noBlocks)
		f.waitFor(func() bool { // the pool may begin with either
			f.mustUpdate(f.open(publish.Config{Nodes: []string{f.proxy.URL(), second.URL()}}), "1")
			return f.proxy.Fired(faultproxy.UnknownError) > 0
		})
	})

	run(t, network, "a node that is behind the one that opened the stream", testSimulationBehind)

	run(t, network, "the height to resume from", func(f fixture) {
		old, err := network.Height(f.Context())
		require.NoError(f, err)
		f.mustUpdate(f.open(direct), "same")
		f.proxy.Set(fault{Name: faultproxy.Lag, Height: old})
		var announced int64
		writer := f.writer(publish.Config{}, publish.WriterOptions{OnStart: func(height int64) { announced = height }})
		f.proxy.Clear()
		require.NoError(f, writer.Write(f.Context(), f.entry("", "same")))
		require.NoError(f, writer.Flush(f.Context()))
		require.Equal(f, f.heights(f.id)[0], announced)

		// A repeat from that height would take this value for the writer's own.
		require.NoError(f, f.write(f.writer(direct, publish.WriterOptions{}), []publish.Entry{f.entry("/late", "same")}))
		require.ErrorIs(f, f.write(writer, []publish.Entry{f.entry("/late", "same")}), publish.ErrConflict)
	})

	run(t, network, "a fork among the values of its parent", func(f fixture) {
		writer, fork := f.writer(direct, publish.WriterOptions{}), f.entry("/fork", "own")
		fork.Parent = f.id
		require.ErrorContains(f, writer.Write(f.Context(), f.entry("", "1"), fork), "cannot both")
		require.NoError(f, f.write(writer, []publish.Entry{f.entry("", "1")}, []publish.Entry{fork}, []publish.Entry{f.entry("", "2")}))
		require.EqualValues(f, 1, f.cells(f.id + "/fork")[0].Prior.Sequence)
		require.EqualValues(f, 2, writer.Sequence(fork.Name))
	})

	run(t, network, "a limit on size that passes", func(f fixture) {
		stream := f.open(publish.Config{})
		f.proxy.Set(fault{Name: faultproxy.CapRequest, Index: 6000, Times: 1})
		f.mustUpdate(stream, numbered(4, 1000)...)
		require.Greater(f, len(f.cells(f.id)), 1)
		for range 12 {
			f.mustUpdate(stream, "small")
		}
		f.mustUpdate(stream, numbered(4, 1000)...)
		cells := f.cells(f.id)
		require.Len(f, cells[len(cells)-1].Values, 4)
	})

	run(t, network, "nodes of two chains", func(f fixture) {
		other := simchain.New(f, simchain.Options{}).Node().URL()
		signer, err := publish.FromKeyring(network.Keyring, localnet.Key)
		require.NoError(f, err)
		// So that the other chain's node has answered by the time that this one does.
		f.proxy.Set(fault{Name: faultproxy.Delay, Millis: 300})
		_, err = publish.Dial(f.Context(), publish.Config{Nodes: []string{f.proxy.URL(), other}, Signer: signer, ChainID: network.ChainID()})
		require.ErrorContains(f, err, "correct the chain ID or the node")
	})
}

// Behind a balancer, only the nodes that are asked to open the stream have its last value.
func testSimulationBehind(f fixture) {
	node, err := url.Parse(f.proxy.URL())
	require.NoError(f, err)
	var refused atomic.Bool
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("/app/simulate")) && !refused.Swap(true) {
			fmt.Fprintf(w, `{"result":{"response":{"codespace":%q,"code":%d}}}`, types.ModuleName, types.ErrWrongSequence.ABCICode())
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		httputil.NewSingleHostReverseProxy(node).ServeHTTP(w, r)
	}))
	defer balancer.Close()

	writer := f.writer(publish.Config{Node: balancer.URL}, publish.WriterOptions{})
	old, err := f.network.Height(f.Context())
	require.NoError(f, err)
	f.mustUpdate(f.open(publish.Config{Node: f.network.RPC}), "1")
	f.proxy.Set(fault{Name: faultproxy.Lag, Height: old, Method: "/app/version", Times: 1})
	require.NoError(f, f.write(writer, []publish.Entry{f.entry("", "2")}))
	require.True(f, refused.Load())
	require.Positive(f, f.proxy.Fired(faultproxy.Lag))
	require.Equal(f, []string{"1", "2"}, f.values(f.id))
}
