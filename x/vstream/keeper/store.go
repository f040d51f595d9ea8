package keeper

import (
	"fmt"
	"reflect"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The SDK's store has one import path up to v0.53, and another from v0.54. This package
// imports neither, and so compiles with both. The types here say what it needs of them.

// StoreKey is a key of one of the SDK's stores.
type StoreKey interface {
	Name() string
	String() string
}

// isNil sees through the interface, to a key that was looked up in a map and not found.
func isNil(key StoreKey) bool { return key == nil || reflect.ValueOf(key).IsZero() }

// kvStore lacks iterators, whose type differs by line. Take those from the context's store.
type kvStore interface {
	Get(key []byte) []byte
	Has(key []byte) bool
	Set(key, value []byte)
	Delete(key []byte)
}

// mounted returns an unmetered store. It adds the remedy to the SDK's panic about one that it does not know.
func mounted(ctx *sdk.Context, key StoreKey) kvStore {
	defer func() {
		if cause := recover(); cause != nil {
			panic(fmt.Errorf("vstream: the store %q is not mounted; give the app's MountStores the very key that NewKeeper got: %v", key.Name(), cause))
		}
	}()
	return ctx.MultiStore().GetKVStore(key)
}

// streamsEnd returns the first key above those of the streams whose IDs start with a valid prefix.
func streamsEnd(prefix string) []byte {
	end := types.StreamKey(prefix)
	end[len(end)-1]++ // IDs are ASCII, so nothing carries
	return end
}
