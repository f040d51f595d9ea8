package client

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Kind says whether an entry ends its stream, and how.
type Kind uint8

// The kinds, numbered as in the digest.
const (
	KindUpdate Kind = 1
	KindFinish Kind = 2
	KindFail   Kind = 3 // the value is the reason
)

var kindNames = []string{KindUpdate: "update", KindFinish: "finish", KindFail: "fail"}

func (k Kind) String() string {
	if k < KindUpdate || k > KindFail {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return kindNames[k]
}

// MarshalText implements [encoding.TextMarshaler].
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *Kind) UnmarshalText(text []byte) error {
	i := slices.Index(kindNames, string(text))
	if i < int(KindUpdate) {
		return fmt.Errorf("kind %.20q is not update, finish or fail", text)
	}
	*k = Kind(i)
	return nil
}

// Entry is one published value.
type Entry struct {
	ChainID  string // the chain that it was read from; not part of the JSON form
	Stream   string // the stream that was asked for, even if a fork inherited the entry
	Sequence uint64 // from 1, without gaps
	Height   int64  // of the block that published it, which may be an earlier chain's
	Time     time.Time
	Kind     Kind
	Value    []byte
	Digest   types.Digest // commits to this entry and all before it
}

// Terminal reports whether the entry is its stream's last for good.
func (e Entry) Terminal() bool { return e.Kind != KindUpdate }

// Cursor returns the cursor from which [Client.Since] goes on with the next entry.
func (e Entry) Cursor() Cursor {
	return Cursor{ChainID: e.ChainID, Stream: e.Stream, Sequence: e.Sequence, Digest: e.Digest, Time: e.Time}
}

// Entries yields the entries of a valid cell, oldest first, as those of the given
// chain and stream. They are as trustworthy as the cell, and share its values.
func Entries(chainID, id string, cell *types.StreamCell) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for offset, digest := range cell.Digests() {
			if !yield(entryAt(chainID, id, cell, offset, digest)) {
				return
			}
		}
	}
}

func entryAt(chainID, id string, cell *types.StreamCell, offset int, digest types.Digest) Entry {
	return Entry{
		ChainID:  chainID,
		Stream:   id,
		Sequence: cell.FirstSequence() + uint64(offset),
		Height:   cell.Height,
		Time:     cell.Time,
		Kind:     Kind(cell.Kind(offset)),
		Value:    cell.Values[offset],
		Digest:   digest,
	}
}
