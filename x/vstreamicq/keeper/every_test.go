package keeper_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/app/mirror"
	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// forgeries each spoil a run of at least three entries.
var forgeries = map[string]func([]types.Step) []types.Step{
	"changed value":  func(s []types.Step) []types.Step { s[1].Data = hashOf("forged"); return s },
	"changed height": func(s []types.Step) []types.Step { s[1].Height++; return s },
	"changed time":   func(s []types.Step) []types.Step { s[1].UnixNano++; return s },
	"changed kind":   func(s []types.Step) []types.Step { s[1].Kind = streamtypes.EndStateFinished; return s },
	"first missing":  func(s []types.Step) []types.Step { return s[1:] },
	"last missing":   func(s []types.Step) []types.Step { return s[:len(s)-1] },
	"repeated":       func(s []types.Step) []types.Step { return slices.Insert(s, 1, s[0]) },
	"overwritten":    func(s []types.Step) []types.Step { s[1] = s[0]; return s },
	"swapped":        func(s []types.Step) []types.Step { s[0], s[1] = s[1], s[0]; return s },
}

func TestForgedEntries(t *testing.T) {
	f := newFixture(t)
	id := f.register(f.request(types.ModeEvery))
	f.publish("a")
	f.publish("b", "")
	f.publish("d")
	f.anchorHead(id)
	proved := f.prove(id)
	f.refused(types.ErrBrokenChain, proved)

	for name, forge := range forgeries {
		withProof, toAnchor, link := *proved, f.values(id, 1, 4), f.link(id, 4, 1)
		withProof.FirstSequence, withProof.Values = 1, forge(f.values(id, 1, 3).Values)
		toAnchor.Values, link.Hashes = forge(toAnchor.Values), forge(link.Hashes)
		for _, msg := range []sdk.Msg{&withProof, toAnchor, link} {
			require.ErrorIs(t, f.run(msg, ampleGas), types.ErrBrokenChain, name)
		}
	}
	f.refused(types.ErrBrokenChain, f.values(id, 2, 4))
	f.refused(types.ErrBrokenChain, f.values(id, 1, 3)) // genuine, but nothing vouches for them
	link := f.link(id, 4, 1)
	link.From.Digest = hashOf("forged")
	f.refused(types.ErrBrokenChain, link)
	wrapped := f.values(id, 1, 4)
	wrapped.Values[0].Kind += 256 // hashes like the genuine kind
	f.refused(types.ErrInvalidAnswer, wrapped)
	f.expect(id, types.StatusOpen)

	proved.FirstSequence, proved.Values = 1, f.values(id, 1, 3).Values
	f.ok(proved)
	f.changesNothing(proved)
	f.expect(id, types.StatusOpen, "1 a", "2 b", "3 ", "4 d")
	require.Empty(t, f.show(id).Anchors)
}

func TestBacklogOfAForkOlderThanTheClient(t *testing.T) {
	f := newFixture(t)
	var want []string
	for i := 1; i <= 12; i += 2 {
		f.publishTo("parent", fmt.Sprint("v", i), fmt.Sprint("v", i+1))
		want = append(want, fmt.Sprintf("%d v%[1]d", i), fmt.Sprintf("%d v%[1]d", i+1))
	}
	f.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) {
		return p.Fork(ctx, "price", "test/parent", 11, []byte("own"))
	})
	want[11] = "12 own"
	f.client = f.newClient(f.source)

	request := f.request(types.ModeEvery)
	request.Fee = stake(10)
	earned, spent := f.gains(f.relayer), f.gains(f.owner)
	id := f.register(request, stake(1000)...)
	f.anchorHead(id)
	f.ok(f.link(id, 12, 7, 9))
	f.changesNothing(f.link(id, 12, 7, 9))

	// A newer head adds to what is there.
	f.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) {
		return p.Fail(ctx, "price", []byte("boom"))
	})
	f.anchorHead(id)
	f.ok(f.link(id, 7, 3))
	require.Len(t, f.show(id).Anchors, 5)
	require.Zero(t, earned())

	f.ok(f.values(id, 1, 3))
	f.ok(f.values(id, 1, 9)) // from a relayer that has not seen the first
	f.changesNothing(f.values(id, 4, 7))
	f.changesNothing(f.link(id, 7, 3))
	f.expect(id, types.StatusOpen, want[:9]...)
	require.Len(t, f.show(id).Anchors, 2)

	end := f.values(id, 10, 13)
	f.ok(end)
	f.changesNothing(end)
	f.expect(id, types.StatusEnded, append(want, "13 END_STATE_FAILED boom")...)
	require.EqualValues(t, 130, earned())
	require.EqualValues(t, -130, spent())
}

func TestStartingCursor(t *testing.T) {
	f := newFixture(t)
	f.publish("a", "b", "c")
	_, cursors := history(t, f.source, stream)
	request := f.request(types.ModeEvery)
	request.After = cursors[2]
	id := f.register(request)
	f.ok(f.prove(id))
	f.expect(id, types.StatusOpen, "3 c")

	for _, sequence := range []uint64{2, 3} {
		request.After = types.Cursor{Sequence: sequence, Digest: hashOf("another history")}
		f.refused(types.ErrBrokenChain, f.prove(f.register(request)))
	}
}

func TestMirrorWaitsForRoom(t *testing.T) {
	f := newFixture(t)
	f.ok(&mirror.MsgStart{Owner: f.owner.String(), ClientID: f.client.ClientID, Stream: stream})
	f.ok(&mirror.MsgStart{Owner: f.owner.String(), ClientID: f.client.ClientID, Stream: stream})
	largest := slices.Repeat([]string{strings.Repeat("x", streamtypes.MaxValueBytes)}, 5)
	f.publish(largest...)
	f.publish(largest...)
	f.anchorHead(1)

	// A relayer that brings more than a cell holds cannot stall the copy.
	f.ok(f.values(1, 1, 10))
	f.expect(1, types.StatusOpen)
	require.EqualValues(t, 7, f.show(1).Query.Cursor.Sequence)
	f.ok(f.values(1, 8, 10))
	f.onSource(func(ctx sdk.Context, p streamkeeper.Publisher) (uint64, error) {
		return p.Fail(ctx, "price", []byte("boom"))
	})
	f.ok(f.prove(1))
	f.expect(1, types.StatusEnded)
	original, _ := history(t, f.source, stream)
	copied, _ := history(t, f.here, mirror.Stream(1))
	require.True(t, slices.EqualFunc(original, copied, func(a, b types.Step) bool { return a.Kind == b.Kind && slices.Equal(a.Data, b.Data) }))

	require.ErrorContains(t, f.run(&mirror.MsgStop{Owner: f.relayer.String(), QueryID: 2}, ampleGas), "unauthorized")
	f.ok(&mirror.MsgStop{Owner: f.owner.String(), QueryID: 2})
	f.expect(2, types.StatusCanceled)
}
