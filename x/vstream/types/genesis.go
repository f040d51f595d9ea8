package types

import (
	"errors"
	"fmt"
	"strings"
)

// maxGenesisSequence leaves an imported stream more sequences than it can ever use.
const maxGenesisSequence = 1 << 62

// DefaultGenesis returns the default params and no streams.
func DefaultGenesis() *GenesisState { return &GenesisState{Params: DefaultParams()} }

// Validate checks the params, the log and every cell, digests included. Cells are held
// to the ceilings, since the params may have been lowered after they were written.
func (m *GenesisState) Validate() error {
	if err := m.Params.Validate(); err != nil {
		return ErrInvalidGenesis.Wrap(err.Error())
	}
	var journal *StreamCell
	seen := make(map[string]bool, len(m.Streams))
	for i, stream := range m.Streams {
		if err := ValidateID(stream.ID); err != nil {
			return ErrInvalidGenesis.Wrapf("streams[%d]: %s", i, err)
		}
		if seen[stream.ID] {
			return ErrInvalidGenesis.Wrapf("stream %s is listed twice", stream.ID)
		}
		seen[stream.ID] = true
		if err := validateImport(stream.ID, stream.Cell); err != nil {
			return ErrInvalidGenesis.Wrapf("stream %s: %s", stream.ID, err)
		}
		if stream.ID == JournalID {
			journal = stream.Cell
		}
	}
	if m.Log != nil {
		if err := m.Log.ValidateAgainst(journal); err != nil {
			return ErrInvalidGenesis.Wrapf("log: %s", err)
		}
	}
	return nil
}

func validateImport(id string, cell *StreamCell) error {
	if cell == nil {
		return errors.New("it has no cell")
	}
	if err := cell.Validate(); err != nil {
		return err
	}
	switch {
	case id != JournalID && strings.HasPrefix(id, ModuleName+"/"):
		return fmt.Errorf("the namespace %s is reserved", ModuleName)
	case id == JournalID && cell.EndState != EndStateOpen:
		return errors.New("the journal never ends")
	case cell.Sequence > maxGenesisSequence:
		return fmt.Errorf("sequence %d is above the limit of %d", cell.Sequence, uint64(maxGenesisSequence))
	}
	for offset, value := range cell.Values {
		if len(value) > MaxValueBytes {
			return fmt.Errorf("value %d has %d bytes, and the limit is %d", offset, len(value), MaxValueBytes)
		}
	}
	limited := *cell
	limited.Imported = true
	if cell.EndState != EndStateOpen {
		limited.Values = cell.Values[:len(cell.Values)-1]
	}
	if len(limited.Values) > MaxCellValues {
		return fmt.Errorf("its cell has %d values, and the limit is %d", len(limited.Values), MaxCellValues)
	}
	if size := limited.Size(); size > MaxCellBytes {
		return fmt.Errorf("its cell has %d bytes, and the limit is %d", size, MaxCellBytes)
	}
	return nil
}
