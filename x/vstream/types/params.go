package types

import (
	"slices"
	"strings"

	"github.com/cosmos/cosmos-sdk/types/bech32"
)

// The ceilings of [Params], which are also the defaults. They keep a proved cell
// within the default size limits of clients and of transactions.
const (
	MaxValueBytes = 64 << 10
	MaxCellBytes  = 512 << 10
	MaxCellValues = 10_000
)

// The ceilings of governance's controls, which are off by default.
const (
	maxCreateStreamGas = 1_000_000_000
	maxAllowed         = 256
)

// CellHeadBytes is the part of Params.MaxCellBytes that is set aside for the
// fields before the values. No head is longer, so whether values fit does not
// depend on the stream's ID, the height or an import.
const CellHeadBytes = 512

// DefaultParams returns the ceilings, with accounts allowed to publish.
func DefaultParams() Params {
	return Params{
		MaxValueBytes:      MaxValueBytes,
		MaxCellBytes:       MaxCellBytes,
		MaxCellValues:      MaxCellValues,
		AccountsMayPublish: true,
	}
}

// Validate checks the limits against their ceilings and each other. Valid params
// never encode to zero bytes, which ICS-23 could not prove.
func (m Params) Validate() error {
	if m.MaxValueBytes < 1 || m.MaxValueBytes > MaxValueBytes {
		return ErrInvalidParams.Wrapf("max_value_bytes is %d, and must be 1 to %d", m.MaxValueBytes, MaxValueBytes)
	}
	if least := CellHeadBytes + maxValueFraming + m.MaxValueBytes; m.MaxCellBytes < least || m.MaxCellBytes > MaxCellBytes {
		return ErrInvalidParams.Wrapf("max_cell_bytes is %d, and must be %d (room for the largest value) to %d",
			m.MaxCellBytes, least, MaxCellBytes)
	}
	if m.MaxCellValues < 1 || m.MaxCellValues > MaxCellValues {
		return ErrInvalidParams.Wrapf("max_cell_values is %d, and must be 1 to %d", m.MaxCellValues, MaxCellValues)
	}
	return m.validateControls()
}

func (m Params) validateControls() error {
	if m.CreateStreamGas > maxCreateStreamGas {
		return ErrInvalidParams.Wrapf("create_stream_gas is %d, and the limit is %d", m.CreateStreamGas, maxCreateStreamGas)
	}
	addresses := m.AllowList.GetAddresses()
	if len(addresses) > maxAllowed {
		return ErrInvalidParams.Wrapf("allow_list has %d addresses, and the limit is %d", len(addresses), maxAllowed)
	}
	for i, address := range addresses {
		err := ValidateID(address + "/n") // An address is a namespace, so it has to leave room for a name.
		if err == nil {
			_, _, err = bech32.DecodeAndConvert(address)
		}
		if err != nil {
			return ErrInvalidParams.Wrapf("allow_list: %.100q is not an address: %v", address, err)
		}
		if listed(addresses[:i], address) {
			return ErrInvalidParams.Wrapf("allow_list has %s twice", address)
		}
	}
	return nil
}

// ValidateBasic refuses a mistyped address when it is proposed, rather than after the vote.
// The limits are left to the handler: refusing them here would change which transactions pay a fee.
func (m *MsgUpdateParams) ValidateBasic() error { return m.Params.validateControls() }

// MayPublish reports whether the account with this address may publish.
func (m Params) MayPublish(address string) bool {
	return m.AccountsMayPublish || listed(m.AllowList.GetAddresses(), address)
}

// listed ignores case, as Bech32 does.
func listed(addresses []string, address string) bool {
	return slices.ContainsFunc(addresses, func(other string) bool { return strings.EqualFold(other, address) })
}
