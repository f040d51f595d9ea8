package faulttest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cometbft/cometbft/p2p"
	rpcclient "github.com/cometbft/cometbft/rpc/client"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/cometbft/cometbft/rpc/client/local"
	"github.com/stretchr/testify/require"

	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/app/ticker"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/testutil/nginxtest"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
)

// realBacklog is how many blocks a real chain has before anyone reads it.
const realBacklog = 30

var ticks = []string{ticker.Stream}

func isTick(entry client.Entry) bool {
	var tick ticker.Tick
	return json.Unmarshal(entry.Value, &tick) == nil && tick.Height == entry.Height
}

// nodeSettings is what a node does differently once its chain has a backlog.
type nodeSettings struct {
	keepVersions uint64
	comet, app   string // a line of config.toml and of app.toml
}

// startRealChain returns two validators of a chain that ticks, and settings with its trust root.
func startRealChain(t *testing.T, settings [2]nodeSettings) (nodes [2]*devnet.Node, reader client.Config) {
	config := localnet.Config{
		Home: t.TempDir(), PortBase: clitest.FreePortBase(t), Validators: len(nodes), Ticker: true, BlockTime: time.Millisecond,
		EditGenesis: func(genesis *genutiltypes.AppGenesis) { // A node keeps the blocks that evidence may need.
			evidence := &genesis.Consensus.Params.Evidence
			evidence.MaxAgeNumBlocks, evidence.MaxAgeDuration = 1, time.Millisecond
		},
	}
	first := localnet.New(t, config)
	require.NoError(t, first.WaitHeight(t.Context(), realBacklog))
	reader.Trust = client.TrustRoot{ChainID: first.ChainID(), Height: first.TrustHeight, Hash: first.TrustHash}
	require.NoError(t, first.Close())

	// A network prunes all its nodes alike, so each goes on in its own copy of the network.
	for i, folder := range []string{"config", filepath.Join("validators", "1", "config")} {
		own := config
		own.Home, own.KeepVersions, own.BlockTime = t.TempDir(), settings[i].keepVersions, 300*time.Millisecond
		require.NoError(t, os.CopyFS(own.Home, os.DirFS(config.Home)))
		replaceSetting(t, filepath.Join(own.Home, folder, "config.toml"), settings[i].comet)
		replaceSetting(t, filepath.Join(own.Home, folder, "app.toml"), settings[i].app)
		network, err := devnet.Open(own)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, network.Close()) })
		nodes[i] = network.Nodes[i]
		require.NoError(t, nodes[i].Start())
	}
	connect(t, nodes[0], nodes[1])
	return nodes, reader
}

// connect makes two validators peers, and waits until they make blocks.
func connect(t *testing.T, from, to *devnet.Node) {
	ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
	defer cancel()
	status, err := dialRPC(t, to.RPC).Status(ctx)
	require.NoError(t, err)
	rpc, err := from.Client()
	require.NoError(t, err)
	peer := p2p.IDAddressString(status.NodeInfo.ID(), status.NodeInfo.ListenAddr)
	_, err = rpc.(*local.Local).DialPeers(ctx, []string{peer}, true, false, false)
	require.NoError(t, err)
	height := status.SyncInfo.LatestBlockHeight + 2
	require.NoError(t, cmp.Or(from.WaitHeight(ctx, height), to.WaitHeight(ctx, height)))
}

func replaceSetting(t *testing.T, file, line string) {
	if line == "" {
		return
	}
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	old := regexp.MustCompile(`(?m)^` + strings.Fields(line)[0] + ` = .*$`)
	require.Regexp(t, old, string(text))
	require.NoError(t, os.WriteFile(file, old.ReplaceAll(text, []byte(line)), 0o600))
}

func dialRPC(t *testing.T, url string) *rpchttp.HTTP {
	rpc, err := rpchttp.New(url, "/websocket")
	require.NoError(t, err)
	return rpc
}

// awaitLiveTicks waits for the backlog, and then for blocks that are not made yet.
func awaitLiveTicks(t *testing.T, a *audience, node *devnet.Node) {
	a.await(realBacklog)
	height, err := node.Height(t.Context())
	require.NoError(t, err)
	a.await(int(height) + 5)
}

// startProvider puts nginx in front of upstreams, with a key in the path or in a header, and a rate
// limit that answers with a status. The function that it returns reads the access log.
func startProvider(t *testing.T, key string, perSecond, limitStatus int, upstreams ...string) (url string, accesses func() string) {
	log := filepath.Join(t.TempDir(), "access.log")
	var servers string
	for _, upstream := range upstreams {
		servers += "server " + strings.TrimPrefix(upstream, "http://") + "; "
	}
	url = nginxtest.Start(t, fmt.Sprintf(`
		upstream sources { %s}
		limit_req_zone $binary_remote_addr zone=all:1m rate=%dr/s;
		log_format brief '$status $upstream_addr';`, servers, perSecond), fmt.Sprintf(`
		access_log %s brief;
		limit_req zone=all burst=3 nodelay;
		limit_req_status %d;
		proxy_http_version 1.1;
		proxy_set_header Upgrade $http_upgrade;
		proxy_set_header Connection $http_connection;
		location /%[3]s {
			rewrite ^/%[3]s/?(.*)$ /$1 break;
			proxy_pass http://sources;
		}
		location / {
			if ($http_x_api_key != %[3]s) { return 401; }
			proxy_pass http://sources;
		}`, log, limitStatus, key))
	return url, func() string {
		text, err := os.ReadFile(log)
		require.NoError(t, err)
		return string(text)
	}
}

func TestARealChainBehindNginx(t *testing.T) {
	t.Parallel()
	needs.Program(t, "nginx", "/usr/sbin/nginx")
	const key = "k3y5c1e07b9d4a2f863"
	nodes, config := startRealChain(t, [2]nodeSettings{{}, {keepVersions: 2, app: "min-retain-blocks = 5"}})
	archive, pruned := nodes[0], nodes[1]
	rpc, old := dialRPC(t, pruned.RPC), int64(realBacklog-10)
	require.Eventually(t, func() bool {
		_, err := rpc.Commit(t.Context(), &old)
		state, stateErr := rpc.ABCIQueryWithOptions(t.Context(), "/vstream.v1.Query/Streams", nil, rpcclient.ABCIQueryOptions{Height: old})
		return err != nil && strings.Contains(err.Error(), "lowest height is") &&
			stateErr == nil && strings.Contains(state.Response.Log, "failed to load state")
	}, servertest.Patience, 50*time.Millisecond, "the node has not pruned")
	a := newAudience(t, isTick)

	forReader, readerAccesses := startProvider(t, key, 10, http.StatusTooManyRequests, archive.RPC, pruned.RPC)
	config.Nodes = []string{forReader + "/" + key}
	a.follow("node's reader", config, ticker.Stream)

	forServer, serverAccesses := startProvider(t, key, 40, http.StatusTooManyRequests, archive.RPC, pruned.RPC)
	config.Nodes, config.Headers = []string{forServer}, map[string]http.Header{forServer: {"X-Api-Key": {key}}}
	s := a.startServer(a.honest(config))
	a.listen(s, ticks)

	// 503 is what nginx says by default.
	front, frontAccesses := startProvider(t, key, 40, http.StatusServiceUnavailable, s.URL())
	config = s.Reader()
	config.Servers = []string{front + "/" + key}
	a.follow("server's reader", config, ticker.Stream)
	a.subscribe(config, ticks)

	awaitLiveTicks(t, a, archive)
	a.requireHidden(key)
	require.Contains(t, readerAccesses()+serverAccesses(), "429 -", "no limit was reached")
	for _, accesses := range []string{readerAccesses(), serverAccesses()} {
		for _, node := range nodes {
			require.Contains(t, accesses, "200 "+strings.TrimPrefix(node.RPC, "http://"))
		}
	}
	require.NotRegexp(t, `(?m)^401 `, readerAccesses()+serverAccesses()+frontAccesses())
}

func TestRealNodesThatRefuse(t *testing.T) {
	t.Parallel()
	nodes, config := startRealChain(t, [2]nodeSettings{{comet: "discard_abci_responses = true"}, {app: `query-gas-limit = "500"`}})
	discarding, stingy := nodes[0], nodes[1]

	// The fault proxy has these nodes' words.
	proxy := faultproxy.Start(t, stingy.RPC)
	proxy.Set(faultproxy.Fault{Name: faultproxy.DiscardResults})
	height := int64(5)
	_, said := dialRPC(t, discarding.RPC).BlockResults(t.Context(), &height)
	_, played := dialRPC(t, proxy.URL()).BlockResults(t.Context(), &height)
	require.ErrorContains(t, said, "not persisting")
	require.EqualError(t, played, said.Error())

	proxy = faultproxy.Start(t, discarding.RPC)
	proxy.Set(faultproxy.Fault{Name: faultproxy.QueryGasLimit})
	answer, err := dialRPC(t, stingy.RPC).ABCIQuery(t.Context(), "/vstream.v1.Query/Params", nil)
	require.NoError(t, err)
	imitation, err := dialRPC(t, proxy.URL()).ABCIQuery(t.Context(), "/vstream.v1.Query/Params", nil)
	require.NoError(t, err)
	require.Equal(t, answer, imitation)

	for name, node := range map[string]*devnet.Node{"no block results": discarding, "little query gas": stingy} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, config := newAudience(t, isTick), config
			config.Nodes = []string{node.RPC}
			a.follow("node's reader", config, ticker.Stream)
			a.attend(a.startServer(a.honest(config)), ticks)
			awaitLiveTicks(t, a, node)
		})
	}
}
