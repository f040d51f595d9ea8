// Package bytecache keeps recently used values within a number of bytes.
package bytecache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// entryBytes is what the cache itself spends on an entry, rounded up.
const entryBytes = 256

// Cache drops its least recently used values to stay within its limit. It exceeds the
// limit only to keep one value that is larger. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	limit int

	mu      sync.Mutex
	entries *simplelru.LRU[K, *entry[V]]
	bytes   int
}

type entry[V any] struct {
	value V
	bytes int
}

// New returns an empty cache with a limit in bytes.
func New[K comparable, V any](limit int) *Cache[K, V] {
	c := &Cache[K, V]{limit: limit}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, e *entry[V]) { c.bytes -= e.bytes }) // fails only on a size below 1
	return c
}

// Get returns a key's value, and counts that as a use.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Get(key); ok {
		return e.value, true
	}
	return value, false
}

// Add caches a value unless its key has one already, and returns whichever is kept.
// Bytes is the memory that the key and the value take.
func (c *Cache[K, V]) Add(key K, value V, bytes int) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	if !ok {
		e = &entry[V]{value: value}
		c.entries.Add(key, e)
		c.grow(e, entryBytes+bytes)
	}
	return e.value
}

// Grow accounts for memory that a value has gained, if it is still the one under its key.
// The value must be comparable, as a pointer is.
func (c *Cache[K, V]) Grow(key K, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Peek(key); ok && any(e.value) == any(value) {
		c.grow(e, bytes)
	}
}

func (c *Cache[K, V]) grow(e *entry[V], bytes int) {
	e.bytes += bytes
	for c.bytes += bytes; c.bytes > c.limit && c.entries.Len() > 1; {
		c.entries.RemoveOldest()
	}
}

// Bytes returns the memory that the cache holds.
func (c *Cache[K, V]) Bytes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}
