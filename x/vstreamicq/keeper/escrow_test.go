package keeper_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	ibctesting "github.com/cosmos/ibc-go/v10/testing"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"

	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// withoutValues is the context of a module that swaps the Go context, as for a time limit.
func withoutValues(ctx sdk.Context) sdk.Context { return ctx.WithContext(context.Background()) }

func TestCancelWithAnotherContextRefundsOnce(t *testing.T) {
	f := newFixture(t)
	f.register(f.request(types.ModeNewest)) // whose deposit is there to be taken
	id := f.register(f.request(types.ModeNewest))
	f.failAt(1, func(ctx sdk.Context) error { return f.consumer.Cancel(withoutValues(ctx), id) })
	f.publish("a")
	refund := f.gains(f.owner)
	f.ok(f.prove(id))
	require.ErrorIs(t, f.consumer.Cancel(f.ctx(), id), types.ErrClosed)
	require.EqualValues(t, deposit, refund())
	f.expect(id, types.StatusCanceled, "1 a")

	f.setTime(f.ctx().BlockTime().Add(8 * 24 * time.Hour))
	f.commit()
	f.commit()
	require.ErrorIs(t, f.consumer.Cancel(f.ctx(), id), types.ErrQueryNotFound)
}

func TestEscrowCannotOwnAQuery(t *testing.T) {
	f := newFixture(t)
	f.register(f.request(types.ModeNewest))
	_, err := f.consumer.Register(f.ctx(), authtypes.NewModuleAddress(types.ModuleName), f.request(types.ModeNewest), nil)
	require.ErrorIs(t, err, types.ErrInvalidRequest)
}

// Transactions, callbacks and tokens' hooks all act on the same few queries, in a seeded
// order, and one inside another. After each step the module's balance equals its deposits and budgets.
func TestBalanceEqualsDepositsAndBudgets(t *testing.T) {
	taken := map[string]int{}
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &escrowModel{model: model{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 1))}, taken: taken}
			m.register(m.request(types.ModeEvery))
			m.queries = 1
			m.publish("v")
			m.remember()
			m.interfere()
			for range 250 {
				m.step()
				m.checkEscrow()
			}
			m.windDown()
		})
	}
	for _, path := range []string{
		"register", "fund", "fee", "retry", "from a callback", "from a hook",
		"STATUS_ANSWERED", "STATUS_ENDED", "STATUS_TIMED_OUT", "STATUS_CANCELED",
	} {
		require.Positive(t, taken[path], "no history took the path %q: %v", path, taken)
	}
}

type escrowModel struct {
	model
	taken map[string]int
	depth int // of callbacks and hooks
}

func (m *escrowModel) coins(most int64) sdk.Coins {
	return stake(1 + m.random.Int64N(most)).Add(sdk.NewInt64Coin(ibctesting.SecondaryDenom, 1+m.random.Int64N(most)))
}

func (m *escrowModel) recent() uint64 { return m.queries - m.random.Uint64N(min(m.queries, 5)) }

// interfere makes callbacks and transfers act, and sometimes fail afterwards.
func (m *escrowModel) interfere() {
	nested := func(ctx sdk.Context, from string, id uint64) error {
		if m.depth++; m.depth < 3 && m.random.IntN(2) == 0 && m.change(withoutValues(ctx), id) == nil {
			m.taken[from]++
		}
		m.depth--
		return []error{errors.New("flaky"), types.ErrBusy, nil}[min(m.random.IntN(20), 2)]
	}
	m.fault = func(ctx sdk.Context, q types.StreamQuery, _ uint64) error {
		return nested(ctx, "from a callback", []uint64{q.ID, m.recent()}[m.random.IntN(2)])
	}
	m.BankKeeper.AppendSendRestriction(func(ctx context.Context, from, to sdk.AccAddress, _ sdk.Coins) (sdk.AccAddress, error) {
		if escrow := authtypes.NewModuleAddress(types.ModuleName); !from.Equals(escrow) && !to.Equals(escrow) {
			return to, nil
		}
		return to, nested(sdk.UnwrapSDKContext(ctx), "from a hook", m.recent())
	})
}

func (m *escrowModel) step() {
	switch roll := m.random.IntN(100); {
	case roll < 8:
		m.publish("v", "v")
		m.remember()
	case roll < 18:
		m.commit()
	case roll < 20:
		m.setParams(func(p *types.Params) { p.Deposit = m.coins(1000) })
	default:
		_ = m.change(m.ctx(), m.recent())
	}
}

// change does one thing that may move coins. Like a transaction, it is dropped if it fails.
func (m *escrowModel) change(outer sdk.Context, id uint64) (err error) {
	ctx, write := outer.CacheContext()
	send := func(msg sdk.Msg) error {
		_, err := m.MsgServiceRouter().Handler(msg)(ctx, msg)
		return err
	}
	owner, earned, path := m.owner.String(), m.BankKeeper.GetBalance(ctx, m.relayer, ibctesting.SecondaryDenom), ""
	switch roll := m.random.IntN(100); {
	case roll < 25:
		path, err = "register", m.openAny(ctx, send)
	case roll < 65:
		err = send(m.answerFor(ctx, id))
		if earned.IsLT(m.BankKeeper.GetBalance(ctx, m.relayer, earned.Denom)) {
			path = "fee"
		}
	case roll < 75:
		path, err = "fund", send(&types.MsgFund{Owner: owner, QueryID: id, Amount: m.coins(9)})
	case roll < 85:
		path, err = "retry", send(&types.MsgRetry{Sender: authority, QueryID: id})
	case roll < 95:
		err = m.consumer.Cancel(ctx, id)
	default:
		err = send(&types.MsgCancel{Owner: owner, QueryID: id})
	}
	if err == nil && m.random.IntN(10) > 0 {
		m.taken[path]++
		write()
	}
	if m.depth == 0 {
		genesis, exportErr := m.ICQKeeper.ExportGenesis(outer)
		require.NoError(m, exportErr)
		m.queries = genesis.NextID - 1
	}
	return err
}

// openAny registers a query of an account, of a module for an owner, or of a module alone.
func (m *escrowModel) openAny(ctx sdk.Context, send func(sdk.Msg) error) (err error) {
	request := m.request(types.Mode(1 + m.random.IntN(3)))
	request.Fee, request.TimeoutHeight = m.coins(3), ctx.BlockHeight()+1+m.random.Int64N(30)
	request.IdleTimeoutSeconds, request.CallbackGasLimit = uint32(m.random.IntN(2)*60), 10*callbackGas
	switch budget := request.Fee.Add(m.coins(20)...); m.random.IntN(5) {
	case 0:
		request.CallbackGasLimit = 0
		err = send(&types.MsgRegister{Owner: m.owner.String(), Request: request, Budget: budget})
	case 1:
		request.Fee = nil
		_, err = m.consumer.Register(ctx, nil, request, nil)
	default:
		_, err = m.consumer.Register(ctx, m.owner, request, budget)
	}
	return err
}

// answerFor brings the newest proof, with all the values that may be needed before it.
func (m *escrowModel) answerFor(ctx sdk.Context, id uint64) *types.MsgAnswer {
	newest := len(m.proofs) - 1
	msg := to(id, m.proofs[newest])
	if q, err := m.consumer.Query(ctx, id); err == nil && q.Request.Mode == types.ModeEvery && newest > 0 {
		steps, _ := history(m, m.source, stream)
		msg.FirstSequence, msg.Values = 1, steps[:2*newest-1]
	}
	return msg
}

// windDown ends the stream and closes every query. Once they are forgotten, nothing may be left.
func (m *escrowModel) windDown() {
	m.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) { return p.Finish(ctx, "price", nil) })
	m.remember()
	for range 10 {
		_ = m.change(m.ctx(), m.recent())
	}
	for id := m.queries; id+10 > m.queries && id > 0; id-- {
		_ = m.run(m.answerFor(m.ctx(), id), ampleGas)
		m.checkEscrow()
	}
	m.fault = nil
	m.BankKeeper.ClearSendRestriction()
	genesis, err := m.ICQKeeper.ExportGenesis(m.ctx())
	require.NoError(m, err)
	for _, stored := range genesis.Queries {
		m.taken[stored.Query.Status.String()]++
		m.cancel(stored.Query.ID)
	}
	m.setParams(func(p *types.Params) { p.RetentionSeconds = 0 })
	for range 3 {
		m.commit()
	}
	require.Len(m, dump(m.chainApp), 2, "only the params and the next ID are left")
}
