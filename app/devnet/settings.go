package devnet

import (
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	cmtcfg "github.com/cometbft/cometbft/config"
	"github.com/spf13/viper"

	pruningtypes "cosmossdk.io/store/pruning/types"

	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/crypto/keyring"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"

	"github.com/vstream-zone/vstream/app"
)

// The SDK accepts no lower pruning settings.
const (
	minKeepVersions = 2
	minPruneEvery   = 10
)

// The functions here write what [Config] decides into a node's own files and keep the rest. So
// the SDK's commands work on the home, and its owner's other edits take effect.

func (n *Node) configFile(name string) string { return filepath.Join(n.home, "config", name) }

// readSettings reads a file of settings if it exists, and decodes it over defaults.
func (n *Node) readSettings(name string, defaults any) (*viper.Viper, error) {
	settings := viper.New()
	settings.SetConfigFile(n.configFile(name))
	if !exists(n.configFile(name)) {
		return settings, nil
	}
	err := settings.ReadInConfig()
	if err == nil {
		err = settings.Unmarshal(defaults)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", n.configFile(name), err)
	}
	return settings, nil
}

func (n *Node) configureComet() (*cmtcfg.Config, error) {
	config := cmtcfg.DefaultConfig()
	if _, err := n.readSettings("config.toml", config); err != nil {
		return nil, err
	}
	config.SetRoot(n.home)
	config.Consensus.TimeoutCommit = n.network.config.BlockTime
	config.Consensus.PeerGossipSleepDuration = 5 * time.Millisecond

	config.RPC.ListenAddress = "tcp://" + n.addresses.rpc
	config.RPC.CORSAllowedOrigins = []string{"*"}
	config.RPC.PprofListenAddress = ""
	config.Instrumentation.Prometheus = false

	config.P2P.PersistentPeers = n.peerList()
	config.P2P.ListenAddress = "tcp://" + n.addresses.p2p
	config.P2P.FlushThrottleTimeout = time.Millisecond
	config.P2P.AllowDuplicateIP = true
	config.P2P.AddrBookStrict = false
	config.P2P.PexReactor = false

	if err := config.ValidateBasic(); err != nil {
		return nil, fmt.Errorf("check %s: %w", n.configFile("config.toml"), err)
	}
	cmtcfg.WriteConfigFile(n.configFile("config.toml"), config)
	return config, nil
}

// configureApp returns app.toml in both forms that the SDK asks for.
func (n *Node) configureApp() (*serverconfig.Config, *viper.Viper, error) {
	config := app.DefaultNodeConfig()
	if _, err := n.readSettings("app.toml", config); err != nil {
		return nil, nil, err
	}
	config.GRPC.Enable, config.GRPC.Address = true, n.addresses.grpc
	config.API.Enable, config.API.Address = true, "tcp://"+n.addresses.rest
	config.API.EnableUnsafeCORS = true
	config.Pruning = pruningtypes.PruningOptionNothing
	if keep := n.network.config.KeepVersions; keep > 0 {
		config.Pruning = pruningtypes.PruningOptionCustom
		config.PruningKeepRecent = strconv.FormatUint(max(keep, minKeepVersions), 10)
		config.PruningInterval = strconv.Itoa(minPruneEvery)
	}
	if err := app.CheckBackend(config.AppDBBackend); err != nil {
		return nil, nil, err
	}
	serverconfig.WriteConfigFile(n.configFile("app.toml"), config)

	settings, err := n.readSettings("app.toml", config)
	if err != nil {
		return nil, nil, err
	}
	settings.Set(flags.FlagHome, n.home)
	return config, settings, nil
}

// configureClient points the SDK's tx and query commands at the node.
func (n *Node) configureClient() error {
	settings, err := n.readSettings("client.toml", &struct{}{})
	if err != nil {
		return err
	}
	settings.Set(flags.FlagChainID, n.network.ChainID())
	settings.Set(flags.FlagKeyringBackend, keyring.BackendTest)
	settings.Set(flags.FlagNode, "tcp://"+n.addresses.rpc)
	return settings.WriteConfig()
}
