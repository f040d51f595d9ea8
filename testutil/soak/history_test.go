package soak

import (
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

type eventKind int

const (
	// delivered is an entry that reached the consumer.
	delivered eventKind = iota
	// gapReported says that the sequences from first to last of the stream are missing.
	gapReported
	// resumed starts a new run or a redelivery, which may repeat what was not yet durable.
	resumed
	// madeDurable is a saved cursor or an answered ack, at the stream's sequence last.
	madeDurable
	// checkpointed claims that everything through the height was delivered.
	checkpointed
	// viewed claims the newest sequence of all the reader's streams after the block at the height.
	viewed
)

type event struct {
	kind        eventKind
	entry       client.Entry
	stream      string
	first, last uint64
	height      int64
	view        map[string]uint64 // without the streams that do not exist
	words       string            // in which a gap was reported
}

// history is what one reader saw. It is safe for concurrent use.
type history struct {
	name    string
	streams []string
	// lossy readers may skip, and may see the same entry again.
	lossy bool
	// sampled readers are lossy ones that take entries in any order, and need not reach the end.
	sampled bool
	// ownOnly readers get what a fork published, and not what it inherited.
	ownOnly bool

	mu      sync.Mutex
	events  []event
	highest map[string]uint64
}

func (h *history) add(events ...event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, events...)
}

func (h *history) deliver(entry client.Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event{kind: delivered, entry: entry})
	if h.highest == nil {
		h.highest = map[string]uint64{}
	}
	h.highest[entry.Stream] = max(h.highest[entry.Stream], entry.Sequence)
}

// see delivers the newest entries of all streams, as read at one height.
func (h *history) see(height int64, newest []client.Entry) {
	view := map[string]uint64{}
	for _, entry := range newest {
		h.deliver(entry)
		view[entry.Stream] = entry.Sequence
	}
	h.add(event{kind: viewed, height: height, view: view})
}

func (h *history) snapshot() []event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.events)
}

// reached returns the highest sequence delivered of each stream.
func (h *history) reached() map[string]uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.highest)
}

// allDurable records that nothing delivered so far may come again.
func (h *history) allDurable() {
	for id, sequence := range h.reached() {
		h.add(event{kind: madeDurable, stream: id, last: sequence})
	}
}

// published is a stream as it must be read.
type published struct {
	entries   []client.Entry // from sequence 1
	inherited uint64
	// partner is the stream whose entry of each sequence is in one atomic group with this one's.
	partner string
}

// sequenceAt returns the newest sequence after a block, or 0 if the stream did not exist yet.
func (p published) sequenceAt(height int64) uint64 {
	count := uint64(sort.Search(len(p.entries), func(i int) bool { return p.entries[i].Height > height }))
	if count <= p.inherited {
		return 0
	}
	return count
}

// truth is every stream of the campaign, by ID.
type truth map[string]published

// starts returns the sequence after which a reader's part of each stream begins.
func (t truth) starts(h *history) map[string]uint64 {
	starts := map[string]uint64{}
	for id, stream := range t {
		if h.ownOnly {
			starts[id] = stream.inherited
		}
	}
	return starts
}

// appHash is one node's claim about the state after a block.
type appHash struct {
	node   string
	height int64
	hash   string
}
