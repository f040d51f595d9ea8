package types

import (
	"crypto/sha256"
	"iter"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// MaxStoredCellBytes bounds any cell that a chain stores: a full one, and the
// terminal entry that is exempt from the limit.
const MaxStoredCellBytes = MaxCellBytes + MaxValueBytes + maxValueFraming

const (
	valuesField     = 15
	maxValueFraming = 4 // a value's tag and length
)

// DecodeCell decodes stored bytes and checks the result with [StreamCell.Validate].
func DecodeCell(raw []byte) (*StreamCell, error) {
	if len(raw) > MaxStoredCellBytes {
		return nil, wrapf(ErrInvalidCell, "it has %d bytes, and the limit is %d", len(raw), MaxStoredCellBytes)
	}
	cell := new(StreamCell)
	if err := cell.Unmarshal(raw); err != nil {
		return nil, wrapf(ErrInvalidCell, "%s", err)
	}
	if err := cell.Validate(); err != nil {
		return nil, err
	}
	return cell, nil
}

// DecodeHead decodes the fields before a stored cell's values, in constant time.
// It checks nothing, so it is for bytes from the chain's own store.
func DecodeHead(id string, raw []byte) (StreamHead, error) {
	end := 0
	for end < len(raw) {
		if field, _, _ := protowire.ConsumeTag(raw[end:]); field == valuesField {
			break
		}
		_, _, n := protowire.ConsumeField(raw[end:])
		if n < 0 {
			return StreamHead{}, wrapf(ErrInvalidCell, "%s: %v", id, protowire.ParseError(n))
		}
		end += n
	}
	var head StreamHead
	if err := head.Unmarshal(raw[:end]); err != nil {
		return StreamHead{}, wrapf(ErrInvalidCell, "%s: %v", id, err)
	}
	head.ID = id
	return head, nil
}

// Validate checks that the cell is well formed and that its values lead from the
// prior digest to its own. That shows the cell to be consistent, not genuine: only
// a proof, or a digest that links to one, does that.
func (m *StreamCell) Validate() error {
	if err := m.validateShape(); err != nil {
		return err
	}
	var last Digest
	for _, last = range m.Digests() { //nolint:revive // only the last digest is wanted
	}
	return m.validateDigest(last)
}

// ValidDigests is [StreamCell.Validate] for a caller who wants each value's digest too.
func (m *StreamCell) ValidDigests() ([]Digest, error) {
	if err := m.validateShape(); err != nil {
		return nil, err
	}
	digests := make([]Digest, len(m.Values))
	for offset, digest := range m.Digests() {
		digests[offset] = digest
	}
	if err := m.validateDigest(digests[len(digests)-1]); err != nil {
		return nil, err
	}
	return digests, nil
}

func (m *StreamCell) validateDigest(last Digest) error {
	if last != Digest(m.Digest) {
		return wrapf(ErrInvalidCell, "its values give digest %s, but it states %x", last, m.Digest)
	}
	return nil
}

func (m *StreamCell) validateShape() error {
	switch {
	case len(m.Values) == 0:
		return wrapf(ErrInvalidCell, "it has no values")
	case len(m.Values) > MaxCellValues+1:
		return wrapf(ErrInvalidCell, "it has %d values, and the limit is %d", len(m.Values), MaxCellValues)
	case m.Height < 1:
		return wrapf(ErrInvalidCell, "height %d is not positive", m.Height)
	case !ValidTime(m.Time):
		return wrapf(ErrInvalidCell, "time %s does not fit 64 bits of Unix nanoseconds", m.Time)
	case m.EndState < EndStateOpen || m.EndState > EndStateFailed:
		return wrapf(ErrInvalidCell, "end state %d is unknown", m.EndState)
	case len(m.Digest) != sha256.Size:
		return wrapf(ErrInvalidCell, "its digest has %d bytes, not %d", len(m.Digest), sha256.Size)
	case m.Sequence > math.MaxInt64 || m.Sequence < uint64(len(m.Values)) || m.FirstSequence()-1 != m.Prior.GetSequence():
		return wrapf(ErrInvalidCell, "sequence %d is not prior sequence %d plus its %d values",
			m.Sequence, m.Prior.GetSequence(), len(m.Values))
	case m.Prior == nil:
		return nil
	case m.Prior.Sequence == 0 || m.Prior.Height < 1:
		return wrapf(ErrInvalidCell, "its prior is sequence %d at height %d, and both must be positive", m.Prior.Sequence, m.Prior.Height)
	case len(m.Prior.Digest) != sha256.Size:
		return wrapf(ErrInvalidCell, "its prior digest has %d bytes, not %d", len(m.Prior.Digest), sha256.Size)
	}
	if err := ValidateID(m.Prior.Stream); err != nil {
		return wrapf(ErrInvalidCell, "its prior stream: %s", err)
	}
	return nil
}

// ValidTime reports whether t fits the digest's 64 bits of Unix nanoseconds. Any
// other time would hash like one that does.
func ValidTime(t time.Time) bool { return time.Unix(0, t.UnixNano()).Equal(t) }

// FirstSequence returns the sequence of the cell's first value.
func (m *StreamCell) FirstSequence() uint64 { return m.Sequence - uint64(len(m.Values)) + 1 }

// PriorDigest returns the digest of the history before the cell's first value.
func (m *StreamCell) PriorDigest() (d Digest) {
	copy(d[:], m.Prior.GetDigest())
	return d
}

// Kind returns the kind of the value at an offset. Only the last can be terminal.
func (m *StreamCell) Kind(offset int) EndState {
	if offset == len(m.Values)-1 {
		return m.EndState
	}
	return EndStateOpen
}

// Digests yields the offset and the digest of each value, hashing as it goes.
func (m *StreamCell) Digests() iter.Seq2[int, Digest] {
	return func(yield func(int, Digest) bool) {
		digest, first, unixNano := m.PriorDigest(), m.FirstSequence(), m.Time.UnixNano()
		for offset, value := range m.Values {
			digest = digest.Next(first+uint64(offset), m.Height, unixNano, m.Kind(offset), sha256.Sum256(value))
			if !yield(offset, digest) {
				return
			}
		}
	}
}
