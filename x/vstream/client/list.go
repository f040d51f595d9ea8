package client

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/feed"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// maxReplayed is how many journal entries a list may be behind before it is proved anew.
	maxReplayed = 64
	// relistPolls is how many polls may pass on a node's word that nothing in a list changed.
	relistPolls = 30
)

// List is [Client.Snapshot] for every stream whose ID starts with one of the prefixes, and
// for any more IDs. It proves that there is no other, so a source cannot hide one. The journal
// is under no prefix. A list may have 100,000 streams and 1 GiB.
func (c *Client) List(ctx context.Context, prefixes []string, ids ...string) (*Snapshot, error) {
	read := reader.HeadRead{IDs: ids, Committed: true, Patience: c.reader.Config.Timeout}
	if len(prefixes) > 0 {
		if _, err := filter.CompileStrict(filter.Filter{Prefixes: prefixes}); err != nil {
			return nil, reader.BadRequestf("%w", err)
		}
		read.Prefixes = journal.NewNames(nil, prefixes).Prefixes()
	}
	return c.publicSnapshot(ctx, read)
}

// ListUpdates yields the newest entry of every stream under the prefixes, in order of ID,
// and from then on those of the streams that have changed or begun. Each slice brings the
// list, proved complete, to the end of one block, so entries that were published together
// come together. Like [Client.Updates] it skips what is outdated, and outlasts any outage.
// Only the first slice may be empty.
//
// Through a server the cost follows what changes. From a node, each change proves the whole list again.
func (c *Client) ListUpdates(ctx context.Context, prefixes ...string) iter.Seq2[[]Entry, error] {
	return iterate(ctx, c, types.JournalID, func(ctx context.Context, send func([]Entry) error) error {
		filters := []filter.Filter{{Prefixes: prefixes}}
		matcher, err := filter.CompileStrict(filters...)
		if err != nil {
			return reader.BadRequestf("%w", err)
		}
		config := c.reader.Config
		l := &liveList{client: c, prefixes: journal.NewNames(nil, prefixes).Prefixes(), sequences: map[string]uint64{}, send: send}
		if l.feed = feed.New(feed.Options{Pool: c.reader.Pool, Filters: filters, Matcher: matcher, Patience: config.Timeout, Logger: config.Logger}); l.feed != nil {
			defer l.feed.Close()
		}
		return c.follow(ctx, following{id: types.JournalID}, func(state *reader.State) error { return l.update(ctx, state) })
	})
}

// liveList is one run of [Client.ListUpdates]. It follows the journal, which moves whenever any stream does.
type liveList struct {
	client   *Client
	prefixes []string
	feed     *feed.Feed // nil without a server
	send     func([]Entry) error

	sequences map[string]uint64 // of the entries that were sent
	position  uint64            // the journal's sequence at which they are the whole list
	listedAt  time.Time
	feedRests time.Time // until when the feed is not used, since it failed
}

func (l *liveList) update(ctx context.Context, state *reader.State) error {
	r, head := l.client.reader, state.Cell(types.JournalID).GetSequence()
	switch audit := relistPolls * r.Config.PollInterval; {
	case l.listedAt.IsZero():
	case head <= l.position:
		return nil
	case l.feedWorks() && head-l.position <= maxReplayed:
		if cells, err := l.replay(ctx, state); err == nil {
			return l.advance(head, cells)
		}
		l.feedRests = time.Now().Add(audit) // whatever is wrong, listing needs no history
	case time.Since(l.listedAt) < audit && !r.Outdated(ctx, l.sequences, state.Height, l.prefixes):
		return nil
	}
	return l.relist(ctx)
}

func (l *liveList) feedWorks() bool {
	return l.feed != nil && time.Now().After(l.feedRests) && slices.ContainsFunc(source.Of[*source.Server](l.client.reader.Pool), (*source.Endpoint).Healthy)
}

// replay returns the newest cells that the journal's entries up to a state flushed under the prefixes.
func (l *liveList) replay(ctx context.Context, state *reader.State) (map[string]*types.StreamCell, error) {
	ctx, cancel := context.WithTimeout(ctx, l.client.reader.Config.Timeout)
	defer cancel()
	cells := map[string]*types.StreamCell{}
	keep := func(id string, cell *types.StreamCell) error {
		cells[id] = cell
		return nil
	}
	for cell, err := range l.client.reader.Forward(ctx, state, types.JournalID, l.position, nil) {
		if err != nil {
			return nil, err
		}
		for entry := range Entries(l.client.ChainID(), types.JournalID, cell) {
			if entry.Sequence <= l.position {
				continue
			}
			if err := l.feed.Read(ctx, flushOf(entry), keep); err != nil {
				return nil, err
			}
		}
	}
	return cells, nil
}

func (l *liveList) relist(ctx context.Context) error {
	r := l.client.reader
	read := reader.HeadRead{IDs: []string{types.JournalID}, Prefixes: l.prefixes, Committed: l.listedAt.IsZero(), Patience: r.Config.Timeout}
	state, err := r.Head(ctx, read)
	for read.Committed, read.Patience = false, followPatience; errors.Is(err, pool.ErrUnavailable); state, err = r.Head(ctx, read) {
		r.Config.Logger.Warn("still waiting for a source", "prefixes", l.prefixes, "error", err)
	}
	if err != nil {
		return err
	}
	cells := make(map[string]*types.StreamCell, len(state.Streams))
	for id, proved := range state.Streams {
		cells[id] = proved.Cell
	}
	delete(cells, types.JournalID)
	err = l.advance(state.Cell(types.JournalID).GetSequence(), cells)
	l.listedAt = time.Now()
	return err
}

// advance sends the cells' last entries, apart from those that were sent.
func (l *liveList) advance(position uint64, cells map[string]*types.StreamCell) error {
	var entries []Entry
	for _, id := range slices.Sorted(maps.Keys(cells)) {
		if cell := cells[id]; cell.Sequence > l.sequences[id] {
			l.sequences[id] = cell.Sequence
			entries = append(entries, entryAt(l.client.ChainID(), id, cell, len(cell.Values)-1, types.Digest(cell.Digest)))
		}
	}
	if l.position = position; len(entries) == 0 && !l.listedAt.IsZero() {
		return nil
	}
	return l.send(entries)
}
