// Package types holds the messages of x/vstream and its pure rules: stream IDs,
// store keys, the running digest, the journal root, the log and the checks on a cell.
// Chains and readers share these rules, and nothing here does I/O.
package types

const (
	// ModuleName is the module's name and the codespace of its errors.
	ModuleName = "vstream"
	// StoreKey names the store. Proofs include it, so a chain cannot choose another.
	StoreKey = ModuleName
	// TransientStoreKey names the store that stages a block's values.
	TransientStoreKey = "transient_" + ModuleName
	// JournalID is the built-in stream that commits to the streams each block changed.
	JournalID = ModuleName + "/journal"
)

const (
	streamKeyPrefix = 0x01
	paramsKey       = 0x02
	logKey          = 0x04
)

// ParamsKey returns the store key of the params.
func ParamsKey() []byte { return []byte{paramsKey} }

// LogKey returns the store key of the [LogHead]. A store without it has format 1.
func LogKey() []byte { return []byte{logKey} }

// StreamKey returns the store key of a stream's cell. Given the start of an ID, it
// returns the start of the key.
func StreamKey(id string) []byte {
	key := make([]byte, 0, 1+len(id))
	return append(append(key, streamKeyPrefix), id...)
}
