package verify

import (
	"slices"
	"testing"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	dbm "github.com/cosmos/cosmos-db"
	ics23 "github.com/cosmos/ics23/go"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/log"
	"cosmossdk.io/store/metrics"
	"cosmossdk.io/store/rootmulti"
	storetypes "cosmossdk.io/store/types"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// FuzzNext checks that no proof of absence makes a list pass over a stream. Besides changing
// its bytes, a liar may take the proofs of any two keys, or of none, for the neighbours.
func FuzzNext(f *testing.F) {
	storeKey := storetypes.NewKVStoreKey(types.StoreKey)
	store := rootmulti.NewStore(dbm.NewMemDB(), log.NewNopLogger(), metrics.NewNoOpMetrics())
	store.MountStoreWithDB(storeKey, storetypes.StoreTypeIAVL, nil)
	require.NoError(f, store.LoadLatestVersion())
	ids := []string{"a/a", "a/aa", "a/b", "a/b/c", "a/d", "b/a", "b/b"}
	keys := [][]byte{types.LogKey()}
	for _, id := range ids {
		keys = append(keys, types.StreamKey(id))
	}
	for _, key := range keys {
		store.GetKVStore(storeKey).Set(key, key)
	}
	commit := store.Commit()
	query := func(key []byte) *storetypes.ResponseQuery {
		res, err := store.Query(&storetypes.RequestQuery{Path: "/vstream/key", Data: key, Height: commit.Version, Prove: true})
		require.NoError(f, err)
		return res
	}
	multistore := query(keys[0]).ProofOps.Ops[1]
	neighbours := []*ics23.ExistenceProof{nil}
	for _, key := range keys {
		var proof ics23.CommitmentProof
		require.NoError(f, proof.Unmarshal(query(key).ProofOps.Ops[0].Data))
		neighbours = append(neighbours, proof.GetExist())
	}

	check := func(tb testing.TB, key string, data []byte) (accepted bool) {
		ops := []cmtcrypto.ProofOp{{Type: storeFormat, Key: types.StreamKey(key), Data: data}, multistore}
		id, proof, err := Next(commit.Hash, key, source.Proof{Ops: &cmtcrypto.ProofOps{Ops: ops}})
		if err != nil {
			return false
		}
		next, held := slices.BinarySearch(ids, key)
		require.False(tb, held, "%q was proved absent", key)
		if next == len(ids) {
			require.Empty(tb, id)
			return true
		}
		require.Equal(tb, ids[next], id)
		require.Equal(tb, types.StreamKey(id), proof.Value)
		require.NoError(tb, Proof(commit.Hash, id, proof))
		return true
	}
	for i, id := range append([]string{""}, ids...) {
		key := id + source.JustAfter
		honest := query(types.StreamKey(key)).ProofOps.Ops[0].Data
		require.True(f, check(f, key, honest), key)
		f.Add(key, honest, byte(i+1), byte(i+3))
	}
	f.Fuzz(func(t *testing.T, key string, data []byte, left, right byte) {
		check(t, key, data)
		absence := &ics23.NonExistenceProof{Left: neighbours[int(left)%len(neighbours)], Right: neighbours[int(right)%len(neighbours)]}
		spliced, err := (&ics23.CommitmentProof{Proof: &ics23.CommitmentProof_Nonexist{Nonexist: absence}}).Marshal()
		require.NoError(t, err)
		check(t, key, spliced)
	})
}
