package client_test

import (
	"errors"
	"fmt"
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func TestLiesAboutPaths(t *testing.T) {
	t.Parallel()
	// The feed is a fork of the trunk at its tenth entry, and the copy has the same values in the same blocks.
	m := newMinutes(t, simchain.Options{})
	for n := 1; n <= 30; n++ {
		m.Commit(simchain.Block{Time: m.at(n), Begin: func(ctx sdk.Context) {
			p, value := m.Publisher("test"), fmt.Appendf(nil, "v%d", n)
			_, copied := p.UpdateState(ctx, "copy", value)
			_, other := p.UpdateState(ctx, "other", []byte("other"))
			var err, trunk error
			switch {
			case n <= 10:
				_, err = p.UpdateState(ctx, "trunk", value)
			case n == 11:
				_, err = p.Fork(ctx, "feed", "test/trunk", 0, value)
			default:
				_, err = p.UpdateState(ctx, "feed", value)
				_, trunk = p.UpdateState(ctx, "trunk", []byte("not inherited"))
			}
			require.NoError(t, errors.Join(copied, other, trunk, err))
		}})
	}
	m.publish(t, 31)
	honest := serverOf(t, m.Chain)

	type lie struct {
		fault
		caught bool // otherwise it is only a hindrance
	}
	lies := []lie{
		{fault{Name: faultproxy.OtherParent, Other: "test/other"}, true},
		{fault{Name: faultproxy.ShiftBranch}, true},
		{fault{Name: faultproxy.ShiftBranch, Consistent: true}, true},
		{fault{Name: faultproxy.InventBranch, Stream: "test/trunk", Other: "test/other"}, true},
		{fault{Name: faultproxy.InventBranch, Stream: "test/trunk", Other: "test/copy"}, false},
		{fault{Name: faultproxy.ChangeLog}, true},
		{fault{Name: faultproxy.DenyLog}, true},
		{fault{Name: faultproxy.WithholdLog}, false},
		{fault{Name: faultproxy.NoPaths}, false},
		{fault{Name: faultproxy.LaterPath, Method: "/v1/path"}, false},
	}
	for _, method := range []string{"/v1/path", "/v1/history", "/v1/ancestry"} {
		for _, f := range []fault{
			{Name: faultproxy.ChangeLeafPath},
			{Name: faultproxy.ChangeLogPath},
			{Name: faultproxy.ChangeJournalSequence},
			{Name: faultproxy.ChangePathTime},
			{Name: faultproxy.OtherLogSize},
			{Name: faultproxy.OtherPublisher, Other: "test/other", Consistent: true},
			{Name: faultproxy.OtherPublisher, Other: "test/copy"},
			{Name: faultproxy.OtherPublisher, Other: "test/copy", Consistent: true},
			{Name: faultproxy.EarlierPath},
			{Name: faultproxy.EarlierPath, Consistent: true},
			{Name: faultproxy.LaterPath, Consistent: true},
		} {
			f.Method = method
			lies = append(lies, lie{f, true})
		}
	}
	for _, lie := range lies {
		t.Run(fmt.Sprint(lie.Name, " ", path.Base(lie.Method), " ", path.Base(lie.Other), " ", lie.Consistent), func(t *testing.T) {
			t.Parallel()
			liar := faultproxy.Start(t, honest)
			liar.Set(lie.fault)
			if lie.Method == "/v1/history" { // a page that a cache can hold has no path
				liar.Set(fault{Name: faultproxy.PostOnly})
			}
			want := numbered(4, 24)
			read := func(servers ...string) ([]string, error) {
				entries, err := take(dial(t, throughServers(m.Chain, servers...)).Since(deadline(t), start, client.Between(m.at(4), m.at(25))), 0)
				return texts(entries), err
			}
			got, err := read(liar.URL())
			require.Positive(t, liar.Fired(lie.Name))
			if lie.caught {
				require.ErrorIs(t, err, client.ErrVerification)
				require.Equal(t, fmt.Sprint(want[:len(got)]), fmt.Sprint(got))
				got, err = read(liar.URL(), honest)
			}
			require.NoError(t, err)
			require.Equal(t, want, got)
		})
	}
}
