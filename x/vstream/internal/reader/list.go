package reader

import (
	"context"
	"errors"
	"iter"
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
const keysAtOnce = 400

// heads yields a source's word on the streams under some prefixes, apart from the journal.
func heads(ctx context.Context, s source.Source, height int64, prefixes ...string) iter.Seq2[types.StreamHead, error] {
	return func(yield func(types.StreamHead, error) bool) {
		count := 0
		for _, prefix := range prefixes {
			for from, more := "", true; more && count <= maxListed; {
				page, next, err := s.Listing(ctx, height, prefix, from)
				if more = next != ""; err == nil && more && (next <= from || len(page) == 0) {
					err = errors.New("its list of streams does not end")
				}
				if err != nil {
					yield(types.StreamHead{}, err)
					return
				}
				for _, head := range page {
					if head.ID != types.JournalID && !yield(head, nil) {
						return
					}
				}
				from, count = next, count+len(page)
			}
		}
	}
}

// list adds every stream under a prefix to a state. The proof that a key is absent holds
// the next key, so it goes from each stream to the one after it. The source's listing only
// says which keys will come up, so that their proofs go in batches.
func (r *Reader) list(ctx context.Context, e *source.Endpoint, state *State, prefix string) error {
	var expected []string
	if strings.HasPrefix(types.JournalID, prefix) {
		expected = append(expected, types.JournalID+source.JustAfter)
	}
	for head, err := range heads(ctx, e.Source, state.Height, prefix) {
		if err != nil {
			return err
		} else if strings.HasPrefix(head.ID, prefix) && types.ValidateID(head.ID) == nil {
			expected = append(expected, head.ID+source.JustAfter)
		}
	}
	slices.Sort(expected)
	var appHash []byte
	if state.Header != nil {
		appHash = state.Header.AppHash
	}

	fetched, size := map[string]source.Proof{}, 0
	for key := prefix; ; {
		if _, held := fetched[key]; !held {
			for len(expected) > 0 && expected[0] <= key {
				expected = expected[1:]
			}
			ahead := expected[:min(len(expected), keysAtOnce-1)]
			keys := slices.Concat([]string{key}, ahead)
			proofs, err := e.Source.ProveKeys(ctx, state.Height, keys)
			if err != nil {
				return err
			}
			for i, proof := range proofs {
				fetched[keys[i]] = proof
			}
			expected = expected[len(ahead):]
		}
		id, proof, err := verify.Next(appHash, key, fetched[key])
		if delete(fetched, key); err != nil || id == "" || !strings.HasPrefix(id, prefix) {
			return err
		}
		cell, err := source.DecodeCell(id, proof.Value)
		if err != nil {
			return err
		}
		if id != types.JournalID {
			state.Streams[id] = Proved{cell, proof}
		}
		if size += source.Footprint(cell) + len(proof.Value) + proof.Ops.Size(); len(state.Streams) > maxListed || size > maxListedBytes {
			return pool.Fatal(BadRequestf("the list of %q has over %d streams or %d MiB; ask for longer prefixes, one at a time", prefix, maxListed, maxListedBytes>>20))
		}
		key = id + source.JustAfter
	}
}

// Outdated reports whether a source says that a state's list of some prefixes is no longer
// that of a later height. It takes the source's word, and says yes if it gets none.
func (r *Reader) Outdated(ctx context.Context, sequences map[string]uint64, height int64, prefixes []string) (outdated bool) {
	err := r.Pool.Do(ctx, func(ctx context.Context, e *source.Endpoint) error {
		for head, err := range heads(ctx, e.Source, height, prefixes...) {
			if outdated = head.Sequence != sequences[head.ID]; err != nil || outdated {
				return err
			}
		}
		return nil
	})
	return outdated || err != nil
}
