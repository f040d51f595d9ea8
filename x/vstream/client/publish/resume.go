package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var fingerprintSeed = maphash.MakeSeed()

// fingerprint stands for an entry in 8 bytes, so that millions can be held.
func fingerprint(kind types.EndState, value []byte) uint64 {
	return maphash.Bytes(fingerprintSeed, value) + uint64(kind)
}

// skipPublished passes over the groups that their streams have already.
func (e *engine) skipPublished() {
	comparing := false
	for t := range e.active {
		comparing = comparing || len(t.ahead) > 0
	}
	if !comparing {
		return
	}
	for _, g := range slices.Clone(e.groups) {
		if e.stopped(g) {
			return
		}
		if slices.ContainsFunc(g.entries, func(each entry) bool { return len(each.track.ahead) > 0 }) && !e.skip(g) {
			return
		}
	}
}

// skip compares a group with what its streams have, and reports whether that is the group.
func (e *engine) skip(g *group) bool {
	if slices.ContainsFunc(g.entries, func(each entry) bool { return each.track.flying }) {
		return false
	}
	offsets := map[*track]int{}
	for _, each := range g.entries {
		t, offset := each.track, offsets[each.track]
		switch offsets[t]++; {
		case offset >= len(t.ahead) && !g.reread:
			// The earlier run's last transaction may have arrived between two reads.
			g.reread = true
			for _, other := range g.entries {
				if other.track.resuming && !slices.Contains(e.unread, other.track) {
					e.unread = append(e.unread, other.track)
				}
			}
			return false
		case offset >= len(t.ahead):
			e.stopAt(g, fmt.Errorf("%w: other streams have their part of an atomic group, and %s does not", ErrConflict, t.id))
			return false
		case t.ahead[offset] != fingerprint(each.Kind, each.Value):
			e.stopAt(g, fmt.Errorf("%w: %s already has another entry at sequence %d", ErrConflict, t.id, t.sequence+uint64(offset)+1))
			return false
		}
	}
	for t, count := range offsets {
		t.ahead = t.ahead[count:]
		t.reach(t.sequence + uint64(count))
	}
	e.progress.Skipped += len(g.entries)
	e.finish(g)
	return true
}

// readAhead notes the entries that the unread streams have after their sequences, all at one
// height. Each cell has a time-out of its own.
func (e *engine) readAhead(ctx context.Context) error {
	if len(e.unread) == 0 {
		return nil
	}
	var height int64
	err := e.retry(ctx, func(ctx context.Context) (err error) {
		height, err = e.node.Height(ctx)
		return err
	})
	if err == nil {
		err = sideBySide(ctx, e.unread, func(ctx context.Context, _ int, t *track) error { return e.readEntries(ctx, t, height) })
	}
	if err == nil {
		e.unread = nil
	}
	return err
}

func (e *engine) readEntries(ctx context.Context, t *track, height int64) error {
	var cell *types.StreamCell
	err := e.retry(ctx, func(ctx context.Context) (err error) {
		cell, err = e.node.cell(ctx, t.id, height)
		return err
	})
	if err != nil {
		return fmt.Errorf("opening %s: %w", t.id, err)
	}
	next, first := cell.GetSequence()+1, t.sequence+1
	var ahead []uint64
	for sequence := next - 1; sequence >= first; sequence-- {
		if sequence < cell.FirstSequence() {
			if t.since > 0 && (cell.Prior.GetStream() != t.id || cell.Prior.Height <= t.since || cell.Prior.Height >= cell.Height) {
				first = sequence + 1
				break
			}
			if cell, err = e.priorCell(ctx, t, cell); err != nil && t.since > 0 {
				return fmt.Errorf("cannot compare sequence %d of %s: %w; use a node that has the state since height %d", sequence, t.id, err, t.since)
			} else if err != nil {
				return fmt.Errorf("cannot compare sequence %d of %s: %w; leave out the %d values that the stream has, and resume at sequence %d",
					sequence, t.id, err, next-first, next)
			}
		}
		offset := int(sequence - cell.FirstSequence())
		ahead = append(ahead, fingerprint(cell.Kind(offset), cell.Values[offset]))
	}
	slices.Reverse(ahead)
	t.ahead, t.since = ahead, 0
	t.reach(first - 1)
	return nil
}

var errNoHistory = errors.New("the node does not have it")

func (p *Publisher) priorCell(ctx context.Context, t *track, cell *types.StreamCell) (prior *types.StreamCell, err error) {
	if cell.Prior.GetStream() != t.id {
		return nil, errors.New("it was inherited from the fork's parent")
	}
	if cell.Imported {
		return nil, errNoHistory
	}
	err = p.retry(ctx, func(ctx context.Context) error {
		return pool.Fatal(pool.Seek(ctx, pool.Forever, func() (err error) {
			prior, err = p.node.cell(ctx, t.id, max(cell.Height-1, 1))
			return err
		}))
	})
	if _, denied := errors.AsType[*pool.Denial](err); denied || err == nil && !bytes.Equal(prior.GetDigest(), cell.Prior.Digest) {
		return nil, errNoHistory
	}
	return prior, err
}
