package main

import (
	"cmp"
	"maps"
	"slices"

	dbm "github.com/cosmos/cosmos-db"

	"cosmossdk.io/log/v2"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/baseapp/txnrunner"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	"github.com/cosmos/cosmos-sdk/store/v2/rootmulti"
	storetypes "github.com/cosmos/cosmos-sdk/store/v2/types"

	vstreamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

func init() {
	wirings["block-stm"] = withBlockSTM(func(keys []storetypes.StoreKey) []storetypes.StoreKey { return keys })

	// The runner takes a missing store for the first on its list: another module's, or vstream's own.
	wirings["block-stm-without-transient"] = withBlockSTM(withoutTransient)
	wirings["block-stm-without-transient-reversed"] = withBlockSTM(func(keys []storetypes.StoreKey) []storetypes.StoreKey {
		slices.Reverse(keys)
		return withoutTransient(keys)
	})
}

func withoutTransient(keys []storetypes.StoreKey) []storetypes.StoreKey {
	return slices.DeleteFunc(keys, func(key storetypes.StoreKey) bool { return key.Name() == vstreamtypes.TransientStoreKey })
}

// withBlockSTM runs transactions in parallel. edit stands for a mistake in the list of stores.
func withBlockSTM(edit func([]storetypes.StoreKey) []storetypes.StoreKey) wiring {
	return func(logger log.Logger, db dbm.DB, settings servertypes.AppOptions, options []func(*baseapp.BaseApp)) *App {
		const workers = 4
		app := wireByHand(logger, db, settings, options)

		mounted := app.CommitMultiStore().(*rootmulti.Store).StoreKeysByName()
		keys := slices.SortedFunc(maps.Values(mounted), func(a, b storetypes.StoreKey) int { return cmp.Compare(a.Name(), b.Name()) })
		keys = edit(keys)
		app.SetDisableBlockGasMeter(true)
		app.SetBlockSTMTxRunner(txnrunner.NewSTMRunner(app.txConfig.TxDecoder(), keys, workers, false, nil))
		return app
	}
}
