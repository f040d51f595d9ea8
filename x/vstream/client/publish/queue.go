package publish

import (
	"fmt"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// track is what the engine knows of one stream. Only the engine changes it.
type track struct {
	name, id string

	mu       sync.Mutex
	sequence uint64    // of the last entry that is committed, or was found to be there already
	told     bool      // the caller may know the sequence, or have built on it
	opened   time.Time // zero until the chain was asked

	foreign  bool     // another has written to it since the run began
	vetted   bool     // the chain has taken an update of it from this engine
	ended    bool     // at sequence
	resuming bool     // an earlier run's last transaction may still arrive
	ahead    []uint64 // fingerprints of the entries that the stream has after sequence
	since    int64    // if positive, sequence is yet to be set to what it was at this height

	waiting []*group // those with entries for it, in order
	backlog int      // the encoded size of their values for it
	closing bool     // the last of them ends it
	flying  bool     // the first of them are in a parcel
}

func (p *Publisher) track(name string) (*track, error) {
	t := &track{name: name, id: p.address + "/" + name}
	return t, types.ValidateID(t.id)
}

// tell returns the sequence for the caller.
func (t *track) tell() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.told = t.told || !t.opened.IsZero()
	return t.sequence
}

// reached returns the sequence from any goroutine.
func (t *track) reached() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sequence
}

// reach sets the sequence for good.
func (t *track) reach(sequence uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sequence, t.told = sequence, true
}

// assume sets the sequence from a node that may be behind, unless the caller has been told another.
func (t *track) assume(sequence uint64, opened time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.told {
		t.sequence, t.opened = sequence, opened
	}
	return !t.told
}

type entry struct {
	Entry
	track *track
}

func (e entry) terminal() bool { return e.Kind != types.EndStateOpen }

// group is entries that go into one transaction together, or into none.
type group struct {
	number   int // its place in the input, from 1
	entries  []entry
	done     bool
	failures int  // of the transactions that it was in
	reread   bool // its streams were read again, at one height

	// only holds the entry of a group that has just one. That is most groups, and
	// spares each an allocation and many cache misses.
	only [1]entry
}

func newGroup(number int, entries ...entry) *group {
	g := &group{number: number}
	g.entries = append(g.only[:0], entries...)
	return g
}

// size is about the memory that a group takes.
func (g *group) size() (size int) {
	const entryBytes = 200
	for _, e := range g.entries {
		size += entryBytes + len(e.Value)
	}
	return size
}

// queue holds the groups that are yet to be committed, in the order of the input and by stream.
type queue struct {
	groups []*group            // the first is not done
	active map[*track]struct{} // the streams that have groups waiting
	// stop is the first group that cannot be published. Those before it still are.
	stop *GroupError
}

// admit appends a group, unless one of its streams cannot take it.
func (q *queue) admit(g *group) {
	for _, e := range g.entries {
		t := e.track
		switch {
		case e.Parent != "" && (t.sequence > 0 || len(t.ahead) > 0 || len(t.waiting) > 0):
			q.stopAt(g, types.ErrStreamExists.Wrapf("%s is taken, and a fork needs a new name", t.id))
		case t.foreign:
			q.stopAt(g, fmt.Errorf("%w: %s was written to after this run began", ErrConflict, t.id))
		case t.ended:
			q.stopAt(g, types.ErrStreamEnded.Wrapf("%s took its last entry at sequence %d", t.id, t.sequence))
		case t.closing:
			q.stopAt(g, types.ErrStreamEnded.Wrapf("an earlier entry ends %s", t.id))
		}
		if last := len(t.waiting) - 1; last < 0 || t.waiting[last] != g {
			t.waiting = append(t.waiting, g)
		}
		t.backlog += encodedSize(e.Value)
		t.closing, q.active[t] = t.closing || e.terminal(), struct{}{}
	}
	q.groups = append(q.groups, g)
}

func (q *queue) stopAt(g *group, err error) {
	if !q.stopped(g) {
		q.stop = &GroupError{Group: g.number, Err: err}
	}
}

func (q *queue) stopped(g *group) bool { return q.stop != nil && g.number >= q.stop.Group }

// exhausted reports whether no group is left that may be published.
func (q *queue) exhausted() bool { return len(q.groups) == 0 || q.stopped(q.groups[0]) }

// finish removes a group that is the first of each of its streams. It returns how many groups
// that takes off the front of the queue.
func (q *queue) finish(g *group) (removed int) {
	for _, e := range g.entries {
		t := e.track
		t.backlog -= encodedSize(e.Value)
		if t.ended = t.ended || e.terminal(); len(t.waiting) > 0 && t.waiting[0] == g {
			t.waiting[0], t.waiting = nil, t.waiting[1:]
		}
		if len(t.waiting) == 0 {
			t.waiting = nil
			delete(q.active, t)
		}
	}
	g.done, g.entries, g.only = true, nil, [1]entry{}
	for len(q.groups) > 0 && q.groups[0].done {
		q.groups[0], q.groups, removed = nil, q.groups[1:], removed+1
	}
	return removed
}

func (q *queue) clear() {
	for t := range q.active {
		t.waiting, t.backlog, t.closing, t.flying = nil, 0, false, false
	}
	*q = queue{active: map[*track]struct{}{}}
}
