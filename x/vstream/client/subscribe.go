package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/feed"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// ErrOutOfRange is an [ErrBadRequest] that no read returns: a subscription that starts
// further back than the servers allow reads their whole blocks until it is near enough.
var ErrOutOfRange = fmt.Errorf("%w: the start is too far back", ErrBadRequest)

// A SubscribeOption changes how [Client.Subscribe] reads.
type SubscribeOption func(*subscription)

// StartAt starts a subscription with the block at a height of the current chain.
func StartAt(height int64) SubscribeOption { return func(s *subscription) { s.startHeight = &height } }

// Resume goes on after a cursor from a match or a checkpoint, whatever [StartAt] says. A
// [CursorStore] keeps it under the stream [types.JournalID]. For the cursor that a store
// gives when it has none, StartAt decides, and without that the subscription starts
// with the first entry that was ever published.
func Resume(cursor Cursor) SubscribeOption { return func(s *subscription) { s.resume = &cursor } }

// OnCheckpoint makes a subscription call report, in the loop's goroutine, once it is
// proved that every match through a height was delivered. Saving the cursor then keeps a
// subscription with few matches from falling behind. An error ends the subscription.
func OnCheckpoint(report func(height int64, cursor Cursor) error) SubscribeOption {
	return func(s *subscription) { s.reportCheckpoint = report }
}

// OnGap makes a subscription go on after blocks that no server has, instead of ending
// with a [*GapError]. The gap's sequences are the journal's.
func OnGap(report func(*GapError)) SubscribeOption {
	return func(s *subscription) { s.reportGap = report }
}

// Subscribe yields every entry that one of the filters matches, once each, by block,
// journal entry, stream ID and sequence. It starts with the next block unless told
// otherwise, ends by itself only with [SubscribeBetween], and outlasts any outage. It needs [Config.Servers].
//
// Each match is checked against the proved journal, which also shows that none was
// left out. For that the server sends all that the streams and prefixes name, and kinds
// and clauses are applied here. What a fork inherited is not delivered again.
func (c *Client) Subscribe(ctx context.Context, filters []filter.Filter, options ...SubscribeOption) iter.Seq2[Match, error] {
	return iterate(ctx, c, types.JournalID, func(ctx context.Context, send func(Match) error) error {
		matcher, err := filter.CompileStrict(filters...)
		if err != nil {
			return reader.BadRequestf("%w", err)
		}
		s := &subscription{client: c, matcher: matcher, send: send}
		for _, option := range options {
			option(s)
		}
		s.feed = feed.New(feed.Options{Pool: c.reader.Pool, Filters: filters, Matcher: matcher, Patience: c.reader.Config.Timeout, Logger: c.reader.Config.Logger})
		if s.feed == nil {
			return reader.BadRequestf("a subscription needs a stream server, and none is configured")
		}
		defer s.feed.Close()
		if err = s.start(ctx, fingerprint(filters)); err == nil {
			err = s.run(ctx)
		}
		if _, refused := errors.AsType[*feed.Refusal](err); refused {
			return reader.BadRequestf("%w", err)
		}
		return err
	})
}

// fingerprint is stored in cursors, so it must never change for the same filters. The
// order of filters and of their parts makes no difference.
func fingerprint(filters []filter.Filter) string {
	canonical := func(items []string) string {
		return fmt.Sprintf("%q", slices.Compact(slices.Sorted(slices.Values(items))))
	}
	var texts []string
	for _, f := range filters {
		var clauses []string
		for _, c := range f.Where {
			clauses = append(clauses, fmt.Sprintf("%q %s %s", c.Field, c.Op, []byte(c.Value)))
		}
		texts = append(texts, canonical(f.Streams)+canonical(f.Prefixes)+canonical(f.Kinds)+canonical(clauses))
	}
	sum := sha256.Sum256([]byte(canonical(texts)))
	return fmt.Sprintf("%x", sum[:8])
}
