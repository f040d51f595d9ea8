package cometrpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	eventsReply = 64 << 20
	// quietLimit is how long a socket may carry no block before it counts as dead.
	quietLimit = time.Minute
)

// CellEvent is what a node says a flush added to a stream. Nothing vouches for it.
type CellEvent struct {
	Leaf            types.JournalLeaf
	Sequence        uint64
	JournalSequence uint64
}

type event struct {
	Type       string `json:"type"`
	Attributes []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	} `json:"attributes"`
}

// WatchBlocks calls each for every block that the node announces, until the context
// ends or the subscription fails. A node may drop announcements without a sign.
func (c *Client) WatchBlocks(ctx context.Context, each func(height int64, cells []CellEvent)) error {
	dialCtx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	//nolint:bodyclose // the connection owns the body
	conn, _, err := websocket.Dial(dialCtx, c.url.JoinPath("websocket").String(), &websocket.DialOptions{HTTPClient: c.http})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(eventsReply)
	subscribe := request{"2.0", 0, "subscribe", map[string]string{"query": "tm.event='NewBlockEvents'"}}
	if err := wsjson.Write(dialCtx, conn, subscribe); err != nil {
		return err
	}

	for {
		readCtx, cancel := context.WithTimeout(ctx, quietLimit)
		_, message, err := conn.Read(readCtx)
		cancel()
		if err != nil {
			return err
		}
		var reply response[struct {
			Data struct {
				Value struct {
					Height int64   `json:"height,string"`
					Events []event `json:"events"`
				} `json:"value"`
			} `json:"data"`
		}]
		if err := json.Unmarshal(message, &reply); err != nil {
			return fmt.Errorf("a malformed event: %.200q", err.Error())
		}
		result, err := reply.result()
		if err != nil {
			return err
		}
		if block := result.Data.Value; block.Height > 0 { // the first reply only confirms
			cells, err := cellEvents(block.Events)
			if err != nil {
				return err
			}
			each(block.Height, cells)
		}
	}
}

func cellEvents(events []event) ([]CellEvent, error) {
	var cells []CellEvent
	for _, e := range events {
		if e.Type != types.EventTypeCell {
			continue
		}
		var cell CellEvent
		for _, attribute := range e.Attributes {
			var err error
			switch attribute.Key {
			case types.AttributeStream:
				cell.Leaf.ID, err = attribute.Value, types.ValidateID(attribute.Value)
			case types.AttributeFirstSequence:
				cell.Leaf.FirstSequence, err = strconv.ParseUint(attribute.Value, 10, 63)
			case types.AttributeSequence:
				cell.Sequence, err = strconv.ParseUint(attribute.Value, 10, 63)
			case types.AttributeJournalSequence:
				cell.JournalSequence, err = strconv.ParseUint(attribute.Value, 10, 63)
			case types.AttributeDigest:
				err = cell.Leaf.Digest.UnmarshalText([]byte(attribute.Value))
			}
			if err != nil {
				return nil, errors.New("a cell event has a malformed " + attribute.Key)
			}
		}
		cells = append(cells, cell)
	}
	return cells, nil
}
