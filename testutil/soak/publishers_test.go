package soak

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	feedName = "feed"
	lineTime = 70 * time.Millisecond
	forks    = 3
	forker   = "forker"
)

var publisherKeys = []string{"alpha", "beta"}

func (c *campaign) feedID(key string) string { return c.addresses[key] + "/" + feedName }
func (c *campaign) forkID(n int) string      { return fmt.Sprint(c.addresses[forker], "/fork", n) }

func (c *campaign) streamIDs() (ids []string) {
	for _, key := range publisherKeys {
		ids = append(ids, c.feedID(key))
	}
	for n := range forks {
		ids = append(ids, c.forkID(n))
	}
	return ids
}

func line(key string, n uint64) string { return fmt.Sprintf(`{"from":%q,"n":%d}`, key, n) }

// input is a publisher's lines, which appear one by one as time passes. Any run may
// read it from any line.
type input struct {
	began time.Time
	last  atomic.Uint64 // 0 while the input goes on
}

func (in *input) available() uint64 { return uint64(time.Since(in.began) / lineTime) }

func (in *input) end() { in.last.Store(in.available() + 2) }

func (in *input) writeFrom(ctx context.Context, out io.WriteCloser, key string, n uint64) {
	defer out.Close()
	for ; in.last.Load() == 0 || n <= in.last.Load(); n++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(in.began.Add(time.Duration(n) * lineTime))):
		}
		if last := in.last.Load(); last != 0 && n > last {
			return
		}
		if _, err := fmt.Fprintln(out, line(key, n)); err != nil {
			return
		}
	}
}

// startPublishers runs "publish" for each key. After any failure it runs again, on the
// next node, from a line that may well be published already.
func (c *campaign) startPublishers(seen *history) (publishers []*service) {
	c.input.began = time.Now()
	for _, key := range publisherKeys {
		s := &service{name: "publisher-" + key, ended: func(status int, interrupted bool) bool { return status == 0 && !interrupted }}
		nodes, runs := c.nodeFlags(s), 0
		s.command = func(ctx context.Context) *exec.Cmd {
			runs++
			first := max(seen.reached()[c.feedID(key)], 1)
			cmd := c.vstreamd(ctx, c.home, "publish", feedName, "--from", key, "--finish", "--first-sequence", fmt.Sprint(first),
				"--timeout", "15s", "--node", nodes[1+2*(runs%len(c.nodes))])
			if stdin, err := cmd.StdinPipe(); err == nil { // without a pipe it publishes nothing, and the campaign fails
				go c.input.writeFrom(ctx, stdin, key, first)
			}
			return cmd
		}
		publishers = append(publishers, c.supervise(s))
	}
	return publishers
}

// forkParent makes the second fork one of a fork.
func (c *campaign) forkParent(n int) string {
	if n == 1 {
		return c.forkID(0)
	}
	return c.feedID(publisherKeys[n%len(publisherKeys)])
}

// fork creates the nth fork with one value, and finishes it with another.
func (c *campaign) fork(n int, seen *history) {
	id, name := c.forkID(n), fmt.Sprint("fork", n)
	c.repeatUntil(name, func() bool { return seen.reached()[id] > 0 },
		"tx", "vstream", "fork", name, c.forkParent(n), line(name, 1), "--from", forker, "--gas", "5000000")
	first := seen.reached()[id]
	c.repeatUntil("the end of "+name, func() bool { return seen.reached()[id] > first },
		"tx", "vstream", "finish", name, line(name, 2), "--from", forker)
}

// readTruth returns the streams as they must be. Values come from the publishers'
// input. Heights and times come from a reader, and count only because together they
// hash to the digest that a validator has in its own store.
func (c *campaign) readTruth(reader *client.Client) truth {
	values := map[string][]string{}
	for _, key := range publisherKeys {
		for n := range c.input.last.Load() {
			values[c.feedID(key)] = append(values[c.feedID(key)], line(key, n+1))
		}
	}
	t := truth{}
	for i, id := range c.streamIDs() {
		var stream published
		for entry, err := range reader.Since(c.ctx, client.Cursor{Stream: id}) {
			require.NoError(c.t, err)
			stream.entries = append(stream.entries, entry)
		}
		if n := i - len(publisherKeys); n >= 0 {
			stream.inherited = uint64(len(stream.entries) - 2)
			name := fmt.Sprint("fork", n)
			values[id] = slices.Concat(values[c.forkParent(n)][:stream.inherited], []string{line(name, 1), line(name, 2)})
		}

		require.Len(c.t, stream.entries, len(values[id]), "%s has as many entries as were given to its publisher", id)
		var digest types.Digest
		for i, entry := range stream.entries {
			require.Equal(c.t, values[id][i], string(entry.Value), "%s #%d", id, i+1)
			digest = digest.Next(uint64(i+1), entry.Height, entry.Time.UnixNano(), types.EndState(entry.Kind), sha256.Sum256(entry.Value))
			require.Equal(c.t, digest, entry.Digest)
		}
		c.await("the validator's cell of "+id, func() bool {
			res, err := c.nodes[0].client.ABCIQuery(c.ctx, "/store/vstream/key", types.StreamKey(id))
			if err != nil {
				return false
			}
			cell, err := types.DecodeCell(res.Response.Value)
			return err == nil && types.Digest(cell.Digest) == digest
		})
		t[id] = stream
	}
	return t
}
