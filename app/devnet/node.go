package devnet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	cmtcfg "github.com/cometbft/cometbft/config"
	cmtnode "github.com/cometbft/cometbft/node"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/privval"
	"github.com/cometbft/cometbft/proxy"
	rpcclient "github.com/cometbft/cometbft/rpc/client"
	"github.com/cometbft/cometbft/rpc/client/local"
	cmttypes "github.com/cometbft/cometbft/types"
	dbm "github.com/cosmos/cosmos-db"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/server"
	serverlog "github.com/cosmos/cosmos-sdk/server/log"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	"github.com/vstream-zone/vstream/app"
)

// ErrStopped means that a call needed a running node.
var ErrStopped = errors.New("the node is stopped")

// Node is one validator of a [Network]. It is safe for concurrent use.
type Node struct {
	// RPC and REST are URLs, and GRPC is host:port. They stay the same across restarts.
	RPC, GRPC, REST string

	network     *Network
	index       int
	home        string
	addresses   addresses
	key         *p2p.NodeKey
	peerAddress *p2p.NetAddress
	logger      log.Logger

	transition sync.Mutex // Held while starting or stopping.
	running    atomic.Pointer[instance]
}

// instance is one run of a node.
type instance struct {
	app    *app.App
	comet  *cmtnode.Node
	client *local.Local
	// closers undo the steps of the start, and run last to first.
	closers []func() error
}

func (r *instance) onClose(closer func() error) { r.closers = append(r.closers, closer) }

func (r *instance) close() error {
	var errs []error
	for _, closer := range slices.Backward(r.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

func newNode(network *Network, index int) (node *Node, err error) {
	at := network.config.addresses(index)
	node = &Node{
		RPC: "http://" + at.rpc, GRPC: at.grpc, REST: "http://" + at.rest,
		network: network, index: index, home: nodeHome(network.config.Home, index), addresses: at,
		logger: network.config.Logger.With("node", index),
	}
	if node.key, err = p2p.LoadOrGenNodeKey(node.configFile(cmtcfg.DefaultNodeKeyName)); err != nil {
		return nil, fmt.Errorf("read the key of node %d: %w", index, err)
	}
	node.peerAddress, err = p2p.NewNetAddressString(p2p.IDAddressString(node.key.ID(), at.p2p))
	return node, err
}

// Start starts the node unless it is running. It does not wait for a block.
func (n *Node) Start() error {
	n.transition.Lock()
	defer n.transition.Unlock()
	if n.running.Load() != nil {
		return nil
	}
	run := new(instance)
	if err := n.start(run); err != nil {
		return errors.Join(err, run.close())
	}
	n.running.Store(run)
	return nil
}

func (n *Node) start(run *instance) error {
	// The ports come first, so that nothing else has happened when one is taken.
	ports, err := listen(n.addresses, run)
	if err != nil {
		return err
	}
	if err := makeFolders(n.home); err != nil {
		return err
	}
	cometConfig, err := n.configureComet()
	if err != nil {
		return err
	}
	appConfig, settings, err := n.configureApp()
	if err != nil {
		return err
	}

	db, err := dbm.NewDB("application", dbm.BackendType(appConfig.AppDBBackend), filepath.Join(n.home, "data"))
	if errors.Is(err, syscall.EAGAIN) {
		return errInUse(n.home, err)
	} else if err != nil {
		return fmt.Errorf("open the application database: %w", err)
	}
	if run.app, err = app.Open(n.logger, db, nil, settings, 0); err != nil {
		return err
	}
	run.onClose(run.app.Close)

	if err := n.startComet(run, cometConfig); err != nil {
		return fmt.Errorf("start CometBFT: %w", err)
	}
	return n.serve(run, ports, cometConfig.RPC, appConfig)
}

func (n *Node) startComet(run *instance, config *cmtcfg.Config) (err error) {
	genesis := func() (*cmttypes.GenesisDoc, error) {
		file, err := genutiltypes.AppGenesisFromFile(config.GenesisFile())
		if err != nil {
			return nil, err
		}
		return file.ToGenesisDoc()
	}
	loadValidator := privval.LoadFilePV
	if !exists(config.PrivValidatorStateFile()) {
		loadValidator = privval.LoadFilePVEmptyState // The data folder was removed to start over.
	}
	config.RPC.ListenAddress = ""   // See serve.
	config.P2P.PersistentPeers = "" // See stayConnected.
	run.comet, err = cmtnode.NewNode(config,
		loadValidator(config.PrivValidatorKeyFile(), config.PrivValidatorStateFile()), n.key,
		proxy.NewLocalClientCreator(server.NewCometABCIWrapper(run.app)), genesis, run.openCometDB,
		cmtnode.DefaultMetricsProvider(config.Instrumentation), serverlog.CometLoggerWrapper{Logger: n.logger})
	if err != nil {
		return err
	}
	run.client = local.New(run.comet)
	if err := run.comet.Start(); err != nil {
		return err
	}
	run.onClose(run.comet.Stop)
	n.stayConnected(run)
	return nil
}

// Stop stops the node, drops its clients' connections and closes its databases.
func (n *Node) Stop() error {
	n.transition.Lock()
	defer n.transition.Unlock()
	if run := n.running.Swap(nil); run != nil {
		return run.close()
	}
	return nil
}

// Client returns an RPC client that calls the node directly. It is good until the node stops.
func (n *Node) Client() (rpcclient.Client, error) {
	run := n.running.Load()
	if run == nil {
		return nil, ErrStopped
	}
	return run.client, nil
}

// Height returns the last height whose state the node has committed.
func (n *Node) Height(ctx context.Context) (int64, error) {
	client, err := n.Client()
	if err != nil {
		return 0, err
	}
	info, err := client.ABCIInfo(ctx)
	if err != nil {
		return 0, err
	}
	return info.Response.LastBlockHeight, nil
}

// WaitHeight waits until the node has committed the given height.
func (n *Node) WaitHeight(ctx context.Context, height int64) error {
	poll := time.NewTicker(min(n.network.config.BlockTime, 10*time.Millisecond))
	defer poll.Stop()
	for {
		reached, err := n.Height(ctx)
		if err != nil || reached >= height {
			return err
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return fmt.Errorf("wait at height %d for height %d: %w", reached, height, context.Cause(ctx))
		}
	}
}

// FirstBlock returns the height and hash of the chain's first block, the natural trust root.
func (n *Node) FirstBlock(ctx context.Context) (height int64, hash []byte, err error) {
	client, err := n.Client()
	if err != nil {
		return 0, nil, err
	}
	status, err := client.Status(ctx)
	if err != nil {
		return 0, nil, err
	}
	return status.SyncInfo.EarliestBlockHeight, status.SyncInfo.EarliestBlockHash, nil
}
