package soak

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

// startMirror runs a second chain that mirrors one stream through the relayer. It returns
// a function that waits for the mirror to end, and compares it with the original.
func (c *campaign) startMirror() (check func(truth)) {
	destination := clitest.StartDev(c.t, "--chain-id", "destination-1", "--no-ticker", "--no-server", "--block-time", blockTime.String())
	id := c.feedID(publisherKeys[0])

	var (
		mu       sync.Mutex
		clientID string
	)
	created := func() string {
		mu.Lock()
		defer mu.Unlock()
		return clientID
	}
	s := &service{name: "relayer", line: func(line []byte) {
		if name, ready := strings.CutPrefix(strings.TrimSpace(string(line)), "ready "); ready {
			mu.Lock()
			defer mu.Unlock()
			clientID = name
		}
	}}
	args := slices.Concat([]string{
		"relay", "--to", c.linkFrom(s, strings.TrimPrefix(destination.RPC, "http://")), "--from", "dev", "--keyring-dir", destination.Home,
	}, c.nodeFlags(s))
	s.command = func(ctx context.Context) *exec.Cmd {
		if name := created(); name != "" {
			return c.vstreamd(ctx, c.home, append(args, "--client", name)...)
		}
		return c.vstreamd(ctx, c.home, args...)
	}
	c.supervise(s)
	c.await("the relayer's client", func() bool { return created() != "" })
	destination.Commit(c.t, "mirror", "start", created(), id)

	return func(t truth) {
		config, err := cli.HomeConfig(destination.Home)
		require.NoError(c.t, err)
		ctx, cancel := context.WithTimeout(c.ctx, clitest.Patience)
		defer cancel()
		reader, err := client.Dial(ctx, config)
		require.NoError(c.t, err)
		defer reader.Close()

		// The mirror republishes at its own heights, so only the rest of an entry is comparable.
		h := c.newHistory(&history{name: "mirror", streams: []string{id}})
		for entry, err := range reader.Since(ctx, client.Cursor{Stream: "mirror/1"}) {
			if !assert.NoError(c.t, err, "reading the mirror") {
				return
			}
			original := t[id].entries[min(entry.Sequence, uint64(len(t[id].entries)))-1]
			original.Sequence, original.Kind, original.Value = entry.Sequence, entry.Kind, entry.Value
			h.deliver(original)
		}
	}
}
