package keeper

import (
	"encoding/binary"
	"strconv"

	abci "github.com/cometbft/cometbft/abci/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// publication is one request to append to a stream.
type publication struct {
	id            string
	values        [][]byte
	kind          types.EndState // of the last value
	firstSequence uint64         // expected; 0 is unchecked
	fork          *branch        // set to create the stream from a parent
	account       string         // the owner, unless a module publishes
}

// publish appends and returns the sequence reached. Block hooks have no rollback,
// so every check comes before the first write.
func (k *Keeper) publish(ctx sdk.Context, p publication) (uint64, error) {
	ctx.GasMeter().ConsumeGas(valuesGas(p.values), "vstream values")
	b := k.block(ctx)
	params, err := b.limits()
	if err == nil && p.account != "" {
		err = b.admit(ctx, params, p.account)
	}
	if err != nil {
		return 0, err
	}
	if err := p.validate(params); err != nil {
		return 0, err
	}

	var (
		prior *types.Position
		prog  progress
	)
	s, staged := b.stage(p.id)
	switch {
	case !staged:
		if prior, err = b.findPrior(ctx, p, gasCreateStream+params.CreateStreamGas); err != nil {
			return 0, err
		}
		prog = b.progress()
		s = newStage(prog, prior)
	case p.fork != nil:
		return 0, existsError(p.id)
	case s.late():
		prog = b.progress()
	}
	if err := p.checkAgainst(&s, params); err != nil {
		return 0, err
	}
	if prog.flushes > maxLateFlushes {
		return 0, types.ErrEndBlockOrder.Wrapf("this block has had %d publications after vstream's EndBlocker, "+
			"which is the limit; put vstream last among the EndBlockers", maxLateFlushes)
	}

	if !staged {
		if err := b.open(p.id, prior, &prog); err != nil {
			return 0, err
		}
	}
	first := s.sequence + 1
	b.stageValues(p.id, &s, p.values, p.kind)
	ctx.EventManager().EmitEvent(streamEvent(types.EventTypePublish, p.id, first, &s))
	if prog.flushes > 0 {
		return s.sequence, b.flush(ctx, prog, []string{p.id})
	}
	if len(ctx.TxBytes()) > 0 {
		b.setWitness()
	}
	return s.sequence, nil
}

func (p *publication) validate(params types.Params) error {
	if err := types.ValidateID(p.id); err != nil {
		return err
	}
	if len(p.values) == 0 {
		return types.ErrNoValues.Wrap("give at least one value, which may be empty")
	}
	for i, value := range p.values {
		if len(value) > int(params.MaxValueBytes) {
			return types.ErrValueTooLarge.Wrapf("value %d has %d bytes, and the limit is %d", i+1, len(value), params.MaxValueBytes)
		}
	}
	return nil
}

// checkAgainst checks that the publication may follow what the stream has.
func (p *publication) checkAgainst(s *stage, params types.Params) error {
	if s.endState != types.EndStateOpen {
		return endedError(p.id, s.endState, s.sequence)
	}
	if p.firstSequence != 0 && p.firstSequence != s.sequence+1 {
		return types.ErrWrongSequence.Wrapf("the next sequence of %s is %d, not %d", p.id, s.sequence+1, p.firstSequence)
	}
	if p.kind != types.EndStateOpen {
		return nil // a stream can always end
	}
	const advice = "publish fewer values at once, or the rest in a later block"
	if count := int(s.values) + len(p.values); count > int(params.MaxCellValues) {
		return types.ErrCellFull.Wrapf("%s would have %d values in this block, and the limit is %d; %s",
			p.id, count, params.MaxCellValues, advice)
	}
	if size := types.CellHeadBytes + int(s.bytes) + encodedSize(p.values); size > int(params.MaxCellBytes) {
		return types.ErrCellFull.Wrapf("%s would have %d bytes in this block, and the limit is %d; %s",
			p.id, size, params.MaxCellBytes, advice)
	}
	return nil
}

// findPrior charges for opening a cell and returns the position that it continues
// from, which is nil at sequence 1. It writes nothing.
func (b *block) findPrior(ctx sdk.Context, p publication, createGas uint64) (*types.Position, error) {
	ctx.GasMeter().ConsumeGas(openCellGas(p.id), "vstream open cell")
	if !b.time.IsZero() && !types.ValidTime(b.time) {
		return nil, types.ErrInvalidCell.Wrapf("block time %s does not fit 64 bits of Unix nanoseconds", b.time)
	}
	if height, found := b.unflushedHeight(); found && height != b.height {
		return nil, types.ErrEndBlockOrder.Wrapf("block %d was never flushed; "+
			"add vstream to the app's EndBlockers, as the last", height)
	}
	if p.fork != nil {
		if b.store.Has(types.StreamKey(p.id)) {
			return nil, existsError(p.id)
		}
		ctx.GasMeter().ConsumeGas(createGas, "vstream create stream")
		return b.branchPoint(ctx, *p.fork)
	}
	prior, err := b.storedTip(p.id)
	if err == nil && prior == nil {
		ctx.GasMeter().ConsumeGas(createGas, "vstream create stream")
	}
	return prior, err
}

// open records a stream's first publication of the block.
func (b *block) open(id string, prior *types.Position, prog *progress) error {
	if err := b.setPrior(id, prior); err != nil {
		return err
	}
	if prog.flushes > 0 {
		return nil
	}
	if prog.opened == 0 {
		b.markUnflushed()
	}
	b.transient.Set(b.key(tagOpened, prog.opened, ""), []byte(id))
	prog.opened++
	b.setProgress(*prog)
	return nil
}

func (b *block) markUnflushed() { b.store.Set(unflushedKey, b.encodedHeight()) }

func (b *block) encodedHeight() []byte { return binary.BigEndian.AppendUint64(nil, uint64(b.height)) }

func (b *block) unflushedHeight() (height int64, found bool) {
	raw := b.store.Get(unflushedKey)
	if raw == nil {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(raw)), true
}

func streamEvent(eventType, id string, first uint64, s *stage, more ...abci.EventAttribute) sdk.Event {
	attributes := append(make([]abci.EventAttribute, 0, 4+len(more)),
		abci.EventAttribute{Key: types.AttributeStream, Value: id},
		abci.EventAttribute{Key: types.AttributeFirstSequence, Value: strconv.FormatUint(first, 10)},
		abci.EventAttribute{Key: types.AttributeSequence, Value: strconv.FormatUint(s.sequence, 10)},
		abci.EventAttribute{Key: types.AttributeEndState, Value: s.endState.String()},
	)
	return sdk.Event{Type: eventType, Attributes: append(attributes, more...)}
}
