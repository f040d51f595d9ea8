package app_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cosmos/cosmos-sdk/codec"
	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"
	"github.com/cosmos/cosmos-sdk/x/authz"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// hook is a module that calls a function wherever the manager's orders name it.
type hook struct {
	module.HasGenesis
	run func(sdk.Context)
}

func (h hook) InitGenesis(ctx sdk.Context, _ codec.JSONCodec, _ json.RawMessage) { h.run(ctx) }

func (h hook) BeginBlock(ctx context.Context) error { return h.EndBlock(ctx) }

func (h hook) EndBlock(ctx context.Context) error {
	h.run(sdk.UnwrapSDKContext(ctx))
	return nil
}

func (hook) IsAppModule()        {}
func (hook) IsOnePerModuleType() {}

func TestValuesFromEverywhereArriveInOrder(t *testing.T) {
	for _, first := range []int64{1, 40} {
		t.Run(fmt.Sprint("from height ", first), func(t *testing.T) {
			c := newChain(t, devnet.Config{EditGenesis: func(g *genutiltypes.AppGenesis) { g.InitialHeight = first }})
			publisher := c.VStreamKeeper.Publisher("probe")
			shared := c.address(alice) + "/log"

			// Each hook writes to a module's stream, and to one that transactions and governance share.
			add := func(name string, order *[]string, index int) {
				c.Modules.Modules[name] = hook{run: func(ctx sdk.Context) {
					_, err := publisher.UpdateState(ctx, "log", []byte(name))
					require.NoError(t, err)
					msg := c.update(alice, "log", name)
					_, err = c.MsgServiceRouter().Handler(msg)(ctx, msg)
					require.NoError(t, err)
				}}
				*order = slices.Insert(slices.Clone(*order), index, name)
			}
			orders := c.Modules
			ours := slices.Index(orders.OrderEndBlockers, types.ModuleName)
			require.Len(t, orders.OrderEndBlockers, ours+1, "vstream is the last EndBlocker")
			add("genesis", &orders.OrderInitGenesis, len(orders.OrderInitGenesis))
			add("begin", &orders.OrderBeginBlockers, 0)
			add("after", &orders.OrderEndBlockers, ours+1)
			add("before", &orders.OrderEndBlockers, ours)
			c.editGenesis(func(state app.GenesisState) { state["genesis"] = []byte("{}") })
			c.init()
			c.commit()

			grant, err := authz.NewMsgGrant(c.account(alice), sdk.MustAccAddressFromBech32(governance),
				authz.NewGenericAuthorization(sdk.MsgTypeURL(&types.MsgUpdateState{})), nil)
			require.NoError(t, err)
			forAlice := authz.NewMsgExec(sdk.MustAccAddressFromBech32(governance), []sdk.Msg{c.update(alice, "log", "proposal")})
			decree := &types.MsgUpdateState{Owner: governance, Name: "decrees", Values: toBytes("one", "two")}
			c.commit(c.sign(alice, grant), c.sign(alice, c.proposal(&forAlice, decree)...))
			c.endVoting()
			c.commit(c.sign(alice, c.update(alice, "log", "tx1", "tx2")), c.sign(alice, c.update(alice, "log", "tx3")))

			const quiet = "begin before after "
			require.Equal(t, strings.Fields("genesis "+quiet+quiet+quiet), c.history("probe/log"))
			require.Equal(t, strings.Fields("genesis "+quiet+quiet+"begin tx1 tx2 tx3 proposal before after"), c.history(shared))
			require.Equal(t, []string{"one", "two"}, c.history(governance+"/decrees"))
			require.Equal(t, toBytes("genesis", "begin", "before", "after"), c.cell(shared, first).Values)
		})
	}
}

func TestGenesisTransactionPublishes(t *testing.T) {
	c := newChain(t, devnet.Config{})
	signed, err := c.TxConfig.TxDecoder()(c.sign(alice, c.update(alice, "log", "gentx")))
	require.NoError(t, err)
	c.editGenesis(func(state app.GenesisState) {
		state[genutiltypes.ModuleName] = c.Codec.MustMarshalJSON(genutiltypes.NewGenesisStateFromTx(c.TxConfig.TxJSONEncoder(), []sdk.Tx{signed}))
	})
	c.init()
	c.commit()
	c.commit(c.sign(alice, c.update(alice, "log", "tx")))
	require.Equal(t, []string{"gentx", "tx"}, c.history(c.address(alice)+"/log"))
}

func TestFailuresAndSimulationsLeaveNothing(t *testing.T) {
	c := startChain(t, devnet.Config{})
	id := c.address(alice) + "/log"
	refused := &types.MsgUpdateState{Owner: c.address(alice), Name: "log", Values: toBytes("x"), FirstSequence: 99}

	gas, err := c.estimate(alice, c.update(alice, "log", "simulated"), c.update(alice, "other", "simulated"))
	require.NoError(t, err)
	result := c.block(c.sign(alice, c.update(alice, "other", "dropped"), refused))
	require.ErrorIs(t, txError(result.TxResults[0]), types.ErrWrongSequence)
	require.Empty(t, eventsOf(result))
	require.Nil(t, c.cell(types.JournalID, 0))

	result = c.block(
		c.sign(alice, c.update(alice, "log", "a")),
		c.sign(alice, &types.MsgFinish{Owner: c.address(alice), Name: "log"}, c.update(alice, "log", "too late")),
		c.signWith(c.factory(alice).WithGas(gas), c.update(alice, "log", "dropped"), c.update(alice, "log", strings.Repeat("x", 3000))),
		c.sign(alice, c.update(alice, "log", "b")),
	)
	require.ErrorIs(t, txError(result.TxResults[1]), types.ErrStreamEnded)
	require.ErrorIs(t, txError(result.TxResults[2]), sdkerrors.ErrOutOfGas)
	require.NoError(t, txError(result.TxResults[3]))
	require.Equal(t, []string{
		"vstream_publish " + id + " 1..1", "vstream_publish " + id + " 2..2", "vstream_cell " + id + " 1..2",
	}, eventsOf(result))
	require.Equal(t, []string{"a", "b"}, c.history(id))
	require.Nil(t, c.cell(c.address(alice)+"/other", 0))
	require.Len(t, c.history(types.JournalID), 1)
}

func TestOnlyTheOwnerSigns(t *testing.T) {
	c := startChain(t, devnet.Config{})
	result := c.block(c.sign(bob, c.update(alice, "log", "forged")))
	require.ErrorIs(t, txError(result.TxResults[0]), sdkerrors.ErrInvalidPubKey)
	require.Nil(t, c.cell(c.address(alice)+"/log", 0))
}

func TestEveryMessageSignsInBothModes(t *testing.T) {
	for _, mode := range []signing.SignMode{signing.SignMode_SIGN_MODE_DIRECT, signing.SignMode_SIGN_MODE_LEGACY_AMINO_JSON} {
		t.Run(mode.String(), func(t *testing.T) {
			c := startChain(t, devnet.Config{})
			owner := c.address(alice)
			sign := func(msgs ...sdk.Msg) []byte { return c.signWith(c.factory(alice).WithSignMode(mode), msgs...) }
			largest := strings.Repeat("\xff", types.MaxValueBytes)
			params := types.Params{MaxValueBytes: 10, MaxCellBytes: 4096, MaxCellValues: 3}

			result := c.block(
				sign(&types.MsgUpdateState{Owner: owner, Name: "a", Values: toBytes("1", "", "\x00\xfe", largest), FirstSequence: 1}),
				sign(&types.MsgFork{Owner: owner, Name: "b", Parent: owner + "/a", ParentSequence: 2, Values: toBytes("fork")}),
				sign(&types.MsgFinish{Owner: owner, Name: "a", FirstSequence: 5}),
				sign(&types.MsgFail{Owner: owner, Name: "b", Reason: []byte("boom")}),
				sign(c.proposal(&types.MsgUpdateParams{Authority: governance, Params: params})...),
				sign(&types.MsgUpdateParams{Authority: owner, Params: params}),
			)
			for _, outcome := range result.TxResults[:5] {
				require.NoError(t, txError(outcome))
			}
			// The signature held, or the module would not have been asked.
			require.ErrorContains(t, txError(result.TxResults[5]), "may change the params")

			require.Equal(t, []string{"1", "", "\x00\xfe", largest, ""}, c.history(owner+"/a"))
			require.Equal(t, []string{"1", "", "fork", "boom"}, c.history(owner+"/b"))
			require.Equal(t, types.EndStateFinished, c.cell(owner+"/a", 0).EndState)
			require.Equal(t, types.EndStateFailed, c.cell(owner+"/b", 0).EndState)
		})
	}
}

func TestGovernanceSetsParams(t *testing.T) {
	c := startChain(t, devnet.Config{Ticker: true})
	closed := types.DefaultParams()
	closed.AccountsMayPublish = false
	c.commit(c.sign(alice, c.proposal(&types.MsgUpdateParams{Authority: governance, Params: closed})...))
	c.commit(c.sign(bob, c.update(bob, "log", "still open")))
	c.endVoting()
	c.commit()

	result := c.block(c.sign(bob, c.update(bob, "log", "closed")))
	require.ErrorIs(t, txError(result.TxResults[0]), types.ErrAccountsDisabled)
	require.Len(t, c.history(ticker.Stream), 5, "modules go on publishing")
	for height, want := range map[int64]types.Params{3: types.DefaultParams(), 4: closed} {
		var answer types.QueryParamsResponse
		require.NoError(t, c.query("Params", height, &types.QueryParamsRequest{}, &answer))
		require.Equal(t, want, answer.Params)
	}
}

func TestEstimatedGasIsEnough(t *testing.T) {
	fullCell := slices.Repeat([]string{strings.Repeat("x", 48)}, types.MaxCellValues-10)
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			c := startChain(t, devnet.Config{})
			owner, parent := c.address(alice), c.address(bob)+"/parent"
			c.commit(c.sign(bob, c.update(bob, "parent", "small")))
			grant, err := authz.NewMsgGrant(c.account(alice), c.account(bob), authz.NewGenericAuthorization(sdk.MsgTypeURL(&types.MsgUpdateState{})), nil)
			require.NoError(t, err)
			c.commit(c.sign(alice, grant))
			crowd := authz.NewMsgExec(c.account(bob), []sdk.Msg{c.update(alice, "busy", fullCell...)})

			for _, test := range []struct {
				name string
				msg  sdk.Msg
				// ahead is what bob gets into the block first.
				ahead []sdk.Msg
			}{
				{"a new stream", c.update(alice, "new", "value"), nil},
				{"a new cell, estimated beside the last one", c.update(alice, "busy", "value"), nil},
				{"a cell that another has filled", c.update(alice, "busy", "value"), []sdk.Msg{&crowd}},
				{
					"a fork whose parent fills a cell", &types.MsgFork{Owner: owner, Name: "fork1", Parent: parent, Values: toBytes("v")},
					[]sdk.Msg{c.update(bob, "parent", fullCell...)},
				},
				{"a fork inside a full cell", &types.MsgFork{Owner: owner, Name: "fork2", Parent: parent, ParentSequence: 9000, Values: toBytes("v")}, nil},
				{"a finish", &types.MsgFinish{Owner: owner, Name: "new", Value: []byte("done")}, nil},
				{"a failure after a full cell", &types.MsgFail{Owner: owner, Name: "busy", Reason: []byte("boom")}, []sdk.Msg{&crowd}},
			} {
				c.commit(c.sign(alice, c.update(alice, "busy", "last block")))
				if restart {
					c.restart()
				}
				gas, err := c.estimate(alice, test.msg)
				require.NoError(t, err, test.name)
				var txs [][]byte
				if test.ahead != nil {
					txs = append(txs, c.sign(bob, test.ahead...))
				}
				for _, outcome := range c.block(append(txs, c.signWith(c.factory(alice).WithGas(gas), test.msg))...).TxResults {
					require.NoError(t, txError(outcome), test.name)
				}
			}
		})
	}
}

func TestTicker(t *testing.T) {
	t.Run("publishes each block", func(t *testing.T) {
		c := startChain(t, devnet.Config{Ticker: true})
		second := c.now
		c.commit()
		ticks := c.history(ticker.Stream)
		require.Len(t, ticks, 2)
		require.Equal(t, fmt.Sprintf(`{"height":2,"time":%q}`, second.Format(time.RFC3339Nano)), ticks[1])
	})
	t.Run("can be off", func(t *testing.T) {
		require.Nil(t, startChain(t, devnet.Config{}).cell(ticker.Stream, 0))
	})
	t.Run("outlives a refusal", func(t *testing.T) {
		var streams types.GenesisState
		c := startChain(t, devnet.Config{Ticker: true, EditState: func(e app.Encoding, state app.GenesisState) error {
			return e.EditGenesis(state, types.ModuleName, &streams, func() { streams.Params.MaxValueBytes = 4 })
		}})
		c.commit(c.sign(alice, c.update(alice, "log", "fits")))
		require.Nil(t, c.cell(ticker.Stream, 0))
	})
	t.Run("refuses a misspelled genesis", func(t *testing.T) {
		_, err := ticker.ParseGenesis([]byte(`{"enable":true}`))
		require.ErrorContains(t, err, `unknown field "enable"`)
	})
}
