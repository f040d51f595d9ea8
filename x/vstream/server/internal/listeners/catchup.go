package listeners

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// ownCell is a cell of a held stream.
type ownCell struct {
	*types.StreamCell
	block uint64 // 0 if the archive has it without its block
	// unbroken says that no entry that the listener wants is missing just before it.
	unbroken bool
}

// catchUp plans a held stream's next cells, and reports whether more may follow.
func (p *planner) catchUp(ctx context.Context, id string) (more bool, err error) {
	cells, err := archive.Read(ctx, p.archive, func(tx *archive.Tx) (cells []ownCell, err error) {
		cells, more, err = p.ownCells(tx, id)
		return cells, err
	})
	if err != nil {
		return false, err
	}
	for _, cell := range cells {
		through := p.marks[id].through
		if p.belowFloor(cell.Height, cell.block) {
			p.setMark(id, mark{through: cell.Sequence, held: true})
			continue
		}
		if lacks := cell.FirstSequence() - 1; !cell.unbroken {
			if p.Options.OnGap == listener.BlockStream {
				p.setMark(id, mark{through: through, held: true, lacks: lacks})
				return false, nil
			}
			if err := p.report(listener.Gap{Stream: id, FirstSequence: through + 1, LastSequence: lacks}); err != nil {
				return false, err
			}
		}
		through = max(through, cell.FirstSequence()-1)
		p.setMark(id, mark{through: through, held: true})
		for entry := range client.Entries("", id, cell.StreamCell) {
			if entry.Sequence > through {
				if err := p.add(entry); err != nil {
					return false, err
				}
				p.setMark(id, mark{through: entry.Sequence, held: true})
			}
		}
	}
	if !more {
		p.setMark(id, mark{through: p.marks[id].through})
	}
	return more, nil
}

// ownCells returns a page of a held stream's next cells, from the listener's start to its checkpoint.
func (p *planner) ownCells(tx *archive.Tx, id string) (cells []ownCell, more bool, err error) {
	through, first, size := p.marks[id].through, p.at.Unread[0].After, 0
	err = tx.Each(func(rows *sql.Rows) error {
		cell, raw := ownCell{StreamCell: new(types.StreamCell)}, []byte(nil)
		if err := rows.Scan(&cell.block, &raw); err != nil {
			return err
		}
		if err := cell.Unmarshal(raw); err != nil {
			return fmt.Errorf("a cell of %s is damaged: %w", id, err)
		}
		if cells, size = append(cells, cell), size+len(raw); len(cells) == catchUpCells || size >= pageBytes {
			return errEnough
		}
		return nil
	}, `SELECT block, cell FROM cells WHERE stream = ? AND sequence > ?
		AND first_sequence >= (SELECT COALESCE(MAX(first_sequence), 0) FROM cells WHERE stream = ? AND first_sequence <= ?)
		AND (block + 0 > ? AND block + 0 <= ? OR block + 0 = 0 AND `+timedInRange+`)
		ORDER BY first_sequence LIMIT ?`,
		slices.Concat([]any{id, through, id, through, p.at.Start, p.at.front().After}, p.timedArgs(), []any{catchUpCells})...)
	if more = errors.Is(err, errEnough); more {
		err = nil
	}
	for i := 0; i < len(cells) && err == nil; i++ {
		cell := &cells[i]
		before := cell.FirstSequence() - 1
		cell.unbroken = before <= through || cell.Prior.GetStream() != id || // a fork's inherited entries are no gap
			0 < cell.block && cell.block <= first || p.belowFloor(cell.Prior.Height, 0) ||
			through == 0 && !p.restarted() && cell.Prior.Height < p.at.Unread[0].FirstHeight
		if !cell.unbroken { // if the archive has that entry and it was not selected, it is before the start
			var prior *types.StreamCell
			prior, err = tx.Cell(id, before)
			cell.unbroken = prior != nil
		}
		through = cell.Sequence
	}
	return cells, more, err
}
