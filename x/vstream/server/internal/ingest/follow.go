package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/cometrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// journalCellBytes is about what one of the journal's cells takes in memory. A backlog
	// of more than the reader's memory budget is fetched twice.
	journalCellBytes = 1 << 10
	defaultBudget    = 64 << 20
	// One transaction takes up to so many blocks, and about so many bytes.
	batchBlocks = 64
	batchBytes  = 8 << 20
	// denialRounds is how often the sources must deny a block, or get it wrong, before
	// that is believed. One denial may be a load balancer's pruned node.
	denialRounds = 6
	// downPatience is how long a block that some sources deny waits for one that is down.
	downPatience = 5 * time.Second
	// idleRound is how often a chain that makes no blocks is looked at.
	idleRound = 30 * time.Second
)

// follow brings the archive up to each new height that can be proved.
func (in *Ingester) follow(ctx context.Context) error {
	for {
		_, moved := in.Relay.Tip()
		if err := in.retry(ctx, func() error { return in.catchUp(ctx) }); err != nil {
			return fmt.Errorf("ingest stopped after height %d: %w", in.Archive.State().Height, err)
		}
		if !wait(ctx, idleRound, moved) {
			return nil
		}
	}
}

func (in *Ingester) catchUp(ctx context.Context) error {
	state, err := archive.Read(ctx, in.Archive, (*archive.Tx).State)
	if err != nil {
		return err
	}
	snapshot, err := in.client.Provable(ctx, types.JournalID)
	if err != nil {
		return err
	}
	head := snapshot.Cell(types.JournalID)
	if head.GetSequence() <= state.Position {
		if err := in.compareJournal(ctx, snapshot); err != nil || head.GetSequence() < state.Position {
			return err
		}
		return in.Archive.Update(ctx, func(tx *archive.Tx) error {
			return tx.Complete(in.client.ChainID(), state.Position, snapshot.Height)
		})
	}

	// Trust flows backward, so the walk goes all the way back before a block is taken.
	run := catchUp{Ingester: in, snapshot: snapshot, batch: 4}
	after, longest := state.Position, max(cmp.Or(in.Reader.MemoryBudget, defaultBudget)/journalCellBytes, 2)
	for tops := []*types.StreamCell{head}; len(tops) > 0; {
		stretch := []*types.StreamCell{tops[len(tops)-1]}
		tops = tops[:len(tops)-1]
		if prior := stretch[0].Prior; prior.GetSequence() > after {
			for stream, err := range in.cellsBack(ctx, *prior, after) {
				if errors.Is(err, client.ErrGap) {
					break
				} else if err != nil {
					return err
				}
				if len(stretch) == longest {
					run.note(stretch)
					tops, stretch = append(tops, stretch[0]), nil
				}
				stretch = append(stretch, stream.Cell)
			}
		}
		run.note(stretch)
		slices.Reverse(stretch)
		if after == state.Position && after > 0 && stretch[0].Prior.GetSequence() > after {
			if err := in.compareAcrossGap(ctx, state, run.boundary > 0); err != nil {
				return err
			}
		}
		if err := run.take(ctx, stretch); err != nil {
			return err
		}
		after = stretch[len(stretch)-1].Sequence
	}
	return nil
}

// catchUp is one advance to a proved height.
type catchUp struct {
	*Ingester
	snapshot *client.Snapshot
	boundary uint64 // the journal's first sequence on the present chain, if the walk has passed it
	batch    int
	skipping bool // the last block was missing
}

func (c *catchUp) note(journal []*types.StreamCell) {
	for _, cell := range journal {
		if len(cell.Values[0]) == 0 {
			c.boundary = max(c.boundary, cell.FirstSequence())
		}
	}
}

// take commits the blocks of the journal's cells in order, or records them as missing.
func (c *catchUp) take(ctx context.Context, journal []*types.StreamCell) error {
	for len(journal) > 0 {
		results := c.fetch(ctx, journal[:min(c.batch, len(journal))], c.boundary)
		for i := range results {
			if err := c.settle(ctx, &results[i]); err != nil {
				if i == 0 {
					return err
				}
				results = results[:i] // keep what came before it
				break
			}
		}
		if err := c.Archive.Update(ctx, func(tx *archive.Tx) error { return c.commit(tx, results) }); err != nil {
			return err
		}
		c.setProblem(nil)
		journal, c.batch = journal[len(results):], nextBatch(results)
	}
	return nil
}

func (c *catchUp) commit(tx *archive.Tx, results []result) error {
	// First, since a new name drops the old chain's headers.
	if err := tx.SetChainID(c.client.ChainID()); err != nil {
		return err
	}
	var blocks []*archive.Block
	for _, r := range results {
		if r.block != nil {
			blocks = append(blocks, r.block)
			continue
		}
		if err := tx.AddBlocks(blocks...); err != nil {
			return err
		}
		if err := tx.Skip(r.journal); err != nil {
			return err
		}
		blocks = nil
	}
	if err := tx.AddBlocks(blocks...); err != nil {
		return err
	}
	return tx.Complete(c.client.ChainID(), c.snapshot.Cell(types.JournalID).Sequence, c.snapshot.Height)
}

// settle asks again for a block that did not come. It returns nil once it has the
// block, or is sure that the sources no longer do.
func (c *catchUp) settle(ctx context.Context, r *result) error {
	began, pauses := time.Now(), retry.Delays(20*time.Millisecond, time.Second)
	for round := 1; r.block == nil; round++ {
		err := fmt.Errorf("cannot read block %d: %w", r.journal.Height, errors.Join(r.reasons...))
		switch sure := round >= denialRounds && (!r.failed || time.Since(began) > downPatience); {
		case r.wrong && sure:
			return backoff.Permanent(err)
		case r.wrong:
		case r.failed && !r.denied:
			return err
		case !r.denied && errors.Is(err, cometrpc.ErrResultsDiscarded):
			return backoff.Permanent(err)
		case sure || c.skipping:
			if !c.skipping {
				c.Logger.Warn("no source has a block, so it is recorded as missing, as are any right after it", "error", err)
			}
			c.skipping = true
			return nil
		}
		if !sleep(ctx, pauses.NextBackOff()) {
			return ctx.Err()
		}
		*r = c.fetch(ctx, []*types.StreamCell{r.journal}, c.boundary)[0]
	}
	c.skipping = false
	return nil
}

// nextBatch grows the batch while blocks are small.
func nextBatch(results []result) int {
	largest := 1
	for _, r := range results {
		if r.block != nil {
			size := 0
			for _, stream := range r.block.Cells {
				size += stream.Cell.Size()
			}
			largest = max(largest, size)
		}
	}
	return max(1, min(4*len(results), batchBlocks, batchBytes/largest))
}
