package keeper

import (
	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"
)

// StoreKeys lists every key of the module's store.
func (k *Keeper) StoreKeys(ctx sdk.Context) (keys []string) {
	it := ctx.KVStore(k.storeKey).Iterator(nil, nil)
	defer it.Close()
	for ; it.Valid(); it.Next() {
		keys = append(keys, string(it.Key()))
	}
	return keys
}

// Store returns the module's store.
func (k *Keeper) Store(ctx sdk.Context) storetypes.KVStore { return ctx.KVStore(k.storeKey) }
