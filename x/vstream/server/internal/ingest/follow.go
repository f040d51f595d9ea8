package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// One transaction takes up to so many blocks, and about so many bytes.
	batchBlocks = 64
	batchBytes  = 8 << 20
	// lateness is how long the sources must deny a block before it counts as missing. A
	// provider may announce a height before all of its machines can serve it.
	lateness = 5 * time.Second
	// blockPatience is how long a block or a cell is tried before the journal is walked afresh.
	// It outlasts the wait for a source that is down.
	blockPatience = 3 * time.Minute
	// idleRound is how often a chain that makes no blocks is looked at.
	idleRound = 30 * time.Second
)

// follow brings the archive up to each new height that can be proved.
func (in *Ingester) follow(ctx context.Context) error {
	for last := int64(-1); ; {
		tip, moved := in.Tip.Height()
		announced := last >= 0 && tip > last
		round := func() error { return in.catchUp(ctx, announced) }
		if err := in.retry(ctx, func() error { return in.mend(ctx, round) }); err != nil {
			return fmt.Errorf("ingest stopped after height %d: %w", in.Archive.State().Height, err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-moved:
		case <-in.woken():
		case <-time.After(idleRound):
		}
		last = tip
	}
}

func (in *Ingester) walkOptions() walk.Options {
	options := in.Reader.WalkOptions(blockPatience)
	options.Peer = true
	return options
}

// prove reads streams at the newest height that can be proved.
func (in *Ingester) prove(ctx context.Context, ids ...string) (*reader.State, error) {
	return in.Reader.Head(ctx, reader.HeadRead{IDs: ids, Patience: in.Reader.Config.Timeout})
}

func (in *Ingester) catchUp(ctx context.Context, announced bool) error {
	state, err := archive.Read(ctx, in.Archive, (*archive.Tx).State)
	if err != nil {
		return err
	}
	proved, err := in.Reader.Head(ctx, reader.HeadRead{IDs: []string{types.JournalID}, Announced: announced, Patience: in.Reader.Config.Timeout})
	if err != nil {
		return err
	}
	head := proved.Cell(types.JournalID)
	if head.GetSequence() <= state.Position {
		if _, err := in.compare(ctx, proved, types.JournalID); err != nil || head.GetSequence() < state.Position {
			return err
		}
		return in.update(ctx, proved, func(tx *archive.Tx) error { return tx.Complete(in.chainID(), state.Position, proved.Height) })
	}
	run := catchUp{Ingester: in, proved: proved, batch: 4, seeker: pool.Seeker{Patience: blockPatience, AtLeast: lateness, Peer: true}}
	return run.from(ctx, state)
}

// catchUp is one advance to a proved height.
type catchUp struct {
	*Ingester
	proved   *reader.State
	boundary uint64 // the journal's first sequence on the present chain, if the walk has passed it
	batch    int
	seeker   pool.Seeker
	skipping bool // the last block was missing
}

// from takes the blocks of all the journal's cells after the archive's end.
func (c *catchUp) from(ctx context.Context, state archive.State) error {
	noteBoundary := func(cell *types.StreamCell) {
		if len(cell.Values[0]) == 0 {
			c.boundary = max(c.boundary, cell.FirstSequence())
			c.log.next.Store(0) // the new chain may have another log
		}
	}
	history := walk.FromCell(c.walkOptions(), types.Stream{ID: types.JournalID, Cell: c.proved.Cell(types.JournalID)})
	cells := func(yield func(types.Stream, error) bool) {
		for cell, err := range history.Forward(ctx, state.Position, noteBoundary) {
			if !yield(types.Stream{ID: types.JournalID, Cell: cell}, err) {
				return
			}
		}
	}
	var pending []*types.StreamCell
	for stream, err := range wholeCells(types.JournalID, cells) {
		if gap, ok := errors.AsType[*walk.Gap](err); ok {
			c.log.next.Store(0) // the tree needs an edge after the hole
			if err = nil; gap.First == state.Position+1 && state.Position > 0 {
				err = c.compareAcrossGap(ctx, state, c.boundary > 0)
			}
		} else if err == nil {
			pending = append(pending, stream.Cell)
		}
		for err == nil && len(pending) >= batchBlocks {
			pending, err = c.take(ctx, pending)
		}
		if err != nil {
			return err
		}
	}
	var err error
	for err == nil && len(pending) > 0 {
		pending, err = c.take(ctx, pending)
	}
	return err
}

// take commits the blocks of the first few cells, or records them as missing, and returns the rest.
func (c *catchUp) take(ctx context.Context, cells []*types.StreamCell) ([]*types.StreamCell, error) {
	var blocks []*journal.Block
	missing := 0
	for missing < len(cells) && blocks == nil {
		err := c.seeker.Seek(ctx, func() (err error) {
			if blocks, err = c.fetch(ctx, cells[missing:min(missing+c.batch, len(cells))], c.boundary); err != nil && !c.skipping {
				c.report(fmt.Errorf("cannot read block %d: %w", cells[missing].Height, err))
			}
			return err
		})
		switch _, denied := errors.AsType[*pool.Denial](err); {
		case denied:
			if !c.skipping {
				c.Logger.Warn("a block is recorded as missing, as are any right after it", "height", cells[missing].Height, "error", err)
			}
			c.skipping, c.batch, missing = true, 1, missing+1
		case err != nil:
			return nil, fmt.Errorf("cannot read block %d: %w", cells[missing].Height, err)
		default:
			c.skipping, c.batch = false, nextBatch(blocks)
		}
	}
	if err := c.settleForks(ctx, cellsOf(blocks)); err != nil {
		return nil, err
	}
	if err := c.update(ctx, c.proved, func(tx *archive.Tx) error { return c.commit(tx, cells[:missing], blocks) }); err != nil {
		return nil, err
	}
	c.report(nil)
	return cells[missing+len(blocks):], nil
}

func (c *catchUp) commit(tx *archive.Tx, missing []*types.StreamCell, blocks []*journal.Block) error {
	// First, since a new name drops the old chain's headers.
	if err := tx.SetChainID(c.chainID()); err != nil {
		return err
	}
	for _, cell := range missing {
		if err := tx.Skip(cell); err != nil {
			return err
		}
	}
	if err := tx.AddBlocks(blocks...); err != nil {
		return err
	}
	tx.SearchNewGaps()
	return tx.Complete(c.chainID(), c.proved.Cell(types.JournalID).Sequence, c.proved.Height)
}

// fetch asks the sources once for the blocks of the first few cells, a node first. Nodes
// have none from before the boundary.
func (in *Ingester) fetch(ctx context.Context, cells []*types.StreamCell, boundary uint64) (blocks []*journal.Block, _ error) {
	sources := in.Reader.Pool
	var preferred *source.Endpoint
	if nodes := pool.Usable(source.Of[*source.Node](sources)); len(nodes) > 0 && nodes[0].Healthy() {
		preferred = nodes[0]
	}
	answers := map[*source.Endpoint]error{}
	err := sources.Among(ctx, sources.Sources(), preferred, func(ctx context.Context, e *source.Endpoint) error {
		if _, node := e.Source.(*source.Node); node && cells[0].Sequence < boundary {
			return pool.Missingf("it is from before the chain's restart")
		}
		if answers[e] == nil {
			blocks, answers[e] = e.Source.Blocks(ctx, cells)
		}
		return answers[e]
	})
	if err != nil {
		return nil, err
	}
	return blocks, nil
}

func cellsOf(blocks []*journal.Block) (cells []types.Stream) {
	for _, block := range blocks {
		cells = append(cells, block.Cells...)
	}
	return cells
}

// nextBatch grows the batch while blocks are small.
func nextBatch(blocks []*journal.Block) int {
	largest := 1
	for _, block := range blocks {
		size := 0
		for _, stream := range block.Cells {
			size += stream.Cell.Size()
		}
		largest = max(largest, size)
	}
	return max(1, min(4*len(blocks), batchBlocks, batchBytes/largest))
}
