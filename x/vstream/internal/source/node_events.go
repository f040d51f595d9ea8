package source

import (
	"context"
	"errors"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	eventsReply       = 64 << 20
	keptAnnouncements = 8
)

// cellEvent is what a node says a flush added to a stream. Nothing vouches for it.
type cellEvent struct {
	leaf            types.JournalLeaf
	sequence        uint64
	journalSequence uint64
}

type event struct {
	Type       string `json:"type"`
	Attributes []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	} `json:"attributes"`
}

// Watch implements [Source]. A node cannot leave other streams' events out of a block's,
// so it announces only headers, and is then asked for the wanted heads.
func (n *Node) Watch(ctx context.Context, wanted func() []string, each func(Report)) error {
	type announcement struct {
		Data struct {
			Value struct {
				Header struct {
					Height int64 `json:"height,string"`
				} `json:"header"`
			} `json:"value"`
		} `json:"data"`
	}
	group, ctx := errgroup.WithContext(ctx)
	announced := make(chan struct{}, 1)
	group.Go(func() error {
		return transport.Subscribe(ctx, n.Client, "tm.event='NewBlockHeader'", transport.SmallReply, func(a *announcement) error {
			if height := a.Data.Value.Header.Height; height > 0 { // the first result only confirms
				n.claimed.Store(height)
				each(Report{Height: height}) // which makes the block before it provable
				select {
				case announced <- struct{}{}:
				default:
				}
			}
			return nil
		})
	})
	group.Go(func() error {
		for heard := int64(0); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-announced:
				heard = n.reportHeads(ctx, heard, wanted(), each)
			}
		}
	})
	return group.Wait()
}

// reportHeads reports what changed after a height, and returns the height reached. It
// passes over failures, which a poll makes up for.
func (n *Node) reportHeads(ctx context.Context, after int64, ids []string, each func(Report)) int64 {
	newest, err := n.Heads(ctx, ids)
	if err != nil {
		return after
	}
	if newest.Height > after+1 { // a change that cannot be proved yet may hide one that can
		if provable, err := n.HeadsAt(ctx, newest.Height-1, ids); err == nil {
			each(Report{Height: newest.Height, Changes: provable.Changes})
		}
	}
	newest.Polled = true
	each(newest)
	return newest.Height
}

// WatchAll is Watch for every stream, from the blocks' events.
func (n *Node) WatchAll(ctx context.Context, each func(Report)) error {
	type announcement struct {
		Data struct {
			Value struct {
				Height int64   `json:"height,string"`
				Events []event `json:"events"`
			} `json:"value"`
		} `json:"data"`
	}
	return transport.Subscribe(ctx, n.Client, "tm.event='NewBlockEvents'", eventsReply, func(a *announcement) error {
		block := a.Data.Value
		events, err := cellEvents(block.Events)
		if err == nil && block.Height > 0 { // the first result only confirms
			n.claimed.Store(block.Height)
			n.announced.Add(block.Height, events)
			each(Report{Height: block.Height, Changes: changesOf(block.Height, events)})
		}
		return err
	})
}

func changesOf(height int64, events []cellEvent) Changes {
	changes := make(Changes, len(events))
	for _, event := range events {
		changes[event.leaf.ID] = Change{Height: height, Sequence: event.sequence}
		changes[types.JournalID] = Change{Height: height, Sequence: event.journalSequence}
	}
	return changes
}

func cellEvents(events []event) ([]cellEvent, error) {
	var cells []cellEvent
	for _, e := range events {
		if e.Type != types.EventTypeCell {
			continue
		}
		var cell cellEvent
		for _, attribute := range e.Attributes {
			var err error
			switch attribute.Key {
			case types.AttributeStream:
				cell.leaf.ID, err = attribute.Value, types.ValidateID(attribute.Value)
			case types.AttributeFirstSequence:
				cell.leaf.FirstSequence, err = strconv.ParseUint(attribute.Value, 10, 63)
			case types.AttributeSequence:
				cell.sequence, err = strconv.ParseUint(attribute.Value, 10, 63)
			case types.AttributeJournalSequence:
				cell.journalSequence, err = strconv.ParseUint(attribute.Value, 10, 63)
			case types.AttributeDigest:
				err = cell.leaf.Digest.UnmarshalText([]byte(attribute.Value))
			}
			if err != nil {
				return nil, errors.New("a cell event has a malformed " + attribute.Key)
			}
		}
		cells = append(cells, cell)
	}
	return cells, nil
}
