package faultproxy

import (
	"strconv"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	cmttypes "github.com/cometbft/cometbft/types"
	ics23 "github.com/cosmos/ics23/go"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// forger is the only member of every forged validator set.
var forger = ed25519.GenPrivKeyFromSecret([]byte("faultproxy forger"))

func forgedValidators() *cmttypes.ValidatorSet {
	return cmttypes.NewValidatorSet([]*cmttypes.Validator{cmttypes.NewValidator(forger.PubKey(), 100)})
}

func editCommit(x *exchange, f *activeFault, change func(*cmttypes.SignedHeader) error) error {
	return editResult(x, methodCommit, func(c *coretypes.ResultCommit) error {
		if c.Header == nil || c.Commit == nil || !f.coversHeight(c.Height) {
			return nil
		}
		return change(&c.SignedHeader)
	})
}

func fewSignatures(x *exchange, f *activeFault) error {
	return editCommit(x, f, func(h *cmttypes.SignedHeader) error {
		powers, total, err := x.powers(h.Height)
		if err != nil {
			return err
		}
		kept, signed := 0, int64(0)
		for i, signature := range h.Commit.Signatures {
			if signature.BlockIDFlag != cmttypes.BlockIDFlagCommit {
				continue
			}
			if f.Index > 0 && kept == f.Index || f.Index == 0 && 3*(signed+powers[i]) > 2*total {
				h.Commit.Signatures[i] = cmttypes.NewCommitSigAbsent()
				continue
			}
			kept, signed = kept+1, signed+powers[i]
		}
		return nil
	})
}

func (x *exchange) powers(height int64) (powers []int64, total int64, err error) {
	for page := 1; ; page++ {
		params := atHeight(height)
		params["page"], params["per_page"] = strconv.Itoa(page), "100"
		result, err := fetch[coretypes.ResultValidators](x, methodValidators, params)
		if err != nil {
			return nil, 0, err
		}
		for _, v := range result.Validators {
			powers, total = append(powers, v.VotingPower), total+v.VotingPower
		}
		if len(powers) >= result.Total {
			return powers, total, nil
		}
	}
}

func changeHeader(x *exchange, f *activeFault) error {
	return editCommit(x, f, func(h *cmttypes.SignedHeader) error {
		if err := x.falsifyAppHash(f, h.Header); err != nil {
			return err
		}
		if f.Consistent {
			h.Commit.BlockID.Hash = h.Hash()
		}
		return nil
	})
}

func forgeHeader(x *exchange, f *activeFault) error {
	return forge(x, f, func(int64, bool) bool { return true })
}

func twoWayHeader(x *exchange, f *activeFault) error {
	// A light client asks for the commit first, and the validators must match it.
	return forge(x, f, func(height int64, isCommit bool) bool {
		x.proxy.mu.Lock()
		defer x.proxy.mu.Unlock()
		if isCommit {
			f.served[height]++
		}
		return (max(f.served[height], 1)+f.Index)%2 == 1
	})
}

func forge(x *exchange, f *activeFault, wanted func(height int64, isCommit bool) bool) error {
	set := forgedValidators()
	err := editResult(x, methodValidators, func(r *coretypes.ResultValidators) error {
		if f.coversHeight(r.BlockHeight) && wanted(r.BlockHeight, false) {
			r.Validators, r.Count, r.Total = set.Validators, 1, 1
		}
		return nil
	})
	if err != nil {
		return err
	}
	return editCommit(x, f, func(h *cmttypes.SignedHeader) error {
		if !wanted(h.Height, true) {
			return nil
		}
		if err := x.falsifyAppHash(f, h.Header); err != nil {
			return err
		}
		h.ValidatorsHash, h.NextValidatorsHash, h.ProposerAddress = set.Hash(), set.Hash(), set.Proposer.Address
		h.Commit.BlockID.Hash = h.Hash()
		h.Commit.Signatures = []cmttypes.CommitSig{
			{BlockIDFlag: cmttypes.BlockIDFlagCommit, ValidatorAddress: set.Proposer.Address, Timestamp: h.Time},
		}
		signature, err := forger.Sign(h.Commit.VoteSignBytes(h.ChainID, 0))
		h.Commit.Signatures[0].Signature = signature
		return err
	})
}

func (x *exchange) falsifyAppHash(f *activeFault, header *cmttypes.Header) error {
	header.AppHash = crypto.Sha256(header.AppHash)
	if f.Stream == "" || header.Height < 2 {
		return nil
	}
	req := abci.RequestQuery{Path: pathStore, Data: types.StreamKey(f.Stream), Height: header.Height - 1, Prove: true}
	res, err := x.askQuery(req)
	if err != nil {
		return err
	}
	rehearsal := &exchange{proxy: x.proxy, upstream: x.upstream, toServer: x.toServer, call: &call{Method: methodQuery, height: req.Height, query: req}}
	if rehearsal.answer.Result, err = cmtjson.Marshal(coretypes.ResultABCIQuery{Response: *res}); err != nil {
		return err
	}
	for _, e := range queryLies() {
		if lie := x.proxy.active(e.name, rehearsal.call); lie != nil {
			if err := e.edit(rehearsal, lie); err != nil {
				return err
			}
		}
	}
	return rehearsal.editQuery(func(res *abci.ResponseQuery) error {
		var outermost ics23.CommitmentProof
		if ops := res.ProofOps.GetOps(); len(ops) > 0 && outermost.Unmarshal(ops[len(ops)-1].Data) == nil {
			if root, err := outermost.Calculate(); err == nil {
				header.AppHash = []byte(root)
			}
		}
		return nil
	})
}
