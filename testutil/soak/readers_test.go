package soak

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// startLossyReaders polls Snapshot and follows Updates in this process, from all nodes.
// It returns their client, and the history of Updates.
func (c *campaign) startLossyReaders() (*client.Client, *history) {
	config := client.Config{Trust: c.trust, RequestTimeout: 5 * time.Second, Logger: slog.New(slog.DiscardHandler)}
	for _, n := range c.nodes {
		config.Nodes = append(config.Nodes, n.rpc)
	}
	config.OnLiar = func(lie *client.VerificationError) { c.t.Errorf("an honest node was called a liar: %v", lie) }
	reader, err := client.Dial(c.ctx, config)
	require.NoError(c.t, err)
	c.t.Cleanup(reader.Close)

	snapshots, updates := c.newHistory(&history{name: "Snapshot", lossy: true}), c.newHistory(&history{name: "Updates", lossy: true})
	c.tasks.Go(func() {
		for c.sleep(time.Second) {
			snapshot, err := reader.Snapshot(c.ctx, snapshots.streams...)
			if errors.Is(err, client.ErrUnavailable) || c.ctx.Err() != nil || !assert.NoError(c.t, err) {
				continue
			}
			for _, id := range snapshots.streams {
				if entry, err := snapshot.Latest(id); err == nil {
					snapshots.deliver(entry)
				}
			}
		}
	})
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

// startFollowers runs "follow --cursor" on the nodes, with a liar as its first source.
func (c *campaign) startFollowers() {
	liar := faultproxy.Start(c.t, "http://"+c.nodes[validators].rpc)
	liar.Set(faultproxy.Fault{Name: faultproxy.ChangeValue, Consistent: true})
	c.t.Cleanup(func() { c.t.Logf("the liar changed %d cells", liar.Fired(faultproxy.ChangeValue)) })

	s := &service{name: "follow-nodes"}
	c.follow(s, &history{}, slices.Concat([]string{"--node", liar.URL()}, c.nodeFlags(s), c.streamIDs()))
}

// follow runs the command with a cursor file, and records what it prints.
func (c *campaign) follow(s *service, h *history, args []string) {
	h.name = s.name
	c.newHistory(h)
	cursors := filepath.Join(c.logs, s.name+".cursor")
	var started time.Time
	s.command = func(ctx context.Context) *exec.Cmd {
		started = time.Now()
		file, err := client.OpenCursorFile(cursors)
		if assert.NoError(c.t, err, "a kill must not damage the cursor file") {
			for _, id := range file.Streams() {
				if cursor, _ := file.Load(ctx, id); slices.Contains(h.streams, id) && !h.ownOnly {
					h.add(event{kind: madeDurable, stream: id, last: cursor.Sequence})
				}
			}
		}
		h.add(event{kind: resumed})
		return c.vstreamd(ctx, c.home, append([]string{"follow", "--cursor", cursors}, args...)...)
	}
	s.line = c.entryLines(h)
	s.ended = func(status int, interrupted bool) bool {
		// A signal kills it early on. It gives up only if the sources that it needs are down from its start.
		allowed := []int{-1, 0}
		if time.Since(started) < 30*time.Second {
			allowed = append(allowed, 1, 4)
		}
		assert.Contains(c.t, allowed, status, "%s's exit status", s.name)
		if status == 0 { // a clean end has saved all that it printed
			h.allDurable()
		}
		return status == 0 && !interrupted
	}
	c.supervise(s)
}

func (c *campaign) entryLines(h *history) func([]byte) {
	return func(line []byte) {
		var entry client.Entry
		if assert.NoError(c.t, json.Unmarshal(line, &entry), "%s printed %s", h.name, line) {
			h.deliver(entry)
		}
	}
}
