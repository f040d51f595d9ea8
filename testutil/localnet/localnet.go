// Package localnet starts real networks of the reference chain for tests and benchmarks, inside
// the calling process. Each has free loopback ports and a folder of its own, so any number can
// run at once.
package localnet

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/testutil/internal/ports"
)

// Key names the funded key that every network has. It also holds all the voting power.
const Key = devnet.Key

// Patience bounds each wait that a test gives no deadline. It allows for an overloaded machine.
const Patience = 3 * time.Minute

// Config describes a network. Its zero value gives one validator in a temporary folder on free
// ports, with 50 ms blocks, all history, no ticker and no logs.
type Config = devnet.Config

// Network is a running network. The embedded one has the nodes and their addresses, WaitHeight,
// and Stop and Start for a restart on the same ports.
type Network struct {
	*devnet.Network

	// RPC and REST are the URLs of the first node, and GRPC is its host:port.
	RPC, GRPC, REST string
	// PortBase is the start of the network's ports. PortBase+3 and +4 are free for the test.
	PortBase int
	// TrustHeight and TrustHash name the chain's first block.
	TrustHeight int64
	TrustHash   []byte

	signers  sync.Map // From key name to *signer.
	cleanups []func() error
}

// New starts a network that ends with the test. See [Start].
func New(tb testing.TB, config Config) *Network {
	tb.Helper()
	network, err := Start(tb.Context(), config)
	if err != nil {
		tb.Fatalf("start a local network: %v", err)
	}
	tb.Cleanup(func() {
		if err := network.Close(); err != nil {
			tb.Errorf("close the local network: %v", err)
		}
	})
	return network
}

// Start returns a network once it accepts transactions and can prove its state. The caller must
// call [Network.Close].
func Start(ctx context.Context, config Config) (*Network, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	n := new(Network)
	if err := n.start(ctx, config); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Network) start(ctx context.Context, config Config) (err error) {
	config.BlockTime = cmp.Or(config.BlockTime, 50*time.Millisecond)
	if config.PortBase == 0 {
		base, reservation, err := ports.Reserve()
		if err != nil {
			return err
		}
		config.PortBase, n.cleanups = base, append(n.cleanups, reservation.Close)
	}
	if config.Home == "" {
		if config.Home, err = os.MkdirTemp("", "localnet"); err != nil {
			return err
		}
		n.cleanups = append(n.cleanups, func() error { return os.RemoveAll(config.Home) })
	}
	if n.Network, err = devnet.Open(config); err != nil {
		return err
	}
	if err := n.Start(ctx); err != nil {
		return err
	}
	first := n.Nodes[0]
	n.RPC, n.GRPC, n.REST, n.PortBase = first.RPC, first.GRPC, first.REST, config.PortBase
	n.TrustHeight, n.TrustHash, err = first.FirstBlock(ctx)
	return err
}

// Height returns the last height that the first node has committed.
func (n *Network) Height(ctx context.Context) (int64, error) { return n.Nodes[0].Height(ctx) }

// WaitBlocks waits for so many more blocks. After one, all that is committed now can be verified.
func (n *Network) WaitBlocks(ctx context.Context, blocks int64) error {
	height, err := n.Height(ctx)
	if err != nil {
		return err
	}
	return n.WaitHeight(ctx, height+blocks)
}

// Close stops the network, and removes its folder unless [Config] named it.
func (n *Network) Close() error {
	var errs []error
	if n.Network != nil {
		errs = append(errs, n.Network.Close())
	}
	for _, cleanup := range n.cleanups {
		errs = append(errs, cleanup())
	}
	n.cleanups = nil
	return errors.Join(errs...)
}
