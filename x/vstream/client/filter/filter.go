package filter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The limits on a set of filters.
const (
	MaxFilters  = 16
	MaxStreams  = 256 // in one filter
	MaxPrefixes = 64  // in one filter
	MaxClauses  = 32  // in one filter

	maxFieldBytes     = 256
	maxOperands       = 256  // of in
	maxFilterOperands = 1024 // of all a filter's clauses
	maxOperandBytes   = 1024 // a string's bytes, or a number's text
	maxDepth          = 128
)

// ErrInvalid is matched by every error of this package.
var ErrInvalid = errors.New("invalid filter")

// Filter matches an entry if every part that is present holds. It needs a stream or a prefix.
type Filter struct {
	Streams  []string `json:"streams,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"` // the empty prefix names every stream
	Kinds    []string `json:"kinds,omitempty"`    // "update", "finish" and "fail"
	Where    []Clause `json:"where,omitempty"`
}

// Clause is a condition on one field of a JSON value.
type Clause struct {
	Field string          `json:"field"`
	Op    string          `json:"op"` // == != < <= > >= in starts_with exists
	Value json.RawMessage `json:"value,omitempty"`
}

var kindNames = []string{types.EndStateOpen: "update", types.EndStateFinished: "finish", types.EndStateFailed: "fail"}

// UnmarshalJSON refuses unknown and repeated members, which would otherwise widen or
// narrow the filter unnoticed.
func (f *Filter) UnmarshalJSON(data []byte) error {
	*f = Filter{}
	var streams, prefixes, kinds []*string // a null would pass for "", which names every stream
	err := decodeObject(data, "a filter has streams, prefixes, kinds and where",
		map[string]any{"streams": &streams, "prefixes": &prefixes, "kinds": &kinds, "where": &f.Where})
	if err != nil {
		return err
	}
	if kinds != nil && len(kinds) == 0 {
		return fmt.Errorf("%w: kinds is empty, so it can never match; leave it out to match every kind", ErrInvalid)
	}
	for list, items := range map[*[]string][]*string{&f.Streams: streams, &f.Prefixes: prefixes, &f.Kinds: kinds} {
		for _, item := range items {
			if item == nil {
				return fmt.Errorf("%w: streams, prefixes and kinds hold strings, not null", ErrInvalid)
			}
			*list = append(*list, *item)
		}
	}
	return nil
}

// UnmarshalJSON refuses unknown and repeated members.
func (c *Clause) UnmarshalJSON(data []byte) error {
	*c = Clause{}
	return decodeObject(data, "a clause has field, op and value", map[string]any{"field": &c.Field, "op": &c.Op, "value": &c.Value})
}

func decodeObject(data []byte, shape string, members map[string]any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return fmt.Errorf("%w: %.40q is not an object; %s", ErrInvalid, data, shape)
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		name, _ := token.(string)
		target, expected := members[name]
		if !expected {
			return fmt.Errorf("%w: the member %.40q is unknown or repeated; %s", ErrInvalid, name, shape)
		}
		delete(members, name)
		if err := decoder.Decode(target); errors.Is(err, ErrInvalid) {
			return err
		} else if err != nil {
			want := "an array"
			if _, text := target.(*string); text {
				want = "a string"
			} else if name != "where" {
				want += " of strings"
			}
			return fmt.Errorf("%w: %s must be %s", ErrInvalid, name, want)
		}
	}
	return nil
}

// Parse decodes the JSON form of one filter, or of an array of them. [Compile] checks the result.
func Parse(data []byte) ([]Filter, error) {
	switch {
	case !utf8.Valid(data):
		return nil, fmt.Errorf("%w: the text is not UTF-8", ErrInvalid)
	case tooDeep(data):
		return nil, fmt.Errorf("%w: the text is nested more than %d deep", ErrInvalid, maxDepth)
	}
	filters := make([]Filter, 1)
	var target any = &filters[0]
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		target = &filters
	}
	if err := json.Unmarshal(data, target); errors.Is(err, ErrInvalid) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: the text is not JSON: %w", ErrInvalid, err)
	}
	return filters, nil
}
