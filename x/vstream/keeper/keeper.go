// Package keeper is the state machine of x/vstream. Values are staged in the
// transient store, which rolls back with the transaction, and each stream's cell
// is written once, in EndBlock.
//
// Other modules never hold the [Keeper], only a [Publisher] for their namespace.
package keeper

import (
	"fmt"

	"cosmossdk.io/core/address"

	"github.com/cosmos/cosmos-sdk/runtime"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The store's keys besides the streams', which start with 0x01.
var (
	// placeholderKey is set only on a chain whose genesis left the module out. An
	// empty tree could not prove that a stream is absent.
	placeholderKey = []byte{0x00}
	paramsKey      = types.ParamsKey()
	// unflushedKey holds the height of a block that has staged values or ran InitGenesis.
	// The flush deletes it, so it is committed only if the EndBlocker did not run.
	unflushedKey = []byte{0x03}
	logKey       = types.LogKey()
	// witnessKey holds the height of a block in which a transaction has staged values.
	// The flush deletes it too. See checkWitness.
	witnessKey = []byte{0x03, 0x01}
)

// Keeper owns the module's stores.
type Keeper struct {
	storeKey     StoreKey
	transientKey StoreKey
	addressCodec address.Codec
	authority    string
	claimed      map[string]bool // namespaces; written at wiring only
}

// NewKeeper is [New] with the key types of the SDK that the chain is built on, so that
// the compiler refuses a key of the wrong kind:
//
//	func NewKeeper(*storetypes.KVStoreKey, *storetypes.TransientStoreKey, address.Codec, string) *Keeper
var NewKeeper = newWithKeysOf(runtime.NewKVStoreService, runtime.NewTransientStoreService)

// newWithKeysOf only lends its arguments' types to the compiler.
func newWithKeysOf[KV, Transient StoreKey, A, B any](func(KV) A, func(Transient) B) func(KV, Transient, address.Codec, string) *Keeper {
	return func(storeKey KV, transientKey Transient, addressCodec address.Codec, authority string) *Keeper {
		return New(storeKey, transientKey, addressCodec, authority)
	}
}

// New returns a keeper whose params only authority may change. It takes store keys
// rather than store services because it charges gas by its own formula, and so needs
// the stores unmetered. It panics on a wiring mistake.
func New(storeKey, transientKey StoreKey, addressCodec address.Codec, authority string) *Keeper {
	if isNil(storeKey) || storeKey.Name() != types.StoreKey {
		panic("vstream: readers prove cells in the store named \"vstream\": pass the key made from types.StoreKey; " +
			"with depinject, name the module \"vstream\" and leave it out of OverrideStoreKeys and SkipStoreKeys")
	}
	if isNil(transientKey) {
		panic("vstream: no transient store: make a key from types.TransientStoreKey, mount it and pass it to NewKeeper")
	}
	if addressCodec == nil {
		panic("vstream: no address codec: create the account keeper first, and pass its AddressCodec() to NewKeeper")
	}
	if _, err := addressCodec.StringToBytes(authority); err != nil {
		panic(fmt.Errorf("vstream: authority %q is not an address of this chain; pass that of the gov module, with the chain's prefix: %w", authority, err))
	}
	return &Keeper{
		storeKey:     storeKey,
		transientKey: transientKey,
		addressCodec: addressCodec,
		authority:    authority,
		claimed:      map[string]bool{},
	}
}
