package client_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

type fault = faultproxy.Fault

// lieChain has a finished feed of 41 values, and a false cell in another store.
func lieChain(t *testing.T) (*simchain.Chain, []client.Entry) {
	chain := feedChain(t, 20, 2)
	truth := dial(t, configFor(chain, chain.Node().URL()))
	snapshot, err := truth.Snapshot(deadline(t), feed)
	require.NoError(t, err)
	stored, _ := snapshot.Proof(feed)
	chain.Block(func(ctx sdk.Context) { chain.OtherStore(ctx).Set(types.StreamKey(feed), stored) })
	finish(t, chain, 41)
	entries, err := take(truth.Since(deadline(t), start), 0)
	require.NoError(t, err)
	require.Equal(t, numbered(1, 41), texts(entries))
	return chain, entries
}

func TestLiesNeverReachTheCaller(t *testing.T) {
	t.Parallel()
	chain, truth := lieChain(t)
	upstream, honest := chain.Node(), chain.Node()
	const proved, unproved = faultproxy.Proved, faultproxy.Unproved

	type lie struct {
		want   error // from the liar alone
		faults []fault
	}
	lies := map[string]lie{
		"false absence":         {client.ErrVerification, []fault{{Name: faultproxy.FalseAbsence, Answers: proved, Consistent: true}}},
		"empty proved answer":   {client.ErrVerification, []fault{{Name: faultproxy.EmptyAnswer, Answers: proved}}},
		"older head":            {client.ErrVerification, []fault{{Name: faultproxy.OlderCell, Answers: proved, Consistent: true}}},
		"too few signatures":    {client.ErrVerification, []fault{{Name: faultproxy.FewSignatures, From: 2}}},
		"unsigned root":         {client.ErrVerification, []fault{{Name: faultproxy.FewSignatures, To: 1}}},
		"forged root":           {client.ErrVerification, []fault{{Name: faultproxy.ForgeHeader, To: 1}}},
		"empty in mid-history":  {client.ErrGap, []fault{{Name: faultproxy.EmptyAnswer, Answers: unproved, From: 9, To: 9}}},
		"older in mid-history":  {client.ErrGap, []fault{{Name: faultproxy.OlderCell, Answers: unproved, From: 9, To: 9, Height: 5}}},
		"false prior stream":    {client.ErrGap, []fault{{Name: faultproxy.HintPriorStream, Answers: unproved, From: 9, To: 9}}},
		"another stream's hint": {client.ErrVerification, []fault{{Name: faultproxy.HintPriorStream, Answers: unproved, From: 9, To: 9, Other: types.JournalID}}},
		"false prior height":    {nil, []fault{{Name: faultproxy.HintPriorHeight, Answers: unproved}}},
		"false prior offset":    {nil, []fault{{Name: faultproxy.HintPriorOffset, Answers: unproved}}},
		"false imported flag":   {nil, []fault{{Name: faultproxy.HintImported, Answers: unproved}}},
		"reordered batch":       {nil, []fault{{Name: faultproxy.ReorderBatch}}},
		"refused batch":         {nil, []fault{{Name: faultproxy.RefuseBatch, Index: 1}}},
		"passing empty answer":  {nil, []fault{{Name: faultproxy.EmptyAnswer, Answers: unproved, From: 9, To: 9, Times: 3}}},
	}
	for _, consistent := range []bool{false, true} {
		for _, name := range []faultproxy.Name{
			faultproxy.ChangeValue, faultproxy.RepeatValue, faultproxy.WrapTime, faultproxy.WrapEndState,
			faultproxy.OtherKey, faultproxy.OtherStore, faultproxy.OtherHeight,
		} {
			lies[fmt.Sprint(name, " in the head ", consistent)] = lie{client.ErrVerification, []fault{{Name: name, Answers: proved, Consistent: consistent}}}
		}
		for _, name := range []faultproxy.Name{faultproxy.ChangeValue, faultproxy.RepeatValue, faultproxy.WrapTime, faultproxy.WrapEndState} {
			lies[fmt.Sprint(name, " in history ", consistent)] = lie{client.ErrVerification, []fault{{Name: name, Answers: unproved, From: 9, To: 9, Consistent: consistent}}}
		}
	}
	dropped := fault{Name: faultproxy.DropValue, Answers: unproved, From: 9, To: 9}
	lies["dropped value"] = lie{client.ErrVerification, []fault{dropped}}
	dropped.Consistent = true // the cell then lacks the wanted sequence
	lies["dropped value, renumbered"] = lie{client.ErrGap, []fault{dropped}}
	for _, name := range []faultproxy.Name{faultproxy.ChangeHeader, faultproxy.ForgeHeader, faultproxy.TwoWayHeader} {
		lies[string(name)] = lie{client.ErrVerification, []fault{
			{Name: name, Stream: feed, From: 2},
			{Name: faultproxy.ChangeValue, Answers: proved, Consistent: true},
		}}
	}

	for name, lie := range lies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := faultproxy.Start(t, upstream.URL())
			run := func(read func(r *reader) ([]client.Entry, error), nodes ...string) (*reader, []client.Entry, error) {
				proxy.Clear()
				proxy.ResetCounts()
				proxy.Set(lie.faults...)
				r := dial(t, configFor(chain, nodes...))
				entries, err := read(r)
				if len(nodes) == 1 {
					require.Positive(t, proxy.Fired(lie.faults[0].Name))
				}
				return r, entries, err
			}
			since := func(r *reader) ([]client.Entry, error) { return take(r.Since(deadline(t), start), 0) }

			r, entries, err := run(since, proxy.URL())
			if lie.want == nil {
				require.NoError(t, err)
				require.Equal(t, truth, entries)
				return
			}
			require.ErrorIs(t, err, lie.want)
			require.Empty(t, entries)
			if caught := r.caught(); lie.want == client.ErrVerification { //nolint:errorlint // comparing the table's sentinels
				require.Len(t, caught, 1)
				require.Equal(t, caught[0], err)
				require.Equal(t, proxy.URL(), caught[0].Source)
			}

			_, entries, err = run(func(r *reader) ([]client.Entry, error) { return take(r.History(deadline(t), feed), 0) }, proxy.URL())
			require.ErrorIs(t, err, lie.want)
			slices.Reverse(entries)
			require.True(t, slices.EqualFunc(truth[len(truth)-len(entries):], entries, func(a, b client.Entry) bool { return a.Digest == b.Digest }))

			r, entries, err = run(since, proxy.URL(), honest.URL())
			require.NoError(t, err)
			require.Equal(t, truth, entries)
			for _, caught := range r.caught() {
				require.Equal(t, proxy.URL(), caught.Source)
			}
		})
	}
}

func TestALiarIsReportedWithEvidenceAndNotAskedAgain(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 10, 1)
	proxy, honest := faultproxy.Start(t, chain.Node().URL()), chain.Node()
	honest.PruneState(8)
	proxy.Set(fault{Name: faultproxy.ChangeValue, Answers: faultproxy.Unproved, To: 7, Consistent: true})
	r := dial(t, configFor(chain, proxy.URL(), honest.URL()))
	_, err := take(r.History(deadline(t), feed), 0)
	require.ErrorIs(t, err, client.ErrGap)

	require.Len(t, r.caught(), 1)
	evidence, err := types.DecodeCell(r.caught()[0].Evidence)
	require.NoError(t, err)
	require.EqualValues(t, 7, evidence.Sequence)
	require.NotEqual(t, "v7", string(evidence.Values[0]))

	proxy.Clear()
	proxy.ResetCounts()
	honest.Unprune()
	require.Equal(t, numbered(10, 1), mustRead(t, r.History(deadline(t), feed), 0))
	require.Zero(t, proxy.Counts().Calls["/store/vstream/key"])
}

func TestAnOlderCellDoesNotPassForTheOneAtAHeight(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 20, 1)
	for _, rootHeight := range []int64{1, chain.Height()} { // by a proof at the height, and by the walk
		proxy := faultproxy.Start(t, chain.Node().URL())
		proxy.Set(fault{Name: faultproxy.OlderCell, From: 10, To: 10, Consistent: true})
		config := configFor(chain, proxy.URL())
		config.Trust.Height, config.Trust.Hash = chain.TrustRoot(rootHeight)
		entries, err := take(dial(t, config).History(deadline(t), feed, client.FromHeight(10)), 0)
		require.Error(t, err)
		require.NotErrorIs(t, err, client.ErrNotFound)
		require.Empty(t, entries)
		require.Positive(t, proxy.Fired(faultproxy.OlderCell))

		proxy.Clear()
		proxy.Set(fault{Name: faultproxy.HintImported, Answers: faultproxy.Unproved})
		entries, _ = take(dial(t, config).History(deadline(t), feed, client.FromHeight(10)), 1)
		require.Subset(t, []string{"v10"}, texts(entries), "a false flag must not move the boundary")
	}
}

func TestEndlessAndHugeRepliesAreCutOff(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 5, 1)
	for _, name := range []faultproxy.Name{faultproxy.EndlessReply, faultproxy.HugeReply} {
		proxy := faultproxy.Start(t, chain.Node().URL())
		proxy.Set(fault{Name: name, Method: "/store/vstream/key"})
		config := configFor(chain, proxy.URL())
		config.Timeout = time.Nanosecond
		_, err := dial(t, config).Latest(deadline(t), feed)
		require.ErrorIs(t, err, client.ErrUnavailable)
		require.ErrorContains(t, err, "longer than the limit")

		r := dial(t, configFor(chain, proxy.URL(), chain.Node().URL()))
		require.Equal(t, numbered(5, 1), mustRead(t, r.History(deadline(t), feed), 0))
	}
}

func TestFalseHeadsCannotHoldAReaderBack(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string][]fault{
		"far height":    {{Name: faultproxy.FarHeight}},
		"hidden change": {{Name: faultproxy.HideChange}, {Name: faultproxy.HideEvents}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain := feedChain(t, 3, 1)
			proxy := faultproxy.Start(t, chain.Node().URL())
			proxy.Set(faults...)
			config := configFor(chain, proxy.URL())
			config.PollInterval = 5 * time.Millisecond
			if faults[0].Name == faultproxy.FarHeight {
				config.Nodes = append(config.Nodes, chain.Node().URL())
			}
			r := dial(t, config)
			entry, err := r.Latest(deadline(t), feed)
			require.NoError(t, err)
			require.EqualValues(t, 3, entry.Sequence)

			next := stepper(t, r.Since(deadline(t), entry.Cursor()))
			for n := 4; n <= 5; n++ {
				value := fmt.Sprint("v", n)
				chain.Publish(feed, value)
				chain.Advance(1)
				require.Equal(t, value, next())
			}
			eventually(t, func() bool { return proxy.Fired(faults[0].Name) > 0 })
		})
	}
}

// A flipped bit may land in a hint, which changes nothing. Any other must be an error.
func TestEachFlippedByteIsRefusedOrHarmless(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 2)
	node := chain.Node()
	truth, err := take(dial(t, configFor(chain, node.URL())).History(deadline(t), feed), 0)
	require.NoError(t, err)

	for name, flip := range map[string]fault{
		"proof":       {Name: faultproxy.FlipProofByte},
		"proved cell": {Name: faultproxy.FlipCellByte, Answers: faultproxy.Proved},
		"older cell":  {Name: faultproxy.FlipCellByte, Answers: faultproxy.Unproved, From: 2, To: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := faultproxy.Start(t, node.URL())
			config := configFor(chain, proxy.URL())
			config.StateDir, config.Timeout = t.TempDir(), time.Nanosecond
			for ; ; flip.Index++ {
				proxy.ResetCounts()
				proxy.Set(flip)
				r := dial(t, config)
				entries, err := take(r.History(context.Background(), feed), 0)
				r.Close()
				if proxy.Fired(flip.Name) == 0 {
					require.NoError(t, err)
					break
				}
				require.NotErrorIs(t, err, client.ErrNotFound, "byte %d", flip.Index)
				switch {
				case flip.Answers != faultproxy.Unproved:
					require.ErrorIs(t, err, client.ErrVerification, "byte %d", flip.Index)
					require.Empty(t, entries)
				case err == nil:
					require.Equal(t, truth, entries, "byte %d", flip.Index)
				default:
					require.Equal(t, truth[:len(entries)], entries, "byte %d", flip.Index)
				}
			}
			require.Greater(t, flip.Index, 100)
		})
	}
}
