package listener

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strconv"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// decodeMessage decodes any message. The result shares no memory with the text.
func decodeMessage(text []byte) (*message, error) {
	m := new(message)
	if m.Params.Result = scanBatch(text); m.Params.Result != nil {
		return m, nil
	}
	return m, json.Unmarshal(text, m)
}

// scanBatch decodes a plain batch in exactly the layout that the server writes, many
// times faster than encoding/json, which would take longer than the ack's sync. For any
// other text it returns nil. It does not look for control characters, which JSON forbids.
func scanBatch(text []byte) *Batch {
	s := scanner{rest: text}
	if !s.skip(`{"jsonrpc":"2.0","method":"vstream_subscription","params":{"subscription":`) {
		return nil
	}
	s.rest = bytes.Clone(s.rest) // for the values to share
	s.text("")
	batch := &Batch{ID: s.number(`,"result":{"batch":`), Delivery: int(s.number(`,"delivery":`))}
	batch.Partition = int(s.number(`,"partition":`))
	if s.skip(`,"previous":`) {
		batch.Previous = s.number("")
	}
	if batch.EndsBlock = s.skip(`,"ends_block":true`); !batch.EndsBlock && !s.skip(`,"ends_block":false`) {
		return nil
	}
	batch.Entries = make([]client.Entry, 0, min(len(text)/200, 100))

	var e client.Entry // entries in a row mostly share stream, time and kind
	var lastTime, lastKind []byte
	for opening := `,"entries":[{"stream":`; s.err == nil && s.skip(opening); opening = `},{"stream":` {
		if stream := s.text(""); string(stream) != e.Stream {
			e.Stream = string(stream)
		}
		e.Sequence, e.Height = s.number(`,"sequence":`), int64(s.number(`,"height":`))
		if text := s.text(`,"time":`); lastTime == nil || !bytes.Equal(text, lastTime) {
			lastTime, s.err = text, errors.Join(s.err, e.Time.UnmarshalText(text))
		}
		if text := s.text(`,"kind":`); lastKind == nil || !bytes.Equal(text, lastKind) {
			lastKind, s.err = text, errors.Join(s.err, e.Kind.UnmarshalText(text))
		}
		if s.skip(`,"value_base64":`) {
			e.Value = s.base64()
		} else {
			e.Value = s.text(`,"value":`)
		}
		digest := s.text(`,"digest":`)
		if len(digest) != hex.EncodedLen(len(e.Digest)) {
			return nil
		}
		if _, err := hex.Decode(e.Digest[:], digest); err != nil {
			return nil
		}
		batch.Entries = append(batch.Entries, e)
	}
	if s.err != nil || len(batch.Entries) == 0 || string(s.rest) != "}]}}}" {
		return nil
	}
	return batch
}

var errLayout = errors.New("not the usual layout")

// scanner reads JSON values, each after an expected literal. Its first error sticks.
type scanner struct {
	rest   []byte
	values []byte // the binary ones, end to end
	err    error
}

func (s *scanner) skip(literal string) bool {
	found := len(s.rest) >= len(literal) && string(s.rest[:len(literal)]) == literal
	if found {
		s.rest = s.rest[len(literal):]
	}
	return found
}

func (s *scanner) number(after string) uint64 {
	if s.skip(after) {
		if end := bytes.IndexByte(s.rest, ','); end == 1 || end > 1 && s.rest[0] != '0' {
			if n, err := strconv.ParseUint(string(s.rest[:end]), 10, 63); err == nil {
				s.rest = s.rest[end:]
				return n
			}
		}
	}
	s.err = errLayout
	return 0
}

// base64 returns a string's content, decoded into the room that s.values has.
func (s *scanner) base64() []byte {
	text, start := s.text(""), len(s.values)
	if s.values == nil {
		s.values = make([]byte, 0, base64.StdEncoding.DecodedLen(len(text)+len(s.rest)))
	}
	var err error
	if s.values, err = base64.StdEncoding.AppendDecode(s.values, text); err != nil {
		s.err = err
	}
	return s.values[start:len(s.values):len(s.values)]
}

// text returns a string's content, which it unescapes in place.
func (s *scanner) text(after string) []byte {
	if !s.skip(after) || !s.skip(`"`) {
		s.err = errLayout
		return nil
	}
	content := s.rest[:0]
	for {
		quote := bytes.IndexByte(s.rest, '"')
		if quote < 0 {
			s.err = errLayout
			return nil
		}
		escape := bytes.IndexByte(s.rest[:quote], '\\')
		if escape < 0 {
			if content = append(content, s.rest[:quote]...); !utf8.Valid(content) {
				s.err = errLayout
			}
			s.rest = s.rest[quote+1:]
			return content[:len(content):len(content)]
		}
		i := bytes.IndexByte([]byte(`"\nrt`), s.rest[escape+1])
		if i < 0 { // the rare escapes are left to encoding/json
			s.err = errLayout
			return nil
		}
		content, s.rest = append(append(content, s.rest[:escape]...), "\"\\\n\r\t"[i]), s.rest[escape+2:]
	}
}
