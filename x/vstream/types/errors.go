package types

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"cosmossdk.io/errors"
)

// The module's errors. Their codes reach clients, so they never change.
var (
	ErrInvalidID        = errors.RegisterWithGRPCCode(ModuleName, 2, codes.InvalidArgument, "invalid stream ID")
	ErrStreamNotFound   = errors.RegisterWithGRPCCode(ModuleName, 3, codes.NotFound, "no such stream")
	ErrStreamExists     = errors.Register(ModuleName, 4, "stream already exists")
	ErrStreamEnded      = errors.Register(ModuleName, 5, "stream has ended")
	ErrNoValues         = errors.Register(ModuleName, 6, "no values")
	ErrValueTooLarge    = errors.Register(ModuleName, 7, "value too large")
	ErrCellFull         = errors.Register(ModuleName, 8, "cell is full")
	ErrWrongSequence    = errors.Register(ModuleName, 9, "wrong expected sequence")
	ErrBranchPoint      = errors.Register(ModuleName, 10, "invalid branch point")
	ErrAccountsDisabled = errors.Register(ModuleName, 11, "accounts may not publish")
	ErrInvalidParams    = errors.Register(ModuleName, 12, "invalid params")
	ErrInvalidCell      = errors.Register(ModuleName, 13, "invalid cell")
	ErrInvalidGenesis   = errors.Register(ModuleName, 14, "invalid genesis")
	ErrNotInitialized   = errors.RegisterWithGRPCCode(ModuleName, 15, codes.FailedPrecondition, "vstream is not initialized")
	ErrEndBlockOrder    = errors.Register(ModuleName, 16, "vstream's EndBlocker is missing or runs too early")
	ErrInvalidLog       = errors.Register(ModuleName, 17, "invalid log")
)

// wrapf is [errors.Wrapf] for errors that are shown off the chain too. Under %v and %w the
// library's end with a path on the machine that built the program.
func wrapf(kind error, format string, args ...any) error {
	return plainError{errors.Wrapf(kind, format, args...)}
}

type plainError struct{ error }

func (e plainError) Unwrap() error              { return e.error }
func (e plainError) Cause() error               { return e.error } // by which the SDK finds the code
func (e plainError) GRPCStatus() *status.Status { return status.Convert(e.error) }
