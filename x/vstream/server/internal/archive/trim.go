package archive

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Where retention differs by prefix, a block stays for as long as any of it may, and loses
// its cells earlier: it is trimmed. Each stream falls under the longest prefix that has a
// row in the table of trims, which says how far its cells are gone. A row outlives its
// setting, since the cells stay gone.

// trim is the last block from which a prefix's cells were removed.
type trim struct {
	position uint64
	height   int64
}

// longestMatch returns the value of the longest key that starts an ID.
func longestMatch[V any](byPrefix map[string]V, id string) (value V) {
	for end := len(id); end >= 0; end-- {
		if value, ok := byPrefix[id[:end]]; ok {
			return value
		}
	}
	return value
}

func (tx *Tx) trims() (map[string]trim, error) {
	type row struct {
		prefix string
		trim
	}
	rows, err := collect(tx, func(r *row) []any { return []any{&r.prefix, &r.position, &r.height} }, "SELECT prefix, sequence, height FROM trims")
	trims := map[string]trim{}
	for _, r := range rows {
		trims[r.prefix] = r.trim
	}
	return trims, err
}

// Removed returns the blocks in which retention may have removed cells of the selected
// streams, or of any if only is nil. Its Last is 0 if there are none.
func (tx *Tx) Removed(only *Selection) (Range, error) {
	state, err := tx.State()
	if err != nil {
		return Range{}, err
	}
	trims, err := tx.trims()
	if only == nil {
		only = &Selection{Prefixes: []string{""}}
	}
	names := slices.Concat(only.Streams, only.Prefixes)
	for prefix := range trims {
		if slices.ContainsFunc(only.Prefixes, func(selected string) bool { return strings.HasPrefix(prefix, selected) }) {
			names = append(names, prefix)
		}
	}
	removed := Range{First: 1, Last: state.Pruned, FirstHeight: 1, LastHeight: state.PrunedHeight, Pruned: true}
	for _, name := range names {
		if t := longestMatch(trims, name); t.position > removed.Last {
			removed.Last, removed.LastHeight = t.position, t.height
		}
	}
	return removed, err
}

// Retain removes each stream's history from before the time of its longest prefix, as
// [Archive.Prune] does. The zero time, or no prefix, keeps all.
func (a *Archive) Retain(ctx context.Context, before map[string]time.Time) error {
	earliest := before[""]
	for _, t := range before {
		if t.Before(earliest) {
			earliest = t
		}
	}
	if !earliest.IsZero() {
		if err := a.Prune(ctx, earliest); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(before)), earliest.Before) {
		return nil
	}
	return a.removeInSteps(ctx, func(tx *Tx, limit uint64) (more bool, _ error) {
		trims, err := tx.trims()
		if err != nil {
			return false, err
		}
		for prefix := range before {
			if _, known := trims[prefix]; !known {
				trims[prefix] = longestMatch(trims, prefix)
				if _, err := tx.exec("INSERT INTO trims VALUES (?, ?, ?)", prefix, trims[prefix].position, trims[prefix].height); err != nil {
					return false, err
				}
			}
		}
		for prefix := range trims {
			if t := longestMatch(before, prefix); t.After(earliest) {
				again, err := tx.trim(trims, prefix, limit, t)
				if more = more || again; err != nil {
					return false, err
				}
			}
		}
		return more, nil
	})
}

// trim takes one step for the streams that fall under a prefix.
func (tx *Tx) trim(trims map[string]trim, prefix string, limit uint64, before time.Time) (more bool, _ error) {
	after := max(trims[prefix].position, tx.state.Pruned)
	old, err := tx.expired(after, limit, before)
	if err != nil || old.blocks == 0 {
		return false, err
	}
	others := Selection{Streams: []string{types.JournalID}}
	for longer := range trims {
		if longer != prefix && strings.HasPrefix(longer, prefix) {
			others.Prefixes = append(others.Prefixes, longer)
		}
	}
	under, underArgs := (&Selection{Prefixes: []string{prefix}}).condition()
	except, exceptArgs := others.condition()
	if err := tx.removeCells(after, old, under+" AND NOT ("+except+")", slices.Concat(underArgs, exceptArgs)...); err != nil {
		return false, err
	}
	tx.state.Trimmed, tx.dirty = max(tx.state.Trimmed, old.position), true
	_, err = tx.exec("UPDATE trims SET sequence = ?, height = ? WHERE prefix = ?", old.position, old.height, prefix)
	return old.blocks == pruneStep, err
}
