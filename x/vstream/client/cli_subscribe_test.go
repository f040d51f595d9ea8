package client_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
)

func TestFollowPrefixCommand(t *testing.T) {
	t.Parallel()
	chain := dexChain(t)
	server := serverOf(t, chain)
	home, _ := trustingHome(t, chain)
	through := func(server, line string) clitest.Result {
		return home.Run(t, append(strings.Fields("follow "+line), "--server", server)...)
	}
	run := func(line string) clitest.Result { return through(server, line) }

	cursor := " --cursor " + filepath.Join(t.TempDir(), "cursor")
	require.Equal(t, numbered(1, 4), printed(t, run("--prefix dex/ --limit 4"+cursor), 0))
	require.Equal(t, numbered(5, 9), printed(t, run("--prefix dex/ --limit 5 --from-height 1"+cursor), 0))
	require.Empty(t, printed(t, run("--prefix other/"+cursor), 1))
	require.Equal(t, numbered(8, 9), printed(t, run("--prefix dex/a --prefix dex/c --from-height 5 --limit 2"), 0))
	require.ElementsMatch(t, append(numbered(1, 3), numbered(6, 9)...), printed(t, run("dex/a --prefix dex/ --from-height 5 --limit 7"), 0))

	live := home.Start(t, strings.Fields("follow other/x --prefix dex/ --where p>=10 --kind update --limit 2 --server "+server)...)
	chain.Block(publishing(t, chain, `dex/a={"p":9}`, `dex/a={"p":"10"}`, `other/x={"p":1}`, `other/x={"p":11}`))
	chain.Advance(1)
	require.ElementsMatch(t, []string{`{"p":"10"}`, `{"p":11}`}, printed(t, live.Wait(t), 0))

	faulty := faultproxy.Start(t, withoutBlocks(t, server))
	faulty.Set(fault{Name: faultproxy.OmitLeaf, Stream: "dex/b"})
	require.Equal(t, numbered(1, 1), printed(t, through(faulty.URL(), "--prefix dex/"), 5))
	faulty.Clear()
	faulty.Set(fault{Name: faultproxy.ClaimGap, To: 2})
	require.Empty(t, printed(t, through(faulty.URL(), "--prefix dex/"), 4))
	require.Equal(t, numbered(2, 2), printed(t, through(faulty.URL(), "--prefix dex/ --skip-gaps --limit 1"), 0))

	mistyped := home.Run(t, "follow", "--prefix", "dex/", "--where", "p > 5 and p < 20", "--server", server)
	require.Empty(t, printed(t, mistyped, 2))
	require.Contains(t, mistyped.Stderr, "--where 'price > 5' --where 'price < 20'")
	const capitals = "COSMOS1H090XTAP5FUZUZZZ53V99PRE7RFST67Z57WSWA/"
	for _, line := range []string{
		"--prefix " + capitals, "--lossy --prefix " + capitals, capitals + "x", "dex/a --where p>=.5", "--prefix dex/ --where p[0]>5",
		"", "--prefix dex/*", "--prefix dex/ --where p", "--prefix dex/ --where p>2 --where p<1", "--prefix dex/ --kind done",
		"--prefix dex/ --lossy --from-height 1", "--prefix dex/ --after 1", "--prefix dex/ --from-height 0", "dex/a --from-height 1",
	} {
		require.Empty(t, printed(t, run(line), 2), line)
	}
}
