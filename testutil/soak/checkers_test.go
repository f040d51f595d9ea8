package soak

import (
	"bytes"
	"fmt"
)

// guarantees are the promises of docs/guarantees.md about what a reader sees.
var guarantees = map[string]func(*history, truth) error{
	"verified":             checkVerified,
	"ordered":              checkOrdered,
	"gap-free or explicit": checkGapFree,
	"no repeat":            checkNoRepeat,
	"never backward":       checkNeverBackward,
	"honest checkpoints":   checkCheckpoints,
	"no false gap":         checkNoFalseGap,
	"atomic groups":        checkAtomicGroups,
	"complete lists":       checkCompleteLists,
}

// checkVerified demands that every entry is the published one, in each field.
func checkVerified(h *history, t truth) error {
	for _, e := range h.snapshot() {
		if e.kind != delivered {
			continue
		}
		got, entries := e.entry, t[e.entry.Stream].entries
		if got.Sequence < 1 || got.Sequence > uint64(len(entries)) {
			return fmt.Errorf("%s #%d was never published", got.Stream, got.Sequence)
		}
		if h.ownOnly && got.Sequence <= t[got.Stream].inherited {
			return fmt.Errorf("%s #%d was inherited, and not published by that stream", got.Stream, got.Sequence)
		}
		want := entries[got.Sequence-1]
		if !bytes.Equal(got.Value, want.Value) || got.Digest != want.Digest || got.Kind != want.Kind || got.Height != want.Height || !got.Time.Equal(want.Time) {
			return fmt.Errorf("%s #%d is %+v, not %+v", got.Stream, got.Sequence, got, want)
		}
	}
	return nil
}

// checkOrdered demands that sequences rise within each run.
func checkOrdered(h *history, _ truth) error {
	previous := map[string]uint64{}
	for _, e := range h.snapshot() {
		switch id := e.entry.Stream; {
		case e.kind == resumed:
			clear(previous)
		case e.kind != delivered || h.lossy:
		case e.entry.Sequence <= previous[id]:
			return fmt.Errorf("%s #%d came after #%d", id, e.entry.Sequence, previous[id])
		default:
			previous[id] = e.entry.Sequence
		}
	}
	return nil
}

// checkGapFree demands that every entry up to the last was delivered or reported missing.
func checkGapFree(h *history, t truth) error {
	covered := t.starts(h)
	for _, e := range h.snapshot() {
		id, first, last := e.stream, e.first, e.last
		if e.kind == delivered {
			id, first, last = e.entry.Stream, e.entry.Sequence, e.entry.Sequence
		} else if e.kind != gapReported {
			continue
		}
		if first > covered[id]+1 && !h.lossy {
			return fmt.Errorf("%s #%d to #%d were skipped in silence", id, covered[id]+1, first-1)
		}
		covered[id] = max(covered[id], last)
	}
	for _, id := range h.streams {
		if length := uint64(len(t[id].entries)); covered[id] < length && !h.sampled {
			return fmt.Errorf("%s stopped at #%d of %d", id, covered[id], length)
		}
	}
	return nil
}

// checkNoRepeat demands that nothing comes again once a cursor or an answered ack covers it.
func checkNoRepeat(h *history, _ truth) error {
	durable := map[string]uint64{}
	for _, e := range h.snapshot() {
		if e.kind == madeDurable {
			durable[e.stream] = max(durable[e.stream], e.last)
		} else if id := e.entry.Stream; e.kind == delivered && e.entry.Sequence <= durable[id] {
			return fmt.Errorf("%s #%d came again after #%d was durable", id, e.entry.Sequence, durable[id])
		}
	}
	return nil
}

// checkNeverBackward demands that the newest entry, a cursor and a checkpoint never fall.
func checkNeverBackward(h *history, _ truth) error {
	var checkpoint int64
	newest, durable := map[string]uint64{}, map[string]uint64{}
	for _, e := range h.snapshot() {
		switch id := e.entry.Stream; {
		case e.kind == delivered && h.lossy && !h.sampled:
			if e.entry.Sequence < newest[id] {
				return fmt.Errorf("the newest entry of %s fell from #%d to #%d", id, newest[id], e.entry.Sequence)
			}
			newest[id] = e.entry.Sequence
		case e.kind == madeDurable:
			if e.last < durable[e.stream] {
				return fmt.Errorf("the cursor of %s fell from #%d to #%d", e.stream, durable[e.stream], e.last)
			}
			durable[e.stream] = e.last
		case e.kind == checkpointed:
			if e.height < checkpoint {
				return fmt.Errorf("the checkpoint fell from height %d to %d", checkpoint, e.height)
			}
			checkpoint = e.height
		}
	}
	return nil
}

// checkCheckpoints demands that no checkpoint or cursor is ahead of the data that came before it.
func checkCheckpoints(h *history, t truth) error {
	covered := t.starts(h)
	for _, e := range h.snapshot() {
		switch e.kind {
		case delivered:
			covered[e.entry.Stream] = max(covered[e.entry.Stream], e.entry.Sequence)
		case gapReported:
			covered[e.stream] = max(covered[e.stream], e.last)
		case madeDurable:
			if e.last > covered[e.stream] {
				return fmt.Errorf("the cursor of %s is at #%d, and only #%d was delivered", e.stream, e.last, covered[e.stream])
			}
		case checkpointed:
			for _, id := range h.streams {
				if rest := t[id].entries[min(covered[id], uint64(len(t[id].entries))):]; len(rest) > 0 && rest[0].Height <= e.height {
					return fmt.Errorf("the checkpoint at height %d came before %s #%d of height %d", e.height, id, rest[0].Sequence, rest[0].Height)
				}
			}
		case resumed, viewed:
		}
	}
	return nil
}

// checkNoFalseGap demands that no gap is reported, since one node keeps all that was published.
func checkNoFalseGap(h *history, _ truth) error {
	for _, e := range h.snapshot() {
		if e.kind == gapReported {
			return fmt.Errorf("history that a node has was reported missing: %s", e.words)
		}
	}
	return nil
}

// checkAtomicGroups demands that a group's entries share a block, and that no view has only some of them.
func checkAtomicGroups(h *history, t truth) error {
	for _, e := range h.snapshot() {
		if got, partner := e.entry, t[e.entry.Stream].partner; e.kind == delivered && partner != "" {
			if others := t[partner].entries; got.Sequence > uint64(len(others)) || others[got.Sequence-1].Height != got.Height {
				return fmt.Errorf("%s #%d is in block %d, and that of %s is not", got.Stream, got.Sequence, got.Height, partner)
			}
		}
		for id, sequence := range e.view {
			if partner := t[id].partner; partner != "" && e.view[partner] != sequence {
				return fmt.Errorf("at height %d, %s was seen at #%d and %s at #%d", e.height, id, sequence, partner, e.view[partner])
			}
		}
	}
	return nil
}

// checkCompleteLists demands that a view has each stream that existed at its height, as it was then.
func checkCompleteLists(h *history, t truth) error {
	for _, e := range h.snapshot() {
		if e.kind != viewed {
			continue
		}
		for _, id := range h.streams {
			if want := t[id].sequenceAt(e.height); e.view[id] != want {
				return fmt.Errorf("at height %d, %s was at #%d and was seen at #%d", e.height, id, want, e.view[id])
			}
		}
	}
	return nil
}

// checkAppHashes demands that nodes agree at every height, and returns how many
// claims it could compare with another node's.
func checkAppHashes(claims []appHash) (compared int, err error) {
	first := map[int64]appHash{}
	for _, claim := range claims {
		other, seen := first[claim.height]
		switch {
		case !seen:
			first[claim.height] = claim
		case other.hash != claim.hash:
			return compared, fmt.Errorf("after block %d, %s has the app hash %s and %s has %s", claim.height, other.node, other.hash, claim.node, claim.hash)
		case other.node != claim.node:
			compared++
		}
	}
	return compared, nil
}
