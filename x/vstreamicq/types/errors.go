package types

import (
	"google.golang.org/grpc/codes"

	"cosmossdk.io/errors"
)

// The module's errors. Their codes reach clients, so they never change.
var (
	ErrInvalidRequest = errors.RegisterWithGRPCCode(ModuleName, 2, codes.InvalidArgument, "invalid request")
	ErrQueryNotFound  = errors.RegisterWithGRPCCode(ModuleName, 3, codes.NotFound, "no such query")
	ErrClosed         = errors.Register(ModuleName, 4, "query is closed")
	ErrTimedOut       = errors.Register(ModuleName, 5, "query has timed out")
	ErrStalled        = errors.Register(ModuleName, 6, "query is stalled")
	ErrClientUnusable = errors.Register(ModuleName, 7, "client cannot verify")
	ErrInvalidAnswer  = errors.Register(ModuleName, 8, "invalid answer")
	ErrInvalidProof   = errors.Register(ModuleName, 9, "invalid proof")
	ErrHeightTooLow   = errors.Register(ModuleName, 10, "answer is not later than the query's height")
	ErrSameValue      = errors.Register(ModuleName, 11, "answer does not differ from the query's value")
	ErrOldCell        = errors.Register(ModuleName, 12, "cell is older than the cursor")
	ErrProofTooOld    = errors.Register(ModuleName, 13, "proof is older than the maximum age")
	ErrBrokenChain    = errors.Register(ModuleName, 14, "entries do not link to a verified digest")
	ErrCallbackGas    = errors.Register(ModuleName, 15, "too little gas for the callback")
	ErrReentry        = errors.Register(ModuleName, 16, "not allowed inside a callback")
	ErrInvalidParams  = errors.Register(ModuleName, 17, "invalid params")
	ErrInvalidGenesis = errors.Register(ModuleName, 18, "invalid genesis")

	// ErrBusy is for a [Handler] that has no room for an entry in this block. The query
	// stays open, and a relayer brings the entry again.
	ErrBusy = errors.Register(ModuleName, 19, "consumer is busy in this block")
)
