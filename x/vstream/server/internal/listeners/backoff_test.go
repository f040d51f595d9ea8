package listeners

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBackoff(t *testing.T) {
	d := new(definition)
	require.NoError(t, completeOptions(&d.Options))
	for failures, want := range map[int]time.Duration{
		1: 250 * time.Millisecond, 2: 500 * time.Millisecond, 7: 16 * time.Second, 8: 30 * time.Second, 1 << 30: 30 * time.Second,
	} {
		require.Equal(t, want, d.pauseAfter(failures))
	}
}
