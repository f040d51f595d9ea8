package onchain_test

import (
	"context"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cosmos/cosmos-sdk/crypto/keys/secp256k1"
	sdk "github.com/cosmos/cosmos-sdk/types"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestPublisher(t *testing.T) {
	network := localnet.New(t, localnet.Config{})

	run(t, network, "hot key", testHotKey)
	run(t, network, "full cells", func(f fixture) {
		values := append(numbered(types.MaxCellValues+5, 1), numbered(10, types.MaxValueBytes)...)
		stream := f.open(publish.Config{})
		f.mustUpdate(stream, values...)
		f.requireValues(values...)
		require.Len(f, f.cells(f.id), 3)

		_, err := f.update(stream, "fits", strings.Repeat("x", types.MaxValueBytes+1))
		require.ErrorIs(f, err, types.ErrValueTooLarge)
		f.requireValues(values...)
	})

	run(t, network, "fork and end", func(f fixture) {
		ctx := f.Context()
		parent := f.open(publish.Config{})
		f.mustUpdate(parent, "1", "2", "3")
		sequence, err := parent.Finish(ctx, []byte("done"))
		require.NoError(f, err)
		require.EqualValues(f, 4, sequence)
		require.Equal(f, types.EndStateFinished, f.endState())
		_, err = f.update(parent, "late")
		require.ErrorIs(f, err, types.ErrStreamEnded)

		f.name, f.id = f.name+"/child", f.id+"/child"
		child := publish.Typed(f.open(publish.Config{}), client.JSON[float64]())
		_, err = child.Fork(ctx, "no/parent", 0, 1)
		require.ErrorIs(f, err, types.ErrStreamNotFound)
		sequence, err = child.Fork(ctx, parent.ID(), 0, 4.5, 5.5)
		require.NoError(f, err)
		require.EqualValues(f, 5, sequence)
		_, err = child.Fork(ctx, parent.ID(), 0, 1)
		require.ErrorIs(f, err, types.ErrStreamExists)
		_, err = child.UpdateState(ctx, 6, math.NaN())
		require.ErrorContains(f, err, "encoding value 2")
		_, err = child.Fail(ctx, []byte("boom"))
		require.NoError(f, err)
		f.requireValues("4.5", "5.5", "boom")
		require.Equal(f, types.EndStateFailed, f.endState())
	})

	for _, name := range []faultproxy.Name{faultproxy.LoseReply, faultproxy.DropConnection} {
		run(t, network, string(name), func(f fixture) {
			stream := f.open(publish.Config{})
			methods := []string{broadcast, "/app/version", "abci_query", "/app/simulate", "consensus_params", "block", "block_results"}
			for _, method := range methods {
				f.proxy.ResetCounts()
				f.proxy.Set(fault{Name: name, Method: method, Times: 3})
				f.mustUpdate(stream, method)
				require.Positive(f, f.proxy.Fired(name), method)
			}
			f.requireValues(methods...)
		})
	}

	run(t, network, "a request that times out and arrives late", func(f fixture) {
		stream := f.open(publish.Config{RequestTimeout: time.Second})
		f.proxy.Set(fault{Name: faultproxy.Stall, Method: broadcast, Times: 1})
		f.mustUpdate(stream, "a", "b")
		require.Equal(f, 1, f.proxy.Fired(faultproxy.Stall))
		f.proxy.Clear()
		f.mustUpdate(stream, "c")
		f.requireValues("a", "b", "c")
	})

	run(t, network, "node restart", func(f fixture) {
		stream := f.open(publish.Config{})
		// Once with the transaction lost on its way, once with it committed unseen.
		for i, held := range []string{broadcast, "block"} {
			f.proxy.ResetCounts()
			f.proxy.Set(fault{Name: faultproxy.DropConnection, Method: held})
			done := f.start(stream, strconv.Itoa(i))
			f.waitFired(faultproxy.DropConnection)
			require.NoError(f, network.Stop())
			f.proxy.Clear()
			require.NoError(f, network.Start(f.Context()))
			require.NoError(f, <-done)
		}
		f.requireValues("0", "1")
	})

	run(t, network, "nodes at different heights", func(f fixture) {
		height, err := network.Height(f.Context())
		require.NoError(f, err)
		f.proxy.Set(fault{Name: faultproxy.Lag, Height: height})
		balancer := faultproxy.Start(f, network.RPC, network.RPC, network.RPC, network.RPC, network.RPC, network.RPC, f.proxy.URL())
		stream := f.open(publish.Config{Node: balancer.URL()})
		balancer.Set(fault{Name: faultproxy.Balance})
		for _, value := range numbered(3, 1) {
			f.mustUpdate(stream, value)
		}
		require.Positive(f, f.proxy.Fired(faultproxy.Lag))
		f.requireValues(numbered(3, 1)...)
	})

	run(t, network, "a competitor with the same values", testCompetitor(publish.Config{}))

	run(t, network, "streams of one account side by side", func(f fixture) {
		publisher := f.dial(publish.Config{})
		var pending []<-chan error
		for _, name := range numbered(6, 1) {
			stream, err := publisher.Open(f.Context(), f.name+"/"+name)
			require.NoError(f, err)
			pending = append(pending, f.start(stream, name))
		}
		for i, name := range numbered(6, 1) {
			require.NoError(f, <-pending[i])
			require.Equal(f, []string{name}, f.values(f.id+"/"+name))
		}
	})

	run(t, network, "giving up and resuming", func(f fixture) {
		stream := f.open(publish.Config{})
		f.mustUpdate(stream, "1")
		f.mustUpdate(stream, "2", "3")
		f.proxy.Set(fault{Name: faultproxy.Stall, Method: broadcast})
		ctx, cancel := context.WithCancel(f.Context())
		done := make(chan error, 1)
		go func() { _, err := stream.UpdateState(ctx, []byte("4")); done <- err }()
		f.waitFired(faultproxy.Stall)
		cancel()
		require.ErrorIs(f, <-done, publish.ErrUnknownOutcome)
		_, err := f.update(stream, "other")
		require.ErrorIs(f, err, publish.ErrUnknownOutcome)

		// The abandoned transaction lands after the next run has looked at the stream.
		direct := f.dial(publish.Config{Node: network.RPC})
		resumed, err := direct.Resume(f.Context(), f.name, 1)
		require.NoError(f, err)
		f.proxy.Clear()
		f.waitFor(func() bool { return len(f.values(f.id)) == 4 })
		f.mustUpdate(resumed, "1", "2", "3", "4", "5")
		f.requireValues("1", "2", "3", "4", "5")

		resumed, err = direct.Resume(f.Context(), f.name, 3)
		require.NoError(f, err)
		reached, err := f.update(resumed, "3", "four", "5", "6")
		require.ErrorIs(f, err, publish.ErrConflict)
		require.EqualValues(f, 3, reached)
		_, err = direct.Resume(f.Context(), f.name, 7)
		require.ErrorIs(f, err, publish.ErrConflict)

		f.proxy.Set(fault{Name: faultproxy.PruneState, To: f.cells(f.id)[2].Height})
		_, err = f.dial(publish.Config{}).Resume(f.Context(), f.name, 1)
		require.ErrorContains(f, err, "resume at sequence 6")
	})

	run(t, network, "refusals", func(f fixture) {
		key := secp256k1.GenPrivKey()
		_, err := publish.Dial(f.Context(), publish.Config{Node: network.RPC, Signer: key, ChainID: "another"})
		require.ErrorContains(f, err, `not "another"`)
		_, err = publish.Dial(f.Context(), publish.Config{Node: network.RPC, Signer: key, FeeGranter: "junk"})
		require.ErrorContains(f, err, "not an address")
		_, err = f.update(f.open(publish.Config{Signer: key}), "1")
		require.ErrorContains(f, err, "send it some tokens")
		_, err = f.dial(publish.Config{}).Open(f.Context(), "a b")
		require.ErrorIs(f, err, types.ErrInvalidID)

		var stream *publish.Stream
		f.waitFor(func() bool { // so short a limit can also cut off a healthy node
			publisher, err := publish.Dial(f.Context(), publish.Config{Node: f.proxy.URL(), Signer: key, Timeout: time.Second})
			if err == nil {
				stream, err = publisher.Open(f.Context(), f.name)
			}
			return err == nil
		})
		f.proxy.Set(fault{Name: faultproxy.DropConnection})
		_, err = f.update(stream, "1")
		require.ErrorContains(f, err, "gave up after 1s")
		require.NotErrorIs(f, err, publish.ErrUnknownOutcome)
	})

	run(t, network, "another address prefix", func(f fixture) {
		address := sdk.AccAddress(foreignKey.PubKey().Address()).String()
		_, err := network.Commit(f.Context(), localnet.Key, &banktypes.MsgSend{
			FromAddress: network.Address(localnet.Key), ToAddress: address, Amount: sdk.NewCoins(sdk.NewInt64Coin(sdk.DefaultBondDenom, 1)),
		})
		require.NoError(f, err)
		child := exec.CommandContext(f.Context(), os.Args[0], "-test.run=^TestPublisher$")
		child.Env = append(os.Environ(), foreignNode+"="+network.RPC)
		output, err := child.CombinedOutput()
		require.NoError(f, err, "%s", output)
		require.Equal(f, []string{`{"cents":941}`, `{"cents":943}`}, f.values(address+"/price/atom"))
	})

	testProviders(t, network)
	testCommand(t, network)
	testWriter(t, network)
	testMany(t, network)
}

const foreignNode = "VSTREAM_TEST_FOREIGN_NODE"

var foreignKey = secp256k1.GenPrivKeyFromSecret([]byte("foreign"))

// The SDK keeps its address prefix in a global, so a program built for another
// chain has to be another process.
func TestMain(m *testing.M) {
	node := os.Getenv(foreignNode)
	if node == "" {
		os.Exit(m.Run())
	}
	sdk.GetConfig().SetBech32PrefixForAccount("other", "otherpub")
	if _, err := publishPrices(context.Background(), node, foreignKey); err != nil {
		panic(err)
	}
}

// testCompetitor has another publisher commit the very same values while ours are
// on their way. The stream then looks as if ours had succeeded.
func testCompetitor(config publish.Config) func(fixture) {
	return func(f fixture) {
		ours := f.open(config)
		f.proxy.Set(fault{Name: faultproxy.Stall, Method: broadcast})
		done := f.start(ours, "same")
		f.waitFired(faultproxy.Stall)
		config.Node = f.network.RPC
		f.mustUpdate(f.open(config), "same")
		f.proxy.Clear(faultproxy.Stall)

		err := <-done
		require.ErrorIs(f, err, publish.ErrConflict)
		require.NotErrorIs(f, err, publish.ErrUnknownOutcome)
		require.Zero(f, ours.Sequence())
		_, err = f.update(ours, "next")
		require.ErrorIs(f, err, publish.ErrConflict)
		f.requireValues("same")
	}
}
