package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	cmtjson "github.com/cometbft/cometbft/libs/json"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
)

const (
	commitReply       = 4 << 20 // CometBFT allows 10,000 signatures
	validatorsReply   = 1 << 20 // ML-DSA keys have 2 KiB
	validatorsPerPage = 100
)

// errKeyType is no lie: the chain may have validators whose keys a later CometBFT knows.
var errKeyType = errors.New("this key type is not supported")

// LightBlock implements [Source].
func (n *Node) LightBlock(ctx context.Context, height int64, known *cmttypes.ValidatorSet) (_ *cmttypes.LightBlock, err error) {
	defer func() {
		if r := recover(); r != nil { // CometBFT panics on a key of the wrong type or size
			err = fmt.Errorf("the light block at height %d is malformed: %.200q", height, fmt.Sprint(r))
		}
	}()
	if height < 1 {
		return nil, pool.Behindf("there is no header at height %d", height)
	}
	var commit coretypes.ResultCommit
	if err := n.callTagged(ctx, "commit", height, heightParam(height), commitReply, &commit); err != nil {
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
		if err := n.callTagged(ctx, "validators", height, params, validatorsReply, &result); err != nil {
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

// callTagged makes a call about a height whose result needs CometBFT's own JSON decoder.
func (n *Node) callTagged(ctx context.Context, method string, height int64, params any, limit int64, result any) error {
	var raw *json.RawMessage
	err := n.insist(height, func() (err error) {
		raw, err = transport.Call[json.RawMessage](ctx, n.Client, method, params, limit)
		return err
	})
	if err != nil {
		return fmt.Errorf("no header at height %d: %w", height, err)
	}
	switch err := cmtjson.Unmarshal(*raw, result); {
	case err == nil:
		return nil
	case strings.HasPrefix(err.Error(), "unknown type"): // only keys have types here
		return fmt.Errorf("a validator at height %d has a key of an %.80s: %w", height, err.Error(), errKeyType)
	default:
		return fmt.Errorf("the reply to %s is malformed: %.200q", method, err.Error())
	}
}

func heightParam(height int64) map[string]string {
	return map[string]string{"height": strconv.FormatInt(height, 10)}
}
