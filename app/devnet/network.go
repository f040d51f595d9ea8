// Package devnet runs a network of the reference chain inside one process: real CometBFT nodes
// with their state on disk, listening on loopback only. It is what "vstreamd dev" runs, and
// testutil/localnet adapts it to tests. Its keys are stored unencrypted.
package devnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/vfs"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/viper"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/crypto/keyring"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/app"
)

// firstProvable is how many blocks a chain needs before a reader can verify anything: the SDK
// proves no state before the second, and a block's state is signed in the next one's header.
const firstProvable = 3

// Network is a chain and its nodes.
type Network struct {
	app.Encoding
	// Keyring holds [Key], the keys of [Config.Keys] and the operators validator0, validator1 and so on.
	Keyring keyring.Keyring
	// Nodes are the validators. The first one lives in the network's home.
	Nodes []*Node

	config Config
	chain  Chain
	lock   io.Closer
}

// Open takes the home for this process and creates a chain in it unless it holds one. Nothing
// runs before [Network.Start]. The caller must call [Network.Close].
func Open(config Config) (*Network, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if err := makeFolders(config.Home); err != nil {
		return nil, fmt.Errorf("create the home folder: %w", err)
	}
	lock, err := vfs.Default.Lock(filepath.Join(config.Home, "dev.lock"))
	if err != nil {
		return nil, errInUse(config.Home, err)
	}
	n := &Network{config: config.withDefaults(), lock: lock}
	if err := n.load(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return n, nil
}

func errInUse(home string, cause error) error {
	return fmt.Errorf("the home %s is in use: stop the node that runs there, or choose another home: %w", home, cause)
}

func (n *Network) load() (err error) {
	home := n.config.Home
	blank := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New())
	n.Encoding = blank.Encoding
	if n.Keyring, err = keyring.New(sdk.KeyringServiceName(), keyring.BackendTest, home, nil, n.Codec); err != nil {
		return fmt.Errorf("open the test keyring: %w", err)
	}
	if !exists(genesisFile(home)) {
		if err := createChain(n.config, blank, n.Keyring); err != nil {
			return fmt.Errorf("create a chain in %s: %w", home, err)
		}
	} else if _, err := n.Keyring.Key(Key); err != nil {
		// This keeps a real node's settings from being replaced.
		return fmt.Errorf("%s holds a chain that was not made for development: run it with \"start\", or choose an empty home: %w", home, err)
	}
	if n.chain, err = ReadChain(home); err != nil {
		return err
	}
	for index := range n.chain.Validators {
		node, err := newNode(n, index)
		if err != nil {
			return err
		}
		n.Nodes = append(n.Nodes, node)
	}
	return nil
}

// ChainID returns the chain's ID.
func (n *Network) ChainID() string { return n.chain.ID }

// Blank reports whether the chain has no history at all: it is new or was reset, has not been
// started since, and does not go on from an export.
func (n *Network) Blank() bool {
	return !n.chain.Imported && !exists(filepath.Join(n.config.Home, "data", "application.db"))
}

// Home returns the folder to give to commands as --home.
func (n *Network) Home() string { return n.config.Home }

// Start starts the nodes that are stopped. It returns once each has committed a new block and
// has state that can be proved. ctx bounds only the start; on failure all nodes are stopped.
func (n *Network) Start(ctx context.Context) error {
	if err := n.start(ctx); err != nil {
		return errors.Join(err, n.Stop())
	}
	return nil
}

func (n *Network) start(ctx context.Context) error {
	for _, node := range n.Nodes {
		if err := node.Start(); err != nil {
			return err
		}
	}
	first := n.Nodes[0]
	height, err := first.Height(ctx)
	if err != nil {
		return err
	}
	if err := n.WaitHeight(ctx, height+1); err != nil {
		return err
	}
	base, _, err := first.FirstBlock(ctx)
	if err != nil {
		return err
	}
	if err := n.WaitHeight(ctx, base+firstProvable-1); err != nil {
		return err
	}
	return first.configureClient()
}

// WaitHeight waits until every running node has committed the given height.
func (n *Network) WaitHeight(ctx context.Context, height int64) error {
	running := slices.DeleteFunc(slices.Clone(n.Nodes), func(node *Node) bool { return node.running.Load() == nil })
	if len(running) == 0 {
		return ErrStopped
	}
	for _, node := range running {
		if err := node.WaitHeight(ctx, height); err != nil {
			return err
		}
	}
	return nil
}

// Stop stops all nodes. [Network.Start] resumes them on the same ports.
func (n *Network) Stop() error {
	var errs []error
	for _, node := range n.Nodes {
		errs = append(errs, node.Stop())
	}
	return errors.Join(errs...)
}

// Close stops all nodes and gives up the home.
func (n *Network) Close() error {
	err := n.Stop()
	if n.lock != nil {
		err, n.lock = errors.Join(err, n.lock.Close()), nil
	}
	return err
}
