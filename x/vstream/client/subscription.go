package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/feed"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// longWalk is the distance in blocks past which a start is first looked for by a proof.
const longWalk = 1000

// subscription is one run of [Client.Subscribe]. It follows the journal as Since follows
// any stream, so a backlog of any length takes bounded memory, and asks
// the feed for what each verified journal entry flushed.
type subscription struct {
	client           *Client
	matcher          *filter.Matcher
	feed             *feed.Feed
	send             func(Match) error
	startHeight      *int64
	resume           *Cursor
	period           period
	reportCheckpoint func(int64, Cursor) error
	reportGap        func(*GapError)

	cursor   Cursor // at the last journal entry that was delivered in full
	complete int64  // the last checkpoint
	head     uint64 // the journal's proved sequence
}

// start sets the cursor. A new subscription's first checkpoint is just below its start.
func (s *subscription) start(ctx context.Context, filters string) error {
	switch saved := s.resume; {
	case s.startHeight != nil && *s.startHeight < 1:
		return reader.BadRequestf("the start is height %d, and heights start at 1", *s.startHeight)
	case s.period.validate() != nil:
		return s.period.validate()
	case saved == nil && s.startHeight == nil && !s.period.since.IsZero(): // the run seeks its start
		s.cursor = Cursor{Stream: types.JournalID, Subscription: SubscriptionPlace{Filters: filters}}
		return s.feed.Check(ctx)
	case saved == nil || *saved == Cursor{Stream: types.JournalID} && s.startHeight != nil:
	case saved.Stream != types.JournalID:
		return fmt.Errorf("%w: it is for the stream %.80q, not for a subscription", ErrBadCursor, saved.Stream)
	case cmp.Or(saved.Subscription.Filters, filters) != filters:
		return fmt.Errorf("%w: it is from a subscription with other filters; use those, or start again from a height", ErrBadCursor)
	case saved.Sequence == 0 && cmp.Or(saved.ChainID, s.client.ChainID()) != s.client.ChainID(): // it has no digest to link
		return fmt.Errorf("%w: it is from the chain %.60q, and this is %q", ErrBadCursor, saved.ChainID, s.client.ChainID())
	default:
		s.cursor = *saved
		s.cursor.Subscription.Filters = filters
		return s.feed.Check(ctx)
	}

	snapshot, err := s.client.reader.Head(ctx, reader.HeadRead{IDs: []string{types.JournalID}, Patience: pool.Forever})
	if err != nil {
		return err
	}
	from := snapshot.Height + s.client.reader.ProofLag() + 1
	if s.startHeight != nil {
		from = *s.startHeight
	}
	if err := s.feed.Check(ctx); err != nil {
		return err
	}
	if snapshot.Height-from > longWalk {
		snapshot = cmp.Or(s.client.reader.ProvePast(ctx, types.JournalID, from-1), snapshot)
	}
	if s.cursor, err = s.cursorBefore(ctx, snapshot.Cell(types.JournalID), from); err != nil {
		return err
	}
	s.cursor.ChainID, s.cursor.Subscription = s.client.ChainID(), SubscriptionPlace{Filters: filters, FromHeight: from}
	s.complete = -1
	return s.checkpoint(from - 1)
}

// cursorBefore goes back from a proved cell of the journal to the entry on the far side
// of a start. No source has a say in where that is.
func (s *subscription) cursorBefore(ctx context.Context, head *types.StreamCell, height int64) (Cursor, error) {
	if head == nil {
		return Cursor{Stream: types.JournalID}, nil
	}
	cells := walk.FromCell(s.client.reader.WalkOptions(pool.Forever), types.Stream{ID: types.JournalID, Cell: head})
	for stream, err := range cells.Back(ctx, 0) {
		if gap, ok := errors.AsType[*GapError](publicError(types.JournalID, err)); ok && s.reportGap != nil {
			s.reportGap(gap)
			return Cursor{Stream: types.JournalID, Sequence: gap.Last}, nil
		} else if err != nil {
			return Cursor{}, err
		}
		var before Cursor
		for entry := range Entries(s.client.ChainID(), types.JournalID, stream.Cell) {
			if entry.Height < height || marksImport(entry) {
				before = entry.Cursor()
			}
		}
		if before.Sequence > 0 {
			return before, nil
		}
	}
	return Cursor{Stream: types.JournalID}, nil
}

// marksImport reports whether the journal entries before this one are an earlier chain's.
func marksImport(entry Entry) bool { return len(entry.Value) == 0 }

func flushOf(entry Entry) feed.Flush {
	return feed.Flush{Sequence: entry.Sequence, Height: entry.Height, Time: entry.Time, Root: entry.Value}
}

func (s *subscription) run(ctx context.Context) error {
	flushes := &since{client: s.client, cursor: s.cursor, period: s.period, reportPassed: s.moveTo, send: func(entry Entry) error { return s.flush(ctx, entry) }}
	if s.reportGap != nil {
		flushes.reportGap = s.skip
	}
	return s.client.follow(ctx, following{id: types.JournalID, until: s.period.until}, func(snapshot *reader.State) error {
		s.head = snapshot.Cell(types.JournalID).GetSequence()
		if err := flushes.catchUp(ctx, snapshot); err != nil || s.head < s.cursor.Sequence {
			return err
		}
		return s.checkpoint(snapshot.Height)
	})
}

// flush delivers the matches of a verified journal entry.
func (s *subscription) flush(ctx context.Context, entry Entry) error {
	place := &s.cursor.Subscription
	if marksImport(entry) {
		s.complete, place.FromHeight = 0, 0
	}
	switch {
	case entry.Sequence < s.cursor.Sequence: // inside a gap that was reported
		return nil
	case entry.Sequence == s.cursor.Sequence: // the end of one
	case entry.Height >= place.FromHeight:
		place.FromHeight = 0
		if err := s.checkpoint(entry.Height - 1); err != nil {
			return err
		}
		err := s.feed.Read(ctx, flushOf(entry), s.deliver)
		if gap, ok := errors.AsType[*GapError](publicError(types.JournalID, err)); ok {
			if gap.Last = min(gap.Last, s.head); s.reportGap == nil {
				return gap
			}
			if s.skip(gap); gap.Last > entry.Sequence {
				return nil
			}
		} else if err != nil {
			return err
		}
	}
	s.moveTo(entry.Cursor())
	return nil
}

func (s *subscription) deliver(id string, cell *types.StreamCell) error {
	place := &s.cursor.Subscription
	for entry := range Entries(s.client.ChainID(), id, cell) {
		if id < place.Stream || id == place.Stream && entry.Sequence <= place.Sequence {
			continue
		}
		if matched := s.matcher.Match(id, types.EndState(entry.Kind), entry.Value); matched != 0 {
			place.Stream, place.Sequence = id, entry.Sequence
			if err := s.send(Match{Entry: entry, Filters: matched.Indexes(), cursor: s.cursor}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *subscription) skip(gap *GapError) {
	if gap.Last > s.cursor.Sequence {
		gap.First = s.cursor.Sequence + 1
		s.reportGap(gap)
		s.moveTo(Cursor{ChainID: s.client.ChainID(), Stream: types.JournalID, Sequence: gap.Last})
	}
}

// moveTo records that a journal entry, and all before it, are done with.
func (s *subscription) moveTo(cursor Cursor) {
	cursor.Subscription = SubscriptionPlace{Filters: s.cursor.Subscription.Filters, FromHeight: s.cursor.Subscription.FromHeight}
	s.cursor = cursor
}

func (s *subscription) checkpoint(height int64) error {
	if height <= s.complete {
		return nil
	}
	if s.complete = height; s.reportCheckpoint == nil {
		return nil
	}
	return s.reportCheckpoint(height, s.cursor)
}
