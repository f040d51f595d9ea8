package relay

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// entryBytes is what the cache itself spends on an entry.
const entryBytes = 256

// cache drops its least recently used values to stay within a number of bytes.
type cache struct {
	mu      sync.Mutex
	entries *simplelru.LRU[string, cached]
	room    int
}

type cached struct {
	value any
	size  int
}

func newCache(bytes int) *cache {
	c := &cache{room: bytes}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, e cached) { c.room += e.size }) // fails only on a size below 1
	return c
}

func (c *cache) get(key string) (any, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

func (c *cache) add(key string, value any, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size += len(key) + entryBytes
	c.entries.Remove(key)
	c.entries.Add(key, cached{value, size})
	for c.room -= size; c.room < 0 && c.entries.Len() > 0; {
		c.entries.RemoveOldest()
	}
}
