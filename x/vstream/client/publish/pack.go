package publish

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	// maxTxBytes keeps a simulation, which travels as hex, within a node's default request
	// limit of 1 MB.
	maxTxBytes = 450 << 10
	// messageBytes is at least what a message needs besides addresses, name and values.
	messageBytes = 56
	// limitsLife is how long the chain's limits are taken to be as they were.
	limitsLife = 30 * time.Second
)

// limits bound a transaction. Bytes and weight fall when one proves too large.
type limits struct {
	params   types.Params
	blockGas uint64
	read     time.Time
	bytes    int
	weight   float64
}

func (e *engine) readLimits(ctx context.Context) error {
	height, err := e.node.Height(ctx)
	if err != nil {
		return err
	}
	if e.limits.params, err = e.node.params(ctx); err != nil {
		return err
	}
	if e.limits.blockGas, err = e.node.BlockGas(ctx, height); err != nil {
		return err
	}
	e.limits.read, e.sample = time.Now(), sample{}
	e.limits.bytes = cmp.Or(e.limits.bytes, maxTxBytes)
	e.limits.weight = math.Min(cmp.Or(e.limits.weight, math.Inf(1)), float64(e.limits.blockGas))
	return nil
}

// relax lets lowered limits grow back, as their cause may pass.
func (l *limits) relax() {
	l.bytes, l.weight = min(l.bytes+l.bytes/16+1, maxTxBytes), min(l.weight*1.02, float64(l.blockGas))
}

func checkValue(params types.Params, value []byte) error {
	if len(value) > int(params.MaxValueBytes) {
		return types.ErrValueTooLarge.Wrapf("a value has %d bytes, and the chain's limit is %d", len(value), params.MaxValueBytes)
	}
	return nil
}

// checkGroup refuses a group that no transaction can hold.
func (p *Publisher) checkGroup(params types.Params, g *group) error {
	for _, e := range g.entries {
		if err := checkValue(params, e.Value); err != nil {
			return err
		}
	}
	if len(g.entries) == 1 {
		return nil // valid params leave room for the largest value
	}
	alone := p.newParcel(params)
	if t := alone.overfull(g); t != nil {
		return fmt.Errorf("%w: it has more for %s than the %d values or %d bytes that a stream takes in a block",
			ErrGroupTooLarge, t.id, params.MaxCellValues, params.MaxCellBytes-types.CellHeadBytes)
	}
	if size := alone.sizeWith(g); size.bytes > maxTxBytes {
		return fmt.Errorf("%w: its messages have %d bytes, and the limit is %d", ErrGroupTooLarge, size.bytes, maxTxBytes)
	}
	return nil
}

// parcel is the groups of one transaction. While it is undecided no other has any of its streams:
// that one could succeed after a competitor had taken this one's place.
type parcel struct {
	*txnode.Parcel // nil until it is sent
	publisher      *Publisher
	params         types.Params

	size
	groups  []*group
	streams []*track
	shares  map[*track]*share
	gas     uint64 // its limit
}

// size is what a parcel's gas and length depend on.
type size struct {
	bytes, values   int
	opened, created int // streams, and those of them that do not exist yet
}

// sizeWith returns the size that the parcel would have with a group.
func (p *parcel) sizeWith(g *group) size {
	total, counted := p.size, map[*track]bool{}
	for _, e := range g.entries {
		first := p.shares[e.track] == nil && !counted[e.track]
		if first {
			if counted[e.track], total.opened = true, total.opened+1; e.track.reached() == 0 {
				total.created++
			}
		}
		if first || e.terminal() {
			total.bytes += p.publisher.messageSize(e)
		}
		total.bytes, total.values = total.bytes+encodedSize(e.Value), total.values+1
	}
	return total
}

// share is a stream's part of a parcel.
type share struct {
	load
	entries []*entry // those of its groups, until they are finished
	groups  int
	last    *group
	branch  uint64 // the parent's sequence, once a fork is committed
}

// load is what counts against a cell's limits. A terminal entry does not.
type load struct{ values, bytes int }

func (l load) with(e entry) load {
	if e.terminal() {
		return l
	}
	return load{l.values + 1, l.bytes + encodedSize(e.Value)}
}

func encodedSize(value []byte) int { return 1 + protowire.SizeBytes(len(value)) }

func (p *Publisher) newParcel(params types.Params) *parcel {
	return &parcel{publisher: p, params: params, shares: map[*track]*share{}}
}

func (p *parcel) add(g *group) {
	p.size, p.groups = p.sizeWith(g), append(p.groups, g)
	for i, e := range g.entries {
		s := p.shares[e.track]
		if s == nil {
			s = new(share)
			p.shares[e.track], p.streams = s, append(p.streams, e.track)
		}
		if s.entries, s.load = append(s.entries, &g.entries[i]), s.with(e); s.last != g {
			s.groups, s.last = s.groups+1, g
		}
	}
}

// overfull returns a stream whose cell has no room for a group's values, if there is one.
func (p *parcel) overfull(g *group) *track {
	loads := map[*track]load{}
	for _, e := range g.entries {
		l, counted := loads[e.track]
		if s := p.shares[e.track]; !counted && s != nil {
			l = s.load
		}
		l = l.with(e)
		if l.values > int(p.params.MaxCellValues) || l.bytes > int(p.params.MaxCellBytes)-types.CellHeadBytes {
			return e.track
		}
		loads[e.track] = l
	}
	return nil
}

func (p *Publisher) messageSize(e entry) int {
	size := messageBytes + len(e.track.id) + len(e.Parent)
	if p.signer != p.address {
		size += messageBytes + len(p.signer)
	}
	return size
}

// of returns a parcel of other groups.
func (p *parcel) of(groups []*group) *parcel {
	other := p.publisher.newParcel(p.params)
	for _, g := range groups {
		other.add(g)
	}
	return other
}

// ready reports whether a group is the next of each of its streams, and they are free.
func (p *parcel) ready(g *group) bool {
	return !slices.ContainsFunc(g.entries, func(e entry) bool { return e.track.flying || len(e.track.ahead) > 0 || p.next(e.track) != g })
}

// next returns the first group of a stream that the parcel does not have, or nil.
func (p *parcel) next(t *track) *group {
	taken := 0
	if s := p.shares[t]; s != nil {
		taken = s.groups
	}
	if taken == len(t.waiting) {
		return nil
	}
	return t.waiting[taken]
}

// wouldSplit reports whether a stream that the parcel lacks is too large for it, and not for an empty one.
func (p *parcel) wouldSplit(t *track, limit int) bool {
	bytes := p.publisher.messageSize(entry{track: t}) + t.backlog
	return p.shares[t] == nil && bytes <= limit && p.bytes+bytes > limit
}

// pack returns the next parcel, which may be empty. It starts with the group that has waited
// longest, and goes on with that group's streams, so that the others stay free for further parcels.
func (e *engine) pack() *parcel {
	var free []*track
	backlog := 0
	for t := range e.active {
		if !t.flying {
			free, backlog = append(free, t), backlog+t.backlog
		}
	}
	slices.SortFunc(free, func(a, b *track) int { return b.waiting[0].number - a.waiting[0].number })

	p := e.newParcel(e.limits.params)
	// The rest of a stream that is split waits for the next block. That delays the end, unless there is more to send anyway.
	keepWhole := backlog <= maxFlying*e.limits.bytes
	for len(free) > 0 {
		t := free[len(free)-1]
		g := p.next(t)
		// The first is taken whatever its size, so that the chain gets to name the limit.
		if g == nil || e.stopped(g) || !p.ready(g) || len(p.groups) > 0 && p.overfull(g) != nil || keepWhole && p.wouldSplit(t, e.limits.bytes) {
			free = free[:len(free)-1]
			continue
		}
		size := p.sizeWith(g)
		if len(p.groups) > 0 && (size.bytes > e.limits.bytes || size.weight(p.params) > e.limits.weight) {
			break
		}
		p.add(g)
		if len(g.entries) > 1 { // it may have held up what follows it on its other streams
			for _, each := range g.entries {
				free = append(free, each.track)
			}
		}
	}
	slices.SortFunc(p.groups, func(a, b *group) int { return a.number - b.number })
	return p
}

// messages returns one for each stream's updates, and one for its end. Unless checked is set,
// they name no sequences.
func (p *parcel) messages(checked bool) (msgs []sdk.Msg, err error) {
	owner := p.publisher.address
	for _, t := range p.streams {
		entries := p.shares[t].entries
		first, last := entries[0], entries[len(entries)-1]
		values := make([][]byte, 0, p.shares[t].values)
		for _, e := range entries[:p.shares[t].values] {
			values = append(values, e.Value)
		}
		var start, end uint64
		if checked && first.Parent == "" { // a fork is its own check, and its sequence is the chain's choice
			start, end = t.sequence+1, t.sequence+uint64(len(entries))
		}
		if first.Parent != "" {
			msgs = append(msgs, &types.MsgFork{Owner: owner, Name: t.name, Values: values, Parent: first.Parent, ParentSequence: first.ParentSequence})
		} else if len(values) > 0 {
			msgs = append(msgs, &types.MsgUpdateState{Owner: owner, Name: t.name, Values: values, FirstSequence: start})
		}
		switch last.Kind {
		case types.EndStateFinished:
			msgs = append(msgs, &types.MsgFinish{Owner: owner, Name: t.name, Value: last.Value, FirstSequence: end})
		case types.EndStateFailed:
			msgs = append(msgs, &types.MsgFail{Owner: owner, Name: t.name, Reason: last.Value, FirstSequence: end})
		}
	}
	for i := 0; i < len(msgs) && err == nil; i++ {
		msgs[i], err = p.publisher.wrap(msgs[i])
	}
	return msgs, err
}
