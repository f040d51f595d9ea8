package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxFailures bounds the transactions of a group that fail in a block, since each costs its fee.
const maxFailures = 3

var errNoResults = errors.New("a transaction had no effect, and the node does not give the results that would say why")

// settle deals with the parcels that are decided. The groups of one that did not succeed are
// packed again, and the simulation then names a cause that has lasted.
func (e *engine) settle(ctx context.Context) error {
	for {
		i := slices.IndexFunc(e.flying, func(p *parcel) bool { return p.Fate != txnode.Pending })
		if e.sent.Store(len(e.flying) > 0); i < 0 {
			return nil
		}
		p := e.flying[i]
		if err := e.readState(ctx, p); err != nil {
			return err
		}
		e.flying = slices.Delete(e.flying, i, i+1)
		for _, t := range p.streams {
			t.flying = false
		}
		switch {
		case p.Fate == txnode.Committed:
			e.commit(p)
		case p.Fate == txnode.Failed:
			e.sample = sample{}
			if err := e.fail(p); err != nil {
				return err
			}
		case p.Fate == txnode.Dropped:
		case txnode.TooLarge(p.Err):
			e.shrink(p, p.Err)
		case txnode.Withheld(p.Err):
			return pool.Fatal(fmt.Errorf("the provider takes no transactions: %w", p.Err))
		case errors.Is(p.Err, sdkerrors.ErrInsufficientFee):
			return pool.Fatal(fmt.Errorf("%w; set gas prices that the node accepts", p.Err))
		default:
			return pool.Fatal(p.Err)
		}
	}
}

func (e *engine) commit(p *parcel) {
	for t, s := range p.shares {
		t.reach(max(t.sequence, s.branch) + uint64(len(s.entries)))
		t.resuming, t.vetted = false, t.vetted || s.values > 0 && s.entries[0].Parent == ""
	}
	e.limits.relax()
	e.progress.Transactions++
	e.progress.Gas += p.gas
	e.progress.Fees = e.progress.Fees.Add(e.sender.Fee(p.gas)...)
	for _, g := range p.groups {
		e.finish(g)
	}
}

// fail returns the error to report, unless the failure is the last.
func (e *engine) fail(p *parcel) error {
	err := p.Err
	if p.Result != nil {
		err = fmt.Errorf("a transaction failed in its block: %w", explainExec(p.Result.Err))
	}
	for _, g := range p.groups {
		if g.failures++; g.failures >= maxFailures {
			e.stopAt(g, err)
			return nil
		}
	}
	return err
}

func (p *parcel) failures() (most int) {
	for _, g := range p.groups {
		most = max(most, g.failures)
	}
	return most
}

// readState learns from the cells what a result does not tell: where a fork branched, and
// whether a parcel without a result succeeded.
func (e *engine) readState(ctx context.Context, p *parcel) error {
	if p.Fate != txnode.Committed && p.Fate != txnode.Unread {
		return nil
	}
	// A transaction is atomic, so where its block is known, one stream tells of all.
	var streams []*track
	for i, t := range p.streams {
		if p.shares[t].entries[0].Parent != "" || p.Fate == txnode.Unread && (i == 0 || p.Height == 0) {
			streams = append(streams, t)
		}
	}
	found := make([]bool, len(streams))
	err := sideBySide(ctx, streams, func(ctx context.Context, i int, t *track) (err error) {
		found[i], err = e.holds(ctx, p, t)
		return err
	})
	switch there := !slices.Contains(found, false); {
	case err != nil:
		return err
	case there && (p.Fate == txnode.Committed || !p.Unindexed && !p.hasRival()):
		p.Fate = txnode.Committed
	case p.Fate == txnode.Committed:
		return fmt.Errorf("the node says that a fork succeeded at height %d, but does not have it", p.Height)
	case there:
		// A resumed run goes on to compare, as it does not matter to it whose the values are.
		if p.Fate = txnode.Dropped; slices.ContainsFunc(p.streams, func(t *track) bool { return !t.resuming }) {
			e.doubt = fmt.Errorf("%w: %s has the values, but the nodes cannot show whose transaction put them there", ErrUnknownOutcome, p.streams[0].id)
			e.stopAt(p.groups[0], e.doubt)
		}
	default:
		p.Fate, p.Err, p.Result = txnode.Failed, errNoResults, nil
	}
	return nil
}

// holds reports whether a stream has a parcel's entries where they belong.
func (e *engine) holds(ctx context.Context, p *parcel, t *track) (bool, error) {
	s, height := p.shares[t], p.Height
	if height == 0 {
		height = e.sender.Height()
	}
	cell, err := e.node.cell(ctx, t.id, height)
	for err == nil && cell != nil && cell.Prior.GetStream() == t.id && cell.Prior.Sequence > t.sequence {
		cell, err = e.priorCell(ctx, t, cell)
	}
	if err != nil || cell == nil || p.Height != 0 && cell.Height != p.Height || len(cell.Values) < len(s.entries) {
		return false, err
	}
	for i, each := range s.entries {
		if cell.Kind(i) != each.Kind || !bytes.Equal(cell.Values[i], each.Value) {
			return false, nil
		}
	}
	if parent := s.entries[0].Parent; parent != "" {
		s.branch = cell.Prior.GetSequence()
		return cell.Prior.GetStream() != t.id, nil
	}
	return cell.Prior.GetSequence() == t.sequence, nil
}

// hasRival reports whether another transaction of the parcel's block names its first stream. The
// values being there then does not show who put them there.
func (p *parcel) hasRival() bool {
	// Every message of the module starts with these two fields.
	mention, err := (&types.MsgUpdateState{Owner: p.publisher.address, Name: p.streams[0].name}).Marshal()
	return err != nil || slices.ContainsFunc(p.Others, func(tx []byte) bool { return bytes.Contains(bytes.ToLower(tx), bytes.ToLower(mention)) })
}
