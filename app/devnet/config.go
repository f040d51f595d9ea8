package devnet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"cosmossdk.io/log"

	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"

	"github.com/vstream-zone/vstream/app"
)

const (
	// Key names the funded key that every chain has. It also holds all the voting power.
	Key = "dev"
	// DefaultChainID is the chain ID where [Config] gives none.
	DefaultChainID = "vstream-dev"
	// MaxValidators is how many nodes fit into a port range.
	MaxValidators = 10

	portRange = 50
)

// Config describes a network. ChainID, Validators, Ticker, Keys and the edits of the genesis
// shape a new chain and have no effect on one that is resumed.
type Config struct {
	// Home holds the first node and the keyring. Further nodes are in folders below it.
	Home string
	// PortBase is the first of 50 ports on 127.0.0.1. The first node serves RPC there, gRPC on
	// the next and REST on the one after. PortBase+3 and +4 are left free.
	PortBase int
	// BlockTime is the pause after each block, at least 1 ms.
	BlockTime time.Duration
	// KeepVersions prunes all but about so many heights of state, every 10 blocks. The SDK keeps
	// at least 2. Zero keeps everything.
	KeepVersions uint64
	// Logger receives the logs of all nodes. Nil drops them.
	Logger log.Logger

	// ChainID defaults to [DefaultChainID].
	ChainID string
	// Validators is the number of nodes, all with the same power. It defaults to 1.
	Validators int
	// Ticker makes the chain publish to ticker/blocks in each block.
	Ticker bool
	// Keys names funded keys to create beside [Key].
	Keys []string
	// EditState changes the modules' genesis; see [app.Encoding.EditGenesis].
	EditState func(app.Encoding, app.GenesisState) error
	// EditGenesis changes the rest of the genesis file, such as the initial height.
	EditGenesis func(*genutiltypes.AppGenesis)
}

// Validate reports a setting that is out of range.
func (c Config) Validate() error {
	switch {
	case c.Home == "":
		return errors.New("the home folder is not set")
	case c.PortBase < 1 || c.PortBase > 1<<16-portRange:
		return fmt.Errorf("the port base must be from 1 to %d, not %d", 1<<16-portRange, c.PortBase)
	case c.BlockTime < time.Millisecond:
		return fmt.Errorf("the block time must be at least 1ms, not %s", c.BlockTime)
	case c.KeepVersions > math.MaxInt32:
		return fmt.Errorf("the versions to keep must be at most %d, or 0 for all, not %d", math.MaxInt32, c.KeepVersions)
	case c.Validators < 0 || c.Validators > MaxValidators:
		return fmt.Errorf("the number of validators must be from 1 to %d, not %d", MaxValidators, c.Validators)
	case !chainIDPattern.MatchString(cmp.Or(c.ChainID, DefaultChainID)):
		return fmt.Errorf("the chain ID must be at most 50 letters, digits, '.', '_' or '-', not %q", c.ChainID)
	}
	return nil
}

var chainIDPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,50}$`)

func (c Config) withDefaults() Config {
	c.ChainID = cmp.Or(c.ChainID, DefaultChainID)
	c.Validators = cmp.Or(c.Validators, 1)
	if c.Logger == nil {
		c.Logger = log.NewNopLogger()
	}
	return c
}

// nodeHome returns the home of a network's node, counting from 0.
func nodeHome(home string, index int) string {
	if index == 0 {
		return home
	}
	return filepath.Join(home, "validators", strconv.Itoa(index))
}

// addresses are where a node listens, each as host:port.
type addresses struct{ rpc, grpc, rest, p2p string }

func (c Config) addresses(index int) addresses {
	at := func(offset int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(c.PortBase+offset)) }
	if index == 0 {
		return addresses{rpc: at(0), grpc: at(1), rest: at(2), p2p: at(5)}
	}
	first := 2 + 4*index
	return addresses{rpc: at(first), grpc: at(first + 1), rest: at(first + 2), p2p: at(first + 3)}
}
