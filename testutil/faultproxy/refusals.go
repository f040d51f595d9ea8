package faultproxy

import (
	"cmp"
	"strings"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	rpctypes "github.com/cometbft/cometbft/rpc/jsonrpc/types"
	"github.com/cometbft/cometbft/state"

	storetypes "cosmossdk.io/store/types"

	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
)

// Faults that refuse single calls to a node, under HTTP 200. The rest of a batch is answered.
const (
	// RateError answers with the JSON-RPC error of [TooManyRequests].
	RateError Name = "rate-error"
	// BlockMethod answers with the code for an unknown method. Other replaces CometBFT's words.
	BlockMethod Name = "block-method"
	// UnknownError answers with an error that no node sends, whose message is Other if that is set.
	UnknownError Name = "unknown-error"
	// DiscardResults answers block_results as a node with discard_abci_responses does.
	DiscardResults Name = "discard-results"
	// LateResults answers block_results as a node that is still executing the block does, for
	// Millis after the first call about that height.
	LateResults Name = "late-results"
	// QueryGasLimit answers as a node with a low query-gas-limit does: a module's query runs out
	// of gas if its answer has more than Index bytes. Store queries use no gas.
	QueryGasLimit Name = "query-gas-limit"
)

// refuse answers the call with an error, if the fault covers its height.
func (x *exchange) refuse(f *activeFault, err *rpctypes.RPCError) error {
	if !x.toServer && f.coversHeight(x.call.height) {
		x.answer.Result, x.answer.Error = nil, err
	}
	return nil
}

func rateError(x *exchange, f *activeFault) error { return x.refuse(f, errRate) }

func blockMethod(x *exchange, f *activeFault) error {
	err := rpctypes.RPCMethodNotFoundError(nil).Error
	err.Message = cmp.Or(f.Other, err.Message)
	return x.refuse(f, err)
}

func unknownError(x *exchange, f *activeFault) error {
	return x.refuse(f, &rpctypes.RPCError{Code: -32099, Message: cmp.Or(f.Other, "something went wrong on our side")})
}

func discardResults(x *exchange, f *activeFault) error {
	if x.call.Method != methodResults || x.answer.Error != nil {
		return nil
	}
	return x.refuse(f, rpctypes.RPCInternalError(nil, state.ErrFinalizeBlockResponsesNotPersisted).Error)
}

func lateResults(x *exchange, f *activeFault) error {
	if x.call.Method != methodResults || x.answer.Error != nil {
		return nil
	}
	height := x.call.height
	x.proxy.mu.Lock()
	first := cmp.Or(f.firstAsked[height], time.Now())
	f.firstAsked[height] = first
	x.proxy.mu.Unlock()
	if time.Since(first).Milliseconds() >= int64(f.Millis) {
		return nil
	}
	return x.refuse(f, rpctypes.RPCInternalError(nil, state.ErrNoABCIResponsesForHeight{Height: height}).Error)
}

func queryGasLimit(x *exchange, f *activeFault) error {
	if path := x.call.query.Path; strings.HasPrefix(path, "/store/") || strings.HasPrefix(path, "/app/") {
		return nil
	}
	return x.editQuery(func(res *abci.ResponseQuery) error {
		if len(res.Value) > f.Index && f.coversHeight(res.Height) {
			// The gas meter panics, and BaseApp reports what it recovers.
			outOfGas := storetypes.ErrorOutOfGas{Descriptor: storetypes.GasReadCostFlatDesc}
			*res = *sdkerrors.QueryResult(sdkerrors.ErrPanic.Wrapf("%v", outOfGas), false)
		}
		return nil
	})
}
