package archive

import (
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// AddBlocks adds blocks that have passed [Block.Check], in order of position. Whatever
// lies between the archive's end and a block becomes a missing range, and a block
// inside such a range shrinks it.
func (tx *Tx) AddBlocks(blocks ...*Block) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	var rows []any
	var cells []placedCell
	for _, b := range blocks {
		if b.Position() <= tx.state.Pruned {
			continue
		}
		wanted, err := tx.makeRoom(b.Journal)
		if err != nil {
			return err
		}
		cells = append(cells, placedCell{types.JournalID, b.Journal, b.Position()}) // compared, if it is held
		if !wanted {
			continue
		}
		row, err := blockRow(b)
		if err != nil {
			return err
		}
		for _, stream := range b.Cells {
			cells = append(cells, placedCell{stream.ID, stream.Cell, b.Position()})
		}
		rows = append(rows, row...)
	}
	if err := tx.insert("blocks", 6, rows); err != nil {
		return err
	}
	_, err := tx.addCells(cells)
	return err
}

func blockRow(b *Block) ([]any, error) {
	journal, err := b.Journal.Marshal()
	if err != nil {
		return nil, err
	}
	leaves, err := (&serverv1.Block{Flushes: b.Proto().Flushes}).Marshal()
	size := len(journal) + len(leaves)
	for _, stream := range b.Cells {
		size += stream.Cell.Size()
	}
	return []any{b.Position(), b.Height(), b.Time().UnixNano(), size, journal, leaves}, err
}

// makeRoom accounts for a block, and reports false if the archive already has it.
func (tx *Tx) makeRoom(journal *types.StreamCell) (bool, error) {
	s, first := tx.state, journal.FirstSequence()
	if first > s.Position {
		if err := tx.skipTo(first-1, heightBefore(journal), journal.Height); err != nil {
			return false, err
		}
		s.Position, s.Height = journal.Sequence, journal.Height
	} else {
		ranges, err := tx.Missing(first-1, 1)
		if err != nil || len(ranges) == 0 || ranges[0].First > first {
			return false, err
		}
		r := ranges[0]
		if _, err := tx.exec("DELETE FROM missing WHERE first_sequence = ?", r.First); err != nil {
			return false, err
		}
		if err := tx.addMissing(Range{First: r.First, Last: first - 1, FirstHeight: r.FirstHeight, LastHeight: heightBefore(journal)}); err != nil {
			return false, err
		}
		if err := tx.addMissing(Range{First: journal.Sequence + 1, Last: r.Last, FirstHeight: journal.Height + 1, LastHeight: r.LastHeight}); err != nil {
			return false, err
		}
		s.Backfills++
	}
	tx.dirty = true
	if len(journal.Values[0]) == 0 && first > s.Boundary {
		return true, tx.restart(first)
	}
	return true, nil
}

// heightBefore bounds the heights of the blocks before a journal cell's. The cell names the
// last exactly, but no digest covers that, and one too low would hide a missing range from
// those who start within it. Only an earlier chain's heights, which select nothing, are taken so.
func heightBefore(journal *types.StreamCell) int64 {
	if len(journal.Values[0]) == 0 {
		return journal.Prior.GetHeight()
	}
	return journal.Height - 1
}

// skipTo records the journal's entries through a position as missing. The next block
// that the archive gets is at nextHeight.
func (tx *Tx) skipTo(position uint64, lastHeight, nextHeight int64) error {
	s := tx.state
	missing := Range{First: s.Position + 1, Last: position, FirstHeight: s.Height + 1, LastHeight: lastHeight}
	if nextHeight <= s.Height { // so the chain restarted, here or in the range
		if err := tx.restart(missing.First); err != nil {
			return err
		}
	}
	if missing.First > missing.Last {
		return nil
	}
	s.Position, s.Holes, tx.dirty = position, s.Holes+1, true
	if merged, err := tx.exec("UPDATE missing SET sequence = ?, height = ? WHERE sequence = ?", missing.Last, missing.LastHeight, missing.First-1); err != nil || merged > 0 {
		return err
	}
	return tx.addMissing(missing)
}

func (tx *Tx) addMissing(r Range) error {
	if r.First > r.Last {
		return nil
	}
	if r.FirstHeight > r.LastHeight {
		r.FirstHeight = 1
	}
	_, err := tx.exec("INSERT INTO missing VALUES (?, ?, ?, ?)", r.First, r.Last, r.FirstHeight, r.LastHeight)
	return err
}

// restart records that the present chain starts at a journal sequence.
func (tx *Tx) restart(boundary uint64) error {
	tx.state.Boundary, tx.dirty = boundary, true
	tx.state.Holes++ // for the streams that came through genesis
	_, err := tx.exec("DELETE FROM headers")
	return err
}

// Skip moves the archive's end to a trusted journal cell whose block cannot be had now.
// That block, and all that are passed over, become a missing range.
func (tx *Tx) Skip(journal *types.StreamCell) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	if journal.Sequence > tx.state.Position {
		if err := tx.skipTo(journal.Sequence, journal.Height, journal.Height); err != nil {
			return err
		}
		tx.state.Height = journal.Height
		if len(journal.Values[0]) == 0 {
			if err := tx.restart(journal.FirstSequence()); err != nil {
				return err
			}
		}
	}
	return tx.AddCells(types.Stream{ID: types.JournalID, Cell: journal})
}

// Complete records that the chain's journal stood at a position at a height. The height
// counts only if the archive's end is that position.
func (tx *Tx) Complete(chainID string, position uint64, height int64) error {
	if err := tx.Lock(); err != nil {
		return err
	}
	if s := tx.state; s.Position == position && (height > s.Height || position == 0 && chainID != s.ChainID) {
		s.Height, tx.dirty = height, true
	}
	return tx.SetChainID(chainID)
}

// SetChainID names the present chain.
func (tx *Tx) SetChainID(chainID string) error {
	if err := tx.Lock(); err != nil || tx.state.ChainID == chainID {
		return err
	}
	tx.state.ChainID, tx.dirty = chainID, true
	_, err := tx.exec("DELETE FROM headers")
	return err
}

// MarkSearched records the end of a search that began when [State.Holes] was as given.
func (tx *Tx) MarkSearched(holes uint64) error {
	err := tx.Lock()
	if err == nil && holes > tx.state.Searched {
		tx.state.Searched, tx.dirty = holes, true
	}
	return err
}

// AssembleBlocks adds those of the journal cells' blocks whose cells are all held on their own.
func (tx *Tx) AssembleBlocks(journalCells ...*types.StreamCell) error {
	for _, cell := range journalCells {
		cells, err := tx.looseCellsAt(cell.Time)
		if err != nil {
			return err
		}
		if block := journal.Assemble(cell, cells); block != nil {
			if err := tx.AddBlocks(block); err != nil {
				return err
			}
		}
	}
	return nil
}

// Succeed records that a chain of another name was started from the archive's end.
func (tx *Tx) Succeed(chainID string) error {
	if err := tx.SetChainID(chainID); err != nil {
		return err
	}
	tx.state.Height = 0
	return tx.restart(tx.state.Position + 1)
}
