package types

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"time"

	clienttypes "github.com/cosmos/ibc-go/v10/modules/core/02-client/types"
	host "github.com/cosmos/ibc-go/v10/modules/core/24-host"
	"github.com/cosmos/ibc-go/v10/modules/core/exported"

	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	maxFeeDenoms = 4
	// maxFeeBits lets a fee be multiplied by any count of entries without overflow.
	maxFeeBits = 192
)

// Validate checks all that does not depend on the chain's state.
func (m Request) Validate() error {
	if err := validateClientID(m.ClientID); err != nil {
		return err
	}
	if err := streamtypes.ValidateID(m.Stream); err != nil {
		return err
	}
	switch {
	case m.Mode < ModeOnce || m.Mode > ModeEvery:
		return ErrInvalidRequest.Wrapf("mode %d is not once, newest or every", m.Mode)
	case len(m.DiffersFrom) != 0 && len(m.DiffersFrom) != sha256.Size:
		return ErrInvalidRequest.Wrapf("differs_from has %d bytes; give the SHA-256 of the value", len(m.DiffersFrom))
	case m.Mode == ModeEvery && (len(m.DiffersFrom) != 0 || m.MaxAgeSeconds != 0):
		return ErrInvalidRequest.Wrap("a follow of every value skips none, so it takes no differs_from and no maximum age")
	case m.TimeoutHeight < 0:
		return ErrInvalidRequest.Wrapf("timeout height %d is negative", m.TimeoutHeight)
	case m.TimeoutTime != nil && !streamtypes.ValidTime(*m.TimeoutTime):
		return ErrInvalidRequest.Wrapf("timeout time %s does not fit 64 bits of Unix nanoseconds", m.TimeoutTime)
	case m.Mode == ModeOnce && m.TimeoutHeight == 0 && m.TimeoutTime == nil && m.IdleTimeoutSeconds == 0:
		return ErrInvalidRequest.Wrap("a forward query needs a timeout height or time")
	case len(m.Fee) > maxFeeDenoms:
		return ErrInvalidRequest.Wrapf("the fee has %d denominations, and the limit is %d", len(m.Fee), maxFeeDenoms)
	}
	if err := m.Fee.Validate(); err != nil {
		return ErrInvalidRequest.Wrapf("fee: %v", err)
	}
	for _, coin := range m.Fee {
		if coin.Amount.BigInt().BitLen() > maxFeeBits {
			return ErrInvalidRequest.Wrapf("the fee in %s has more than %d bits", coin.Denom, maxFeeBits)
		}
	}
	return m.validateCursor(m.After)
}

// validateCursor lets a query that never hashes from its cursor do without the digest.
func (m Request) validateCursor(cursor Cursor) error {
	if m.Mode != ModeEvery && len(cursor.Digest) == 0 {
		return nil
	}
	return cursor.Validate()
}

func validateClientID(id string) error {
	if err := host.ClientIdentifierValidator(id); err != nil {
		return ErrInvalidRequest.Wrapf("client ID: %v", err)
	}
	kind, _, err := clienttypes.ParseClientIdentifier(id)
	if err != nil {
		return ErrInvalidRequest.Wrapf("%q is not a client ID such as 07-tendermint-0", id)
	}
	if kind == exported.Localhost || kind == exported.Solomachine {
		return ErrInvalidRequest.Wrapf("a %s client does not verify another chain's store", kind)
	}
	return nil
}

// Validate checks that the cursor is the empty history, or has a digest.
func (m Cursor) Validate() error {
	switch {
	case m.Sequence > math.MaxInt64:
		return ErrInvalidRequest.Wrapf("no stream reaches sequence %d", m.Sequence)
	case m.Sequence == 0 && len(m.Digest) != 0:
		return ErrInvalidRequest.Wrap("sequence 0 has no digest")
	case m.Sequence != 0 && len(m.Digest) != sha256.Size:
		return ErrInvalidRequest.Wrapf("sequence %d needs its digest of %d bytes, not %d", m.Sequence, sha256.Size, len(m.Digest))
	}
	return nil
}

// After reports whether m is later than other.
func (m Height) After(other Height) bool {
	return cmp.Or(cmp.Compare(m.Revision, other.Revision), cmp.Compare(m.Block, other.Block)) > 0
}

// Text returns the form that IBC uses: the revision, a hyphen and the block.
func (m Height) Text() string { return fmt.Sprintf("%d-%d", m.Revision, m.Block) }

// Pending reports whether the query has yet to close.
func (m StreamQuery) Pending() bool { return m.Status == StatusOpen || m.Status == StatusStalled }

// Expired reports whether a block of this chain is too late for an answer. The same
// rule selects the queries to time out, so a result and a time-out exclude each other.
func (m StreamQuery) Expired(height int64, now time.Time) bool {
	return m.Request.TimeoutHeight != 0 && height >= m.Request.TimeoutHeight ||
		m.Deadline != nil && !now.Before(*m.Deadline)
}

// Excludes reports whether an entry fails the criterion on the value. That holds until
// the first delivery, and never keeps back the end of a stream.
func (m StreamQuery) Excludes(kind streamtypes.EndState, value []byte) bool {
	if len(m.Request.DiffersFrom) == 0 || kind != streamtypes.EndStateOpen || m.Cursor.Sequence != m.Request.After.Sequence {
		return false
	}
	hash := sha256.Sum256(value)
	return bytes.Equal(hash[:], m.Request.DiffersFrom)
}
