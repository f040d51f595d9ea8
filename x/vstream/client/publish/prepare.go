package publish

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	errorsmod "cosmossdk.io/errors"

	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// prepare estimates a parcel, and hands it to the sender. It also returns nil after learning
// why the parcel will not do.
func (e *engine) prepare(ctx context.Context, p *parcel) error {
	if time.Since(e.limits.read) > limitsLife {
		return e.readLimits(ctx)
	}
	used, err := e.estimate(ctx, p)
	gas, blockGas := float64(used)*e.config.GasAdjustment, float64(e.limits.blockGas)
	_, refused := errors.AsType[*txnode.Refusal](err)
	switch several := len(p.groups) > 1; {
	case txnode.TooLarge(err):
		e.shrink(p, err)
	case several && errorsmod.IsOf(err, sdkerrors.ErrOutOfGas, types.ErrCellFull):
		e.limits.weight, e.limits.read = p.weight(p.params)/2, time.Time{}
	case errorsmod.IsOf(err, types.ErrWrongSequence, types.ErrStreamExists, types.ErrStreamEnded):
		return e.findMoved(ctx, p, err)
	case refused:
		return e.blame(ctx, p, err)
	case err != nil:
		return err
	case several && gas > blockGas:
		e.limits.weight = 0.95 * p.weight(p.params) * blockGas / gas
	case used > e.limits.blockGas && p.groups[0].entries[0].Parent == "": // a fork's estimate assumes the largest parent
		e.stopAt(p.groups[0], p.tooLarge(sdkerrors.ErrOutOfGas.Wrapf("%s needs %d gas, and the chain's blocks hold %d", p, used, e.limits.blockGas)))
	default:
		p.gas = uint64(min(gas*float64(1+p.failures()), blockGas))
		return e.launch(p)
	}
	return nil
}

func (e *engine) launch(p *parcel) error {
	if e.options.DryRun {
		e.commit(p)
		return nil
	}
	msgs, err := p.messages(true)
	if err != nil {
		return pool.Fatal(err)
	}
	if !e.begun && e.options.OnStart != nil {
		e.options.OnStart(e.progress.Height)
	}
	for _, t := range p.streams {
		t.reach(t.sequence) // from now on, further entries may be our own
		t.flying = true
	}
	e.begun = true
	p.Parcel, e.flying = e.sender.Add(msgs, p.gas), append(e.flying, p)
	e.sent.Store(true)
	return nil
}

// shrink halves the transactions after a node has refused the size of one.
func (e *engine) shrink(p *parcel, cause error) {
	if len(p.groups) > 1 {
		e.limits.bytes = p.bytes / 2
		return
	}
	e.stopAt(p.groups[0], p.tooLarge(fmt.Errorf("the node refuses a transaction with %s: %w", p, cause)))
}

// String describes a parcel of one group.
func (p *parcel) String() string {
	if p.values == 1 {
		return fmt.Sprintf("one value of %d bytes", len(p.groups[0].entries[0].Value))
	}
	return fmt.Sprintf("a group of %d values and %d bytes", p.values, p.bytes)
}

func (p *parcel) tooLarge(cause error) error {
	if p.values == 1 {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrGroupTooLarge, cause)
}

// blame stops at the first group that the chain refuses, once that is its last word. It looks
// for it by simulating ever shorter runs of the parcel's groups.
func (e *engine) blame(ctx context.Context, p *parcel, cause error) error {
	refusal, _ := errors.AsType[*txnode.Refusal](cause)
	if !e.sender.Final(refusal.Codespace == types.ModuleName || errors.Is(cause, sdkerrors.ErrInsufficientFunds)) {
		return txnode.Quietly(cause)
	}
	if !strings.Contains(refusal.Log, "message index") && !errors.Is(cause, sdkerrors.ErrOutOfGas) {
		return pool.Fatal(cause) // it is the transaction that is refused, whatever its messages
	}
	good, bad := 0, len(p.groups)
	for bad-good > 1 {
		middle := (good + bad) / 2
		_, err := e.simulate(ctx, p.of(p.groups[:middle]))
		if _, refused := errors.AsType[*txnode.Refusal](err); refused {
			bad, cause = middle, err
		} else if good = middle; err != nil {
			return err
		}
	}
	e.stopAt(p.groups[bad-1], cause)
	return nil
}
