package app_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"
	authsigning "github.com/cosmos/cosmos-sdk/x/auth/signing"
	"github.com/cosmos/cosmos-sdk/x/authz"

	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func (c *chain) grant(operation types.Operation, prefixes ...string) sdk.Msg {
	msg, err := authz.NewMsgGrant(c.account(alice), c.account(bob), &types.PublishAuthorization{Operation: operation, NamePrefixes: prefixes}, nil)
	require.NoError(c.t, err)
	return msg
}

func TestHotKeyDoesOnlyWhatWasGranted(t *testing.T) {
	for _, mode := range []signing.SignMode{signing.SignMode_SIGN_MODE_DIRECT, signing.SignMode_SIGN_MODE_LEGACY_AMINO_JSON} {
		t.Run(mode.String(), func(t *testing.T) {
			c := startChain(t, devnet.Config{})
			cold := c.address(alice)
			send := func(key string, msgs ...sdk.Msg) error {
				return txError(c.block(c.signWith(c.factory(key).WithSignMode(mode), msgs...)).TxResults[0])
			}
			exec := func(msgs ...sdk.Msg) error { return send(bob, new(authz.NewMsgExec(c.account(bob), msgs))) }
			finish := &types.MsgFinish{Owner: cold, Name: "price/atom", Value: []byte("last")}
			fail := &types.MsgFail{Owner: cold, Name: "price/atom"}
			fork := func(name string) sdk.Msg {
				return &types.MsgFork{Owner: cold, Name: name, Parent: cold + "/price/atom", Values: toBytes("own")}
			}

			require.ErrorIs(t, exec(c.update(alice, "price/atom", "early")), authz.ErrNoAuthorizationFound)
			require.NoError(t, send(alice, c.grant(types.OperationUpdateState, "price/", "log")))
			require.NoError(t, exec(c.update(alice, "price/atom", "1"), c.update(alice, "logs/a", "a")))
			require.NoError(t, exec(c.update(alice, "price/atom", "2")))
			for _, name := range []string{"price", "prices/atom", "Price/atom", "other/price/atom"} {
				require.ErrorIs(t, exec(c.update(alice, "price/atom", "undone"), c.update(alice, name, "x")), sdkerrors.ErrUnauthorized, name)
			}
			require.ErrorIs(t, exec(c.update(alice, "price/../other", "x")), types.ErrInvalidID)
			for _, msg := range []sdk.Msg{finish, fail, fork("price/copy")} {
				require.ErrorIs(t, exec(msg), authz.ErrNoAuthorizationFound)
			}

			require.NoError(t, send(alice, c.grant(types.OperationFork, "copy/"), c.grant(types.OperationFinish, ""), c.grant(types.OperationFail, "log")))
			require.ErrorIs(t, exec(fork("price/copy")), sdkerrors.ErrUnauthorized)
			require.ErrorIs(t, exec(fail), sdkerrors.ErrUnauthorized)
			require.NoError(t, exec(fork("copy/atom"), finish, &types.MsgFail{Owner: cold, Name: "logs/a"}))
			require.Equal(t, []string{"1", "2", "last"}, c.history(cold+"/price/atom"))
			require.Equal(t, []string{"1", "2", "own"}, c.history(cold+"/copy/atom"))

			require.NoError(t, send(alice, &authz.MsgRevoke{Granter: cold, Grantee: c.address(bob), MsgTypeUrl: types.OperationUpdateState.MsgTypeURL()}))
			require.ErrorIs(t, exec(c.update(alice, "price/new", "late")), authz.ErrNoAuthorizationFound)
		})
	}
}

func TestBadGrantsAreRefused(t *testing.T) {
	c := startChain(t, devnet.Config{})
	for want, msg := range map[string]sdk.Msg{
		"OPERATION_UNSPECIFIED": c.grant(types.OperationUnspecified, "a"),
		"the operation is 9":    c.grant(9, "a"),
		"has 0 name prefixes":   c.grant(types.OperationFork),
		"has 17 name prefixes":  c.grant(types.OperationFork, slices.Repeat([]string{"a"}, 17)...),
		"contains '*'":          c.grant(types.OperationFork, "a", "price/*"),
		"segment":               c.grant(types.OperationFork, "/price"),
	} {
		require.ErrorContains(t, txError(c.block(c.sign(alice, msg)).TxResults[0]), want)
	}
}

// Wallets build this text themselves, and a Ledger shows it.
func TestGrantInAminoJSON(t *testing.T) {
	c := newChain(t, devnet.Config{})
	encoded, err := c.Amino.MarshalJSON(&types.PublishAuthorization{Operation: types.OperationFinish, NamePrefixes: []string{"a/"}})
	require.NoError(t, err)
	require.JSONEq(t, `{"type":"vstream/PublishAuthorization","value":{"operation":2,"name_prefixes":["a/"]}}`, string(encoded))

	builder := c.TxConfig.NewTxBuilder()
	require.NoError(t, builder.SetMsgs(c.grant(types.OperationFinish, "a/")))
	signed, err := authsigning.GetSignBytesAdapter(t.Context(), c.TxConfig.SignModeHandler(), signing.SignMode_SIGN_MODE_LEGACY_AMINO_JSON,
		authsigning.SignerData{Address: c.address(alice), ChainID: "c"}, builder.GetTx())
	require.NoError(t, err)
	require.Contains(t, string(signed), `{"type":"vstream/PublishAuthorization","value":{"name_prefixes":["a/"],"operation":2}}`)
}
