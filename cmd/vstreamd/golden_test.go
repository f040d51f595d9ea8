package main_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/cmd/vstreamd/internal/command"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/server"
	servercli "github.com/vstream-zone/vstream/x/vstream/server/cli"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var writeGolden = flag.String("golden", "", "write the golden files of this `name` first")

const (
	goldenRoot = "testdata/golden"
	// goldenWebhookHost is never called, since its listener's stream does not exist.
	goldenWebhookHost = "hooks.invalid"
)

// recording is what the release that wrote a set of golden files printed about them.
type recording struct {
	Address string
	Height  int64 // of the chain when it was exported
	Trust   output
	// Entries are by stream name, newest first, as the node gave them.
	Entries map[string]output
	// Archives are by file name.
	Archives map[string]archiveRecording
	// ReceiptHash is that of the block under which receipt.json is proved. Format 1 has none.
	ReceiptHash string
}

type archiveRecording struct {
	Status, Verified, Listeners, Parked output
	// Token is the secret of the one named token, which Tokens lists. Format 1 has none.
	Token  string
	Tokens output
}

// output is JSON lines, without the fields that time changes.
type output []any

func parseOutput(t *testing.T, text string, volatile ...string) (lines output) {
	t.Helper()
	for line := range strings.Lines(text) {
		var fields map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &fields), line)
		status, _ := fields["status"].(map[string]any)
		for _, name := range volatile {
			delete(fields, name)
			delete(status, name)
		}
		lines = append(lines, fields)
	}
	return lines
}

// requireOutput allows for fields that were added since.
func requireOutput(t *testing.T, want, got output) {
	t.Helper()
	require.NotEmpty(t, want)
	require.Equal(t, []any(want), onlyFieldsOf([]any(want), []any(got)))
}

func onlyFieldsOf(want, got any) any {
	switch got := got.(type) {
	case map[string]any:
		want, _ := want.(map[string]any)
		kept := map[string]any{}
		for name := range want {
			kept[name] = onlyFieldsOf(want[name], got[name])
		}
		return kept
	case []any:
		want, _ := want.([]any)
		kept := slices.Clone(got)
		for i := range min(len(want), len(got)) {
			kept[i] = onlyFieldsOf(want[i], got[i])
		}
		return kept
	}
	return got
}

// archiveUser runs commands on one archive, and on a server of it.
type archiveUser struct {
	clitest.CLI
	db, server string
}

func (u *archiveUser) serve(t *testing.T, node string) *clitest.Process {
	t.Helper()
	port := clitest.FreePortBase(t)
	u.server = fmt.Sprintf("http://127.0.0.1:%d", port)
	process := u.Start(t, "serve", "--db", u.db, "--node", node, "--keep-headers", "5s", "--webhook-allow", goldenWebhookHost,
		"--http-address", strings.TrimPrefix(u.server, "http://"), "--grpc-address", fmt.Sprintf("127.0.0.1:%d", port+1))
	process.WaitFor(t, "listening on")
	return process
}

func (u *archiveUser) archive(t *testing.T, args ...string) string {
	t.Helper()
	return u.Output(t, append([]string{"archive", "--db", u.db}, args...)...)
}

func (u *archiveUser) listener(t *testing.T, args ...string) string {
	t.Helper()
	return u.Output(t, slices.Concat([]string{"listener"}, args, []string{"--server", u.server})...)
}

func (u *archiveUser) listeners(t *testing.T) output {
	t.Helper()
	return parseOutput(t, u.listener(t, "list"), "checkpoint", "lag", "subscribers")
}

// verify expects the one gap that golden archives have.
func (u *archiveUser) verify(t *testing.T, node string) output {
	t.Helper()
	result := u.Run(t, "archive", "verify", "--db", u.db, "--node", node)
	require.Equal(t, 4, result.Status, result.Stderr)
	return parseOutput(t, result.Stdout, "height")
}

// TestGoldenFiles opens what each release has stored. The chain that those files came from is
// gone, so it starts another from the exported genesis, which proves all of their history.
func TestGoldenFiles(t *testing.T) {
	t.Parallel()
	if *writeGolden != "" {
		writeGoldenFiles(t, filepath.Join(goldenRoot, *writeGolden))
	}
	sets, err := os.ReadDir(goldenRoot)
	require.NoError(t, err)
	require.NotEmpty(t, sets)
	for _, set := range sets {
		t.Run(set.Name(), func(t *testing.T) { testGoldenSet(t, filepath.Join(goldenRoot, set.Name())) })
	}
}

func testGoldenSet(t *testing.T, dir string) {
	var want recording
	require.NoError(t, json.Unmarshal([]byte(readFile(t, dir, "recording.json")), &want))
	network := localnet.New(t, localnet.Config{
		ChainID:     "restarted",
		BlockTime:   100 * time.Millisecond,
		EditGenesis: func(genesis *genutiltypes.AppGenesis) { genesis.InitialHeight = want.Height + 1 },
		EditState: func(_ app.Encoding, state app.GenesisState) error {
			state[types.ModuleName] = json.RawMessage(readFile(t, dir, "vstream-genesis.json"))
			return nil
		},
	})
	user := clitest.New(t)
	require.NoError(t, os.CopyFS(user.Home, os.DirFS(filepath.Join(dir, "home"))))
	requireOutput(t, want.Trust, parseOutput(t, user.Output(t, "trust", "show")))
	user.Output(t, "trust", "set", "--node", network.RPC, "--height", strconv.FormatInt(network.TrustHeight, 10), "--hash", fmt.Sprintf("%X", network.TrustHash))

	unread := slices.Clone(want.Entries["log"][:len(want.Entries["log"])-goldenRead])
	slices.Reverse(unread)
	if want.ReceiptHash != "" {
		requireOutput(t, unread[:1], parseOutput(t, user.Output(t, "verify", filepath.Join(dir, "receipt.json"), "--hash", want.ReceiptHash)))
	}
	cursorFiles, err := filepath.Glob(filepath.Join(dir, "cursor*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, cursorFiles)
	test := func(t *testing.T, db string, held archiveRecording) {
		u := archiveUser{CLI: user, db: db}
		requireOutput(t, held.Status, parseOutput(t, u.archive(t, "status")))
		u.archive(t, "import", filepath.Join(network.Home(), "config", "genesis.json"))
		requireOutput(t, held.Verified, u.verify(t, network.RPC))

		running := u.serve(t, network.RPC)
		for name, entries := range want.Entries {
			requireOutput(t, entries, parseOutput(t, u.Output(t, "history", want.Address+"/"+name, "--server", u.server)))
		}
		for _, path := range cursorFiles {
			cursor := writeFile(t, filepath.Join(t.TempDir(), "cursor.json"), readFile(t, path))
			requireOutput(t, unread, parseOutput(t, u.Output(t, "follow", want.Address+"/log", "--cursor", cursor, "--server", u.server)))
		}
		if want.ReceiptHash != "" { // The stored tree still gives paths.
			receipt := writeFile(t, filepath.Join(t.TempDir(), "receipt.json"), u.Output(t, "prove", want.Address+"/log", strconv.Itoa(goldenRead+1), "--server", u.server))
			requireOutput(t, unread[:1], parseOutput(t, u.Output(t, "verify", receipt)))
		}
		if held.Listeners != nil {
			requireOutput(t, held.Listeners, u.listeners(t))
			requireOutput(t, held.Parked, parseOutput(t, u.listener(t, "parked", "parking")))
			requireOutput(t, unread, parseOutput(t, u.listener(t, "consume", "halfway", "--limit", strconv.Itoa(len(unread)))))
		}
		if held.Token != "" {
			requireOutput(t, held.Tokens, parseOutput(t, u.Output(t, "token", "list", "--server", u.server)))
			token := writeFile(t, filepath.Join(t.TempDir(), "token"), held.Token)
			requireOutput(t, unread, parseOutput(t, u.listener(t, "consume", "partitioned", "--limit", strconv.Itoa(len(unread)), "--token-file", token)))
		}
		require.Zero(t, running.Stop(t).Status, running.Stderr())
	}

	t.Run("sqlite", func(t *testing.T) {
		test(t, writeFile(t, dbtest.SQLite(t), readFile(t, dir, "archive.db")), want.Archives["archive.db"])
	})
	t.Run("postgres", func(t *testing.T) {
		db := dbtest.StartPostgres(t).NewDatabase(t)
		conn, err := pgx.Connect(t.Context(), db)
		require.NoError(t, err)
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), readFile(t, dir, "archive.sql"))
		require.NoError(t, err)
		test(t, db, want.Archives["archive.sql"])
	})
	t.Run("export", func(t *testing.T) {
		db, held := dbtest.SQLite(t), want.Archives["archive.db"]
		user.Output(t, "archive", "import", filepath.Join(dir, "export.bin"), "--db", db)
		// An import does not take the export's word for the height, has no listeners, and leaves hashing to a server.
		for _, field := range []string{"height", "retention_held_by", "hashed_sequence"} {
			delete(held.Status[0].(map[string]any), field)
		}
		test(t, db, archiveRecording{Status: held.Status, Verified: held.Verified})
	})
	t.Run("flags", func(t *testing.T) {
		require.Subset(t, commandLines(t), strings.Split(strings.TrimSpace(readFile(t, dir, "flags.txt")), "\n"))
	})
}

// commandLines lists each of our commands, alone and with each of its flags.
func commandLines(t *testing.T) (lines []string) {
	t.Helper()
	root, err := command.NewRoot()
	require.NoError(t, err)
	for _, cmd := range ourCommands(root) {
		lines = append(lines, cmd.CommandPath())
		if parent := strings.Fields(cmd.CommandPath())[1]; parent != "tx" && parent != "query" { // whose flags are mostly the SDK's
			cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { lines = append(lines, cmd.CommandPath()+" --"+flag.Name) })
		}
	}
	slices.Sort(lines)
	return lines
}

// Settings are typed by people, so no program writes these golden files. No value in them is a default.
func TestGoldenSettings(t *testing.T) {
	const home = "testdata/settings"
	reader, err := cli.HomeConfig(home)
	require.NoError(t, err)
	require.Equal(t,
		[]any{[]string{"https://a.example.com", "https://b.example.com"}, []string{"https://streams.example.com"}, []string{"https://witness.example.com"}, 240 * time.Hour, 30 * time.Second},
		[]any{reader.Nodes, reader.Servers, reader.Witnesses, reader.TrustingPeriod, reader.MaxAge})

	loaded, err := servercli.HomeConfig(home)
	require.NoError(t, err)
	require.Equal(t, []string{"https://a.example.com"}, loaded.Reader.Nodes)
	require.Equal(t, []string{"https://streams.example.com"}, loaded.Reader.Servers)

	var typed map[string]any
	require.NoError(t, toml.Unmarshal([]byte(readFile(t, home, "config", "server.toml")), &typed))
	delete(typed, "node")
	delete(typed, "server")
	got, defaults := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	loaded.AddFlags(got)
	new(server.DefaultConfig(home)).AddFlags(defaults)
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		require.Equal(t, fmt.Sprint(typed[key]), got.Lookup(key).Value.String(), key)
		require.NotEqual(t, defaults.Lookup(key).DefValue, got.Lookup(key).Value.String(), key)
	}
}
