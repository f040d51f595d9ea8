package keeper_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Each message runs with no rollback, as in a block hook, and must still change nothing.
func TestBadInputChangesNothing(t *testing.T) {
	one, tooLarge := toBytes("v"), make([]byte, types.MaxValueBytes+1)
	update := func(name string, first uint64, values ...[]byte) sdk.Msg {
		return &types.MsgUpdateState{Owner: alice, Name: name, Values: values, FirstSequence: first}
	}
	fork := func(name, parent string, at uint64, values ...[]byte) sdk.Msg {
		return &types.MsgFork{Owner: alice, Name: name, Parent: alice + "/" + parent, ParentSequence: at, Values: values}
	}
	prepare := func(t *testing.T) *fixture {
		t.Helper()
		f := setup(t)
		f.send(update("stored", 0, toBytes("1", "2", "3")...))
		f.NextBlock()
		f.send(update("stored", 0, toBytes("4", "5")...))
		f.send(&types.MsgFail{Owner: alice, Name: "stillborn"})
		f.send(update("ended", 0, one...))
		f.send(&types.MsgFinish{Owner: alice, Name: "ended"})
		f.NextBlock()
		f.send(update("staged", 0, one...))
		f.send(update("full", 0, fullCell()...))
		return f
	}
	authority := setup(t).Authority

	for name, tc := range map[string]struct {
		msg  sdk.Msg
		is   error
		text string
	}{
		"no owner":            {&types.MsgUpdateState{Name: "a", Values: one}, sdkerrors.ErrInvalidAddress, "owner"},
		"module as owner":     {&types.MsgFinish{Owner: "oracle", Name: "a"}, sdkerrors.ErrInvalidAddress, "owner"},
		"no name":             {update("", 0, one...), types.ErrInvalidID, "empty"},
		"climbing name":       {update("../"+bob+"/a", 0, one...), types.ErrInvalidID, `".."`},
		"odd name":            {update("a'b", 0, one...), types.ErrInvalidID, "use only A-Z"},
		"long name":           {update(strings.Repeat("x", 255-len(alice)), 0, one...), types.ErrInvalidID, "256 bytes, and the limit is 255"},
		"no values":           {update("a", 0), types.ErrNoValues, "at least one"},
		"large second value":  {update("a", 0, nil, tooLarge), types.ErrValueTooLarge, "value 2 has 65537 bytes, and the limit is 65536"},
		"large last value":    {&types.MsgFinish{Owner: alice, Name: "staged", Value: tooLarge}, types.ErrValueTooLarge, "the limit is 65536"},
		"large reason":        {&types.MsgFail{Owner: alice, Name: "stored", Reason: tooLarge}, types.ErrValueTooLarge, "the limit is 65536"},
		"full in bytes":       {update("full", 0, nil), types.ErrCellFull, "524290 bytes in this block, and the limit is 524288"},
		"full in values":      {update("staged", 0, make([][]byte, 10_000)...), types.ErrCellFull, "10001 values in this block, and the limit is 10000"},
		"full at once":        {update("a", 0, make([][]byte, 10_001)...), types.ErrCellFull, "the limit is 10000"},
		"retry":               {update("stored", 4, one...), types.ErrWrongSequence, "is 6, not 4"},
		"retry in the block":  {update("staged", 1, one...), types.ErrWrongSequence, "is 2, not 1"},
		"ahead of a new one":  {update("a", 2, one...), types.ErrWrongSequence, "is 1, not 2"},
		"finish ahead":        {&types.MsgFinish{Owner: alice, Name: "stored", FirstSequence: 7}, types.ErrWrongSequence, "is 6, not 7"},
		"fail behind":         {&types.MsgFail{Owner: alice, Name: "stored", FirstSequence: 1}, types.ErrWrongSequence, "is 6, not 1"},
		"ended":               {update("ended", 0, one...), types.ErrStreamEnded, "finished at sequence 2"},
		"missing parent":      {fork("a", "none", 0, one...), types.ErrStreamNotFound, "/none does not exist"},
		"own parent":          {fork("a", "a", 0, one...), types.ErrStreamNotFound, "does not exist"},
		"bad parent":          {fork("a", "", 0, one...), types.ErrInvalidID, "empty"},
		"fork without values": {fork("a", "stored", 0), types.ErrNoValues, "at least one"},
		"overfull fork":       {fork("a", "stored", 0, append(fullCell(), nil)...), types.ErrCellFull, "the limit is 524288"},
		"fork onto stored":    {fork("stored", "staged", 0, one...), types.ErrStreamExists, "is taken"},
		"fork onto staged":    {fork("staged", "stored", 0, one...), types.ErrStreamExists, "is taken"},
		"fork too old":        {fork("a", "stored", 2, one...), types.ErrBranchPoint, "sequences 3 to 5, not at 2"},
		"fork too new":        {fork("a", "stored", 6, one...), types.ErrBranchPoint, "sequences 3 to 5, not at 6"},
		"fork at the end":     {fork("a", "ended", 2, one...), types.ErrBranchPoint, "sequences 1 to 1, not at 2"},
		"fork of only an end": {fork("a", "stillborn", 0, one...), types.ErrBranchPoint, "terminal"},
		"params by a user":    {&types.MsgUpdateParams{Authority: alice, Params: types.DefaultParams()}, sdkerrors.ErrUnauthorized, authority},
		"empty params":        {&types.MsgUpdateParams{Authority: authority}, types.ErrInvalidParams, "must be 1 to 65536"},
	} {
		t.Run(name, func(t *testing.T) {
			control, f := prepare(t), prepare(t)
			for _, step := range []func(*fixture){func(*fixture) {}, (*fixture).endBlock} {
				step(control)
				step(f)
				err := f.deliver(f.Context(), tc.msg)
				require.ErrorIs(t, err, tc.is)
				require.ErrorContains(t, err, tc.text)
			}
			requireSameOutcome(t, control, f)
		})
	}
}

func TestBlockTimeMustFitTheDigest(t *testing.T) {
	control, f := setup(t), setup(t)
	_, err := f.pub.UpdateState(f.Context().WithBlockTime(time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC)), "a", nil)
	require.ErrorContains(t, err, "does not fit 64 bits")
	requireSameOutcome(t, control, f)

	// A simulation just after a restart has no time at all.
	f.must(f.pub.UpdateState(f.Context().WithBlockTime(time.Time{}), "a", []byte("1")))
	f.NextBlock()
	f.requireValues("a", "1")
}
