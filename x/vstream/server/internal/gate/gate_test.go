package gate

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func newGate() *Gate {
	return New(Limits{Rate: 1000, Burst: 1000, MaxConnections: 1000, MaxPerClient: 1000, RequestBytes: 1 << 20}, prometheus.NewRegistry())
}

func TestALaneIsFairAmongClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const turn = 100 * time.Millisecond
		g, lane := newGate(), NewLane("work", 2)
		work := func(client string) error {
			v, _ := g.begin(client, nil, false)
			defer v.end("", "")
			err := lane.Hold(context.WithValue(t.Context(), visitKey{}, v))
			if err == nil {
				time.Sleep(turn)
			}
			return err
		}
		outcomes := make(chan codes.Code)
		for range 200 {
			go func() { outcomes <- status.Code(work("greedy")) }()
		}
		synctest.Wait()
		began := time.Now()
		require.NoError(t, work("modest"))
		require.Equal(t, 2*turn, time.Since(began), "it waits for one turn")

		counts := map[codes.Code]int{}
		for range 200 {
			counts[<-outcomes]++
		}
		require.InDelta(t, 100, counts[codes.OK], 2)
		require.Equal(t, 200, counts[codes.OK]+counts[codes.ResourceExhausted])
		require.Empty(t, lane.queues)
	})
}

func TestTheBudgetEndsWhoHeldTheMostForTheLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(1000 << 10)
		var evicted []string
		hold := func(name string, kib int) *charge {
			c := b.open(func() { evicted = append(evicted, name) })
			c.add(kib << 10)
			return c
		}
		hold("old and modest", 50)
		hold("small", 10)
		time.Sleep(time.Hour)
		hold("stalled", 400)
		time.Sleep(2 * time.Second)
		later := hold("stalled later", 400)
		time.Sleep(time.Second)
		hold("new and large", 500)
		require.Equal(t, []string{"stalled"}, evicted)
		later.close()
		require.Equal(t, 550<<10, b.bytes())
	})
}

func TestAConnectionThatLeavesAnswersUnreadIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		var closed atomic.Bool
		c := &conn{Conn: ours, unparsed: newBudget(1).open(nil), leave: func() { closed.Store(true) }}
		ctx := context.WithValue(t.Context(), callKey{}, &call{conn: c})
		_, sent := Queue(ctx, 100)
		sent()
		time.Sleep(2 * TransferTime)
		Queue(ctx, 200)
		unread, _ := Queue(ctx, 300)
		require.Equal(t, 500, unread)
		require.False(t, closed.Load())
		_, err := theirs.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestIdleClientsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate()
		for i := range 10_000 {
			v, err := g.begin(string(rune(i)), nil, true)
			require.NoError(t, err)
			v.end("", "")
			time.Sleep(time.Millisecond)
		}
		require.LessOrEqual(t, len(g.clients), 1024)
	})
}
