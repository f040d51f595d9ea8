package client_test

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

const (
	// feed is the stream of most tests. Its nth value is "vn".
	feed = "test/feed"
	// patience bounds waits that should end at once, allowing for an overloaded machine.
	patience = 2 * time.Minute
)

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// feedChain returns a chain whose feed has perBlock values in each of blocks 1 to
// blocks, and one more block that proves them.
func feedChain(t *testing.T, blocks, perBlock int) *simchain.Chain {
	chain := simchain.New(t, simchain.Options{})
	for block := range blocks {
		values := numbered(block*perBlock+1, (block+1)*perBlock)
		chain.Publish(feed, values[0], values[1:]...)
	}
	chain.Advance(2)
	return chain
}

// finish ends the feed with the nth value, and proves that.
func finish(t *testing.T, chain *simchain.Chain, n int) {
	chain.Block(func(ctx sdk.Context) {
		_, err := chain.Publisher("test").Finish(ctx, "feed", fmt.Appendf(nil, "v%d", n))
		require.NoError(t, err)
	})
	chain.Advance(1)
}

// numbered returns the feed's values from first to last, in either direction.
func numbered(first, last int) []string {
	step := 1
	if last < first {
		step = -1
	}
	var values []string
	for n := first; n != last+step; n += step {
		values = append(values, fmt.Sprintf("v%d", n))
	}
	return values
}

func configFor(chain *simchain.Chain, nodes ...string) client.Config {
	height, hash := chain.TrustRoot(0)
	return client.Config{
		Nodes:          nodes,
		Trust:          client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash},
		Timeout:        patience,
		RequestTimeout: patience,
		PollInterval:   50 * time.Millisecond,
		Logger:         slog.New(slog.DiscardHandler),
	}
}

// reader is a client that remembers whom it caught lying.
type reader struct {
	*client.Client
	mu    sync.Mutex
	liars []*client.VerificationError
}

func dial(t *testing.T, config client.Config) *reader {
	t.Helper()
	r := new(reader)
	config.OnLiar = func(lie *client.VerificationError) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.liars = append(r.liars, lie)
	}
	var err error
	r.Client, err = client.Dial(deadline(t), config)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func (r *reader) caught() []*client.VerificationError {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]*client.VerificationError(nil), r.liars...)
}

// take returns up to limit entries, or all if that is 0, and the error that ended them.
func take(entries iter.Seq2[client.Entry, error], limit int) (taken []client.Entry, err error) {
	for entry, err := range entries {
		if err != nil {
			return taken, err
		}
		if taken = append(taken, entry); len(taken) == limit {
			break
		}
	}
	return taken, nil
}

func texts(entries []client.Entry) (values []string) {
	for _, entry := range entries {
		values = append(values, string(entry.Value))
	}
	return values
}

// mustRead returns the values that take does, and demands that there is no error.
func mustRead(t *testing.T, entries iter.Seq2[client.Entry, error], limit int) []string {
	t.Helper()
	taken, err := take(entries, limit)
	require.NoError(t, err)
	return texts(taken)
}

// stepper returns a function that waits for the next entry and gives its value.
func stepper(t *testing.T, entries iter.Seq2[client.Entry, error]) func() string {
	next, stop := iter.Pull2(entries)
	t.Cleanup(stop)
	return func() string {
		t.Helper()
		entry, err, ok := next()
		require.True(t, ok, "the iterator ended")
		require.NoError(t, err)
		return string(entry.Value)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 5*time.Millisecond)
}

var start = client.Cursor{Stream: feed}
