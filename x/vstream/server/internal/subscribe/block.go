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
	leafOverhead     = 128
	partOverhead     = 384
	valueOverhead    = 96
	encodingOverhead = 64
)

// block is an archived block, laid out in the order of delivery. Subscribers share it. A
// huge one is only an outline, and each of its pieces is a block of its own.
type block struct {
	key        key
	position   uint64
	height     int64
	time       time.Time
	flushes    []flush
	outline    *archive.Block
	checkpoint shared
	cache      *cache
}

// key is the position before a block and, for a piece, which it is.
type key struct {
	after uint64
	piece archive.Piece
}

type cache = bytecache.Cache[key, *block]

type flush struct {
	sequence uint64
	leaves   []types.JournalLeaf
	parts    []part          // one for each leaf, unless there are pieces
	pieces   []archive.Piece // of an outline
	journal  []shared        // one for each run of leaves that makes a message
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

// cacheBlock lays a block or a piece out and caches it. If the cache has it already, it
// returns that one. An outline comes with its pieces.
func cacheBlock(c *cache, stored *archive.Block, piece archive.Piece, pieces []archive.Piece) *block {
	after := stored.Journal.FirstSequence() - 1
	b := &block{key: key{after, piece}, position: stored.Position(), height: stored.Height(), time: stored.Time().UTC(), cache: c}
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
		f := flush{sequence: after + 1 + uint64(i), leaves: leaves}
		f.journal = make([]shared, max(1, (len(leaves)+sse.LeavesPerEvent-1)/sse.LeavesPerEvent))
		f.tree = sync.OnceValue(func() *journal.Tree { return journal.NewTree(leaves) })
		if pieces == nil {
			f.parts, size = make([]part, len(leaves)), size+partOverhead*len(leaves)
		}
		for j, leaf := range leaves {
			size += leafOverhead + len(leaf.ID)
			cell := stored.Cell(leaf.ID)
			if cell == nil {
				continue
			}
			entries, p := unlisted[leaf.ID], &f.parts[j]
			offset := leaf.FirstSequence - cell.FirstSequence()
			p.prior, p.kind, p.entries = cell.PriorDigest(), cell.Kind(len(entries)-1), entries[offset:]
			if offset > 0 {
				p.prior = entries[offset-1].digest
			}
			unlisted[leaf.ID] = entries[:offset]
		}
		b.flushes[i] = f
	}
	for _, p := range pieces {
		b.outline, b.flushes[p.Flush].pieces = stored, append(b.flushes[p.Flush].pieces, p)
	}
	return c.Add(b.key, b, size)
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
		b.cache.Grow(b.key, b, encodingOverhead+cap(bytes))
	}
	return bytes
}

// sendMatches sends the entries of a leaf's part that match.
func (b *block) sendMatches(leaf types.JournalLeaf, p *part, matcher *filter.Matcher, as format, send func([]byte) error) error {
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
	return nil
}

// sendCell sends all of a leaf's part, as a proof.
func (b *block) sendCell(leaf types.JournalLeaf, p *part, as format, send func([]byte) error) error {
	return send(b.encoded(&p.cell, as, 0, func() any {
		cell := &sse.Cell{Stream: leaf.ID, PriorDigest: p.prior, Kind: client.Kind(p.kind).String(), Values: make([][]byte, len(p.entries))}
		for j := range p.entries {
			cell.Values[j] = p.entries[j].value
		}
		return cell
	}))
}
