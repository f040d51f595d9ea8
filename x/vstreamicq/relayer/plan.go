package relayer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	commitmenttypes "github.com/cosmos/ibc-go/v10/modules/core/23-commitment/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/client"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// step is the next message for one query.
type step struct {
	task    *task
	from    progress
	msg     sdk.Msg
	size    int
	proves  bool // it needs the client to have the snapshot's header
	entries int  // at most this many are delivered

	unsimulated bool // the node has refused the size of its simulation
}

// plan returns a query's next step, or nil if the snapshot has nothing for it.
func (r *Relayer) plan(ctx context.Context, t *task, snapshot *client.Snapshot) (*step, error) {
	shown, err := r.destination.show(ctx, t.query.ID)
	if err != nil {
		return nil, err
	}
	q := shown.Query
	at := progress{cursor: q.Cursor.Sequence}
	for _, anchor := range shown.Anchors {
		at.anchors += anchor.Sequence
	}
	if t.sent {
		if t.sent = false; at == t.sentAt {
			return nil, errors.New("the last message changed nothing: the consumer is busy, or the transaction failed")
		}
		t.failures = 0
		t.pauses.Reset()
	}

	cell, state := snapshot.Cell(q.Request.Stream), r.stateAt(snapshot.Height)
	if q.Status != types.StatusOpen || cell.GetSequence() <= q.Cursor.Sequence || !state.After(q.Request.AfterHeight) ||
		q.Excludes(cell.EndState, cell.Values[len(cell.Values)-1]) {
		return nil, nil
	}
	if limit := time.Duration(q.Request.MaxAgeSeconds) * time.Second; limit > 0 && time.Since(snapshot.Header.Time) > limit {
		return nil, fmt.Errorf("the source's newest header is older than the query's maximum age of %s", limit)
	}

	t.query = q
	p := planner{task: t, source: r.config.Source, relayer: r.destination.address, cell: cell}
	if p.proved, err = p.proof(snapshot, r.stateAt(snapshot.Header.Height)); err != nil {
		return nil, err
	}
	s := answerStep(p.proved, 1)
	if q.Request.Mode == types.ModeEvery {
		if s, err = p.every(ctx, shown.Anchors); err != nil {
			return nil, err
		}
	}
	s.task, s.from = t, at
	return s, nil
}

func answerStep(msg *types.MsgAnswer, entries int) *step {
	return &step{msg: msg, size: msg.Size(), proves: len(msg.Proof) > 0, entries: entries}
}

// planner works out one step of a query.
type planner struct {
	*task
	source  *client.Client
	relayer string
	cell    *streamtypes.StreamCell // the stream's newest
	proved  *types.MsgAnswer        // an answer with only its proof
}

func (p planner) proof(snapshot *client.Snapshot, height types.Height) (*types.MsgAnswer, error) {
	_, ops := snapshot.Proof(p.query.Request.Stream)
	proof, err := commitmenttypes.ConvertProofs(ops)
	if err != nil {
		return nil, err
	}
	msg := &types.MsgAnswer{Relayer: p.relayer, QueryID: p.query.ID, ProofHeight: height}
	msg.Proof, err = proof.Marshal()
	return msg, err
}

// every plans for a follow of every value. What fits one message goes with the proof.
// A longer backlog is anchored at its end, linked back by hashes, and then delivered
// from anchor to anchor.
func (p planner) every(ctx context.Context, anchors []types.Cursor) (*step, error) {
	cursor := p.query.Cursor.Sequence
	reach := cursor + uint64(p.values)
	if len(anchors) == 0 && p.cell.Sequence <= reach {
		if s, err := p.withProof(ctx); s != nil || err != nil {
			return s, err
		}
	}
	if err := p.survey(ctx); err != nil {
		return nil, err
	}
	if len(anchors) == 0 {
		p.proved.AnchorOnly = true
		return answerStep(p.proved, 0), nil
	}

	// Others may have set anchors closer together than we would, so try the farthest first.
	within := slices.DeleteFunc(slices.Clone(anchors), func(anchor types.Cursor) bool { return anchor.Sequence > reach })
	for count := len(within); count > 0; count /= 2 {
		values, err := p.valuesThrough(ctx, p.position(within[count-1]), maxStepBytes)
		if err != nil {
			return nil, err
		}
		if values != nil {
			return answerStep(&types.MsgAnswer{Relayer: p.relayer, QueryID: p.query.ID, FirstSequence: cursor + 1, Values: values}, len(values)), nil
		}
	}
	return p.link(ctx, anchors[0])
}

// withProof returns the step that catches up at once, or nil if that is too large.
func (p planner) withProof(ctx context.Context) (*step, error) {
	cursor, msg := p.query.Cursor, *p.proved
	if p.cell.Prior.GetSequence() > cursor.Sequence {
		values, err := p.valuesThrough(ctx, *p.cell.Prior, maxStepBytes-len(msg.Proof))
		if values == nil {
			return nil, err
		}
		msg.FirstSequence, msg.Values = cursor.Sequence+1, values
	} else if err := p.checkCursor(p.cell); err != nil {
		return nil, err
	}
	return answerStep(&msg, int(p.cell.Sequence-cursor.Sequence)), nil
}

// checkCursor compares the query's cursor with the cell that holds the entry after it.
func (p planner) checkCursor(cell *streamtypes.StreamCell) error {
	cursor, digest := p.query.Cursor, cell.PriorDigest()
	for offset, next := range cell.Digests() {
		if cell.FirstSequence()+uint64(offset) > cursor.Sequence {
			break
		}
		digest = next
	}
	if cursor.Sequence > 0 && !bytes.Equal(digest[:], cursor.Digest) {
		return fmt.Errorf("its cursor has the digest %x at sequence %d, and the stream has %s: it is from another history, so its owner has to cancel it",
			cursor.Digest, cursor.Sequence, digest)
	}
	return nil
}
