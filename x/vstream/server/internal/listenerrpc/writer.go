package listenerrpc

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/coder/websocket"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const writeTimeout = time.Minute

// reply is the place of a response among a WebSocket's others.
type reply struct {
	jsonrpc.Response
	subscribed   []*listeners.Subscription // whose notifications may follow it
	ran, written chan struct{}             // closed once those two are set, and once it is written
}

func newReply() *reply { return &reply{ran: make(chan struct{}), written: make(chan struct{})} }

// writer is the writing side of one WebSocket. Responses leave in order, and no notification
// comes before the response to the subscribe or the ack that caused it.
type writer struct {
	conn    *websocket.Conn
	out     *gatherer
	replies chan *reply
	ready   chan struct{} // a subscription has something to send

	next          *reply // taken from replies, and not written yet
	subscriptions map[*listeners.Subscription]bool
	buffer        []byte
}

func newWriter(conn *websocket.Conn, out *gatherer) *writer {
	return &writer{conn: conn, out: out, replies: make(chan *reply, maxAhead), ready: make(chan struct{}, 1), subscriptions: map[*listeners.Subscription]bool{}}
}

// run writes until ctx ends or the connection fails.
func (w *writer) run(ctx context.Context, pingInterval time.Duration) {
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	for err := error(nil); err == nil; {
		replies, done := w.replies, (<-chan struct{})(nil)
		if w.next != nil {
			replies, done = nil, w.next.Pending.Done()
		}
		select {
		case w.next = <-replies:
		case <-done:
		case <-w.ready:
		case <-pings.C:
			err = w.out.ping()
		case <-ctx.Done():
			return
		}
		w.out.hold()
		err = errors.Join(err, w.respond(), w.notify(), w.out.release())
	}
}

// respond writes the responses that are known.
func (w *writer) respond() error {
	for {
		if w.next == nil {
			select {
			case w.next = <-w.replies:
			default:
				return nil
			}
		}
		r := w.next
		if <-r.ran; r.Pending != nil && !isClosed(r.Pending.Done()) {
			return nil
		}
		for _, subscription := range r.subscribed {
			w.subscriptions[subscription] = true
		}
		text := r.Text()
		w.next = nil
		close(r.written)
		if text != nil {
			if err := w.write(text); err != nil {
				return err
			}
		}
	}
}

// notify writes all that the subscriptions have to send, which take turns.
func (w *writer) notify() error {
	for more := true; more; {
		more = false
		for subscription := range w.subscriptions {
			batch, ended := subscription.Take()
			if batch == nil && ended == nil {
				continue
			}
			more = true
			if err := w.respond(); err != nil {
				return err
			}
			text := append(append(w.buffer[:0], `{"jsonrpc":"2.0","method":"vstream_subscription","params":{"subscription":"`...), subscription.ID...)
			if ended != nil {
				delete(w.subscriptions, subscription)
			}
			if failure, ok := errors.AsType[*listener.Error](ended); ok {
				encoded, _ := json.Marshal(failure) // A number and a string always encode.
				w.buffer = append(append(append(text, `","error":`...), encoded...), "}}"...)
			} else if batch != nil && batch.InFlight() {
				w.buffer = append(batch.AppendMembers(append(text, `","result":{`...)), "}}}"...)
			} else {
				continue
			}
			if err := w.write(w.buffer); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) write(text []byte) error {
	return w.conn.Write(context.Background(), websocket.MessageText, text) // the gatherer has the time-out
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
