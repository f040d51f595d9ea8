package verify

import (
	"bytes"
	"fmt"
	"strconv"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	ics23 "github.com/cosmos/ics23/go"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxMultistoreProof is ample for any number of stores. A list keeps that step as it was sent, padding and all.
const maxMultistoreProof = 4 << 10

// Next checks the proof of a stream's key, which may be any text, and returns the first
// stream at or above that key with a proof of its own. The ID is "" if there is none. With
// no app hash it only reads the proof. Its error is a [*pool.Lie].
func Next(appHash []byte, key string, proof source.Proof) (id string, _ source.Proof, _ error) {
	if appHash != nil {
		if err := prove(appHash, "the key "+strconv.Quote(key), types.StreamKey(key), proof); err != nil {
			return "", source.Proof{}, err
		}
	}
	if len(proof.Value) > 0 {
		return key, proof, nil
	}
	var absence ics23.CommitmentProof
	ops := proof.Ops.GetOps()
	if len(ops) != 2 || len(ops[1].Data) > maxMultistoreProof || absence.Unmarshal(ops[0].Data) != nil || absence.GetNonexist() == nil {
		return "", source.Proof{}, &pool.Lie{Reason: fmt.Sprintf("its proof of the key %q is malformed", key)}
	}
	right := absence.GetNonexist().Right
	if right == nil || !bytes.HasPrefix(right.Key, types.StreamKey("")) {
		return "", source.Proof{}, nil
	}
	if id = string(right.Key[1:]); id <= key { // only where nothing is verified
		return "", source.Proof{}, &pool.Lie{Reason: fmt.Sprintf("it gives %.255q as the stream after %q", id, key)}
	}
	data, err := (&ics23.CommitmentProof{Proof: &ics23.CommitmentProof_Exist{Exist: right}}).Marshal()
	own := cmtcrypto.ProofOp{Type: storeFormat, Key: right.Key, Data: data}
	return id, source.Proof{Value: right.Value, Ops: &cmtcrypto.ProofOps{Ops: []cmtcrypto.ProofOp{own, ops[1]}}}, err
}
