package onchain_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
)

// testProviders publishes through what providers put in front of a node.
func testProviders(t *testing.T, network *localnet.Network) {
	t.Helper()
	for _, cache := range []faultproxy.Name{faultproxy.CacheInfo, faultproxy.CacheReplies} {
		run(t, network, "provider with "+string(cache), func(f fixture) {
			f.proxy.Set(fault{Name: cache})
			publisher := f.dial(publish.Config{})
			_, err := publisher.Open(f.Context(), f.name) // which fills the cache
			require.NoError(f, err)
			f.mustUpdate(f.open(publish.Config{Node: network.RPC}), "1")

			stream, err := publisher.Open(f.Context(), f.name)
			require.NoError(f, err)
			require.EqualValues(f, 1, stream.Sequence(), "an old sequence would end in a conflict")
			f.mustUpdate(stream, "2")
			f.requireValues("1", "2")
		})
	}

	for name, refusal := range map[string]fault{
		"forbids results":           {Name: faultproxy.Forbidden, Method: "block_results"},
		"blocks methods":            {Name: faultproxy.BlockMethod, Method: "block_results,consensus_params"},
		"refuses in its own words":  {Name: faultproxy.UnknownError, Method: "block_results"},
		"finds the results too big": {Name: faultproxy.CapReply, Method: "block_results", Index: 100},
	} {
		run(t, network, "provider that "+name, func(f fixture) {
			f.proxy.Set(refusal)
			f.mustUpdate(f.open(publish.Config{}), "1", "2")
			require.Positive(f, f.proxy.Fired(refusal.Name))
			f.requireValues("1", "2")
		})
	}

	run(t, network, "provider that takes no transactions", func(f fixture) {
		f.proxy.Set(fault{Name: faultproxy.Forbidden, Method: broadcast})
		_, err := f.update(f.open(publish.Config{}), "1")
		require.ErrorContains(f, err, "takes no transactions")
		require.NotErrorIs(f, err, publish.ErrUnknownOutcome)
	})

	run(t, network, "provider that limits requests", func(f fixture) {
		f.proxy.Set(fault{Name: faultproxy.CapRequest, Index: 8000})
		f.mustUpdate(f.open(publish.Config{}), numbered(4, 2000)...)
		require.Positive(f, f.proxy.Fired(faultproxy.CapRequest))
		f.requireValues(numbered(4, 2000)...)
	})

	const patience = 3 * time.Second
	run(t, network, "provider that is busy beyond the time-out", func(f fixture) {
		stream := f.open(publish.Config{Timeout: patience})
		f.proxy.Set(fault{Name: faultproxy.TooManyRequests, Method: "block", ForMillis: int(patience.Milliseconds()) + 1000})
		f.mustUpdate(stream, "sent")
		require.Positive(f, f.proxy.Fired(faultproxy.TooManyRequests))

		f.proxy.Set(fault{Name: faultproxy.PaymentRequired})
		_, err := f.update(stream, "never sent")
		require.ErrorContains(f, err, "the provider is busy")
		require.NotErrorIs(f, err, publish.ErrUnknownOutcome)
		f.requireValues("sent")
	})
}
