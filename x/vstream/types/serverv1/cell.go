// Package serverv1 holds the messages and the gRPC stubs of the stream server's API.
// Most programs want the client package, which verifies what these carry.
package serverv1

import (
	"bytes"

	"github.com/cosmos/gogoproto/jsonpb"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// RawCell is an encoded [types.StreamCell], which a server passes on without decoding
// it. Open it with [types.DecodeCell]. In JSON it is the cell's own form.
type RawCell []byte

// Size returns the length of the encoding.
func (c RawCell) Size() int { return len(c) }

// Marshal returns the encoding.
func (c RawCell) Marshal() ([]byte, error) { return c, nil }

// MarshalTo copies the encoding into data.
func (c RawCell) MarshalTo(data []byte) (int, error) { return copy(data, c), nil }

// Unmarshal keeps a copy of data.
func (c *RawCell) Unmarshal(data []byte) error {
	*c = bytes.Clone(data)
	return nil
}

// MarshalJSON implements json.Marshaler.
func (c RawCell) MarshalJSON() ([]byte, error) {
	var cell types.StreamCell
	if err := cell.Unmarshal(c); err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err := (&jsonpb.Marshaler{OrigName: true, EmitDefaults: true}).Marshal(&text, &cell)
	return text.Bytes(), err
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *RawCell) UnmarshalJSON(text []byte) (err error) {
	var cell types.StreamCell
	if err := jsonpb.Unmarshal(bytes.NewReader(text), &cell); err != nil {
		return err
	}
	*c, err = cell.Marshal()
	return err
}
