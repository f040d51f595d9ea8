package listeners

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

func TestPauses(t *testing.T) {
	d := new(definition)
	require.NoError(t, completeOptions(&d.Options))
	for returns, want := range map[int]time.Duration{
		1: 250 * time.Millisecond, 2: 500 * time.Millisecond, 7: 16 * time.Second, 8: 30 * time.Second, 1 << 30: 30 * time.Second,
	} {
		require.Equal(t, want, d.pauseAfter(returns))
	}
}

func TestPartitionsNeverChange(t *testing.T) {
	d := new(definition)
	d.Options.Partitions = 1 << 30
	require.Equal(t, 0xbf9cf968%(1<<30), d.partitionOf("foobar"), "a test vector of FNV-1a")
}

// A socket's writer runs beside the dispatcher, so it must never find a batch in flight whose
// predecessor is void. There are so many that it gets a look in the middle.
func TestNoBatchOutlivesTheOneBeforeIt(t *testing.T) {
	l, s := new(lane), new(Subscription)
	for range 3000 {
		b := &Batch{lane: l, to: s, step: new(step)}
		l.flight, s.flight = append(l.flight, b), append(s.flight, b)
		s.offer(b)
	}
	oldest, newest := l.flight[0], l.flight[len(l.flight)-1]
	var voiding sync.WaitGroup
	defer voiding.Wait()
	voiding.Go(l.void)
	for oldest.InFlight() {
		runtime.Gosched()
	}
	require.False(t, newest.InFlight())
}

var models = flag.Uint64("models", 400, "random runs of the dispatcher")

// TestDispatcherAgainstAModel gives a dispatcher random subscribers, answers, silences and
// crashes. A model that sees only what subscribers and the database would says what is allowed.
func TestDispatcherAgainstAModel(t *testing.T) {
	reached := map[string]int{}
	for seed := range *models {
		newModel(t, seed, reached).run()
	}
	for _, state := range []string{"full window", "not the oldest", "stale", "time-out", "split", "parked", "replayed", "crash", "left", "rebalanced"} {
		require.Positive(t, reached[state], "no run reached %q", state)
	}
}

const modelEntries = 30 // in each partition, numbered from 1

// model stands in for the worker, the planner and the database. A checkpoint's position counts entries.
type model struct {
	dispatcher
	t       *testing.T
	seed    uint64
	random  *rand.Rand
	reached map[string]int
	now     time.Time
	parts   []*modelPartition
	history []*sent
}

type modelPartition struct {
	stored  archive.Partition
	planned archive.Checkpoint
	parked  []*archive.Parked // each Entry is one byte

	flight     []*sent
	handled    uint64 // entries that are acknowledged or parked
	replayed   []byte
	faults     int // of the entries that follow those
	quietUntil time.Time
}

// sent is a batch as its subscriber knows it.
type sent struct {
	*Batch
	part *modelPartition
	safe time.Time // until which it cannot time out
}

func newModel(t *testing.T, seed uint64, reached map[string]int) *model {
	m := &model{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 2)), reached: reached, now: time.Unix(1e9, 0)}
	m.definition, m.nextBatch = new(definition), func() uint64 { return uint64(len(m.history)) + m.unseen() + 1 }
	m.Options = listener.Options{BatchSize: 1 + m.random.IntN(3), Window: 1 + m.random.IntN(4), Partitions: 1 + m.random.IntN(4), MaxDeliveries: m.random.IntN(3)}
	require.NoError(t, completeOptions(&m.Options))
	for i := range m.Options.Partitions {
		m.parts = append(m.parts, &modelPartition{stored: archive.Partition{Index: i, Started: true, At: archive.Checkpoint{Unread: []archive.Span{{}}}}})
	}
	return m
}

func (m *model) unseen() (n uint64) {
	for _, s := range m.subscribers {
		n += uint64(len(s.unsent))
	}
	return n
}

func (m *model) demand(holds bool, rule string) {
	m.t.Helper()
	if !holds {
		m.t.Fatalf("seed %d, with %+v: %s", m.seed, m.Options, rule)
	}
}

func (m *model) run() {
	for range 150 {
		for range 1 + m.random.IntN(3) { // what arrives during a write shares the next one
			m.disturb()
		}
		m.turn(m.random.IntN(12) == 0, m.random.IntN(3) == 0)
	}
	// Once subscribers answer, every entry must be handled.
	m.attach(&Subscription{})
	for range modelEntries * 4 * len(m.parts) {
		for _, p := range m.parts {
			for len(p.flight) > 0 {
				m.answer(p.flight[0], unread)
			}
		}
		m.now = m.now.Add(time.Minute)
		m.turn(false, false)
	}
	for _, p := range m.parts {
		m.demand(p.handled == modelEntries && p.stored.At.Front().After == modelEntries, "an entry was never delivered")
		m.demand(!slices.ContainsFunc(p.parked, func(p *archive.Parked) bool { return p.Replaying }), "a replay never came")
	}
}

func pick[T any](m *model, all []T) T { return all[m.random.IntN(len(all))] }

func (m *model) disturb() {
	p := pick(m, m.parts)
	switch n := m.random.IntN(30); {
	case n < 2 && len(m.subscribers) < 4:
		m.attach(&Subscription{single: m.random.IntN(4) == 0})
	case n == 2 && len(m.subscribers) > 0:
		m.leave(pick(m, m.subscribers), pick(m, []blame{unread, handedBack, fault}))
	case n == 3 && len(m.history) > 0:
		m.answer(pick(m, m.history[max(len(m.history)-8, 0):]), pick(m, []blame{unread, fault}))
	case n == 4 && len(p.parked) > 0:
		pick(m, p.parked).Replaying = true
	case n == 5 && len(p.flight) > 0:
		b, until := pick(m, p.flight), m.now.Add(time.Minute)
		m.demand(b.to.extend(b.id, until) == nil, "a batch in flight cannot be extended")
		if until.After(b.safe) {
			b.safe = until
		}
	case n == 6 && m.random.IntN(4) == 0:
		m.reached["crash"]++
		m.turn(false, false) // answers that were not stored were not confirmed either
		for len(m.lanes) > 0 {
			m.drop(m.lanes[0])
		}
		for _, p := range m.parts {
			p.flight = nil
		}
	case n < 12:
		m.now = m.now.Add(time.Duration(m.random.Int64N(int64(20 * time.Second))))
	case n < 24 && len(p.flight) > 0:
		m.answer(p.flight[0], pick(m, []blame{unread, unread, unread, outage, fault}))
	}
}

// allow notes that a batch, and all that its subscriber got later, have until a time.
func (m *model) allow(b *sent, until time.Time) {
	for _, other := range m.history[b.id-1:] {
		if other.to == b.to && other.safe.Before(until) {
			other.safe = until
		}
	}
}

// answer nacks a batch, or with unread acks it.
func (m *model) answer(b *sent, how blame) {
	p := b.part
	l, err := m.answered(b.to, b.id, m.now)
	if i := slices.Index(p.flight, b); i != 0 {
		m.demand(err != nil, "a batch was answered that is not its partition's oldest")
		m.reached[map[bool]string{true: "not the oldest", false: "stale"}[i > 0]]++
		return
	}
	m.demand(err == nil, "the oldest batch cannot be answered")
	if m.allow(b, m.now.Add(m.ackTimeout())); how != unread {
		m.takeBack(l, how, "nack", m.now)
		m.failed(p, how)
		return
	}
	l.acknowledge()
	if p.flight = p.flight[1:]; b.step.parked != nil {
		m.reached["replayed"]++
		m.demand(!slices.Contains(p.replayed, b.step.entries[0]), "an acknowledged replay came again")
		p.replayed = append(p.replayed, b.step.entries[0])
	} else {
		p.handled, p.faults, p.quietUntil = p.handled+uint64(b.step.count), 0, time.Time{}
	}
}

// failed voids a partition's batches, and counts against the oldest.
func (m *model) failed(p *modelPartition, how blame) {
	oldest, l := p.flight[0].step, p.flight[0].lane
	if p.flight = nil; oldest.parked != nil || how < outage {
		return
	}
	if p.quietUntil = m.now.Add(time.Duration(m.Options.RetryDelay)); how == fault {
		p.faults++
	}
	exhausted := m.Options.MaxDeliveries > 0 && p.faults == m.Options.MaxDeliveries
	m.demand(l.spent == (exhausted && oldest.count > 1), "a batch is split when it has failed max_deliveries times, and only then")
	m.demand((l.Park != nil) == (exhausted && oldest.count == 1), "an entry is parked when it has failed max_deliveries times, and only then")
	if exhausted && oldest.count == 1 {
		m.reached["parked"]++
		p.handled, p.faults, p.quietUntil = p.handled+1, 0, time.Time{}
	} else if exhausted {
		m.reached["split"]++
		p.faults = 0
	}
}

// lost takes note of a subscriber's batches that are no longer in flight. At most the first that it got is blamed.
func (m *model) lost(s *Subscription, blamed *Batch, how blame) {
	for _, p := range m.parts {
		if len(p.flight) > 0 && p.flight[0].to == s && !p.flight[0].InFlight() {
			if p.flight[0].Batch == blamed {
				m.failed(p, how)
			} else {
				m.failed(p, min(how, handedBack))
			}
		}
	}
}

func blameable(s *Subscription) *Batch {
	if len(s.flight) == 0 || s.flight[0].excused {
		return nil
	}
	return s.flight[0]
}

func (m *model) leave(s *Subscription, how blame) {
	blamed := blameable(s)
	m.detach(s, how, m.now)
	m.lost(s, blamed, how)
}

// turn does what a worker does after it has run requests. It may shed lanes, and let acks linger.
func (m *model) turn(shed, linger bool) {
	blamed := map[*Subscription]*Batch{}
	for _, s := range m.subscribers {
		blamed[s] = blameable(s)
	}
	m.expire(m.now)
	for _, p := range m.parts {
		if len(p.flight) > 0 && !p.flight[0].InFlight() {
			m.reached["time-out"]++
			m.demand(m.now.After(p.flight[0].safe), "a batch timed out early")
		} else if len(p.flight) > 0 && p.flight[0].Batch == p.flight[0].to.flight[0] {
			m.demand(!m.now.After(p.flight[0].safe), "a batch did not time out")
		}
	}
	for s, batch := range blamed {
		m.lost(s, batch, fault)
	}
	share := m.share(archive.Audience{})
	if shed {
		share = m.share(archive.Audience{Subscribers: 2})
	}
	m.keep(share)
	for _, l := range slices.Clone(m.lanes) {
		if !linger || l.acks == 0 || 2*l.acks >= m.Options.Window || l.Returned || l.Release || l.Unpark != 0 {
			m.store(l)
		}
	}
	for i, p := range m.parts {
		if len(m.lanes) < share && !slices.ContainsFunc(m.lanes, func(l *lane) bool { return l.Index == i }) {
			m.lanes, p.planned = append(m.lanes, &lane{Move: archive.Move{Partition: p.stored}}), p.stored.At
		}
	}
	for _, l := range m.lanes {
		m.feed(l)
	}
	m.send(m.now)
	m.receive()
}

func (m *model) store(l *lane) {
	p := m.parts[l.Index]
	if l.urgent {
		p.stored = l.Partition
		if i := slices.IndexFunc(p.parked, func(e *archive.Parked) bool { return e.Number == l.Unpark }); i >= 0 {
			p.parked = slices.Delete(p.parked, i, i+1)
		}
		if l.Park != nil {
			entry := *l.Park
			entry.Number = cmp.Or(entry.Number, int64(entry.Entry[0]))
			p.parked = append(slices.DeleteFunc(p.parked, func(e *archive.Parked) bool { return e.Number == entry.Number }), &entry)
		}
		if l.Release {
			m.reached["left"]++
			m.demand(len(p.flight) == 0, "a partition was released with batches in flight")
		}
		if l.Release || l.spent {
			m.drop(l)
		}
		l.saved()
	}
	m.demand(p.stored.At.Front().After == p.handled, "the stored checkpoint is not right behind what was handled")
	m.demand(p.stored.Tries.Failures == p.faults, "a failure was counted against another than the oldest batch, or not at all")
}

// feed plans a lane's steps, and gives it an entry to replay.
func (m *model) feed(l *lane) {
	p := m.parts[l.Index]
	if i := slices.IndexFunc(p.parked, func(e *archive.Parked) bool { return e.Replaying }); i >= 0 && l.replay == nil {
		entry := *p.parked[i]
		l.replay = &step{partition: l.Index, entries: entry.Entry, count: 1, parked: &entry}
	}
	for m.hasRoom(l) && p.planned.Front().After < modelEntries {
		s := &step{partition: l.Index, after: p.planned.Clone()}
		for at := s.after.Front(); at.After < modelEntries && s.count < m.Options.BatchSize && (s.count == 0 || p.planned.Singles == 0); s.count++ {
			at.After++
			s.entries = append(s.entries, byte(at.After))
		}
		s.after.Singles = max(s.after.Singles-1, 0)
		p.planned = s.after
		l.enqueue(s)
	}
}

func (m *model) receive() {
	var batches []*Batch
	for _, s := range m.subscribers {
		for b, _ := s.Take(); b != nil; b, _ = s.Take() {
			batches = append(batches, b)
		}
	}
	slices.SortFunc(batches, func(a, b *Batch) int { return cmp.Compare(a.id, b.id) })
	for _, b := range batches {
		p := m.parts[b.step.partition]
		s, next, previous := &sent{Batch: b, part: p, safe: m.now.Add(m.ackTimeout())}, p.handled+1, uint64(0)
		for _, ahead := range p.flight {
			m.demand(ahead.to == b.to, "a partition's batches went to two subscribers")
			m.demand(ahead.step.parked == nil && b.step.parked == nil, "a replay did not go alone")
			next, previous = next+uint64(ahead.step.count), ahead.id
		}
		m.demand(b.previous == previous, "a batch does not name the one ahead of it")
		if b.step.parked == nil {
			m.demand(uint64(b.step.entries[0]) == next, fmt.Sprintf("entry %d came in place of %d", b.step.entries[0], next))
			m.demand(!m.now.Before(p.quietUntil), "a batch came again before its pause was over")
		}
		m.demand(!b.to.single || len(b.to.flight) == 1, "a subscriber got several batches, and had not asked for that")
		m.checkBalance(s)
		if p.flight, m.history = append(p.flight, s), append(m.history, s); len(p.flight) == m.Options.Window {
			m.reached["full window"]++
		}
		m.demand(len(p.flight)+b.lane.acks <= m.Options.Window, "more than a window could come again after a crash")
	}
}

// checkBalance demands that no subscriber is given a second partition while another that answers has none.
func (m *model) checkBalance(b *sent) {
	busy := map[*Subscription]int{}
	for _, p := range m.parts {
		if len(p.flight) > 0 && p != b.part {
			busy[p.flight[0].to]++
		}
	}
	idle := slices.ContainsFunc(m.subscribers, func(s *Subscription) bool { return s != b.to && !s.stalled && s.lanes == 0 })
	m.demand(!idle || busy[b.to] == 0 && !b.to.stalled, "a busy or stalled subscriber got a batch, though another was idle")
	if len(busy) > 1 && busy[b.to] == 0 {
		m.reached["rebalanced"]++
	}
}
