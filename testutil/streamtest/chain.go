// Package streamtest runs x/vstream's keeper on a real IAVL store, with no app and
// no node, so that a module's unit test can publish, step through blocks and read
// back what its readers would get.
package streamtest

import (
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"

	"cosmossdk.io/core/header"
	"cosmossdk.io/log"
	"cosmossdk.io/store/metrics"
	"cosmossdk.io/store/rootmulti"
	storetypes "cosmossdk.io/store/types"

	addresscodec "github.com/cosmos/cosmos-sdk/codec/address"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/address"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const chainID = "streamtest"

// The clock is fixed, so digests are the same in every run.
const (
	genesisUnix = 1_700_000_000
	blockTime   = 5 * time.Second
)

// TB is the part of [testing.TB] through which a [Chain] reports failure.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Chain is a store that keeps every version, and a block in progress. It is not
// safe for concurrent use.
type Chain struct {
	// Keeper hands out publishers, and backs the Msg and Query servers.
	Keeper *keeper.Keeper
	// Authority is the address that may change the params: that of the gov module.
	Authority string

	t        TB
	key      *storetypes.KVStoreKey
	store    *rootmulti.Store
	block    storetypes.CacheMultiStore
	ctx      sdk.Context
	first    int64
	imported map[string]*types.StreamCell
}

// Option changes how [New] starts a chain.
type Option func(*config)

type config struct {
	keys    []storetypes.StoreKey
	genesis *types.GenesisState
	height  int64
	format1 bool
}

// WithStores mounts more KV, transient or memory stores, such as those of the module under test.
func WithStores(keys ...storetypes.StoreKey) Option {
	return func(c *config) { c.keys = append(c.keys, keys...) }
}

// WithGenesis replaces the default genesis. Nil leaves the module uninitialized, as
// a genesis file without an entry for it does.
func WithGenesis(genesis *types.GenesisState) Option {
	return func(c *config) { c.genesis = genesis }
}

// WithInitialHeight sets the height of the first block. The default is 1.
func WithInitialHeight(height int64) Option {
	return func(c *config) { c.height = height }
}

// WithFormat1 starts the chain without the log, as one that has yet to be upgraded.
// Keeper.StartLog starts it.
func WithFormat1() Option {
	return func(c *config) { c.format1 = true }
}

// New returns a chain whose first block is in progress. Its addresses have the
// prefix of the SDK's global configuration.
func New(t TB, options ...Option) *Chain {
	t.Helper()
	cfg := config{genesis: types.DefaultGenesis(), height: 1}
	for _, option := range options {
		option(&cfg)
	}
	c := &Chain{
		t:        t,
		key:      storetypes.NewKVStoreKey(types.StoreKey),
		store:    rootmulti.NewStore(dbm.NewMemDB(), log.NewNopLogger(), metrics.NewNoOpMetrics()),
		first:    max(cfg.height, 1),
		imported: map[string]*types.StreamCell{},
	}
	transientKey := storetypes.NewTransientStoreKey(types.TransientStoreKey)
	for _, key := range append(cfg.keys, c.key, transientKey) {
		c.store.MountStoreWithDB(key, storeType(key), nil)
	}
	c.store.SetIAVLSyncPruning(true) // or each store starts a goroutine that never ends
	c.check(c.store.LoadLatestVersion())
	if c.first > 1 {
		c.check(c.store.SetInitialVersion(c.first))
	}

	codec := addresscodec.NewBech32Codec(sdk.GetConfig().GetBech32AccountAddrPrefix())
	var err error
	c.Authority, err = codec.BytesToString(address.Module("gov"))
	c.check(err)
	c.Keeper = keeper.NewKeeper(c.key, transientKey, codec, c.Authority)
	c.begin(c.first, time.Unix(genesisUnix, 0))
	if cfg.genesis != nil {
		c.check(c.Keeper.InitGenesis(c.ctx, cfg.genesis))
		for _, stream := range cfg.genesis.Streams {
			c.imported[stream.ID] = stream.Cell
		}
	}
	if cfg.format1 {
		c.block.GetKVStore(c.key).Delete(types.LogKey())
	}
	return c
}

func storeType(key storetypes.StoreKey) storetypes.StoreType {
	switch key.(type) {
	case *storetypes.TransientStoreKey:
		return storetypes.StoreTypeTransient
	case *storetypes.MemoryStoreKey:
		return storetypes.StoreTypeMemory
	}
	return storetypes.StoreTypeIAVL
}

func (c *Chain) begin(height int64, at time.Time) {
	c.block = c.store.CacheMultiStore()
	c.ctx = sdk.NewContext(c.block, cmtproto.Header{ChainID: chainID, Height: height, Time: at}, false, log.NewNopLogger()).
		WithHeaderInfo(header.Info{ChainID: chainID, Height: height, Time: at}).
		WithExecMode(sdk.ExecModeFinalize)
}

// Context returns the context of the block in progress as a block hook gets it,
// with no gas limit and no rollback. It is good until the block is committed.
func (c *Chain) Context() sdk.Context { return c.ctx }

// Tx runs fn as a transaction of the block in progress, with a gas meter of its
// own. If fn fails, its writes and events are dropped.
func (c *Chain) Tx(fn func(sdk.Context) error) (gasUsed uint64, err error) {
	ctx, write := c.ctx.WithGasMeter(storetypes.NewInfiniteGasMeter()).CacheContext()
	if err = fn(ctx); err == nil {
		write()
	}
	return ctx.GasMeter().GasConsumed(), err
}

// NextBlock runs vstream's EndBlocker and then [Chain.Commit].
func (c *Chain) NextBlock() sdk.Events {
	c.t.Helper()
	c.check(c.Keeper.EndBlock(c.ctx))
	return c.Commit()
}

// Commit commits the block as it stands, returns its events, and begins the next
// one five seconds later. Tests that call Keeper.EndBlock themselves, to publish
// after it, use this in place of [Chain.NextBlock].
func (c *Chain) Commit() sdk.Events {
	events := c.ctx.EventManager().Events()
	c.block.Write()
	c.store.SetCommitHeader(c.ctx.BlockHeader())
	c.begin(c.store.Commit().Version+1, c.ctx.BlockTime().Add(blockTime))
	return events
}

// Height returns the height of the last committed block.
func (c *Chain) Height() int64 { return c.ctx.BlockHeight() - 1 }

// AppHash returns the root hash of all stores at [Chain.Height].
func (c *Chain) AppHash() []byte { return c.store.LastCommitID().Hash }

// QueryContext returns the context that a query at a committed height gets. Writes to it are dropped.
func (c *Chain) QueryContext(height int64) sdk.Context {
	c.t.Helper()
	stores, err := c.store.CacheMultiStoreWithVersion(height)
	c.check(err)
	return sdk.NewContext(stores, cmtproto.Header{ChainID: chainID, Height: height}, true, log.NewNopLogger())
}

// Prove returns the answer to a store query for a stream's key at [Chain.Height]:
// the cell or its absence, with an ICS-23 proof that leads to [Chain.AppHash].
func (c *Chain) Prove(id string) abci.ResponseQuery {
	c.t.Helper()
	res, err := c.store.Query(&storetypes.RequestQuery{
		Path: "/" + types.StoreKey + "/key", Data: types.StreamKey(id), Height: c.Height(), Prove: true,
	})
	c.check(err)
	return abci.ResponseQuery{Key: res.Key, Value: res.Value, ProofOps: res.ProofOps, Height: res.Height}
}

func (c *Chain) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("streamtest: %v", err)
	}
}
