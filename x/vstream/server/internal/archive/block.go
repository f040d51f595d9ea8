package archive

import "github.com/vstream-zone/vstream/x/vstream/internal/journal"

// Block is what the archive stores for each of the journal's cells.
type Block = journal.Block
