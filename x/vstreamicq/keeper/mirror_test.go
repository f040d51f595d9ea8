package keeper_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/app/mirror"
	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

func TestMirrorObeysTheParamsOfStreams(t *testing.T) {
	f := newFixture(t)
	allow := func(addresses ...string) {
		params := streamtypes.DefaultParams()
		params.AccountsMayPublish, params.AllowList, params.CreateStreamGas = false, &streamtypes.AllowList{Addresses: addresses}, 500_000
		f.ok(&streamtypes.MsgUpdateParams{Authority: authority, Params: params})
	}
	start := &mirror.MsgStart{Owner: f.owner.String(), ClientID: f.client.ClientID, Stream: stream}
	allow(f.relayer.String())
	f.refused(streamtypes.ErrAccountsDisabled, start)
	allow(start.Owner)
	f.ok(start)
	f.publish(strings.Repeat("x", streamtypes.MaxValueBytes))
	f.ok(f.prove(1))
	require.EqualValues(t, 1, f.show(1).Query.Cursor.Sequence, "the callback's gas covers creating the stream")

	// A copy waits while its owner is off the list, and loses nothing.
	for _, write := range []func(sdk.Context, streamkeeper.Publisher) (uint64, error){
		func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) {
			return p.UpdateState(ctx, "price", nil)
		},
		func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) { return p.Finish(ctx, "price", nil) },
	} {
		f.onSource(write)
		answer := f.prove(1)
		allow()
		f.ok(answer)
		require.Equal(t, "error vstream/11", f.show(1).Query.Stall.Reason)
		allow(start.Owner)
		f.ok(&types.MsgRetry{Sender: start.Owner, QueryID: 1})
		f.ok(answer)
	}
	f.commit()
	copied, _ := history(t, f.here, mirror.Stream(1))
	require.Len(t, copied, 3)
}
