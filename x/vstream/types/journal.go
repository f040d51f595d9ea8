package types

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cometbft/cometbft/crypto/merkle"
)

// JournalLeaf says what one flush added to one stream.
type JournalLeaf struct {
	ID            string
	FirstSequence uint64 // of the first entry flushed
	Digest        Digest // of the last entry flushed
}

// JournalRoot returns the journal's value for a flush: the Merkle root of its
// leaves in order of ID. The leaves may be given in any order.
func JournalRoot(leaves []JournalLeaf) []byte {
	sorted := slices.Clone(leaves)
	slices.SortFunc(sorted, func(a, b JournalLeaf) int { return strings.Compare(a.ID, b.ID) })
	encoded := make([][]byte, len(sorted))
	for i, leaf := range sorted {
		b := append(make([]byte, 0, len(leaf.ID)+8+len(leaf.Digest)), leaf.ID...)
		b = binary.BigEndian.AppendUint64(b, leaf.FirstSequence)
		encoded[i] = append(b, leaf.Digest[:]...)
	}
	return merkle.HashFromByteSlices(encoded)
}
