package streamtest

import (
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Entry is one publication to a stream.
type Entry struct {
	Sequence uint64
	Height   int64
	Time     time.Time
	Kind     types.EndState // EndStateOpen for an update
	Value    []byte
	Digest   types.Digest
}

// Cell returns a stream's committed cell, or nil if there is none.
func (c *Chain) Cell(id string) *types.StreamCell {
	c.t.Helper()
	return c.cellAt(id, c.Height())
}

// Values returns the values of [Chain.History] as strings, for comparing.
func (c *Chain) Values(id string) []string {
	c.t.Helper()
	var values []string
	for _, entry := range c.History(id) {
		values = append(values, string(entry.Value))
	}
	return values
}

// History returns a stream's committed entries, oldest first, with those that it
// inherited by forking. It walks back through past versions as a reader does, and
// fails the test if a digest does not link. After an import, history begins with
// the cells that the genesis held.
func (c *Chain) History(id string) []Entry {
	c.t.Helper()
	var blocks [][]Entry
	cell := c.Cell(id)
	for last := cell.GetSequence(); cell != nil; {
		blocks = append(blocks, entries(cell, last))
		last, cell = cell.Prior.GetSequence(), c.priorCell(id, cell)
	}
	slices.Reverse(blocks)
	return slices.Concat(blocks...)
}

// priorCell returns the cell with the entry that cell continues from, or nil where history begins.
func (c *Chain) priorCell(id string, cell *types.StreamCell) *types.StreamCell {
	c.t.Helper()
	prior := cell.Prior
	if prior == nil {
		return nil
	}
	links := func(older *types.StreamCell) bool {
		held := entries(older, prior.Sequence)
		return len(held) > 0 && held[len(held)-1].Digest == cell.PriorDigest()
	}
	if older := c.cellAt(prior.Stream, prior.Height); links(older) {
		return older
	}
	if older := c.imported[prior.Stream]; links(older) {
		return older
	}
	if len(c.imported) == 0 {
		c.t.Fatalf("streamtest: the history of %s breaks at sequence %d, which %s lacks at height %d",
			id, prior.Sequence, prior.Stream, prior.Height)
	}
	return nil
}

// entries returns a cell's entries up to a sequence: a parent may have grown after a fork left it.
func entries(cell *types.StreamCell, last uint64) []Entry {
	if cell == nil {
		return nil
	}
	var held []Entry
	for offset, digest := range cell.Digests() {
		sequence := cell.FirstSequence() + uint64(offset)
		if sequence > last {
			break
		}
		held = append(held, Entry{sequence, cell.Height, cell.Time, cell.Kind(offset), cell.Values[offset], digest})
	}
	return held
}

func (c *Chain) cellAt(id string, height int64) *types.StreamCell {
	c.t.Helper()
	if height < c.first || height > c.Height() {
		return nil
	}
	raw := c.QueryContext(height).KVStore(c.key).Get(types.StreamKey(id))
	if raw == nil {
		return nil
	}
	cell, err := types.DecodeCell(raw)
	c.check(err)
	return cell
}
