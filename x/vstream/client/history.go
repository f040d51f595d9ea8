package client

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// A HistoryOption makes [Client.History] start before the newest entry.
type HistoryOption func(*history)

// FromHeight starts with the entry that was newest after the block at that height.
func FromHeight(height int64) HistoryOption { return func(h *history) { h.height = height } }

// FromSequence starts with the entry of that sequence, which is found by bisection.
func FromSequence(sequence uint64) HistoryOption { return func(h *history) { h.sequence = sequence } }

// History yields a stream's entries newest first, down to sequence 1, through those
// that a fork inherited. If no source has the rest it ends with a [*GapError], and
// if there is no entry to start from, with [ErrNotFound].
func (c *Client) History(ctx context.Context, id string, options ...HistoryOption) iter.Seq2[Entry, error] {
	return iterate(ctx, c, id, func(ctx context.Context, send func(Entry) error) error {
		h := &history{client: c, id: id, height: unbounded, sequence: unbounded}
		for _, option := range options {
			option(h)
		}
		return h.read(ctx, send)
	})
}

// Cells yields the cell that holds an entry, cut after that entry, and then the cells
// before it, down to the one that holds after+1. Each comes with the ID whose key
// held it, which is an ancestor's past a fork.
//
// The caller vouches for from's stream, sequence and digest, as for the Prior of a
// proved cell; its height is a hint, and may be 0. The cells are verified against that
// digest, apart from the fields that it does not cover.
func (c *Client) Cells(ctx context.Context, from types.Position, after uint64) iter.Seq2[types.Stream, error] {
	return iterate(ctx, c, from.Stream, func(ctx context.Context, send func(types.Stream) error) error {
		if len(from.Digest) != len(types.Digest{}) {
			return reader.BadRequestf("a digest has %d bytes, not %d", len(types.Digest{}), len(from.Digest))
		}
		link := source.Link{Stream: from.Stream, Sequence: from.Sequence, Digest: types.Digest(from.Digest), Height: from.Height}
		cells := walk.FromLink(c.reader.WalkOptions(c.reader.Config.Timeout), link)
		for stream, err := range cells.Back(ctx, after) {
			if err == nil {
				err = send(stream)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

const unbounded = math.MaxInt64

// history is one run of [Client.History].
type history struct {
	client   *Client
	id       string
	height   int64
	sequence uint64
	period   period
}

func (h *history) read(ctx context.Context, send func(Entry) error) error {
	first, last, err := h.bounds(ctx)
	if err != nil {
		return err
	}
	if h.period.since.IsZero() || first.First.Sequence > 0 { // or else nothing had reached the start
		err = h.walk(ctx, first.Sequence, last, send)
	}
	if err != nil || first.Doubt == nil {
		return err
	}
	return first.Doubt
}

// walk yields the entries after a sequence, and before the period's end.
func (h *history) walk(ctx context.Context, after uint64, last reader.Boundary, send func(Entry) error) error {
	options, newest := h.client.reader.WalkOptions(h.client.reader.Config.Timeout), h.sequence
	if !h.period.until.IsZero() {
		newest = min(newest, last.Sequence)
	}
	var start *types.StreamCell
	cells := walk.FromLink(options, last.First)
	if last.First.Sequence == 0 || h.height != unbounded || h.sequence != unbounded {
		var err error
		if start, err = h.provedStart(ctx); err != nil {
			return err
		}
		cells = walk.FromCell(options, types.Stream{ID: h.id, Cell: start})
	}
	// Where the start is newer than asked, the walk skips verified entries up to the
	// boundary, so a source cannot pass off an older cell as the one that was current.
	skipping, newer := start != nil && !start.Imported, start
	for stream, err := range cells.Back(ctx, after) {
		if err != nil {
			return err
		}
		if skipping {
			if skipping, err = h.afterBoundary(ctx, stream.Cell, newer); err != nil {
				return err
			}
		}
		if newer = stream.Cell; skipping {
			continue
		}
		for _, entry := range slices.Backward(slices.Collect(Entries(h.client.ChainID(), h.id, stream.Cell))) {
			if entry.Sequence > newest || entry.Sequence <= after {
				continue
			}
			if err := send(entry); err != nil {
				return err
			}
		}
	}
	if skipping && after == 0 {
		return fmt.Errorf("%w: %s has no entry at or before height %d", ErrNotFound, h.id, h.height)
	}
	return nil
}

// provedStart returns a proved cell at or after the one to start from, as close to it as it can.
func (h *history) provedStart(ctx context.Context) (*types.StreamCell, error) {
	c := h.client
	if h.height < 1 || h.sequence < 1 {
		return nil, reader.BadRequestf("heights and sequences start at 1")
	}
	read := reader.HeadRead{IDs: []string{h.id}, Committed: true, Patience: c.reader.Config.Timeout}
	if h.height != unbounded {
		read.Committed, read.Through = false, h.height
	}
	snapshot, err := c.reader.Head(ctx, read)
	if err != nil {
		return nil, err
	}
	if head := snapshot.Cell(h.id); head != nil && !head.Imported && head.Height > h.height {
		if past := c.reader.ProvePast(ctx, h.id, h.height); past != nil {
			snapshot = past
		}
	}
	newest, err := c.snapshot(snapshot).Latest(h.id)
	if err != nil {
		return nil, err
	}
	start := snapshot.Cell(h.id)
	switch {
	case h.sequence == unbounded || journal.Holds(start, h.sequence):
		return start, nil
	case h.sequence > newest.Sequence:
		return nil, fmt.Errorf("%w with sequence %d: %s is at sequence %d", ErrNotFound, h.sequence, h.id, newest.Sequence)
	}

	var height int64
	_ = c.reader.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) (err error) { // failing that, the walk finds it
		height, err = e.Source.Locate(ctx, h.id, h.sequence)
		return err
	})
	if past := c.reader.ProvePast(ctx, h.id, min(height, snapshot.Height)); past != nil && journal.Holds(past.Cell(h.id), h.sequence) {
		return past.Cell(h.id), nil
	}
	return start, nil
}

// afterBoundary reports whether a verified cell was published after the height asked
// for. A cell from before a restart from an export never was, whatever its height;
// but without a proof its imported flag is only a claim, so heights and times decide.
func (h *history) afterBoundary(ctx context.Context, cell, newer *types.StreamCell) (bool, error) {
	if cell.Height <= h.height || cell.Height > newer.Height {
		return false, nil
	}
	if h.client.reader.Light == nil {
		return !cell.Imported, nil
	}
	root := h.client.reader.Light.Root()
	switch {
	case cell.Height >= root.Height && cell.Time.Before(root.Time):
		return false, nil
	case !cell.Imported:
		return true, nil
	case cell.Height >= root.Height: // an export keeps the genesis time, so the root may be the older
		header, err := h.client.Header(ctx, cell.Height)
		return err == nil && header.Time.Equal(cell.Time), err
	}
	return false, fmt.Errorf("%w: sequence %d of %s is said to be from an earlier chain, which takes a trust root at or below height %d to verify",
		ErrUnavailable, cell.Sequence, h.id, cell.Height)
}
