package journal

import (
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Holds reports whether the cell, which may be nil, has a value with that sequence.
func Holds(cell *types.StreamCell, sequence uint64) bool {
	return cell != nil && cell.FirstSequence() <= sequence && sequence <= cell.Sequence
}

// DigestAt returns the digest of a sequence, and whether the cell, which may be nil, holds it.
func DigestAt(cell *types.StreamCell, sequence uint64) (digest types.Digest, held bool) {
	if !Holds(cell, sequence) {
		return digest, false
	}
	if sequence == cell.Sequence {
		return types.Digest(cell.Digest), true
	}
	for offset, digest := range cell.Digests() {
		if cell.FirstSequence()+uint64(offset) == sequence {
			return digest, true
		}
	}
	return digest, false
}

// Cut returns a valid cell as it stood when sequence was its last, or nil if it does
// not hold that sequence.
func Cut(cell *types.StreamCell, sequence uint64) *types.StreamCell {
	digest, held := DigestAt(cell, sequence)
	if !held {
		return nil
	} else if sequence == cell.Sequence {
		return cell
	}
	cut := *cell
	cut.Sequence, cut.Digest, cut.EndState = sequence, digest[:], types.EndStateOpen
	cut.Values = slices.Clone(cell.Values[:sequence-cell.FirstSequence()+1])
	return &cut
}

// From returns a valid cell without its values before a sequence, which it must hold.
func From(cell *types.StreamCell, sequence uint64) *types.StreamCell {
	if sequence == cell.FirstSequence() {
		return cell
	}
	rest := *cell
	rest.Prior = &types.Position{Height: cell.Height, Sequence: sequence - 1, Digest: digestBefore(cell, sequence)}
	rest.Values = cell.Values[sequence-cell.FirstSequence():]
	return &rest
}
