package subscribe

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// cache keeps the blocks that were last used, by the position before each. It exceeds its
// limit only to keep one block that is larger.
type cache struct {
	limit int
	gauge prometheus.Gauge

	mu     sync.Mutex
	blocks *simplelru.LRU[uint64, *block]
	bytes  int
}

func newCache(limit int, gauge prometheus.Gauge) *cache {
	c := &cache{limit: limit, gauge: gauge}
	c.blocks, _ = simplelru.NewLRU(math.MaxInt, func(_ uint64, b *block) { c.bytes -= b.bytes }) // the size is valid
	return c
}

func (c *cache) get(after uint64) *block {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, _ := c.blocks.Get(after)
	return b
}

// add returns the cached form of a block, which is the earlier one if there is one.
func (c *cache) add(stored *archive.Block) *block {
	b, size := newBlock(stored, c)
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, ok := c.blocks.Get(b.after); ok {
		return earlier
	}
	c.blocks.Add(b.after, b)
	c.grow(b, size)
	return b
}

// charge accounts for an encoding that a block has gained.
func (c *cache) charge(b *block, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, _ := c.blocks.Peek(b.after); cached == b {
		c.grow(b, size)
	}
}

func (c *cache) grow(b *block, size int) {
	b.bytes += size
	for c.bytes += size; c.bytes > c.limit && c.blocks.Len() > 1; {
		c.blocks.RemoveOldest()
	}
	c.gauge.Set(float64(c.bytes))
}
