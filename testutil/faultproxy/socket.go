package faultproxy

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// socketCall stands for a WebSocket where faults select calls.
var socketCall = &call{Method: "subscribe"}

type socket struct{ cancel context.CancelFunc }

func (p *Proxy) serveSocket(w http.ResponseWriter, r *http.Request) {
	p.count(1, nil)
	p.admit(socketCall)
	if p.turnAway(w, r, 0, socketCall) {
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	s := &socket{cancel: cancel}
	p.mu.Lock()
	p.sockets[s] = struct{}{}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.sockets, s)
	}()

	audible := func() bool { return p.strike(SilenceSocket, socketCall) == nil }
	pinged := make(chan struct{}, 1)
	//nolint:bodyclose // the library closes the handshake's body
	node, _, err := websocket.Dial(ctx, p.upstream(socketCall)+"/websocket", &websocket.DialOptions{
		HTTPClient: p.client,
		OnPingReceived: func(context.Context, []byte) bool {
			select {
			case pinged <- struct{}{}:
			default:
			}
			return true
		},
	})
	if err != nil {
		http.Error(w, "faultproxy: "+err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = node.CloseNow() }()
	client, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		OriginPatterns: []string{"*"}, // as a node does
		OnPingReceived: func(context.Context, []byte) bool { return audible() },
	})
	if err != nil {
		return
	}
	defer func() { _ = client.CloseNow() }()

	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-pinged:
				if audible() {
					_ = client.Ping(ctx)
				}
			}
		}
	}()
	go func() {
		defer cancel()
		relay(ctx, client, node, func(message []byte, _ time.Time) []byte {
			calls, _ := parseCalls(message)
			p.count(0, calls)
			return message
		})
	}()
	relay(ctx, node, client, func(message []byte, arrived time.Time) []byte {
		if !audible() {
			return nil
		}
		return p.editEvent(ctx, message, arrived)
	})
}

// relay copies messages until either side fails, leaving out those that edit makes nil.
// It reads ahead, so that the delays of successive messages overlap.
func relay(ctx context.Context, from, to *websocket.Conn, edit func(message []byte, arrived time.Time) []byte) {
	type arrival struct {
		message []byte
		time    time.Time
	}
	queue := make(chan arrival, 256)
	from.SetReadLimit(maxRequestBytes)
	go func() {
		defer close(queue)
		for {
			_, message, err := from.Read(ctx)
			if err != nil {
				return
			}
			select {
			case queue <- arrival{message, time.Now()}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for a := range queue {
		if message := edit(a.message, a.time); message != nil && to.Write(ctx, websocket.MessageText, message) != nil {
			return
		}
	}
}

func (p *Proxy) editEvent(ctx context.Context, message []byte, arrived time.Time) []byte {
	var (
		a     answer
		event coretypes.ResultEvent
	)
	if json.Unmarshal(message, &a) != nil || cmtjson.Unmarshal(a.Result, &event) != nil || event.Data == nil {
		return message
	}
	c := &call{Method: socketCall.Method}
	switch data := event.Data.(type) {
	case cmttypes.EventDataNewBlockEvents:
		c.height = data.Height
	case cmttypes.EventDataNewBlockHeader:
		c.height = data.Header.Height
	case cmttypes.EventDataNewBlock:
		c.height = data.Block.Height
	case cmttypes.EventDataTx:
		c.height = data.Height
	}

	if f := p.active(Lag, c); f != nil && c.height > f.Height && p.fire(f) || p.strike(DropEvents, c) != nil {
		return nil
	}
	if f := p.strike(Delay, c); f != nil {
		sleep(ctx, f.Millis-int(time.Since(arrived).Milliseconds()))
	}
	data, isBlock := event.Data.(cmttypes.EventDataNewBlockEvents)
	f := p.active(HideEvents, c)
	if !isBlock || f == nil || !f.coversHeight(c.height) {
		return message
	}
	all := len(data.Events)
	if data.Events = withoutModuleEvents(data.Events, f); len(data.Events) == all || !p.fire(f) {
		return message
	}
	return encodeEvent(a, event, data)
}

// encodeEvent returns the message for an event whose block events are now those of data.
func encodeEvent(a answer, event coretypes.ResultEvent, data cmttypes.EventDataNewBlockEvents) []byte {
	event.Data = data
	for key := range event.Events {
		if strings.HasPrefix(key, types.ModuleName+"_") {
			delete(event.Events, key)
		}
	}
	for _, e := range data.Events {
		for _, attribute := range e.Attributes {
			if key := e.Type + "." + attribute.Key; strings.HasPrefix(key, types.ModuleName+"_") {
				event.Events[key] = append(event.Events[key], attribute.Value)
			}
		}
	}
	// Both were decoded from JSON, and so encode.
	a.Result, _ = cmtjson.Marshal(event)
	message, _ := json.Marshal(a)
	return message
}
