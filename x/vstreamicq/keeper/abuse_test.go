package keeper_test

import (
	"context"
	"slices"
	"testing"

	commitmenttypes "github.com/cosmos/ibc-go/v10/modules/core/23-commitment/types"
	ics23 "github.com/cosmos/ics23/go"
	"github.com/stretchr/testify/require"

	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// A compressed proof can name one long step many times, so its work grows as the square of its size.
func TestCompressedProofIsRefusedUnhashed(t *testing.T) {
	f := newFixture(t)
	id := f.register(f.request(types.ModeNewest))
	f.publish("a")
	answer := f.prove(id)
	var proof commitmenttypes.MerkleProof
	require.NoError(t, proof.Unmarshal(answer.Proof))
	upper := proof.Proofs[1].GetExist()
	proof.Proofs[1].Proof = &ics23.CommitmentProof_Compressed{Compressed: &ics23.CompressedBatchProof{
		LookupInners: []*ics23.InnerOp{{Hash: ics23.HashOp_SHA256, Prefix: make([]byte, 1000)}},
		Entries: []*ics23.CompressedBatchEntry{{Proof: &ics23.CompressedBatchEntry_Exist{
			Exist: &ics23.CompressedExistenceProof{Key: upper.Key, Value: upper.Value, Leaf: upper.Leaf, Path: make([]int32, 1000)},
		}}},
	}}
	var err error
	answer.Proof, err = proof.Marshal()
	require.NoError(t, err)
	err = f.run(answer, ampleGas)
	require.ErrorIs(t, err, types.ErrInvalidProof)
	require.ErrorContains(t, err, "level 1 is not a plain proof")
}

// onTransfer runs hook before each transfer, as a token with a contract of its own would.
func (f *fixture) onTransfer(hook func(sdk.Context)) {
	f.BankKeeper.ClearSendRestriction()
	f.BankKeeper.AppendSendRestriction(func(ctx context.Context, _, to sdk.AccAddress, _ sdk.Coins) (sdk.AccAddress, error) {
		hook(sdk.UnwrapSDKContext(ctx))
		return to, nil
	})
}

func TestTokenHookIsNotRefundedTwice(t *testing.T) {
	for name, move := range map[string]func(*fixture, *types.MsgAnswer){
		"fee":    func(f *fixture, answer *types.MsgAnswer) { f.ok(answer) },
		"cancel": func(f *fixture, _ *types.MsgAnswer) { f.ok(&types.MsgCancel{Owner: f.owner.String(), QueryID: 1}) },
		"fund": func(f *fixture, _ *types.MsgAnswer) {
			f.ok(&types.MsgFund{Owner: f.owner.String(), QueryID: 1, Amount: stake(1)})
		},
		"time-out": func(f *fixture, _ *types.MsgAnswer) {
			require.NoError(f, f.ICQKeeper.EndBlock(f.ctx().WithBlockHeight(1000)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			spent, earned := f.gains(f.owner), f.gains(f.relayer)
			msg := f.accountRequest(types.ModeEvery)
			msg.Request.Fee, msg.Request.TimeoutHeight, msg.Budget = stake(1), 1000, stake(10)
			f.ok(msg)
			others := f.accountRequest(types.ModeEvery) // whose deposits are there to be taken
			f.ok(others)
			f.ok(others)
			f.publish("a")
			answer, hooked := f.prove(1), false
			f.onTransfer(func(ctx sdk.Context) {
				if !hooked {
					hooked = true
					_, _ = keeper.NewMsgServer(f.ICQKeeper).Cancel(ctx, &types.MsgCancel{Owner: msg.Owner, QueryID: 1})
				}
			})
			move(f, answer)
			require.True(t, hooked)
			require.False(t, f.show(1).Query.Pending())
			require.EqualValues(t, -2*deposit, spent()+earned())
		})
	}
}

func TestRefundInEndBlockIsMetered(t *testing.T) {
	f := newFixture(t)
	msg := f.accountRequest(types.ModeOnce)
	msg.Request.TimeoutHeight = 1000
	refund := f.gains(f.owner)
	f.ok(msg)
	f.onTransfer(func(ctx sdk.Context) { ctx.GasMeter().ConsumeGas(2_000_000, "hook") })
	require.NoError(t, f.ICQKeeper.EndBlock(f.ctx().WithBlockHeight(1000)))
	require.Equal(t, &types.Stall{Reason: "out of gas"}, f.show(1).Query.Stall)

	f.ok(&types.MsgCancel{Owner: msg.Owner, QueryID: 1}) // at the owner's cost
	require.Zero(t, refund())
}

func TestTimeoutCallbackIsPrepaid(t *testing.T) {
	f := newFixture(t)
	cost := func(do func(sdk.Context) error) uint64 {
		ctx := f.ctx().WithGasMeter(storetypes.NewInfiniteGasMeter())
		require.NoError(t, do(ctx))
		return ctx.GasMeter().GasConsumed()
	}
	var id uint64
	request := f.request(types.ModeNewest)
	register := func(ctx sdk.Context) (err error) {
		id, err = f.consumer.Register(ctx, nil, request, nil)
		return err
	}
	request.TimeoutHeight = 0
	require.Less(t, cost(register), request.CallbackGasLimit)
	request.TimeoutHeight = f.ctx().BlockHeight() + 1
	require.Greater(t, cost(register), request.CallbackGasLimit)

	f.failAt(0, faults["gas"].run)
	f.commit()
	f.expect(id, types.StatusStalled)
	const raised = 5 * callbackGas
	require.Greater(t, cost(func(ctx sdk.Context) error { return f.consumer.Retry(ctx, id, raised) }), uint64(raised))
	f.expect(id, types.StatusTimedOut, "timeout")
}

func TestCancelInADroppedBranch(t *testing.T) {
	f := newFixture(t)
	id := f.register(f.request(types.ModeEvery))
	f.publish("a", "b", "c")
	f.fault = func(ctx sdk.Context, _ types.StreamQuery, sequence uint64) error {
		branch, write := ctx.CacheContext()
		err := f.consumer.Cancel(branch, id)
		if sequence == 2 {
			write()
		}
		return err
	}
	f.ok(f.prove(id))
	f.expect(id, types.StatusCanceled, "1 a", "2 b")
}

func FuzzAnswer(f *testing.F) {
	fix := newFixture(new(testing.T))
	id := fix.register(fix.request(types.ModeEvery))
	fix.publish("a")
	fix.publish("b", "c")
	fix.anchorHead(id)
	proved := fix.prove(id)
	proved.FirstSequence, proved.Values = 1, fix.values(id, 1, 1).Values
	for _, msg := range []*types.MsgAnswer{proved, fix.values(id, 1, 3)} {
		raw, err := msg.Marshal()
		require.NoError(f, err)
		f.Add(raw)
	}
	steps, _ := history(f, fix.source, stream)
	f.Fuzz(func(t *testing.T, raw []byte) {
		var msg types.MsgAnswer
		if msg.Unmarshal(raw) != nil {
			return
		}
		ctx, _ := fix.ctx().CacheContext()
		res, err := keeper.NewMsgServer(fix.ICQKeeper).Answer(ctx, &msg)
		if err != nil || res.Delivered == 0 {
			return
		}
		require.EqualValues(t, len(steps), res.Delivered)
		require.True(t, slices.EqualFunc(msg.Values, steps[:len(msg.Values)], func(a, b types.Step) bool { return a.String() == b.String() }))
	})
}
