// Package verify decides what to believe: headers, by CometBFT's light-client rules
// from a trust root, and cells, by ICS-23 proofs against those headers.
package verify

import (
	"errors"
	"fmt"

	"github.com/cometbft/cometbft/crypto/merkle"
	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"

	storetypes "cosmossdk.io/store/types"

	"github.com/vstream-zone/vstream/x/vstream/client/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Proof checks that the state with the given app hash holds proof.Value under the
// stream's key, or nothing if that is empty. The store, the key and the proof
// formats are ours, whatever the proof names. Its error is a [*source.Lie].
func Proof(appHash []byte, id string, proof source.Proof) error {
	err := checkProof(appHash, id, proof)
	if err == nil {
		return nil
	}
	lie := &source.Lie{Reason: fmt.Sprintf("its proof of %s does not hold against app hash %X: %.300q", id, appHash, err.Error())}
	if proof.Ops != nil {
		lie.Evidence, _ = proof.Ops.Marshal() // it was just decoded
	}
	return lie
}

func checkProof(appHash []byte, id string, proof source.Proof) error {
	ops := proof.Ops.GetOps()
	if len(ops) != 2 {
		return fmt.Errorf("it has %d steps, not 2", len(ops))
	}
	storeRoot, err := step(ops[0], storetypes.ProofOpIAVLCommitment, types.StreamKey(id), proof.Value)
	if err != nil {
		return err
	}
	root, err := step(ops[1], storetypes.ProofOpSimpleMerkleCommitment, []byte(types.StoreKey), storeRoot)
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
	var operator merkle.ProofOperator
	if operator, err = storetypes.CommitmentOpDecoder(op); err != nil {
		return nil, err
	}
	// Nodes never send batch or compressed proofs, and those can expand without bound.
	var values [][]byte
	switch proof := operator.(storetypes.CommitmentOp).Proof; {
	case len(value) > 0 && proof.GetExist() != nil:
		values = [][]byte{value}
	case len(value) > 0 || proof.GetNonexist() == nil:
		return nil, errors.New("it is not a plain proof of what was answered")
	}
	roots, err := operator.Run(values)
	if err != nil {
		return nil, err
	}
	return roots[0], nil
}

// recoverAs turns a library's panic over hostile input into an error.
func recoverAs(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("malformed: %v", r)
	}
}
