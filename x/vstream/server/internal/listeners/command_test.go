package listeners_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

func TestCommandsAgainstDev(t *testing.T) {
	dev := clitest.StartDev(t, "--block-time", "200ms")
	run := func(args ...string) string { return dev.Output(t, append([]string{"listener"}, args...)...) }
	info := func(args ...string) (info listener.Info) {
		require.NoError(t, json.Unmarshal([]byte(run(args...)), &info))
		return info
	}
	dev.Commit(t, "vstream", "update-state", "bids", `{"price":5}`, `{"price":10}`, `{"price":13}`, `{"price":20}`)

	require.True(t, info("create", "l", "--prefix", dev.Address+"/", "--where", "price >= 10", "--max-deliveries", "1").Started)
	saved := filepath.Join(t.TempDir(), "filters.json")
	text := fmt.Sprintf("\ufeff{\"prefixes\": [\"%s/\"],\r\n \"where\": [{\"field\": \"price\", \"op\": \">=\", \"value\": 10}]}\r\n", dev.Address)
	require.NoError(t, os.WriteFile(saved, []byte(text), 0o600))
	run("create", "l", "--filters", saved, "--max-deliveries", "1") // the same one

	picky := run("consume", "l", "--limit", "2", "--exec", `b=$(cat); case $b in *':13}'*) exit 1;; esac; echo "$VSTREAM_LISTENER $b"`)
	require.Regexp(t, `^l \{.*"sequence":2,.*\nl \{.*"sequence":4,.*$`, picky)
	require.Contains(t, run("parked", "l"), `"sequence":3,`)
	require.Equal(t, 1, info("replay", "l").Status.Parked)
	require.Contains(t, run("consume", "l", "--limit", "1"), `"value":"{\"price\":13}"`)

	require.False(t, info("stop", "l").Started)
	require.Zero(t, info("reset", "l", "0").Status.Checkpoint)
	require.Regexp(t, `\nl +stopped +0 `, run("list", "-o", "text"))
	run("start", "l")
	consumer := dev.Start(t, "listener", "consume", "l")
	consumer.WaitFor(t, `"sequence":4`)
	ended := consumer.Stop(t)
	require.Zero(t, ended.Status)
	require.Equal(t, 3, strings.Count(ended.Stdout, "\n"))
	require.Regexp(t, `checkpoint +[1-9]`, run("show", "l", "-o", "text"))

	refused := func(status int, reason string, args ...string) {
		result := dev.Run(t, append([]string{"listener"}, args...)...)
		require.Equal(t, status, result.Status, result.Stderr)
		require.Contains(t, result.Stderr, reason)
	}
	refused(1, "differs in filters", "create", "l", "--stream", "ticker/blocks")
	refused(1, "must hold one word", "list", "--token-file", saved)
	run("reset", "l", "0")
	refused(1, "could not run the command", "consume", "l", "--exec", "./no-such-program")
	refused(2, "options.on_gap", "create", "m", "--stream", "ticker/blocks", "--on-gap", "skip")
	refused(2, "needs its zone", "create", "m", "--stream", "ticker/blocks", "--since", "2026-01-02 15:04")
	var third struct{ Time string }
	require.NoError(t, json.Unmarshal([]byte(strings.Split(ended.Stdout, "\n")[1]), &third))
	run("create", "m", "--prefix", dev.Address+"/", "--since", third.Time)
	require.Contains(t, run("show", "m", "-o", "text"), third.Time)
	require.Contains(t, run("consume", "m", "--limit", "1"), `"time":"`+third.Time)
	run("delete", "l")
	refused(1, `no listener named "l"`, "consume", "l")

	t.Run("teams", func(t *testing.T) { testTeamCommands(t, dev) })

	file, err := os.Stat(filepath.Join(dev.Home, "config", "server-token"))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, file.Mode().Perm())
}

// testTeamCommands works on the four bids, with a named token.
func testTeamCommands(t *testing.T, dev *clitest.Dev) {
	bids, secret := dev.Address+"/bids", dev.Output(t, "token", "create", "team", "--role", "manage", "--listeners", "t-", "--prefix", dev.Address+"/")
	require.Regexp(t, `^vst_\w+$`, secret)
	require.Regexp(t, `\nteam +manage +t-\* +`+dev.Address, dev.Output(t, "token", "list", "-o", "text"))
	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte(secret+"\r\n"), 0o600))
	try := func(args ...string) clitest.Result {
		return dev.Run(t, slices.Concat([]string{"listener"}, args, []string{"--token-file", tokenFile})...)
	}
	run := func(args ...string) string {
		result := try(args...)
		require.Zero(t, result.Status, result.Stderr)
		return result.Stdout
	}
	require.Empty(t, run("list"))
	require.Contains(t, try("create", "t-ticks", "--stream", "ticker/blocks").Stderr, "is for streams that start with")
	require.Contains(t, try("create", "t-l", "--stream", bids, "--from-height", "soon").Stderr, "give a height, or next")
	require.Contains(t, try("create", "t-l", "--stream", bids, "--webhook", "http://127.0.0.1:1").Stderr, "--webhook-allow")
	require.Contains(t, run("create", "t-next", "--stream", bids, "--from-height", "next"), `"from_next":true`)

	run("create", "t-l", "--stream", bids, "--after", "1", "--batch-size", "1", "--max-deliveries", "1", "--retry-delay", "10ms")
	require.Contains(t, run("skip", "t-l", bids, "2"), `"parked":1`)
	outage := run("consume", "t-l", "--limit", "1", "--exec", `[ "$VSTREAM_DELIVERY" -ge 3 ] || exit 7; cat`)
	require.Contains(t, outage, `"sequence":3,`, "an outage parks nothing")
	require.Contains(t, run("update", "t-l", "--ack-timeout", "1s", "--where", "price > 1"), `"streams":["`+bids+`"],"where"`)
	require.Contains(t, run("consume", "t-l", "--limit", "1", "--exec", "sleep 1.5; cat"), `"sequence":4,`)
	require.Contains(t, run("show", "t-l"), `"redeliveries":2,"parked":1`, "the slow command did not time out, and clean exits do not count")
	require.Regexp(t, `^ID 1  \(skip\)  .* #2 `, run("parked", "t-l", "-o", "text"))

	run("update", "t-l", "--ack-timeout", "1m", "--where", "")
	run("replay", "t-l", "1")
	piped := try("consume", "t-l", "--limit", "1")
	require.Contains(t, piped.Stdout, `"sequence":2,`)
	require.Contains(t, piped.Stderr, "the output is a pipe")
	require.Contains(t, dev.Run(t, "follow", bids, "--limit", "1", "--cursor", filepath.Join(t.TempDir(), "cursor")).Stderr, "the output is a pipe")
	require.Contains(t, try("discard", "t-l", "1").Stderr, "no parked entry with the ID 1")
	require.Equal(t, 2, try("update", "t-l", "--partitions", "2").Status)
	require.Contains(t, run("update", "t-l", "--partitions", "2", "--reset", "0"), `"partitions":2`)

	dev.Output(t, "token", "revoke", "team")
	require.Contains(t, try("list").Stderr, "the token is missing or wrong")
}
