package client_test

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cosmos/gogoproto/jsonpb"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

var dex = []filter.Filter{{Prefixes: []string{"dex/"}}}

// publishing returns a hook that publishes each ID=VALUE.
func publishing(t *testing.T, chain *simchain.Chain, publications ...string) func(sdk.Context) {
	return func(ctx sdk.Context) {
		for _, p := range publications {
			id, value, _ := strings.Cut(p, "=")
			namespace, name, _ := strings.Cut(id, "/")
			_, err := chain.Publisher(namespace).UpdateState(ctx, name, []byte(value))
			require.NoError(t, err)
		}
	}
}

// dexChain publishes v1 to v9 under dex/, in the order of delivery, in blocks 2, 4 and 5.
func dexChain(t *testing.T) *simchain.Chain {
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(1)
	chain.Block(publishing(t, chain, "dex/a=v1", "other/x=0"))
	chain.Publish("other/x", "0")
	chain.Commit(simchain.Block{
		Begin: publishing(t, chain, "dex/b=v4", "dex/a=v2", "dex/a=v3", "dex/b=v5", "other/x=0"),
		Late:  publishing(t, chain, "dex/a=v6", "other/x=0", "dex/a=v7"),
	})
	chain.Block(publishing(t, chain, "dex/a=v8", "dex/c=v9"))
	chain.Advance(2)
	return chain
}

// serverOf starts a stream server, and returns its URL once it has all that is provable.
func serverOf(t *testing.T, chain *simchain.Chain) string {
	address, _ := startServer(t, chain, server.DefaultConfig(t.TempDir()))
	return address
}

func startServer(t *testing.T, chain *simchain.Chain, config server.Config) (string, *server.Server) {
	config.Reader = configFor(chain, chain.Node().URL())
	config.HTTPAddress, config.GRPCAddress, config.Logger = "127.0.0.1:0", "127.0.0.1:0", config.Reader.Logger
	s, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	provable := chain.Height() - 1 // read once: a slow server never draws level with a running chain
	eventually(t, func() bool {
		res, err := http.Get(s.URL() + "/v1/status")
		require.NoError(t, err)
		defer res.Body.Close()
		var status serverv1.StatusResponse
		return jsonpb.Unmarshal(res.Body, &status) == nil && status.ArchiveHeight >= provable && status.MissingEntries == 0
	})
	return s.URL(), s
}

// withoutBlocks returns the address of a server that has no whole blocks to give.
func withoutBlocks(t *testing.T, server string) string {
	return front(t, server, func(w http.ResponseWriter, r *http.Request, _ []byte, next func(http.ResponseWriter)) {
		if r.URL.Path == "/v1/blocks" {
			http.Error(w, `{"code":5}`, http.StatusNotFound)
			return
		}
		next(w)
	})
}

func throughServers(chain *simchain.Chain, servers ...string) client.Config {
	config := configFor(chain)
	config.Servers = servers
	return config
}

func entriesOf(matches iter.Seq2[client.Match, error]) iter.Seq2[client.Entry, error] {
	return func(yield func(client.Entry, error) bool) {
		for match, err := range matches {
			if !yield(match.Entry, err) {
				return
			}
		}
	}
}

func (r *reader) subscribe(t *testing.T, options ...client.SubscribeOption) iter.Seq2[client.Entry, error] {
	return entriesOf(r.Subscribe(deadline(t), dex, options...))
}

func TestSubscribe(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	server := serverOf(t, chain)
	r := dial(t, throughServers(chain, server))

	t.Run("from each height", func(t *testing.T) {
		for height, first := range map[int64]int{1: 1, 2: 1, 3: 2, 4: 2, 5: 8} {
			require.Equal(t, numbered(first, 9), mustRead(t, r.subscribe(t, client.StartAt(height)), 10-first), height)
		}
	})

	t.Run("entries are those of Since", func(t *testing.T) {
		direct, err := take(r.Since(deadline(t), client.Cursor{Stream: "dex/a"}), 6)
		require.NoError(t, err)
		matched, err := take(entriesOf(r.Subscribe(deadline(t), []filter.Filter{{Streams: []string{"dex/a"}}}, client.StartAt(1))), 6)
		require.NoError(t, err)
		require.Equal(t, direct, matched)
	})

	t.Run("one match a run, through a stored cursor", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "cursor")
		for _, want := range numbered(1, 9) {
			store, err := client.OpenCursorFile(path)
			require.NoError(t, err)
			cursor, err := store.Load(t.Context(), types.JournalID)
			require.NoError(t, err)
			for match, err := range r.Subscribe(deadline(t), dex, client.Resume(cursor)) {
				require.NoError(t, err)
				require.Equal(t, want, string(match.Value))
				require.NoError(t, store.Save(t.Context(), match.Cursor()))
				break
			}
		}
	})

	t.Run("checkpoints follow their matches, and resume", func(t *testing.T) {
		var log []string
		cursors, done := map[int64]client.Cursor{}, errors.New("done")
		for entry, err := range r.subscribe(t, client.StartAt(2), client.OnCheckpoint(func(height int64, cursor client.Cursor) error {
			if log, cursors[height] = append(log, fmt.Sprint("@", height)), cursor; height == 6 {
				return done
			}
			return nil
		})) {
			if err != nil {
				require.ErrorIs(t, err, done)
				break
			}
			log = append(log, string(entry.Value))
		}
		require.Equal(t, "@1 v1 @2 @3 v2 v3 v4 v5 v6 v7 @4 v8 v9 @6", strings.Join(log, " "))
		for height, want := range map[int64]string{1: "v1", 2: "v2", 4: "v8"} {
			require.Equal(t, []string{want}, mustRead(t, r.subscribe(t, client.Resume(cursors[height]), client.StartAt(5)), 1))
		}

		_, err := take(entriesOf(r.Subscribe(deadline(t), []filter.Filter{{Prefixes: []string{""}}}, client.Resume(cursors[4]))), 1)
		require.ErrorIs(t, err, client.ErrBadCursor)
		reset := cursors[4]
		reset.Digest[0]++
		for _, cursor := range []client.Cursor{reset, {Stream: "dex/a"}} {
			_, err = take(r.subscribe(t, client.Resume(cursor)), 1)
			require.ErrorIs(t, err, client.ErrBadCursor)
		}
	})

	t.Run("bad requests", func(t *testing.T) {
		for _, entries := range []iter.Seq2[client.Entry, error]{
			entriesOf(r.Subscribe(deadline(t), nil)),
			r.subscribe(t, client.StartAt(0)),
			dial(t, configFor(chain, chain.Node().URL())).subscribe(t),
		} {
			_, err := take(entries, 1)
			require.ErrorIs(t, err, client.ErrBadRequest)
		}
	})

	t.Run("live, with kinds and clauses", func(t *testing.T) {
		filters := []filter.Filter{
			{Prefixes: []string{"dex/"}, Where: []filter.Clause{{Field: "p", Op: ">=", Value: []byte("10")}}},
			{Prefixes: []string{""}, Kinds: []string{"finish"}},
		}
		chain.Publish("dex/a", `{"p":99}`) // committed before the start, though not yet provable
		eventually(t, func() bool {
			snapshot, err := r.Provable(deadline(t), types.JournalID)
			return err == nil && snapshot.Header.Height == chain.Height()
		})
		begin, started := chain.Height(), false
		var got []string
		for match, err := range r.Subscribe(deadline(t), filters, client.OnCheckpoint(func(height int64, _ client.Cursor) error {
			if !started {
				require.Equal(t, begin, height)
				started = true
				chain.Publish("dex/a", `{"p":9}`, "text", `{"p":"1e1"}`)
				chain.Block(func(ctx sdk.Context) {
					_, err := chain.Publisher("dex").Fork(ctx, "fork", "dex/a", 0, []byte(`{"p":11}`))
					require.NoError(t, err)
					_, err = chain.Publisher("dex").Finish(ctx, "new", []byte(`{"p":12}`))
					require.NoError(t, err)
				})
				chain.Advance(1)
			}
			return nil
		})) {
			require.NoError(t, err)
			if got = append(got, fmt.Sprintf("%s#%d %v", match.Stream, match.Sequence, match.Filters)); len(got) == 3 {
				break
			}
		}
		require.Equal(t, []string{"dex/a#10 [0]", "dex/fork#11 [0]", "dex/new#1 [0 1]"}, got)
	})
	require.Empty(t, r.caught())
}

func TestSubscribeToALiar(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	server := serverOf(t, chain)
	for _, lie := range []fault{
		{Name: faultproxy.ChangeEntry},
		{Name: faultproxy.ChangeKind},
		{Name: faultproxy.InventEntry},
		{Name: faultproxy.RepeatEntry},
		{Name: faultproxy.ReorderEntries},
		{Name: faultproxy.OmitEntry},
		{Name: faultproxy.OmitEntry, Stream: "dex/b"},
		{Name: faultproxy.OmitStream},
		{Name: faultproxy.OmitStream, Stream: "dex/c"}, // the last that there is
		{Name: faultproxy.RepeatStream},
		{Name: faultproxy.OmitLeaf},
		{Name: faultproxy.OmitLeaf, Stream: "dex/c"},
		{Name: faultproxy.ReorderLeaves},
		{Name: faultproxy.OmitBlock},
		{Name: faultproxy.OmitBlock, Skip: 1, Times: 1}, // one flush of several
		{Name: faultproxy.OmitBlock, From: 5},
		{Name: faultproxy.RepeatBlock},
		{Name: faultproxy.EarlyCheckpoint},
	} {
		t.Run(string(lie.Name), func(t *testing.T) {
			t.Parallel()
			lie.From = max(lie.From, 4)
			liar := faultproxy.Start(t, server)
			liar.Set(lie)
			taken, err := take(dial(t, throughServers(chain, liar.URL())).subscribe(t, client.StartAt(1)), 9)
			require.ErrorIs(t, err, client.ErrVerification)
			require.Equal(t, numbered(1, len(taken)), texts(taken))

			// The honest server is reached only once the liar has been tried.
			honest := faultproxy.Start(t, server)
			honest.Set(fault{Name: faultproxy.DropConnection})
			liar.Set(lie)
			config := throughServers(chain, liar.URL(), honest.URL())
			config.Nodes = []string{chain.Node().URL()}
			r := dial(t, config)
			go func() {
				for len(r.caught()) == 0 && t.Context().Err() == nil {
					time.Sleep(5 * time.Millisecond)
				}
				honest.Clear()
			}()
			require.Equal(t, numbered(1, 9), mustRead(t, r.subscribe(t, client.StartAt(1)), 9))
			require.Len(t, r.caught(), 1)
			require.Contains(t, r.caught()[0].Source, strings.TrimPrefix(liar.URL(), "http://"))
		})
	}
}

func TestSubscribeOutlastsFaults(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	server := serverOf(t, chain)
	for _, f := range []fault{
		{Name: faultproxy.MissingCheckpoints},
		{Name: faultproxy.EndlessEvent},
		{Name: faultproxy.EndlessEvent, Millis: 20},
		{Name: faultproxy.CutEvent, Stream: "dex/b"},
		{Name: faultproxy.ClaimGap},
	} {
		t.Run(string(f.Name), func(t *testing.T) {
			t.Parallel()
			f.From, f.Times = 4, 1
			proxy := faultproxy.Start(t, server)
			proxy.Set(f)
			config := throughServers(chain, proxy.URL())
			config.Timeout = 2 * time.Second
			r := dial(t, config)
			require.Equal(t, numbered(1, 9), mustRead(t, r.subscribe(t, client.StartAt(1)), 9))
			require.Equal(t, 1, proxy.Fired(f.Name))
			require.Empty(t, r.caught())
		})
	}

	t.Run("gap", func(t *testing.T) {
		t.Parallel()
		claim := fault{Name: faultproxy.ClaimGap, From: 2, To: 2}
		claiming := faultproxy.Start(t, server)
		claiming.Set(claim)
		require.Equal(t, numbered(1, 9), mustRead(t, dial(t, throughServers(chain, claiming.URL())).subscribe(t, client.StartAt(1)), 9),
			"behind a balancer, one machine's word is not the last")

		lacking := faultproxy.Start(t, withoutBlocks(t, server))
		lacking.Set(claim)
		r := dial(t, throughServers(chain, lacking.URL()))
		taken, err := take(r.subscribe(t, client.StartAt(1)), 1)
		require.ErrorIs(t, err, client.ErrGap)
		require.Empty(t, taken)

		var gaps [][2]uint64
		skip := client.OnGap(func(gap *client.GapError) { gaps = append(gaps, [2]uint64{gap.First, gap.Last}) })
		require.Equal(t, numbered(2, 9), mustRead(t, r.subscribe(t, client.StartAt(1), skip), 8))
		require.Equal(t, [][2]uint64{{1, 1}}, gaps)
		require.Equal(t, numbered(1, 9), mustRead(t, dial(t, throughServers(chain, lacking.URL(), server)).subscribe(t, client.StartAt(1)), 9))
	})
}

// A backlog far longer than the memory budget takes a few proofs, while connections break at random.
func TestSubscribeToALongBacklog(t *testing.T) {
	t.Parallel()
	chain, random := simchain.New(t, simchain.Options{}), rand.New(rand.NewPCG(1, 2))
	var want []string
	some := func(block, n int) (publications []string) {
		for range n {
			publications = append(publications, fmt.Sprintf("%s/%d=", []string{"dex", "other"}[random.IntN(2)], random.IntN(4)))
		}
		slices.Sort(publications)
		for i := range publications {
			if publications[i] += fmt.Sprint(block, ".", len(want)); strings.HasPrefix(publications[i], "dex/") {
				want = append(want, publications[i][len("dex/0="):])
			}
		}
		return publications
	}
	for block := range 200 {
		early, late := some(block, random.IntN(6)), some(block, random.IntN(3))
		chain.Commit(simchain.Block{Begin: publishing(t, chain, early...), Late: publishing(t, chain, late...)})
	}
	chain.Advance(2)

	node, server := faultproxy.Start(t, chain.Node().URL()), faultproxy.Start(t, serverOf(t, chain))
	server.Set(fault{Name: faultproxy.CutEvent, Skip: 50, Times: 1})
	config := throughServers(chain, server.URL())
	config.Nodes, config.MemoryBudget = []string{node.URL()}, 4<<10
	next := stepper(t, dial(t, config).subscribe(t, client.StartAt(1)))
	for i, value := range want {
		if i%100 == 99 {
			server.Set(fault{Name: faultproxy.CutEvent, Times: 1})
		}
		require.Equal(t, value, next())
	}
	require.Positive(t, server.Fired(faultproxy.CutEvent))
	require.Less(t, node.Counts().Calls["commit"], 10)
}
