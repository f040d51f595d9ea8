package feed

import (
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var endStates = map[string]types.EndState{"update": types.EndStateOpen, "finish": types.EndStateFinished, "fail": types.EndStateFailed}

// Flush is a verified journal entry.
type Flush struct {
	Sequence uint64
	Height   int64
	Time     time.Time
	Root     []byte // empty for an import's mark
}

// announced is a server's word that it lacks the flush that is due.
type announced sse.Gap

func (g announced) Error() string {
	if g.LastHeight == 0 {
		return fmt.Sprintf("it lacks the block of journal entry %d", g.FirstJournalSequence)
	}
	return fmt.Sprintf("it lacks history between heights %d and %d", g.FirstHeight, g.LastHeight)
}

// readLeaves reads the flush's leaves, or at least those that are wanted, and checks them against its root.
func (c *conn) readLeaves(f Flush) ([]types.JournalLeaf, error) {
	m, err := c.nextOf(f)
	if err != nil {
		return nil, err
	} else if m.Tree != nil {
		return c.readTree(f, m)
	}
	return c.readList(f, m)
}

// nextOf returns the next message, which must be part of the flush's list or tree.
func (c *conn) nextOf(f Flush) (message, error) {
	m, err := c.next(f.Height)
	var sent Flush
	switch {
	case err != nil:
		return m, err
	case m.gap != nil && m.gap.FirstJournalSequence <= f.Sequence && f.Sequence <= m.gap.LastJournalSequence:
		return m, announced(*m.gap)
	case m.Tree != nil:
		sent = Flush{Sequence: m.Tree.Sequence, Height: m.Tree.Height, Time: m.Tree.Time}
	case m.Journal != nil:
		sent = Flush{Sequence: m.Journal.Sequence, Height: m.Journal.Height, Time: m.Journal.Time}
	default:
		return m, m.lie("it sent something else where journal entry %d was due", f.Sequence)
	}
	if sent.Sequence != f.Sequence {
		return m, m.lie("it sent journal entry %d where %d was due", sent.Sequence, f.Sequence)
	} else if sent.Height != f.Height || !sent.Time.Equal(f.Time) {
		return m, m.lie("it gives journal entry %d another height or time than the proved journal", f.Sequence)
	}
	return m, nil
}

func (c *conn) readList(f Flush, m message) (leaves []types.JournalLeaf, err error) {
	for ; err == nil; m, err = c.nextOf(f) {
		j := m.Journal
		switch {
		case j == nil || len(leaves)+len(j.Leaves) > int(j.LeafCount) || len(j.Leaves) == 0 && j.LeafCount > 0:
			return nil, m.lie("its leaves of journal entry %d are not as many as it announced", f.Sequence)
		case j.LeafCount > journal.MaxLeaves:
			return nil, fmt.Errorf("it gives journal entry %d %d leaves, and the limit is %d", f.Sequence, j.LeafCount, journal.MaxLeaves)
		}
		for _, leaf := range j.Leaves {
			if len(leaf.ID) > types.MaxIDBytes { // so that the limit on leaves bounds memory
				return nil, m.lie("its leaf %.80q of journal entry %d is invalid", leaf.ID, f.Sequence)
			}
			leaves = append(leaves, types.JournalLeaf(leaf))
		}
		if len(leaves) < int(j.LeafCount) {
			continue
		}
		if err := journal.CheckFlush(f.Sequence, f.Root, leaves); err != nil {
			return nil, m.lie("%v", err)
		}
		return leaves, nil
	}
	return nil, err
}

func (c *conn) readTree(f Flush, m message) (_ []types.JournalLeaf, err error) {
	for check := (journal.PartialCheck{Names: c.names}); err == nil; m, err = c.nextOf(f) {
		if m.Tree == nil || len(m.Tree.Nodes) == 0 {
			return nil, m.lie("its tree of journal entry %d ends early", f.Sequence)
		}
		for _, sent := range m.Tree.Nodes {
			node := journal.Node{Depth: sent.Depth, Leaf: (*types.JournalLeaf)(sent.Leaf)}
			if (sent.Leaf == nil) == (sent.Hash == nil) {
				return nil, m.lie("a node of journal entry %d is not either a leaf or a hash", f.Sequence)
			} else if sent.Hash != nil {
				node.Hash = *sent.Hash
			}
			if err := check.Add(node); err != nil {
				return nil, m.lie("in journal entry %d, %v", f.Sequence, err)
			}
		}
		if !check.Whole() {
			continue
		}
		leaves, err := check.Leaves(f.Root)
		if err != nil {
			return nil, m.lie("in journal entry %d, %v", f.Sequence, err)
		}
		return leaves, nil
	}
	return nil, err
}

// readCell reads the values behind a verified leaf. The leaf's digest covers them, their
// sequences and the digest before them, so they are all that the flush added, and
// continue the stream's true history.
func (c *conn) readCell(f Flush, leaf types.JournalLeaf) (*types.StreamCell, error) {
	m, err := c.next(f.Height)
	if err != nil {
		return nil, err
	}
	if m.Cell == nil || m.Cell.Stream != leaf.ID {
		return nil, m.lie("it sent something else where the cell of %s in journal entry %d was due", leaf.ID, f.Sequence)
	}
	cell := &types.StreamCell{
		Height:   f.Height,
		Time:     f.Time,
		Sequence: leaf.FirstSequence + uint64(len(m.Cell.Values)) - 1,
		Digest:   leaf.Digest[:],
		EndState: endStates[m.Cell.Kind],
		Values:   m.Cell.Values,
	}
	if leaf.FirstSequence > 1 { // of a prior, only the sequence and the digest are used
		cell.Prior = &types.Position{Stream: leaf.ID, Height: f.Height, Sequence: leaf.FirstSequence - 1, Digest: m.Cell.PriorDigest[:]}
	}
	if err := cell.Validate(); err != nil {
		return nil, m.lie("its values of %s at height %d are not those of the proved journal: %v", leaf.ID, f.Height, err)
	}
	return cell, nil
}
