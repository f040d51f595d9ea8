package main_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// goldenRead is how many entries of the stream "log" the golden cursor and the listener
// "halfway" have read. It ends inside a cell.
const goldenRead = 2

// writeGoldenFiles runs a chain, a reader and a server on each database, and keeps what they store.
func writeGoldenFiles(t *testing.T, dir string) {
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "home", "config"), 0o755))
	dev := startChainWithGap(t)
	r := recording{Address: dev.Address, Entries: map[string]output{}, Archives: map[string]archiveRecording{}}
	for _, line := range []string{
		"update-state log one two three", "fork fork " + dev.Address + "/log other", "update-state log --hex 00ff",
		`update-state price {"cents":950} {"cents":1050}`, "finish log done", "fail fork boom",
	} {
		dev.Commit(t, strings.Fields("vstream "+line)...)
	}
	for _, name := range []string{"log", "fork", "price"} {
		r.Entries[name] = parseOutput(t, dev.Output(t, "history", dev.Address+"/"+name))
	}
	dev.Output(t, "follow", dev.Address+"/log", "--limit", strconv.Itoa(goldenRead), "--cursor", filepath.Join(dir, "cursor.json"))
	writeAppendedCursor(t, dir, dev.Address+"/log")

	r.ReceiptHash = writeReceipt(t, dir, dev)

	sqlite := archiveUser{CLI: dev.CLI, db: dbtest.SQLite(t)}
	r.Archives["archive.db"] = fillArchive(t, &sqlite, dev)
	sqlite.archive(t, "export", filepath.Join(dir, "export.bin"))
	require.NoFileExists(t, sqlite.db+"-wal")
	writeFile(t, filepath.Join(dir, "archive.db"), readFile(t, sqlite.db))

	postgres := archiveUser{CLI: dev.CLI, db: dbtest.StartPostgres(t).NewDatabase(t)}
	r.Archives["archive.sql"] = fillArchive(t, &postgres, dev)
	dump := release{}.run(t, dir, needs.Program(t, "pg_dump", "/usr/lib/postgresql/*/bin/pg_dump"), "--inserts", "--no-owner", postgres.db)
	// What is left is plain SQL, for any version of PostgreSQL.
	writeFile(t, filepath.Join(dir, "archive.sql"), regexp.MustCompile(`(?m)^(--.*|SET .*|\\.*|)\n`).ReplaceAllString(dump+"\n", ""))

	require.Zero(t, dev.Process.Stop(t).Status)
	r.Trust = parseOutput(t, dev.Output(t, "trust", "show"))
	writeFile(t, filepath.Join(dir, "home", "config", "trust.toml"), readFile(t, dev.Home, "config", "trust.toml"))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "home", "trust-state"), os.DirFS(filepath.Join(dev.Home, "trust-state"))))

	var exported struct {
		InitialHeight int64                             `json:"initial_height"`
		AppState      struct{ Vstream json.RawMessage } `json:"app_state"`
	}
	require.NoError(t, json.Unmarshal([]byte(dev.Output(t, "export")), &exported))
	r.Height = exported.InitialHeight - 1
	for name, value := range map[string]any{"vstream-genesis.json": exported.AppState.Vstream, "recording.json": r} {
		text, err := json.MarshalIndent(value, "", "  ")
		require.NoError(t, err)
		writeFile(t, filepath.Join(dir, name), string(text)+"\n")
	}
	writeFile(t, filepath.Join(dir, "flags.txt"), strings.Join(commandLines(t), "\n")+"\n")
}

// writeAppendedCursor puts the golden cursor in a line that is added to a file of many.
func writeAppendedCursor(t *testing.T, dir, stream string) {
	single, err := client.OpenCursorFile(filepath.Join(dir, "cursor.json"))
	require.NoError(t, err)
	cursor, err := single.Load(t.Context(), stream)
	require.NoError(t, err)
	others := slices.Repeat([]client.Cursor{cursor}, 40)
	for i := range others {
		others[i].Stream += strconv.Itoa(i)
	}
	path := filepath.Join(dir, "cursor-appended.json")
	many, err := client.OpenCursorFile(path)
	require.NoError(t, err)
	require.NoError(t, many.Save(t.Context(), others...))
	before := readFile(t, path)
	require.NoError(t, many.Save(t.Context(), cursor))
	require.True(t, strings.HasPrefix(readFile(t, path), before), "the file was written whole")
}

// writeReceipt proves the entry after the golden cursor, and returns the hash of its block.
func writeReceipt(t *testing.T, dir string, dev *clitest.Dev) string {
	u := archiveUser{CLI: dev.CLI, db: dbtest.SQLite(t)}
	running := u.serve(t, dev.RPC)
	proved := u.Run(t, "prove", dev.Address+"/log", strconv.Itoa(goldenRead+1), "--server", u.server)
	require.Zero(t, proved.Status, proved.Stderr)
	require.Zero(t, running.Stop(t).Status, running.Stderr())
	writeFile(t, filepath.Join(dir, "receipt.json"), proved.Stdout)
	hash := regexp.MustCompile(`[0-9A-F]{64}`).FindString(proved.Stderr)
	require.NotEmpty(t, hash)
	return hash
}

// startChainWithGap returns a chain that has pruned the first entry of the stream "early", and prunes no more.
func startChainWithGap(t *testing.T) *clitest.Dev {
	dev := clitest.StartDev(t, "--no-ticker", "--no-server", "--keep-versions", "5")
	dev.Commit(t, "vstream", "update-state", "early", "lost")
	height := dev.Commit(t, "vstream", "update-state", "early", "kept")
	require.Eventually(t, func() bool {
		return dev.Run(t, "query", "vstream", "params", "--height", fmt.Sprint(height)).Status != 0
	}, clitest.Patience, 100*time.Millisecond)
	require.Zero(t, dev.Process.Stop(t).Status)
	dev.Resume(t, "--no-server", "--block-time", "500ms")
	return dev
}

// fillArchive leaves a listener in each state: inside a cell, stopped, with parked entries, held by a gap,
// partitioned, and with a webhook.
func fillArchive(t *testing.T, u *archiveUser, dev *clitest.Dev) archiveRecording {
	running := u.serve(t, dev.RPC)
	stream := func(name string) string { return "--stream=" + dev.Address + "/" + name }
	await := func(name, status string) {
		require.Eventually(t, func() bool { return strings.Contains(u.listener(t, "show", name), status) }, clitest.Patience, 100*time.Millisecond)
	}
	u.listener(t, "create", "halfway", stream("log"), "--batch-size", strconv.Itoa(goldenRead))
	u.listener(t, "consume", "halfway", "--limit", strconv.Itoa(goldenRead))

	u.listener(t, "create", "stopped", "--prefix", dev.Address+"/p", "--kind", "update", "--where", "cents >= 1000", "--on-gap", "report", "--ack-timeout", "5s")
	u.listener(t, "stop", "stopped")

	u.listener(t, "create", "parking", stream("price"), "--max-deliveries", "1")
	failing := u.Start(t, "listener", "consume", "parking", "--exec", "false", "--server", u.server)
	await("parking", `"parked":2`)
	failing.Stop(t)

	u.listener(t, "create", "held", stream("early"), "--from-height", "1")
	waiting := u.Start(t, "listener", "consume", "held", "--server", u.server)
	await("held", `"held_streams":1`)
	waiting.Stop(t)

	u.listener(t, "create", "partitioned", stream("log"), "--batch-size", strconv.Itoa(goldenRead), "--window", "2", "--partitions", "3")
	u.listener(t, "consume", "partitioned", "--limit", strconv.Itoa(goldenRead))
	u.listener(t, "create", "webhook", stream("unused"), "--webhook", "https://"+goldenWebhookHost+"/entries")

	held := archiveRecording{Listeners: u.listeners(t), Parked: parseOutput(t, u.listener(t, "parked", "parking"))}
	held.Token = u.Output(t, "token", "create", "team", "--role", "consume", "--listeners", "part", "--prefix", dev.Address+"/", "--server", u.server)
	held.Tokens = parseOutput(t, u.Output(t, "token", "list", "--server", u.server))
	require.Zero(t, running.Stop(t).Status, running.Stderr())
	held.Status, held.Verified = parseOutput(t, u.archive(t, "status")), u.verify(t, dev.RPC)
	return held
}
