package keeper

import (
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// head returns a stream's head, staged values included, or ErrStreamNotFound.
func (b *block) head(id string) (types.StreamHead, error) {
	if s, staged := b.stage(id); staged {
		raw, err := b.encodeHead(id, &s, 0)
		if err != nil {
			return types.StreamHead{}, err
		}
		return types.DecodeHead(id, raw)
	}
	raw := b.store.Get(types.StreamKey(id))
	if raw == nil {
		return types.StreamHead{}, types.ErrStreamNotFound.Wrap(id)
	}
	return types.DecodeHead(id, raw)
}

// storedTip returns the position of the newest entry in a stream's stored cell, or
// nil if there is no such stream. A stream that has ended is an error.
func (b *block) storedTip(id string) (*types.Position, error) {
	raw := b.store.Get(types.StreamKey(id))
	if raw == nil {
		return nil, nil
	}
	head, err := types.DecodeHead(id, raw)
	if err != nil {
		return nil, err
	}
	if head.EndState != types.EndStateOpen {
		return nil, endedError(id, head.EndState, head.Sequence)
	}
	return position(head, head.Sequence, head.Digest), nil
}

// position names an entry of the cell with the given head.
func position(head types.StreamHead, sequence uint64, digest []byte) *types.Position {
	return &types.Position{
		Stream:   head.ID,
		Height:   head.Height,
		Sequence: sequence,
		Offset:   uint32(sequence - head.Prior.GetSequence() - 1),
		Digest:   digest,
	}
}

func endedError(id string, state types.EndState, sequence uint64) error {
	how := "finished"
	if state == types.EndStateFailed {
		how = "failed"
	}
	return types.ErrStreamEnded.Wrapf("%s %s at sequence %d; publish under another name, or fork it", id, how, sequence)
}
