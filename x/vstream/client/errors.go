package client

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
)

// The kinds of error, for [errors.Is].
var (
	// ErrNotFound means that the stream, or the entry asked for, is proved not to exist.
	ErrNotFound = errors.New("no such stream")
	// ErrGap is matched by every [*GapError].
	ErrGap = errors.New("gap in history")
	// ErrVerification is matched by every [*VerificationError].
	ErrVerification = pool.ErrLie
	// ErrTrustExpired means that a newer trust root is needed.
	ErrTrustExpired = verify.ErrTrustExpired
	// ErrUnavailable means that no source could answer in time. Trying again may help.
	ErrUnavailable = pool.ErrUnavailable
	// ErrStale is an ErrUnavailable for state that is older than [Config.MaxAge].
	ErrStale = fmt.Errorf("%w with recent state", ErrUnavailable)
	// ErrBadRequest means that an argument or the configuration is wrong.
	ErrBadRequest = reader.ErrBadRequest
	// ErrFutureHeight is an ErrBadRequest for a height that the chain has not reached yet.
	ErrFutureHeight = reader.ErrFutureHeight
	// ErrBadCursor is an ErrBadRequest for a cursor that is damaged, or is not from this history.
	ErrBadCursor = fmt.Errorf("%w: unusable cursor", ErrBadRequest)
	// ErrClosed ends every read of a client that is closed.
	ErrClosed = pool.ErrClosed
)

// GapError says that part of a stream's history cannot be read: no source has the
// last of these sequences, and without it the earlier ones cannot be verified.
type GapError struct {
	Stream      string
	First, Last uint64 // inclusive

	reasons []string
}

func (e *GapError) Error() string {
	return fmt.Sprintf("%v: sequences %d to %d of %s are missing (%s); add an archive node or a stream server that has them, or go on after sequence %d",
		ErrGap, e.First, e.Last, e.Stream, strings.Join(e.reasons, "; "), e.Last)
}

// Unwrap returns [ErrGap].
func (*GapError) Unwrap() error { return ErrGap }

// VerificationError reports a source that sent what the trusted chain did not
// produce. The source is not used again. A read fails with it only when no other
// source is left, or when two validly signed headers conflict.
type VerificationError struct {
	Source string
	Reason string
	// Evidence is what was sent, in protobuf: a StreamCell, ProofOps or a LightBlock.
	Evidence []byte
}

func (e *VerificationError) Error() string { return (*pool.Lie)(e).Error() }

// Unwrap returns [ErrVerification].
func (*VerificationError) Unwrap() error { return ErrVerification }

// publicError gives an error from reading a stream its documented type.
func publicError(id string, err error) error {
	if lie, ok := errors.AsType[*pool.Lie](err); ok {
		return (*VerificationError)(lie)
	}
	if gap, ok := errors.AsType[*walk.Gap](err); ok {
		return &GapError{Stream: id, First: gap.First, Last: gap.Last, reasons: gap.Reasons}
	}
	return err
}
