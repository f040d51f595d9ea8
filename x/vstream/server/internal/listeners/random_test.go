package listeners_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

var histories = flag.Uint64("histories", 8, "random histories for each database")

// testRandomHistories leaves blocks out, brings them back whole or cell by cell in any
// order, prunes, and changes subscribers. Each stream must arrive in order and once, and
// whole but for what a notice names.
func testRandomHistories(t *testing.T, newDB func(testing.TB) string) {
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r := &randomRun{server: newServer(t, newDB(t)), random: rand.New(rand.NewPCG(seed, 1)), last: map[string]uint64{}, got: map[string]bool{}}
			r.run([]listener.GapPolicy{listener.BlockStream, listener.BlockStream, listener.Report}[seed%3])
		})
	}
}

type randomRun struct {
	*server
	random  *rand.Rand
	peer    *peer
	missing []*archive.Block

	last    map[string]uint64 // by stream
	got     map[string]bool   // by value
	notices []listener.Gap
}

func (r *randomRun) run(policy listener.GapPolicy) {
	from := 1 + r.random.Int64N(2)*r.random.Int64N(12)
	r.create(from, listener.Options{BatchSize: 1 + r.random.IntN(6), OnGap: policy, Window: 1 + r.random.IntN(3), Partitions: 1 + r.random.IntN(3)})
	r.peer = r.subscribe()
	var want []client.Entry
	for n := range 40 {
		block := r.randomBlock()
		for _, stream := range block.Cells {
			if stream.ID[0] == 'a' && block.Height() >= from {
				want = slices.AppendSeq(want, client.Entries("", stream.ID, stream.Cell))
			}
		}
		if n < 39 && r.random.IntN(3) == 0 {
			r.missing = append(r.missing, block)
			continue
		}
		r.add(block)
		for len(r.missing) > 0 && r.random.IntN(5) < 2 {
			r.backfill()
		}
		r.drain()
	}
	for len(r.missing) > 0 {
		r.backfill()
		r.drain()
	}
	r.await(func(status listener.Status) bool {
		r.drain()
		return status.Lag == 0 && len(status.Gaps) == 0 && status.HeldStreams == 0
	})

	if policy == listener.BlockStream {
		require.Empty(r.t, r.notices)
	}
	for _, e := range want {
		require.True(r.t, r.got[string(e.Value)] || slices.ContainsFunc(r.notices, func(gap listener.Gap) bool {
			return gap.FirstHeight <= e.Height && e.Height <= gap.LastHeight ||
				gap.Stream == e.Stream && gap.FirstSequence <= e.Sequence && e.Sequence <= gap.LastSequence
		}), "sequence %d of %s, at height %d, is lost", e.Sequence, e.Stream, e.Height)
		delete(r.got, string(e.Value))
	}
	require.Empty(r.t, r.got, "these were not asked for")
}

func (r *randomRun) randomBlock() *archive.Block {
	flushes := make([]flush, 1+r.random.IntN(2))
	for i := range flushes {
		flushes[i] = flush{}
		for j := range 1 + r.random.IntN(4) {
			id := fmt.Sprintf("%c/%d", "aaab"[r.random.IntN(4)], r.random.IntN(1+r.random.IntN(8)))
			flushes[i][id] = append(flushes[i][id], fmt.Sprint(r.Height+1, i, j))
		}
	}
	return r.Block(flushes...)
}

func (r *randomRun) backfill() {
	i := r.random.IntN(len(r.missing))
	if cells := r.missing[i].Cells; r.random.IntN(2) == 0 {
		r.update(func(tx *archive.Tx) error { return tx.AddCells(cells[r.random.IntN(len(cells))]) })
	} else {
		r.add(r.missing[i])
		r.missing = slices.Delete(r.missing, i, i+1)
	}
}

// drain acknowledges what has been sent.
func (r *randomRun) drain() {
	for p := r.peer; ; {
		if r.random.IntN(4) == 0 {
			r.prune()
		}
		_, err := p.call("vstream_getListener", "l")
		if require.NoError(r.t, err); len(p.unread) == 0 {
			return
		}
		batch := p.next()
		r.notices = append(r.notices, batch.Gaps...)
		for _, e := range batch.Entries {
			require.Greater(r.t, e.Sequence, r.last[e.Stream], "an entry of %s is repeated or late", e.Stream)
			r.last[e.Stream], r.got[string(e.Value)] = e.Sequence, true
		}
		if p.ack(batch); r.random.IntN(3) == 0 {
			_, err := p.call("vstream_unsubscribe", p.subscription)
			require.NoError(r.t, err)
			id, err := p.call("vstream_subscribe", "l")
			require.NoError(r.t, err)
			p.subscription, p.unread = string(id[1:len(id)-1]), nil
		}
	}
}
