package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// headerGrowth allows for a header of countless tiny fields.
	headerGrowth = 8
	// drainedBytes is how much of a refused body is thrown away. Closing a connection with
	// bytes unread resets it, and its client would not learn the cause.
	drainedBytes = 2 << 20
)

type connKey struct{}

// HTTPListener puts a server's connections through the gate. Its handler should be a [Gate.Handler].
func (g *Gate) HTTPListener(server *http.Server, port *net.TCPListener) net.Listener {
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, connOf(c.RemoteAddr()))
	}
	server.ConnState = func(raw net.Conn, state http.ConnState) {
		c := connOf(raw.RemoteAddr())
		c.awaited.Store(0)
		if c.unparsed.clear(); state == http.StateNew || state == http.StateIdle {
			c.awaited.Store(1)
		}
	}
	return &listener{TCPListener: port, gate: g, growth: headerGrowth}
}

// Handler admits requests to a mux. Those for one path, which has tokens of its own, have no
// limit on their rate. Reading a body may end in a refusal, which is a gRPC status.
func (g *Gate) Handler(mux http.Handler, unmetered string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _ := r.Context().Value(connKey{}).(*conn)
		v, err := g.begin(g.limits.Proxies.Client(r.RemoteAddr, r.Header.Values("X-Forwarded-For")), from, r.URL.Path != unmetered)
		ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), visitKey{}, v))
		defer cancel(nil)
		r, answer := r.WithContext(ctx), &answer{ResponseWriter: w, visit: v}
		defer func() {
			route := r.Pattern[strings.IndexByte(r.Pattern, ' ')+1:] // which the mux has set
			v.end(route, strconv.Itoa(cmp.Or(answer.status, http.StatusOK)))
		}()

		control := http.NewResponseController(w)
		v.memory = g.budget.open(func() {
			cancel(errCrowdedOut)
			_ = control.SetReadDeadline(time.Now()) // fails only on a connection that is closed
		})
		if r.ContentLength != 0 {
			_ = control.SetReadDeadline(time.Now().Add(TransferTime))
			r.Body = &body{ReadCloser: r.Body, ctx: ctx, memory: v.memory, control: control}
		}
		v.memory.add(headerBytes(r))
		switch {
		case err != nil:
			time.Sleep(refusalDelay)
		case queryItems(r.URL.RawQuery) > maxItems:
			err = errTooManyItems
		default:
			mux.ServeHTTP(answer, r)
			return
		}
		if r.ContentLength != 0 || from != nil && from.excess != nil {
			w.Header().Set("Connection", "close")
		}
		WriteRefusal(answer, status.Convert(err))
	})
}

func headerBytes(r *http.Request) int {
	bytes := 2*len(r.RequestURI) + itemBytes*queryItems(r.URL.RawQuery)
	for name, values := range r.Header {
		for _, value := range values {
			bytes += itemBytes + len(name) + len(value)
		}
	}
	return bytes
}

// WriteRefusal answers with a status, as the JSON {"code": N, "message": TEXT}.
func WriteRefusal(w http.ResponseWriter, refusal *status.Status) {
	if refusal.Code() == codes.ResourceExhausted {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(TransferTime)) // net/http clears it for the next request
	w.WriteHeader(runtime.HTTPStatusFromCode(refusal.Code()))
	_ = json.NewEncoder(w).Encode(map[string]any{"code": uint32(refusal.Code()), "message": refusal.Message()}) // the client has gone
}

// body charges a request's body as it is read, and counts its items as if it were JSON.
// Protobuf has few of those, and is left to [CheckItems].
type body struct {
	io.ReadCloser
	ctx     context.Context
	memory  *charge
	control *http.ResponseController
	items   jsonItems
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	counted := b.items.count
	if b.items.scan(p[:n]); b.items.count > maxItems {
		_, _ = io.CopyN(io.Discard, b.ReadCloser, drainedBytes) // the refusal is the answer, whatever else goes wrong
		return 0, errTooManyItems
	}
	b.memory.add(2*n + itemBytes*(b.items.count-counted)) // as it came, and decoded
	if errors.Is(context.Cause(b.ctx), errCrowdedOut) {
		return 0, errCrowdedOut
	}
	if err == io.EOF { // only the bare one is the body's end
		_ = b.control.SetReadDeadline(time.Time{}) // or the server would end the request then
	}
	return n, err
}

// answer notes a response's status and size, and ends the request's turn before it is sent.
type answer struct {
	http.ResponseWriter
	visit  *visit
	status int
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *answer) WriteHeader(status int) {
	a.visit.release()
	a.status = status
	a.ResponseWriter.WriteHeader(status)
}

func (a *answer) Write(p []byte) (int, error) {
	a.visit.release()
	if a.status != 0 { // an event stream sets none, and has limits of its own
		a.visit.sent(len(p))
	}
	return a.ResponseWriter.Write(p)
}
