package relayer_test

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstreamicq/relayer"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// lateSigner lets something happen between a transaction's simulation and its block.
type lateSigner struct {
	publish.Signer
	meanwhile func() error
}

func (s lateSigner) Sign(message []byte) ([]byte, error) {
	if err := s.meanwhile(); err != nil {
		return nil, err
	}
	return s.Signer.Sign(message)
}

// Whenever the relayer is about to send, a registrant cancels its query and opens another.
func testSpoiler(f fixture) {
	clientID := f.dial(relayer.Config{}).ClientID()
	f.publish(f.finish("s", []byte("done")))
	request := types.Request{ClientID: clientID, Stream: f.id("s"), Mode: types.ModeEvery}
	good := f.register(request)
	spoiler := f.register(request)

	signer, err := publish.FromKeyring(f.destination.Keyring, f.key)
	require.NoError(f, err)
	r := f.dial(relayer.Config{ClientID: clientID, Signer: lateSigner{signer, func() error {
		// Not the test's context: later tests use the owner's account, so this has to finish.
		_, err := f.destination.Commit(context.Background(), localnet.Key,
			&types.MsgCancel{Owner: f.owner(), QueryID: spoiler}, &types.MsgRegister{Owner: f.owner(), Request: request})
		spoiler++
		return err
	}}})
	r.start()
	f.waitCursor(good, 1)
	require.GreaterOrEqual(f, f.transactions(), uint64(3), "the client, one that was spoiled, and one that was not")
}

// Queries that wait for a far height are more than a round holds, and were there first.
func testCrowd(f fixture) {
	r := f.dial(relayer.Config{PollInterval: time.Hour})
	f.publish(f.update("s", []byte("a")))
	request := types.Request{ClientID: r.ClientID(), Stream: f.id("s"), Mode: types.ModeNewest}
	waiting := &types.MsgRegister{Owner: f.owner(), Request: request}
	waiting.Request.AfterHeight.Revision = 4
	f.commit(f.destination, nil, slices.Repeat([]sdk.Msg{waiting}, 70)...)
	good := f.register(request)
	r.start()
	f.waitCursor(good, 1)
}
