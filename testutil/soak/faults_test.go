package soak

import (
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"
)

// fault harms a service and returns how to undo that, or nil if there was nothing to harm.
type fault struct {
	name  string // its kind, and after a colon any detail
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

// draw returns a fault and whom it harms. The release's servers are spared providers and
// damage, which they were not made to survive.
func (c *campaign) draw(s *service, random *rand.Rand) (fault, *service) {
	f, provider, turn := faults[random.IntN(len(faults))], random.IntN(2) == 0, c.injectedTotal()
	switch {
	case turn%databaseOutageEvery == 5:
		return fault{"database outage", func(*service, *rand.Rand) func() { return c.stopDatabase() }}, &service{name: "postgres"}
	case !c.serversUpgraded.Load():
	case turn%damageEvery == 2:
		return c.drawDamage(random), &service{name: "archive"}
	case turn%ingestFaultEvery == 0: // both servers', since either may be the one that ingests
		s = &service{name: "servers", providers: slices.Concat(c.servers[0].providers, c.servers[1].providers)}
		return drawProviderFault(s, random), s
	case provider && len(s.providers) > 0:
		return drawProviderFault(s, random), s
	}
	return f, s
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

// So many faults come for each outage of the database, damage to the archive, and fault of ingest's providers.
const (
	databaseOutageEvery = 20
	damageEvery         = 10
	ingestFaultEvery    = 10
)

// inject applies so many faults, drawn from the seed, two at a time and each for up
// to two seconds.
func (c *campaign) inject(random *rand.Rand, count int) {
	for count > 0 && !c.t.Failed() {
		var undos []func()
		for _, i := range random.Perm(len(c.services))[:min(2, count)] {
			f, s := c.draw(c.services[i], random)
			undo := f.apply(s, random)
			if undo == nil {
				continue
			}
			c.t.Logf("%s %s: %s", time.Now().Format(time.TimeOnly), s.name, f.name)
			kind, _, _ := strings.Cut(f.name, ":")
			c.injected[kind]++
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
