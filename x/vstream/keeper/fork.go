package keeper

import (
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// branch says where a fork leaves its parent.
type branch struct {
	parent   string
	sequence uint64 // 0 is the newest entry that is not terminal
}

// branchPoint returns the position that a fork continues from, charging for the
// parent's bytes before it works on them.
func (b *block) branchPoint(ctx sdk.Context, at branch) (*types.Position, error) {
	charge := ctx.GasMeter().ConsumeGas
	charge(gasParentLookup, "vstream find parent")
	if ctx.ExecMode() == sdk.ExecModeSimulate {
		// The parent may fill a cell before the transaction runs, and an estimate must cover that.
		charge(gasLargestParentCell, "vstream largest parent")
		charge = func(uint64, string) {}
	}
	if err := types.ValidateID(at.parent); err != nil {
		return nil, err
	}

	var raw []byte
	var err error
	if s, staged := b.stage(at.parent); staged {
		charge(gasReadPerByte*uint64(types.CellHeadBytes+s.bytes), "vstream read parent")
		if raw, err = b.encodeCell(at.parent, &s); err != nil {
			return nil, err
		}
	} else if raw = b.store.Get(types.StreamKey(at.parent)); raw != nil {
		charge(gasReadPerByte*uint64(len(raw)), "vstream read parent")
	} else {
		return nil, types.ErrStreamNotFound.Wrapf("the parent %s does not exist", at.parent)
	}
	head, err := types.DecodeHead(at.parent, raw)
	if err != nil {
		return nil, err
	}
	sequence, err := branchSequence(head, at.sequence)
	switch {
	case err != nil:
		return nil, err
	case sequence == head.Sequence:
		return position(head, sequence, head.Digest), nil
	case sequence == head.Prior.GetSequence():
		return head.Prior, nil
	}

	charge(gasHashPerByte*uint64(len(raw))+gasHashPerValue*(head.Sequence-head.Prior.GetSequence()), "vstream hash parent")
	var cell types.StreamCell
	if err := cell.Unmarshal(raw); err != nil {
		return nil, err
	}
	for offset, digest := range cell.Digests() {
		if cell.FirstSequence()+uint64(offset) == sequence {
			return position(head, sequence, digest[:]), nil
		}
	}
	return nil, types.ErrInvalidCell.Wrapf("%s lacks sequence %d", at.parent, sequence)
}

// branchSequence resolves a wanted sequence against those that the parent's cell vouches for.
func branchSequence(parent types.StreamHead, wanted uint64) (uint64, error) {
	oldest, newest := max(parent.Prior.GetSequence(), 1), parent.Sequence
	if parent.EndState != types.EndStateOpen {
		newest--
	}
	switch {
	case newest == 0:
		return 0, types.ErrBranchPoint.Wrapf("the only entry of %s is terminal", parent.ID)
	case wanted == 0:
		return newest, nil
	case wanted < oldest || wanted > newest:
		return 0, types.ErrBranchPoint.Wrapf("%s can be forked at sequences %d to %d, not at %d: "+
			"only at an entry in its current cell or just before it, and never at a terminal one", parent.ID, oldest, newest, wanted)
	}
	return wanted, nil
}

func existsError(id string) error {
	return types.ErrStreamExists.Wrapf("%s is taken, and a fork needs a new name", id)
}
