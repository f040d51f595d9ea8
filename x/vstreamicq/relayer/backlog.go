package relayer

import (
	"context"
	"crypto/sha256"
	"errors"
	"iter"
	"slices"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

const (
	// maxStepBytes bounds the values of one message, their framing included.
	maxStepBytes = 256 << 10
	stepFraming  = 32
	// One link adds up to linkSteps anchors, with up to maxLinkHashes hashes.
	linkSteps     = 16
	maxLinkHashes = 4000
	// surveyCells bounds the reading that one round does for one query.
	surveyCells = 5000
)

// lineage says under which keys a backlog's entries are stored. An anchor does not, and
// the history that a fork inherited is under its ancestors' keys.
type lineage struct {
	holders  []streamtypes.Position // each key's newest entry, the newest key first
	next     streamtypes.Position   // where the survey goes on
	complete bool
}

var errSurveying = errors.New("the backlog is still being read")

// survey walks once from the newest cell back to the cursor, over as many rounds as that
// takes. No gas is spent on a backlog that has a gap or does not lead to the cursor.
func (p planner) survey(ctx context.Context) error {
	l := &p.lineage
	if l.complete {
		return nil
	}
	if l.holders == nil {
		l.next = endOf(streamtypes.Stream{ID: p.query.Request.Stream, Cell: p.cell})
		l.holders = []streamtypes.Position{l.next}
	}
	count := 0
	for stream, err := range p.source.Cells(ctx, l.next, p.query.Cursor.Sequence) {
		if err != nil {
			return err
		}
		if l.next = endOf(stream); stream.ID != l.holders[len(l.holders)-1].Stream {
			l.holders = append(l.holders, l.next)
		}
		if stream.Cell.Prior.GetSequence() <= p.query.Cursor.Sequence {
			if err := p.checkCursor(stream.Cell); err != nil {
				return err
			}
		} else if count++; count == surveyCells {
			return errSurveying
		}
	}
	l.complete = true
	return nil
}

func endOf(stream streamtypes.Stream) streamtypes.Position {
	return streamtypes.Position{Stream: stream.ID, Height: stream.Cell.Height, Sequence: stream.Cell.Sequence, Digest: stream.Cell.Digest}
}

// position returns where the source keeps an anchor's entry.
func (p planner) position(anchor types.Cursor) streamtypes.Position {
	at := streamtypes.Position{Stream: p.query.Request.Stream, Sequence: anchor.Sequence, Digest: anchor.Digest}
	for _, holder := range p.lineage.holders {
		if anchor.Sequence <= holder.Sequence {
			at.Stream = holder.Stream
		}
	}
	return at
}

// pastEntry is an entry of the backlog, and the history before it.
type pastEntry struct {
	step   types.Step
	before types.Cursor
}

// back yields verified entries from one position down to the one after the query's cursor.
func (p planner) back(ctx context.Context, from streamtypes.Position) iter.Seq2[pastEntry, error] {
	return func(yield func(pastEntry, error) bool) {
		cursor := p.query.Cursor.Sequence
		for stream, err := range p.source.Cells(ctx, from, cursor) {
			cell := stream.Cell
			if err == nil && cell.Prior.GetSequence() <= cursor {
				err = p.checkCursor(cell)
			}
			if err != nil {
				yield(pastEntry{}, err)
				return
			}
			entries := make([]pastEntry, len(cell.Values))
			before := types.Cursor{Sequence: cell.Prior.GetSequence(), Digest: cell.Prior.GetDigest()}
			for offset, digest := range cell.Digests() {
				step := types.Step{Height: cell.Height, UnixNano: cell.Time.UnixNano(), Kind: cell.Kind(offset), Data: cell.Values[offset]}
				entries[offset] = pastEntry{step, before}
				before = types.Cursor{Sequence: before.Sequence + 1, Digest: digest[:]}
			}
			for _, entry := range slices.Backward(entries) {
				if entry.before.Sequence < cursor || !yield(entry, nil) {
					return
				}
			}
		}
	}
}

// valuesThrough returns the entries from the cursor to a position, or nil if they need more room.
func (p planner) valuesThrough(ctx context.Context, last streamtypes.Position, room int) (values []types.Step, _ error) {
	for entry, err := range p.back(ctx, last) {
		if room -= len(entry.step.Data) + stepFraming; err != nil || room < 0 {
			return nil, err
		}
		values = append(values, entry.step)
	}
	slices.Reverse(values)
	return values, nil
}

// link carries trust back from an anchor, and leaves one wherever a message will be full.
func (p planner) link(ctx context.Context, from types.Cursor) (*step, error) {
	msg := &types.MsgLink{Relayer: p.relayer, QueryID: p.query.ID}
	// The run since the last anchor joins the message once it is full. The one that
	// reaches the cursor never does, as its hashes would prove nothing new.
	var (
		run   []types.Step
		start types.Cursor
		size  int
	)
	for entry, err := range p.back(ctx, p.position(from)) {
		if err != nil {
			return nil, err
		}
		entrySize := len(entry.step.Data) + stepFraming
		if len(run) == p.values || size+entrySize > maxStepBytes {
			msg.From, msg.Hashes, msg.Anchors = start, append(msg.Hashes, run...), append(msg.Anchors, start.Sequence)
			if run, size = run[:0], 0; len(msg.Anchors) == linkSteps || len(msg.Hashes)+p.values > maxLinkHashes {
				break
			}
		}
		hash := sha256.Sum256(entry.step.Data)
		entry.step.Data = hash[:]
		run, start, size = append(run, entry.step), entry.before, size+entrySize
	}
	slices.Reverse(msg.Hashes)
	slices.Reverse(msg.Anchors)
	return &step{msg: msg, size: msg.Size()}, nil
}
