package keeper_test

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

func allow(addresses ...string) func(*types.Params) {
	return func(p *types.Params) {
		p.AccountsMayPublish, p.AllowList = false, &types.AllowList{Addresses: addresses}
	}
}

func TestAllowList(t *testing.T) {
	contract := sdk.AccAddress(bytes.Repeat([]byte{3}, 32)).String()
	f := setup(t)
	f.setParams(allow(strings.ToUpper(alice), contract))
	f.update("parent", "modules need no listing")
	for owner, want := range map[string]error{alice: nil, strings.ToUpper(contract): nil, bob: types.ErrAccountsDisabled} {
		for _, msg := range []sdk.Msg{
			&types.MsgUpdateState{Owner: owner, Name: "a", Values: toBytes("v")},
			&types.MsgFork{Owner: owner, Name: "b", Parent: "oracle/parent", Values: toBytes("v")},
			&types.MsgFinish{Owner: owner, Name: "a"},
			&types.MsgFail{Owner: owner, Name: "b"},
		} {
			require.ErrorIs(t, f.deliver(f.Context(), msg), want, "%T of %s", msg, owner)
		}
		require.ErrorIs(t, f.pub.CheckAccount(f.Context(), owner), want)
	}
	f.NextBlock()

	f = f.restart(1)
	msg := &types.MsgUpdateState{Owner: alice, Name: "c", Values: toBytes("v")}
	f.send(msg)
	f.setParams(allow(contract))
	require.ErrorContains(t, f.deliver(f.Context(), msg), "lacks "+alice)
}

func TestOnlyThoseWhoNeedTheListPayForIt(t *testing.T) {
	costs := func(change func(*types.Params)) (account, module uint64) {
		f := setup(t)
		f.setParams(change)
		module = f.must(f.Tx(func(ctx sdk.Context) error {
			_, err := f.pub.UpdateState(ctx, "a", nil)
			return err
		}))
		return f.send(&types.MsgUpdateState{Owner: alice, Name: "a", Values: toBytes("v")}), module
	}
	account, module := costs(func(*types.Params) {})
	listedAccount, listedModule := costs(allow(alice, bob))
	require.Equal(t, account+3*uint64(2+2*(2+len(alice))), listedAccount)
	require.Equal(t, module, listedModule)
	openAccount, _ := costs(func(p *types.Params) { p.AllowList = &types.AllowList{Addresses: []string{bob}} })
	require.Equal(t, account, openAccount)
}

func TestBadControls(t *testing.T) {
	many := make([]string, 257)
	for i := range many {
		many[i] = sdk.AccAddress(strconv.Itoa(i)).String()
	}
	f := setup(t)
	f.setParams(allow(many[1:]...))
	for want, spoil := range map[string]func(*types.Params){
		"257 addresses, and the limit is 256": allow(many...),
		"twice":                               allow(alice, bob, strings.ToUpper(alice)),
		"invalid checksum":                    allow(alice[:len(alice)-1] + "q"),
		`"" is not an address`:                allow(""),
		`contains ' '`:                        allow(alice + " "),
		"not an address of this chain":        allow(sdk.ValAddress("validator").String()),
		"create_stream_gas is 1000000001":     func(p *types.Params) { p.CreateStreamGas = 1_000_000_001 },
	} {
		msg := &types.MsgUpdateParams{Authority: f.Authority, Params: types.DefaultParams()}
		spoil(&msg.Params)
		err := f.deliver(f.Context(), msg)
		require.ErrorIs(t, err, types.ErrInvalidParams)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, f.Keeper.InitGenesis(f.Context(), &types.GenesisState{Params: msg.Params}), want)
		if want != "not an address of this chain" { // which only the chain can tell
			require.ErrorContains(t, msg.ValidateBasic(), want)
		}
	}
}

func TestCreateStreamGas(t *testing.T) {
	const extra = 1_000_000
	control, f := setup(t), setup(t)
	f.setParams(func(p *types.Params) { p.CreateStreamGas = extra })
	require.EqualValues(t, extra, f.must(f.pub.CreateStreamGas(f.Context())))
	for _, step := range []struct {
		msg   sdk.Msg
		extra uint64
	}{
		{&types.MsgUpdateState{Owner: alice, Name: "a", Values: toBytes("v")}, extra},
		{&types.MsgUpdateState{Owner: alice, Name: "a", Values: toBytes("v")}, 0},
		{&types.MsgFork{Owner: alice, Name: "b", Parent: alice + "/a", Values: toBytes("v")}, extra},
		{&types.MsgFinish{Owner: alice, Name: "b"}, 0},
		{&types.MsgFail{Owner: alice, Name: "c"}, extra},
	} {
		require.Equal(t, control.send(step.msg)+step.extra, f.send(step.msg), "%v", step.msg)
		control.NextBlock()
		f.NextBlock()
	}
}

// The integration guide quotes these figures. A mebibyte counts keys and values, without the store's own nodes.
func TestPriceOfPermanentState(t *testing.T) {
	for _, shape := range []struct {
		values [][]byte
		gas    uint64 // a mebibyte, in millions
	}{{fullCell(), 35}, {[][]byte{make([]byte, 1024)}, 56}, {[][]byte{nil}, 281}} {
		f := setup(t)
		gas := f.send(&types.MsgUpdateState{Owner: alice, Name: "a", Values: shape.values})
		f.NextBlock()
		stored := f.Prove(alice + "/a")
		size := uint64(len(stored.Key) + len(stored.Value))
		t.Logf("%d bytes for %d gas: %d streams and %d gas a mebibyte", size, gas, 1<<20/size, gas<<20/size)
		require.Equal(t, shape.gas, (gas<<20/size+500_000)/1_000_000)
	}
}
