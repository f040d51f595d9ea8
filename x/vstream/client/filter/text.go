package filter

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	space = `[\s\p{Z}]`
	// punctuation has a meaning in other languages' conditions, and none in a bare word here.
	punctuation = `"'\x60\p{Pi}\p{Pf}„‚()&|,;\p{C}`
)

var (
	clauseText = regexp.MustCompile(`(?s)^([^\s\p{Z}=!<>]+)(?:` + space + `*([=!<>]+)|` + space + `+(in|starts_with|exists)\b)` + space + `*(.*)$`)
	quotedText = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	andWord    = regexp.MustCompile(`(?i)(^|` + space + `)and(` + space + `|$)|&&`)
	orWord     = regexp.MustCompile(`(?i)(^|` + space + `)or(` + space + `|$)|\|`)
	curlyQuote = regexp.MustCompile(`[\p{Pi}\p{Pf}„‚]`)
	oddField   = regexp.MustCompile(`[` + punctuation + `+*%]|^/|^@\.`)
	// oddWord leaves alone the padding of base64.
	oddWord    = regexp.MustCompile(`[` + punctuation + `<>!*%$\[\]{}\\]|=[^=]|[^\P{Z} ]|(?i:^not )`)
	numberLike = regexp.MustCompile(`^[-+−–\p{Sc}]?[\d.,]*\d[\d.,]*( |$)|^\d+(_\d+)+$`)
	dotted     = regexp.MustCompile(`^\d+(\.\d+){2,}$`)
	thousands  = regexp.MustCompile(`^\d{1,3}(\.\d{3})+$`)
	literal    = regexp.MustCompile(`^(?i:true|false|null|nil|none|undefined|nan)( |$)`)
	date       = regexp.MustCompile(`^\d{4}-\d\d(-\d\d(T[\d:.]+Z?)?)?$`)
	zonedTime  = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+[+-]`)
)

// ParseClause reads one clause as people type it: FIELD OP VALUE, as in
// `bid.price >= 10`, `side == buy`, `denom in ["atom", "osmo"]` or `memo exists`. The value
// is JSON, or plain words that can only be a string. Whatever might mean something else
// is refused, as it is by [CompileStrict]. The JSON form is accepted too.
func ParseClause(text string) (Clause, error) {
	c, err := parseClause(strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }))
	if err == nil {
		err = vetClause(c)
	}
	if errors.Is(err, ErrInvalid) {
		return Clause{}, err
	} else if err != nil {
		return Clause{}, fmt.Errorf("%w: %.80q: %w", ErrInvalid, text, err)
	}
	return c, nil
}

func parseClause(text string) (c Clause, err error) {
	if !utf8.ValidString(text) {
		return c, errors.New("it is not UTF-8")
	}
	if strings.HasPrefix(text, "{") {
		if err = json.Unmarshal([]byte(text), &c); err != nil && !errors.Is(err, ErrInvalid) {
			err = fmt.Errorf("it is not JSON: %w", err)
		}
		return c, err
	}
	parts := clauseText.FindStringSubmatch(text)
	if parts == nil {
		return c, errors.New(`it is not FIELD OP VALUE, such as bid.price >= 10; OP is one of == != < <= > >= in starts_with exists`)
	}
	c, value := Clause{Field: parts[1], Op: parts[2] + parts[3]}, parts[4]
	switch unquoted := quotedText.ReplaceAllString(value, `""`); {
	case orWord.MatchString(unquoted):
		return c, errors.New(`there is no "or": for one field write side in ["buy", "sell"], and for several use one filter each; put text in double quotes`)
	case andWord.MatchString(unquoted):
		return c, errors.New(`there is no "and": all clauses must hold, so give each on its own, as in --where 'price > 5' --where 'price < 20'; put text in double quotes`)
	case curlyQuote.MatchString(c.Field + unquoted):
		return c, errors.New(`it has curly quotes; text takes straight double ones, as in side == "buy", and a field takes none`)
	case oddField.MatchString(escaped.ReplaceAllString(c.Field, "_")) && !foreignPath.MatchString(c.Field):
		return c, fmt.Errorf(`the field %q is not keys joined by dots, such as bid.price; for a key with such characters, write the clause as {"field": …, "op": …, "value": …}`, c.Field)
	case value == "":
	case strings.ContainsAny(value[:1], `"'[{`), json.Valid([]byte(value)) && c.Op != "starts_with":
		c.Value = json.RawMessage(value)
	default:
		c.Value, _ = json.Marshal(value) // a string always encodes
		if _, err := compileClause(c); err == nil {
			return c, vetWords(c.Op, value)
		}
	}
	return c, nil
}

// vetWords refuses a value without quotes unless it can only have been meant as a string.
func vetWords(op, words string) error {
	asText := fmt.Sprintf("for text, write %.80q in its double quotes", words)
	isVersion := dotted.MatchString(words) && !thousands.MatchString(words)
	switch {
	case isOrder(op) && looseNumber.MatchString(words):
		return errors.New(numberForm)
	case op != "starts_with" && numberLike.MatchString(words) && !isVersion:
		return fmt.Errorf("%s; %s", numberForm, asText)
	case isOrder(op) && zonedTime.MatchString(words):
		return fmt.Errorf("times are compared as text, so write it in the values' own zone, such as 2026-01-02T14:04:05Z; %s", asText)
	case isOrder(op) && !date.MatchString(words):
		return fmt.Errorf("%s compares with a value, never with another field: %s; %s", op, numberForm, asText)
	case oddWord.MatchString(words):
		return fmt.Errorf(`the value is not plain words: a clause has one condition, a list is side in ["buy", "sell"], and starts_with is the only wildcard; %s`, asText)
	case op != "starts_with" && literal.MatchString(words):
		return fmt.Errorf("write true, false or null as JSON does; %s", asText)
	}
	return nil
}
