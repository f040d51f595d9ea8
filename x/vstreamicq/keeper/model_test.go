package keeper_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// Owners, a relayer with stale answers and a flaky consumer act in a seeded order.
// Most messages are allowed to fail: what counts is what has happened at the end.
func TestRandomHistories(t *testing.T) {
	ends := map[types.Status]int{}
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := model{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 0))}
			spent, earned := m.gains(m.owner), m.gains(m.relayer)
			m.fault = func(sdk.Context, types.StreamQuery, uint64) error {
				return []error{errors.New("flaky"), types.ErrBusy, nil}[min(m.random.IntN(12), 2)]
			}
			m.open()
			m.publish("v")
			m.remember()
			for range 300 {
				m.act()
				m.checkEscrow()
			}
			m.finish()
			for id := uint64(1); id <= m.queries; id++ {
				ends[m.checkCallbacks(id)]++
			}
			require.Positive(t, earned())
			require.Equal(t, -spent(), earned())
		})
	}
	require.Len(t, ends, 4, "every way to close was taken: %v", ends)
}

type model struct {
	*fixture
	random  *rand.Rand
	queries uint64
	proofs  []*types.MsgAnswer
}

func (m *model) open() {
	request := m.request(types.Mode(1 + m.random.IntN(3)))
	request.Fee, request.TimeoutHeight = stake(1+m.random.Int64N(3)), m.ctx().BlockHeight()+1+m.random.Int64N(60)
	request.IdleTimeoutSeconds = uint32(m.random.IntN(2) * 300)
	budget := stake(3 + m.random.Int64N(30))
	if m.queries++; m.random.IntN(3) > 0 {
		m.register(request, budget...)
		return
	}
	request.CallbackGasLimit = 0
	m.ok(&types.MsgRegister{Owner: m.owner.String(), Request: request, Budget: budget})
}

func (m *model) remember() { m.proofs = append(m.proofs, m.prove(1)) }

// answer brings a remembered proof, with all the values that may be needed before it.
func (m *model) answer(id uint64, proof int) {
	msg := to(id, m.proofs[proof])
	if m.show(id).Query.Request.Mode == types.ModeEvery && proof > 0 {
		msg.FirstSequence, msg.Values = 1, m.values(id, 1, uint64(2*proof-1)).Values
	}
	_ = m.run(msg, ampleGas)
}

func (m *model) cancel(id uint64) {
	_ = m.consumer.Cancel(m.ctx(), id)
	_ = m.run(&types.MsgCancel{Owner: m.owner.String(), QueryID: id}, ampleGas)
}

func (m *model) act() {
	id, owner := m.queries-m.random.Uint64N(min(m.queries, 10)), m.owner.String()
	switch roll := m.random.IntN(100); {
	case roll < 15:
		m.open()
	case roll < 22:
		m.publish("v", "v")
		m.remember()
	case roll < 65:
		m.answer(id, max(0, len(m.proofs)-1-m.random.IntN(3)))
	case roll < 82:
		_ = m.run(&types.MsgRetry{Sender: owner, QueryID: id}, ampleGas)
	case roll < 88:
		_ = m.run(&types.MsgFund{Owner: owner, QueryID: id, Amount: stake(5)}, ampleGas)
	case roll < 91:
		m.cancel(id)
	default:
		m.commit()
	}
}

// finish ends the stream, and closes all queries.
func (m *model) finish() {
	m.fault = nil
	m.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) { return p.Finish(ctx, "price", nil) })
	m.remember()
	for id := uint64(1); id <= m.queries; id++ {
		_ = m.consumer.Retry(m.ctx(), id, 0)
		m.answer(id, len(m.proofs)-1)
		m.answer(id, len(m.proofs)-1)
	}
	m.commit()
	for id := uint64(1); id <= m.queries; id++ {
		m.cancel(id)
	}
	m.commit()
}

// checkCallbacks compares the callbacks whose writes were kept with the query's cursor and status.
func (m *model) checkCallbacks(id uint64) types.Status {
	q := m.show(id).Query
	require.False(m, q.Pending())
	if q.Consumer == "" {
		require.Equal(m, q.Cursor.Sequence, m.show(id).Result.GetSequence())
		return q.Status
	}
	lines, _ := history(m, m.here, fmt.Sprint("test/log/", id))
	if q.Status == types.StatusTimedOut {
		require.Equal(m, "timeout", string(lines[len(lines)-1].Data))
		lines = lines[:len(lines)-1]
	}
	var last uint64
	for i, line := range lines {
		var sequence uint64
		var what string
		_, err := fmt.Sscan(string(line.Data), &sequence, &what)
		require.NoError(m, err, "query %d has the line %q", id, line.Data)
		require.Greater(m, sequence, last)
		require.True(m, q.Request.Mode != types.ModeEvery || sequence == last+1, "query %d skipped to %d", id, sequence)
		require.Equal(m, q.Status == types.StatusEnded && i == len(lines)-1, what == "END_STATE_FINISHED")
		last = sequence
	}
	require.Equal(m, q.Cursor.Sequence, last)
	if q.Request.Mode == types.ModeOnce {
		require.Equal(m, q.Status == types.StatusAnswered || q.Status == types.StatusEnded, len(lines) == 1)
		require.LessOrEqual(m, len(lines), 1)
	}
	return q.Status
}
