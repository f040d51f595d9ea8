package relayer_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// rival is the key of a second relayer.
const rival = "rival"

// command starts "vstreamd relay" in a new home that has only the source's trust root.
func (f fixture) command(key string, flags ...string) *clitest.Process {
	home := clitest.New(f)
	require.NoError(f, cli.WriteTrustRoot(home.Home, trustRoot(f.source)))
	if !slices.Contains(flags, "--to") {
		flags = append(flags, "--to", f.destination.RPC)
	}
	return home.Start(f, append([]string{
		"relay", "--node", f.source.RPC, "--poll", "50ms", "--timeout", "3m",
		"--from", key, "--keyring-backend", "test", "--keyring-dir", f.destination.Home(),
	}, flags...)...)
}

func (f fixture) clientOf(process *clitest.Process) string {
	process.WaitFor(f, "ready 07-tendermint-")
	return strings.Fields(process.Stdout())[1]
}

func (f fixture) balance(keys ...string) (sum int64) {
	for _, key := range keys {
		res, err := banktypes.NewQueryClient(f.node()).Balance(f.Context(),
			&banktypes.QueryBalanceRequest{Address: f.destination.Address(key), Denom: app.Denom})
		require.NoError(f, err)
		sum += res.Balance.Amount.Int64()
	}
	return sum
}

func (f fixture) get(url string) string {
	res, err := http.Get(url)
	require.NoError(f, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(f, err)
	return string(body)
}

// The backlog is a fork of a fork, and all of it is older than the client.
func testKillAndRace(f fixture) {
	fork := func(name, parent string, at uint64) {
		f.publish(&streamtypes.MsgFork{Owner: f.publisher(), Name: f.key + "/" + name, Parent: f.id(parent), ParentSequence: at, Values: numbered(name, 50)})
	}
	for range 3 {
		f.publish(f.update("root", numbered("root", 70)...))
	}
	fork("branch", "root", 200)
	f.publish(f.update("root", numbered("later", 70)...))
	fork("leaf", "branch", 240)
	const backlog = 290

	small := []string{"--max-values", "7"}
	first := f.command(f.key, small...)
	clientID, before := f.clientOf(first), f.balance(f.key, rival)
	copied := f.mirror(clientID, "leaf")
	first.WaitFor(f, "msg=delivered")
	first.Signal(f, syscall.SIGKILL)
	first.Wait(f)
	require.NoError(f, f.destination.WaitBlocks(f.Context(), 2))
	require.Less(f, f.show(copied).Query.Cursor.Sequence, uint64(backlog), "the kill came too late")
	require.NotEmpty(f, f.show(copied).Anchors)

	metrics := fmt.Sprint("127.0.0.1:", clitest.FreePortBase(f))
	again := f.command(f.key, append(small, "--metrics", metrics)...)
	other := f.command(rival, "--client", clientID, "--max-values", "11")
	require.Equal(f, clientID, f.clientOf(again), "it finds its client again")
	f.clientOf(other)
	paid := f.register(types.Request{ClientID: clientID, Stream: f.id("leaf"), Mode: types.ModeEvery, Fee: stake(3)}, stake(10_000)...)
	for range 10 {
		f.publish(f.update("leaf", numbered("live", 2)...))
	}
	f.publish(f.finish("leaf", []byte("done")))
	f.requireMirrored("leaf", copied, backlog+21)
	f.waitCursor(paid, backlog+21)
	require.EqualValues(f, 3*(backlog+21), f.balance(f.key, rival)-before)

	require.Contains(f, f.get("http://"+metrics+"/metrics"), "vstream_relay_transactions_total{")
	require.Contains(f, f.get("http://"+metrics+"/metrics"), `vstream_relay_errors_total{scope="query"}`)
	for _, process := range []*clitest.Process{again, other} {
		result := process.Stop(f)
		require.Zero(f, result.Status, result.Stderr)
		require.Contains(f, result.Stderr, "found a query")
	}
}

// Each chain's provider wants a key of its own, and the destination's is busy and has a cache.
func testProviders(f fixture) {
	source, destination := faultproxy.Start(f, f.source.RPC), faultproxy.Start(f, f.destination.RPC)
	source.Set(faultproxy.Fault{Name: faultproxy.RequireKey, In: faultproxy.InHeader, Other: "s3cr3t-source"})
	destination.Set(
		faultproxy.Fault{Name: faultproxy.RequireKey, In: faultproxy.InQuery, Other: "s3cr3t-destination"},
		faultproxy.Fault{Name: faultproxy.TooManyRequests, Times: 3},
		faultproxy.Fault{Name: faultproxy.RateError, Method: "broadcast_tx_sync,block_results", Times: 3},
		faultproxy.Fault{Name: faultproxy.CacheInfo},
	)
	process := f.command(f.key, "--node", source.URL(), "--header", "X-Api-Key: s3cr3t-source", "--to", destination.URL()+"/?apikey=s3cr3t-destination")
	f.publish(f.update("s", []byte("a")), f.finish("s", []byte("b")))
	f.requireMirrored("s", f.mirror(f.clientOf(process), "s"), 2)
	process.WaitFor(f, "msg=delivered")
	require.NotContains(f, process.Stderr(), "nothing was relayed")
	require.Zero(f, source.Fired(faultproxy.RequireKey)+destination.Fired(faultproxy.RequireKey))
	require.Equal(f, 3, destination.Fired(faultproxy.RateError))

	destination.Set(faultproxy.Fault{Name: faultproxy.ErrorPage})
	process.WaitFor(f, "nothing was relayed")
	require.NotContains(f, process.Stop(f).Stderr, "s3cr3t")
}

func testCommands(f fixture) {
	for want, flags := range map[string][]string{
		"with --to":          {"--to", ""},
		"verification must":  {"--no-verify"},
		"cannot use the key": {"--from", "nobody"},
		"whole amounts":      {"--min-fee", "0.5stake"},
		// This chain has no x/feegrant. TestLines uses a real grant.
		"fee grants are not enabled": {"--fee-granter", f.owner()},
	} {
		result := f.command(f.key, flags...).Wait(f)
		require.NotZero(f, result.Status)
		require.Contains(f, result.Stderr, want)
	}

	clientID := f.clientOf(f.command(f.key, "--gas-prices", "0.001stake"))
	f.publish(f.update("s", []byte("a")))
	first, err := f.reader(f.source).Latest(f.Context(), f.id("s"))
	require.NoError(f, err)
	f.publish(f.update("s", []byte("b")))

	here := clitest.CLI{Home: f.destination.Home()}
	for flag, want := range map[string]string{"--max-age=1s": "add --newest", "--after=1": "needs --after-digest", "--budget=1stake": "needs --relay-fee", "--after-digest=00": "hex or base64"} {
		require.Contains(f, here.Run(f, "tx", "vstreamicq", "follow", clientID, f.id("s"), "--from", "dev", flag).Stderr, want)
	}
	here.Commit(f, "vstreamicq", "follow", clientID, f.id("s"), "--after", "1", "--after-digest", hex.EncodeToString(first.Digest[:]),
		"--after-height", "3-1", "--relay-fee", "2stake", "--expires-at", "2200-01-02T15:04:05Z")
	pending, err := types.NewQueryClient(f.node()).Pending(f.Context(), &types.QueryPendingRequest{ClientId: clientID})
	require.NoError(f, err)
	require.Len(f, pending.Queries, 1)
	f.waitCursor(pending.Queries[0].ID, 2)
	id := strconv.FormatUint(pending.Queries[0].ID, 10)
	here.Commit(f, "vstreamicq", "fund", id, "77stake")
	require.Contains(f, here.Output(f, "query", "vstreamicq", "pending", clientID), `amount: "77"`)
	require.Contains(f, f.get(f.destination.REST+"/vstreamicq/v1/pending/"+clientID), f.id("s"))
	require.Contains(f, here.Run(f, "tx", "vstreamicq", "retry", id, "--from", "dev", "--gas", "auto").Stderr, "is not stalled")
	here.Commit(f, "vstreamicq", "cancel", id)
	shown := base64.StdEncoding.EncodeToString(first.Digest[:])
	require.Contains(f, here.Output(f, "query", "vstreamicq", "show", id), shown)
	here.Commit(f, "vstreamicq", "follow", clientID, f.id("s"), "--after", "1", "--after-digest", shown)
	f.waitCursor(pending.Queries[0].ID+1, 2)
	require.Contains(f, here.Output(f, "query", "vstreamicq", "list", "--owner", f.owner()), "STATUS_CANCELED")
	require.Contains(f, f.get(f.destination.REST+"/vstreamicq/v1/queries/"+id), `"Yg=="`)
	require.Contains(f, here.Output(f, "query", "vstreamicq", "params"), "max_callback_gas")
	require.Contains(f, here.Output(f, "query", "ibc", "client", "status", clientID), "Active")
}
