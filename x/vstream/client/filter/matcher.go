package filter

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Set says which filters matched: bit i stands for filter i. It is 0 if none did.
type Set uint16

// Indexes returns the filters' indexes, in order.
func (s Set) Indexes() []int {
	indexes := make([]int, 0, bits.OnesCount16(uint16(s)))
	for ; s != 0; s &= s - 1 {
		indexes = append(indexes, bits.TrailingZeros16(uint16(s)))
	}
	return indexes
}

// Matcher matches entries against a set of filters. It is safe for concurrent use.
type Matcher struct {
	streams       map[string]Set
	prefixes      map[string]Set
	prefixLengths []int
	kinds         [types.EndStateFailed + 1]Set
	where         [][]clause
}

// Compile checks 1 to [MaxFilters] filters. Its error names the part that is wrong.
func Compile(filters ...Filter) (*Matcher, error) {
	if len(filters) < 1 || len(filters) > MaxFilters {
		return nil, fmt.Errorf("%w: there are %d filters, and there must be 1 to %d", ErrInvalid, len(filters), MaxFilters)
	}
	m := &Matcher{streams: map[string]Set{}, prefixes: map[string]Set{}, where: make([][]clause, len(filters))}
	for i, f := range filters {
		if err := m.add(i, f); err != nil {
			return nil, fmt.Errorf("%w: filters[%d]: %w", ErrInvalid, i, err)
		}
	}
	slices.Sort(m.prefixLengths)
	m.prefixLengths = slices.Compact(m.prefixLengths)
	return m, nil
}

func (m *Matcher) add(index int, f Filter) error {
	switch {
	case len(f.Streams)+len(f.Prefixes) == 0:
		return errors.New("it needs streams or prefixes; the empty prefix names every stream")
	case len(f.Streams) > MaxStreams:
		return fmt.Errorf("streams has %d items, and the limit is %d", len(f.Streams), MaxStreams)
	case len(f.Prefixes) > MaxPrefixes:
		return fmt.Errorf("prefixes has %d items, and the limit is %d", len(f.Prefixes), MaxPrefixes)
	case len(f.Where) > MaxClauses:
		return fmt.Errorf("where has %d clauses, and the limit is %d", len(f.Where), MaxClauses)
	}
	bit := Set(1) << index
	for i, id := range f.Streams {
		if err := checkName(id, types.ValidateID); err != nil {
			return fmt.Errorf("streams[%d]: %w", i, err)
		}
		m.streams[id] |= bit
	}
	for i, prefix := range f.Prefixes {
		if err := checkName(prefix, types.ValidatePrefix); err != nil {
			return fmt.Errorf("prefixes[%d]: %w", i, err)
		}
		m.prefixes[prefix] |= bit
		m.prefixLengths = append(m.prefixLengths, len(prefix))
	}
	kinds := f.Kinds
	if len(kinds) == 0 {
		kinds = kindNames[types.EndStateOpen:]
	}
	for i, name := range kinds {
		kind := slices.Index(kindNames, name)
		if kind < int(types.EndStateOpen) {
			return fmt.Errorf("kinds[%d]: %.40q is not update, finish or fail", i, name)
		}
		m.kinds[kind] |= bit
	}
	operands := 0
	for i, c := range f.Where {
		compiled, err := compileClause(c)
		if err != nil {
			return fmt.Errorf("where[%d]: %w", i, err)
		}
		if operands += len(compiled.operands); operands > maxFilterOperands {
			return fmt.Errorf("its clauses have more than %d values in all", maxFilterOperands)
		}
		m.where[index] = append(m.where[index], compiled)
	}
	return checkSatisfiable(m.where[index])
}

func checkName(name string, validate func(string) error) error {
	if strings.HasPrefix(name, types.ModuleName+"/") {
		return fmt.Errorf("%.40q can never match, since that namespace is reserved; read %s by its ID", name, types.JournalID)
	}
	return validate(name)
}

// Names returns the filters that name a stream, whatever their kinds and clauses.
func (m *Matcher) Names(id string) Set {
	named := m.streams[id]
	for _, length := range m.prefixLengths {
		if length > len(id) {
			break
		}
		named |= m.prefixes[id[:length]]
	}
	return named
}

// Match returns the filters that match an entry. The kind of an update is
// [types.EndStateOpen]. The value is parsed at most once, and only if a clause needs it.
func (m *Matcher) Match(id string, kind types.EndState, value []byte) Set {
	if kind < types.EndStateOpen || kind > types.EndStateFailed {
		return 0
	}
	matched := m.Names(id) & m.kinds[kind]
	var (
		document       any
		parsed, isJSON bool
	)
	for i, clauses := range m.where {
		bit := Set(1) << i
		if matched&bit == 0 || len(clauses) == 0 {
			continue
		}
		if !parsed {
			document, isJSON = parseJSON(value)
			parsed = true
		}
		if !isJSON || slices.ContainsFunc(clauses, func(c clause) bool { return !c.holdsIn(document) }) {
			matched &^= bit
		}
	}
	return matched
}

// Streams returns the IDs that any filter names, in order. With [Matcher.Prefixes], it
// lets a database leave out what cannot match.
func (m *Matcher) Streams() []string { return slices.Sorted(maps.Keys(m.streams)) }

// Prefixes returns the prefixes of all the filters, in order.
func (m *Matcher) Prefixes() []string { return slices.Sorted(maps.Keys(m.prefixes)) }
