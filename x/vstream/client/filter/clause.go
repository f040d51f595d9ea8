package filter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// clause is a checked Clause. An == is held as an in with one operand.
type clause struct {
	path     []string
	op       string
	operands []scalar
}

func compileClause(c Clause) (clause, error) {
	path, err := parseField(c.Field)
	if err != nil {
		return clause{}, err
	}
	compiled := clause{path: path, op: c.Op}
	if !slices.Contains([]string{"==", "!=", "<", "<=", ">", ">=", "in", "starts_with", "exists"}, c.Op) {
		return clause{}, fmt.Errorf("op %.20q is not one of == != < <= > >= in starts_with exists", c.Op)
	}
	if len(c.Value) == 0 {
		if c.Op != "exists" {
			return clause{}, fmt.Errorf("%s needs a value", c.Op)
		}
		c.Value = []byte("true")
	}
	value, isJSON := parseJSON(c.Value)
	if !isJSON {
		return clause{}, fmt.Errorf("the value %.40q is not JSON; strings take double quotes", c.Value)
	}
	operands := []any{value}
	if c.Op == "in" {
		if operands, _ = value.([]any); len(operands) < 1 || len(operands) > maxOperands {
			return clause{}, fmt.Errorf("in needs an array of 1 to %d values", maxOperands)
		}
	}
	for _, operand := range operands {
		s := toScalar(operand)
		if err := checkOperand(c.Op, s); err != nil {
			return clause{}, err
		}
		compiled.operands = append(compiled.operands, s)
	}
	if c.Op == "==" {
		compiled.op = "in"
	}
	return compiled, nil
}

func checkOperand(op string, s scalar) error {
	switch {
	case len(s.text) > maxOperandBytes:
		return fmt.Errorf("a value has %d bytes, and the limit is %d", len(s.text), maxOperandBytes)
	case op == "exists" && s.kind != jsonTrue && s.kind != jsonFalse:
		return errors.New("exists takes true, false or no value")
	case op == "starts_with" && s.kind != jsonString:
		return errors.New("starts_with needs a string")
	case isOrder(op) && s.kind != jsonString && s.kind != jsonNumber:
		return fmt.Errorf("%s needs a number or a string", op)
	case s.kind == jsonComposite:
		return fmt.Errorf("%s compares numbers, strings, true, false and null; for an array or an object, name a field inside it", op)
	case s.kind == jsonNumber && !s.numeric:
		return fmt.Errorf("the exponent of %.40s has more than %d digits", s.text, maxExponentDigits)
	}
	return nil
}

func parseField(field string) ([]string, error) {
	if field == "." {
		return nil, nil
	}
	if len(field) > maxFieldBytes {
		return nil, fmt.Errorf("the field has %d bytes, and the limit is %d", len(field), maxFieldBytes)
	}
	var path []string
	var key []byte
	for i := 0; i <= len(field); i++ {
		switch {
		case i == len(field) || field[i] == '.':
			if len(key) == 0 {
				return nil, fmt.Errorf(`the field %q has an empty key; write a.b, or "." for the whole value`, field)
			}
			path, key = append(path, string(key)), key[:0]
		case field[i] != '\\':
			key = append(key, field[i])
		case i+1 < len(field) && strings.IndexByte(`.\[$*`, field[i+1]) >= 0:
			i++
			key = append(key, field[i])
		default:
			return nil, fmt.Errorf("in the field %q, a backslash must come before a dot, a backslash or one of [ $ *", field)
		}
	}
	return path, nil
}

func (c clause) wantsAbsence() bool { return c.op == "exists" && c.operands[0].kind == jsonFalse }

func (c clause) holdsIn(document any) bool {
	for _, key := range c.path {
		var present bool
		if document, present = member(document, key); !present {
			return c.wantsAbsence()
		}
	}
	return c.holdsFor(toScalar(document))
}

func member(parent any, key string) (any, bool) {
	switch parent := parent.(type) {
	case map[string]any:
		child, present := parent[key]
		return child, present
	case []any:
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(parent) && strconv.Itoa(i) == key {
			return parent[i], true
		}
	}
	return nil, false
}

// holdsFor tests a field that is present.
func (c clause) holdsFor(field scalar) bool {
	operand := c.operands[0]
	switch c.op {
	case "exists":
		return !c.wantsAbsence()
	case "in":
		return slices.ContainsFunc(c.operands, field.equals)
	case "!=":
		return !field.equals(operand)
	case "starts_with":
		return field.kind == jsonString && strings.HasPrefix(field.text, operand.text)
	}
	order, ordered := field.compare(operand)
	return ordered && (order < 0 && c.op[0] == '<' || order > 0 && c.op[0] == '>' || order == 0 && strings.HasSuffix(c.op, "="))
}
