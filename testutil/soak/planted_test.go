package soak

import (
	"fmt"
	"slices"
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
		{"a gap in what a node has", "no false gap", false, []event{entry(1), gap, checkpoint(30), entry(4)}},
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
}

func TestTheCheckersOfSeveralStreamsCatchPlantedViolations(t *testing.T) {
	const bid, ask, fork = "test/bid", "test/ask", "test/fork"
	stream := func(id, partner string, inherited uint64, heights ...int64) published {
		p := published{partner: partner, inherited: inherited}
		for i, height := range heights {
			p.entries = append(p.entries, client.Entry{Stream: id, Sequence: uint64(i + 1), Height: height})
		}
		return p
	}
	sound := truth{bid: stream(bid, ask, 0, 10, 20), ask: stream(ask, bid, 0, 10, 20), fork: stream(fork, "", 1, 10, 30)}
	split := truth{bid: sound[bid], ask: stream(ask, bid, 0, 10, 21)}
	short := truth{bid: sound[bid], ask: stream(ask, bid, 0, 10)}
	entry := func(id string, n int) event { return event{kind: delivered, entry: sound[id].entries[n-1]} }
	type sequences = map[string]uint64
	view := func(height int64, seen sequences) event { return event{kind: viewed, height: height, view: seen} }

	for _, c := range []struct {
		name   string
		broken []string
		truth  truth
		events []event
	}{
		{"samples in any order", nil, sound, []event{entry(bid, 2), entry(bid, 1), entry(fork, 2)}},
		{"true views", nil, sound, []event{view(9, nil), view(29, sequences{bid: 2, ask: 2}), view(30, sequences{bid: 2, ask: 2, fork: 2})}},
		{"a group in two blocks", []string{"atomic groups"}, split, []event{entry(bid, 2)}},
		{"half a group on the chain", []string{"atomic groups"}, short, []event{entry(bid, 2)}},
		{"half a group in a view", []string{"atomic groups", "complete lists"}, sound, []event{view(20, sequences{bid: 2, ask: 1})}},
		{"a hidden stream", []string{"complete lists"}, sound, []event{view(30, sequences{bid: 2, ask: 2})}},
		{"an outdated view", []string{"complete lists"}, sound, []event{view(20, sequences{bid: 1, ask: 1})}},
		{"a receipt for what a fork inherited", []string{"verified"}, sound, []event{entry(fork, 1)}},
	} {
		for name, check := range guarantees {
			err := check(&history{streams: []string{bid, ask, fork}, lossy: true, sampled: true, ownOnly: true, events: c.events}, c.truth)
			require.Equal(t, slices.Contains(c.broken, name), err != nil, "%s, checked for %q: %v", c.name, name, err)
		}
	}
}

func TestAPlantedAppHashIsCaught(t *testing.T) {
	claims := []appHash{{"a", 5, "AA"}, {"b", 5, "AA"}, {"a", 6, "BB"}}
	compared, err := checkAppHashes(claims)
	require.NoError(t, err)
	require.Equal(t, 1, compared)
	_, err = checkAppHashes(append(claims, appHash{"b", 6, "CC"}))
	require.ErrorContains(t, err, "after block 6")
}
