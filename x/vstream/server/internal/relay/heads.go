package relay

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const cachedHeads = 100_000

// head is a stream's last change as of a height. One that does not exist has the zero change.
type head struct {
	source.Change
	asOf int64
}

// Heads returns the tip, and the last change of each of the streams that exist. A
// stream's head is fetched once, and from then on follows the blocks' events.
func (r *Relay) Heads(ctx context.Context, ids []string) (int64, []serverv1.Change, error) {
	if r.Problem() != nil { // a stale height would hide that a reader should move on
		if err := r.Refresh(ctx); err != nil {
			return 0, nil, err
		}
	}
	tip, heads, unknown := r.cachedHeads(ids)
	if len(unknown) == 0 || tip == 0 {
		return tip, heads, nil
	}
	if err := r.fetching.Acquire(ctx, 1); err != nil {
		return 0, nil, err
	}
	defer r.fetching.Release(1)
	if tip, heads, unknown = r.cachedHeads(ids); len(unknown) == 0 {
		return tip, heads, nil
	}
	var report source.Report
	err := r.ask(ctx, func(ctx context.Context, n *source.Node) (err error) {
		report, err = n.HeadsAt(ctx, tip, unknown)
		return err
	})
	if status.Code(err) == codes.ResourceExhausted {
		return 0, nil, err
	} else if err != nil {
		return 0, nil, errNoNode
	}
	for _, id := range unknown {
		r.heads.Add(id, head{report.Changes[id], tip})
		heads = appendChange(heads, id, report.Changes[id])
	}
	return tip, heads, nil
}

// cachedHeads brings the cached heads up to the tip. Those that a block passed unheard are unknown.
func (r *Relay) cachedHeads(ids []string) (tip int64, heads []serverv1.Change, unknown []string) {
	tip, recent := r.tip.Recent()
	for _, id := range ids {
		h, _ := r.heads.Get(id)
		for since := tip - h.asOf; h.asOf > 0 && 0 < since && since <= int64(len(recent)); since-- {
			changes := recent[int64(len(recent))-since]
			if changes == nil {
				break
			}
			h = head{cmp.Or(changes[id], h.Change), h.asOf + 1}
		}
		if h.asOf != tip {
			unknown = append(unknown, id)
			continue
		}
		r.heads.Add(id, h)
		heads = appendChange(heads, id, h.Change)
	}
	return tip, heads, unknown
}

// Changes returns the tip, and what the blocks after a height are remembered to have changed
// of some streams, or of all if none is named.
func (r *Relay) Changes(after int64, ids []string) (tip int64, changes []serverv1.Change) {
	tip, recent := r.tip.Recent()
	for _, block := range recent[len(recent)-int(min(max(tip-after, 0), int64(len(recent)))):] {
		wanted := slices.Values(ids)
		if len(ids) == 0 {
			wanted = maps.Keys(block)
		}
		for id := range wanted {
			changes = appendChange(changes, id, block[id])
		}
	}
	return tip, changes
}

func appendChange(changes []serverv1.Change, id string, change source.Change) []serverv1.Change {
	if change.Sequence == 0 {
		return changes
	}
	return append(changes, serverv1.Change{Stream: id, Height: change.Height, Sequence: change.Sequence})
}
