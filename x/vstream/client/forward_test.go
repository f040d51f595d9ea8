package client_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// fill publishes a value of a kilobyte for each number, one to a block, and returns them.
func fill(chain *simchain.Chain, id string, first, last int) (values []string) {
	for _, value := range numbered(first, last) {
		values = append(values, value+strings.Repeat(" ", 1000))
		chain.Publish(id, values[len(values)-1])
	}
	return values
}

func TestTheFirstEntryNeedsNoBacklog(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	values := fill(chain, feed, 1, 700)
	chain.Advance(1)
	url := serverOf(t, chain)

	for name, upstream := range map[string]string{"server": url, "node": chain.Node().URL()} {
		t.Run(name, func(t *testing.T) {
			proxy := faultproxy.Start(t, upstream)
			config := configFor(chain, proxy.URL())
			if name == "server" {
				config = throughServers(chain, proxy.URL())
			}
			for _, budget := range []int{0, 100_000} {
				config.MemoryBudget = budget
				require.Equal(t, values, mustRead(t, dial(t, config).Since(deadline(t), start), 700))
			}
			require.Equal(t, values[349:], mustRead(t, dial(t, config).Since(deadline(t), client.Cursor{Stream: feed, Sequence: 349}), 351))

			// A later hole holds nothing back, and is reported when its turn comes.
			proxy.Set(fault{Name: faultproxy.ChangeValue, Answers: faultproxy.Unproved, From: 600, To: 600, Consistent: true})
			entries, err := take(dial(t, config).Since(deadline(t), start), 0)
			require.ErrorIs(t, err, client.ErrVerification)
			require.Greater(t, len(entries), 200)
			require.Equal(t, values[:len(entries)], texts(entries))
		})
	}
}

func TestForksOfAnyDepth(t *testing.T) {
	t.Parallel()
	const depth = 40
	chain := simchain.New(t, simchain.Options{})
	id, want := "test/f0", []string{"v1"}
	chain.Publish(id, "v1")
	for n := 1; n <= depth; n++ {
		// The parent goes on in the same block, so its cell is cut at the branch.
		chain.Block(func(ctx sdk.Context) {
			p, name := chain.Publisher("test"), fmt.Sprint("f", n)
			_, before := p.UpdateState(ctx, id[len("test/"):], fmt.Appendf(nil, "v%d", 2*n))
			_, forked := p.Fork(ctx, name, id, 0, fmt.Appendf(nil, "v%d", 2*n+1))
			_, after := p.UpdateState(ctx, id[len("test/"):], []byte("not inherited"))
			require.NoError(t, errors.Join(before, forked, after))
			id, want = "test/"+name, append(want, numbered(2*n, 2*n+1)...)
		})
	}
	chain.Advance(1)
	proxy := faultproxy.Start(t, serverOf(t, chain))
	config := throughServers(chain, proxy.URL())
	config.PollInterval = time.Hour // polls are not what is counted
	r := dial(t, config)
	require.Equal(t, want[:1], mustRead(t, r.Since(deadline(t), client.Cursor{Stream: id}), 1))
	require.Less(t, proxy.Counts().Requests, depth/2)
	for _, after := range []int{0, 7, 30} {
		require.Equal(t, want[after:], mustRead(t, r.Since(deadline(t), client.Cursor{Stream: id, Sequence: uint64(after)}), len(want)-after))
	}
	require.Empty(t, r.caught())
}

func TestWhatPrecedesTheLogIsWalked(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{Format1: true})
	values := fill(chain, feed, 1, 100)
	chain.StartLog()
	values = append(values, fill(chain, feed, 101, 200)...)
	chain.Advance(1)
	var walked uint64
	config := throughServers(chain, serverOf(t, chain))
	config.MemoryBudget = 512 << 10 // so that the first page ends before the log, and has no path
	r := dial(t, config)
	require.Equal(t, values, mustRead(t, r.Since(deadline(t), start, client.OnProgress(func(_, total uint64) { walked = max(walked, total) })), 200))
	require.EqualValues(t, 100, walked, "from the first entry with a path, not from the head")
}

func TestACursorOfAnotherHistoryIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 30, 1)
	r := dial(t, throughServers(chain, serverOf(t, chain)))
	entries, err := take(r.Since(deadline(t), client.Cursor{Stream: feed, Sequence: 3, Digest: types.Digest{1}}), 0)
	require.Empty(t, entries)
	require.ErrorIs(t, err, client.ErrBadCursor)
}
