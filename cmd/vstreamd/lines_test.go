package main_test

import (
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cosmos/gogoproto/proto"
	"github.com/stretchr/testify/require"

	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

var (
	lines       = flag.String("lines", "", `the lines of the SDK that TestLines runs on, such as "0.53 0.54"`)
	linesFolder = flag.String("lines.folder", "", "where TestLines builds its chains")
)

// TestLines builds the guide's chain on each line of the SDK, and reads it with a stock vstreamd.
func TestLines(t *testing.T) {
	if *lines == "" {
		t.Skip(`"make test-lines" runs this`)
	}
	for line := range strings.FieldsSeq(*lines) {
		t.Run(line, func(t *testing.T) {
			folder := filepath.Join(*linesFolder, line)
			build := exec.CommandContext(t.Context(), filepath.Join(needs.ModuleRoot(t), "scripts/lines.sh"), line, folder)
			build.Stdout, build.Stderr = os.Stdout, os.Stderr
			require.NoError(t, build.Run())
			acmed, vstreamd := filepath.Join(folder, "acmed"), clitest.Binary(t)
			on := func(name, wiring string, tests ...func(*acme)) {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					c := newAcme(t, acmed, vstreamd, wiring)
					require.Empty(t, c.own.Run(t, "latest", "--help").Stderr, "a second store package warns at every command")
					c.start(wiring)
					c.node.WaitFor(t, "height=3 ")
					c.trust(c.stock)
					for _, test := range tests {
						test(c)
					}
				})
			}

			on("depinject", "depinject", (*acme).testWholePath, func(c *acme) { require.Equal(c, line != "0.50", c.hasUpdateParams()) })
			on("by hand", "by-hand", (*acme).testPublishing)
			t.Run("upgrade", func(t *testing.T) {
				t.Parallel()
				newAcme(t, acmed, vstreamd, "v1").testUpgrade()
			})
			if line >= "0.54" {
				on("Block-STM", "block-stm", (*acme).testPublishing, (*acme).testParallelPublishers)
				on("Block-STM without the transient store", "block-stm-without-transient", (*acme).testVanishedValues)
				on("Block-STM without it, and vstream first", "block-stm-without-transient-reversed", (*acme).testVanishedValues)
			}
			if line == "0.54" {
				on("wasmd", "wasmd", (*acme).testWholePath, (*acme).testContracts, (*acme).testGrantedFees, (*acme).testFollowingAnotherChain)
			}
		})
	}
}

// testWholePath publishes from a keeper and an account, and reads both in every way.
func (c *acme) testWholePath() {
	c.requirePrices(c.stock, 1)
	c.testPublishing()
	c.testMountedCommands()
	c.testServer(1)
	c.testTypeScript()
}

// readInTypeScript prints the first value of each stream, as verified through each kind of source.
const readInTypeScript = `
import { connect, text } from "@vstream/client";

const [node, server, hash, ...ids] = process.argv.slice(1);
for (const sources of [{ nodes: [node] }, { servers: [server] }]) {
  const client = await connect({ ...sources, trust: { chainId: "acme-1", height: 2, hash }, connectTimeout: 60_000 });
  for (const id of ids) {
    for await (const entry of client.since(id, { signal: AbortSignal.timeout(180_000), onState: console.error })) {
      console.log(text(entry));
      break;
    }
  }
  client.close();
}`

func (c *acme) testTypeScript() {
	server, address := c.serve()
	defer server.Stop(c)
	var root struct{ Hash string }
	require.NoError(c, json.Unmarshal([]byte(c.stock.Output(c, "trust", "show", "--output", "json")), &root))
	output := release{}.run(c.T, filepath.Join(needs.ModuleRoot(c), "x/vstream/client/js"), "node", "--input-type=module", "--eval", readInTypeScript,
		strings.Replace(c.rpc, "tcp:", "http:", 1), address, root.Hash, prices, c.alice+"/notes")
	require.Equal(c, []string{`{"cents":901}`, "one", `{"cents":901}`, "one"}, strings.Fields(output))
}

// commit has alice send a transaction of up to ten million gas.
func (c *acme) commit(args ...string) {
	c.Helper()
	c.own.Commit(c, append(args, "--from", "alice", "--gas", "10000000", "--fees", "10000uacme")...)
}

// newAccount returns the address of a funded key.
func (c *acme) newAccount(name string) string {
	c.own.Output(c, "keys", "add", name)
	address := c.own.Output(c, "keys", "show", name, "--address")
	c.commit("bank", "send", "alice", address, "10000000uacme")
	return address
}

// newGrantee returns the address of a key that has no tokens, and whose fees alice pays.
func (c *acme) newGrantee(name string) string {
	c.own.Output(c, "keys", "add", name)
	address := c.own.Output(c, "keys", "show", name, "--address")
	c.commit("feegrant", "grant", c.alice, address)
	return address
}

func (c *acme) testGrantedFees() {
	address, publisher := c.newGrantee("pauper"), c.own
	publish := []string{"publish", "notes", "--from", "pauper", "--gas-prices", "0.001uacme"}
	publisher.Stdin = strings.NewReader("unpaid\n")
	require.Contains(c, publisher.Run(c, publish...).Stderr, "insufficient funds")
	publisher.Stdin = strings.NewReader("paid\n")
	publisher.Output(c, append(publish, "--fee-granter", c.alice)...)
	require.Contains(c, c.stock.Output(c, "latest", address+"/notes", "--node", c.rpc), `"value":"paid"`)
}

// testParallelPublishers puts several accounts' transactions into one block, where they race.
func (c *acme) testParallelPublishers() {
	names, ids := []string{"bob", "carol", "dave"}, []string(nil)
	for _, name := range names {
		ids = append(ids, c.newAccount(name)+"/race")
	}
	require.Zero(c, c.node.Stop(c).Status)
	c.own.Env = append(c.own.Env, "ACMED_CONSENSUS_TIMEOUT_COMMIT=10s")
	c.start("block-stm")
	c.node.WaitFor(c, "committed state") // Until then, the SDK checks every signature against account number 0.
	var sending []*clitest.Process
	for _, name := range names {
		sending = append(sending, c.own.Start(c, "tx", "vstream", "update-state", "race", name, "--from", name, "--fees", "200uacme", "--yes"))
	}
	heights := map[int64]bool{}
	for i, id := range ids {
		require.Contains(c, sending[i].Wait(c).Stdout, "code: 0", sending[i].Stderr())
		var entry struct {
			Height int64
			Value  string
		}
		require.NoError(c, json.Unmarshal([]byte(c.stock.Output(c, "follow", id, "--limit", "1", "--node", c.rpc)), &entry))
		require.Equal(c, names[i], entry.Value)
		heights[entry.Height] = true
	}
	require.Less(c, len(heights), len(ids), "no two of the transactions shared a block")
}

// testVanishedValues expects the node to stop, and the remedy to save the value.
func (c *acme) testVanishedValues() {
	c.own.Output(c, "tx", "vstream", "update-state", "notes", "kept", "--from", "alice", "--fees", "200uacme", "--yes")
	c.node.WaitFor(c, "has vanished, so the block must not be committed; give Block-STM's runner the key of every store")
	c.node.Stop(c)
	c.start("block-stm")
	require.Contains(c, c.stock.Output(c, "follow", c.alice+"/notes", "--limit", "1", "--node", c.rpc), `"value":"kept"`)
}

// testContracts has wasmd's own test contracts publish and read a head, by CosmWasm 2's messages and by the older ones.
func (c *acme) testContracts() {
	wasmd := strings.TrimSpace(release{}.run(c.T, filepath.Dir(c.own.Binary), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/CosmWasm/wasmd"))
	encode := func(message proto.Message) string {
		raw, err := proto.Marshal(message)
		require.NoError(c, err)
		return base64.StdEncoding.EncodeToString(raw)
	}
	for i, version := range []struct {
		file, message, query string
		decode               func([]byte, proto.Message) error
	}{
		{"tests/e2e/testdata/reflect_2_2.wasm", "any", "grpc", proto.Unmarshal},
		{"x/wasm/keeper/testdata/reflect_1_5.wasm", "stargate", "stargate", codec.NewProtoCodec(codectypes.NewInterfaceRegistry()).UnmarshalJSON},
	} {
		code := fmt.Sprint(i + 1)
		c.commit("wasm", "store", filepath.Join(wasmd, version.file))
		c.commit("wasm", "instantiate", code, "{}", "--label", "reflect", "--admin", c.alice)
		var listed struct{ Contracts []string }
		require.NoError(c, json.Unmarshal([]byte(c.own.Output(c, "query", "wasm", "list-contract-by-code", code, "--output", "json")), &listed))
		contract := listed.Contracts[0]
		id := contract + "/bids"

		c.commit("wasm", "execute", contract, fmt.Sprintf(`{"reflect_msg": {"msgs": [{%q: {"type_url": "/vstream.v1.MsgUpdateState", "value": %q}}]}}`,
			version.message, encode(&types.MsgUpdateState{Owner: contract, Name: "bids", Values: [][]byte{[]byte("9"), []byte("11")}})))
		entries := strings.Split(c.stock.Output(c, "follow", id, "--limit", "2", "--node", c.rpc), "\n")
		require.Contains(c, entries[1], `"value":"11"`)

		ask := func(method string, request proto.Message) clitest.Result {
			return c.own.Run(c, "query", "wasm", "contract-state", "smart", contract, "--output", "json",
				fmt.Sprintf(`{"chain": {"request": {%q: {"path": "/vstream.v1.Query/%s", "data": %q}}}}`, version.query, method, encode(request)))
		}
		var (
			reply struct{ Data struct{ Data []byte } }
			heads types.QueryHeadsResponse
		)
		answer := ask("Heads", &types.QueryHeadsRequest{Ids: []string{id}})
		require.NoError(c, json.Unmarshal([]byte(answer.Stdout), &reply), answer.Stderr)
		require.NoError(c, version.decode(reply.Data.Data, &heads))
		require.Len(c, heads.Streams, 1)
		require.EqualValues(c, 2, heads.Streams[0].Sequence)
		require.Contains(c, entries[1], types.Digest(heads.Streams[0].Digest).String())
		require.Contains(c, ask("Streams", &types.QueryStreamsRequest{}).Stderr, "not allowed from the contract")
	}
}

// testFollowingAnotherChain has the stock relayer bring a backlog to x/vstreamicq on ibc-go v11.
func (c *acme) testFollowingAnotherChain() {
	source := clitest.StartDev(c, "--no-ticker", "--block-time", "500ms")
	source.Stdin = strings.NewReader("one\ntwo\nthree\n")
	source.Output(c, "publish", "price", "--from", "dev")
	c.newGrantee("relayer")
	relayer := source.Start(c, "relay", "--to", c.rpc, "--from", "relayer", "--keyring-dir", c.own.Home,
		"--gas-prices", "0.001uacme", "--fee-granter", c.alice, "--poll", "200ms")
	relayer.WaitFor(c, "ready 07-tendermint-0")

	await := func(text string) {
		for deadline := time.Now().Add(clitest.Patience); ; time.Sleep(200 * time.Millisecond) {
			shown := c.own.Output(c, "query", "vstreamicq", "show", "1")
			if strings.Contains(shown, text) {
				return
			}
			require.True(c, time.Now().Before(deadline), "%s\n%s", shown, relayer.Stderr())
		}
	}
	c.commit("vstreamicq", "follow", "07-tendermint-0", source.Address+"/price")
	await(base64.StdEncoding.EncodeToString([]byte("three")))
	source.Commit(c, "vstream", "finish", "price", "closed")
	await(base64.StdEncoding.EncodeToString([]byte("closed")))
}
