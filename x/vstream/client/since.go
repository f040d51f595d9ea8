package client

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// A SinceOption changes how [Client.Since] reads.
type SinceOption func(*since)

// SkipGaps makes Since go on after history that no source has, instead of ending
// with a [*GapError]. It calls report in the loop's goroutine, before the entry that
// follows the gap.
func SkipGaps(report func(*GapError)) SinceOption { return func(s *since) { s.reportGap = report } }

// OnProgress makes Since call report, in the loop's goroutine, while it walks back through
// a stretch of backlog for which it has no path: so many of the stretch's entries are
// verified. None is yielded until all are.
func OnProgress(report func(verified, total uint64)) SinceOption {
	return func(s *since) { s.reportProgress = report }
}

// Since yields every entry after the cursor, in order and once each, and then new
// ones as they come. It waits for a stream that does not exist yet, and ends after
// the terminal entry. Save [Entry.Cursor] after handling an entry, to resume from
// there on any source.
func (c *Client) Since(ctx context.Context, cursor Cursor, options ...SinceOption) iter.Seq2[Entry, error] {
	return iterate(ctx, c, cursor.Stream, func(ctx context.Context, send func(Entry) error) error {
		s := &since{client: c, cursor: cursor, send: send}
		for _, option := range options {
			option(s)
		}
		if cursor.Sequence == 0 && cursor.Digest != (types.Digest{}) {
			return s.refuse("it has a digest but no sequence")
		}
		if err := s.period.validate(); err != nil {
			return err
		}
		return c.follow(ctx, following{id: cursor.Stream, until: s.period.until}, func(snapshot *reader.State) error { return s.catchUp(ctx, snapshot) })
	})
}

// since is one run of [Client.Since].
type since struct {
	client         *Client
	cursor         Cursor
	send           func(Entry) error
	reportGap      func(*GapError)
	reportProgress func(verified, total uint64)

	period       period
	sought       bool // the period's start has been looked for
	early        bool // and is still to come
	reportPassed func(Cursor)
}

// catchUp delivers everything between the cursor and the snapshot.
func (s *since) catchUp(ctx context.Context, snapshot *reader.State) error {
	if !s.sought {
		if err := s.seek(ctx, snapshot); err != nil {
			return err
		}
	}
	id, head := s.cursor.Stream, snapshot.Cell(s.cursor.Stream)
	switch {
	case head.GetSequence() < s.cursor.Sequence:
		return s.checkAhead(snapshot)
	case head == nil:
		return nil
	case head.Sequence == s.cursor.Sequence:
		return s.checkDigest(types.Digest(head.Digest))
	}

	for cell, err := range s.client.reader.Forward(ctx, snapshot, id, s.cursor.Sequence, s.reportProgress) {
		if err == nil {
			err = s.deliver(cell)
		} else if gap, ok := errors.AsType[*GapError](publicError(id, err)); ok {
			err = s.skip(gap)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *since) deliver(cell *types.StreamCell) error {
	previous := cell.PriorDigest()
	for entry := range Entries(s.client.ChainID(), s.cursor.Stream, cell) {
		if entry.Sequence > s.cursor.Sequence {
			if entry.Sequence != s.cursor.Sequence+1 {
				return fmt.Errorf("internal error: sequence %d of %s follows %d", entry.Sequence, entry.Stream, s.cursor.Sequence)
			}
			if err := s.checkDigest(previous); err != nil {
				return err
			}
			if err := s.take(entry); err != nil {
				return err
			}
		}
		previous = entry.Digest
	}
	return nil
}

func (s *since) take(entry Entry) error {
	if s.early = s.early && entry.Time.Before(s.period.since); s.early {
		s.pass(entry.Cursor())
		return nil
	}
	if until := s.period.until; !until.IsZero() && !entry.Time.Before(until) {
		return errStopped
	}
	s.cursor = entry.Cursor()
	return s.send(entry)
}

func (s *since) skip(gap *GapError) error {
	if s.foreign() {
		return fmt.Errorf("the cursor is from the chain %q, and cannot be checked against this one across a %w", s.cursor.ChainID, gap)
	}
	if s.reportGap == nil {
		return gap
	}
	s.reportGap(gap)
	s.cursor = Cursor{Stream: gap.Stream, Sequence: gap.Last}
	return nil
}

// foreign reports whether the cursor is from another chain and is yet to be linked to this one.
func (s *since) foreign() bool {
	return s.cursor.Sequence > 0 && s.cursor.ChainID != "" && s.cursor.ChainID != s.client.ChainID()
}

// checkDigest compares the cursor with the proved digest at its sequence.
func (s *since) checkDigest(proved types.Digest) error {
	switch {
	case s.cursor.Digest == proved:
		s.cursor.ChainID = s.client.ChainID()
		return nil
	case s.cursor.Digest == (types.Digest{}) && !s.foreign():
		return nil
	}
	return s.refuse("the proved history has the digest %s there, not %s", proved, s.cursor.Digest)
}

// checkAhead decides whether a cursor beyond the stream's head is worth waiting for.
func (s *since) checkAhead(snapshot *reader.State) error {
	head := snapshot.Cell(s.cursor.Stream)
	switch {
	case head != nil && head.EndState != types.EndStateOpen:
		return s.refuse("the stream ended at sequence %d", head.Sequence)
	case s.foreign(), !s.cursor.Time.IsZero() && snapshot.Header != nil && snapshot.Header.Time.After(s.cursor.Time):
		// State that is later than the cursor's entry would hold it. Earlier state is just a lagging source.
		return s.refuse("at height %d the stream has only %d entries", snapshot.Height, head.GetSequence())
	}
	return nil
}

func (s *since) refuse(format string, args ...any) error {
	cause := "the chain was reset, or the cursor is not from this stream"
	if s.foreign() {
		cause = fmt.Sprintf("the cursor is from the chain %q, and this is %q", s.cursor.ChainID, s.client.ChainID())
	}
	return fmt.Errorf("%w at sequence %d of %s: %s; %s", ErrBadCursor, s.cursor.Sequence, s.cursor.Stream, fmt.Sprintf(format, args...), cause)
}
