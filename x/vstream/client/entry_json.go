package client

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/internal/jsonstring"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// AppendJSON appends the entry as one line of JSON, without the newline. The value is
// "value" if it is UTF-8, and otherwise "value_base64".
func (e Entry) AppendJSON(text []byte) []byte {
	// This is several times as fast as encoding/json, and the listeners' client is fastest with this very layout.
	text = jsonstring.Append(append(text, `{"stream":"`...), []byte(e.Stream))
	text = strconv.AppendUint(append(text, `","sequence":`...), e.Sequence, 10)
	text = strconv.AppendInt(append(text, `,"height":`...), e.Height, 10)
	text = e.Time.UTC().AppendFormat(append(text, `,"time":"`...), time.RFC3339Nano)
	text = append(append(text, `","kind":"`...), e.Kind.String()...)
	if utf8.Valid(e.Value) {
		text = jsonstring.Append(append(text, `","value":"`...), e.Value)
	} else {
		text = base64.StdEncoding.AppendEncode(append(text, `","value_base64":"`...), e.Value)
	}
	return append(hex.AppendEncode(append(text, `","digest":"`...), e.Digest[:]), `"}`...)
}

// MarshalJSON gives the form of [Entry.AppendJSON].
func (e Entry) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

// UnmarshalJSON reads the form that MarshalJSON writes.
func (e *Entry) UnmarshalJSON(data []byte) error {
	var j struct {
		Stream   string       `json:"stream"`
		Sequence uint64       `json:"sequence"`
		Height   int64        `json:"height"`
		Time     time.Time    `json:"time"`
		Kind     Kind         `json:"kind"`
		Value    *string      `json:"value"`
		Base64   []byte       `json:"value_base64"`
		Digest   types.Digest `json:"digest"`
	}
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	}
	if (j.Value == nil) == (j.Base64 == nil) {
		return errors.New("an entry has either value or value_base64")
	}
	*e = Entry{Stream: j.Stream, Sequence: j.Sequence, Height: j.Height, Time: j.Time, Kind: j.Kind, Value: j.Base64, Digest: j.Digest}
	if j.Value != nil {
		e.Value = []byte(*j.Value)
	}
	return nil
}
