package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// A block's time comes from the votes for the one before, so after a long pause the first
	// blocks are as old as the pause.
	trustRenewals = 3
	// firstReadTimeout allows for a busy machine.
	firstReadTimeout = 2 * time.Minute
)

// setUpReaders points the home's readers at the network, and returns once a verified read with
// those settings has worked.
func setUpReaders(ctx context.Context, network *devnet.Network) error {
	home, node := network.Home(), network.Nodes[0]
	settings, err := cli.ReadSettings(home)
	if err != nil {
		return err
	}
	settings.Nodes, settings.Servers = nil, nil
	for _, node := range network.Nodes {
		settings.Nodes = append(settings.Nodes, node.RPC)
	}
	if err := cli.WriteSettings(home, settings); err != nil {
		return err
	}

	// A root stays while it is from this chain, since readers keep their progress by it.
	if config, err := cli.HomeConfig(home); err != nil || !isOnChain(ctx, network, config.Trust) {
		first, _, err := node.FirstBlock(ctx)
		if err != nil {
			return err
		}
		if err := trustBlock(ctx, network, first); err != nil {
			return err
		}
	}
	for renewals := 0; ; renewals++ {
		err := verifiedRead(ctx, network)
		if !errors.Is(err, client.ErrTrustExpired) && !errors.Is(err, errReset) || renewals == trustRenewals {
			return err
		}
		height, err := node.Height(ctx)
		if err != nil {
			return err
		}
		if err := network.WaitHeight(ctx, height+1); err != nil {
			return err
		}
		if err := trustBlock(ctx, network, height+1); err != nil {
			return err
		}
	}
}

// rootAt reads a block from inside the process, so nothing stands between it and the chain.
func rootAt(ctx context.Context, network *devnet.Network, height int64) (client.TrustRoot, error) {
	node, err := network.Nodes[0].Client()
	if err != nil {
		return client.TrustRoot{}, err
	}
	block, err := node.Block(ctx, &height)
	if err != nil {
		return client.TrustRoot{}, err
	}
	return client.TrustRoot{ChainID: network.ChainID(), Height: height, Hash: block.BlockID.Hash}, nil
}

func isOnChain(ctx context.Context, network *devnet.Network, root client.TrustRoot) bool {
	actual, err := rootAt(ctx, network, root.Height)
	return err == nil && actual.ChainID == root.ChainID && bytes.Equal(actual.Hash, root.Hash)
}

func trustBlock(ctx context.Context, network *devnet.Network, height int64) error {
	root, err := rootAt(ctx, network, height)
	if err != nil {
		return err
	}
	return cli.WriteTrustRoot(network.Home(), root)
}

// errReset is possible because a chain that starts again has the same first block as before.
var errReset = errors.New("the readers' saved header is from before the chain was reset")

// verifiedRead proves the journal, or that there is none yet.
func verifiedRead(ctx context.Context, network *devnet.Network) error {
	config, err := cli.HomeConfig(network.Home())
	if err != nil {
		return err
	}
	saved, err := client.SavedHeader(config)
	if err != nil {
		return err
	}
	if saved != nil && !isOnChain(ctx, network, client.TrustRoot{ChainID: saved.ChainID, Height: saved.Height, Hash: saved.Hash()}) {
		return errReset
	}
	config.Timeout, config.MaxAge = firstReadTimeout, 0
	reader, err := client.Dial(ctx, config)
	if err == nil {
		defer reader.Close()
		_, err = reader.Provable(ctx, types.JournalID)
	}
	if err != nil && !errors.Is(err, client.ErrNotFound) {
		return fmt.Errorf("try a verified read: %w", err)
	}
	return nil
}
