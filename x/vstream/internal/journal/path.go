package journal

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cometbft/cometbft/crypto/merkle"

	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	// stepBytes is the size of a path's steps and entries: a tag and a hash.
	stepBytes = 1 + sha256.Size
	// maxDepth is that of a tree with as many leaves as there can be sequences.
	maxDepth = 64

	siblingLeft  = 0
	siblingRight = 1
)

// Log is what a proved head says of the Merkle tree over the journal's digests.
type Log struct {
	First   uint64 // the journal entry that is leaf 0
	Size    uint64
	Root    []byte
	Peaks   [][]byte
	Imports []uint64 // the journal entries that mark a restart from an export
}

// DecodeLog reads a stored log head.
func DecodeLog(raw []byte) (*Log, error) {
	head, err := types.DecodeLogHead(raw)
	if err != nil {
		return nil, err
	}
	return &Log{First: head.FirstSequence, Size: head.Leaves, Root: head.Root(), Imports: head.Imports, Peaks: head.Peaks}, nil
}

// Entry is what a path proves: that the stream itself published it, after the prior digest.
type Entry struct {
	Stream          string
	Sequence        uint64
	Height          int64
	Time            time.Time
	Kind            types.EndState
	ValueHash       [sha256.Size]byte
	Prior, Digest   types.Digest
	JournalSequence uint64
}

// CheckPath verifies a path against the log, and returns the entry that it proves. The
// caller still has to compare that with the one it asked for.
func (l Log) CheckPath(path *serverv1.EntryPath) (Entry, error) {
	if err := checkForm(path); err != nil {
		return Entry{}, err
	}
	entry := Entry{
		Stream: path.Stream, Sequence: path.Sequence, Height: path.Height, Time: time.Unix(0, path.UnixNano).UTC(),
		Kind: types.EndState(path.Entries[0]), ValueHash: [sha256.Size]byte(path.Entries[1:]),
		Prior: types.Digest(path.PriorDigest), JournalSequence: path.JournalSequence,
	}
	digest, sequence := entry.Prior, path.Sequence
	for step := range slices.Chunk(path.Entries, stepBytes) {
		if digest = digest.Next(sequence, path.Height, path.UnixNano, types.EndState(step[0]), [sha256.Size]byte(step[1:])); sequence == path.Sequence {
			entry.Digest = digest
		}
		sequence++
	}
	if path.Stream != types.JournalID {
		root := types.JournalRoot([]types.JournalLeaf{{ID: path.Stream, FirstSequence: path.FirstSequence, Digest: digest}})
		for _, step := range path.LeafPath {
			root = climb(root, step[1:], step[0] == siblingLeft)
		}
		digest = types.Digest(path.JournalPriorDigest).Next(path.JournalSequence, path.Height, path.UnixNano, types.EndStateOpen, sha256.Sum256(root))
	}
	if path.JournalSequence < l.First || path.JournalSequence-l.First >= l.Size {
		return Entry{}, fmt.Errorf("the journal's entry %d is not in the log, which has %d from entry %d on", path.JournalSequence, l.Size, l.First)
	}
	proof := merkle.Proof{Total: int64(l.Size), Index: int64(path.JournalSequence - l.First), LeafHash: LeafHash(digest), Aunts: path.LogPath}
	if proof.Verify(l.Root, digest[:]) != nil {
		return Entry{}, errors.New("it does not lead to the log's root")
	}
	return entry, nil
}

// checkForm holds every part to its exact size, since a longer one would shift what follows it in a hash.
func checkForm(path *serverv1.EntryPath) error {
	entries, own := len(path.Entries)/stepBytes, path.Stream == types.JournalID
	switch {
	case types.ValidateID(path.Stream) != nil:
		return fmt.Errorf("%.80q is not a stream's ID", path.Stream)
	case path.Sequence < 1 || path.Sequence > math.MaxInt64:
		return fmt.Errorf("no entry has the sequence %d", path.Sequence)
	case entries < 1 || entries > types.MaxCellValues+1 || len(path.Entries)%stepBytes != 0:
		return fmt.Errorf("%d bytes are not the entries of a flush", len(path.Entries))
	case len(path.PriorDigest) != sha256.Size || !own && len(path.JournalPriorDigest) != sha256.Size:
		return errors.New("a digest does not have 32 bytes")
	case len(path.LeafPath) > maxDepth || slices.ContainsFunc(path.LeafPath, func(step []byte) bool { return len(step) != stepBytes || step[0] > siblingRight }),
		len(path.LogPath) > maxDepth || slices.ContainsFunc(path.LogPath, func(hash []byte) bool { return len(hash) != sha256.Size }):
		return errors.New("its steps are too many or malformed")
	case own && (entries != 1 || path.JournalSequence != path.Sequence || len(path.LeafPath) > 0):
		return errors.New("an entry of the journal is proved by its log path alone")
	case !own && (path.FirstSequence < 1 || path.FirstSequence > path.Sequence):
		return fmt.Errorf("sequence %d is not within a leaf that starts at %d", path.Sequence, path.FirstSequence)
	}
	return nil
}

// LeafHash returns the hash of a journal digest as a leaf of the log.
func LeafHash(digest types.Digest) []byte { return merkle.HashFromByteSlices([][]byte{digest[:]}) }

// NodeHash returns the hash of an inner node, in the log and in a flush.
func NodeHash(left, right []byte) []byte {
	sum := sha256.Sum256(slices.Concat([]byte{1}, left, right))
	return sum[:]
}

func climb(hash, sibling []byte, siblingIsLeft bool) []byte {
	if siblingIsLeft {
		return NodeHash(sibling, hash)
	}
	return NodeHash(hash, sibling)
}

// Path returns all of an entry's path but the part in the log, or nil if the block did not
// publish it. Cell is the stream's in this block, which need not have its other cells.
func (b *Block) Path(id string, cell *types.StreamCell, sequence uint64) *serverv1.EntryPath {
	if !Holds(cell, sequence) {
		return nil
	}
	path := &serverv1.EntryPath{
		Stream: id, Sequence: sequence, Height: cell.Height, UnixNano: cell.Time.UnixNano(),
		PriorDigest: digestBefore(cell, sequence), JournalSequence: sequence,
	}
	last := sequence
	if id != types.JournalID {
		if last = b.findLeaf(path, cell.Sequence); last == 0 {
			return nil
		}
	}
	for offset := int(sequence - cell.FirstSequence()); offset <= int(last-cell.FirstSequence()); offset++ {
		hash := sha256.Sum256(cell.Values[offset])
		path.Entries = append(append(path.Entries, byte(cell.Kind(offset))), hash[:]...)
	}
	return path
}

// findLeaf fills in the flush that holds a path's entry, and returns the stream's last
// sequence in that flush, or 0 if there is none.
func (b *Block) findLeaf(path *serverv1.EntryPath, last uint64) uint64 {
	for flush, leaves := range slices.Backward(b.Leaves) {
		i, found := slices.BinarySearchFunc(leaves, path.Stream, func(leaf types.JournalLeaf, id string) int { return strings.Compare(leaf.ID, id) })
		if !found {
			continue
		}
		if leaves[i].FirstSequence > path.Sequence {
			last = leaves[i].FirstSequence - 1
			continue
		}
		path.FirstSequence, path.LeafPath = leaves[i].FirstSequence, b.leafPath(flush, i)
		path.JournalSequence = b.Journal.FirstSequence() + uint64(flush)
		path.JournalPriorDigest = digestBefore(b.Journal, path.JournalSequence)
		return last
	}
	return 0
}

// flushTree has a flush's hashes level by level, from its leaves up to below its root.
type flushTree [][][sha256.Size]byte

func newFlushTree(leaves []types.JournalLeaf) (tree flushTree) {
	level := make([][sha256.Size]byte, len(leaves))
	for i := range leaves {
		level[i] = [sha256.Size]byte(types.JournalRoot(leaves[i : i+1]))
	}
	for len(level) > 1 {
		above := make([][sha256.Size]byte, 0, (len(level)+1)/2)
		for pair := range slices.Chunk(level, 2) {
			if above = append(above, pair[0]); len(pair) == 2 { // an odd one moves up as it is
				above[len(above)-1] = [sha256.Size]byte(NodeHash(pair[0][:], pair[1][:]))
			}
		}
		tree, level = append(tree, level), above
	}
	return tree
}

// HashLeaves spares each later [Block.Path] the hashing of its whole flush. It returns
// the memory that this takes, in bytes.
func (b *Block) HashLeaves() (bytes int) {
	b.trees = make([]flushTree, len(b.Leaves))
	for flush, leaves := range b.Leaves {
		b.trees[flush], bytes = newFlushTree(leaves), bytes+2*sha256.Size*len(leaves)
	}
	return bytes
}

func (b *Block) leafPath(flush, i int) (steps [][]byte) {
	var tree flushTree
	if b.trees != nil {
		tree = b.trees[flush]
	} else {
		tree = newFlushTree(b.Leaves[flush])
	}
	for _, level := range tree {
		if i%2 == 1 {
			steps = append(steps, append([]byte{siblingLeft}, level[i-1][:]...))
		} else if i+1 < len(level) {
			steps = append(steps, append([]byte{siblingRight}, level[i+1][:]...))
		}
		i /= 2
	}
	return steps
}

func digestBefore(cell *types.StreamCell, sequence uint64) []byte {
	digest, held := DigestAt(cell, sequence-1)
	if !held {
		digest = cell.PriorDigest()
	}
	return digest[:]
}
