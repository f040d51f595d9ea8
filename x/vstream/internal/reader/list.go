package reader

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The limits of one list.
const (
	maxListed      = 100_000
	maxListedBytes = 1 << 30
)

// keysAtOnce bounds the proofs that are held before any is checked.
const keysAtOnce = 200

// list adds every stream under a prefix to a state. The proof that a key is absent holds
// the next key, so it goes from each stream to the one after it.
func (r *Reader) list(ctx context.Context, e *source.Endpoint, state *State, prefix string) error {
	l := lister{source: e.Source, height: state.Height, prefix: prefix, listing: true}
	var appHash []byte
	if state.Header != nil {
		appHash = state.Header.AppHash
	}
	for key, size := prefix, 0; ; {
		fetched, err := l.proof(ctx, key)
		if err != nil {
			return err
		}
		id, proof, err := verify.Next(appHash, key, fetched)
		if err != nil || id == "" || !strings.HasPrefix(id, prefix) {
			return err
		}
		cell, err := source.DecodeCell(id, proof.Value)
		if err != nil {
			return err
		}
		if id != types.JournalID {
			state.Streams[id] = Proved{cell, proof}
		}
		// The cell is held decoded, as it is stored, and inside its proof.
		if size += source.Footprint(cell) + 2*len(proof.Value); len(state.Streams) > maxListed || size > maxListedBytes {
			return pool.Fatal(BadRequestf("the list of %q has over %d streams or %d MiB; ask for longer prefixes, one at a time", prefix, maxListed, maxListedBytes>>20))
		}
		key = id + source.JustAfter
	}
}

// lister fetches a list's proofs in batches. The source's listing only says which keys will
// come up: a false one costs at most a page and a batch for each stream that does exist.
type lister struct {
	source source.Source
	height int64
	prefix string

	listing  bool     // it has more pages
	from     string   // where the next one starts
	expected []string // keys that are yet to be fetched, in order
	keys     []string // those that were, in order
	proofs   []source.Proof
}

// proof returns the unchecked proof of a key, which is above those that were asked for before.
func (l *lister) proof(ctx context.Context, key string) (_ source.Proof, err error) {
	i, held := slices.BinarySearch(l.keys, key)
	if l.keys, l.proofs = l.keys[i:], l.proofs[i:]; held {
		return l.proofs[0], nil
	}
	if len(l.keys) > 0 { // the listing left out the stream before this key
		alone, err := l.source.ProveKeys(ctx, l.height, []string{key})
		if err != nil {
			return source.Proof{}, err
		}
		return alone[0], nil
	}
	ahead, err := l.ahead(ctx, key)
	if err != nil {
		return source.Proof{}, err
	}
	l.keys = slices.Concat([]string{key}, ahead)
	if l.proofs, err = l.source.ProveKeys(ctx, l.height, l.keys); err != nil {
		return source.Proof{}, err
	}
	return l.proofs[0], nil
}

// ahead returns the next keys that are expected above one.
func (l *lister) ahead(ctx context.Context, key string) ([]string, error) {
	passed := func(expected string) bool { return expected <= key }
	if l.expected = slices.DeleteFunc(l.expected, passed); len(l.expected) == 0 && l.listing {
		page, next, err := l.source.Listing(ctx, l.height, l.prefix, l.from)
		if err != nil && !errors.Is(err, source.ErrNoListing) {
			return nil, err
		}
		for _, head := range page {
			if strings.HasPrefix(head.ID, l.prefix) && types.ValidateID(head.ID) == nil && !passed(head.ID+source.JustAfter) {
				l.expected = append(l.expected, head.ID+source.JustAfter)
			}
		}
		slices.Sort(l.expected)
		l.listing, l.from = next > l.from, next
	}
	ahead := l.expected[:min(len(l.expected), keysAtOnce-1)]
	l.expected = l.expected[len(ahead):]
	return ahead, nil
}

// listsAny reports whether a source's listing of some prefixes has a head that is news, apart
// from the journal's. It says yes unless it gets the whole listing within the time-out.
func (r *Reader) listsAny(ctx context.Context, e *source.Endpoint, height int64, prefixes []string, news func(types.StreamHead) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, r.Config.Timeout)
	defer cancel()
	for _, prefix := range prefixes {
		for from, more := "", true; more; more = from != "" {
			page, next, err := e.Source.Listing(ctx, height, prefix, from)
			if from = next; err != nil || slices.ContainsFunc(page, func(head types.StreamHead) bool { return head.ID != types.JournalID && news(head) }) {
				return true
			}
		}
	}
	return false
}

// Outdated reports whether the streams under some prefixes may have other sequences at a
// height. A no is only a source's word.
func (r *Reader) Outdated(ctx context.Context, sequences map[string]uint64, height int64, prefixes []string) bool {
	sources := pool.Usable(r.Pool.Sources())
	return len(sources) == 0 || r.listsAny(ctx, sources[0], height, prefixes, func(head types.StreamHead) bool { return head.Sequence != sequences[head.ID] })
}
