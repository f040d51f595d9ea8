// Package simchain is a chain for quick, deterministic tests of readers. The real
// module runs in a real BaseApp on an IAVL store in memory, and generated validators
// sign real CometBFT headers. There is no consensus engine: the test makes each block.
//
// As on any chain, the state of height H is proved by header H+1, so make one more
// block after the last that publishes.
package simchain

import (
	"slices"
	"sync"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	cmttypes "github.com/cometbft/cometbft/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Options describe a new chain. The zero value is a usable one.
type Options struct {
	// ChainID defaults to "simchain".
	ChainID string
	// InitialHeight is the height of the first block, 1 by default.
	InitialHeight int64
	// Genesis defaults to the module's own. [Chain.Export] makes one.
	Genesis *types.GenesisState
	// Format1 starts the chain without the log, until [Chain.StartLog].
	Format1 bool
	// Validators default to NewValidators(0, 4).
	Validators []Validator
	// Clock gives each block's time, and defaults to [time.Now]. A time that is not
	// after the previous block's is moved to a microsecond after it.
	Clock func() time.Time
}

// Block describes one block. The zero value is an empty one.
type Block struct {
	// Begin runs before the transactions and the module's EndBlocker.
	Begin func(sdk.Context)
	// Msgs run as one unsigned transaction each, and must succeed.
	Msgs []sdk.Msg
	// Late runs after the module's EndBlocker.
	Late func(sdk.Context)
	// Time replaces the clock's.
	Time time.Time
	// NextValidators sign from the next block on, in place of the present set.
	NextValidators []Validator
}

// Chain is a sequence of blocks. Its methods are safe for concurrent use, and fail
// the test if they go wrong.
type Chain struct {
	tb      testing.TB
	options Options

	making sync.Mutex // held while a block is made; taken before any other lock
	app    *app

	mu     sync.RWMutex
	blocks []*record // from InitialHeight on
	nodes  []*Node
}

// record is a committed block, and never changes.
type record struct {
	meta          *cmttypes.BlockMeta
	commit        *cmttypes.Commit
	signers, next *signers
	results       *abci.ResponseFinalizeBlock
}

// New returns a chain with no blocks yet.
func New(tb testing.TB, options Options) *Chain {
	tb.Helper()
	if options.ChainID == "" {
		options.ChainID = "simchain"
	}
	if options.Genesis == nil {
		options.Genesis = types.DefaultGenesis()
	}
	if len(options.Validators) == 0 {
		options.Validators = NewValidators(0, 4)
	}
	if options.Clock == nil {
		options.Clock = time.Now
	}
	options.InitialHeight = max(options.InitialHeight, 1)

	a, err := newApp(dbm.NewMemDB(), options.ChainID)
	require.NoError(tb, err)
	require.NoError(tb, a.initChain(options))
	return &Chain{tb: tb, options: options, app: a}
}

// ID returns the chain ID.
func (c *Chain) ID() string { return c.options.ChainID }

// Height returns the height of the newest block, or 0 before the first.
func (c *Chain) Height() int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.blocks) == 0 {
		return 0
	}
	return c.options.InitialHeight + int64(len(c.blocks)) - 1
}

// Publisher returns the publisher of a module's namespace, claiming it if need be.
// It belongs to this chain: a branch has its own.
func (c *Chain) Publisher(namespace string) keeper.Publisher { return c.app.publisher(namespace) }

// Block makes a block in which begin, if not nil, runs before the module's
// EndBlocker. It returns the block's height.
func (c *Chain) Block(begin func(sdk.Context)) int64 {
	c.tb.Helper()
	return c.Commit(Block{Begin: begin})
}

// Publish makes a block that appends values to the module stream with this ID, and
// returns its height.
func (c *Chain) Publish(id string, value string, more ...string) int64 {
	c.tb.Helper()
	namespace, name := splitID(id)
	rest := make([][]byte, len(more))
	for i := range more {
		rest[i] = []byte(more[i])
	}
	return c.Block(func(ctx sdk.Context) {
		_, err := c.Publisher(namespace).UpdateState(ctx, name, []byte(value), rest...)
		require.NoError(c.tb, err)
	})
}

// StartLog makes a block that upgrades the chain to format 2, and returns its height.
func (c *Chain) StartLog() int64 {
	c.tb.Helper()
	return c.Block(func(ctx sdk.Context) { require.NoError(c.tb, c.app.keeper.StartLog(ctx)) })
}

// Advance makes n empty blocks, and returns the height reached.
func (c *Chain) Advance(n int) int64 {
	c.tb.Helper()
	for range n {
		c.Commit(Block{})
	}
	return c.Height()
}

// Run makes an empty block at each interval, until stop is called or the test ends.
func (c *Chain) Run(interval time.Duration) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(interval); ; {
			select {
			case <-quit:
				return
			case <-tick:
				c.Commit(Block{})
			}
		}
	}()
	stop = sync.OnceFunc(func() { close(quit); <-done })
	c.tb.Cleanup(stop)
	return stop
}

// Commit makes a block, announces it on every node, and returns its height.
func (c *Chain) Commit(block Block) int64 {
	c.tb.Helper()
	c.making.Lock()
	defer c.making.Unlock()

	previous := c.record(c.Height())
	draft := c.draft(previous, block)
	txs, err := c.app.encode(block.Msgs)
	require.NoError(c.tb, err)
	made, err := draft.sign(txs)
	require.NoError(c.tb, err)
	made.results, err = c.app.execute(made.meta, txs, block)
	require.NoError(c.tb, err)

	c.mu.Lock()
	c.blocks = append(c.blocks, made)
	nodes := slices.Clone(c.nodes)
	c.mu.Unlock()
	for _, node := range nodes {
		node.announce()
	}
	for i, result := range made.results.TxResults {
		require.Zerof(c.tb, result.Code, "message %d failed: %s", i, result.Log)
	}
	return made.meta.Header.Height
}

// LightBlock returns the signed header and the validators of a height.
func (c *Chain) LightBlock(height int64) *cmttypes.LightBlock {
	c.tb.Helper()
	r := c.mustRecord(height)
	header := r.meta.Header
	return &cmttypes.LightBlock{
		SignedHeader: &cmttypes.SignedHeader{Header: &header, Commit: r.commit.Clone()},
		ValidatorSet: r.signers.set.Copy(),
	}
}

// TrustRoot returns a height and the hash of its header. Height 0 is the first block.
func (c *Chain) TrustRoot(height int64) (int64, []byte) {
	c.tb.Helper()
	if height == 0 {
		height = c.options.InitialHeight
	}
	return height, slices.Clone(c.mustRecord(height).meta.BlockID.Hash)
}

// Export returns the module's newest state, for [Options.Genesis].
func (c *Chain) Export() *types.GenesisState {
	c.tb.Helper()
	genesis, err := c.app.export()
	require.NoError(c.tb, err)
	return genesis
}

// Branch returns a chain that shares this one's blocks up to and including height,
// and has none after it yet. The same validators sign both, so blocks made on each
// are an equivocation.
func (c *Chain) Branch(height int64) *Chain {
	c.tb.Helper()
	c.making.Lock()
	defer c.making.Unlock()
	c.mustRecord(height)
	a, err := c.app.copyAt(height)
	require.NoError(c.tb, err)
	shared := slices.Clone(c.blocks[:height-c.options.InitialHeight+1])
	return &Chain{tb: c.tb, options: c.options, app: a, blocks: shared}
}

// record returns nil for a height that the chain lacks.
func (c *Chain) record(height int64) *record {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if i := height - c.options.InitialHeight; 0 <= i && i < int64(len(c.blocks)) {
		return c.blocks[i]
	}
	return nil
}

func (c *Chain) mustRecord(height int64) *record {
	c.tb.Helper()
	r := c.record(height)
	require.NotNilf(c.tb, r, "the chain has no block %d; its newest is %d", height, c.Height())
	return r
}
