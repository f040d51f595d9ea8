package keeper

import sdk "github.com/cosmos/cosmos-sdk/types"

// StoreKeys lists every key of the module's store.
func (k *Keeper) StoreKeys(ctx sdk.Context) (keys []string) {
	it := ctx.KVStore(k.storeKey).Iterator(nil, nil)
	defer it.Close()
	for ; it.Valid(); it.Next() {
		keys = append(keys, string(it.Key()))
	}
	return keys
}
