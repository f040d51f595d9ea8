package keeper_test

import (
	"bytes"
	"testing"
	"time"

	ibctesting "github.com/cosmos/ibc-go/v10/testing"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// to returns a copy of an answer for another query.
func to(id uint64, msg *types.MsgAnswer) *types.MsgAnswer {
	other := *msg
	other.QueryID = id
	return &other
}

func TestHeightCriterion(t *testing.T) {
	f := newFixture(t)
	f.publish("a")
	answer := f.prove(f.register(f.request(types.ModeOnce)))
	revision, proved := answer.ProofHeight.Revision, answer.ProofHeight.Block-1
	require.NotZero(t, revision)
	for _, mode := range []types.Mode{types.ModeOnce, types.ModeNewest, types.ModeEvery} {
		for after, want := range map[types.Height]error{
			{Revision: revision, Block: proved - 1}:  nil,
			{Revision: revision, Block: proved}:      types.ErrHeightTooLow,
			{Revision: revision + 1, Block: 0}:       types.ErrHeightTooLow,
			{Revision: revision - 1, Block: 1 << 40}: nil,
		} {
			request := f.request(mode)
			request.AfterHeight = after
			id := f.register(request)
			require.ErrorIs(t, f.run(to(id, answer), ampleGas), want, after.Text())
			require.Equal(t, want == nil, f.show(id).Query.Cursor.Sequence == 1)
		}
	}
}

func TestValueCriterion(t *testing.T) {
	f := newFixture(t)
	register := func(mode types.Mode, from string) uint64 {
		request := f.request(mode)
		request.DiffersFrom = hashOf(from)
		return f.register(request)
	}
	once, newest := register(types.ModeOnce, "9.41"), register(types.ModeNewest, "9.41")
	f.publish("9.40", "9.41")
	f.refused(types.ErrSameValue, f.prove(once))
	f.publish("9.41")
	f.refused(types.ErrSameValue, f.prove(newest))

	f.publish("9.410")
	f.ok(f.prove(once))
	f.expect(once, types.StatusAnswered, "4 9.410")
	f.ok(f.prove(newest))
	f.publish("9.41")
	f.ok(f.prove(newest))
	f.expect(newest, types.StatusOpen, "4 9.410", "5 9.41")

	last := register(types.ModeOnce, "9.41")
	f.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) {
		return p.Finish(ctx, "price", []byte("9.41"))
	})
	f.ok(f.prove(last))
	f.expect(last, types.StatusEnded, "6 END_STATE_FINISHED 9.41")
}

func TestTimeoutCriterion(t *testing.T) {
	// Each sets the deadline to the block that is being built, plus a margin of 0 or 1.
	for name, set := range map[string]func(*types.Request, sdk.Context, int64){
		"height": func(r *types.Request, next sdk.Context, margin int64) { r.TimeoutHeight = next.BlockHeight() + margin },
		"time": func(r *types.Request, next sdk.Context, margin int64) {
			r.TimeoutTime = new(next.BlockTime().Add(time.Duration(margin)))
		},
		"both": func(r *types.Request, next sdk.Context, margin int64) {
			r.TimeoutHeight, r.TimeoutTime = next.BlockHeight()+margin, new(next.BlockTime().Add(time.Duration(margin)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.publish("a")
			answer := f.prove(f.register(f.request(types.ModeOnce)))
			next := f.ctx().WithBlockHeight(f.ctx().BlockHeight() + 1).WithBlockTime(f.ctx().BlockTime().Add(ibctesting.TimeIncrement))
			register := func(margin int64) uint64 {
				request := f.request(types.ModeOnce)
				set(&request, next, margin)
				return f.register(request)
			}
			refund := f.gains(f.owner)
			late, inTime, unserved := register(0), register(1), register(1)
			f.expect(late, types.StatusOpen)

			f.refused(types.ErrTimedOut, to(late, answer))
			f.ok(to(inTime, answer))
			f.expect(late, types.StatusTimedOut, "timeout")
			require.Equal(t, types.StatusOpen, f.show(unserved).Query.Status)
			f.expect(unserved, types.StatusTimedOut, "timeout")
			f.refused(types.ErrTimedOut, to(late, answer))
			f.expect(late, types.StatusTimedOut, "timeout")
			f.expect(inTime, types.StatusAnswered, "1 a")
			require.Zero(t, refund())
		})
	}
}

func TestIdleTimeoutIsRearmed(t *testing.T) {
	f := newFixture(t)
	request := f.request(types.ModeNewest)
	request.IdleTimeoutSeconds = 60
	id := f.register(request)
	f.publish("a")
	answer := f.prove(id)
	f.ok(answer)
	deadline := f.ctx().BlockTime().Add(time.Minute)
	f.commit()
	f.changesNothing(answer)
	f.setTime(deadline.Add(-1))
	f.expect(id, types.StatusOpen, "1 a")
	f.setTime(deadline)
	f.expect(id, types.StatusTimedOut, "1 a", "timeout")
}

func TestMaximumAge(t *testing.T) {
	f := newFixture(t)
	request := f.request(types.ModeNewest)
	request.MaxAgeSeconds = 60
	fresh, stale := f.register(request), f.register(request)
	f.publish("a")
	answer := f.prove(fresh)
	f.setTime(f.source.LatestCommittedHeader.GetTime().Add(time.Minute))
	f.ok(answer)
	f.chains.IncrementTimeBy(1)
	f.refused(types.ErrProofTooOld, to(stale, answer))
	f.ok(f.prove(stale))
	f.expect(fresh, types.StatusOpen, "1 a")
	f.expect(stale, types.StatusOpen, "1 a")
}

func TestWrongProofs(t *testing.T) {
	f := newFixture(t)
	id := f.register(f.request(types.ModeNewest))
	f.refused(types.ErrInvalidProof, f.prove(id)) // of absence
	f.publish("genuine")
	f.publishTo("other", "genuine")

	// The same key with the same bytes, in another store.
	key := streamtypes.StreamKey(stream)
	source := f.source.App.(*chainApp)
	storeOf(source, "ibc").Set(key, storeOf(source, streamtypes.StoreKey).Get(key))
	f.chains.CommitBlock(f.source)
	f.refused(types.ErrInvalidProof, f.proveKey(id, "ibc", key))
	f.refused(types.ErrInvalidProof, f.proveKey(id, streamtypes.StoreKey, streamtypes.StreamKey("test/other")))

	f.prove(id)
	good := f.prove(id)
	f.prove(id) // The client now has the heights on both sides.
	for name, change := range map[string]func(*types.MsgAnswer){
		"height below":   func(m *types.MsgAnswer) { m.ProofHeight.Block-- },
		"height above":   func(m *types.MsgAnswer) { m.ProofHeight.Block++ },
		"future height":  func(m *types.MsgAnswer) { m.ProofHeight.Block += 100 },
		"revision above": func(m *types.MsgAnswer) { m.ProofHeight.Revision++ },
		"revision below": func(m *types.MsgAnswer) { m.ProofHeight.Revision-- },
		"changed value":  func(m *types.MsgAnswer) { m.Proof = bytes.Replace(m.Proof, []byte("genuine"), []byte("altered"), 1) },
		"cut short":      func(m *types.MsgAnswer) { m.Proof = m.Proof[:len(m.Proof)/2] },
		"empty inner":    func(m *types.MsgAnswer) { m.Proof = []byte{0x0a, 0x00} },
	} {
		msg := *good
		change(&msg)
		require.ErrorIs(t, f.run(&msg, ampleGas), types.ErrInvalidProof, name)
	}

	// A chain of the same ID, with a client at the same height, is another source.
	twin := ibctesting.NewCustomAppTestChain(t, f.chains, f.source.ChainID, creator(t))
	f.chains.Chains["twin"] = twin
	for twin.ProposedHeader.Height < int64(good.ProofHeight.Block) {
		f.chains.CommitBlock(twin)
	}
	request := f.request(types.ModeNewest)
	request.ClientID = f.newClient(twin).ClientID
	require.Equal(t, good.ProofHeight.Block, f.IBCKeeper.ClientKeeper.GetClientLatestHeight(f.ctx(), request.ClientID).RevisionHeight)
	f.refused(types.ErrInvalidProof, to(f.register(request), good))

	f.expect(id, types.StatusOpen)
	f.ok(good)
	f.expect(id, types.StatusOpen, "1 genuine")
}

func TestOlderCellAndReplay(t *testing.T) {
	f := newFixture(t)
	request := f.request(types.ModeNewest)
	request.Fee = stake(1)
	id := f.register(request, stake(10)...)
	f.publish("a")
	older := f.prove(id)
	f.publish("b", "c")
	newer := f.prove(id)
	f.ok(newer)
	f.refused(types.ErrOldCell, older)
	f.changesNothing(newer)
	f.changesNothing(f.prove(id))
	f.expect(id, types.StatusOpen, "3 c")

	request = f.request(types.ModeOnce)
	request.After.Sequence = 2
	once := f.register(request)
	f.refused(types.ErrOldCell, to(once, older))
	f.ok(to(once, newer))
	f.changesNothing(to(once, newer))
	f.expect(once, types.StatusAnswered, "3 c")
}

func TestInactiveClient(t *testing.T) {
	for name, spoil := range map[string]func(*fixture){
		"frozen":  func(f *fixture) { f.client.FreezeClient() },
		"expired": func(f *fixture) { f.here.ExpireClient(ibctesting.TrustingPeriod) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			id := f.register(f.request(types.ModeEvery))
			f.publish("a", "b")
			f.anchorHead(id)
			answer := f.prove(id)
			spoil(f)
			for _, msg := range []sdk.Msg{answer, f.values(id, 1, 2), f.link(id, 2, 1)} {
				f.refused(types.ErrClientUnusable, msg)
			}
			_, err := f.consumer.Register(f.ctx(), f.owner, f.request(types.ModeEvery), nil)
			require.ErrorIs(t, err, types.ErrClientUnusable)
			f.expect(id, types.StatusOpen)
			require.NoError(t, f.consumer.Cancel(f.ctx(), id))
		})
	}
}
