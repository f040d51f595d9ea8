package server_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
)

func TestALyingServerIsCaught(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	values, height := publishRange(chain, "oracle/price", 1, 12)
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()))
	s.WaitHeight(height)

	type lie struct {
		faultproxy.Fault
		want error
	}
	const proved, unproved = faultproxy.Proved, faultproxy.Unproved
	lies := []lie{
		{faultproxy.Fault{Name: faultproxy.EmptyAnswer, Answers: unproved, From: 5, To: 5}, client.ErrGap},
		{faultproxy.Fault{Name: faultproxy.OlderCell, Answers: unproved, From: 5, To: 5}, client.ErrGap},
		{faultproxy.Fault{Name: faultproxy.HintPriorHeight, Answers: unproved}, nil},
		{faultproxy.Fault{Name: faultproxy.ChangeValue, Answers: unproved, Consistent: true}, client.ErrVerification},
		{faultproxy.Fault{Name: faultproxy.WrapTime, Answers: unproved}, client.ErrVerification},
	}
	for _, name := range []faultproxy.Name{
		faultproxy.ChangeValue, faultproxy.OlderCell, faultproxy.OtherKey, faultproxy.OtherHeight,
		faultproxy.FalseAbsence, faultproxy.EmptyAnswer, faultproxy.FlipProofByte,
	} {
		lies = append(lies, lie{faultproxy.Fault{Name: name, Answers: proved, Consistent: true}, client.ErrVerification})
	}
	for _, name := range []faultproxy.Name{faultproxy.FewSignatures, faultproxy.ChangeHeader, faultproxy.ForgeHeader} {
		lies = append(lies, lie{faultproxy.Fault{Name: name, From: 2}, client.ErrVerification})
	}
	for _, lie := range lies {
		t.Run(fmt.Sprint(lie.Name, " ", lie.Answers), func(t *testing.T) {
			liar := faultproxy.Start(t, s.URL())
			liar.Set(lie.Fault)
			read := func(servers ...string) ([]string, error) {
				config := s.Reader()
				config.Servers = servers
				c, err := client.Dial(t.Context(), config)
				require.NoError(t, err)
				defer c.Close()
				return readHistory(t, c, "oracle/price")
			}
			got, err := read(liar.URL())
			require.ErrorIs(t, err, lie.want)
			require.Equal(t, fmt.Sprint(values[len(values)-len(got):]), fmt.Sprint(got))
			require.Positive(t, liar.Fired(lie.Name))

			got, err = read(liar.URL(), s.URL())
			require.NoError(t, err)
			require.Equal(t, values, got)
		})
	}
}

func TestReadingThroughAServer(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	_, height := publishRange(chain, "oracle/price", 1, 3)
	node := faultproxy.Start(t, chain.Node().URL())
	reader := servertest.OnSim(chain)
	reader.Nodes = []string{node.URL()}
	s := servertest.Start(t, reader)
	s.WaitHeight(height)

	t.Run("followers share one proof", func(t *testing.T) {
		const followers = 20
		ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
		defer cancel()
		arrived := make(chan uint64, 4*followers)
		for range followers {
			entries := s.Dial().Since(ctx, client.Cursor{Stream: "oracle/price", Sequence: 2})
			go func() {
				for entry, err := range entries {
					if err != nil {
						arrived <- 0
						return
					}
					arrived <- entry.Sequence
				}
			}()
		}
		for sequence := uint64(3); sequence <= 4; sequence++ {
			if sequence == 4 {
				node.ResetCounts()
				publishRange(chain, "oracle/price", 4, 4)
			}
			for range followers {
				require.Equal(t, sequence, <-arrived)
			}
		}
		require.LessOrEqual(t, node.Counts().Calls["/store/vstream/key"], 6, "the journal's and the stream's, at a few heights")
	})

	t.Run("latest includes what was just committed, with no event", func(t *testing.T) {
		node.Set(faultproxy.Fault{Name: faultproxy.DropEvents})
		c := s.Dial()
		for n := 5; n < 10; n++ {
			publishRange(chain, "oracle/price", n, n)
			entry, err := c.Latest(t.Context(), "oracle/price")
			require.NoError(t, err)
			require.EqualValues(t, n, entry.Sequence)
		}
		_, err := c.Latest(t.Context(), "oracle/absent")
		require.ErrorIs(t, err, client.ErrNotFound)
	})

	t.Run("a wrong port is explained", func(t *testing.T) {
		for address, hint := range map[string]string{s.GRPCAddress(): "this is a gRPC port", chain.Node().URL(): "--node"} {
			config := s.Reader()
			config.Servers, config.Timeout = []string{address}, 1
			require.EventuallyWithT(t, func(collect *assert.CollectT) { // a gRPC server may hang up before it is understood
				_, err := client.Dial(t.Context(), config)
				require.ErrorContains(collect, err, hint)
			}, servertest.Patience, time.Millisecond)
		}
	})
}

func TestIngestTakesNothingThatItCannotCheck(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	values, height := publishRange(chain, "oracle/price", 1, 8)
	honest := chain.Node()
	start := func(t *testing.T, fault faultproxy.Fault, others ...string) (*servertest.Server, *faultproxy.Proxy) {
		node := faultproxy.Start(t, honest.URL())
		node.Set(fault)
		reader := servertest.OnSim(chain)
		reader.Nodes = append([]string{node.URL()}, others...)
		return servertest.Start(t, reader), node
	}
	t.Run("a changed value", func(t *testing.T) {
		t.Parallel()
		fault := faultproxy.Fault{Name: faultproxy.ChangeValue, Stream: "oracle/price", From: 5, To: 5, Consistent: true}
		s, _ := start(t, fault)
		requireStops(t, s, "its block 5 is not the one that the proved journal has")
		require.ErrorIs(t, s.Close(), client.ErrVerification)
		require.EqualValues(t, 4, openArchive(t, s.Config.DB).State().Height)

		s, _ = start(t, fault, honest.URL())
		s.WaitHeight(height)
		require.True(t, isWhole(s.Status()))
	})
	t.Run("a stream that is hidden from events and listings", func(t *testing.T) {
		t.Parallel()
		node := faultproxy.Start(t, honest.URL())
		node.Set(faultproxy.Fault{Name: faultproxy.HideEvents, From: 5, To: 5}, faultproxy.Fault{Name: faultproxy.HideChange, From: 5, To: 5})
		reader := servertest.OnSim(chain)
		reader.Nodes = []string{node.URL()}
		s := servertest.Start(t, reader)
		require.Eventually(t, func() bool { return node.Fired(faultproxy.HideChange) > 3 }, servertest.Patience, 10*time.Millisecond)
		require.EqualValues(t, 4, s.Status().ArchiveHeight)

		node.Clear(faultproxy.HideChange)
		s.WaitHeight(height)
		require.Zero(t, openArchive(t, s.Config.DB).State().Holes)
	})
	t.Run("a node that is away is waited for", func(t *testing.T) {
		t.Parallel()
		s, node := start(t, faultproxy.Fault{Name: faultproxy.DropConnection, Method: "/vstream.v1.Query/Cells", From: 5, To: 5, Times: 4})
		s.WaitHeight(height)
		require.Equal(t, 4, node.Fired(faultproxy.DropConnection))
		require.Zero(t, openArchive(t, s.Config.DB).State().Holes)
		requireHistory(t, s.Dial(), "oracle/price", values...)
	})
}
