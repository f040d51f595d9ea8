package simchain

import (
	"fmt"
	"time"

	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/crypto/merkle"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	cmtversion "github.com/cometbft/cometbft/proto/tendermint/version"
	cmttypes "github.com/cometbft/cometbft/types"
	"github.com/cometbft/cometbft/version"
)

// Validator is a signer of blocks.
type Validator struct {
	Key   crypto.PrivKey
	Power int64
}

// NewValidators returns n validators of equal power, numbered from first. A number
// always gives the same ed25519 key, so ranges decide how far two sets overlap.
func NewValidators(first, n int) []Validator {
	validators := make([]Validator, n)
	for i := range validators {
		validators[i] = Validator{Key: ed25519.GenPrivKeyFromSecret(fmt.Appendf(nil, "simchain %d", first+i)), Power: 10}
	}
	return validators
}

// signers are a validator set and its keys, in the set's order.
type signers struct {
	set  *cmttypes.ValidatorSet
	hash []byte
	keys []crypto.PrivKey
}

func newSigners(validators []Validator) *signers {
	members := make([]*cmttypes.Validator, len(validators))
	keys := map[string]crypto.PrivKey{}
	for i, v := range validators {
		members[i] = cmttypes.NewValidator(v.Key.PubKey(), v.Power)
		keys[string(members[i].Address)] = v.Key
	}
	s := &signers{set: cmttypes.NewValidatorSet(members)}
	s.hash = s.set.Hash()
	for _, member := range s.set.Validators {
		s.keys = append(s.keys, keys[string(member.Address)])
	}
	return s
}

// draft is a block that is not signed yet.
type draft struct {
	header        cmttypes.Header
	signers, next *signers
}

var (
	emptyHash     = merkle.HashFromByteSlices(nil)
	consensusHash = cmttypes.DefaultConsensusParams().Hash()
)

// draft starts the block after previous, which is nil for the first.
func (c *Chain) draft(previous *record, block Block) draft {
	d := draft{header: cmttypes.Header{
		Version:         cmtversion.Consensus{Block: version.BlockProtocol},
		ChainID:         c.options.ChainID,
		Height:          c.options.InitialHeight,
		Time:            block.Time,
		LastCommitHash:  emptyHash,
		ConsensusHash:   consensusHash,
		AppHash:         emptyHash,
		LastResultsHash: emptyHash,
		EvidenceHash:    emptyHash,
	}}
	h := &d.header
	if h.Time.IsZero() {
		h.Time = c.options.Clock()
	}
	h.Time = h.Time.Round(0).UTC()

	if previous == nil {
		d.signers = newSigners(c.options.Validators)
	} else {
		d.signers = previous.next
		h.Height = previous.meta.Header.Height + 1
		h.LastBlockID = previous.meta.BlockID
		h.LastCommitHash = previous.commit.Hash()
		h.AppHash = previous.results.AppHash
		h.LastResultsHash = cmttypes.NewResults(previous.results.TxResults).Hash()
		if last := previous.meta.Header.Time; !h.Time.After(last) {
			h.Time = last.Add(time.Microsecond)
		}
	}
	d.next = d.signers
	if len(block.NextValidators) > 0 {
		d.next = newSigners(block.NextValidators)
	}
	h.ValidatorsHash, h.NextValidatorsHash = d.signers.hash, d.next.hash
	h.ProposerAddress = d.signers.set.Proposer.Address
	return d
}

func (d draft) sign(txs [][]byte) (*record, error) {
	d.header.DataHash = cmttypes.ToTxs(txs).Hash()
	hash := d.header.Hash()
	id := cmttypes.BlockID{Hash: hash, PartSetHeader: cmttypes.PartSetHeader{Total: 1, Hash: crypto.Sha256(hash)}}
	vote := cmttypes.VoteSignBytes(d.header.ChainID, &cmtproto.Vote{
		Type: cmtproto.PrecommitType, Height: d.header.Height, BlockID: id.ToProto(), Timestamp: d.header.Time,
	})
	commit := &cmttypes.Commit{Height: d.header.Height, BlockID: id}
	for i, key := range d.signers.keys {
		signature, err := key.Sign(vote)
		if err != nil {
			return nil, err
		}
		commit.Signatures = append(commit.Signatures, cmttypes.CommitSig{
			BlockIDFlag:      cmttypes.BlockIDFlagCommit,
			ValidatorAddress: d.signers.set.Validators[i].Address,
			Timestamp:        d.header.Time,
			Signature:        signature,
		})
	}
	commit.Hash() // memoized now, so that sharing the commit never writes to it
	meta := &cmttypes.BlockMeta{BlockID: id, Header: d.header, NumTxs: len(txs)}
	return &record{meta: meta, commit: commit, signers: d.signers, next: d.next}, nil
}
