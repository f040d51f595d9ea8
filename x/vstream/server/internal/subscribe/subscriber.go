package subscribe

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// transport carries one subscriber's messages. Its methods block while the subscriber
// does not read, up to the stall timeout.
type transport interface {
	send(message []byte) error
	flush() error
}

// subscriber is one subscription's cursor.
type subscriber struct {
	hub       *Hub
	format    format
	transport transport
	matcher   *filter.Matcher
	prove     bool
	partial   *journal.Names // set if partial trees will do

	boundary   uint64 // the archive's, which gives heights their meaning
	from       int64  // blocks below this height are passed over; 0 if none are
	position   uint64 // the last journal entry that is done with
	complete   int64  // the height through which all was sent
	trimmed    uint64 // the archive's, when removed was read
	removed    archive.Range
	unflushed  bool
	uncovered  bool      // something was sent since the last checkpoint
	checkpoint time.Time // when the last was sent
}

// serve takes a seat, gets the request, and sends until something ends the subscription.
// An error that is not an [*sse.Problem] means that the subscriber has gone.
func (h *Hub) serve(ctx context.Context, client string, as format, t transport, request func() (sse.Request, error)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			h.logger.Error("a subscription panicked", "panic", cause, "stack", string(debug.Stack()))
			err = problemf(sse.CodeInternal, "the server failed; its log has the cause")
		}
	}()
	refused := func(err error) error {
		if problem, ok := errors.AsType[*sse.Problem](err); ok {
			h.metrics.refusals.WithLabelValues(problem.Code).Inc()
		}
		return err
	}
	if err := h.seats.take(client); err != nil {
		return refused(err)
	}
	defer h.seats.release(client)
	s := &subscriber{hub: h, format: as, transport: t}
	if err := s.open(ctx, request); err != nil {
		return refused(err)
	}
	release, err := gate.Settle(ctx)
	if err != nil {
		return refused(refusalOf(err))
	}
	defer release()
	open := h.metrics.subscribers.WithLabelValues(formatNames[as])
	open.Inc()
	defer open.Dec()
	return s.run(ctx)
}

// bind returns a context that also ends when the hub stops.
func (h *Hub) bind(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(h.ctx, func() { cancel(errShutdown) })
	return ctx, func(cause error) { stop(); cancel(cause) }
}

// stalled counts a subscriber that is dropped for not reading, and says so.
func (h *Hub) stalled() error {
	h.metrics.drops.Inc()
	return problemf(sse.CodeResourceExhausted, "the subscriber read nothing for %s; resume after the last checkpoint", h.limits.StallTimeout)
}

// open gets the request itself, so that it is off the stack while the subscription lasts. That
// keeps a subscriber's stack within 8 KiB, past which it doubles.
func (s *subscriber) open(ctx context.Context, request func() (sse.Request, error)) error {
	r, err := request()
	if err != nil {
		return err
	}
	if s.matcher, err = filter.CompileStrict(r.Filters...); err != nil {
		return problemf(sse.CodeInvalidArgument, "%v", err)
	}
	for i, f := range r.Filters {
		if r.Prove && len(f.Kinds)+len(f.Where) > 0 {
			return problemf(sse.CodeInvalidArgument, "filters[%d]: with prove, give only streams and prefixes, and apply kinds and where to the verified values", i)
		}
	}
	state := s.hub.archive.State()
	s.prove, s.boundary = r.Prove, state.Boundary
	if r.Partial {
		s.partial = new(journal.NewNames(s.matcher.Streams(), s.matcher.Prefixes()))
	}
	switch {
	case r.Partial && !r.Prove:
		return problemf(sse.CodeInvalidArgument, "partial goes only with prove")
	case r.FromHeight < 0:
		return problemf(sse.CodeInvalidArgument, "from_height is %d, and cannot be negative", r.FromHeight)
	case r.FromHeight > 0 && r.FromJournalSequence > 0:
		return problemf(sse.CodeInvalidArgument, "give from_height or from_journal_sequence, not both")
	case state.Height == 0:
		return problemf(sse.CodeUnavailable, "the server has not reached its first block yet; try again")
	case cmp.Or(s.hub.chainID(), state.ChainID) != state.ChainID: // its checkpoints would be another chain's
		return problemf(sse.CodeUnavailable, "the server's archive has not reached the present chain yet; try again")
	case r.FromJournalSequence > 0:
		return s.startAfter(ctx, r.FromJournalSequence-1, state)
	case r.FromHeight > 0:
		return s.startAt(ctx, r.FromHeight, state)
	}
	s.position, s.complete = state.Position, state.Height
	return nil
}

// hasWholeBlocks reports whether a subscriber that starts too far back can read blocks instead.
func hasWholeBlocks(state archive.State) bool { return state.Trimmed <= state.Pruned }

func outOfRange(state archive.State, format string, args ...any) error {
	problem := problemf(sse.CodeOutOfRange, format, args...)
	problem.Height = state.Height
	return problem
}

func (s *subscriber) startAt(ctx context.Context, height int64, state archive.State) (err error) {
	h := s.hub
	s.from, s.position, s.complete = height, state.Position, height-1
	switch {
	case state.Height-height > h.limits.MaxBehind && hasWholeBlocks(state):
		return outOfRange(state, "height %d is more than %d blocks behind the server's %d; start at %d or later, and read older entries stream by stream",
			height, h.limits.MaxBehind, state.Height, state.Height-h.limits.MaxBehind)
	case height-state.Height > h.limits.MaxAhead:
		return outOfRange(state, "height %d is more than %d blocks ahead of the server's %d", height, h.limits.MaxAhead, state.Height)
	case height <= state.Height:
		s.position, err = withPermit(ctx, h, func() (uint64, error) {
			return archive.Read(ctx, h.archive, func(tx *archive.Tx) (uint64, error) { return tx.PositionBefore(height) })
		})
	}
	return err
}

// startAfter measures its distance in journal entries, since heights may be an earlier chain's.
func (s *subscriber) startAfter(ctx context.Context, position uint64, state archive.State) error {
	limits := s.hub.limits
	s.position = position
	switch {
	case position >= state.Position && position-state.Position > uint64(limits.MaxAhead):
		return problemf(sse.CodeUnavailable, "the server's journal is at sequence %d, more than %d before the start; try again", state.Position, limits.MaxAhead)
	case position >= state.Position:
		s.complete = state.Height
		return nil
	case state.Position-position > uint64(limits.MaxBehind) && hasWholeBlocks(state):
		return outOfRange(state, "the start is %d journal entries behind, and the limit is %d; start at height %d or later, and read older entries stream by stream",
			state.Position-position, limits.MaxBehind, max(1, state.Height-limits.MaxBehind/2))
	}
	first, err := s.hub.next(ctx, position)
	if b := first.block; b != nil && b.position >= s.boundary {
		s.complete = b.height - 1
	}
	return err
}

func (s *subscriber) run(ctx context.Context) error {
	if err := s.sendCheckpoint(nil); err != nil {
		return err
	}
	interval := s.hub.limits.CheckpointInterval
	quiet := time.NewTimer(interval)
	defer quiet.Stop()
	for expired := false; ctx.Err() == nil; {
		tip := s.hub.tip.Load()
		if tip.Boundary > s.boundary {
			return problemf(sse.CodeUnavailable, "the chain restarted from an export at journal sequence %d, so heights may repeat; subscribe again", tip.Boundary)
		}
		behind := s.position < tip.Position
		if behind {
			if err := s.advance(ctx); err != nil {
				return err
			}
		} else if tip.Boundary == s.boundary {
			s.complete = max(s.complete, tip.Height)
		}
		if time.Since(s.checkpoint) >= interval {
			if err := s.sendCheckpoint(nil); err != nil {
				return err
			}
		}
		if behind {
			continue
		}
		if err := s.flush(); err != nil {
			return err
		}
		if expired { // and only then, so that a busy subscriber costs no timer work for each block
			quiet.Reset(interval - time.Since(s.checkpoint))
			expired = false
		}
		select {
		case <-tip.passed:
		case <-ctx.Done():
		case <-quiet.C:
			expired = true
		}
	}
	return context.Cause(ctx)
}

// advance sends what follows the position, and moves past it.
func (s *subscriber) advance(ctx context.Context) error {
	if trimmed := s.hub.tip.Load().Trimmed; s.position < trimmed && trimmed != s.trimmed {
		removed, err := archive.Read(archive.InLane(ctx, archive.Bulk), s.hub.archive, func(tx *archive.Tx) (archive.Range, error) {
			return tx.Removed(&archive.Selection{Streams: s.matcher.Streams(), Prefixes: s.matcher.Prefixes()})
		})
		if s.trimmed, s.removed = trimmed, removed; err != nil {
			return s.hub.readFailure(ctx, err)
		}
	}
	if s.position < s.removed.Last {
		s.removed.First = s.position + 1
		return s.announce(s.removed)
	}
	b, cached := s.hub.cache.Get(key{after: s.position})
	if !cached {
		if err := s.flush(); err != nil { // the read may take a while
			return err
		}
		next, err := s.hub.next(ctx, s.position)
		if err != nil {
			return err
		}
		if next.missing != nil {
			return s.announce(*next.missing)
		}
		b = next.block
	}
	for i := range b.flushes {
		if f := &b.flushes[i]; f.sequence > s.position && b.height >= s.from {
			if err := s.sendFlush(ctx, b, f); err != nil {
				return err
			}
		}
	}
	if s.position = b.position; b.position >= s.boundary {
		s.complete = max(s.complete, b.height)
	}
	if !s.uncovered {
		return nil
	}
	return s.sendCheckpoint(b)
}

// sendFlush sends a flush's matches, or its proof. It reads only the pieces that it needs, one at a time.
func (s *subscriber) sendFlush(ctx context.Context, b *block, f *flush) error {
	if s.prove {
		if err := b.sendLeaves(f, s.partial, s.format, s.send); err != nil {
			return err
		}
	}
	if b.outline == nil {
		return s.sendParts(b, f)
	}
	for _, p := range f.pieces {
		if !slices.ContainsFunc(f.leaves[p.From:p.To], s.names) {
			continue
		}
		piece, err := s.hub.piece(ctx, b, p)
		if err == nil {
			err = s.sendParts(piece, &piece.flushes[p.Flush])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *subscriber) names(leaf types.JournalLeaf) bool { return s.matcher.Names(leaf.ID) != 0 }

func (s *subscriber) sendParts(b *block, f *flush) (err error) {
	for i := 0; i < len(f.leaves) && err == nil; i++ {
		switch leaf, p := f.leaves[i], &f.parts[i]; {
		case !s.names(leaf):
		case p.entries == nil:
			err = problemf(sse.CodeUnavailable, "retention has just removed the cell of %s at height %d; resume after the last checkpoint", leaf.ID, b.height)
		case s.prove:
			err = b.sendCell(leaf, p, s.format, s.send)
		default:
			err = b.sendMatches(leaf, p, s.matcher, s.format, s.send)
		}
	}
	return err
}

func (s *subscriber) announce(missing archive.Range) error {
	if s.position = missing.Last; missing.LastHeight < s.from {
		return nil
	}
	return s.send(s.format.encode(sse.Gap{
		FirstJournalSequence: missing.First, LastJournalSequence: missing.Last,
		FirstHeight: max(missing.FirstHeight, s.from), LastHeight: missing.LastHeight,
	}))
}

func (s *subscriber) send(message []byte) error {
	s.unflushed, s.uncovered = true, true
	return s.transport.send(message)
}

// sendCheckpoint shares the encoding of the block that it follows, if any.
func (s *subscriber) sendCheckpoint(after *block) (err error) {
	if after != nil && after.height == s.complete {
		err = s.send(after.encoded(&after.checkpoint, s.format, 0, func() any { return sse.Checkpoint{Height: after.height} }))
	} else {
		err = s.send(s.format.encode(sse.Checkpoint{Height: s.complete}))
	}
	s.uncovered, s.checkpoint = false, time.Now()
	return err
}

func (s *subscriber) flush() error {
	if !s.unflushed {
		return nil
	}
	s.unflushed = false
	return s.transport.flush()
}
