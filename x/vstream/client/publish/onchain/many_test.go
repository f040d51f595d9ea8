package onchain_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// line is one of --many, for a stream whose name starts with the fixture's.
func (f fixture) line(suffix, value string) string {
	return fmt.Sprintf(`{"stream":%q,"value":%q}`, f.name+suffix, value)
}

// testMany runs "vstreamd publish --many" as a process.
func testMany(t *testing.T, network *localnet.Network) {
	t.Helper()
	run(t, network, "many with a dry run and a dead node", func(f fixture) {
		input := strings.ReplaceAll("\uFEFF"+`{"stream": "S/a", "value": "\"\u00e9\ud834\udd1e\ufffd\""}`+"\r\n\r\n"+
			`[{"stream": "S/a", "value_base64": "WzFd", "kind": "finish"}, {"kind": "fail", "value": "not JSON", "stream": "S/b"}]`, "S/", f.name+"/")
		var dry, wet struct {
			Streams, Values, Transactions, Gas int
			Fees                               string
		}
		flags := []string{"--many", "--json", "--gas-prices", "1stake", "--node", network.RPC}
		f.proxy.Set(fault{Name: faultproxy.DropConnection})
		require.NoError(f, json.Unmarshal([]byte(f.succeeds(input, append(flags, "--dry-run")...)), &dry))
		require.NoError(f, network.WaitBlocks(f.Context(), 2))
		require.Empty(f, f.values(f.id+"/a"))

		require.NoError(f, json.Unmarshal([]byte(f.succeeds(input, flags...)), &wet))
		require.Positive(f, f.proxy.Fired(faultproxy.DropConnection), "the first --node is tried too")
		require.Equal(f, []int{2, 3, 1}, []int{wet.Streams, wet.Values, wet.Transactions})
		require.InEpsilon(f, wet.Gas, dry.Gas, 0.02)
		require.Equal(f, fmt.Sprint(dry.Gas, "stake"), dry.Fees)
		require.Equal(f, []string{"\"é𝄞\uFFFD\"", "[1]"}, f.values(f.id+"/a"))
		require.Equal(f, types.EndStateFailed, f.cells(f.id + "/b")[0].EndState)
	})

	run(t, network, "many with bad lines", func(f fixture) {
		var input string
		var wants []string
		for _, bad := range [][2]string{
			{"```jsonl", "is not JSON"},
			{`[`, "ends in the middle"},
			{`{"stream": "a", "value": "1"},`, "goes on after its JSON"},
			{`"text"`, "is neither an object nor an array"},
			{`[]`, "is refused: the group is empty"},
			{`{"stream": "a", "value": 9.41}`, `has a "value" that is not a string`},
			{`{"stream": "a", "value": "1", "value": "2"}`, `has "value" twice`},
			{`{"stream": "a", "value": "1", "knid": "finish"}`, `has an unknown field "knid"`},
			{`{"stream": "a", "value": "1", "kind": "end"}`, `has the "kind" "end"`},
			{`{"stream": "a", "value": "\ud834"}`, "has half of a surrogate pair"},
			{`{"stream": "a", "value_base64": "*"}`, `has a "value_base64" that does not decode`},
			{`[{"stream": "a", "value": "1"}, {"stream": "a"}]`, `(item 2) needs either`},
			{`{"value": "1"}`, `names no "stream"`},
			{`{"stream": "a b", "value": "1"}`, "is refused"},
			{`{"stream": "` + f.id + `", "value": "1"}`, "has the whole ID"},
			{`{"stream": "a", "value": "one"}`, "has a value that is not JSON"},
		} {
			input += bad[0] + "\n"
			wants = append(wants, fmt.Sprintf("line %d %s", len(wants)+1, bad[1]))
		}
		message := f.fails(1, input, "--many", "--json", "--dry-run")
		for _, want := range wants {
			require.Contains(f, message, want)
		}

		message = f.fails(1, f.line("", "1")+"\n\n"+f.line("", "2")+"\n"+input+f.line("", "3"), "--many")
		require.Contains(f, message, "line 4 is not JSON")
		require.Contains(f, message, "Published through line 3. To go on without repeats, give the same input again with --after-height")
		f.requireValues("1", "2")
		require.Contains(f, f.fails(2, "", "--many", "name", "file"), "takes no NAME")
	})

	run(t, network, "a file that is not JSON lines", func(f fixture) {
		for _, input := range []string{"[\n{\"a\": 1},\n{\"a\": 2}\n]\n", "```json\n{\"a\": 1}\n```\n"} {
			message := f.fails(1, input, "--json")
			require.Contains(f, message, "line 1 has a value that is not JSON")
			require.Contains(f, message, "Nothing was published")
		}
		f.requireValues()
	})

	run(t, network, "many killed and run again", func(f fixture) {
		groups := f.randomGroups(3)
		var input strings.Builder
		for _, group := range groups {
			var items []string
			for _, e := range group {
				items = append(items, f.line(strings.TrimPrefix(e.Name, f.name), string(e.Value)))
			}
			fmt.Fprintf(&input, "[%s]\n", strings.Join(items, ","))
		}
		f.proxy.Set(fault{Name: faultproxy.Stall, Method: broadcast, Skip: 2})
		process := f.command(strings.NewReader(input.String()), "--many")
		f.waitFired(faultproxy.Stall)
		process.Signal(f, syscall.SIGKILL)
		advice := regexp.MustCompile(`--after-height \d+`).FindString(process.Wait(f).Stderr)
		f.proxy.Clear()
		f.succeeds(input.String(), append(strings.Fields(advice), "--many")...)
		f.requireGroups(groups)
	})

	run(t, network, "the transaction of each entry", func(f fixture) {
		owner := network.Address(localnet.Key)
		parent, err := network.Commit(f.Context(), localnet.Key, &types.MsgUpdateState{Owner: owner, Name: f.name, Values: [][]byte{{'1'}, {'2'}}})
		require.NoError(f, err)
		fork, err := network.Commit(f.Context(), localnet.Key, &types.MsgFork{Owner: owner, Name: f.name + "/fork", Parent: f.id, Values: [][]byte{{'3'}}})
		require.NoError(f, err)
		require.NoError(f, network.WaitBlocks(f.Context(), 2))

		history := func(flags ...string) string {
			return clitest.CLI{Home: network.Home()}.Output(f, append([]string{"history", f.id + "/fork", "--tx-hash", "--no-verify", "--node", network.RPC}, flags...)...)
		}
		var hashes []string
		for line := range strings.Lines(history()) {
			var entry struct {
				Hash string `json:"unverified_tx_hash"`
			}
			require.NoError(f, json.Unmarshal([]byte(line), &entry))
			hashes = append(hashes, entry.Hash)
		}
		require.Equal(f, []string{fork.Hash.String(), parent.Hash.String(), parent.Hash.String()}, hashes)
		require.Contains(f, history("--from-sequence", "1", "--output", "text"), "tx "+parent.Hash.String()+" (unverified)")
	})
}
