package types

// The limits of the Query service.
const (
	// MaxQueryCells is the most IDs in one Cells request.
	MaxQueryCells = 100
	// MaxQueryCellsBytes is the most that their cells may add up to. It is below the
	// 4 MiB that a gRPC client takes by default.
	MaxQueryCellsBytes = 3584 << 10
	// MaxQueryHeads is the most IDs in one Heads request, and the longest page of Streams.
	MaxQueryHeads = 1000
)
