package soak

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// startReceipts proves random entries, and verifies each receipt with only the campaign's trust
// root. A server that is behind or is mending its tree may have no path yet. So the function that
// it returns asks again for each entry that was refused one, and is not older than the log.
func (c *campaign) startReceipts(seen *history) (checkRefusals func(truth)) {
	h := c.newHistory(&history{name: "receipts", lossy: true, sampled: true, ownOnly: true})
	reader := c.dial(client.Config{Servers: c.serverProviders(c.inProcess(h.name))})
	prove := func(at client.Cursor) error {
		receipt, err := reader.Prove(c.ctx, at.Stream, at.Sequence)
		if err != nil {
			return err
		}
		if receipt, err = client.VerifyReceipt(receipt.Text, client.Checker{Root: c.trust}); assert.NoError(c.t, err, "the receipt of %v", at) {
			assert.Equal(c.t, at.Sequence, receipt.Entry.Sequence)
			h.deliver(receipt.Entry)
		}
		return nil
	}

	var refused sync.Map
	c.tasks.Go(func() {
		for random := rand.New(rand.NewPCG(*seed, 1)); c.sleep(300 * time.Millisecond); {
			id := h.streams[random.IntN(len(h.streams))]
			newest := seen.reached()[id]
			if newest == 0 {
				continue
			}
			// Most are recent, since each refusal of an entry that is older than the log takes seconds.
			at := client.Cursor{Stream: id, Sequence: newest - random.Uint64N(min(newest, 1<<random.IntN(14)))}
			switch err := prove(at); {
			case errors.Is(err, client.ErrNoPath):
				refused.Store(at, err)
			case errors.Is(err, client.ErrUnavailable), errors.Is(err, client.ErrNotFound), c.ctx.Err() != nil: // the servers may be behind the nodes
			default:
				assert.NoError(c.t, err, "proving %s #%d", at.Stream, at.Sequence)
			}
		}
	})

	return func(t truth) {
		var again int
		for key, refusal := range refused.Range {
			if at := key.(client.Cursor); t[at.Stream].entries[at.Sequence-1].Height >= c.upgradeHeight {
				assert.NoError(c.t, prove(at), "after: %v", refusal)
				again++
			}
		}
		id := c.oracleID(bid)
		assert.NoError(c.t, prove(client.Cursor{Stream: id, Sequence: uint64(len(t[id].entries))}), "the last entry of %s", id)
		c.t.Logf("%d receipts were refused at first", again)
	}
}
