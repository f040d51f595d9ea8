package listener

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/jsonstring"
)

// decoder decodes one connection's messages.
type decoder struct {
	rest   []byte
	broken bool   // the text is not in the usual layout
	values []byte // of the present batch, end to end
	count  int    // of the last batch's entries
}

// decode returns a message that shares no memory with the text.
func (d *decoder) decode(text []byte) (*message, error) {
	m := new(message)
	if m.Params.Result = d.scanBatch(text); m.Params.Result != nil {
		return m, nil
	}
	return m, json.Unmarshal(text, m)
}

// scanBatch decodes a plain batch in exactly the layout that the server writes, many
// times faster than encoding/json, which would take longer than the ack's sync. For any
// other text it returns nil. Only in values does it look for control characters, which JSON forbids.
func (d *decoder) scanBatch(text []byte) *Batch {
	d.rest, d.broken, d.values = text, false, d.values[:0]
	if !d.skip(`{"jsonrpc":"2.0","method":"vstream_subscription","params":{"subscription":`) {
		return nil
	}
	d.plain("")
	batch := &Batch{ID: d.number(`,"result":{"batch":`), Delivery: int(d.number(`,"delivery":`)), Partition: int(d.number(`,"partition":`))}
	if d.skip(`,"previous":`) {
		batch.Previous = d.number("")
	}
	if batch.EndsBlock = d.skip(`,"ends_block":true`); !batch.EndsBlock {
		d.expect(`,"ends_block":false`)
	}
	batch.Entries = d.entries()
	if d.broken || len(batch.Entries) == 0 || string(d.rest) != "}]}}}" {
		return nil
	}
	values := append([]byte{}, d.values...)
	for i := range batch.Entries {
		size := len(batch.Entries[i].Value)
		batch.Entries[i].Value, values = values[:size:size], values[size:]
	}
	d.count = len(batch.Entries)
	return batch
}

// entries gives values that are only good for their lengths.
func (d *decoder) entries() []client.Entry {
	entries := make([]client.Entry, 0, d.count)
	var e client.Entry
	var block []byte // the last entry's height, time and kind, which the next mostly shares
	for opening := `,"entries":[{"stream":`; !d.broken && d.skip(opening); opening = `},{"stream":` {
		if stream := d.plain(""); string(stream) != e.Stream {
			e.Stream = string(stream)
		}
		e.Sequence = d.number(`,"sequence":`)
		if start := d.rest; block != nil && bytes.HasPrefix(start, block) {
			d.rest = start[len(block):]
		} else {
			e.Height = int64(d.number(`,"height":`))
			d.check(e.Time.UnmarshalText(d.plain(`,"time":`)) == nil)
			d.check(e.Kind.UnmarshalText(d.plain(`,"kind":`)) == nil)
			block = start[:len(start)-len(d.rest)]
		}
		start := len(d.values)
		if d.skip(`,"value":"`) {
			var ok bool
			d.values, d.rest, ok = jsonstring.Cut(d.values, d.rest)
			d.check(ok && utf8.Valid(d.values[start:]))
		} else {
			var err error
			d.values, err = base64.StdEncoding.AppendDecode(d.values, d.quoted(`,"value_base64":`))
			d.check(err == nil)
		}
		e.Value = d.values[start:]
		if digest := d.quoted(`,"digest":`); d.check(len(digest) == hex.EncodedLen(len(e.Digest))) {
			_, err := hex.Decode(e.Digest[:], digest)
			d.check(err == nil)
		}
		entries = append(entries, e)
	}
	return entries
}

func (d *decoder) check(holds bool) bool {
	d.broken = d.broken || !holds
	return holds
}

func (d *decoder) skip(literal string) bool {
	found := len(d.rest) >= len(literal) && string(d.rest[:len(literal)]) == literal
	if found {
		d.rest = d.rest[len(literal):]
	}
	return found
}

func (d *decoder) expect(literal string) { d.check(d.skip(literal)) }

func (d *decoder) number(after string) (n uint64) {
	const maxDigits = 18 // which fit 63 bits
	d.expect(after)
	digits := 0
	for ; digits < min(len(d.rest), maxDigits) && d.rest[digits]-'0' <= 9; digits++ {
		n = n*10 + uint64(d.rest[digits]-'0')
	}
	d.check(digits == 1 || digits > 1 && d.rest[0] != '0')
	d.rest = d.rest[digits:]
	return n
}

// quoted returns what lies between two quotes.
func (d *decoder) quoted(after string) []byte {
	d.expect(after)
	d.expect(`"`)
	end := bytes.IndexByte(d.rest, '"')
	if !d.check(end >= 0) {
		return nil
	}
	content := d.rest[:end]
	d.rest = d.rest[end+1:]
	return content
}

// plain returns the content of a string that has no escapes.
func (d *decoder) plain(after string) []byte {
	content := d.quoted(after)
	d.check(bytes.IndexByte(content, '\\') < 0 && utf8.Valid(content))
	return content
}
