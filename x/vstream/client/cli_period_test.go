package client_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/simchain"
)

func TestCommandsTakeAPeriod(t *testing.T) {
	t.Parallel()
	// The feed's vN is in block N, at N o'clock. It fails at 7, and the last block is at 9.
	day := time.Now().UTC().AddDate(0, 0, -2).Truncate(24 * time.Hour)
	now := day
	chain := simchain.New(t, simchain.Options{Clock: func() time.Time { now = now.Add(time.Hour); return now }})
	for _, value := range numbered(1, 6) {
		chain.Publish(feed, value)
	}
	chain.Block(func(ctx sdk.Context) {
		_, err := chain.Publisher("test").Fail(ctx, "feed", []byte("v7"))
		require.NoError(t, err)
	})
	chain.Advance(2)
	home, _ := trustingHome(t, chain)
	server, node := serverOf(t, chain), chain.Node().URL()
	// In a line, @N is N o'clock as a person might type it, one zone to the east.
	runAt := func(source, address, line string) clitest.Result {
		args := strings.Fields(strings.Replace(line, "FEED", feed, 1))
		for i := range args {
			args[i] = regexp.MustCompile(`^@\d$`).ReplaceAllStringFunc(args[i], func(hour string) string {
				return fmt.Sprintf("%s %d:00 +01:00", day.Format(time.DateOnly), hour[1]-'0'+1)
			})
		}
		return home.Run(t, append(args, source, address)...)
	}
	run := func(line string) clitest.Result { return runAt("--server", server, line) }
	streamCursor, prefixCursor := " --cursor "+filepath.Join(t.TempDir(), "cursor"), " --cursor "+filepath.Join(t.TempDir(), "cursor")

	for _, c := range []struct {
		line   string
		want   []string
		status int
	}{
		{"follow FEED test/none --since @3 --until @5", numbered(3, 4), 0},
		{"follow FEED --after 3 --since @2 --until @7", numbered(4, 6), 0},
		{"follow FEED --since @6", numbered(6, 7), 3},
		{"follow FEED --since @8 --until @9", nil, 3},
		{"follow FEED --until " + day.Format(time.DateOnly), nil, 0},
		{"follow FEED --since @2 --until @4" + streamCursor, numbered(2, 3), 0},
		{"follow FEED --since @2 --until @6" + streamCursor, numbered(4, 5), 0},
		{"follow --prefix test/ --since @2 --until @4" + prefixCursor, numbered(2, 3), 0},
		{"follow --prefix test/ --since @2 --until @6" + prefixCursor, numbered(4, 5), 0},
		{"follow --prefix test/ --from-height 4 --since @2 --until @6", numbered(4, 5), 0},
		{"follow --prefix test/ --from-height 2 --since @5 --until @6", numbered(5, 5), 0},
		{"history FEED --since @3 --until @6", numbered(5, 3), 0},
		{"history FEED --since @3 --until @6 --height 4", numbered(4, 3), 0},
		{"history FEED --until @3 --from-sequence 5", numbered(2, 1), 0},
		{"history FEED --since @8", nil, 0},
	} {
		require.Equal(t, c.want, printed(t, run(c.line), c.status), c.line)
	}
	require.Equal(t, numbered(3, 4), printed(t, runAt("--node", node, "follow FEED --since @3 --until @5"), 0))

	for line, reason := range map[string]string{
		"follow FEED --since 01/02/2026":                      "such as 2026-01-02",
		"history FEED --until 2026-01-02T15:04":               "needs its zone",
		"history FEED --since @3 --until @3":                  "is not before --until",
		"follow FEED --lossy --until @3":                      "--lossy prints only",
		"follow --prefix test/ --from-height next --since @3": "two starts",
	} {
		refused := run(line)
		require.Empty(t, printed(t, refused, 2), line)
		require.Contains(t, refused.Stderr, reason)
	}
}
