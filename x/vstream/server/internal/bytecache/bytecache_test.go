package bytecache

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDropsTheLeastRecentlyUsed(t *testing.T) {
	const size = 1000 - entryBytes
	c := New[string, int](3000)
	c.Add("a", 1, size)
	c.Add("b", 2, size)
	c.Add("c", 3, size)
	require.Equal(t, 1, c.Add("a", 9, size), "the earlier value stays")
	c.Add("d", 4, size)
	require.Equal(t, []string{"c", "a", "d"}, c.entries.Keys())

	c.Grow("b", 2, 500) // dropped
	c.Grow("a", 9, 500) // never kept
	require.Equal(t, 3000, c.Bytes())
	c.Grow("a", 1, 500)
	require.Equal(t, []string{"a", "d"}, c.entries.Keys())
	require.Equal(t, 2500, c.Bytes())

	c.Add("large", 5, 5000)
	value, _ := c.Get("large")
	require.Equal(t, 5, value)
	require.Equal(t, 5000+entryBytes, c.Bytes())
}
