package listenerrpc

import (
	"context"
	"maps"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const (
	maxSubscriptions = 1000 // on one connection
	// Only so many answers to batches, each at most so long, are read ahead of their responses.
	maxAhead, maxAheadBytes = 256, 2 << 10
)

// socket is the reading side of one WebSocket. It runs requests in the order they come.
type socket struct {
	*handler
	writer        *writer
	subscriptions map[string]*listeners.Subscription

	present, previous *reply
	answers           []*listeners.Outcome // of the present message
}

func (h *handler) serveSocket(w http.ResponseWriter, r *http.Request, grant *access.Grant) {
	out := &gatherer{ResponseWriter: w}
	conn, err := websocket.Accept(out, r, &websocket.AcceptOptions{Subprotocols: []string{protocol}, InsecureSkipVerify: true}) // ServeHTTP checked the origin.
	if err != nil {
		return // Accept has answered.
	}
	conn.SetReadLimit(maxRequestBytes)
	s := &socket{handler: h, writer: newWriter(conn, out), subscriptions: map[string]*listeners.Subscription{}}
	ctx, cancel := context.WithCancel(h.lifetime)
	var tasks sync.WaitGroup
	tasks.Go(func() {
		defer cancel()
		s.writer.run(ctx, h.PingInterval)
	})
	tasks.Go(func() {
		select {
		case <-ctx.Done():
		case <-grant.Revoked():
			cancel()
		}
		_ = conn.CloseNow() // It may be closed already.
	})
	s.read(ctx, conn, h.methods(ctx, grant, s))
	cancel()
	tasks.Wait()
	for _, subscription := range s.subscriptions {
		if h.lifetime.Err() != nil || isClosed(grant.Revoked()) {
			subscription.End(true)
		} else {
			subscription.Lose()
		}
	}
}

func (s *socket) read(ctx context.Context, conn *websocket.Conn, methods jsonrpc.Handler) {
	for ctx.Err() == nil {
		_, request, err := conn.Read(context.Background())
		if err != nil {
			return
		}
		s.previous, s.present, s.answers = s.present, newReply(), s.answers[:0]
		if len(request) > maxAheadBytes {
			s.settle(ctx)
		}
		// The reply has its place before the request runs, so that nothing which that causes can overtake it.
		select {
		case s.writer.replies <- s.present:
		case <-ctx.Done():
			return
		}
		s.present.Response = jsonrpc.Answer(request, methods)
		close(s.present.ran)
	}
}

// settle waits until all earlier requests have taken effect, and those of earlier messages are answered.
func (s *socket) settle(ctx context.Context) {
	for _, answer := range s.answers {
		<-answer.Done()
	}
	if s.answers = s.answers[:0]; s.previous != nil {
		select {
		case <-s.previous.written:
		case <-ctx.Done():
		}
	}
}

func (s *socket) subscribe(ctx context.Context, grant *access.Grant, name string, several bool) (string, error) {
	if len(s.subscriptions) >= maxSubscriptions {
		maps.DeleteFunc(s.subscriptions, func(_ string, subscription *listeners.Subscription) bool { return subscription.Ended() })
	}
	if len(s.subscriptions) >= maxSubscriptions {
		return "", jsonrpc.Refuse(listener.ErrLimit, "this connection has its limit of %d subscriptions", maxSubscriptions)
	}
	subscription, err := s.engine.Subscribe(ctx, grant, name, several, s.writer.ready)
	if err != nil {
		return "", err
	}
	s.subscriptions[subscription.ID], s.present.subscribed = subscription, append(s.present.subscribed, subscription)
	return subscription.ID, nil
}

func (s *socket) unsubscribe(id string, unread bool) error {
	subscription := s.subscriptions[id]
	if delete(s.subscriptions, id); subscription == nil || subscription.Ended() {
		return jsonrpc.Refuse(listener.ErrNotFound, "this connection has no subscription %.80q", id)
	}
	subscription.End(!unread)
	return nil
}

func (s *socket) answer(id string, answer func(*listeners.Subscription) *listeners.Outcome) (any, error) {
	subscription := s.subscriptions[id]
	if subscription == nil {
		return nil, jsonrpc.Refuse(listener.ErrStale, "this connection has no subscription %.80q", id)
	}
	outcome := answer(subscription)
	s.answers = append(s.answers, outcome)
	return outcome, nil
}
