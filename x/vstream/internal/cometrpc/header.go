package cometrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	cmtjson "github.com/cometbft/cometbft/libs/json"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	cmttypes "github.com/cometbft/cometbft/types"
)

const (
	commitReply       = 4 << 20 // CometBFT allows 10,000 signatures
	validatorsReply   = 512 << 10
	validatorsPerPage = 100
)

// LightBlock fetches the signed header and the validators at a positive height,
// unchecked. It saves the second request if the header names the known set, which
// may be nil.
func (c *Client) LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (_ *cmttypes.LightBlock, err error) {
	defer func() {
		if r := recover(); r != nil { // CometBFT panics on a key of the wrong type or size
			err = fmt.Errorf("the light block at height %d is malformed: %.200q", height, fmt.Sprint(r))
		}
	}()
	if height < 1 {
		return nil, fmt.Errorf("there is no header at height %d", height)
	}
	var commit coretypes.ResultCommit
	if err := c.callTagged(ctx, "commit", heightParam(height), commitReply, &commit); err != nil {
		return nil, err
	}
	if commit.Header == nil || commit.Commit == nil {
		return nil, errors.New("the reply to commit has no signed header")
	}
	block := &cmttypes.LightBlock{SignedHeader: &commit.SignedHeader, ValidatorSet: known}
	if known != nil && bytes.Equal(known.Hash(), block.ValidatorsHash) {
		return block, nil
	}

	var validators []*cmttypes.Validator
	for page, total := 1, 1; len(validators) < min(total, cmttypes.MaxVotesCount); page++ {
		params := heightParam(height)
		params["page"], params["per_page"] = strconv.Itoa(page), strconv.Itoa(validatorsPerPage)
		var result coretypes.ResultValidators
		if err := c.callTagged(ctx, "validators", params, validatorsReply, &result); err != nil {
			return nil, err
		}
		validators, total = append(validators, result.Validators...), result.Total
		if len(result.Validators) < validatorsPerPage {
			break
		}
	}
	if block.ValidatorSet, err = cmttypes.ValidatorSetFromExistingValidators(validators); err != nil {
		return nil, fmt.Errorf("the validators at height %d: %w", height, err)
	}
	return block, nil
}

// callTagged makes a call whose result needs CometBFT's own JSON decoder.
func (c *Client) callTagged(ctx context.Context, method string, params any, limit int64, result any) error {
	raw, err := Call[json.RawMessage](ctx, c, method, params, limit)
	if err != nil {
		return err
	}
	if err := cmtjson.Unmarshal(*raw, result); err != nil {
		return fmt.Errorf("the reply to %s is malformed: %.200q", method, err.Error())
	}
	return nil
}
