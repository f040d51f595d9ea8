package relayer_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	clienttypes "github.com/cosmos/ibc-go/v10/modules/core/02-client/types"
	ibctm "github.com/cosmos/ibc-go/v10/modules/light-clients/07-tendermint"
	"github.com/stretchr/testify/require"

	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Of four nodes one is dead, one stops at the start, and one loses every transaction.
func testFailover(f fixture) {
	height, err := f.destination.Height(f.Context())
	require.NoError(f, err)
	faults := []faultproxy.Fault{{Name: faultproxy.DropConnection}, {Name: faultproxy.Lag, Height: height}, {Name: faultproxy.LoseTx}}
	var flags []string
	var proxies []*faultproxy.Proxy
	for _, fault := range faults {
		proxy := faultproxy.Start(f, f.destination.RPC)
		proxy.Set(fault, faultproxy.Fault{Name: faultproxy.LoseTx})
		proxies, flags = append(proxies, proxy), append(flags, "--to", proxy.URL())
	}
	last := faultproxy.Start(f, f.destination.RPC)
	copied := f.mirror(f.clientOf(f.command(f.key, append(flags, "--to", last.URL())...)), "s")
	f.publish(f.update("s", []byte("a")))
	f.waitCursor(copied, 1)

	// Now the only good one dies, and another recovers.
	last.Set(faultproxy.Fault{Name: faultproxy.DropConnection})
	proxies[1].Clear()
	f.publish(f.finish("s", []byte("b")))
	f.requireMirrored("s", copied, 2)
	require.Positive(f, proxies[0].Fired(faultproxy.DropConnection))
	require.Positive(f, proxies[1].Fired(faultproxy.Lag))
}

// A proxy answers large requests with 413. The large cell passes as a transaction, but not as a simulation.
func testSmallBodies(f fixture) {
	proxy := faultproxy.Start(f, f.destination.RPC)
	proxy.Set(faultproxy.Fault{Name: faultproxy.CapRequest, Index: 20_000})
	r := f.dial(relayer.Config{Nodes: []string{proxy.URL()}})
	f.publish(f.update("s", slices.Repeat([][]byte{bytes.Repeat([]byte("x"), 1000)}, 23)...))
	f.publish(f.finish("s", nil), f.finish("huge", make([]byte, 30_000)), f.finish("large", make([]byte, 9500)))
	impossible, copied, large := f.mirror(r.ClientID(), "huge"), f.mirror(r.ClientID(), "s"), f.mirror(r.ClientID(), "large")
	r.start()
	f.requireMirrored("s", copied, 24)
	f.requireMirrored("large", large, 1)
	require.Positive(f, proxy.Fired(faultproxy.CapRequest))
	require.Zero(f, f.show(impossible).Query.Cursor.Sequence)
}

// After a spell of 413s, the relayer goes back to many values, and many queries, in one transaction.
func testPassingLimit(f fixture) {
	proxy := faultproxy.Start(f, f.destination.RPC)
	proxy.Set(faultproxy.Fault{Name: faultproxy.CapRequest, Index: 20_000})
	r := f.dial(relayer.Config{Nodes: []string{proxy.URL()}})
	values := func(count int) [][]byte { return slices.Repeat([][]byte{bytes.Repeat([]byte("x"), 1000)}, count) }
	makeBacklog := func() {
		f.publish(f.update("long", values(23)...))
		f.publish(f.update("long", values(1)...))
	}
	waitIdle := func(sequence uint64, queries ...uint64) {
		for _, query := range queries {
			f.waitCursor(query, sequence)
		}
		f.until(func() bool { return r.metric("backlog") == 0 })
	}
	makeBacklog()
	long, a, b := f.mirror(r.ClientID(), "long"), f.mirror(r.ClientID(), "a"), f.mirror(r.ClientID(), "b")
	r.start()
	waitIdle(24, long)
	f.publish(f.update("a", values(8)...), f.update("b", values(8)...))
	waitIdle(8, a, b)
	require.Positive(f, proxy.Fired(faultproxy.CapRequest))

	proxy.Clear()
	for round, took := uint64(1), uint64(0); took != 1; round++ {
		require.Less(f, round, uint64(20), "a block of two streams still takes %d transactions", took)
		before := f.transactions()
		f.publish(f.update("a", values(5)...), f.update("b", values(5)...))
		waitIdle(8+5*round, a, b)
		took = f.transactions() - before
	}

	before := f.transactions()
	proxy.Set(faultproxy.Fault{Name: faultproxy.Stall})
	makeBacklog()
	proxy.Clear()
	waitIdle(48, long)
	require.LessOrEqual(f, f.transactions()-before, uint64(2), "at most one for each block")
}

func testPeriods(f fixture) {
	const unbonding = 48 * time.Hour
	f.source = localnet.New(f, localnet.Config{ChainID: "hasty", EditState: func(encoding app.Encoding, state app.GenesisState) error {
		var staking stakingtypes.GenesisState
		encoding.Codec.MustUnmarshalJSON(state[stakingtypes.ModuleName], &staking)
		staking.Params.UnbondingTime = unbonding
		state[stakingtypes.ModuleName] = encoding.Codec.MustMarshalJSON(&staking)
		return nil
	}})
	_, err := relayer.Dial(f.Context(), f.config(relayer.Config{TrustingPeriod: 2 * unbonding}))
	require.ErrorContains(f, err, "below the unbonding period of 48h")

	dial := func(config relayer.Config) (state ibctm.ClientState, log string) {
		var written strings.Builder
		config.Source, config.Logger = f.reader(f.source), slog.New(slog.NewTextHandler(&written, nil))
		res, err := clienttypes.NewQueryClient(f.node()).ClientState(f.Context(), &clienttypes.QueryClientStateRequest{ClientId: f.dial(config).ClientID()})
		require.NoError(f, err)
		require.NoError(f, state.Unmarshal(res.ClientState.Value))
		return state, written.String()
	}
	state, log := dial(relayer.Config{})
	require.Equal(f, []time.Duration{unbonding, 32 * time.Hour}, []time.Duration{state.UnbondingPeriod, state.TrustingPeriod})
	require.NotContains(f, log, "WARN")

	f.key = rival
	dial(relayer.Config{UnbondingPeriod: 21 * 24 * time.Hour})
	_, log = dial(relayer.Config{})
	require.Contains(f, log, "the client trusts for too long")
}

// No single node can say that a chain has no x/staking.
func testDeniedStaking(f fixture) {
	honest, err := url.Parse(f.source.RPC)
	require.NoError(f, err)
	var asked atomic.Bool
	answeringFrom := func(store string) string {
		liar := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			if r.SetURL(honest); r.Out.Body != nil {
				body, _ := io.ReadAll(r.Out.Body)
				asked.CompareAndSwap(false, bytes.Contains(body, []byte("/store/staking/")))
				r.Out.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("/store/staking/"), []byte("/store/"+store+"/"))))
			}
		}})
		f.Cleanup(liar.Close)
		return liar.URL
	}
	ask := func(nodes ...string) error {
		reader, err := client.Dial(f.Context(), client.Config{Nodes: nodes, Trust: trustRoot(f.source), Timeout: localnet.Patience})
		require.NoError(f, err)
		defer reader.Close()
		_, err = reader.UnbondingTime(f.Context())
		return err
	}
	denier := answeringFrom("nothing")
	f.until(func() bool { // the pool may begin with either
		require.NoError(f, ask(denier, f.source.RPC))
		return asked.Load()
	})
	require.ErrorIs(f, ask(denier), errors.ErrUnsupported)
	require.ErrorIs(f, ask(answeringFrom("vstream")), client.ErrVerification)
}

// A query for a later height is owed nothing, however long its stream is.
func testWaiting(f fixture) {
	r := f.dial(relayer.Config{})
	f.publish(f.update("s", numbered("a", 5)...))
	request := types.Request{ClientID: r.ClientID(), Stream: f.id("s"), Mode: types.ModeOnce, IdleTimeoutSeconds: 3600}
	served := f.register(request)
	request.AfterHeight = types.Height{Revision: 3, Block: 1 << 40}
	f.register(request)
	r.start()
	f.waitCursor(served, 5)
	f.until(func() bool { return r.metric("queries") == 1 })
	polled := r.metric("last_poll_timestamp_seconds")
	f.until(func() bool { return r.metric("last_poll_timestamp_seconds") > polled })
	require.Zero(f, r.metric("backlog"))
}
