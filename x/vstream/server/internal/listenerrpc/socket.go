package listenerrpc

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const (
	maxSubscriptions = 1000 // on one connection
	writeTimeout     = time.Minute
)

// socket is one WebSocket. It runs requests in the order they come.
type socket struct {
	conn   *websocket.Conn
	out    *gatherer
	engine *listeners.Engine
	ready  chan struct{} // a subscription has something to send

	// mutex is held from a request to its response, so that no notification comes
	// before the answer to the subscribe or the ack that caused it.
	mutex         sync.Mutex
	subscriptions map[string]*listeners.Subscription
	buffer        []byte
}

func (h *handler) serveSocket(w http.ResponseWriter, r *http.Request) {
	out := &gatherer{ResponseWriter: w}
	conn, err := websocket.Accept(out, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // ServeHTTP checked the origin.
	if err != nil {
		return // Accept has answered.
	}
	conn.SetReadLimit(maxRequestBytes)
	s := &socket{conn: conn, out: out, engine: h.engine, ready: make(chan struct{}, 1), subscriptions: map[string]*listeners.Subscription{}}
	ctx, cancel := context.WithCancel(h.lifetime)
	context.AfterFunc(ctx, func() { _ = conn.CloseNow() }) // It may be closed already.
	var pusher sync.WaitGroup
	defer func() {
		cancel()
		pusher.Wait()
		for _, subscription := range s.subscriptions {
			subscription.End(h.lifetime.Err() == nil)
		}
	}()
	pusher.Go(func() {
		defer cancel()
		for s.push(ctx) == nil { //nolint:revive // push does the work
		}
	})

	methods := h.methods(ctx, s)
	for {
		_, request, err := conn.Read(context.Background())
		if err != nil || s.respond(request, methods) != nil {
			return
		}
	}
}

func (s *socket) respond(request []byte, methods jsonrpc.Handler) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	response := jsonrpc.Answer(request, methods)
	s.out.hold()
	if response != nil {
		if err := s.write(response); err != nil {
			return err
		}
	}
	return errors.Join(s.notify(), s.out.release()) // the batch after an ack is usually ready
}

// push waits until subscriptions have something to send, and sends it.
func (s *socket) push(ctx context.Context) error {
	select {
	case <-s.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.notify()
}

func (s *socket) notify() error {
	for id, subscription := range s.subscriptions {
		text := append(append(s.buffer[:0], `{"jsonrpc":"2.0","method":"vstream_subscription","params":{"subscription":"`...), id...)
		if batch, err := subscription.Take(); err != nil {
			delete(s.subscriptions, id)
			failure, _ := errors.AsType[*listener.Error](err)
			encoded, _ := json.Marshal(failure) // A number and a string always encode.
			text = append(append(text, `","error":`...), encoded...)
		} else if batch != nil {
			text = batch.AppendJSON(append(text, `","result":`...))
		} else {
			continue
		}
		text = append(text, "}}"...)
		s.buffer = text
		if err := s.write(text); err != nil {
			return err
		}
	}
	return nil
}

func (s *socket) write(text []byte) error {
	return s.conn.Write(context.Background(), websocket.MessageText, text) // the gatherer has the time-out
}

func (s *socket) subscribe(ctx context.Context, name string) (string, error) {
	if len(s.subscriptions) >= maxSubscriptions {
		return "", jsonrpc.Errorf(listener.ErrLimit.Code, "this connection has its limit of %d subscriptions", maxSubscriptions)
	}
	subscription, err := s.engine.Subscribe(ctx, name, s.ready)
	if err != nil {
		return "", err
	}
	s.subscriptions[subscription.ID] = subscription
	return subscription.ID, nil
}

func (s *socket) unsubscribe(id string) error {
	subscription := s.subscriptions[id]
	if subscription == nil {
		return jsonrpc.Errorf(listener.ErrNotFound.Code, "this connection has no subscription %.80q", id)
	}
	delete(s.subscriptions, id)
	subscription.End(false)
	return nil
}

func (s *socket) answer(id string, batch uint64, ack bool) error {
	subscription := s.subscriptions[id]
	if subscription == nil {
		return jsonrpc.Errorf(listener.ErrStale.Code, "this connection has no subscription %.80q", id)
	}
	return subscription.Answer(batch, ack)
}
