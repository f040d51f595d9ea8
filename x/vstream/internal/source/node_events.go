package source

import (
	"context"
	"errors"
	"strconv"

	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const eventsReply = 64 << 20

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

// Watch implements [Source].
func (n *Node) Watch(ctx context.Context, each func(Report)) error {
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
