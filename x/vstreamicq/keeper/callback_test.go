package keeper_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

var faults = map[string]struct {
	reason string
	run    func(sdk.Context) error
}{
	"error": {"error sdk/5", func(sdk.Context) error { return sdkerrors.ErrInsufficientFunds }},
	"panic": {"panic", func(sdk.Context) error { panic("boom") }},
	"gas":   {"out of gas", func(ctx sdk.Context) error { ctx.GasMeter().ConsumeGas(callbackGas, "loop"); return nil }},
	"gas recovered": {"out of gas", func(ctx sdk.Context) error {
		defer func() { _ = recover() }()
		ctx.GasMeter().ConsumeGas(callbackGas, "loop")
		return nil
	}},
}

func (f *fixture) failAt(at uint64, fault func(sdk.Context) error) {
	f.fault = func(ctx sdk.Context, _ types.StreamQuery, sequence uint64) error {
		if sequence != at {
			return nil
		}
		return fault(ctx)
	}
}

func TestFailedCallbackStalls(t *testing.T) {
	f := newFixture(t)
	f.publish("a", "b", "c")
	for name, fault := range faults {
		t.Log(name)
		request := f.request(types.ModeEvery)
		request.Fee = stake(1)
		id, earned := f.register(request, stake(10)...), f.gains(f.relayer)
		f.failAt(2, fault.run)
		answer := f.prove(id)
		f.ok(answer)
		require.Equal(t, []string{fault.reason}, f.attributes(types.EventTypeStall, types.AttributeReason))
		f.expect(id, types.StatusStalled, "1 a")
		require.Equal(t, &types.Stall{Sequence: 2, Reason: fault.reason}, f.show(id).Query.Stall)
		require.EqualValues(t, 1, earned())
		f.refused(types.ErrStalled, answer)

		f.refused(sdkerrors.ErrUnauthorized, &types.MsgRetry{Sender: f.relayer.String(), QueryID: id})
		f.ok(&types.MsgRetry{Sender: authority, QueryID: id})
		f.ok(answer)
		f.expect(id, types.StatusStalled, "1 a")

		if fault.reason != "out of gas" {
			f.fault = nil
		}
		f.refused(types.ErrInvalidRequest, &types.MsgRetry{Sender: f.owner.String(), QueryID: id, CallbackGasLimit: 1 << 40})
		f.ok(&types.MsgRetry{Sender: f.owner.String(), QueryID: id, CallbackGasLimit: 2 * callbackGas})
		f.ok(f.values(id, 2, 3))
		f.expect(id, types.StatusOpen, "1 a", "2 b", "3 c")
		require.EqualValues(t, 3, earned())
	}
}

func TestFailedTimeoutStalls(t *testing.T) {
	f := newFixture(t)
	f.publish("a")
	for _, fault := range faults {
		request := f.request(types.ModeOnce)
		request.TimeoutHeight = f.ctx().BlockHeight() + 1
		id := f.register(request)
		f.failAt(0, fault.run)
		f.commit()
		f.expect(id, types.StatusStalled)
		f.fault = nil
		f.expect(id, types.StatusStalled)

		answer := f.prove(id)
		require.NoError(t, f.consumer.Retry(f.ctx(), id, 0))
		f.refused(types.ErrTimedOut, answer)
		f.expect(id, types.StatusTimedOut, "timeout")
		f.expect(id, types.StatusTimedOut, "timeout")
	}
}

func TestRefusedRefundDoesNotHaltTheChain(t *testing.T) {
	f := newFixture(t)
	request := f.request(types.ModeOnce)
	request.TimeoutHeight = f.ctx().BlockHeight() + 1
	id := f.register(request)
	f.BankKeeper.AppendSendRestriction(func(context.Context, sdk.AccAddress, sdk.AccAddress, sdk.Coins) (sdk.AccAddress, error) {
		return nil, errors.New("sanctioned")
	})
	require.NoError(t, f.ICQKeeper.EndBlock(f.ctx().WithBlockHeight(request.TimeoutHeight)))
	f.BankKeeper.ClearSendRestriction()
	f.expect(id, types.StatusStalled)
	require.NoError(t, f.consumer.Retry(f.ctx(), id, 0))
	f.expect(id, types.StatusTimedOut, "timeout")
}

func TestRelayerCannotStarveACallback(t *testing.T) {
	f := newFixture(t)
	id := f.register(f.request(types.ModeEvery))
	f.publish("a", "b")
	f.fault = func(ctx sdk.Context, _ types.StreamQuery, _ uint64) error {
		ctx.GasMeter().ConsumeGas(ctx.GasMeter().GasRemaining(), "all that it is owed")
		return nil
	}
	answer, starved := f.prove(id), 0
	for gas := uint64(0); ; gas += 5000 {
		err := f.run(answer, gas)
		if err == nil {
			break
		}
		if errors.Is(err, types.ErrCallbackGas) {
			starved++
		}
	}
	require.GreaterOrEqual(t, starved, 2*callbackGas/5000-2)
	f.expect(id, types.StatusOpen, "1 a", "2 b")
}

func TestCallsFromACallback(t *testing.T) {
	f := newFixture(t)
	id := f.register(f.request(types.ModeEvery))
	f.publish("a", "b", "c")
	answer := f.prove(id)
	var next uint64
	f.failAt(2, func(ctx sdk.Context) (err error) {
		ctx = withoutValues(ctx)
		server := keeper.NewMsgServer(f.ICQKeeper)
		_, answerErr := server.Answer(ctx, answer)
		_, fundErr := server.Fund(ctx, &types.MsgFund{Owner: f.owner.String(), QueryID: id, Amount: stake(1)})
		for _, err := range []error{answerErr, fundErr, f.consumer.Retry(ctx, id, 0)} {
			if !errors.Is(err, types.ErrReentry) {
				return errors.New("re-entered")
			}
		}
		next, err = f.consumer.Register(ctx, nil, f.request(types.ModeOnce), nil)
		return errors.Join(err, f.consumer.Cancel(ctx, id))
	})
	f.ok(answer)
	f.expect(id, types.StatusCanceled, "1 a", "2 b")
	f.ok(to(next, answer))
	f.expect(next, types.StatusAnswered, "3 c")
}

func TestExpiryAndPruningAreBounded(t *testing.T) {
	f := newFixture(t)
	f.setParams(func(p *types.Params) { p.MaxTimeoutsPerBlock, p.RetentionSeconds = 2, 3600 })
	f.publish(make([]string, 300)...)
	anchored := f.register(f.request(types.ModeEvery))
	f.anchorHead(anchored)
	var sequences []uint64
	for sequence := range uint64(299) {
		sequences = append(sequences, sequence+1)
	}
	f.ok(f.link(anchored, 300, sequences...))
	answer := f.prove(anchored)
	require.NoError(t, f.consumer.Cancel(f.ctx(), anchored))

	request := f.request(types.ModeOnce)
	request.TimeoutHeight = f.ctx().BlockHeight() + 1
	var last uint64
	for range 5 {
		last = f.register(request)
	}
	server := keeper.NewQueryServer(f.ICQKeeper)
	for _, left := range []int{5, 3, 1, 0} {
		f.commit()
		res, err := server.Pending(f.ctx(), &types.QueryPendingRequest{ClientId: f.client.ClientID})
		require.NoError(t, err)
		require.Len(t, res.Queries, left)
		f.refused(types.ErrTimedOut, to(last, answer))
	}
	f.expect(last, types.StatusTimedOut, "timeout")

	f.setParams(func(p *types.Params) { p.RetentionSeconds = 0 })
	for _, left := range []int{6, 0} { // The first block only gets through 200 anchors.
		f.commit()
		res, err := server.List(f.ctx(), &types.QueryListRequest{Owner: f.owner.String()})
		require.NoError(t, err)
		require.Len(t, res.Queries, left)
	}
	require.Len(t, dump(f.chainApp), 2, "only the params and the next ID are left")
	f.refused(types.ErrQueryNotFound, answer)
}

func TestEndIsDeliveredOnce(t *testing.T) {
	f := newFixture(t)
	f.publish("a")
	f.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) {
		return p.Fail(ctx, "price", []byte("boom"))
	})
	for _, mode := range []types.Mode{types.ModeOnce, types.ModeNewest, types.ModeEvery} {
		request := f.request(mode)
		_, cursors := history(t, f.source, stream)
		request.After = cursors[1]
		refund := f.gains(f.owner)
		id := f.register(request)
		answer := f.prove(id)
		f.failAt(2, faults["error"].run)
		f.ok(answer)
		f.expect(id, types.StatusStalled)

		f.fault = nil
		require.NoError(t, f.consumer.Retry(f.ctx(), id, 0))
		f.ok(answer)
		f.changesNothing(answer)
		require.NoError(t, f.ICQKeeper.EndBlock(f.ctx().WithBlockHeight(request.TimeoutHeight)))
		f.expect(id, types.StatusEnded, "2 END_STATE_FAILED boom")
		require.Zero(t, refund())
	}
}
