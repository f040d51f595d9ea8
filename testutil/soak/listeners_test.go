package soak

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

// refuseEvery is how many batches a consumer gets for each that it refuses.
const refuseEvery = 7

// createListener makes a listener of all streams, for a consumer in this process.
func (c *campaign) createListener(s *service, from int64, options listener.Options) (*listener.Client, listener.Info) {
	token, err := os.ReadFile(filepath.Join(c.home, "config", "server-token"))
	require.NoError(c.t, err)
	listeners, err := listener.New(listener.Config{Servers: c.serverURLs(s), Token: strings.TrimSpace(string(token))})
	require.NoError(c.t, err)
	info, err := listeners.Create(c.ctx, listener.Definition{Name: s.name, FromHeight: from, Filters: []filter.Filter{{Prefixes: c.prefixes()}}, Options: options})
	require.NoError(c.t, err)
	return listeners, info
}

// startListener consumes a listener with the default options.
func (c *campaign) startListener(from int64) { c.consume("listener", from, listener.Options{}) }

// startPartitionedListener consumes one whose batches are small enough to fill its windows.
func (c *campaign) startPartitionedListener(from int64) {
	c.consume("partitions", from, listener.Options{Window: 4, Partitions: 3, BatchSize: 20, OnGap: listener.Report, MaxRetryDelay: listener.Duration(time.Second)})
}

// consume acknowledges batches without waiting for the answers. What it refuses is not recorded, and so must come again.
func (c *campaign) consume(name string, from int64, options listener.Options) {
	h := c.newHistory(&history{name: name, ownOnly: true})
	listeners, _ := c.createListener(c.inProcess(name), from, options)
	type ack struct {
		batch  *listener.Batch
		answer <-chan error
	}
	acks := make(chan ack, 1024)
	c.tasks.Go(func() {
		defer close(acks)
		count := 0
		for batch, err := range listeners.Consume(c.ctx, name) {
			if c.ctx.Err() != nil || !assert.NoError(c.t, err, name) {
				return
			}
			if count++; count%refuseEvery == 0 {
				_ = batch.Nack(c.ctx) // it comes again either way
				continue
			}
			h.receive(batch)
			acks <- ack{batch, batch.AckAsync()}
		}
	})
	c.tasks.Go(func() {
		for sent := range acks {
			if <-sent.answer == nil {
				for _, entry := range sent.batch.Entries {
					h.add(event{kind: madeDurable, stream: entry.Stream, last: entry.Sequence})
				}
			}
		}
	})
}

// receive records a batch, which may repeat what no answered ack covers.
func (h *history) receive(batch *listener.Batch) {
	h.add(event{kind: resumed})
	for _, gap := range batch.Gaps {
		h.add(event{kind: gapReported, stream: gap.Stream, first: gap.FirstSequence, last: gap.LastSequence, words: gap.String()})
	}
	for _, entry := range batch.Entries {
		h.deliver(entry)
	}
}
