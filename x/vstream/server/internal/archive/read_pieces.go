package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// A piece ends with the cell that reaches either of these.
const (
	pieceBytes  = 256 << 10
	pieceLeaves = 500
)

// ErrRemoved says that retention removed a cell after its block's outline was read.
var ErrRemoved = errors.New("retention has just removed it")

// Piece is the leaves of an outline's flush from one index up to another.
type Piece struct{ Flush, From, To int }

// IsOutline reports whether a block came without its cells.
func IsOutline(b *Block) bool { return len(b.Cells) == 0 && hasLeaves(b) }

// Continued reports whether a piece's cell goes on from what an earlier flush added.
func Continued(cell *types.StreamCell) bool { return cell.Prior != nil && cell.Prior.Stream == "" }

// Pieces yields a block in the order of delivery, and holds one piece at a time. A block
// that is no outline is its own only piece. The others are as from [Archive.ReadPiece].
func (a *Archive) Pieces(ctx context.Context, b *Block) iter.Seq2[*Block, error] {
	return func(yield func(*Block, error) bool) {
		if !IsOutline(b) {
			yield(b, nil)
			return
		}
		pieces, err := a.Split(ctx, b)
		for i := 0; i < len(pieces) && err == nil; i++ {
			var read *Block
			if read, err = a.ReadPiece(ctx, b, pieces[i]); err == nil && len(read.Cells) < pieces[i].To-pieces[i].From {
				err = fmt.Errorf("a cell of block %d: %w", b.Height(), ErrRemoved)
			}
			if err == nil && !yield(read, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// viewBlock is [Archive.View] for a read of one block, in which any damage then lies.
func (a *Archive) viewBlock(ctx context.Context, b *Block, read func(*Tx) error) error {
	err := a.view(a.laneAt(ctx, b.Position()), read)
	if damage, ok := errors.AsType[*Damage](err); ok {
		damage.Site = Site{Position: b.Position()}
	}
	return a.noteDamage(err)
}

// Split cuts an outline into pieces, in the order of delivery.
func (a *Archive) Split(ctx context.Context, outline *Block) (pieces []Piece, _ error) {
	var weights map[string]float64
	err := a.viewBlock(ctx, outline, func(tx *Tx) (err error) {
		weights, err = weigh[string](tx, "SELECT stream, "+weight+" FROM cells WHERE block = ?", outline.Position())
		return err
	})
	if err != nil {
		return nil, err
	}
	for flush, leaves := range outline.Leaves {
		from, bytes := 0, 0.0
		for i, leaf := range leaves {
			if bytes += weights[leaf.ID]; bytes >= pieceBytes || i+1-from == pieceLeaves || i+1 == len(leaves) {
				pieces, from, bytes = append(pieces, Piece{flush, from, i + 1}), i+1, 0
			}
		}
	}
	return pieces, nil
}

// ReadPiece returns a block that has only a piece's leaves, in its last flush, and what that
// flush added to their cells. It leaves out the cells that retention has removed.
func (a *Archive) ReadPiece(ctx context.Context, outline *Block, p Piece) (*Block, error) {
	leaves := outline.Leaves[p.Flush][p.From:p.To]
	cells, err := a.WholeCells(ctx, outline, leaves)
	piece := &Block{Journal: outline.Journal, Leaves: append(make([][]types.JournalLeaf, p.Flush), leaves), Cells: cells}
	if err != nil || len(outline.Leaves) == 1 {
		return piece, err
	}
	for i, stream := range cells {
		only, cell := Selection{Streams: []string{stream.ID}}, stream.Cell
		for _, later := range slices.Backward(outline.Leaves[p.Flush+1:]) {
			for _, leaf := range only.pick(later) {
				cell = journal.Cut(cell, leaf.FirstSequence-1)
			}
		}
		cells[i].Cell = journal.From(cell, only.pick(leaves)[0].FirstSequence)
	}
	return piece, nil
}

// WholeCells returns the checked cells of some of an outline's leaves, which are in order
// of ID. It leaves out those that retention has removed.
func (a *Archive) WholeCells(ctx context.Context, outline *Block, leaves []types.JournalLeaf) ([]types.Stream, error) {
	part := &Block{Journal: outline.Journal}
	err := a.viewBlock(ctx, outline, func(tx *Tx) error {
		args := []any{outline.Position()}
		for _, leaf := range leaves {
			args = append(args, leaf.ID)
		}
		var err error
		part.Cells, err = collect(tx, func(s *types.Stream) []any {
			s.Cell = new(types.StreamCell)
			return []any{&s.ID, decoded{s.Cell}}
		}, "SELECT stream, cell FROM cells WHERE block = ? AND stream IN (?"+strings.Repeat(",?", len(leaves)-1)+") ORDER BY block, stream", args...)
		var kept Selection
		for i := 0; i < len(leaves) && err == nil; i++ {
			var removed uint64
			if part.Cell(leaves[i].ID) == nil {
				removed, err = tx.PrunedThrough(leaves[i].ID)
			}
			if removed < leaves[i].FirstSequence {
				kept.Streams = append(kept.Streams, leaves[i].ID)
			}
		}
		if err != nil {
			return err
		}
		for _, flushed := range outline.Leaves {
			part.Leaves = append(part.Leaves, kept.pick(flushed))
		}
		return damaged(part, part.CheckCells())
	})
	return part.Cells, err
}

// StoredBytes returns about the size of an outline's whole block, as it is encoded.
func (a *Archive) StoredBytes(ctx context.Context, outline *Block) (bytes int, _ error) {
	err := a.viewBlock(ctx, outline, func(tx *Tx) error {
		return tx.queryRow("SELECT CAST(COALESCE(SUM(length(cell) + length(stream)), 0) AS BIGINT) FROM cells WHERE block = ?", outline.Position()).Scan(&bytes)
	})
	return bytes, err
}
