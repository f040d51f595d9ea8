package subscribe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
)

// farewell is how long a subscription that has ended may take over its last writes.
const farewell = time.Second

var httpStatuses = map[string]int{
	sse.CodeInvalidArgument:   http.StatusBadRequest,
	sse.CodeOutOfRange:        http.StatusBadRequest,
	sse.CodeResourceExhausted: http.StatusTooManyRequests,
	sse.CodeUnavailable:       http.StatusServiceUnavailable,
	sse.CodeInternal:          http.StatusInternalServerError,
}

type httpTransport struct {
	hub     *Hub
	w       http.ResponseWriter
	control *http.ResponseController
	begun   bool

	mu     sync.Mutex
	ending bool
}

func (t *httpTransport) send(message []byte) error {
	if !t.begun {
		t.begun = true
		t.w.Header().Set("Content-Type", sse.ContentType)
		t.w.Header().Set("Cache-Control", "no-store")
		t.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	}
	return t.timed(func() error {
		_, err := t.w.Write(message)
		return err
	})
}

func (t *httpTransport) flush() error { return t.timed(t.control.Flush) }

func (t *httpTransport) timed(write func() error) error {
	deadline := time.Now().Add(t.hub.limits.StallTimeout)
	t.setDeadline(deadline, false)
	err := write()
	t.setDeadline(time.Time{}, false) // on HTTP/2 it would end the stream even while nothing is being written
	if err != nil && !time.Now().Before(deadline) {
		return t.hub.stalled()
	}
	return err
}

// setDeadline does nothing once a final deadline is set.
func (t *httpTransport) setDeadline(deadline time.Time, final bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ending {
		t.ending = final
		_ = t.control.SetWriteDeadline(deadline) // fails only on a connection that is closed
	}
}

// ServeHTTP serves a subscription by GET or POST, as Server-Sent Events.
func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := h.bind(r.Context())
	defer cancel(nil)
	t := &httpTransport{hub: h, w: w, control: http.NewResponseController(w)}
	end := func() { t.setDeadline(time.Now().Add(farewell), true) }
	defer context.AfterFunc(ctx, end)()

	var status int
	err := h.serve(ctx, h.limits.TrustedProxies.Client(r.RemoteAddr, r.Header.Values("X-Forwarded-For")), formatSSE, t, func() (sse.Request, error) {
		body, err := io.ReadAll(io.LimitReader(r.Body, int64(h.limits.MaxRequestBytes)+1))
		if refusal := refusalOf(err); refusal != nil {
			return sse.Request{}, refusal
		} else if err != nil {
			return sse.Request{}, problemf(sse.CodeInvalidArgument, "the request's body did not arrive: %v", err)
		}
		if len(body)+len(r.URL.RawQuery) > h.limits.MaxRequestBytes {
			status = http.StatusRequestEntityTooLarge
			return sse.Request{}, h.tooLarge()
		}
		return parseRequest(r, body)
	})
	end()
	problem, ok := errors.AsType[*sse.Problem](err)
	if !ok { // the subscriber has gone, or else the server ended the request before the hub stopped
		problem = cmp.Or(refusalOf(err), errShutdown)
	}
	if t.begun {
		_, _ = w.Write(sse.Encode(sse.EventProblem, problem))
	} else {
		writeProblem(w, cmp.Or(status, httpStatuses[problem.Code]), problem)
	}
}

func (h *Hub) tooLarge() error {
	return problemf(sse.CodeResourceExhausted, "the request is larger than the limit of %d bytes", h.limits.MaxRequestBytes)
}

func writeProblem(w http.ResponseWriter, status int, problem *sse.Problem) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Connection", "close") // its write deadline must not meet a later request
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(problem)
}
