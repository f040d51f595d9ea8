package relayer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	errorsmod "cosmossdk.io/errors"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// maxBatchBytes keeps a simulation, which travels as hex, within a node's default request
// limit of 1 MB, with room for client updates. Only one large proof can exceed it.
const maxBatchBytes = 380 << 10

// A message that is too large to simulate gets this much gas, besides its callbacks'.
const (
	blindGasPerByte  = 25 // the SDK's 10 for its size, the proof, the digests and the events
	blindGasPerEntry = 1000
	blindGasBase     = 4_500_000 // the largest result, and hashing the most values
)

const moreGas = "raise --max-gas, if the destination's blocks allow"

// send commits client updates with as many of the steps as succeed and fit. A step that
// is refused is set aside, so the error is one that concerns them all.
func (r *Relayer) send(ctx context.Context, updates []sdk.Msg, steps []*step) error {
	draft, err := r.destination.draft(ctx, r.config.MaxGas)
	if err != nil {
		return err
	}
	for hadSteps := len(steps) > 0; !hadSteps || len(steps) > 0; {
		gas, err := estimate(ctx, draft, updates, steps)
		if err == nil && gas <= draft.maxGas {
			if err = r.commit(ctx, draft, updates, steps, gas); !txnode.TooLarge(err) {
				return err
			}
		}
		if txnode.TooLarge(err) {
			return r.sendLess(ctx, updates, steps, err)
		}
		tooMuch := errors.Is(err, sdkerrors.ErrOutOfGas) || err == nil
		blamed := culprit(err, len(updates), steps)
		panicked := errors.Is(err, sdkerrors.ErrPanic) // which names no message
		if panicked && len(steps) == 1 {
			blamed = 0
		}
		switch {
		case (tooMuch || panicked) && len(steps) > 1:
			steps = firstHalf(steps)
		case tooMuch && len(steps) == 1:
			if !steps[0].shrink() {
				r.setAside(steps[0].task, fmt.Errorf("its smallest message needs more than the %d gas that a transaction may have; %s", draft.maxGas, moreGas))
			}
			return nil
		case tooMuch:
			return fmt.Errorf("it needs more than the %d gas that a transaction may have; %s", draft.maxGas, moreGas)
		case blamed >= 0:
			r.setAside(steps[blamed].task, err)
			steps = slices.Delete(steps, blamed, blamed+1)
		default:
			return err
		}
	}
	return nil
}

// sendLess follows a transaction, or its simulation, that was refused for its size.
func (r *Relayer) sendLess(ctx context.Context, updates []sdk.Msg, steps []*step, cause error) error {
	switch {
	case len(steps) > 1:
		r.batchBytes = 0
		for _, s := range steps {
			r.batchBytes += s.size / 2
		}
		return r.send(ctx, updates, firstHalf(steps))
	case len(steps) == 1 && steps[0].shrink():
		return nil
	case len(steps) == 1 && !steps[0].blind(): // a transaction is smaller than its simulation
		steps[0].unsimulated = true
		return r.send(ctx, updates, steps)
	case len(updates)+len(steps) > 1:
		// The rest must follow at once: the next round would need another update.
		if err := r.send(ctx, updates[:1], nil); err != nil {
			return err
		}
		return r.send(ctx, updates[1:], steps)
	case len(steps) == 0:
		return fmt.Errorf("the destination's node refuses the size of one message for the client: %w", cause)
	}
	r.setAside(steps[0].task, fmt.Errorf("the destination's node refuses its smallest message, of %d bytes: %w", steps[0].size, cause))
	return nil
}

// blind reports whether a step is too large to simulate.
func (s *step) blind() bool { return s.unsimulated || s.size > maxBatchBytes }

// firstHalf leaves the second to go first in a later round.
func firstHalf(steps []*step) []*step {
	for _, s := range steps[len(steps)/2:] {
		s.task.served = time.Time{}
	}
	return steps[:len(steps)/2]
}

func messages(updates []sdk.Msg, steps []*step) []sdk.Msg {
	msgs := slices.Clone(updates)
	for _, s := range steps {
		msgs = append(msgs, s.msg)
	}
	return msgs
}

func estimate(ctx context.Context, draft *draft, updates []sdk.Msg, steps []*step) (gas uint64, err error) {
	if len(steps) == 1 && steps[0].blind() {
		s := steps[0]
		if len(updates) > 0 {
			gas, err = draft.estimate(ctx, updates)
		}
		// Each failure adds as much again, for a chain that charges more for size.
		perByte := blindGasPerByte * (1 + min(s.task.failures, 3))
		return gas + blindGasBase + perByte*uint64(s.size) + uint64(s.entries)*(blindGasPerEntry+s.task.query.Request.CallbackGasLimit), err
	}
	// A callback starts only if its whole limit is left, which a simulation does not count.
	var reserve uint64
	for _, s := range steps {
		if s.entries > 0 {
			reserve = max(reserve, s.task.query.Request.CallbackGasLimit)
		}
	}
	gas, err = draft.estimate(ctx, messages(updates, steps))
	return gas + reserve, err
}

// shrink makes the query's next messages smaller than this one, if they can be.
func (s *step) shrink() bool {
	t := s.task
	if _, link := s.msg.(*types.MsgLink); link && t.values > 1 {
		t.values /= 2
	} else if s.entries > 1 {
		t.values = s.entries / 2
	} else {
		return false
	}
	t.log.Info("delivering fewer values at a time, to stay within the destination's limits", "values", t.values)
	return true
}

var messageIndex = regexp.MustCompile(`message index: (\d+)`)

// culprit returns the step that the chain refused, or -1. The SDK names it only in its log.
func culprit(err error, updates int, steps []*step) int {
	if _, refused := errors.AsType[*txnode.Refusal](err); !refused {
		return -1
	}
	match := messageIndex.FindStringSubmatch(err.Error())
	if match == nil {
		return -1
	}
	if index, _ := strconv.Atoi(match[1]); index >= updates && index-updates < len(steps) {
		return index - updates
	}
	return -1
}

func (r *Relayer) commit(ctx context.Context, draft *draft, updates []sdk.Msg, steps []*step, gas uint64) error {
	result, err := draft.commit(ctx, messages(updates, steps), gas)
	// The state has changed since the simulation. Any of the steps may have taken the gas.
	anyStep := errorsmod.IsOf(err, sdkerrors.ErrOutOfGas, sdkerrors.ErrPanic, types.ErrCallbackGas)
	switch blamed := culprit(err, len(updates), steps); {
	case anyStep && len(steps) > 1:
		r.log.Warn("trying again with fewer queries", "error", err.Error())
		regroup(firstHalf(steps))
	case anyStep && len(steps) == 1:
		r.setAside(steps[0].task, err)
	case blamed >= 0:
		r.setAside(steps[blamed].task, err)
		regroup(slices.Delete(steps, blamed, blamed+1))
	case err != nil:
		return err
	default:
		r.batchBytes = min(r.batchBytes+r.batchBytes/16+1, maxBatchBytes) // a node's limit may pass
		for _, s := range steps {
			s.task.sent, s.task.sentAt = true, s.from
			r.report(s, result)
		}
	}
	return nil
}

func regroup(steps []*step) {
	for _, s := range steps {
		s.task.regroup = true
	}
}

// report logs and counts what a committed step achieved.
func (r *Relayer) report(s *step, result *txnode.Result) {
	if result == nil {
		return
	}
	id := strconv.FormatUint(s.task.query.ID, 10)
	var anchors []string
	for _, event := range result.Events {
		if event.Attribute(types.AttributeQueryID) != id {
			continue
		}
		switch event.Type {
		case types.EventTypeDeliver:
			count, _ := strconv.ParseUint(event.Attribute(types.AttributeCount), 10, 64)
			r.metrics.delivered.Add(float64(count))
			s.task.log.Info("delivered", "entries", count, "cursor", event.Attribute(types.AttributeSequence), "fee", event.Attribute(types.AttributeAmount))
		case types.EventTypeStall:
			s.task.log.Warn("a callback failed", "sequence", event.Attribute(types.AttributeSequence), "error", event.Attribute(types.AttributeError))
		case types.EventTypeAnchor:
			anchors = append(anchors, event.Attribute(types.AttributeSequence))
		}
	}
	if len(anchors) > 0 {
		s.task.log.Info("anchored a backlog", "anchors", len(anchors), "nearest", anchors[0])
	}
}
