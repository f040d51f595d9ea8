package listeners

import (
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

// appendEntry appends the JSON form of an entry, as [client.Entry.MarshalJSON] gives it
// but for escapes that JSON does not need, and at a fraction of the cost. The Go consumer
// is fastest with this very layout.
func appendEntry(text []byte, e *client.Entry) []byte {
	text = append(append(text, `{"stream":"`...), e.Stream...) // an ID needs no escapes
	text = strconv.AppendUint(append(text, `","sequence":`...), e.Sequence, 10)
	text = strconv.AppendInt(append(text, `,"height":`...), e.Height, 10)
	text = e.Time.UTC().AppendFormat(append(text, `,"time":"`...), time.RFC3339Nano)
	text = append(append(text, `","kind":"`...), e.Kind.String()...)
	if utf8.Valid(e.Value) {
		text = appendEscaped(append(text, `","value":"`...), e.Value)
	} else {
		text = base64.StdEncoding.AppendEncode(append(text, `","value_base64":"`...), e.Value)
	}
	return append(hex.AppendEncode(append(text, `","digest":"`...), e.Digest[:]), `"}`...)
}

func appendEscaped(text, value []byte) []byte {
	start := 0
	for i, c := range value {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		text, start = append(append(text, value[start:i]...), '\\'), i+1
		switch c {
		case '"', '\\':
			text = append(text, c)
		case '\n':
			text = append(text, 'n')
		case '\r':
			text = append(text, 'r')
		case '\t':
			text = append(text, 't')
		default:
			text = hex.AppendEncode(append(text, "u00"...), value[i:i+1])
		}
	}
	return append(text, value[start:]...)
}
