package soak

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// readTruth returns the streams as they must be. Values come from the publishers'
// input. Heights and times come from a reader, and count only because together they
// hash to the digest that a validator has in its own store.
func (c *campaign) readTruth(reader *client.Client) truth {
	partners := map[string]string{c.oracleID(bid): c.oracleID(ask), c.oracleID(ask): c.oracleID(bid)}
	ids := c.streamIDs()
	entries := make([][]client.Entry, len(ids))
	var reads errgroup.Group
	for i, id := range ids {
		reads.Go(func() error {
			for entry, err := range reader.Since(c.ctx, client.Cursor{Stream: id}) {
				if err != nil {
					return err
				}
				entries[i] = append(entries[i], entry)
			}
			return nil
		})
	}
	require.NoError(c.t, reads.Wait())
	t := truth{}
	for i, id := range ids {
		t[id] = published{entries: entries[i], partner: partners[id]}
	}

	values := map[string][]string{}
	for id, name := range c.inputIDs() {
		for n := range c.input.last.Load() {
			values[id] = append(values[id], line(name, n+1))
		}
	}
	for n := range forks {
		id, name := c.forkID(n), fmt.Sprint("fork", n)
		stream := t[id]
		stream.inherited = uint64(len(stream.entries) - 2)
		t[id], values[id] = stream, slices.Concat(values[c.forkParent(n)][:stream.inherited], []string{line(name, 1), line(name, 2)})
	}
	for id, stream := range t {
		c.vouch(id, stream.entries, values[id])
	}
	return t
}

// vouch demands that entries have the values, and end in the digest of a validator's cell.
func (c *campaign) vouch(id string, entries []client.Entry, values []string) {
	require.Equal(c.t, len(values), len(entries), "%s has as many entries as were given to its publisher", id)
	var digest types.Digest
	for i, entry := range entries {
		require.Equal(c.t, values[i], string(entry.Value), "%s #%d", id, i+1)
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
}
