package soak

import (
	"math/rand/v2"
	"syscall"
	"time"
)

// fault harms a service and returns how to undo that, or nil if there was nothing to harm.
type fault struct {
	name  string
	apply func(*service, *rand.Rand) (undo func())
}

var faults = []fault{
	{"kill", func(s *service, _ *rand.Rand) func() { return keepDown(s, syscall.SIGKILL) }},
	{"restart", func(s *service, _ *rand.Rand) func() { return keepDown(s, syscall.SIGTERM) }},
	{"pause", func(s *service, _ *rand.Rand) func() {
		if !s.signal(syscall.SIGSTOP) {
			return nil
		}
		return func() { s.signal(syscall.SIGCONT) }
	}},
	{"partition", func(s *service, _ *rand.Rand) func() {
		return eachLink(s, (*link).cut, (*link).mend)
	}},
	{"delay", func(s *service, random *rand.Rand) func() {
		delay := int64(20*time.Millisecond) + random.Int64N(int64(200*time.Millisecond))
		return eachLink(s, func(l *link) { l.delay.Add(delay) }, func(l *link) { l.delay.Add(-delay) })
	}},
}

func keepDown(s *service, signal syscall.Signal) func() {
	s.held.Lock()
	if !s.signal(signal) {
		s.held.Unlock()
		return nil
	}
	return s.held.Unlock
}

func eachLink(s *service, harm, mend func(*link)) func() {
	if len(s.links) == 0 {
		return nil
	}
	for _, l := range s.links {
		harm(l)
	}
	return func() {
		for _, l := range s.links {
			mend(l)
		}
	}
}

// databaseOutageEvery is how many faults there are for each outage of the database.
const databaseOutageEvery = 20

// inject applies so many faults, drawn from the seed, two at a time and each for up
// to two seconds.
func (c *campaign) inject(random *rand.Rand, count int) {
	for count > 0 && !c.t.Failed() {
		var undos []func()
		for _, i := range random.Perm(len(c.services))[:min(2, count)] {
			s, f := c.services[i], faults[random.IntN(len(faults))]
			var undo func()
			if c.injectedTotal()%databaseOutageEvery == 5 {
				s, f.name, undo = &service{name: "postgres"}, "database outage", c.stopDatabase()
			} else if undo = f.apply(s, random); undo == nil {
				continue
			}
			c.t.Logf("%s %s: %s", time.Now().Format(time.TimeOnly), f.name, s.name)
			c.injected[f.name]++
			undos, count = append(undos, undo), count-1
		}
		c.sleep(time.Duration(300+random.IntN(1700)) * time.Millisecond)
		for _, undo := range undos {
			undo()
		}
		// Faults that never let up would only show that a stopped chain publishes nothing.
		c.awaitBlocks(2)
	}
}

func (c *campaign) injectedTotal() (total int) {
	for _, count := range c.injected {
		total += count
	}
	return total
}
