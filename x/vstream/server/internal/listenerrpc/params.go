package listenerrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
)

// field is a parameter, or a member of one. Null stands for absence.
type field struct {
	name     string
	into     any // a pointer, or the []field of an object
	optional bool
	given    func() // is called if it is present
	positive bool
	most     int64 // if positive; 0 is no limit
}

func invalid(format string, args ...any) error {
	return jsonrpc.Refuse(listener.ErrInvalid, format, args...)
}

// decodeParams takes parameters by position or by name.
func decodeParams(params json.RawMessage, fields []field) error {
	if bytes.HasPrefix(params, []byte("{")) {
		if len(fields) == 1 {
			if members, ok := fields[0].into.([]field); ok {
				fields = members
			}
		}
		return decodeObject(params, "", fields)
	}
	var values []json.RawMessage
	if params != nil && json.Unmarshal(params, &values) != nil || len(values) > len(fields) {
		return invalid("params must be [%s]", names(fields))
	}
	values = append(values, make([]json.RawMessage, len(fields)-len(values))...)
	for i, f := range fields {
		if err := f.decode(values[i], f.name, ""); err != nil {
			return err
		}
	}
	return nil
}

// decodeObject refuses unknown and repeated members, which would pass for defaults.
func decodeObject(object json.RawMessage, prefix string, fields []field) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return invalid("%v", err)
	}
	values := map[string]json.RawMessage{}
	for decoder.More() {
		var value json.RawMessage
		token, err := decoder.Token()
		if err = errors.Join(err, decoder.Decode(&value)); err != nil {
			return invalid("%v", err)
		}
		name, _ := token.(string)
		if values[name] != nil || !slices.ContainsFunc(fields, func(f field) bool { return f.name == name }) {
			return invalid("the field %.80q is unknown or repeated; the fields are %s", prefix+name, names(fields))
		}
		values[name] = value
	}
	for _, f := range fields {
		if err := f.decode(values[f.name], prefix+f.name, prefix+f.name+"."); err != nil {
			return err
		}
	}
	return nil
}

// decode names the field by its path in errors, and its members by memberPrefix.
func (f field) decode(value json.RawMessage, path, memberPrefix string) error {
	if value == nil || string(value) == "null" {
		if f.optional {
			return nil
		}
		return invalid("%s is missing", path)
	}
	if f.given != nil {
		f.given()
	}
	want := "a whole number"
	switch into := f.into.(type) {
	case []field:
		if value[0] != '{' {
			return invalid("%s must be an object with %s", path, names(into))
		}
		return decodeObject(value, memberPrefix, into)
	case *[]filter.Filter:
		var err error
		if value[0] != '[' {
			return invalid("%s must be an array", path)
		} else if *into, err = filter.Parse(value); err != nil {
			return invalid("%s: %v", path, err)
		}
		return nil
	case *string, *listener.GapPolicy, *listener.Role:
		want = "a string"
	case *bool:
		want = "true or false"
	case *[]int64:
		want = "an array of whole numbers"
	case *[]string:
		want = "an array of strings"
	case *time.Time:
		want = `a time with its zone, such as "2026-01-02T15:04:05Z"`
	case *listener.Duration:
		want = `a duration such as "30s"`
	}
	if json.Unmarshal(value, f.into) != nil || hasNull(value) {
		return invalid("%s must be %s, not %.40s", path, want, value)
	}
	if !f.positive {
		return nil
	}
	if n := reflect.ValueOf(f.into).Elem().Int(); n <= 0 {
		return invalid("%s must be above zero", path)
	} else if f.most > 0 && n > f.most {
		return invalid("%s must be at most %d", path, f.most)
	}
	return nil
}

// hasNull reports whether a value is an array with a null, which would pass for a zero.
func hasNull(value json.RawMessage) bool {
	var items []any
	return value[0] == '[' && json.Unmarshal(value, &items) == nil && slices.ContainsFunc(items, func(item any) bool { return item == nil })
}

func names(fields []field) string {
	all := make([]string, len(fields))
	for i, f := range fields {
		all[i] = f.name
	}
	return strings.Join(all, ", ")
}
