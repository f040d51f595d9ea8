package app

import (
	"fmt"
	"io"

	dbm "github.com/cosmos/cosmos-db"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/server"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
)

// DefaultNodeConfig returns the app.toml of a new node. Where it departs from the SDK's defaults,
// those can lose data or fork a node that serves queries.
func DefaultNodeConfig() *serverconfig.Config {
	config := serverconfig.DefaultConfig()
	config.MinGasPrices = "0" + Denom
	// See CheckBackend.
	config.AppDBBackend = string(dbm.PebbleDBBackend)
	// A gRPC simulation that races a block can leave a stale value in this cache, and consensus
	// would then build on it.
	config.InterBlockCache = false
	// The fast index stores every cell a second time, does nothing for reads of history, and
	// shows part of the next block to a listing that races a commit.
	config.IAVLDisableFastNode = true
	// This cache counts nodes, not bytes, and keeps replaced cells of up to half a megabyte.
	config.IAVLCacheSize = 20_000
	return config
}

// NodeDefaults returns the settings that [Open] falls back on, by their names in app.toml and on
// the command line.
func NodeDefaults() map[string]any {
	config := DefaultNodeConfig()
	return map[string]any{
		"app-db-backend":               config.AppDBBackend,
		server.FlagMinGasPrices:        config.MinGasPrices,
		server.FlagInterBlockCache:     config.InterBlockCache,
		server.FlagDisableIAVLFastNode: config.IAVLDisableFastNode,
		server.FlagIAVLCacheSize:       config.IAVLCacheSize,
		server.FlagMempoolMaxTxs:       config.Mempool.MaxTxs,
		server.FlagPruning:             config.Pruning,
		// Nothing stops background pruning before the database closes, or orders it with reads.
		server.FlagIAVLSyncPruning: true,
	}
}

// CheckBackend refuses a database backend that cannot hold the application's state.
func CheckBackend(backend string) error {
	switch dbm.BackendType(backend) {
	case dbm.PebbleDBBackend, dbm.RocksDBBackend, dbm.MemDBBackend:
		return nil
	case dbm.GoLevelDBBackend:
		return fmt.Errorf("app-db-backend %q is not safe: it reads an empty store as a missing one, which "+
			"breaks queries and restarts; set app-db-backend = %q in config/app.toml", backend, dbm.PebbleDBBackend)
	default:
		return fmt.Errorf("unknown app-db-backend %q: set app-db-backend = %q in config/app.toml", backend, dbm.PebbleDBBackend)
	}
}

// Open returns a node's application with the state of the given height, or of the latest one if
// height is 0. It takes over db, and closes it on failure. trace may be nil.
func Open(logger log.Logger, db dbm.DB, trace io.Writer, settings servertypes.AppOptions, height int64) (app *App, err error) {
	var opened io.Closer = db
	defer func() {
		// The SDK panics on bad settings and on a missing genesis file.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			_ = opened.Close() // The first error says more.
			app, err = nil, fmt.Errorf("open the application: %w", err)
		}
	}()

	settings = withDefaults{settings, NodeDefaults()}
	app = New(logger, db, settings, server.DefaultBaseappOptions(settings)...)
	opened = app
	app.SetCommitMultiStoreTracer(trace)
	if err := app.RegisterStreamingServices(settings, app.storeKeys); err != nil {
		return nil, err
	}
	if height == 0 {
		return app, app.LoadLatestVersion()
	}
	return app, app.LoadVersion(height)
}

type withDefaults struct {
	settings servertypes.AppOptions
	defaults map[string]any
}

func (w withDefaults) Get(key string) any {
	if value := w.settings.Get(key); value != nil && value != "" {
		return value
	}
	return w.defaults[key]
}
