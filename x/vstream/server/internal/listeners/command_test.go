package listeners_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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

	file, err := os.Stat(filepath.Join(dev.Home, "config", "server-token"))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, file.Mode().Perm())
}
