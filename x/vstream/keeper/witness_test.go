package keeper_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	storetypes "cosmossdk.io/store/types"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// misrouted stands for Block-STM with a store left out of its list. "make test-lines" runs the real one.
type misrouted struct {
	storetypes.MultiStore
	route func(storetypes.StoreKey) storetypes.KVStore
}

func (m misrouted) GetKVStore(key storetypes.StoreKey) storetypes.KVStore { return m.route(key) }

func TestVanishedValuesStopTheBlock(t *testing.T) {
	drop := func(name string) func(*fixture) misrouted {
		return func(f *fixture) misrouted {
			stores := f.Context().MultiStore()
			dropped := stores.CacheMultiStore()
			return misrouted{stores, func(key storetypes.StoreKey) storetypes.KVStore {
				if key.Name() == name {
					return dropped.GetKVStore(key)
				}
				return stores.GetKVStore(key)
			}}
		}
	}
	for fault, misroute := range map[string]func(*fixture) misrouted{
		"transient writes are dropped": drop(types.TransientStoreKey),
		"stored writes are dropped":    drop(types.StoreKey),
		"transient writes displace the stored ones": func(f *fixture) misrouted {
			stores := drop(types.StoreKey)(f)
			return misrouted{stores, func(key storetypes.StoreKey) storetypes.KVStore {
				if key.Name() == types.TransientStoreKey {
					return f.Keeper.Store(f.Context())
				}
				return stores.GetKVStore(key)
			}}
		},
	} {
		for hooks, around := range map[string]func(*fixture){
			"alone":                             func(*fixture) {},
			"between hooks that use its stream": func(f *fixture) { f.update("a", "from a hook") },
		} {
			t.Run(fault+"/"+hooks, func(t *testing.T) {
				f := setup(t)
				f.NextBlock()
				around(f)
				f.must(f.pub.UpdateState(f.Context().WithMultiStore(misroute(f)).WithTxBytes([]byte("tx")), "a", []byte("lost")))
				around(f)
				err := f.Keeper.EndBlock(f.Context())
				require.ErrorContains(t, err, "staged in block 2 has vanished")
				require.ErrorContains(t, err, `give Block-STM's runner the key of every store, "vstream" and the transient "transient_vstream"`)
			})
		}
	}
}

func TestWitnessLeavesNoTrace(t *testing.T) {
	run := func(txBytes []byte) (appHash []byte, gas uint64) {
		f := setup(t)
		publish := func() {
			used, err := f.Tx(func(ctx sdk.Context) error {
				_, err := f.pub.UpdateState(ctx.WithTxBytes(txBytes), "a", nil)
				return err
			})
			require.NoError(t, err)
			gas += used
		}
		for range 2 {
			publish()
			publish()
			f.endBlock()
			publish() // as the simulator does
			f.NextBlock()
		}
		return f.AppHash(), gas
	}
	wantHash, wantGas := run(nil)
	hash, gas := run([]byte("tx"))
	require.Equal(t, wantHash, hash)
	require.Equal(t, wantGas, gas)
}

func TestWitnessOfAnUnflushedBlockStopsNoLaterOne(t *testing.T) {
	f := setup(t)
	f.must(f.pub.UpdateState(f.Context().WithTxBytes([]byte("tx")), "a", nil))
	f.Commit()
	f.NextBlock()
	require.Equal(t, []string{string(types.ParamsKey()), string(types.LogKey())}, f.Keeper.StoreKeys(f.Context()))
}
