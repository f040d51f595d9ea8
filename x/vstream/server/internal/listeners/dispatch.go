package listeners

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// dispatcher has the rules of delivery for one listener on one server: which batch goes to
// whom, and what an answer or a silence means. It does no I/O and reads no clock. Its caller
// stores each urgent lane before it calls send again, unless that has only acks to store.
type dispatcher struct {
	*definition
	lanes       []*lane
	subscribers []*Subscription // next in turn first
	nextBatch   func() uint64
	// newStall says that a subscriber has stalled since the caller last cleared it.
	newStall bool
}

// lane is a partition, for one epoch in which this server owns it.
type lane struct {
	// Move is its state, and what has changed since that was stored. Unless the lane is
	// urgent, it is ahead of the database only by blocks that had nothing to deliver.
	archive.Move
	unsaved, urgent bool
	acks            int    // that are not stored yet, and so still count toward the window
	lastSent        uint64 // its newest batch
	// leaving has it send no more, and be released once nothing is in flight.
	leaving bool
	// spent says that its queue is of no more use, so the next epoch must plan anew.
	spent bool

	queue  []*step  // the batches that follow the checkpoint
	replay *step    // a parked entry, which goes out alone and ahead of those
	flight []*Batch // sent and not answered, all to one subscriber: the replay, or the start of the queue

	feed
}

// blame says what it counts as that a batch came back. Each has the effects of those before.
type blame int

const (
	unread     blame = iota // nobody looked at it
	handedBack              // it is a redelivery
	outage                  // a pause comes first
	fault                   // it counts toward max_deliveries
)

// hasRoom reports whether a lane wants another step.
func (d *dispatcher) hasRoom(l *lane) bool { return l.Started && len(l.queue)+l.acks < d.window() }

// enqueue takes the planner's next step. One with nothing to deliver only adds to the one before.
func (l *lane) enqueue(s *step) {
	if l.Problem != "" {
		l.Problem, l.unsaved = "", true
	}
	switch {
	case s.size() > 0:
		l.queue = append(l.queue, s)
	case len(l.queue) > 0:
		last := l.queue[len(l.queue)-1]
		last.after, last.marks = s.after, merged(last.marks, s.marks)
	default:
		l.accept(s)
	}
}

func (l *lane) accept(s *step) { l.At, l.Marks, l.unsaved = s.after, merged(l.Marks, s.marks), true }

func merged(marks, later map[string]archive.Mark) map[string]archive.Mark {
	if marks == nil {
		return later
	}
	maps.Copy(marks, later)
	return marks
}

// saved notes that the lane's state is stored.
func (l *lane) saved() {
	l.Move, l.unsaved, l.urgent, l.acks = archive.Move{Partition: l.Partition}, false, false, 0
}

// triesOf returns the history of a lane's oldest batch.
func (l *lane) triesOf(s *step) *archive.Tries {
	if s.parked != nil {
		return &s.parked.Tries
	}
	return &l.Tries
}

// next returns the step that a lane would send next, if any, and the time before which it must not.
func (d *dispatcher) next(l *lane) (s *step, notBefore time.Time) {
	switch sent := len(l.flight); {
	case !l.Started || l.leaving || len(d.subscribers) == 0 || d.receiver(l).full():
		return nil, notBefore
	case l.replay != nil && sent == 0:
		return l.replay, l.replay.parked.Tries.RetryAt
	case l.replay != nil || sent >= len(l.queue):
		return nil, notBefore
	case sent == 0:
		return l.queue[0], l.Tries.RetryAt
	}
	// A window runs dry if another subscriber should have the lane.
	if holder, other := l.flight[0].to, d.leastBusy(); holder.lanes > other.lanes+1 || holder.stalled && !other.stalled {
		return nil, notBefore
	}
	return l.queue[len(l.flight)], notBefore
}

// receiver returns who would get a lane's next batch.
func (d *dispatcher) receiver(l *lane) *Subscription {
	if len(l.flight) > 0 {
		return l.flight[0].to
	}
	return d.leastBusy()
}

// leastBusy passes over the subscribers that are stalled, if it can.
func (d *dispatcher) leastBusy() *Subscription {
	load := func(s *Subscription) int {
		if s.stalled {
			return s.lanes + maxPartitions + 2
		} else if s.full() {
			return maxPartitions + 1
		}
		return s.lanes
	}
	return slices.MinFunc(d.subscribers, func(a, b *Subscription) int { return cmp.Compare(load(a), load(b)) })
}

// send offers all the batches that are due, first those of the lanes that have waited longest.
func (d *dispatcher) send(now time.Time) {
	for _, l := range slices.SortedFunc(slices.Values(d.lanes), func(a, b *lane) int { return cmp.Compare(a.lastSent, b.lastSent) }) {
		for s, notBefore := d.next(l); s != nil && !now.Before(notBefore); s, notBefore = d.next(l) {
			b := &Batch{id: d.nextBatch(), delivery: 1, step: s, lane: l, definition: d.definition, deadline: now.Add(d.ackTimeout())}
			if b.to, l.lastSent = d.receiver(l), b.id; len(l.flight) > 0 {
				b.previous = l.flight[len(l.flight)-1].id
			} else {
				b.delivery = l.triesOf(s).Returns + 1
				b.to.lanes++
				d.subscribers = append(without(d.subscribers, b.to), b.to)
			}
			l.flight, b.to.flight = append(l.flight, b), append(b.to.flight, b)
			b.to.offer(b)
		}
	}
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(all, func(other T) bool { return other == one })
}

// land ends the flight of one of a lane's batches.
func (l *lane) land(b *Batch) {
	if l.flight, b.to.flight = without(l.flight, b), without(b.to.flight, b); len(l.flight) == 0 {
		b.to.lanes--
	}
	b.to.withdraw(b)
}

// void ends the flight of all a lane's batches. It starts with the newest, so that none
// can still be sent once an older one is withdrawn.
func (l *lane) void() {
	for len(l.flight) > 0 {
		l.land(l.flight[len(l.flight)-1])
	}
}

// drop forgets a lane, whose epoch is over.
func (d *dispatcher) drop(l *lane) {
	l.void()
	d.lanes = without(d.lanes, l)
}

// from returns a batch in flight, and those that the subscriber was sent later.
func (s *Subscription) from(id uint64) ([]*Batch, error) {
	s.stalled = false
	i := slices.IndexFunc(s.flight, func(b *Batch) bool { return b.id == id })
	if i < 0 {
		return nil, stale(id)
	}
	return s.flight[i:], nil
}

// extend gives a batch in flight at least until a time.
func (s *Subscription) extend(id uint64, until time.Time) error {
	batches, err := s.from(id)
	if err == nil {
		batches[0].extendTo(until)
	}
	return err
}

func (b *Batch) extendTo(until time.Time) {
	if until.After(b.deadline) {
		b.deadline = until
	}
}

func stale(batch uint64) error {
	return refuse(listener.ErrStale, "batch %d is not in flight to this subscription: it was answered, timed out or followed one that failed, or the listener was changed or moved", batch)
}

// answered returns the lane of a batch that a subscriber may answer now. A subscriber may handle
// its batches in turn, so the time of the later ones starts again.
func (d *dispatcher) answered(s *Subscription, id uint64, now time.Time) (*lane, error) {
	batches, err := s.from(id)
	if err != nil {
		return nil, err
	}
	l := batches[0].lane
	if oldest := l.flight[0].id; oldest != id {
		return nil, refuse(listener.ErrStale, "batch %d is not the oldest of its partition: answer batch %d first", id, oldest)
	}
	for _, b := range batches {
		b.extendTo(now.Add(d.ackTimeout()))
	}
	return l, nil
}

// acknowledge moves a lane past its oldest batch.
func (l *lane) acknowledge() {
	s := l.flight[0].step
	l.land(l.flight[0])
	if l.LastError = ""; s.parked != nil {
		l.Unpark = s.parked.Number
	}
	l.pass(s)
	l.acks++
	s.recycle()
}

func (l *lane) pass(s *step) {
	if l.urgent = true; s.parked != nil {
		l.replay = nil
		return
	}
	l.queue, l.Tries = slices.Delete(l.queue, 0, 1), archive.Tries{}
	l.accept(s)
}

// takeBack voids a lane's batches, and blames the oldest. If that has failed too often, it
// comes again one entry at a time, and a single entry is parked.
func (d *dispatcher) takeBack(l *lane, how blame, reason string, now time.Time) {
	s := l.flight[0].step
	if l.void(); how == unread {
		return
	}
	tries := l.triesOf(s)
	tries.Returns++
	if l.Returned, l.urgent, l.Park = true, true, s.parked; how == handedBack {
		return
	}
	tries.RetryAt, l.LastError = now.Add(d.pauseAfter(tries.Returns)), fmt.Sprintf("%s: %s", s, reason)
	if how == fault {
		tries.Failures++
	}
	switch limit := d.Options.MaxDeliveries; {
	case how == outage || limit == 0 || tries.Failures < limit:
	case s.size() > 1:
		l.At.Singles, tries.Returns, tries.Failures, l.spent = s.size(), 0, 0, true
	case s.count == 1:
		if l.Park = (&archive.Parked{Entry: s.entries, Reason: reason, At: now}); s.parked != nil {
			l.Park.Number = s.parked.Number
		}
		l.pass(s)
	}
}

// expire takes back the batches whose time is up.
func (d *dispatcher) expire(now time.Time) {
	for _, s := range d.subscribers {
		for s.timed() && now.After(s.flight[0].deadline) {
			d.lose(s, "timeout", now)
			s.stalled, d.newStall = true, true
		}
	}
}

// lose takes back a subscriber's oldest batch. It may never have come to the others, so they will not be blamed.
func (d *dispatcher) lose(s *Subscription, reason string, now time.Time) {
	how := fault
	if s.flight[0].excused {
		how = handedBack
	}
	d.takeBack(s.flight[0].lane, how, reason, now)
	for _, b := range s.flight {
		b.excused = true
	}
}

func (d *dispatcher) attach(s *Subscription) { d.subscribers = slices.Insert(d.subscribers, 0, s) }

// detach removes a subscriber, and takes back its batches.
func (d *dispatcher) detach(s *Subscription, how blame, now time.Time) {
	d.subscribers = without(d.subscribers, s)
	for len(s.flight) > 0 {
		if how == fault {
			d.lose(s, "disconnect", now)
		} else {
			d.takeBack(s.flight[0].lane, how, "", now)
		}
	}
}

func (d *dispatcher) audience() archive.Audience {
	audience := archive.Audience{Subscribers: len(d.subscribers)}
	for _, s := range d.subscribers {
		if s.stalled {
			audience.Stalled++
		}
	}
	return audience
}

// share returns how many partitions this server should own: as many as its part of the
// subscribers that answer, rounded up.
func (d *dispatcher) share(elsewhere archive.Audience) int {
	own := d.audience()
	here, there := own.Subscribers-own.Stalled, elsewhere.Subscribers-elsewhere.Stalled
	switch {
	case own.Subscribers == 0:
		return 0
	case there <= 0:
		return d.Options.Partitions
	}
	return (d.Options.Partitions*here + here + there - 1) / (here + there)
}

// keep lets all lanes beyond a number leave.
func (d *dispatcher) keep(lanes int) {
	for i, l := range d.lanes {
		if l.leaving = i >= lanes; l.leaving && len(l.flight) == 0 {
			l.Release, l.urgent = true, true
		}
	}
}
