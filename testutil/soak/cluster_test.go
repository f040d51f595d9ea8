package soak

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cometbft/cometbft/p2p"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

const (
	validators   = 4
	keptVersions = 30
	blockTime    = 300 * time.Millisecond
)

// node is a process of the chain. The last one joins by state sync and prunes nothing.
type node struct {
	name, home string
	rpc, p2p   string // host:port
	id         p2p.ID
	client     *rpchttp.HTTP
	service    *service
}

// startChain runs the validators as processes, joined only by links.
func (c *campaign) startChain(keys []string) {
	joiner := clitest.CLI{Home: c.t.TempDir(), Binary: *release}
	joiner.Output(c.t, "init", "joiner", "--chain-id", devnet.DefaultChainID)
	config := localnet.Config{Home: c.home, PortBase: clitest.FreePortBase(c.t), Validators: validators, Keys: keys}
	if *release != "" {
		config.EditState = c.genesisOfRelease(joiner.Home)
	}
	network, err := localnet.Start(c.ctx, config)
	require.NoError(c.t, err)
	c.addresses = map[string]string{}
	for _, key := range keys {
		c.addresses[key] = network.Address(key)
	}
	require.NoError(c.t, network.Close())

	homes := []string{c.home}
	for i := 1; i < validators; i++ {
		homes = append(homes, filepath.Join(c.home, "validators", strconv.Itoa(i)))
	}
	genesis, err := os.ReadFile(filepath.Join(c.home, "config", "genesis.json"))
	require.NoError(c.t, err)
	require.NoError(c.t, os.WriteFile(filepath.Join(joiner.Home, "config", "genesis.json"), genesis, 0o600))

	ports := clitest.FreePortBase(c.t)
	for i, home := range append(homes, joiner.Home) {
		key, err := p2p.LoadNodeKey(filepath.Join(home, "config", "node_key.json"))
		require.NoError(c.t, err)
		n := &node{name: fmt.Sprint("node", i), home: home, rpc: loopback(ports + 2*i), p2p: loopback(ports + 2*i + 1), id: key.ID()}
		n.client, err = rpchttp.NewWithTimeout("http://"+n.rpc, "/websocket", 2)
		require.NoError(c.t, err)
		n.service = &service{name: n.name, command: func(ctx context.Context) *exec.Cmd { return command(ctx, c.binaryOf(n), n.home, "start") }}
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes {
		c.configure(n)
	}
	for _, n := range c.nodes[:validators] {
		c.edit(n, "app.toml", map[string]any{"pruning": "custom", "pruning-keep-recent": keptVersions, "pruning-interval": 10, "state-sync.snapshot-interval": 10})
		if *release != "" { // which has to run the genesis itself
			clitest.CLI{Home: n.home, Binary: *release}.Output(c.t, "comet", "unsafe-reset-all")
		}
		c.supervise(n.service)
	}
	for _, n := range c.nodes {
		c.tasks.Go(func() { c.recordAppHashes(n) })
	}
	c.edit(c.nodes[0], "client.toml", map[string]any{"node": "tcp://" + c.nodes[0].rpc})
	c.await("the first block", func() bool {
		status, err := c.nodes[0].client.Status(c.ctx)
		if err == nil {
			c.trust = client.TrustRoot{ChainID: network.ChainID(), Height: status.SyncInfo.EarliestBlockHeight, Hash: status.SyncInfo.EarliestBlockHash}
		}
		return c.trust.Validate() == nil
	})
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (c *campaign) configure(n *node) {
	var peers []string
	for _, peer := range c.nodes {
		if peer != n {
			l := newLink(c.t, peer.p2p)
			n.service.links, peer.service.links = append(n.service.links, l), append(peer.service.links, l)
			peers = append(peers, p2p.IDAddressString(peer.id, l.address))
		}
	}
	c.edit(n, "config.toml", map[string]any{
		"log_level": "error", "rpc.laddr": "tcp://" + n.rpc, "rpc.pprof_laddr": "",
		"p2p.laddr": "tcp://" + n.p2p, "p2p.persistent_peers": strings.Join(peers, ","), "p2p.pex": false,
		"p2p.allow_duplicate_ip": true, "p2p.addr_book_strict": false, "p2p.flush_throttle_timeout": "10ms",
		"consensus.timeout_commit": blockTime.String(), "consensus.timeout_propose": "700ms", "consensus.peer_gossip_sleep_duration": "30ms",
	})
	c.edit(n, "app.toml", map[string]any{"grpc.enable": false, "api.enable": false, "pruning": "nothing"})
}

func (c *campaign) edit(n *node, file string, settings map[string]any) {
	config := viper.New()
	config.SetConfigFile(filepath.Join(n.home, "config", file))
	require.NoError(c.t, config.ReadInConfig())
	for key, value := range settings {
		config.Set(key, value)
	}
	require.NoError(c.t, config.WriteConfig())
}

// joinByStateSync starts the last node from a snapshot, and returns once it has caught up.
func (c *campaign) joinByStateSync() {
	const firstSnapshot = 10
	c.await("a snapshot", func() bool { return c.height.Load() > firstSnapshot+3 })
	joiner := c.nodes[validators]
	c.edit(joiner, "config.toml", map[string]any{
		"statesync.enable": true, "statesync.rpc_servers": c.nodes[0].rpc + "," + c.nodes[1].rpc, "statesync.discovery_time": "5s",
		"statesync.trust_height": c.trust.Height, "statesync.trust_hash": fmt.Sprintf("%X", c.trust.Hash),
	})
	c.supervise(joiner.service)
	c.await("the state sync", func() bool {
		status, err := joiner.client.Status(c.ctx)
		return err == nil && !status.SyncInfo.CatchingUp && status.SyncInfo.EarliestBlockHeight > firstSnapshot
	})
}

// changeValidators makes the joiner a validator with a little less power than the others.
func (c *campaign) changeValidators(key string) {
	joiner := c.nodes[validators]
	file := filepath.Join(c.logs, "validator.json")
	require.NoError(c.t, os.WriteFile(file, fmt.Appendf(nil, `{"pubkey": %s, "amount": "900000000stake", "moniker": "joiner", "commission-rate": "0.1",
		"commission-max-rate": "0.2", "commission-max-change-rate": "0.01", "min-self-delegation": "1"}`,
		clitest.CLI{Home: joiner.home}.Output(c.t, "comet", "show-validator")), 0o600))
	c.repeatUntil("the new validator", func() bool {
		set, err := joiner.client.Validators(c.ctx, nil, nil, nil)
		return err == nil && set.Total == validators+1
	}, "tx", "staking", "create-validator", file, "--from", key, "--gas", "400000")
}

// repeatUntil sends a transaction that is safe to repeat, to one node after another, until it has had its effect.
func (c *campaign) repeatUntil(what string, done func() bool, args ...string) {
	var attempt int
	var sentAt int64
	c.await(what, func() bool {
		if done() {
			return true
		}
		if height := c.height.Load(); attempt == 0 || height > sentAt+5 {
			ctx, cancel := context.WithTimeout(c.ctx, 30*time.Second)
			defer cancel()
			attempt, sentAt = attempt+1, height
			_ = c.vstreamd(ctx, c.home, append(args, "--yes", "--node", "tcp://"+c.nodes[attempt%validators].rpc)...).Run() // done decides
		}
		return false
	})
}

// recordAppHashes keeps what a node's application says of each height that it is caught at.
func (c *campaign) recordAppHashes(n *node) {
	for last := int64(0); c.sleep(blockTime / 3); {
		info, err := n.client.ABCIInfo(c.ctx)
		if err != nil || info.Response.LastBlockHeight <= last {
			continue
		}
		last = info.Response.LastBlockHeight
		c.mu.Lock()
		c.appHashes = append(c.appHashes, appHash{n.name, last, fmt.Sprintf("%X", info.Response.LastBlockAppHash)})
		c.height.Store(max(c.height.Load(), last))
		c.mu.Unlock()
	}
}

// nodeFlags returns a --node flag for each node, through links that become the service's.
func (c *campaign) nodeFlags(s *service) (flags []string) {
	for _, n := range c.nodes {
		flags = append(flags, "--node", c.linkFrom(s, n.rpc))
	}
	return flags
}

// linkFrom returns a URL for the service to reach an address by.
func (c *campaign) linkFrom(s *service, address string) string {
	l := newLink(c.t, address)
	s.links = append(s.links, l)
	return l.url()
}
