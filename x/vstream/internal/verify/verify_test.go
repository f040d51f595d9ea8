package verify

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	cmtjson "github.com/cometbft/cometbft/libs/json"
	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	cmttypes "github.com/cometbft/cometbft/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/log"
	"cosmossdk.io/store/metrics"
	"cosmossdk.io/store/rootmulti"
	storetypes "cosmossdk.io/store/types"

	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func vectors(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(needs.Vectors(t), pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func readJSON(t *testing.T, path string, unmarshal func([]byte, any) error, into any) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, unmarshal(text, into), path)
}

func TestICS23Vectors(t *testing.T) {
	for folder, format := range map[string]string{"iavl": storeFormat, "tendermint": multistoreFormat} {
		for _, path := range vectors(t, "ics23/"+folder+"/*.json") {
			var file map[string]string
			readJSON(t, path, json.Unmarshal, &file)
			field := func(name string) []byte {
				raw, err := hex.DecodeString(file[name])
				require.NoError(t, err)
				return raw
			}
			op := cmtcrypto.ProofOp{Type: format, Key: field("key"), Data: field("proof")}
			root, err := step(op, format, op.Key, field("value"))
			require.NoError(t, err, path)
			require.Equal(t, field("root"), root, path)

			_, err = step(op, format, op.Key, append(field("value"), 1))
			require.Error(t, err, path)
			if file["value"] != "" {
				_, err = step(op, format, op.Key, nil)
				require.Error(t, err, path)
			}
		}
	}
}

func TestLightClientVectors(t *testing.T) {
	type block struct {
		SignedHeader *cmttypes.SignedHeader `json:"signed_header"`
		Validators   *cmttypes.ValidatorSet `json:"validator_set"`
		Next         *cmttypes.ValidatorSet `json:"next_validator_set"`
		Period       int64                  `json:"trusting_period"`
	}
	light := func(header *cmttypes.SignedHeader, set *cmttypes.ValidatorSet) *cmttypes.LightBlock {
		for i, signature := range header.Commit.Signatures {
			if signature.BlockIDFlag == cmttypes.BlockIDFlagAbsent { // the files spell its empty time as the Unix epoch
				header.Commit.Signatures[i] = cmttypes.NewCommitSigAbsent()
			}
		}
		sorted, _ := cmttypes.ValidatorSetFromExistingValidators(set.Validators) // an empty set makes a malformed block
		return &cmttypes.LightBlock{SignedHeader: header, ValidatorSet: sorted}
	}
	for _, path := range vectors(t, "light-client/*.json") {
		var file struct {
			Initial block `json:"initial"`
			Input   []struct {
				Block   block     `json:"block"`
				Now     time.Time `json:"now"`
				Verdict string    `json:"verdict"`
			} `json:"input"`
		}
		readJSON(t, path, func(text []byte, into any) error { // the files come from the Rust client, which names one field differently
			return cmtjson.Unmarshal(bytes.ReplaceAll(text, []byte(`"part_set_header"`), []byte(`"parts"`)), into)
		}, &file)
		trusted := light(file.Initial.SignedHeader, file.Initial.Next)
		for i, input := range file.Input {
			r := rules{chainID: trusted.ChainID, trustingPeriod: time.Duration(file.Initial.Period), now: func() time.Time { return input.Now }}
			untrusted := light(input.Block.SignedHeader, input.Block.Validators)
			err := r.checkForm(untrusted, untrusted.Height)
			if err == nil {
				err = r.step(trusted, untrusted)
			}
			verdict := "INVALID"
			if errors.Is(err, errTooFar) {
				verdict = "NOT_ENOUGH_TRUST"
			} else if err == nil {
				verdict, trusted = "SUCCESS", light(input.Block.SignedHeader, input.Block.Next)
			}
			require.Equal(t, input.Verdict, verdict, "%s step %d: %v", filepath.Base(path), i, err)
		}
	}
}

func TestPublicNetworkHeaders(t *testing.T) {
	load := func(height string) *cmttypes.LightBlock {
		var commit coretypes.ResultCommit
		var validators coretypes.ResultValidators
		for name, into := range map[string]any{"commit": &commit, "validators": &validators} {
			var reply struct{ Result json.RawMessage }
			readJSON(t, vectors(t, "headers/mocha-4-"+height+"-"+name+".json")[0], json.Unmarshal, &reply)
			require.NoError(t, cmtjson.Unmarshal(reply.Result, into))
		}
		set, err := cmttypes.ValidatorSetFromExistingValidators(validators.Validators)
		require.NoError(t, err)
		return &cmttypes.LightBlock{SignedHeader: &commit.SignedHeader, ValidatorSet: set}
	}
	first, second, adjacent, large := load("10000"), load("10500"), load("10501"), load("157001")
	r := rules{chainID: "mocha-4", trustingPeriod: 365 * 24 * time.Hour, now: func() time.Time { return large.Time.Add(time.Second) }}
	for _, block := range []*cmttypes.LightBlock{first, second, adjacent, large} {
		require.NoError(t, r.checkForm(block, block.Height))
	}
	require.NoError(t, r.step(first, second))
	require.NoError(t, r.step(second, adjacent))
	if err := r.step(adjacent, large); err != nil {
		require.ErrorIs(t, err, errTooFar, "its own 100 validators signed it")
	}
	require.Error(t, r.step(second, first))
	adjacent.Commit.Signatures[0].Signature[0] ^= 1
	require.Error(t, r.step(second, adjacent))
}

// FuzzProof demands that no bytes prove anything but what the store holds.
func FuzzProof(f *testing.F) {
	key := storetypes.NewKVStoreKey(types.StoreKey)
	store := rootmulti.NewStore(dbm.NewMemDB(), log.NewNopLogger(), metrics.NewNoOpMetrics())
	store.MountStoreWithDB(key, storetypes.StoreTypeIAVL, nil)
	store.MountStoreWithDB(storetypes.NewKVStoreKey("bank"), storetypes.StoreTypeIAVL, nil)
	require.NoError(f, store.LoadLatestVersion())
	held := map[string][]byte{"a/a": []byte("1"), "a/c": []byte("2"), "a/e": []byte("3")}
	for id, value := range held {
		store.GetKVStore(key).Set(types.StreamKey(id), value)
	}
	commit := store.Commit()

	for _, id := range []string{"a/0", "a/a", "a/b", "a/c", "a/z"} {
		res, err := store.Query(&storetypes.RequestQuery{Path: "/vstream/key", Data: types.StreamKey(id), Height: commit.Version, Prove: true})
		require.NoError(f, err)
		require.NoError(f, Proof(commit.Hash, id, source.Proof{Value: res.Value, Ops: res.ProofOps}))
		f.Add(id, res.Value, res.ProofOps.Ops[0].Data, res.ProofOps.Ops[1].Data)
		f.Add("a/e", res.Value, res.ProofOps.Ops[0].Data, res.ProofOps.Ops[1].Data)
	}
	f.Fuzz(func(t *testing.T, id string, value, inner, outer []byte) {
		ops := &cmtcrypto.ProofOps{Ops: []cmtcrypto.ProofOp{
			{Type: storeFormat, Key: types.StreamKey(id), Data: inner},
			{Type: multistoreFormat, Key: []byte(types.StoreKey), Data: outer},
		}}
		if Proof(commit.Hash, id, source.Proof{Value: value, Ops: ops}) == nil {
			require.True(t, bytes.Equal(held[id], value), "%q was proved to hold %q", id, value)
		}
	})
}
