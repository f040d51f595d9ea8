package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand"
	"slices"

	errorsmod "cosmossdk.io/errors"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/client"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/address"
	"github.com/cosmos/cosmos-sdk/types/module"
	simtypes "github.com/cosmos/cosmos-sdk/types/simulation"
	"github.com/cosmos/cosmos-sdk/x/simulation"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// owners bounds the accounts that publish, so that streams meet more than one operation.
const owners = 8

// WeightedOperations returns an operation for each message that publishes. Each
// predicts whether the chain will take its message, and checks the cell and the log afterwards.
func WeightedOperations(state module.SimulationState) []simtypes.WeightedOperation {
	var operations []simtypes.WeightedOperation
	for _, op := range []struct {
		key       string
		weight    int
		operation types.Operation
	}{
		{"op_weight_msg_vstream_update_state", 100, types.OperationUpdateState},
		{"op_weight_msg_vstream_fork", 20, types.OperationFork},
		{"op_weight_msg_vstream_finish", 10, types.OperationFinish},
		{"op_weight_msg_vstream_fail", 5, types.OperationFail},
	} {
		state.AppParams.GetOrGenerate(op.key, &op.weight, nil, func(*rand.Rand) {})
		operations = append(operations, simulation.NewWeightedOperation(op.weight, simulate(op.operation, state.TxConfig)))
	}
	return operations
}

// ProposalMsgs returns the proposal of random params.
func ProposalMsgs() []simtypes.WeightedProposalMsg {
	return []simtypes.WeightedProposalMsg{simulation.NewWeightedProposalMsg("op_weight_msg_vstream_update_params", 50,
		func(r *rand.Rand, _ sdk.Context, accounts []simtypes.Account) sdk.Msg {
			return &types.MsgUpdateParams{Authority: sdk.AccAddress(address.Module("gov")).String(), Params: randomParams(r, accounts)}
		})}
}

func simulate(operation types.Operation, txConfig client.TxConfig) simtypes.Operation {
	return func(r *rand.Rand, app *baseapp.BaseApp, ctx sdk.Context, accounts []simtypes.Account, _ string) (simtypes.OperationMsg, []simtypes.FutureOperation, error) {
		skipped := func(why string, err error) (simtypes.OperationMsg, []simtypes.FutureOperation, error) {
			return simtypes.NoOpMsg(types.ModuleName, operation.MsgTypeURL(), why), nil, err
		}
		c, owner := chain{app, ctx, txConfig}, accounts[r.Intn(min(owners, len(accounts)))]
		p, err := newPlan(r, c, owner.Address.String(), operation)
		if err != nil {
			return skipped("no plan", err)
		}
		err = c.deliver(r, owner, p.msg)
		switch {
		case p.refusal != nil && errors.Is(err, p.refusal):
			return skipped(p.refusal.Error(), nil)
		case p.refusal != nil:
			return skipped("wrong outcome", errors.Join(fmt.Errorf("%s should have been refused with: %w", p.id, p.refusal), err))
		// The simulator delivers transactions after EndBlock, where only so many are taken.
		case errorsmod.IsOf(err, types.ErrCellFull, types.ErrEndBlockOrder):
			return skipped("the block has no room", nil)
		case err == nil:
			err = errors.Join(p.check(c), c.checkLog())
		}
		if err != nil {
			return skipped("wrong outcome", err)
		}
		return simtypes.NewOperationMsg(p.msg, true, ""), nil, nil
	}
}

// plan is a message, and what should come of it.
type plan struct {
	id      string
	msg     sdk.Msg
	refusal error // nil if the message should be taken

	after    uint64 // the sequence that the values follow
	digest   []byte // at that sequence
	values   [][]byte
	endState types.EndState
}

func newPlan(r *rand.Rand, c chain, owner string, operation types.Operation) (*plan, error) {
	params, err := c.params()
	if err != nil {
		return nil, err
	}
	own, err := c.streams(owner + "/")
	if err != nil {
		return nil, err
	}
	// A fork mostly takes a new name, and the others mostly an old one.
	p := &plan{id: fmt.Sprintf("%s/random/%d", owner, r.Intn(1000)), values: randomValues(r, params), endState: types.EndStateOpen}
	if len(own) > 0 && (r.Intn(5) == 0) == (operation == types.OperationFork) {
		p.id = own[r.Intn(len(own))].ID
	}
	cell, err := c.cell(p.id)
	if err != nil {
		return nil, err
	}
	if name := p.id[len(owner)+1:]; operation == types.OperationFork {
		err = p.fork(r, c, &types.MsgFork{Owner: owner, Name: name, Values: p.values}, cell != nil)
	} else {
		p.extend(r, operation, owner, name, cell)
	}
	if !params.MayPublish(owner) {
		p.refusal = types.ErrAccountsDisabled
	}
	return p, err
}

// extend plans to add to the stream with that cell, which is nil for a new one.
func (p *plan) extend(r *rand.Rand, operation types.Operation, owner, name string, cell *types.StreamCell) {
	p.after, p.digest = cell.GetSequence(), cell.GetDigest()
	first := uint64(r.Intn(2)) * (p.after + 1) // unchecked, or right
	if r.Intn(20) == 0 {
		first, p.refusal = p.after+2, types.ErrWrongSequence
	}
	if cell != nil && cell.EndState != types.EndStateOpen {
		p.refusal = types.ErrStreamEnded
	}
	switch operation {
	case types.OperationFinish:
		p.values, p.endState = p.values[:1], types.EndStateFinished
		p.msg = &types.MsgFinish{Owner: owner, Name: name, Value: p.values[0], FirstSequence: first}
	case types.OperationFail:
		p.values, p.endState = p.values[:1], types.EndStateFailed
		p.msg = &types.MsgFail{Owner: owner, Name: name, Reason: p.values[0], FirstSequence: first}
	default:
		p.msg = &types.MsgUpdateState{Owner: owner, Name: name, Values: p.values, FirstSequence: first}
	}
}

// fork plans to branch from any value in the cell of any stream.
func (p *plan) fork(r *rand.Rand, c chain, msg *types.MsgFork, taken bool) error {
	parents, err := c.streams("")
	if err != nil {
		return err
	}
	p.msg, p.refusal, msg.Parent = msg, types.ErrStreamNotFound, "no/parent"
	if len(parents) > 0 {
		p.refusal, msg.Parent = nil, parents[r.Intn(len(parents))].ID
		parent, err := c.cell(msg.Parent)
		if err != nil {
			return err
		}
		branch := r.Intn(len(parent.Values))
		p.after = parent.FirstSequence() + uint64(branch)
		msg.ParentSequence = p.after
		for offset, digest := range parent.Digests() {
			if offset == branch {
				p.digest = digest[:]
			}
		}
		if parent.Kind(branch) != types.EndStateOpen {
			p.refusal = types.ErrBranchPoint
		}
	}
	if taken {
		p.refusal = types.ErrStreamExists
	}
	return nil
}

// check demands that the stream's cell ends in the values, and that they follow the planned entry.
func (p *plan) check(c chain) error {
	cell, err := c.cell(p.id)
	if err != nil {
		return err
	}
	start := len(cell.GetValues()) - len(p.values)
	if start < 0 || cell.Sequence != p.after+uint64(len(p.values)) || cell.EndState != p.endState ||
		!slices.EqualFunc(cell.Values[start:], p.values, bytes.Equal) {
		return fmt.Errorf("after %v, the cell of %s is %v", p.msg, p.id, cell)
	}
	before := cell.Prior.GetDigest()
	for offset, digest := range cell.Digests() {
		if offset < start {
			before = digest[:]
		}
	}
	if !bytes.Equal(before, p.digest) {
		return fmt.Errorf("the digest of %s at sequence %d has changed from %x to %x", p.id, p.after, p.digest, before)
	}
	return cell.Validate()
}
