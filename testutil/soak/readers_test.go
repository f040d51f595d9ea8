package soak

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// dial returns a reader in this process, of sources that are honest.
func (c *campaign) dial(config client.Config) *client.Client {
	config.Trust, config.RequestTimeout, config.Logger = c.trust, 5*time.Second, slog.New(slog.DiscardHandler)
	config.OnLiar = func(lie *client.VerificationError) { c.t.Errorf("an honest source was called a liar: %v", lie) }
	var reader *client.Client
	var err error
	c.await("a source", func() bool {
		reader, err = client.Dial(c.ctx, config)
		return !errors.Is(err, client.ErrUnavailable)
	})
	require.NoError(c.t, err)
	c.t.Cleanup(reader.Close)
	return reader
}

// poll records a snapshot every second.
func (c *campaign) poll(h *history, read func() (*client.Snapshot, error)) {
	c.tasks.Go(func() {
		for c.sleep(time.Second) {
			snapshot, err := read()
			if errors.Is(err, client.ErrUnavailable) || c.ctx.Err() != nil || !assert.NoError(c.t, err, h.name) {
				continue
			}
			var newest []client.Entry
			for _, id := range snapshot.Streams() {
				entry, err := snapshot.Latest(id)
				assert.NoError(c.t, err, h.name)
				newest = append(newest, entry)
			}
			h.see(snapshot.Height, newest)
		}
	})
}

// startLossyReaders polls Snapshot and follows Updates in this process, from all nodes.
// It returns their client, and the history of Updates.
func (c *campaign) startLossyReaders() (*client.Client, *history) {
	var nodes []string
	for _, n := range c.nodes {
		nodes = append(nodes, n.rpc)
	}
	reader := c.dial(client.Config{Nodes: nodes})
	snapshots, updates := c.newHistory(&history{name: "Snapshot", lossy: true}), c.newHistory(&history{name: "Updates", lossy: true})
	c.poll(snapshots, func() (*client.Snapshot, error) { return reader.Snapshot(c.ctx, snapshots.streams...) })
	for _, id := range updates.streams {
		c.tasks.Go(func() {
			for entry, err := range reader.Updates(c.ctx, id) {
				if c.ctx.Err() == nil && assert.NoError(c.t, err) {
					updates.deliver(entry)
				}
			}
		})
	}
	return reader, updates
}

// startLists polls List and follows ListUpdates, from the servers.
func (c *campaign) startLists() {
	reader := c.dial(client.Config{Servers: c.serverProviders(c.inProcess("lists"))})
	c.poll(c.newHistory(&history{name: "List", lossy: true}), func() (*client.Snapshot, error) { return reader.List(c.ctx, c.prefixes()) })

	h := c.newHistory(&history{name: "ListUpdates", lossy: true})
	c.tasks.Go(func() {
		var height int64
		newest := map[string]client.Entry{}
		for changed, err := range reader.ListUpdates(c.ctx, c.prefixes()...) {
			if c.ctx.Err() != nil || !assert.NoError(c.t, err, h.name) {
				return
			}
			for _, entry := range changed {
				newest[entry.Stream], height = entry, max(height, entry.Height)
			}
			h.see(height, slices.Collect(maps.Values(newest)))
		}
	})
}
