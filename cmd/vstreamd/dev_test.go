package main_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
)

type cell struct {
	Sequence uint64   `json:"sequence,string"`
	EndState string   `json:"end_state"`
	Digest   []byte   `json:"digest"`
	Values   [][]byte `json:"values"`
	Prior    struct {
		Stream   string `json:"stream"`
		Sequence uint64 `json:"sequence,string"`
		Digest   []byte `json:"digest"`
	} `json:"prior"`
}

func (c cell) text() string { return string(bytes.Join(c.Values, []byte("|"))) }

func queryCell(t *testing.T, cli clitest.CLI, id string, height int64) cell {
	t.Helper()
	var answer struct{ Cell cell }
	output := cli.Output(t, "query", "vstream", "cell", id, "--height", strconv.FormatInt(height, 10), "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(output), &answer))
	return answer.Cell
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func requireFailure(t *testing.T, result clitest.Result, status int, want string) {
	t.Helper()
	require.Equal(t, status, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, want)
	require.NotContains(t, result.Stderr, "goroutine ")
}

func TestDev(t *testing.T) {
	t.Parallel()
	dev := clitest.StartDev(t, "--chain-id", "mine-1", "--no-ticker")
	id := func(name string) string { return dev.Address + "/" + name }
	publish := func(t *testing.T, name string, args ...string) cell {
		t.Helper()
		return queryCell(t, dev.CLI, id(name), dev.Commit(t, append([]string{"vstream", args[0], name}, args[1:]...)...))
	}

	trustRoot := func(t *testing.T) string {
		root, err := os.ReadFile(filepath.Join(dev.Home, "config", "trust.toml"))
		require.NoError(t, err)
		return string(root)
	}
	firstRoot := trustRoot(t)

	t.Run("verified reading works at once", func(t *testing.T) {
		require.Contains(t, firstRoot, "height = 1\n")
		requireFailure(t, dev.Run(t, "latest", id("nothing")), 6, "no such stream")
	})

	t.Run("values are read as the flags say", func(t *testing.T) {
		const saved = "\xef\xbb\xbfline\r\n\x00"
		file := writeFile(t, filepath.Join(t.TempDir(), "value"), saved)
		require.Equal(t, "cafe||a,b|"+file+"|-1", publish(t, "formats", "update-state", "--", "cafe", "", "a,b", file, "-1").text())
		require.Equal(t, "\xca\xfe|\x00", publish(t, "formats", "update-state", "--hex", "cafe", "0x00").text())
		require.Equal(t, "hi|hi", publish(t, "formats", "update-state", "--base64", "aGk=", "aGk").text())

		piped, largest := dev.CLI, strings.Repeat("x", 64<<10)
		piped.Stdin = strings.NewReader(largest)
		height := piped.Commit(t, "vstream", "update-state", "formats", "--file", file, "-", "--gas", "auto")
		require.Equal(t, saved+"|"+largest, queryCell(t, dev.CLI, id("formats"), height).text())
	})

	t.Run("bad values are refused before sending", func(t *testing.T) {
		send := func(args ...string) clitest.Result {
			return dev.Run(t, append([]string{"tx", "vstream", "update-state", "--from", "dev", "--yes"}, args...)...)
		}
		large := writeFile(t, filepath.Join(t.TempDir(), "large"), strings.Repeat("x", 64<<10+1))
		requireFailure(t, send("a b", "value"), 2, "NAME")
		requireFailure(t, send("a", "--hex", "00", "zz"), 2, "value 2")
		requireFailure(t, send("a", "--file", large), 1, "the limit is 65536 bytes")
		requireFailure(t, send("a", "--file", large+".missing"), 1, "no such file")
		requireFailure(t, send("a", "value", "--first-sequence", "7", "--gas", "auto"), 1, "wrong expected sequence")
		requireFailure(t, dev.Run(t, "tx", "vstream", "finish", "a", "value"), 2, "--from")
	})

	t.Run("the SDK's errors say what to do next", func(t *testing.T) {
		dev.Output(t, "keys", "add", "unfunded")
		requireFailure(t, dev.Run(t, "tx", "vstream", "finish", "a", "value", "--from", "unfunded", "--yes"), 1, "send it some tokens first")
		requireFailure(t, dev.Run(t, "tx", "vstream", "finish", "a", "value", "--from", "dev"), 1, "give --yes")
		requireFailure(t, dev.Run(t, "query", "vstream", "params", "--height", "1000000"), 1, "Error: cannot query with height in the future")
		unused := "tcp://127.0.0.1:" + strconv.Itoa(dev.PortBase+40)
		requireFailure(t, dev.Run(t, "query", "vstream", "params", "--node", unused), 1, "start a node")
	})

	t.Run("fork, finish and fail", func(t *testing.T) {
		first := dev.Commit(t, "vstream", "update-state", "trunk", "1", "2", "--first-sequence", "1", "--sign-mode", "amino-json")
		fork := publish(t, "branch", "fork", id("trunk"), "x", "--parent-sequence", "1", "--gas", "auto")
		require.Equal(t, id("trunk"), fork.Prior.Stream)
		require.EqualValues(t, 2, fork.Sequence)
		require.Equal(t, "END_STATE_FINISHED", publish(t, "trunk", "finish", "done").EndState)
		require.Equal(t, "END_STATE_FAILED", publish(t, "branch", "fail", "boom").EndState)

		then := "--height=" + strconv.FormatInt(first, 10)
		require.Equal(t, "1|2", queryCell(t, dev.CLI, id("trunk"), first).text())
		require.Contains(t, dev.Output(t, "query", "vstream", "cells", id("trunk"), id("branch"), then), "END_STATE_OPEN")
		require.Contains(t, dev.Output(t, "query", "vstream", "streams", "--prefix", id("b")), id("branch"))
		require.NotContains(t, dev.Output(t, "query", "vstream", "streams", "--prefix", id("b"), then), id("branch"))
		require.Contains(t, dev.Output(t, "query", "vstream", "params", then), "max_value_bytes: 65536")
		requireFailure(t, dev.Run(t, "query", "vstream", "cell", "ticker/blocks"), 6, "Error: no such stream")
		requireFailure(t, dev.Run(t, "query", "vstream", "cell", "ticker"), 2, "namespace/name")
	})

	t.Run("update-params is a proposal", func(t *testing.T) {
		dev.Commit(t, "vstream", "update-params", `{"max_value_bytes":1024,"max_cell_bytes":65536,"max_cell_values":100}`,
			"--title", "Smaller", "--summary", "Smaller values.", "--deposit", "10000000stake")
		proposal := dev.Output(t, "query", "gov", "proposal", "1")
		require.Contains(t, proposal, "vstream.v1.MsgUpdateParams")
		require.Contains(t, proposal, "max_value_bytes: 1024")
	})

	t.Run("a second one says what is in its way", func(t *testing.T) {
		elsewhere := strconv.Itoa(clitest.FreePortBase(t))
		requireFailure(t, dev.Run(t, "dev", "--port-base", elsewhere), 1, "is in use")
		requireFailure(t, dev.Run(t, "export"), 1, "is in use")
		requireFailure(t, clitest.New(t).Run(t, "dev", "--port-base", strconv.Itoa(dev.PortBase)), 1, "another --port-base")
		requireFailure(t, dev.Run(t, "dev", "--port-base", elsewhere, "--chain-id", "other"), 2, "--chain-id=mine-1")
	})

	t.Run("it resumes after a stop and after a kill", func(t *testing.T) {
		for sequence, signal := range []os.Signal{os.Interrupt, os.Kill} {
			require.EqualValues(t, sequence+1, publish(t, "resumed", "update-state", "value").Sequence)
			dev.Process.Signal(t, signal)
			if result := dev.Process.Wait(t); signal == os.Interrupt {
				require.Zero(t, result.Status, result.Stderr)
			}
			dev.Resume(t)
		}
		require.EqualValues(t, 3, publish(t, "resumed", "update-state", "value").Sequence)
		require.Contains(t, dev.Process.Stdout(), "mine-1")
		require.Equal(t, firstRoot, trustRoot(t))
		require.Len(t, strings.Split(dev.Output(t, "history", id("resumed")), "\n"), 3)
	})

	t.Run("it starts again after a reset, with the same first block", func(t *testing.T) {
		require.Zero(t, dev.Process.Stop(t).Status)
		dev.Output(t, "comet", "unsafe-reset-all")
		dev.Resume(t)
		require.NotEqual(t, firstRoot, trustRoot(t))
		require.Contains(t, dev.Process.Stderr(), "Its old archive and listeners are now in")
		requireFailure(t, dev.Run(t, "latest", id("resumed")), 6, "no such stream")
	})

	t.Run("it goes on from its own export", func(t *testing.T) {
		for _, export := range [][]string{{"export"}, {"export", "--for-zero-height"}} {
			before := publish(t, "exported", "update-state", "before")
			require.Zero(t, dev.Process.Stop(t).Status)
			// The first block takes the genesis time, so the first trust root has expired.
			genesis := regexp.MustCompile(`"genesis_time":"\d+`).ReplaceAllString(dev.Output(t, export...), `"genesis_time":"2020`)
			writeFile(t, filepath.Join(dev.Home, "config", "genesis.json"), genesis)
			require.NoError(t, os.RemoveAll(filepath.Join(dev.Home, "data")))
			dev.Resume(t)
			require.NotContains(t, dev.Process.Stderr(), "was reset")
			after := publish(t, "exported", "update-state", "after")
			require.Equal(t, before.Sequence+1, after.Sequence)
			require.Equal(t, before.Digest, after.Prior.Digest)
			require.Contains(t, dev.Output(t, "latest", id("exported")), `"value":"after"`)
		}
	})
}
