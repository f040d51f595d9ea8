package client

import (
	"context"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
)

// period selects a run of entries by time. A zero time leaves its side open.
type period struct{ since, until time.Time }

func (p period) validate() error {
	if !p.until.IsZero() && !p.since.Before(p.until) {
		return reader.BadRequestf("the start, %s, is not before the end, %s", p.since.UTC().Format(time.RFC3339Nano), p.until.UTC().Format(time.RFC3339Nano))
	}
	return nil
}

// Between makes [Client.Since] start with the first entry whose time is at or after since,
// unless the cursor is already past that. It ends, without an error, before the next entry
// at or after until, or once a header shows that there will be none before it. A zero time
// leaves its side open. Both boundaries are verified.
func Between(since, until time.Time) SinceOption { return period{since, until}.limit }

func (p period) limit(s *since) { s.period = p }

// HistoryBetween makes [Client.History] yield the entries that [Between] would, newest first.
func HistoryBetween(since, until time.Time) HistoryOption {
	return func(h *history) { h.period = period{since, until} }
}

// SubscribeBetween is [Between] for the blocks of a subscription.
func SubscribeBetween(since, until time.Time) SubscribeOption {
	return func(s *subscription) { s.period = period{since, until} }
}

// seek moves the cursor to the period's start, as far as the state goes.
func (s *since) seek(ctx context.Context, state *reader.State) error {
	if s.sought = true; s.period.since.IsZero() || !s.cursor.Time.Before(s.period.since) {
		return nil
	}
	boundary, err := s.client.reader.Seek(ctx, state, s.cursor.Stream, s.period.since, pool.Forever)
	if err != nil {
		return err
	}
	if gap := boundary.Doubt; gap != nil && gap.Last > s.cursor.Sequence {
		if err := s.skip(&GapError{Stream: s.cursor.Stream, First: max(gap.First, s.cursor.Sequence+1), Last: gap.Last, reasons: gap.Reasons}); err != nil {
			return err
		}
	}
	if s.early = boundary.First.Sequence == 0; boundary.Sequence > s.cursor.Sequence {
		s.pass(Cursor{ChainID: s.client.ChainID(), Stream: s.cursor.Stream, Sequence: boundary.Sequence, Digest: boundary.Digest})
	}
	return nil
}

// pass moves the cursor over entries from before the period.
func (s *since) pass(cursor Cursor) {
	if s.cursor = cursor; s.reportPassed != nil {
		s.reportPassed(cursor)
	}
}

// bounds finds both ends of a history's period, at one height.
func (h *history) bounds(ctx context.Context) (first, last reader.Boundary, _ error) {
	if err := h.period.validate(); err != nil || h.period == (period{}) {
		return first, last, err
	}
	r := h.client.reader
	state, err := r.Head(ctx, reader.HeadRead{IDs: []string{h.id}, Committed: true, Patience: r.Config.Timeout})
	if err == nil {
		_, err = h.client.snapshot(state).Latest(h.id)
	}
	if err == nil && !h.period.since.IsZero() {
		first, err = r.Seek(ctx, state, h.id, h.period.since, r.Config.Timeout)
	}
	if err == nil && !h.period.until.IsZero() {
		last, err = r.Seek(ctx, state, h.id, h.period.until, r.Config.Timeout)
	}
	return first, last, err
}
