package publish

import (
	"context"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func hasEnded(head types.StreamHead) bool {
	return head.EndState == types.EndStateFinished || head.EndState == types.EndStateFailed
}

// open sets the sequences after which the input belongs, and notes the streams that have more.
func (e *engine) open(ctx context.Context, streams []*track) error {
	if len(streams) == 0 {
		return nil
	}
	began, first, since := time.Now(), e.options.FirstSequence, e.options.AfterHeight
	height, err := e.node.Newest(ctx)
	if err != nil {
		return err
	}
	heads, err := e.node.heads(ctx, streams, height)
	if err != nil {
		return err
	}
	for _, t := range streams {
		if next := heads[t.id].Sequence + 1; next < first {
			return pool.Fatal(fmt.Errorf("%w: the next sequence of %s is %d, not %d", ErrConflict, t.id, next, first))
		}
	}
	for _, t := range streams {
		head := heads[t.id]
		sequence := head.Sequence
		if t.resuming = first > 0 || since > 0; first > 0 {
			sequence = first - 1
		} else if since > 0 && head.Height > since && !head.Imported {
			sequence, t.since = 0, since
		}
		if t.assume(sequence, began); sequence < head.Sequence {
			e.unread = append(e.unread, t)
		} else {
			t.ended, t.foreign = hasEnded(head), !e.beginAfter(head)
		}
	}
	return nil
}

// findMoved looks for the streams that are not where a parcel expects them.
func (e *engine) findMoved(ctx context.Context, p *parcel, refusal error) error {
	heads, err := e.node.heads(ctx, p.streams, e.sender.Height())
	if err != nil {
		return err
	}
	moved := false
	for _, t := range p.streams {
		head, fork := heads[t.id], p.shares[t].entries[0].Parent != ""
		if head.Sequence <= t.sequence || e.options.DryRun && !hasEnded(head) && !fork {
			continue
		}
		moved = true
		if !fork {
			if t.resuming {
				e.unread = append(e.unread, t)
				continue
			}
			if adopted, err := e.adopt(ctx, t, head); err != nil {
				return err
			} else if adopted {
				continue
			}
		}
		e.stopAt(t.waiting[0], fmt.Errorf("%w: %s is at sequence %d, and this publisher left it at %d", ErrConflict, t.id, head.Sequence, t.sequence))
	}
	if !moved { // the simulation saw another height
		e.node.NextMempool()
		return txnode.Quietly(refusal)
	}
	return nil
}

// adopt goes on after entries that were committed before the stream was opened, and so were
// hidden by a node that was behind. It does not once the old sequence was told or sent.
func (e *engine) adopt(ctx context.Context, t *track, head types.StreamHead) (bool, error) {
	if hasEnded(head) || !t.assume(t.sequence, t.opened) {
		return false, nil
	}
	committed, err := e.node.CommitTime(ctx, head.Height)
	if txnode.Withheld(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return !committed.After(t.opened) && e.beginAfter(head) && t.assume(head.Sequence, t.opened), nil
}

// beginAfter keeps a repeat of the run from taking a head's entries for this run's own. It reports
// false if it is too late for that.
func (e *engine) beginAfter(head types.StreamHead) bool {
	if e.options.FirstSequence > 0 || head.Imported || head.Height <= e.progress.Height {
		return true
	}
	if !e.begun {
		e.progress.Height = head.Height
	}
	return !e.begun
}
