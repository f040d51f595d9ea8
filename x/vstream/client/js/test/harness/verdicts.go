package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cometbft/cometbft/light"
	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const refused = "refused"

// verdicts makes a method that judges a list of cases. An error is the verdict "refused".
func verdicts[C any](judge func(C) (any, error)) func(*harness, []C) []any {
	return func(_ *harness, cases []C) []any {
		results := make([]any, len(cases))
		for i, c := range cases {
			var err error
			if results[i], err = judge(c); err != nil {
				results[i] = refused
			}
		}
		return results
	}
}

type proofCase struct {
	ID                  string
	AppHash, Value, Ops []byte
}

func judgeProof(c proofCase) (any, error) {
	var ops cmtcrypto.ProofOps
	if err := ops.Unmarshal(c.Ops); err != nil {
		return nil, err
	}
	return "verified", verify.Proof(c.AppHash, c.ID, source.Proof{Value: c.Value, Ops: &ops})
}

// judgeCell returns the cell's entries as the command line prints them.
func judgeCell(raw []byte) (any, error) {
	cell, err := types.DecodeCell(raw)
	if err != nil {
		return nil, err
	}
	return slices.Collect(client.Entries("", "a/b", cell)), nil
}

type headerCase struct {
	Trusted, Untrusted []byte
	Now, Period        int64 // milliseconds
}

// judgeHeader takes one step of the Go reader's light client.
func judgeHeader(c headerCase) (verdict any, err error) {
	defer func() {
		if r := recover(); r != nil { // the reader refuses what makes CometBFT panic, too
			err = fmt.Errorf("%v", r)
		}
	}()
	trusted, err := decodeBlock(c.Trusted)
	if err != nil {
		return nil, err
	}
	next, err := decodeBlock(c.Untrusted)
	if err != nil {
		return nil, err
	}
	if err := next.ValidateBasic(trusted.ChainID); err != nil {
		return nil, err
	}
	err = light.Verify(trusted.SignedHeader, trusted.ValidatorSet, next.SignedHeader, next.ValidatorSet,
		time.Duration(c.Period)*time.Millisecond, time.UnixMilli(c.Now), 0, light.DefaultTrustLevel)
	if _, tooFar := errors.AsType[light.ErrNewValSetCantBeTrusted](err); tooFar {
		return "too-far", next.ValidatorSet.VerifyCommitLight(next.ChainID, next.Commit.BlockID, next.Height, next.Commit)
	}
	return "verified", err
}

func decodeBlock(raw []byte) (*cmttypes.LightBlock, error) {
	var message cmtproto.LightBlock
	if err := message.Unmarshal(raw); err != nil {
		return nil, err
	}
	return cmttypes.LightBlockFromProto(&message)
}

type filtersCase struct {
	Filters string
	Values  [][]byte
}

// judgeFilters returns the filters that match each value, as an update of the stream a/x.
func judgeFilters(c filtersCase) (any, error) {
	filters, err := filter.Parse(json.RawMessage(c.Filters))
	if err != nil {
		return nil, err
	}
	matcher, err := filter.CompileStrict(filters...)
	if err != nil {
		return nil, err
	}
	matches := make([][]int, len(c.Values))
	for i, value := range c.Values {
		matches[i] = matcher.Match("a/x", types.EndStateOpen, value).Indexes()
	}
	return matches, nil
}
