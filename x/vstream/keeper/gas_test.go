package keeper_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The prices are part of consensus and of the specification, so they are spelled out here.
func TestGasIsAFunctionOfTheRequest(t *testing.T) {
	msg := &types.MsgUpdateState{Owner: alice, Name: "a", Values: toBytes("12345", "")}
	const values, create = 800 + 2*350 + 5*33, 10_000
	open := uint64(12_000 + 66*len(alice+"/a"))

	f := setup(t)
	require.Equal(t, values+open+create, f.send(msg))
	require.EqualValues(t, values, f.send(msg))
	f.send(&types.MsgUpdateState{Owner: alice, Name: "a", Values: fullCell()[1:]})
	f.updateBytes("other", fullCell())
	require.EqualValues(t, values, f.send(msg), "however much is staged")
	f.NextBlock()
	require.Equal(t, values+open, f.send(msg), "however large the stored cell")
	require.EqualValues(t, 800+350+33, f.send(&types.MsgFinish{Owner: alice, Name: "a", Value: []byte("v")}))

	parent := uint64(len(f.Prove("oracle/other").Value))
	fork := values + open + create + 2000 + 3*parent
	require.Equal(t, fork, f.send(&types.MsgFork{Owner: alice, Name: "b", Parent: "oracle/other", Values: msg.Values}))
	require.Equal(t, fork+parent+8*150,
		f.send(&types.MsgFork{Owner: alice, Name: "c", Parent: "oracle/other", ParentSequence: 1, Values: msg.Values}))
}

func TestSimulationCoversExecution(t *testing.T) {
	largest := make([][]byte, types.MaxCellValues)
	for i := range largest {
		largest[i] = make([]byte, 50)
	}
	fill := func(f *fixture) {
		f.updateBytes("parent", largest)
		f.must(f.pub.Finish(f.Context(), "parent", make([]byte, types.MaxValueBytes)))
	}
	meanwhile := map[string]func(*fixture){
		"nothing":                  func(*fixture) {},
		"the stream grows":         func(f *fixture) { f.send(&types.MsgUpdateState{Owner: alice, Name: "a", Values: fullCell()[1:]}) },
		"the parent fills":         fill,
		"the parent fills earlier": func(f *fixture) { fill(f); f.NextBlock() },
	}
	for name, change := range meanwhile {
		for _, msg := range []sdk.Msg{
			&types.MsgUpdateState{Owner: alice, Name: "a", Values: toBytes("v")},
			&types.MsgUpdateState{Owner: alice, Name: "new", Values: toBytes("v")},
			&types.MsgFinish{Owner: alice, Name: "a"},
			&types.MsgFail{Owner: alice, Name: "a"},
			&types.MsgFork{Owner: alice, Name: "new", Parent: "oracle/parent", Values: toBytes("v")},
		} {
			f := setup(t)
			f.update("parent", "1")
			f.send(&types.MsgUpdateState{Owner: alice, Name: "a", Values: toBytes("1")})
			f.NextBlock()
			// A simulation has the height of the last block, which also published.
			simulation := f.QueryContext(f.Height()).WithExecMode(sdk.ExecModeSimulate)
			require.NoError(t, f.deliver(simulation, msg))
			change(f)
			require.GreaterOrEqual(t, simulation.GasMeter().GasConsumed(), f.send(msg), "%T when %s", msg, name)
		}
	}
}

func TestGasIsChargedBeforeAnyWrite(t *testing.T) {
	prepare := func() *fixture {
		f := setup(t)
		f.update("parent", "1", "2")
		return f
	}
	msg := &types.MsgFork{Owner: alice, Name: "a", Parent: "oracle/parent", ParentSequence: 1, Values: toBytes("v")}
	needed := prepare().send(msg)
	control, f := prepare(), prepare()
	require.PanicsWithValue(t, storetypes.ErrorOutOfGas{Descriptor: "vstream hash parent"}, func() {
		_ = f.deliver(f.Context().WithGasMeter(storetypes.NewGasMeter(needed-1)), msg)
	})
	requireSameOutcome(t, control, f)
}
