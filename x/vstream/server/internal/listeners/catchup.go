package listeners

import (
	"context"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// ownCell is a cell of a held stream.
type ownCell struct {
	archive.PlacedCell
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
		through := p.marks[id].Through
		if p.beforeStart(cell.Height, cell.Time, cell.Block) {
			p.setMark(id, archive.Mark{Through: cell.Sequence, Held: true})
			continue
		}
		if lacks := cell.FirstSequence() - 1; !cell.unbroken {
			if p.Options.OnGap == listener.BlockStream {
				p.setMark(id, archive.Mark{Through: through, Held: true, Lacks: lacks})
				return false, nil
			}
			if err := p.report(listener.Gap{Stream: id, FirstSequence: through + 1, LastSequence: lacks}); err != nil {
				return false, err
			}
		}
		through = max(through, cell.FirstSequence()-1)
		p.setMark(id, archive.Mark{Through: through, Held: true})
		for entry := range client.Entries("", id, cell.StreamCell) {
			if entry.Sequence > through {
				if _, err := p.add(entry); err != nil {
					return false, err
				}
				p.setMark(id, archive.Mark{Through: entry.Sequence, Held: true})
			}
		}
	}
	if !more {
		p.setMark(id, archive.Mark{Through: p.marks[id].Through})
	}
	return more, nil
}

// ownCells returns a page of a held stream's next cells, from the listener's start to its checkpoint.
func (p *planner) ownCells(tx *archive.Tx, id string) (cells []ownCell, more bool, err error) {
	through, firstUnread := p.marks[id].Through, p.at.Unread[0]
	placed, more, err := tx.CellsBehind(p.at, id, through, catchUpCells, pageBytes)
	for i := 0; i < len(placed) && err == nil; i++ {
		cell := ownCell{PlacedCell: placed[i], unbroken: true}
		switch before := cell.FirstSequence() - 1; {
		case before <= through: // the listener has had the entry before
		case cell.Prior.GetStream() != id: // a fork's inherited entries are no gap
		case 0 < cell.Block && cell.Block <= firstUnread.After: // no hole lies before the cell
		case p.belowFloor(cell.Prior.Height, 0): // the entry before is below the start height
		case through == 0 && !p.restarted() && cell.Prior.Height < firstUnread.FirstHeight: // or below the first hole
		default: // if the archive has that entry and did not return it, it is before the start
			var prior *types.StreamCell
			prior, err = tx.Cell(id, before)
			cell.unbroken = prior != nil
		}
		cells, through = append(cells, cell), cell.Sequence
	}
	return cells, more, err
}
