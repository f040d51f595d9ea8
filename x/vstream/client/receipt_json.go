package client

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// MaxReceiptBytes bounds a receipt's file. The largest value and flush take under 1 MiB
	// of that, and a header with 150 validators about 34 KiB.
	MaxReceiptBytes = 8 << 20

	receiptVersion    = 1
	maxEarlierHeaders = 100
	maxMembers        = 64 // of an object, in this version or a later one
)

// receiptFile is the format of docs/receipts.md.
type receiptFile struct {
	Version        uint64          `json:"version"`
	ChainID        string          `json:"chain_id"`
	Entry          json.RawMessage `json:"entry"`
	Path           binary          `json:"path"`
	LogProof       []binary        `json:"log_proof"`
	Header         binary          `json:"header"`
	EarlierHeaders []binary        `json:"earlier_headers,omitempty"`
	AncestryHint   []string        `json:"ancestry_hint,omitempty"`
}

func (f receiptFile) encode() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(f)
	return text.Bytes(), err
}

// decodeReceipt refuses all that two parsers of JSON might read in two ways, so that
// whoever looks into a verified file sees the entry that was verified.
func decodeReceipt(text []byte) (f receiptFile, _ error) {
	if len(text) > MaxReceiptBytes {
		return f, fmt.Errorf("it is larger than the limit of %d bytes", MaxReceiptBytes)
	}
	if text = bytes.TrimPrefix(text, []byte("\uFEFF")); !utf8.Valid(text) {
		return f, errors.New("it is not UTF-8")
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return f, fmt.Errorf("it is not JSON: %w", err)
	}
	if hasHalfSurrogate(text) {
		return f, errors.New("a string in it has half a surrogate pair")
	}
	o := readObject(text)
	if o.need("version", &f.Version); o.err == nil && f.Version != receiptVersion {
		return f, fmt.Errorf("it has format version %d, and this release reads %d", f.Version, receiptVersion)
	}
	o.need("chain_id", &f.ChainID)
	o.need("entry", &f.Entry)
	o.need("path", &f.Path)
	o.need("log_proof", &f.LogProof)
	o.need("header", &f.Header)
	o.take("earlier_headers", &f.EarlierHeaders)
	o.take("ancestry_hint", &f.AncestryHint)
	switch err := o.close(); {
	case err != nil:
		return f, err
	case f.ChainID == "":
		return f, errors.New("it names no chain")
	case len(f.EarlierHeaders) > maxEarlierHeaders:
		return f, fmt.Errorf("it has more than %d earlier headers", maxEarlierHeaders)
	case slices.ContainsFunc(f.AncestryHint, func(id string) bool { return types.ValidateID(id) != nil }):
		return f, errors.New("a hint in it is not a stream's ID")
	}
	return f, nil
}

// statedEntry is an entry as a receipt spells it, without its value.
type statedEntry struct {
	stream, time, kind, digest string
	sequence, height           uint64
}

func decodeStatedEntry(text []byte) (e statedEntry, value []byte, _ error) {
	var plain string
	o := readObject(text)
	o.need("stream", &e.stream)
	o.need("sequence", &e.sequence)
	o.need("height", &e.height)
	o.need("time", &e.time)
	o.need("kind", &e.kind)
	o.need("digest", &e.digest)
	isText, isBinary := o.take("value", &plain), o.take("value_base64", (*binary)(&value))
	switch err := o.close(); {
	case err != nil:
		return e, nil, fmt.Errorf("its entry: %w", err)
	case isText == isBinary:
		return e, nil, errors.New("its entry must have either value or value_base64")
	case isText:
		value = []byte(plain)
	}
	return e, value, nil
}

// binary is bytes in base64 that has no other spelling.
type binary []byte

func (b *binary) UnmarshalJSON(text []byte) (err error) {
	var encoded string
	if err := json.Unmarshal(text, &encoded); err != nil {
		return err
	}
	if *b, err = base64.StdEncoding.DecodeString(encoded); err != nil || base64.StdEncoding.EncodeToString(*b) != encoded {
		return errors.New("it is not plain base64")
	}
	return nil
}

// object hands out the members of a JSON object by their exact names, and keeps the first
// error. By itself encoding/json folds case, and lets a repeated name win.
type object struct {
	members map[string]json.RawMessage
	err     error
}

// readObject takes valid JSON.
func readObject(text []byte) *object {
	o := &object{members: map[string]json.RawMessage{}}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		o.err = errors.New("it is not a JSON object")
	}
	for o.err == nil && decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		var value json.RawMessage
		if o.err = decoder.Decode(&value); o.members[name] != nil {
			o.err = fmt.Errorf("it has the member %.40q twice", name)
		} else if len(o.members) == maxMembers {
			o.err = errors.New("it has too many members")
		}
		o.members[name] = value
	}
	return o
}

// take reports whether there is such a member.
func (o *object) take(name string, into any) bool {
	value, found := o.members[name]
	delete(o.members, name)
	if found && o.err == nil {
		if string(value) == "null" {
			o.err = fmt.Errorf("its member %q is null", name)
		} else if err := json.Unmarshal(value, into); err != nil {
			o.err = fmt.Errorf("its member %q is malformed: %.200s", name, err.Error())
		}
	}
	return found
}

func (o *object) need(name string, into any) {
	if !o.take(name, into) && o.err == nil {
		o.err = fmt.Errorf("it lacks the member %q", name)
	}
}

// close also refuses members that were not taken.
func (o *object) close() error {
	if o.err == nil && len(o.members) > 0 {
		return fmt.Errorf("it has the unknown member %.40q", slices.Min(slices.Collect(maps.Keys(o.members))))
	}
	return o.err
}

// hasHalfSurrogate looks in valid JSON for the escapes that encoding/json silently turns into U+FFFD.
func hasHalfSurrogate(text []byte) bool {
	const length = len(`\u0000`)
	escapeAt := func(i int) rune {
		if !bytes.HasPrefix(text[i:], []byte(`\u`)) {
			return 0
		}
		code, _ := strconv.ParseUint(string(text[i+2:i+length]), 16, 16)
		return rune(code)
	}
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		if first := escapeAt(i); utf16.IsSurrogate(first) {
			if i += length; utf16.DecodeRune(first, escapeAt(i)) == unicode.ReplacementChar {
				return true
			}
		}
		i++ // what is escaped may be a backslash
	}
	return false
}
