package subscribe

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/bytecache"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// What a cached block takes beyond the bytes of its IDs, values and encodings, rounded up.
const (
	blockOverhead    = 1024
	leafOverhead     = 512
	valueOverhead    = 96
	encodingOverhead = 64
)

// block is an archived block, laid out in the order of delivery. Subscribers share it.
type block struct {
	after, position uint64
	height          int64
	time            time.Time
	flushes         []flush
	checkpoint      shared
	cache           *cache
}

// cache keeps blocks by the position before each.
type cache = bytecache.Cache[uint64, *block]

type flush struct {
	sequence uint64
	leaves   []types.JournalLeaf
	parts    []part   // one for each leaf
	journal  []shared // one for each run of leaves that makes a message
	tree     func() *journal.Tree
}

// part is what one flush added to one stream's cell.
type part struct {
	prior   types.Digest
	kind    types.EndState // of the last entry
	entries []entry
	cell    shared
}

type entry struct {
	value   []byte
	digest  types.Digest
	message shared
}

// cacheBlock lays a block out and caches it. If the cache has it already, it returns that one.
func cacheBlock(c *cache, stored *archive.Block) *block {
	b := &block{after: stored.Journal.FirstSequence() - 1, position: stored.Position(), height: stored.Height(), time: stored.Time().UTC(), cache: c}
	size := blockOverhead
	unlisted := make(map[string][]entry, len(stored.Cells)) // of each cell, the entries that no flush has yet
	for _, stream := range stored.Cells {
		entries := make([]entry, len(stream.Cell.Values))
		for i, digest := range stream.Cell.Digests() {
			entries[i].value, entries[i].digest = stream.Cell.Values[i], digest
			size += valueOverhead + len(entries[i].value)
		}
		unlisted[stream.ID] = entries
	}

	b.flushes = make([]flush, len(stored.Leaves))
	for i, leaves := range slices.Backward(stored.Leaves) {
		f := flush{sequence: b.after + 1 + uint64(i), leaves: leaves, parts: make([]part, len(leaves))}
		f.journal = make([]shared, max(1, (len(leaves)+sse.LeavesPerEvent-1)/sse.LeavesPerEvent))
		f.tree = sync.OnceValue(func() *journal.Tree { return journal.NewTree(leaves) })
		for j, leaf := range leaves {
			cell, entries, p := stored.Cell(leaf.ID), unlisted[leaf.ID], &f.parts[j]
			offset := leaf.FirstSequence - cell.FirstSequence()
			p.prior, p.kind, p.entries = cell.PriorDigest(), cell.Kind(len(entries)-1), entries[offset:]
			if offset > 0 {
				p.prior = entries[offset-1].digest
			}
			unlisted[leaf.ID] = entries[:offset]
			size += leafOverhead + len(leaf.ID)
		}
		b.flushes[i] = f
	}
	return c.Add(b.after, b, size)
}

func (p *part) kindAt(i int) types.EndState {
	if i == len(p.entries)-1 {
		return p.kind
	}
	return types.EndStateOpen
}

// shared holds the encodings of one message, each made when it is first wanted.
type shared struct {
	mu        sync.Mutex
	encodings atomic.Pointer[encoding]
}

type encoding struct {
	format  format
	filters filter.Set // an entry's message names the filters that matched
	bytes   []byte
	next    *encoding
}

func (s *shared) find(f format, filters filter.Set) []byte {
	for e := s.encodings.Load(); e != nil; e = e.next {
		if e.format == f && e.filters == filters {
			return e.bytes
		}
	}
	return nil
}

// encoded returns bytes that callers must not change.
func (b *block) encoded(s *shared, f format, filters filter.Set, message func() any) []byte {
	if bytes := s.find(f, filters); bytes != nil {
		return bytes
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes := s.find(f, filters)
	if bytes == nil {
		bytes = f.encode(message())
		s.encodings.Store(&encoding{f, filters, bytes, s.encodings.Load()})
		b.cache.Grow(b.after, b, encodingOverhead+cap(bytes))
	}
	return bytes
}

// sendMatches sends a flush's entries that match.
func (b *block) sendMatches(f *flush, matcher *filter.Matcher, as format, send func([]byte) error) error {
	for i, leaf := range f.leaves {
		if matcher.Names(leaf.ID) == 0 {
			continue
		}
		p := &f.parts[i]
		for j := range p.entries {
			e, kind := &p.entries[j], p.kindAt(j)
			filters := matcher.Match(leaf.ID, kind, e.value)
			if filters == 0 {
				continue
			}
			err := send(b.encoded(&e.message, as, filters, func() any {
				return client.Match{Filters: filters.Indexes(), Entry: client.Entry{
					Stream: leaf.ID, Sequence: leaf.FirstSequence + uint64(j), Height: b.height, Time: b.time,
					Kind: client.Kind(kind), Value: e.value, Digest: e.digest,
				}}
			}))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// sendProof sends a flush's journal entry and leaves, and the cells that are named.
func (b *block) sendProof(f *flush, matcher *filter.Matcher, partial *journal.Names, as format, send func([]byte) error) error {
	if err := b.sendLeaves(f, partial, as, send); err != nil {
		return err
	}
	for i, leaf := range f.leaves {
		if matcher.Names(leaf.ID) == 0 {
			continue
		}
		p := &f.parts[i]
		err := send(b.encoded(&p.cell, as, 0, func() any {
			cell := &sse.Cell{Stream: leaf.ID, PriorDigest: p.prior, Kind: client.Kind(p.kind).String(), Values: make([][]byte, len(p.entries))}
			for j := range p.entries {
				cell.Values[j] = p.entries[j].value
			}
			return cell
		}))
		if err != nil {
			return err
		}
	}
	return nil
}
