package server_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

var allOfDex = []filter.Filter{{Prefixes: []string{"dex/"}}}

// firstMatches returns the first n matches, or those before an error.
func firstMatches(t *testing.T, c *client.Client, n int, options ...client.SubscribeOption) (values []string, last client.Match, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	for match, err := range c.Subscribe(ctx, allOfDex, options...) {
		if err != nil {
			return values, last, err
		}
		if values, last = append(values, string(match.Value)), match; len(values) == n {
			break
		}
	}
	return values, last, nil
}

func TestSubscribersAcrossAServerRestart(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()))
	height := chain.Publish("dex/a", "1", "2")
	s.WaitHeight(chain.Advance(1) - 1)

	conn, err := grpc.NewClient(s.GRPCAddress(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	stream, err := serverv1.NewSubscriptionsClient(conn).Subscribe(t.Context(),
		&serverv1.SubscribeRequest{FromHeight: height, Filters: []*serverv1.Filter{{Streams: []string{"dex/a"}}}})
	require.NoError(t, err)
	for _, want := range []string{"", "1", "2", ""} {
		message, err := stream.Recv()
		require.NoError(t, err)
		require.Equal(t, want, string(message.GetEntry().GetValue()))
	}
	events, err := http.Get(s.URL() + "/v1/subscribe?prefix=dex/")
	require.NoError(t, err)
	defer events.Body.Close()

	var values []string
	for match, err := range s.Dial().Subscribe(t.Context(), allOfDex, client.StartAt(1)) {
		require.NoError(t, err)
		if values = append(values, string(match.Value)); len(values) == 1 {
			require.NoError(t, s.Close())
			chain.Publish("dex/b", "3")
			chain.Advance(1)
			s.Restart()
		} else if len(values) == 3 {
			break
		}
	}
	require.Equal(t, []string{"1", "2", "3"}, values)

	_, err = stream.Recv()
	require.Equal(t, codes.Unavailable, status.Code(err))
	rest, err := io.ReadAll(events.Body)
	require.NoError(t, err)
	require.Contains(t, string(rest), "event: problem\ndata: {\"code\":\"UNAVAILABLE\"")
}

func TestSubscribingAcrossARestartFromAnExport(t *testing.T) {
	t.Parallel()
	old := simchain.New(t, simchain.Options{ChainID: "old"})
	before := servertest.Start(t, servertest.OnSim(old, old.Node()))
	old.Advance(5)
	old.Publish("other/x", "0")
	old.Publish("dex/a", "1", "2")
	old.Publish("dex/a", "3")
	before.WaitHeight(old.Advance(1) - 1)
	_, first, err := firstMatches(t, before.Dial(), 1, client.StartAt(1))
	require.NoError(t, err)
	require.NoError(t, before.Close())

	chain := simchain.New(t, simchain.Options{ChainID: "new", Genesis: old.Export()})
	chain.Publish("dex/a", "4")
	chain.Publish("dex/a", "5")
	s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), servertest.DB(before.Config.DB))
	s.WaitFor(func(status *serverv1.StatusResponse) bool {
		return status.JournalSequence == 6 && status.MissingEntries == 0
	})
	reader := s.Dial()
	for _, c := range []struct {
		start client.SubscribeOption
		want  []string
	}{
		{client.Resume(first.Cursor()), []string{"2", "3", "4", "5"}},
		{client.StartAt(1), []string{"4", "5"}},
		{client.StartAt(2), []string{"5"}},
	} {
		values, _, err := firstMatches(t, reader, len(c.want), c.start)
		require.NoError(t, err)
		require.Equal(t, c.want, values)
	}
}

func TestSubscribingFromAnyDistance(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	for _, value := range []string{"1", "2", "3"} {
		chain.Publish("dex/a", value)
	}
	chain.Advance(1100)
	last := chain.Publish("dex/a", "4")
	chain.Advance(1)
	start := func(maxBehind int64) *client.Client {
		s := servertest.Start(t, servertest.OnSim(chain, chain.Node()), func(c *server.Config) { c.Subscriptions.MaxBehind, c.KeepHeaders = maxBehind, 0 })
		s.WaitFor(func(status *serverv1.StatusResponse) bool {
			return status.ArchiveHeight >= last && status.MissingEntries == 0
		})
		return s.Dial()
	}
	strict := start(2)
	for first, from := range map[int]client.SubscribeOption{2: client.StartAt(3), 0: client.Resume(client.Cursor{Stream: "vstream/journal"})} {
		values, _, err := firstMatches(t, strict, 4-first, from)
		require.NoError(t, err)
		require.Equal(t, []string{"1", "2", "3", "4"}[first:], values)
	}
	values, _, err := firstMatches(t, start(2000), 2, client.StartAt(3))
	require.NoError(t, err)
	require.Equal(t, []string{"3", "4"}, values)
}

func TestBadSubscriptionSettings(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	for setting, change := range map[string]func(*server.SubscriptionConfig){
		"max-catching-up": func(c *server.SubscriptionConfig) { c.MaxCatchingUp = 0 },
		"stall-timeout":   func(c *server.SubscriptionConfig) { c.StallTimeout = -time.Second },
		"trusted-proxy":   func(c *server.SubscriptionConfig) { c.TrustedProxies = []string{"10.0.0.0/8", "::1", "proxy"} },
	} {
		config := server.DefaultConfig(t.TempDir())
		config.Reader, config.HTTPAddress, config.GRPCAddress = servertest.OnSim(chain, chain.Node()), "127.0.0.1:0", "127.0.0.1:0"
		change(&config.Subscriptions)
		_, err := server.Start(t.Context(), config)
		require.ErrorIs(t, err, client.ErrBadRequest)
		require.ErrorContains(t, err, setting)
	}
}
