package archive

import (
	"cmp"
	"fmt"
	"math"
	"strings"
)

// Selection names streams by ID or by prefix. Its zero value names none.
type Selection struct {
	Streams  []string
	Prefixes []string
	// Except, if set, leaves some of those out of blocks, so that their cells are neither decoded nor checked.
	Except func(id string) bool
}

func (s *Selection) excepts(id string) bool { return s != nil && s.Except != nil && s.Except(id) }

// Query asks for the blocks after a position.
type Query struct {
	// After is a position. If it lies inside a block, the page starts with that block.
	After uint64
	// MaxBlocks bounds the blocks that are looked at. The default is 1,000.
	MaxBlocks int
	// MaxBytes ends the page with the block that reaches it, in memory. The default is 1 MiB.
	MaxBytes int
	// Only, if set, leaves out the leaves and cells of other streams, and the blocks that have none left.
	Only *Selection
	// Outlines has a huge block come without its cells, for [Archive.Pieces] to read.
	Outlines bool
	// Digests keeps those that the check computes, for a caller who needs each entry's.
	Digests bool
	// Trimmed also gives, as outlines, the blocks from which retention has removed some
	// cells. Without it they are missing, unless Only names none of those streams.
	Trimmed bool
}

// Page is a run of blocks with none missing in between.
type Page struct {
	Blocks []*Block
	// Position is how far the page reaches: the next query's After.
	Position uint64
	// Height is the height on the present chain through which everything was read: the
	// archive's own once the page reaches its end. It is 0 if the page gives none.
	Height int64
	// Missing is set, in a page with nothing else, if the archive lacks what follows
	// After. To go on past it, ask again after Missing.Last.
	Missing *Range
	// State is the state that was read.
	State State
}

// Range is a run of entries that the archive lacks: the journal's, and so their blocks,
// or in a [Gap] one stream's.
type Range struct {
	First, Last uint64 // inclusive
	// The blocks lie within these heights, unless a restart from an export does too.
	FirstHeight, LastHeight int64
	// Pruned says that retention removed them, so they will not come back.
	Pruned bool
}

// Blocks returns a page of blocks, each checked against its journal cell. Callers must
// not change their leaves.
func (tx *Tx) Blocks(q Query) (Page, error) {
	state, err := tx.State()
	if err != nil {
		return Page{}, err
	}
	page := Page{Position: q.After, State: state}
	if q.After < state.Position {
		removed := Range{Last: state.Pruned, LastHeight: state.PrunedHeight}
		if q.After < state.Trimmed && !q.Trimmed {
			if removed, err = tx.Removed(q.Only); err != nil {
				return Page{}, err
			}
		}
		if q.After < removed.Last {
			page.Missing = &Range{First: q.After + 1, Last: removed.Last, FirstHeight: 1, LastHeight: removed.LastHeight, Pruned: true}
			return page, nil
		}
		missing, err := tx.Missing(q.After, 1)
		if err != nil {
			return Page{}, err
		}
		end := state.Position
		if len(missing) > 0 {
			if end = missing[0].First - 1; end <= q.After {
				page.Missing = &missing[0]
				page.Missing.First = q.After + 1
				return page, nil
			}
		}
		if err := tx.fill(&page, q, end); err != nil {
			return Page{}, err
		}
	}
	if page.Position >= state.Position {
		page.Height = state.Height
	}
	return page, nil
}

// decoded scans a column into a protobuf message.
type decoded struct {
	message interface{ Unmarshal([]byte) error }
}

func (d decoded) Scan(column any) error {
	raw, _ := column.([]byte)
	if err := d.message.Unmarshal(raw); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

// condition returns SQL that holds for the selected streams, or for all if s is nil.
func (s *Selection) condition() (string, []any) {
	if s == nil {
		return "TRUE", nil
	}
	var terms []string
	var args []any
	if len(s.Streams) > 0 {
		terms = append(terms, "stream IN (?"+strings.Repeat(",?", len(s.Streams)-1)+")")
		for _, id := range s.Streams {
			args = append(args, id)
		}
	}
	for _, prefix := range s.Prefixes {
		terms, args = append(terms, "stream BETWEEN ? AND ?"), append(args, prefix, prefix+"~") // no ID has a byte that high
	}
	// Testing the whole keeps SQLite on the index by block, and off those of streams with long histories.
	return "(" + anyOf(terms) + ") IS TRUE", args
}

// anyOf joins terms in a balanced tree, since SQLite limits an expression's depth.
func anyOf(terms []string) string {
	switch half := len(terms) / 2; len(terms) {
	case 0:
		return "FALSE"
	case 1:
		return terms[0]
	default:
		return "(" + anyOf(terms[:half]) + " OR " + anyOf(terms[half:]) + ")"
	}
}

// Missing returns, in order, up to limit ranges that end after a position and that
// backfill may yet bring. With a limit of 0 it returns all.
func (tx *Tx) Missing(after uint64, limit int) ([]Range, error) {
	return collect(tx, func(r *Range) []any { return []any{&r.First, &r.Last, &r.FirstHeight, &r.LastHeight} },
		"SELECT first_sequence, sequence, first_height, height FROM missing WHERE sequence > ? ORDER BY first_sequence LIMIT ?", after, cmp.Or(limit, math.MaxInt32))
}

// PositionBefore returns the position from which reading gives the present chain's
// blocks at and above a height, after any missing range that may hold some of them.
// For a height beyond the archive's that is its end, and lower blocks may yet follow.
func (tx *Tx) PositionBefore(height int64) (uint64, error) {
	state, err := tx.State()
	if err != nil {
		return 0, err
	}
	var block, missing uint64
	err = tx.queryRow(`SELECT
		COALESCE((SELECT sequence FROM blocks WHERE height < ? AND sequence + 0 >= ? ORDER BY height DESC, sequence DESC LIMIT 1), 0),
		COALESCE((SELECT MAX(sequence) FROM missing WHERE height < ? AND sequence >= ?), 0)`,
		height, state.Boundary, height, state.Boundary).Scan(&block, &missing)
	position := max(block, missing, max(state.Boundary, 1)-1)
	if state.PrunedHeight < height {
		position = max(position, state.Pruned)
	}
	return position, err
}
