package main_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/needs"
)

const (
	exampleChain = "docs/examples/acmed"
	prices       = "oracle/price/atom"
)

func TestIntegrationGuideIsTheExample(t *testing.T) {
	root := needs.ModuleRoot(t)
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	files, err := filepath.Glob(filepath.Join(root, exampleChain, "*.go"))
	require.NoError(t, err)
	var source string
	for _, file := range files {
		source += readFile(t, file)
	}
	blocks := regexp.MustCompile("(?s)```go\\s(.*?)```").FindAllStringSubmatch(readFile(t, root, "docs/integration.md"), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		require.True(t, strings.Contains(words(source), words(block[1])), "%s lacks:\n%s", exampleChain, block[1])
	}
}

// testIntegration builds the guide's chain as a module of its own, and reads it with a stock vstreamd.
func testIntegration(t *testing.T, r release, vstreamd string) {
	root, dir := needs.ModuleRoot(t), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, exampleChain))))
	acmed := filepath.Join(dir, "acmed")
	r.build(t, dir, acmed, ".")

	for _, build := range []string{"depinject", "by-hand"} {
		t.Run(build, func(t *testing.T) {
			c := newAcme(t, acmed, vstreamd, build)
			c.start(build)
			c.node.WaitFor(t, "height=3 ")
			c.trust(c.stock)
			c.requirePrices(c.stock, 1)
			c.testPublishing()
			c.testMountedCommands()
			require.True(t, c.hasUpdateParams())
			c.testServer(1)
			require.Zero(t, c.node.Stop(t).Status, c.node.Stderr())
		})
	}
	t.Run("upgrade", func(t *testing.T) { newAcme(t, acmed, vstreamd, "v1").testUpgrade() })
}

// acme is a node of the example chain, and a user of vstreamd who knows only its address.
type acme struct {
	*testing.T
	own, stock clitest.CLI
	node       *clitest.Process
	alice      string
	port       int
	rpc        string
}

func newAcme(t *testing.T, acmed, vstreamd, build string) *acme {
	t.Helper()
	c := &acme{T: t, port: clitest.FreePortBase(t), stock: clitest.CLI{Binary: vstreamd, Home: t.TempDir()}}
	c.rpc = fmt.Sprintf("tcp://127.0.0.1:%d", c.port)
	c.own = clitest.CLI{Binary: acmed, Home: t.TempDir(), Env: []string{
		"HOME=" + t.TempDir(), "ACMED_BUILD=" + build, "ACMED_CONSENSUS_TIMEOUT_COMMIT=150ms",
	}}
	c.own.Output(t, "init", "node", "--chain-id", "acme-1")
	c.write("client.toml", fmt.Sprintf("chain-id = 'acme-1'\nkeyring-backend = 'test'\nnode = '%s'\n", c.rpc))
	var key struct{ Address string }
	require.NoError(t, json.Unmarshal([]byte(c.own.Output(t, "keys", "add", "alice", "--output", "json")), &key))
	c.alice, c.own.Env = key.Address, append(c.own.Env, "ACMED_ADMIN="+key.Address)
	require.True(t, strings.HasPrefix(c.alice, "acme1"), c.alice)
	c.own.Output(t, "genesis", "add-genesis-account", c.alice, "2000000000uacme")
	c.own.Output(t, "genesis", "gentx", "alice", "1000000000uacme", "--chain-id", "acme-1", "--ip", "127.0.0.1")
	c.own.Output(t, "genesis", "collect-gentxs")
	return c
}

func (c *acme) write(name, text string) string {
	path := filepath.Join(c.own.Home, "config", name)
	require.NoError(c, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (c *acme) start(build string) {
	c.Helper()
	c.own.Env = append(c.own.Env, "ACMED_BUILD="+build)
	c.node = c.own.Start(c, "start", "--log_no_color", "--grpc.enable=false", "--rpc.laddr", c.rpc,
		"--p2p.laddr", fmt.Sprintf("tcp://127.0.0.1:%d", c.port+5), "--p2p.pex=false", "--rpc.pprof_laddr=")
	c.node.WaitFor(c, "Starting RPC HTTP server")
}

func (c *acme) trust(user clitest.CLI) {
	c.Helper()
	user.Output(c, "trust", "set", "--from-node", "--height", "2", "--node", c.rpc, "--yes")
}

func (c *acme) requireFirstPrices(output string, firstHeight int) {
	c.Helper()
	lines := strings.Split(strings.TrimSpace(output), "\n")
	require.Len(c, lines, 3)
	for i, line := range lines {
		require.Contains(c, line, fmt.Sprintf(`"sequence":%d,"height":%d,`, i+1, firstHeight+i))
		require.Contains(c, line, strconv.Quote(fmt.Sprintf(`{"cents":%d}`, 900+firstHeight+i)))
	}
}

func (c *acme) requirePrices(user clitest.CLI, firstHeight int) {
	c.Helper()
	c.requireFirstPrices(user.Output(c, "follow", prices, "--limit", "3", "--node", c.rpc), firstHeight)
}

// testPublishing has the stock binary sign with the chain's key, and pay in its token.
func (c *acme) testPublishing() {
	publisher := c.stock
	publish := []string{"publish", "notes", "--from", "alice", "--keyring-backend", "test", "--keyring-dir", c.own.Home, "--node", c.rpc}
	publisher.Stdin = strings.NewReader("unpaid\n")
	require.Contains(c, publisher.Run(c, publish...).Stderr, "uacme")
	publisher.Stdin = strings.NewReader("one\n")
	require.Contains(c, publisher.Output(c, append(publish, "--gas-prices", "0.001uacme")...), `"stream":"`+c.alice+`/notes"`)
	require.Contains(c, c.stock.Output(c, "latest", c.alice+"/notes", "--node", c.rpc), `"value":"one"`)
}

func (c *acme) testMountedCommands() {
	publisher := c.own
	publisher.Stdin = strings.NewReader("two\n")
	publisher.Output(c, "publish", "notes", "--from", "alice", "--gas-prices", "0.001uacme")
	c.own.Commit(c, "vstream", "fail", "notes", "as typed", "--from", "alice", "--fees", "200uacme")

	require.Contains(c, c.own.Run(c, "latest", prices).Stderr, `"acmed trust set`)
	c.trust(c.own)
	followed := c.own.Run(c, "follow", c.alice+"/notes")
	require.Regexp(c, `"one".*\n.*"two".*\n.*"as typed"`, followed.Stdout)
	require.Equal(c, 3, followed.Status, followed.Stderr)
	require.Equal(c, 6, c.own.Run(c, "latest", "oracle/none").Status)
	require.Contains(c, c.own.Output(c, "query", "vstream", "streams"), prices)
}

func (c *acme) hasUpdateParams() bool {
	return strings.Contains(c.own.Output(c, "tx", "vstream", "--help"), "update-params")
}

// serve puts the stock stream server before the node.
func (c *acme) serve() (server *clitest.Process, url string) {
	address := fmt.Sprintf("127.0.0.1:%d", c.port+3)
	server = c.stock.Start(c, "serve", "--node", c.rpc, "--http-address", address, "--grpc-address", fmt.Sprintf("127.0.0.1:%d", c.port+4))
	server.WaitFor(c, "listening on")
	require.Eventually(c, func() bool {
		res, err := http.Get("http://" + address + "/readyz")
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	}, clitest.Patience, 50*time.Millisecond)
	return server, "http://" + address
}

// testServer reads with proofs through a stream server alone.
func (c *acme) testServer(firstHeight int) {
	server, url := c.serve()
	reader := clitest.CLI{Binary: c.stock.Binary, Home: c.TempDir()}
	c.trust(reader)
	c.requireFirstPrices(reader.Output(c, "follow", prices, "--limit", "3", "--server", url), firstHeight)
	require.Contains(c, reader.Output(c, "history", c.alice+"/notes", "--server", url), `"value":"one"`)
	require.Zero(c, server.Stop(c).Status, server.Stderr())
}

func (c *acme) testUpgrade() {
	const height = 8
	c.scheduleUpgrade(height)
	c.start("v1")
	c.node.WaitFor(c, `NEEDED at height: 8`)
	c.trust(c.stock)
	waiting := c.stock.Start(c, "follow", prices, "--limit", "3", "--node", c.rpc)
	early := c.stock.Run(c, "latest", prices, "--node", c.rpc, "--timeout", "1s")
	require.Equal(c, 1, early.Status, "without the store nothing is proved, not even absence: %s", early.Stderr)
	require.Contains(c, early.Stderr, "no state of the vstream module")
	c.node.Stop(c)

	c.start("depinject")
	followed := waiting.Wait(c)
	require.Zero(c, followed.Status, followed.Stderr)
	c.requireFirstPrices(followed.Stdout, height)

	// Sequence 1 lies above these heights, and the other stream is absent at the head.
	for _, before := range []string{"1", "3", "7"} {
		for _, id := range []string{prices, "oracle/none"} {
			result := c.stock.Run(c, "history", id, "--height", before, "--node", c.rpc)
			require.Equal(c, 6, result.Status, result.Stderr)
			require.Empty(c, result.Stdout)
		}
	}
	require.Contains(c, c.stock.Output(c, "history", prices, "--height", "8", "--node", c.rpc), `"sequence":1,`)
	for _, query := range []string{"params", "cell " + prices, "cells " + prices, "heads " + prices, "streams"} {
		result := c.stock.Run(c, strings.Fields("query vstream "+query+" --height 7 --node "+c.rpc)...)
		require.NotContains(c, []int{0, 6}, result.Status)
		require.Contains(c, result.Stderr, "no state at height 7: it was added later")
	}
	params := c.stock.Output(c, "query", "vstream", "params", "--node", c.rpc)
	require.Contains(c, params, c.alice, "only the admin may publish")
	require.NotContains(c, params, "accounts_may_publish: true")
	require.Contains(c, c.stock.Output(c, "query", "vstream", "log", "head", "--node", c.rpc), "peaks")
	c.testPublishing()
	c.testServer(height)
	require.NotContains(c, c.node.Stdout()+c.node.Stderr(), "panic")

	require.Zero(c, c.node.Stop(c).Status, c.node.Stderr())
	c.start("by-hand")
	c.requirePrices(c.stock, height)
}

// scheduleUpgrade puts the admin's transaction into the genesis file, so that it cannot come too late.
func (c *acme) scheduleUpgrade(height int) {
	unsigned := c.write("upgrade.json", fmt.Sprintf(`{"auth_info": {"fee": {"gas_limit": 200000}}, "body": {"messages": [
		{"@type": "/cosmos.upgrade.v1beta1.MsgSoftwareUpgrade", "authority": %q, "plan": {"name": "add-streams", "height": %d}}]}}`, c.alice, height))
	signed := c.own.Output(c, "tx", "sign", unsigned, "--from", "alice", "--offline", "--account-number", "0", "--sequence", "1")

	var genesis map[string]any
	require.NoError(c, json.Unmarshal([]byte(readFile(c.T, c.own.Home, "config", "genesis.json")), &genesis))
	genutil := genesis["app_state"].(map[string]any)["genutil"].(map[string]any)
	genutil["gen_txs"] = append(genutil["gen_txs"].([]any), json.RawMessage(signed))
	edited, err := json.Marshal(genesis)
	require.NoError(c, err)
	c.write("genesis.json", string(edited))
}
