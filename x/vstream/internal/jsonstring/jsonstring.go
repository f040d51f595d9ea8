// Package jsonstring writes and reads the insides of JSON strings, several times as fast as
// encoding/json. It does not check for UTF-8, and may write over a buffer's spare capacity.
package jsonstring

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
)

// separatorLead is the first byte of Unicode's line and paragraph separators.
const separatorLead = 0xE2

// The bytes that have an escape of one letter, and those letters.
const escaped, letters = "\n\r\t", "nrt"

// Append appends a value with its escapes, and without quotes. It also escapes Unicode's line
// and paragraph separators, at which some readers split lines.
func Append(text, value []byte) []byte {
	for ; len(value) > 0; value = value[1:] {
		text, value = movePlain(text, value)
		switch c := value[0]; {
		case c == '"' || c == '\\':
			text = append(text, '\\', c)
		case c == separatorLead && len(value) > 2 && value[1] == 0x80 && value[2]&^1 == 0xA8:
			value = value[2:]
			text = append(append(text, `\u202`...), '8'+value[0]&1)
		case c >= ' ':
			text = append(text, c)
		case strings.IndexByte(escaped, c) >= 0:
			text = append(text, '\\', letters[strings.IndexByte(escaped, c)])
		default:
			text = hex.AppendEncode(append(text, `\u00`...), value[:1])
		}
	}
	return text
}

// Cut takes the text after an opening quote. It appends the string's content to value, and returns
// what follows the closing quote. It reports false for bad JSON, and for the rare escapes, which
// it leaves to encoding/json.
func Cut(value, text []byte) (appended, rest []byte, ok bool) {
	for ; len(text) > 0; text = text[1:] {
		value, text = movePlain(value, text)
		switch c := text[0]; {
		case c == '"':
			return value, text[1:], true
		case c >= ' ' && c != '\\':
			value = append(value, c)
		case c < ' ' || len(text) == 1:
			return value, nil, false
		case text[1] == '"' || text[1] == '\\':
			value, text = append(value, text[1]), text[1:]
		case strings.IndexByte(letters, text[1]) >= 0:
			value, text = append(value, escaped[strings.IndexByte(letters, text[1])]), text[1:]
		default:
			return value, nil, false
		}
	}
	return value, nil, false
}

// movePlain moves bytes eight at a time, up to any control character, quote, backslash or
// separatorLead. It always leaves the last byte, and may leave the last eight.
func movePlain(to, from []byte) (_, rest []byte) {
	const each = 0x0101010101010101
	// below has its lowest set bit in the first byte that is less than the limit.
	below := func(word, limit uint64) uint64 { return (word - limit*each) &^ word & (0x80 * each) }
	for len(from) > 8 {
		word := binary.LittleEndian.Uint64(from)
		to = binary.LittleEndian.AppendUint64(to, word)
		if found := below(word, ' ') | below(word^'"'*each, 1) | below(word^'\\'*each, 1) | below(word^separatorLead*each, 1); found != 0 {
			plain := bits.TrailingZeros64(found) / 8
			return to[:len(to)-8+plain], from[plain:]
		}
		from = from[8:]
	}
	return to, from
}
