package filter

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	escaped = regexp.MustCompile(`\\.`)
	// foreignPath finds the marks of JSONPath and JavaScript in a field without its escapes.
	foreignPath = regexp.MustCompile(`\[|^\$(\.|$)|(^|\.)\*(\.|$)`)
	// looseNumber is a number to a person and text to JSON.
	looseNumber = regexp.MustCompile(`^([+-]?\.\d+|[+-]?\d+\.|\+\d+(\.\d+)?|[+-]?\d{1,3}([,_' ]\d{3})+(\.\d+)?|[+-]?\d+,\d+)$`)
	// address is an account's namespace, or enough of its start to tell it from a word.
	address = regexp.MustCompile(`(?i)^([a-z]+1[02-9ac-hj-np-z]{38,}/|[a-z]+1[02-9ac-hj-np-z]{10,}$|0x[0-9a-f]{40}(/|$))`)
)

// CompileStrict is [Compile] for filters that somebody has just written. It also refuses
// those that are well formed but would not do what they seem to, and gives the right form.
// A filter that it takes has the same meaning under both.
func CompileStrict(filters ...Filter) (*Matcher, error) {
	m, err := Compile(filters...)
	if err != nil {
		return nil, err
	}
	for i, f := range filters {
		if err := vetFilter(f); err != nil {
			return nil, fmt.Errorf("%w: filters[%d]: %w", ErrInvalid, i, err)
		}
	}
	return m, nil
}

func vetFilter(f Filter) error {
	for _, names := range [][]string{f.Streams, f.Prefixes} {
		for _, name := range names {
			if owner := address.FindString(name); owner != strings.ToLower(owner) {
				return fmt.Errorf("%q can never match, since an address in an ID is in lower case; write %s", name, strings.ToLower(owner)+name[len(owner):])
			}
		}
	}
	for i, c := range f.Where {
		if err := vetClause(c); err != nil {
			return fmt.Errorf("where[%d]: %w", i, err)
		}
	}
	return nil
}

func vetClause(c Clause) error {
	compiled, err := compileClause(c)
	if err != nil {
		return err
	}
	if foreignPath.MatchString(escaped.ReplaceAllString(c.Field, "_")) {
		return fmt.Errorf(`the field %q is not keys and indexes joined by dots, such as price or bids.0.price; there is no wildcard, and a key's own [ $ or * takes a backslash`, c.Field)
	}
	if operand := compiled.operands[0]; isOrder(c.Op) && looseNumber.MatchString(operand.text) {
		return fmt.Errorf("%q would be compared as text; %s", operand.text, numberForm)
	}
	return nil
}

const numberForm = "write a number as JSON does, such as 0.5, -3 or 1000"

func isOrder(op string) bool { return strings.HasPrefix(op, "<") || strings.HasPrefix(op, ">") }
