package client_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// model is a chain's streams as plain lists.
type model struct {
	chain   *simchain.Chain
	random  *rand.Rand
	ids     []string
	entries map[string][]client.Entry
	created map[string]int64
}

func (m *model) ended(id string) bool {
	entries := m.entries[id]
	return len(entries) > 0 && entries[len(entries)-1].Terminal()
}

func (m *model) append(ctx sdk.Context, id string, kind client.Kind, values ...[]byte) {
	if m.created[id] == 0 {
		m.created[id] = ctx.BlockHeight()
	}
	for _, value := range values {
		var prior client.Entry
		if entries := m.entries[id]; len(entries) > 0 {
			prior = entries[len(entries)-1]
		}
		sequence := prior.Sequence + 1
		m.entries[id] = append(m.entries[id], client.Entry{
			ChainID: m.chain.ID(), Stream: id, Sequence: sequence, Height: ctx.BlockHeight(), Time: ctx.BlockTime(), Kind: kind, Value: value,
			Digest: prior.Digest.Next(sequence, ctx.BlockHeight(), ctx.BlockTime().UnixNano(), types.EndState(kind), sha256.Sum256(value)),
		})
	}
}

// operate applies a random operation to the chain and, if it must succeed, to the model.
func (m *model) operate(t *testing.T, ctx sdk.Context) {
	publisher := m.chain.Publisher("test")
	id := m.ids[m.random.IntN(len(m.ids))]
	name := id[len("test/"):]
	values := make([][]byte, 1+m.random.IntN(3))
	for i := range values {
		values[i] = make([]byte, m.random.IntN(5))
		for j := range values[i] {
			values[i][j] = byte(m.random.Uint32())
		}
	}

	var err error
	kind, allowed := client.KindUpdate, !m.ended(id)
	switch roll := m.random.IntN(100); {
	case roll < 2:
		kind, values = client.KindFinish, values[:1]
		_, err = publisher.Finish(ctx, name, values[0])
	case roll < 4:
		kind, values = client.KindFail, values[:1]
		_, err = publisher.Fail(ctx, name, values[0])
	case roll < 10:
		dropped, _ := ctx.CacheContext()
		_, _ = publisher.UpdateState(dropped, name, values[0])
		return
	case m.entries[id] == nil && id != m.ids[0]:
		parent := m.ids[m.random.IntN(len(m.ids))]
		inherited := m.entries[parent]
		if m.ended(parent) {
			inherited = inherited[:len(inherited)-1]
		}
		at := 0
		if n := len(inherited); n > 1 && m.random.IntN(2) == 0 && inherited[n-1].Height >= m.created[parent] && m.mayBranchBefore(parent, n) {
			at, inherited = n-1, inherited[:n-1]
		}
		_, err = publisher.Fork(ctx, name, parent, uint64(at), values[0], values[1:]...)
		if allowed = len(inherited) > 0; allowed {
			for _, entry := range inherited {
				entry.Stream = id
				m.entries[id] = append(m.entries[id], entry)
			}
		}
	default:
		_, err = publisher.UpdateState(ctx, name, values[0], values[1:]...)
	}
	require.Equal(t, allowed, err == nil, "%s: %v", id, err)
	if allowed {
		m.append(ctx, id, kind, values...)
	}
}

// mayBranchBefore reports whether the nth entry is surely in the parent's current cell.
func (m *model) mayBranchBefore(parent string, n int) bool {
	return !m.ended(parent) && len(m.entries[parent]) == n
}

func (m *model) check(t *testing.T, r *reader, id string) {
	ctx, want := deadline(t), m.entries[id]
	latest, err := r.Latest(ctx, id)
	if len(want) == 0 {
		require.ErrorIs(t, err, client.ErrNotFound)
		_, err = take(r.History(ctx, id), 0)
		require.ErrorIs(t, err, client.ErrNotFound)
		return
	}
	require.NoError(t, err)
	require.Equal(t, want[len(want)-1], latest)

	expect := func(want []client.Entry, entries func(func(client.Entry, error) bool), limit int) {
		t.Helper()
		if m.ended(id) {
			limit = 0 // the iterator must end by itself
		}
		got, err := take(entries, limit)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	reversed := func(entries []client.Entry) []client.Entry {
		entries = slices.Clone(entries)
		slices.Reverse(entries)
		return entries
	}
	expect(want[len(want)-1:], r.Updates(ctx, id), 1)
	expect(want, r.Since(ctx, client.Cursor{Stream: id}), len(want))
	expect(reversed(want), r.History(ctx, id), 0)

	n := 1 + m.random.IntN(len(want))
	if n < len(want) {
		expect(want[n:], r.Since(ctx, want[n-1].Cursor()), len(want)-n)
	}
	expect(reversed(want[:n]), r.History(ctx, id, client.FromSequence(uint64(n))), 0)
	height := m.created[id] + m.random.Int64N(m.chain.Height()-m.created[id])
	asOf := slices.DeleteFunc(slices.Clone(want), func(e client.Entry) bool { return e.Height > height })
	expect(reversed(asOf), r.History(ctx, id, client.FromHeight(height)), 0)
}

func TestAllReadModesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{
				chain: simchain.New(t, simchain.Options{}), random: rand.New(rand.NewPCG(seed, 0)),
				entries: map[string][]client.Entry{}, created: map[string]int64{},
			}
			some := func(most int) func(sdk.Context) {
				return func(ctx sdk.Context) {
					for range m.random.IntN(most + 1) {
						m.operate(t, ctx)
					}
				}
			}
			node := m.chain.Node()
			for range 3 {
				for block := range 30 {
					if block%10 == 0 {
						m.ids = append(m.ids, fmt.Sprint("test/s", len(m.ids)))
					}
					m.chain.Commit(simchain.Block{Begin: some(4), Late: some(1)})
					m.chain.Advance(m.random.IntN(3) / 2 * m.random.IntN(6))
				}
				m.chain.Advance(1)

				config := configFor(m.chain, node.URL())
				if seed%2 == 1 { // old heights cannot be proved, and a backlog does not fit
					config.Trust.Height, config.Trust.Hash = m.chain.TrustRoot(m.chain.Height())
					config.MemoryBudget = 2000
				}
				r := dial(t, config)
				for _, id := range m.ids {
					m.check(t, r, id)
				}
				require.Empty(t, r.caught())
			}
		})
	}
}
