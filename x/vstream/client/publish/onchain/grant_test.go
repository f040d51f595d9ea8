package onchain_test

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// testHotKey follows the manual: a cold account grants, and a hot key publishes for it.
func testHotKey(f fixture) {
	cli, cold := clitest.CLI{Home: f.network.Home()}, f.network.Address(localnet.Key)
	cli.Output(f, "keys", "add", "hot")
	hot := cli.Output(f, "keys", "show", "hot", "--address")
	cli.Commit(f, "vstream", "grant", hot, "update-state", "fork", "--prefix", f.name, "--expiration", "1h", "--sign-mode", "amino-json")
	require.Contains(f, cli.Output(f, "query", "authz", "grants", cold, hot), "OPERATION_UPDATE_STATE")

	asHot := func(args ...string) []string { return append(args, "--from", "hot", "--owner", cold) }
	require.Contains(f, f.succeeds("1\n2\n", asHot()...), `"sequence":2`)
	cli.Commit(f, asHot("vstream", "update-state", f.name, "3")...)
	require.Contains(f, f.fails(1, "4\nlast\n", asHot("--finish")...), "the owner has not allowed this operation")
	f.requireValues("1", "2", "3", "4")
	require.Equal(f, types.EndStateOpen, f.endState())

	// The chain's refusal quotes the values, which must not be taken for its cause.
	other := f
	other.name += "-fork"
	refusal := other.fails(1, "tx too large : "+strings.Repeat("x", 5000), asHot("--fork", f.id, "--parent-sequence", "9")...)
	require.Contains(f, refusal, "not at 9")
	require.NotContains(f, refusal, "xxx")
	other.name = "elsewhere"
	require.Contains(f, other.fails(1, "1", asHot()...), "the grant covers names that start with")
	require.Contains(f, f.fails(1, "1", "--owner", "nobody"), "not an address of this chain")

	// More streams than one MsgExec may hold, and then one that the grant does not cover.
	var lines string
	for _, name := range numbered(150, 3) {
		lines += f.line("/"+name, name) + "\n"
	}
	refusal = f.fails(1, lines+`{"stream":"elsewhere","value":""}`+"\n"+f.line("/after", ""), asHot("--many")...)
	require.Contains(f, refusal, "line 151 is refused")
	require.Contains(f, refusal, "Published through line 150.")
	require.Equal(f, []string{"149"}, f.values(f.id+"/149"))
	require.Empty(f, f.values(f.id+"/after"))

	cli.Commit(f, "vstream", "revoke", hot, "update-state")
	refusal = f.fails(1, "5", asHot()...)
	require.Contains(f, refusal, "the owner has not allowed this operation")
	require.NotContains(f, refusal, "retrying")
	for line, want := range map[string]string{
		"grant hot fork --prefix a":                        "keys show",
		"grant " + hot + " update --prefix a":              "not an operation",
		"grant " + hot + " fork":                           `"prefix" not set`,
		"grant " + hot + " fork --prefix a*":               "contains '*'",
		"grant " + hot + " fork --prefix " + cold + "/a":   "leave out the address",
		"grant " + hot + " fork --prefix a --expiration 3": "such as 720h",
	} {
		result := cli.Run(f, strings.Fields("tx vstream "+line+" --from dev --yes")...)
		require.Equal(f, 2, result.Status, line)
		require.Contains(f, result.Stderr, want, line)
	}
}
