package archive

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
)

// Subtree names a perfect subtree of the log: twice the index of its first leaf, plus its
// number of leaves. So the leaves are 1, 3, 5 and so on, and a parent lies midway between
// its children. The numbers are stored and exported.
type Subtree uint64

// Hashes holds the roots of some subtrees.
type Hashes map[Subtree][]byte

func leafAt(index uint64) Subtree { return Subtree(2*index + 1) }

func (s Subtree) width() Subtree   { return s & -s }
func (s Subtree) sibling() Subtree { return s ^ 2*s.width() }
func (s Subtree) parent() Subtree  { return min(s, s.sibling()) + s.width() }

func (s Subtree) String() string {
	first := (s - s.width()) / 2
	return fmt.Sprintf("leaves %d to %d", uint64(first), uint64(first+s.width()-1))
}

// seal returns a hash as it is stored, followed by a checksum. Nothing else would show
// damage to a peak, and readers take a server that gives a wrong path for a liar.
func (s Subtree) seal(hash []byte) []byte {
	sum := crc32.ChecksumIEEE(binary.BigEndian.AppendUint64(slices.Clip(hash), uint64(s)))
	return binary.BigEndian.AppendUint32(slices.Clip(hash), sum)
}

func (s Subtree) unseal(sealed []byte) (hash []byte, _ error) {
	hash = sealed[:max(len(sealed)-crc32.Size, 0)]
	if !bytes.Equal(sealed, s.seal(hash)) {
		return nil, damagef(Site{Tree: true}, "its tree's hash for the log's %s fails its checksum", s)
	}
	return hash, nil
}

// span is the leaves from start up to end that lie under one node of an RFC 6962 tree.
type span struct{ start, end uint64 }

// peaks returns the perfect subtrees that make up a span, the largest first.
func (s span) peaks() (peaks []Subtree) {
	for s.start < s.end {
		width := uint64(1) << (bits.Len64(s.end-s.start) - 1)
		peaks = append(peaks, Subtree(2*s.start+width))
		s.start += width
	}
	return peaks
}

// auditSpans returns what the hashes of a leaf's audit path cover, from the leaf upward.
func auditSpans(index, size uint64) (spans []span) {
	for s := (span{0, size}); s.end-s.start > 1; {
		if split := s.start + 1<<(bits.Len64(s.end-s.start-1)-1); index < split {
			spans, s.end = append(spans, span{split, s.end}), split
		} else {
			spans, s.start = append(spans, span{s.start, split}), split
		}
	}
	slices.Reverse(spans)
	return spans
}

// root returns a span's hash, or nil if one of its peaks is not among the hashes.
func (h Hashes) root(s span) (root []byte) {
	for _, peak := range slices.Backward(s.peaks()) {
		switch hash := h[peak]; {
		case hash == nil:
			return nil
		case root == nil:
			root = hash
		default:
			root = journal.NodeHash(hash, root)
		}
	}
	return root
}

// PeaksOf returns the hashes in a log's head.
func PeaksOf(log *journal.Log) Hashes {
	hashes := Hashes{}
	for i, peak := range (span{0, log.Size}).peaks() {
		hashes[peak] = log.Peaks[i]
	}
	return hashes
}

// LeftOf returns the hashes to the left of a leaf in its audit path, which must have the
// right length. They are the peaks of the log that ended before that leaf.
func LeftOf(index, size uint64, path [][]byte) Hashes {
	hashes := Hashes{}
	for i, s := range auditSpans(index, size) {
		if s.end <= index {
			hashes[s.peaks()[0]] = path[i]
		}
	}
	return hashes
}
