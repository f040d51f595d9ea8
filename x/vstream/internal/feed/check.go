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

// readLeaves reads the flush's leaves, and checks them against its root.
func (c *conn) readLeaves(f Flush) ([]types.JournalLeaf, error) {
	var leaves []types.JournalLeaf
	for {
		m, err := c.next(f.Height)
		j := m.Journal
		switch {
		case err != nil:
			return nil, err
		case m.gap != nil && m.gap.FirstJournalSequence <= f.Sequence && f.Sequence <= m.gap.LastJournalSequence:
			return nil, announced(*m.gap)
		case j == nil:
			return nil, m.lie("it sent something else where journal entry %d was due", f.Sequence)
		case j.Sequence != f.Sequence:
			return nil, m.lie("it sent journal entry %d where %d was due", j.Sequence, f.Sequence)
		case j.Height != f.Height || !j.Time.Equal(f.Time):
			return nil, m.lie("it gives journal entry %d another height or time than the proved journal", f.Sequence)
		case len(leaves)+len(j.Leaves) > int(j.LeafCount) || len(j.Leaves) == 0 && j.LeafCount > 0:
			return nil, m.lie("its leaves of journal entry %d are not the %d that it announced", f.Sequence, j.LeafCount)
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
