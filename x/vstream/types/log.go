package types

import (
	"bytes"
	"crypto/sha256"
	"math"
	"math/bits"
	"slices"
)

// NewLogHead returns the log that starts at a journal's cell: with its newest entry as
// leaf 0, or empty if the cell is nil.
func NewLogHead(journal *StreamCell) LogHead {
	if journal == nil {
		return LogHead{FirstSequence: 1}
	}
	boundary := len(journal.Values[len(journal.Values)-1]) == 0
	return LogHead{FirstSequence: journal.Sequence}.Append(Digest(journal.Digest), boundary)
}

// DecodeLogHead decodes stored bytes and checks the result with [LogHead.Validate].
func DecodeLogHead(raw []byte) (*LogHead, error) {
	head := new(LogHead)
	if err := head.Unmarshal(raw); err != nil {
		return nil, wrapf(ErrInvalidLog, "%s", err)
	}
	if err := head.Validate(); err != nil {
		return nil, err
	}
	return head, nil
}

// LastSequence returns the sequence of the newest journal entry, which is 0 for an empty log.
func (m LogHead) LastSequence() uint64 { return m.FirstSequence + m.Leaves - 1 }

// Append returns the log with the digest of the journal's next entry, which may be an
// import's boundary. It leaves m, which must be valid, as it is.
func (m LogHead) Append(digest Digest, boundary bool) LogHead {
	// As in adding 1 to a binary number, each low bit that is set carries its peak into the new one.
	kept := len(m.Peaks) - bits.TrailingZeros64(^m.Leaves)
	m.Peaks = append(m.Peaks[:kept:kept], foldPeaks(m.Peaks[kept:], leafHash(digest[:])))
	m.Leaves++
	if boundary {
		m.Imports = append(slices.Clip(m.Imports), m.LastSequence())
	}
	return m
}

// Root returns the RFC 6962 root of a valid log.
func (m LogHead) Root() []byte {
	last := len(m.Peaks) - 1
	if last < 0 {
		return sha256.New().Sum(nil)
	}
	return foldPeaks(m.Peaks[:last], slices.Clone(m.Peaks[last]))
}

// foldPeaks returns the root of the tree made of the peaks and then the subtree right.
func foldPeaks(peaks [][]byte, right []byte) []byte {
	for _, left := range slices.Backward(peaks) {
		inner := sha256.Sum256(slices.Concat([]byte{1}, left, right))
		right = inner[:]
	}
	return right
}

func leafHash(leaf []byte) []byte {
	hash := sha256.Sum256(append([]byte{0}, leaf...))
	return hash[:]
}

// Validate checks the log's shape. Only a proof shows that its peaks are the chain's.
func (m LogHead) Validate() error {
	switch {
	case m.FirstSequence < 1 || m.FirstSequence > math.MaxInt64 || m.Leaves > math.MaxInt64-(m.FirstSequence-1):
		return wrapf(ErrInvalidLog, "%d entries from sequence %d do not lie within 1 to %d", m.Leaves, m.FirstSequence, int64(math.MaxInt64))
	case m.Leaves == 0 && m.FirstSequence != 1:
		return wrapf(ErrInvalidLog, "an empty log starts at sequence 1, not %d", m.FirstSequence)
	case len(m.Peaks) != bits.OnesCount64(m.Leaves):
		return wrapf(ErrInvalidLog, "size %d needs %d peaks, not %d", m.Leaves, bits.OnesCount64(m.Leaves), len(m.Peaks))
	}
	for i, peak := range m.Peaks {
		if len(peak) != sha256.Size {
			return wrapf(ErrInvalidLog, "peak %d has %d bytes, not %d", i, len(peak), sha256.Size)
		}
	}
	previous := m.FirstSequence - 1
	for _, boundary := range m.Imports {
		if boundary <= previous || boundary > m.LastSequence() {
			return wrapf(ErrInvalidLog, "imports must rise within sequences %d to %d, and %d does not", m.FirstSequence, m.LastSequence(), boundary)
		}
		previous = boundary
	}
	return nil
}

// ValidateAgainst checks the log's shape, and that it ends where the journal does, as far
// as the peaks can show. The journal's cell is nil if it has none.
func (m LogHead) ValidateAgainst(journal *StreamCell) error {
	if err := m.Validate(); err != nil {
		return err
	}
	if m.LastSequence() != journal.GetSequence() {
		return wrapf(ErrInvalidLog, "it ends at sequence %d, and the journal at %d", m.LastSequence(), journal.GetSequence())
	}
	if m.Leaves%2 == 1 && !bytes.Equal(m.Peaks[len(m.Peaks)-1], leafHash(journal.Digest)) {
		return wrapf(ErrInvalidLog, "its last peak is not the leaf of the journal's digest %x", journal.Digest)
	}
	return nil
}
