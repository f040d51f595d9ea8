package keeper

import "github.com/vstream-zone/vstream/x/vstream/types"

// The price of a request depends on the request and the params, never on what others
// have published. It prepays the flush and the read by the next block that publishes.
const (
	gasPerCall  = 800
	gasPerValue = 350 // two hashes, and the value's tag and length in the cell
	gasPerByte  = 33  // the SDK's price to write a byte and to read it once

	// Opening a cell pays for its head, its store update, its event and its journal
	// leaf. The ID stands in the key and in the prior pointer.
	gasOpenCell      = 12_000
	gasOpenPerIDByte = 2 * gasPerByte
	gasCreateStream  = 10_000

	gasHead = 1000

	// Fork alone pays for another's data: the parent's cell is read, and is hashed if
	// the branch point lies inside it.
	gasParentLookup      = 2000
	gasReadPerByte       = 3
	gasHashPerByte       = 1
	gasHashPerValue      = 150
	gasLargestParentCell = (gasReadPerByte+gasHashPerByte)*types.MaxStoredCellBytes + gasHashPerValue*(types.MaxCellValues+1)
)

func valuesGas(values [][]byte) uint64 {
	gas := uint64(gasPerCall)
	for _, value := range values {
		gas += gasPerValue + gasPerByte*uint64(len(value))
	}
	return gas
}

func openCellGas(id string) uint64 { return gasOpenCell + gasOpenPerIDByte*uint64(len(id)) }
