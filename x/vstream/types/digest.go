package types

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
)

const digestDomain = "vstream/v1"

// Digest commits to a stream's history up to and including one entry. The zero
// Digest is that of the empty history. Its text form is hex.
type Digest [sha256.Size]byte

// Next returns the digest of the entry that follows d. It takes the SHA-256 of the
// entry's value, so history can be linked without the values. The kind is
// EndStateOpen for an update; callers refuse unknown kinds, as only a byte is hashed.
func (d Digest) Next(sequence uint64, height, unixNano int64, kind EndState, valueHash [sha256.Size]byte) Digest {
	b := make([]byte, 0, len(digestDomain)+sha256.Size+3*8+1+sha256.Size)
	b = append(b, digestDomain...)
	b = append(b, d[:]...)
	b = binary.BigEndian.AppendUint64(b, sequence)
	b = binary.BigEndian.AppendUint64(b, uint64(height))
	b = binary.BigEndian.AppendUint64(b, uint64(unixNano))
	b = append(b, byte(kind))
	return sha256.Sum256(append(b, valueHash[:]...))
}

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) error {
	if want := hex.EncodedLen(len(d)); len(text) != want {
		return fmt.Errorf("a digest has %d hex digits, not %d", want, len(text))
	}
	var decoded Digest
	if _, err := hex.Decode(decoded[:], text); err != nil {
		return err
	}
	*d = decoded
	return nil
}
