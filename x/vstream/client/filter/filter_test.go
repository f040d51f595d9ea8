package filter

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

type cases struct {
	Clauses []struct {
		Name, Clause string
		Holds, Fails []string
	}
	Matches []struct {
		Name, Filters string
		Entries       []struct {
			Stream, Kind, Value string
			Base64              []byte `json:"value_base64"`
			Filters             []int
		}
	}
	Refused, Mistaken []struct{ Filters, Reason string }
}

func loadCases(t testing.TB) (c cases) {
	data, err := os.ReadFile("testdata/cases.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &c))
	return c
}

func compileText(text string) (*Matcher, error) {
	filters, err := Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return Compile(filters...)
}

func withClause(clause string) string { return `{"prefixes":[""],"where":[` + clause + `]}` }

func TestCases(t *testing.T) {
	all := loadCases(t)
	for _, c := range all.Clauses {
		m, err := compileText(withClause(c.Clause))
		require.NoError(t, err, c.Name)
		for _, value := range slices.Concat(c.Holds, c.Fails) {
			require.Equal(t, slices.Contains(c.Holds, value), m.Match("a/x", types.EndStateOpen, []byte(value)) != 0, "%s: %s", c.Name, value)
		}
	}
	for _, c := range all.Matches {
		m, err := compileText(c.Filters)
		require.NoError(t, err, c.Name)
		for _, e := range c.Entries {
			kind := types.EndState(slices.Index(kindNames, e.Kind))
			require.Equal(t, e.Filters, m.Match(e.Stream, kind, append(e.Base64, e.Value...)).Indexes(), "%s: %+v", c.Name, e)
		}
	}
	for _, c := range all.Refused {
		_, err := compileText(c.Filters)
		require.ErrorIs(t, err, ErrInvalid, c.Filters)
		require.ErrorContains(t, err, c.Reason, c.Filters)
	}
}

func TestLimits(t *testing.T) {
	where := func(field, op, value string) Filter {
		return Filter{Prefixes: []string{""}, Where: []Clause{{field, op, []byte(value)}}}
	}
	for limit, build := range map[int][]func(n int) Filter{
		256: {
			func(n int) Filter { return Filter{Streams: slices.Repeat([]string{"a/x"}, n)} },
			func(n int) Filter { return where(strings.Repeat("a", n), "exists", "") },
			func(n int) Filter { return where("a", "in", "["+strings.Repeat("1,", n-1)+"1]") },
		},
		64: {func(n int) Filter { return Filter{Prefixes: slices.Repeat([]string{"a/"}, n)} }},
		32: {func(n int) Filter {
			return Filter{Prefixes: []string{""}, Where: slices.Repeat([]Clause{{Field: "a", Op: "exists"}}, n)}
		}},
		1024: {
			func(n int) Filter { return where("a", "==", strings.Repeat("1", n)) },
			func(n int) Filter {
				f := where("a", "in", "["+strings.Repeat("1,", n-1001)+"1]")
				f.Where = append(f.Where, slices.Repeat(where("a", "in", "["+strings.Repeat("1,", 249)+"1]").Where, 4)...)
				return f
			},
		},
	} {
		for _, filter := range build {
			_, err := Compile(filter(limit))
			require.NoError(t, err)
			_, err = Compile(filter(limit + 1))
			require.ErrorContains(t, err, fmt.Sprint(limit))
		}
	}
	_, err := Parse([]byte(strings.Repeat("[", 1<<20)))
	require.ErrorContains(t, err, "nested")
}

func TestNumbersAgreeWithRationals(t *testing.T) {
	number := rapid.StringMatching(`-?(0|[19][019]{0,3})(\.[019]{1,4})?([eE][+-]?0?[0-4])?`)
	for seed := range 3000 {
		a, b := number.Example(2*seed), number.Example(2*seed+1)
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		p, q := toScalar(json.Number(a)), toScalar(b)
		order, ordered := p.compare(q)
		require.True(t, ordered)
		require.Equal(t, x.Cmp(y), order, "%s and %s", a, b)
		require.Equal(t, order == 0, p.equals(q))
	}
}

func TestOnlyImpossibleClausesAreRefused(t *testing.T) {
	scalars := []string{`1`, `2`, `"1"`, `"1.0"`, `"1e0"`, `"1e"`, `"a"`, `"b"`, `""`, `null`, `true`, `false`}
	var clauses []clause
	var documents []any
	for _, value := range append(scalars, `[1,"a"]`, `{}`, `1.5`) {
		for _, text := range []string{value, `{"a":` + value + `}`} {
			document, _ := parseJSON([]byte(text))
			documents = append(documents, document)
		}
		for op := range strings.FieldsSeq("== != < <= > >= in starts_with exists") {
			for _, field := range []string{".", "a"} {
				if c, err := compileClause(Clause{field, op, []byte(value)}); err == nil {
					clauses = append(clauses, c)
				}
			}
		}
	}
	for _, a := range clauses {
		for _, b := range clauses {
			if slices.ContainsFunc(documents, func(d any) bool { return a.holdsIn(d) && b.holdsIn(d) }) {
				require.NoError(t, checkSatisfiable([]clause{a, b}), "%+v and %+v", a, b)
			}
		}
	}
}

// FuzzMatch checks that nothing panics, and that a filter means the same after a trip through JSON.
func FuzzMatch(f *testing.F) {
	all := loadCases(f)
	for _, c := range all.Clauses {
		f.Add(withClause(c.Clause), []byte(c.Holds[0]))
	}
	for _, c := range all.Refused {
		f.Add(c.Filters, []byte("{}"))
	}
	f.Fuzz(func(t *testing.T, text string, value []byte) {
		_, _ = ParseClause(text)
		m, err := compileText(text)
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		filters, _ := Parse([]byte(text))
		encoded, err := json.Marshal(filters)
		require.NoError(t, err)
		again, err := compileText(string(encoded))
		require.NoError(t, err)
		matched := m.Match("a/x", types.EndStateOpen, value)
		require.Equal(t, matched, again.Match("a/x", types.EndStateOpen, value))
		require.Zero(t, matched&^m.Names("a/x"))
	})
}
