package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

// statusGap is the exit status of a reader that has met a gap.
const statusGap = 4

// startFollowers runs "follow --cursor" on the nodes, with a liar as its first source.
func (c *campaign) startFollowers() {
	liar := faultproxy.Start(c.t, "http://"+c.nodes[validators].rpc)
	liar.Set(faultproxy.Fault{Name: faultproxy.ChangeValue, Consistent: true})
	c.t.Cleanup(func() { c.t.Logf("the liar changed %d cells", liar.Fired(faultproxy.ChangeValue)) })

	s := &service{name: "follow-nodes"}
	c.follow(c.current(), s, &history{}, slices.Concat([]string{"--node", liar.URL()}, repeated("--node", c.nodeProviders(s)), c.streamIDs()))
}

// followServers runs "follow" on the servers twice: by ID, and by prefix from a height.
func (c *campaign) followServers(program clitest.CLI, name string, from int64, urls func(*service) []string) {
	s := &service{name: name + "-servers"}
	c.follow(program, s, &history{}, slices.Concat(repeated("--server", urls(s)), c.streamIDs()))
	s = &service{name: name + "-prefix"}
	c.follow(program, s, &history{ownOnly: true},
		slices.Concat(repeated("--server", urls(s)), repeated("--prefix", c.prefixes()), []string{"--from-height", fmt.Sprint(from)}))
}

// startReleaseReaders runs the release's "follow" in each way. It has no providers, which it was not made for.
func (c *campaign) startReleaseReaders(from int64) {
	program := clitest.CLI{Home: c.t.TempDir(), Binary: *release}
	require.NoError(c.t, cli.WriteTrustRoot(program.Home, c.trust))
	s := &service{name: "release-nodes"}
	c.follow(program, s, &history{}, slices.Concat(c.nodeFlags(s), c.streamIDs()))
	c.followServers(program, "release", from, c.serverURLs)
}

// startLateReaders reads the whole archive, and so meets the damage that the others had passed.
// The servers are killed first, since their caches would hide it.
func (c *campaign) startLateReaders(from int64) {
	for _, s := range c.servers {
		s.signal(syscall.SIGKILL)
	}
	c.followServers(c.current(), "late", from, c.serverURLs)
}

// current is today's program, in the first node's home.
func (c *campaign) current() clitest.CLI {
	return clitest.CLI{Home: c.home, Binary: clitest.Binary(c.t)}
}

// follow runs the command with a cursor file, and records what it prints.
func (c *campaign) follow(program clitest.CLI, s *service, h *history, args []string) {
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
		return command(ctx, program.Binary, program.Home, append([]string{"follow", "--cursor", cursors}, args...)...)
	}
	s.line = c.entryLines(h)
	s.ended = func(status int, interrupted bool) bool {
		// A signal kills it early on. It gives up only if the sources that it needs are down from its start.
		allowed := []int{-1, 0}
		if time.Since(started) < 30*time.Second {
			allowed = append(allowed, 1, statusGap)
		}
		if program.Binary != *release { // which takes a source that is down for one that lacks the history
			h.noteExit(status)
		}
		assert.Contains(c.t, allowed, status, "%s's exit status", s.name)
		if status == 0 { // a clean end has saved all that it printed
			h.allDurable()
		}
		return status == 0 && !interrupted
	}
	c.supervise(s)
}

// noteExit records the gap that an exit status may stand for.
func (h *history) noteExit(status int) {
	if status == statusGap {
		h.add(event{kind: gapReported, words: "see the log of " + h.name + " before " + time.Now().Format(time.TimeOnly)})
	}
}

func (c *campaign) entryLines(h *history) func([]byte) {
	return func(line []byte) {
		var entry client.Entry
		if assert.NoError(c.t, json.Unmarshal(line, &entry), "%s printed %s", h.name, line) {
			h.deliver(entry)
		}
	}
}
