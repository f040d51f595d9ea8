package types

import (
	"crypto/sha256"
	"math"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

// The limits of one message.
const (
	// MaxProofBytes leaves room for the largest cell and its paths in both trees.
	MaxProofBytes = streamtypes.MaxStoredCellBytes + 32<<10
	// MaxAnswerValues bounds the values that an answer has beside its proof.
	MaxAnswerValues = 1000
	// MaxLinkHashes bounds the hashes of a link.
	MaxLinkHashes = 10_000
)

// ValidateBasic checks the message's form, so that a mempool refuses nonsense early.
func (m *MsgAnswer) ValidateBasic() error {
	proved := len(m.Proof) > 0
	switch {
	case !proved && len(m.Values) == 0:
		return ErrInvalidAnswer.Wrap("it has neither a proof nor values")
	case len(m.Proof) > MaxProofBytes:
		return ErrInvalidAnswer.Wrapf("its proof has %d bytes, and the limit is %d", len(m.Proof), MaxProofBytes)
	case proved && m.ProofHeight.Block == 0:
		return ErrInvalidAnswer.Wrap("its proof has no height")
	case m.AnchorOnly && len(m.Values) > 0:
		return ErrInvalidAnswer.Wrap("an answer that only anchors takes no values")
	case len(m.Values) > MaxAnswerValues:
		return ErrInvalidAnswer.Wrapf("it has %d values, and the limit is %d", len(m.Values), MaxAnswerValues)
	case len(m.Values) > 0 && (m.FirstSequence == 0 || m.FirstSequence > math.MaxInt64):
		return ErrInvalidAnswer.Wrapf("%d is not a sequence", m.FirstSequence)
	}
	return validateSteps(m.Values, 0, streamtypes.MaxValueBytes)
}

// ValidateBasic checks the message's form, so that a mempool refuses nonsense early.
func (m *MsgLink) ValidateBasic() error {
	if err := m.From.Validate(); err != nil {
		return err
	}
	if len(m.Hashes) == 0 || len(m.Hashes) > MaxLinkHashes {
		return ErrInvalidAnswer.Wrapf("a link has 1 to %d hashes, not %d", MaxLinkHashes, len(m.Hashes))
	}
	if len(m.Anchors) == 0 {
		return ErrInvalidAnswer.Wrap("the link names no sequence to anchor")
	}
	lowest, end := m.From.Sequence, m.From.Sequence+uint64(len(m.Hashes))
	for _, sequence := range m.Anchors {
		if sequence < lowest || sequence >= end {
			return ErrInvalidAnswer.Wrapf("anchors must rise from %d to %d, and %d does not", m.From.Sequence, end-1, sequence)
		}
		lowest = sequence + 1
	}
	return validateSteps(m.Hashes, sha256.Size, sha256.Size)
}

func validateSteps(steps []Step, minBytes, maxBytes int) error {
	for i, step := range steps {
		// The digest covers one byte of the kind, so an unknown kind could pass for a known one.
		if step.Kind < streamtypes.EndStateOpen || step.Kind > streamtypes.EndStateFailed {
			return ErrInvalidAnswer.Wrapf("entry %d has the unknown kind %d", i, step.Kind)
		}
		if len(step.Data) < minBytes || len(step.Data) > maxBytes {
			return ErrInvalidAnswer.Wrapf("entry %d has %d bytes, and must have %d to %d", i, len(step.Data), minBytes, maxBytes)
		}
	}
	return nil
}

// Next returns the cursor after a step whose value has the given hash.
func (m Cursor) Next(step Step, valueHash [sha256.Size]byte) Cursor {
	var digest streamtypes.Digest
	copy(digest[:], m.Digest)
	digest = digest.Next(m.Sequence+1, step.Height, step.UnixNano, step.Kind, valueHash)
	return Cursor{Sequence: m.Sequence + 1, Digest: digest[:]}
}

// Cursor returns the history up to and including the entry.
func (m Entry) Cursor() Cursor { return Cursor{Sequence: m.Sequence, Digest: m.Digest} }
