package gate

import (
	"sync"
	"time"
)

const (
	// smallRequest is the memory up to which a request is not counted. The limit on
	// connections bounds those.
	smallRequest = 16 << 10
	// fullAge is the age from which only its size decides whether a request goes.
	fullAge = 10 * time.Second
)

var errCrowdedOut = exhaustedf("too many large requests are under way, and this one had held its memory the longest; try again")

// budget bounds the memory of requests. When it is full, the request that has held the
// most for the longest is ended. Refusing the newest instead would let those who never
// finish keep out all who do.
type budget struct {
	limit int

	mu      sync.Mutex
	used    int
	holders map[*charge]int
}

func newBudget(limit int) *budget { return &budget{limit: limit, holders: map[*charge]int{}} }

func (b *budget) bytes() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// charge is what one request, or one connection's unfinished requests, hold.
type charge struct {
	budget *budget
	bytes  int       // under the budget's lock
	since  time.Time // likewise: when it stopped being small

	mu    sync.Mutex
	evict func() // nil once it is closed
}

// open starts a charge. Evict must make its holder let go soon, and must not block.
func (b *budget) open(evict func()) *charge { return &charge{budget: b, evict: evict} }

func (c *charge) add(bytes int) {
	for _, victim := range c.budget.grow(c, bytes) {
		victim.mu.Lock()
		if victim.evict != nil {
			victim.evict()
		}
		victim.mu.Unlock()
	}
}

func (b *budget) grow(c *charge, bytes int) (victims []*charge) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.bytes += bytes; c.bytes <= smallRequest {
		return nil
	}
	now := time.Now()
	if c.since.IsZero() {
		c.since = now
	}
	b.used += c.bytes - b.holders[c]
	for b.holders[c] = c.bytes; b.used > b.limit; {
		victim, worst := c, 0.0
		for holder, held := range b.holders {
			if burden := float64(held) * min(now.Sub(holder.since), fullAge).Seconds(); burden > worst {
				victim, worst = holder, burden
			}
		}
		b.drop(victim)
		victims = append(victims, victim)
	}
	return victims
}

func (b *budget) drop(c *charge) {
	b.used -= b.holders[c]
	delete(b.holders, c)
}

// clear gives back all that the charge holds, and returns how much that was.
func (c *charge) clear() (bytes int) {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.budget.drop(c)
	bytes, c.bytes, c.since = c.bytes, 0, time.Time{}
	return bytes
}

// close is clear, after which evict is no longer called.
func (c *charge) close() {
	c.mu.Lock()
	c.evict = nil
	c.mu.Unlock()
	c.clear()
}
