package keeper

import (
	"context"
	"slices"
	"strconv"

	abci "github.com/cometbft/cometbft/abci/types"

	"github.com/cosmos/cosmos-sdk/telemetry"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxLateFlushes bounds the publications that follow EndBlock in one block. Each
// rewrites its cell and the journal's, so together they take quadratic time.
const maxLateFlushes = 256

// EndBlock writes the cell of every stream that the block published to, and the
// journal's. From then on, each publication of the block is flushed at once.
// It fails, which stops the node, if values that transactions staged have vanished.
func (k *Keeper) EndBlock(goCtx context.Context) error {
	defer telemetry.ModuleMeasureSince(types.ModuleName, telemetry.Now(), telemetry.MetricKeyEndBlocker)
	ctx := sdk.UnwrapSDKContext(goCtx)
	b := k.block(ctx)
	if !b.store.Has(paramsKey) && !b.store.Has(placeholderKey) {
		b.store.Set(placeholderKey, []byte{1})
	}
	if height, found := b.unflushedHeight(); found {
		if height != b.height {
			ctx.Logger().Error("vstream's EndBlocker did not run in an earlier block, so any values that it had are lost", "height", height)
		}
		b.store.Delete(unflushedKey)
	}
	prog := b.progress()
	if prog.flushes > 0 {
		return nil
	}
	if err := b.checkWitness(); err != nil {
		return err
	}
	ids := make([]string, prog.opened)
	for i := range prog.opened {
		ids[i] = string(b.transient.Get(b.key(tagOpened, i, "")))
	}
	slices.Sort(ids)
	return b.flush(ctx, prog, ids)
}

// flush stores the staged cells of the given streams and commits to them in the journal and the log.
func (b *block) flush(ctx sdk.Context, prog progress, ids []string) error {
	prog.flushes++
	b.setProgress(prog)
	if len(ids) == 0 {
		return nil
	}
	journal, err := b.journalStage(prog)
	if err != nil {
		return err
	}
	journalSequence := abci.EventAttribute{Key: types.AttributeJournalSequence, Value: strconv.FormatUint(journal.sequence+1, 10)}

	leaves := make([]types.JournalLeaf, 0, len(ids))
	events := make(sdk.Events, 0, len(ids))
	tally := flushTally{late: prog.flushes > 1}
	for _, id := range ids {
		if id == types.JournalID { // opened by an import; never listed in itself
			continue
		}
		s, _ := b.stage(id)
		leaves = append(leaves, types.JournalLeaf{ID: id, FirstSequence: s.flushed + 1, Digest: s.digest})
		events = append(events, streamEvent(types.EventTypeCell, id, s.flushed+1, &s,
			abci.EventAttribute{Key: types.AttributeDigest, Value: s.digest.String()}, journalSequence))
		tally.add(&s)
		if err := b.storeCell(id, &s); err != nil {
			return err
		}
	}
	if journal.sequence > journal.flushed { // Only an import's boundary waits for a flush.
		if err := b.logNewest(&journal, true); err != nil {
			return err
		}
	}
	if len(leaves) > 0 {
		b.stageValues(types.JournalID, &journal, [][]byte{types.JournalRoot(leaves)}, types.EndStateOpen)
		if err := b.logNewest(&journal, false); err != nil {
			return err
		}
	}
	ctx.EventManager().EmitEvents(events)
	tally.report(ctx)
	return b.storeCell(types.JournalID, &journal)
}

func (b *block) storeCell(id string, s *stage) error {
	raw, err := b.encodeCell(id, s)
	if err != nil {
		return err
	}
	b.store.Set(types.StreamKey(id), raw)
	s.flushed = s.sequence
	b.setStage(id, s, s.newRecord(0))
	return nil
}

// journalStage returns the journal's stage, starting one if the block has none.
func (b *block) journalStage(prog progress) (stage, error) {
	if s, staged := b.stage(types.JournalID); staged {
		return s, nil
	}
	prior, err := b.storedTip(types.JournalID)
	if err != nil {
		return stage{}, err
	}
	return newStage(prog, prior), b.setPrior(types.JournalID, prior)
}
