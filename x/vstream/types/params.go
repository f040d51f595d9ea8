package types

// The ceilings of [Params], which are also the defaults. They keep a proved cell
// within the default size limits of clients and of transactions.
const (
	MaxValueBytes = 64 << 10
	MaxCellBytes  = 512 << 10
	MaxCellValues = 10_000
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
	return nil
}
