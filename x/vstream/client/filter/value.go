package filter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// parseJSON decodes one JSON text, keeping numbers as their text.
func parseJSON(data []byte) (document any, ok bool) {
	if !utf8.Valid(data) || tooDeep(data) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&document) != nil {
		return nil, false
	}
	return document, len(bytes.Trim(data[decoder.InputOffset():], " \t\r\n")) == 0
}

func tooDeep(data []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data) && depth <= maxDepth; i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}

type jsonKind uint8

const (
	jsonComposite jsonKind = iota
	jsonNull
	jsonTrue
	jsonFalse
	jsonNumber
	jsonString
)

// scalar is a field or an operand, ready to compare.
type scalar struct {
	kind    jsonKind
	text    string // of a string or a number
	numeric bool
	value   decimal // if numeric
}

func toScalar(value any) scalar {
	var s scalar
	switch value := value.(type) {
	case nil:
		s.kind = jsonNull
	case bool:
		if s.kind = jsonFalse; value {
			s.kind = jsonTrue
		}
	case json.Number:
		s.kind, s.text = jsonNumber, string(value)
	case string:
		s.kind, s.text = jsonString, value
	}
	s.value, s.numeric = parseDecimal(s.text)
	return s
}

func (s scalar) equals(operand scalar) bool {
	if s.kind == jsonNumber || operand.kind == jsonNumber {
		return s.numeric && operand.numeric && s.value == operand.value
	}
	return s.kind == operand.kind && s.text == operand.text
}

// compare orders s by value or by text, as the operand decides.
func (s scalar) compare(operand scalar) (order int, ordered bool) {
	if operand.numeric {
		return s.value.compare(operand.value), s.numeric
	}
	return strings.Compare(s.text, operand.text), s.kind == jsonString
}

const maxExponentDigits = 15

// decimal is sign × 0.digits × 10^place. Equal numbers are equal structs.
type decimal struct {
	sign   int
	digits string // without leading or trailing zeros
	place  int64
}

// parseDecimal reads a whole text in the grammar of a JSON number.
func parseDecimal(text string) (decimal, bool) {
	rest, negative := strings.CutPrefix(text, "-")
	whole, rest := cutDigits(rest)
	if whole == "" || whole[0] == '0' && len(whole) > 1 {
		return decimal{}, false
	}
	var fraction string
	if after, found := strings.CutPrefix(rest, "."); found {
		if fraction, rest = cutDigits(after); fraction == "" {
			return decimal{}, false
		}
	}
	var exponent int64
	if rest != "" {
		var err error
		exponent, err = strconv.ParseInt(rest[1:], 10, 64)
		if rest[0] != 'e' && rest[0] != 'E' || err != nil || len(strings.TrimLeft(rest[1:], "+-0")) > maxExponentDigits {
			return decimal{}, false
		}
	}
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}, true
	}
	d := decimal{sign: 1, digits: strings.TrimRight(digits, "0"), place: int64(len(digits)-len(fraction)) + exponent}
	if negative {
		d.sign = -1
	}
	return d, true
}

func cutDigits(text string) (digits, rest string) {
	end := 0
	for end < len(text) && '0' <= text[end] && text[end] <= '9' {
		end++
	}
	return text[:end], text[end:]
}

func (d decimal) compare(other decimal) int {
	if d.sign != other.sign {
		return cmp.Compare(d.sign, other.sign)
	}
	return d.sign * cmp.Or(cmp.Compare(d.place, other.place), strings.Compare(d.digits, other.digits))
}
