package soak

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

func TestEachCheckerCatchesAPlantedViolation(t *testing.T) {
	const id = "test/feed"
	var entries []client.Entry
	for n := range uint64(4) {
		entries = append(entries, client.Entry{Stream: id, Sequence: n + 1, Height: int64(10 * (n + 1)), Kind: client.KindUpdate, Value: fmt.Append(nil, n+1)})
	}
	entry := func(n int) event { return event{kind: delivered, entry: entries[n-1]} }
	durable := func(n uint64) event { return event{kind: madeDurable, stream: id, last: n} }
	checkpoint := func(height int64) event { return event{kind: checkpointed, height: height} }
	resume, gap := event{kind: resumed}, event{kind: gapReported, stream: id, first: 2, last: 3}
	changed, invented := entry(4), entry(4)
	changed.entry.Value, invented.entry.Sequence = []byte("false"), 5

	for _, c := range []struct {
		name, broken string
		lossy        bool
		events       []event
	}{
		{"redelivery before the cursor", "", false, []event{entry(1), durable(1), entry(2), checkpoint(29), resume, entry(2), entry(3), entry(4)}},
		{"a reported gap", "", false, []event{entry(1), gap, checkpoint(30), entry(4)}},
		{"skipping where allowed", "", true, []event{entry(2), entry(2), entry(4)}},
		{"a changed value", "verified", false, []event{entry(1), entry(2), entry(3), changed}},
		{"an invented entry", "verified", false, []event{entry(1), entry(2), entry(3), entry(4), invented}},
		{"a step back within a run", "ordered", false, []event{entry(1), entry(2), entry(1), entry(3), entry(4)}},
		{"a silent skip", "gap-free or explicit", false, []event{entry(1), resume, entry(3), entry(4)}},
		{"a lost end", "gap-free or explicit", false, []event{entry(1), entry(2), entry(3)}},
		{"a repeat after the cursor", "no repeat", false, []event{entry(1), entry(2), durable(2), resume, entry(2), entry(3), entry(4)}},
		{"an older newest entry", "never backward", true, []event{entry(4), entry(3)}},
		{"a falling cursor", "never backward", false, []event{entry(1), entry(2), durable(2), durable(1), entry(3), entry(4)}},
		{"a falling checkpoint", "never backward", false, []event{entry(1), checkpoint(15), checkpoint(14), entry(2), entry(3), entry(4)}},
		{"an early checkpoint", "honest checkpoints", false, []event{entry(1), checkpoint(20), entry(2), entry(3), entry(4)}},
		{"an early cursor", "honest checkpoints", false, []event{entry(1), entry(2), entry(3), entry(4), durable(5)}},
	} {
		for name, check := range guarantees {
			err := check(&history{streams: []string{id}, lossy: c.lossy, events: c.events}, truth{id: {entries: entries}})
			require.Equal(t, name == c.broken, err != nil, "%s, checked for %q: %v", c.name, name, err)
		}
	}

	claims := []appHash{{"a", 5, "AA"}, {"b", 5, "AA"}, {"a", 6, "BB"}}
	compared, err := checkAppHashes(claims)
	require.NoError(t, err)
	require.Equal(t, 1, compared)
	_, err = checkAppHashes(append(claims, appHash{"b", 6, "CC"}))
	require.ErrorContains(t, err, "after block 6")
}
