package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTableSaysWhatWasMissed(t *testing.T) {
	var r report
	r.add("fast", 100, atLeast(100))
	r.add("slow", 99.5, atLeast(100))
	r.add("steep", 12.5, atMost(12))
	r.add("cheap", 0.9, between(1, 1.5))
	r.add("context", 3, noTarget)
	var table strings.Builder
	require.NoError(t, r.print(&table))
	require.Equal(t, "FIGURE VALUE TARGET fast 100 at least 100 met slow 99.50 at least 100 missed "+
		"steep 12.50 at most 12 missed cheap 0.90 1 to 1.5 missed context 3.00", strings.Join(strings.Fields(table.String()), " "))
}

func TestFileHoldsOnlyThisRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "build", "bench.json")
	adds := func(name string) suite {
		return suite{name, func(_ context.Context, r *report) error { r.add(name, 1.5, noTarget); return nil }}
	}
	broken := suite{"broken", func(context.Context, *report) error { return errors.New("no node") }}
	require.NoError(t, run([]suite{adds("old")}, path, ""))
	require.EqualError(t, run([]suite{broken, adds("new")}, path, ""), "broken: no node")
	raw, err := os.ReadFile(path)
	require.NoError(t, err)
	require.JSONEq(t, `{"new": 1.5}`, string(raw))

	_, err = choose([]string{"publsh"})
	require.ErrorContains(t, err, "there are: publish")
}
