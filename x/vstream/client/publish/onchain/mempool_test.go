package onchain_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// With one of two validators stopped the chain halts, and transactions stay in the mempool.
func TestMempool(t *testing.T) {
	network := localnet.New(t, localnet.Config{Validators: 2})
	halt := func(f fixture) { require.NoError(f, network.Nodes[1].Stop()) }
	carryOn := func(f fixture) { require.NoError(f, network.Nodes[1].Start()) }
	waitPending := func(f fixture, count int) {
		node, err := network.Nodes[0].Client()
		require.NoError(f, err)
		f.waitFor(func() bool {
			pending, err := node.NumUnconfirmedTxs(f.Context())
			return err == nil && pending.Total == count
		})
	}

	run(t, network, "competitors in one block", func(f fixture) {
		first, second := f.open(publish.Config{}), f.open(publish.Config{})
		halt(f)
		won := f.start(first, "same")
		waitPending(f, 1)
		lost := f.start(second, "same")
		waitPending(f, 2)
		carryOn(f)
		require.NoError(f, <-won)
		require.ErrorIs(f, <-lost, publish.ErrConflict)
		f.requireValues("same")
	})

	run(t, network, "competitors in one block without results", func(f fixture) {
		f.proxy.Set(fault{Name: faultproxy.DiscardResults})
		first, second := f.open(publish.Config{}), f.open(publish.Config{})
		halt(f)
		won := f.start(first, "same")
		waitPending(f, 1)
		lost := f.start(second, "same")
		waitPending(f, 2)
		carryOn(f)
		require.ErrorIs(f, <-won, publish.ErrUnknownOutcome)
		require.ErrorIs(f, <-lost, publish.ErrUnknownOutcome)
		f.requireValues("same")
	})

	run(t, network, "a restart empties the mempool", func(f fixture) {
		stream := f.open(publish.Config{})
		halt(f)
		done := f.start(stream, "1", "2")
		waitPending(f, 1)
		require.NoError(f, network.Stop())
		require.NoError(f, network.Start(f.Context()))
		require.NoError(f, <-done)
		f.requireValues("1", "2")
	})

	run(t, network, "another transaction takes the account sequence", func(f fixture) {
		stream := f.open(publish.Config{RequestTimeout: time.Minute})
		f.proxy.Set(fault{Name: faultproxy.Stall, Method: broadcast})
		done := f.start(stream, "1")
		f.waitFired(faultproxy.Stall)
		self := network.Address(localnet.Key)
		_, err := network.Commit(f.Context(), localnet.Key, &banktypes.MsgSend{
			FromAddress: self, ToAddress: self, Amount: sdk.NewCoins(sdk.NewInt64Coin(sdk.DefaultBondDenom, 1)),
		})
		require.NoError(f, err)
		f.proxy.Clear()
		require.NoError(f, <-done)
		f.requireValues("1")
	})

	run(t, network, "out of gas in its block", func(f fixture) {
		var ranOut bool
		publisher := f.dial(publish.Config{OnRetry: func(err error) { ranOut = ranOut || errors.Is(err, sdkerrors.ErrOutOfGas) }})
		adjustment := reflect.ValueOf(publisher).Elem().FieldByName("config").FieldByName("GasAdjustment")
		*(*float64)(adjustment.Addr().UnsafePointer()) = 0.7 // which Dial would refuse
		stream, err := publisher.Open(f.Context(), f.name)
		require.NoError(f, err)
		f.mustUpdate(stream, numbered(1, types.MaxValueBytes)...)
		require.True(f, ranOut)
		f.requireValues(numbered(1, types.MaxValueBytes)...)
	})
}
