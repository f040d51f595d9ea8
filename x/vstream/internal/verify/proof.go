// Package verify decides what to believe: headers, by CometBFT's light-client rules
// from a trust root, and cells, by ICS-23 proofs against those headers.
package verify

import (
	"errors"
	"fmt"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	ics23 "github.com/cosmos/ics23/go"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The formats of a proof's two steps, as every SDK line names them.
const (
	storeFormat      = "ics23:iavl"
	multistoreFormat = "ics23:simple"
)

var specs = map[string]*ics23.ProofSpec{storeFormat: ics23.IavlSpec, multistoreFormat: ics23.TendermintSpec}

// Proof checks that the state with the given app hash holds proof.Value under the
// stream's key, or nothing if that is empty. The store, the key and the proof
// formats are ours, whatever the proof names. Its error is a [*pool.Lie].
func Proof(appHash []byte, id string, proof source.Proof) error {
	return prove(appHash, id, types.StreamKey(id), proof)
}

// Log is Proof for the log's head. It returns nil if the chain has none.
func Log(appHash []byte, proof source.Proof) (*journal.Log, error) {
	if err := prove(appHash, "the log", types.LogKey(), proof); err != nil || len(proof.Value) == 0 {
		return nil, err
	}
	return journal.DecodeLog(proof.Value)
}

// StakingParams is Proof for the params of x/staking.
func StakingParams(appHash []byte, proof source.Proof) error {
	return proveIn(appHash, "the staking params", source.StakingStore, []byte(source.StakingParamsKey), proof)
}

func prove(appHash []byte, id string, key []byte, proof source.Proof) error {
	return proveIn(appHash, id, types.StoreKey, key, proof)
}

func proveIn(appHash []byte, id, store string, key []byte, proof source.Proof) error {
	err := checkProof(appHash, store, key, proof)
	if err == nil {
		return nil
	}
	lie := &pool.Lie{Reason: fmt.Sprintf("its proof of %s does not hold against app hash %X: %.300q", id, appHash, err.Error())}
	if proof.Ops != nil {
		lie.Evidence, _ = proof.Ops.Marshal() // it was just decoded
	}
	return lie
}

func checkProof(appHash []byte, store string, key []byte, proof source.Proof) error {
	ops := proof.Ops.GetOps()
	if len(ops) != 2 {
		return fmt.Errorf("it has %d steps, not 2", len(ops))
	}
	storeRoot, err := step(ops[0], storeFormat, key, proof.Value)
	if err != nil {
		return err
	}
	root, err := step(ops[1], multistoreFormat, []byte(store), storeRoot)
	if err != nil {
		return err
	}
	if string(root) != string(appHash) {
		return fmt.Errorf("it leads to %X", root)
	}
	return nil
}

// step checks one ICS-23 proof that key has the value, or is absent if the value is
// empty, and returns the root that it leads to.
func step(op cmtcrypto.ProofOp, format string, key, value []byte) (root []byte, err error) {
	defer recoverAs(&err)
	if op.Type != format || string(op.Key) != string(key) {
		return nil, fmt.Errorf("it is a proof of type %q for key %q, not %q for %q", op.Type, op.Key, format, key)
	}
	var proof ics23.CommitmentProof
	if err := proof.Unmarshal(op.Data); err != nil {
		return nil, err
	}
	// Nodes never send batch or compressed proofs, and those can expand without bound.
	exists, absent := proof.GetExist(), proof.GetNonexist()
	if len(value) > 0 && exists == nil || len(value) == 0 && absent == nil {
		return nil, errors.New("it is not a plain proof of what was answered")
	}
	if root, err = proof.Calculate(); err != nil {
		return nil, err
	}
	if exists != nil {
		return root, exists.Verify(specs[format], root, key, value)
	}
	return root, absent.Verify(specs[format], root, key)
}

// recoverAs turns a library's panic over hostile input into an error.
func recoverAs(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("malformed: %v", r)
	}
}
