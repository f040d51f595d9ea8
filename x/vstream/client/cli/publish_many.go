package cli

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/internal/jsonstring"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// maxManyLine has room for the largest group, were each of its bytes escaped.
	maxManyLine = 4 << 20
	manyForm    = `write {"stream": "NAME", "value": "TEXT"}, or an array of those, on one line`
)

// manyEntry is an object in the input of --many.
type manyEntry struct {
	Stream member `json:"stream"`
	Value  member `json:"value"`
	Base64 member `json:"value_base64"`
	Kind   member `json:"kind"`
}

// member keeps what encoding/json would pass over: that a name came twice, or with no string.
type member struct {
	raw   []byte
	count int
}

func (m *member) UnmarshalJSON(raw []byte) error {
	if m.count++; string(raw) != "null" {
		m.raw = bytes.Clone(raw)
	}
	return nil
}

func (m member) text(name string) (text string, _ error) {
	switch {
	case m.count > 1:
		return "", fmt.Errorf("has %q twice", name)
	case m.raw == nil:
		return "", nil
	case m.raw[0] != '"':
		return "", fmt.Errorf("has a %q that is not a string: put %.40s in quotes, as jq's tojson does", name, printable(m.raw))
	case bytes.IndexByte(m.raw, '\\') < 0:
		return string(m.raw[1 : len(m.raw)-1]), nil
	}
	// The decoder puts U+FFFD for half of a surrogate pair, so take out those that were meant.
	if err := json.Unmarshal(m.raw, &text); err != nil || !strings.ContainsRune(text, utf8.RuneError) {
		return text, err
	}
	var rest string
	meant := strings.NewReplacer(`\\`, `\\`, "\uFFFD", "-", `\ufffd`, "-")
	if json.Unmarshal([]byte(meant.Replace(strings.ToLower(string(m.raw)))), &rest) != nil || strings.ContainsRune(rest, utf8.RuneError) {
		return "", fmt.Errorf(`has half of a surrogate pair in %q; give such a value as "value_base64"`, name)
	}
	return text, nil
}

// manyParser reads the lines of --many. They share a decoder, and so its buffer.
type manyParser struct {
	line    bytes.Reader
	decoder *json.Decoder // nil after a bad line, of which it may hold the rest

	name, value []byte // of the last usual line
}

// scanUsual reads a line of exactly the form {"stream": "NAME", "value": "TEXT"}, with any
// spaces, many times faster than the decoder. It reports false for any other.
func (p *manyParser) scanUsual(text []byte) bool {
	ok := true
	expect := func(tokens ...string) {
		for i := 0; i < len(tokens) && ok; i++ {
			text, ok = bytes.CutPrefix(bytes.TrimLeft(text, " "), []byte(tokens[i]))
		}
	}
	if expect("{", `"stream"`, ":", `"`); ok {
		p.name, text, ok = jsonstring.Cut(p.name[:0], text)
	}
	if expect(",", `"value"`, ":", `"`); ok {
		p.value, text, ok = jsonstring.Cut(slices.Grow(p.value[:0], len(text)), text)
	}
	expect("}")
	return ok && len(text) == 0
}

// parse returns entries whose values last until its next call. Its errors complete a sentence
// that starts with the line's number.
func (p *manyParser) parse(text []byte, owner string) ([]publish.Entry, error) {
	if text = bytes.TrimSpace(text); p.scanUsual(text) {
		e := publish.Entry{Name: string(p.name), Value: p.value, Kind: types.EndStateOpen}
		return []publish.Entry{e}, checkName(e.Name, owner)
	}
	objects := make([]manyEntry, 1)
	var into any = &objects[0]
	if text[0] == '[' {
		into = &objects
	}
	decoder := p.decoder
	if p.line.Reset(text); decoder == nil {
		decoder = json.NewDecoder(&p.line)
		decoder.DisallowUnknownFields()
	}
	start := decoder.InputOffset()
	p.decoder = nil
	switch err := decoder.Decode(into); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("ends in the middle of its JSON; " + manyForm + `, as "jq -c" does`)
	case errors.As(err, new(*json.SyntaxError)):
		return nil, fmt.Errorf("is not JSON (%w); %s", err, manyForm)
	case errors.As(err, new(*json.UnmarshalTypeError)):
		return nil, errors.New("is neither an object nor an array of objects; " + manyForm)
	case err != nil:
		return nil, fmt.Errorf("has an %.80s; the fields are stream, value or value_base64, and kind", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.InputOffset()-start < int64(len(text)):
		return nil, fmt.Errorf("goes on after its JSON, with %.20q; %s", text[decoder.InputOffset()-start:], manyForm)
	}

	entries := make([]publish.Entry, len(objects))
	for i, object := range objects {
		var err error
		if entries[i], err = object.entry(owner); err != nil && len(objects) > 1 {
			return nil, fmt.Errorf("(item %d) %w", i+1, err)
		} else if err != nil {
			return nil, err
		}
	}
	p.decoder = decoder
	return entries, nil
}

func (m manyEntry) entry(owner string) (e publish.Entry, _ error) {
	name, nameErr := m.Stream.text("stream")
	value, valueErr := m.Value.text("value")
	encoded, encodedErr := m.Base64.text("value_base64")
	kindName, kindErr := m.Kind.text("kind")
	if err := cmp.Or(nameErr, valueErr, encodedErr, kindErr, checkName(name, owner)); err != nil {
		return e, err
	} else if (m.Value.raw == nil) == (m.Base64.raw == nil) {
		return e, errors.New(`needs either "value" or "value_base64"`)
	}
	kind := client.KindUpdate
	if m.Kind.raw != nil && kind.UnmarshalText([]byte(kindName)) != nil {
		return e, fmt.Errorf(`has the "kind" %.20q, which is not update, finish or fail`, kindName)
	}
	e = publish.Entry{Name: name, Value: []byte(value), Kind: types.EndState(kind)}
	if m.Base64.raw != nil {
		var err error
		if e.Value, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); err != nil {
			return e, fmt.Errorf(`has a "value_base64" that does not decode: %w`, err)
		}
	}
	return e, nil
}

func checkName(name, owner string) error {
	if name == "" {
		return errors.New(`names no "stream"; ` + manyForm)
	} else if first, _, found := strings.Cut(name, "/"); found && first == owner {
		return fmt.Errorf(`has the whole ID in "stream"; leave out %s/`, owner)
	}
	return nil
}
