package faultproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"strconv"

	rpctypes "github.com/cometbft/cometbft/rpc/jsonrpc/types"
)

// Faults of a provider that turn a whole request away, in front of a node or a stream server.
// Those that quote the request include its key, as careless providers do.
const (
	// TooManyRequests answers with HTTP 429 and a JSON-RPC error. Index is Retry-After, if not 0.
	TooManyRequests Name = "too-many-requests"
	// RateErrorAlone answers with that one error under HTTP 200, even to a batch.
	RateErrorAlone Name = "rate-error-alone"
	// TokenBucket lets through Index requests a second, and as many at once. The others get
	// HTTP 429 with Retry-After: 1. It is empty at the first request, so that even a slow sender meets it.
	TokenBucket Name = "token-bucket"
	// PaymentRequired answers with HTTP 402.
	PaymentRequired Name = "payment-required"
	// Unauthorized answers with HTTP 401, and quotes the request.
	Unauthorized Name = "unauthorized"
	// Forbidden answers with HTTP 403, and quotes the request.
	Forbidden Name = "forbidden"
	// ErrorPage answers with Status, by default 502, and an HTML page that quotes the request.
	ErrorPage Name = "error-page"
	// CapRequest answers a request of more than Index bytes with HTTP 413.
	CapRequest Name = "cap-request"
)

// Faults of a provider in passing a reply on.
const (
	// CapReply sends a JSON-RPC error in place of a reply of more than Index bytes, under
	// Status, by default 200.
	CapReply Name = "cap-reply"
	// SlowReply spreads a node's true reply over Millis.
	SlowReply Name = "slow-reply"
)

var providerFaults = []Name{
	TooManyRequests, RateErrorAlone, TokenBucket, PaymentRequired, Unauthorized, Forbidden, ErrorPage,
	CapRequest, CapReply, SlowReply, RequireKey, CacheReplies,
}

var errRate = &rpctypes.RPCError{Code: -32005, Message: "too many requests"}

// turnAway answers a request of size bytes in the provider's name, if a fault says so.
func (p *Proxy) turnAway(w http.ResponseWriter, r *http.Request, size int, calls ...*call) bool {
	if f := p.strike(TooManyRequests, calls...); f != nil {
		if f.Index > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(f.Index))
		}
		writeRPCError(w, http.StatusTooManyRequests, errRate)
		return true
	}
	if f := p.active(TokenBucket, calls...); f != nil && !f.bucket().Allow() && p.fire(f) {
		w.Header().Set("Retry-After", "1")
		writeRPCError(w, http.StatusTooManyRequests, errRate)
		return true
	}
	if f := p.strike(ErrorPage, calls...); f != nil {
		writePage(w, cmp.Or(f.Status, http.StatusBadGateway), quote(r))
		return true
	}
	if f := p.active(CapRequest, calls...); f != nil && size > f.Index && p.fire(f) {
		writePage(w, http.StatusRequestEntityTooLarge, "")
		return true
	}
	switch {
	case p.strike(RateErrorAlone, calls...) != nil:
		writeRPCError(w, http.StatusOK, errRate)
	case p.strike(PaymentRequired, calls...) != nil:
		http.Error(w, "this month's credits are used up", http.StatusPaymentRequired)
	case p.strike(Unauthorized, calls...) != nil:
		writeUnauthorized(w, r)
	case p.strike(Forbidden, calls...) != nil:
		http.Error(w, "your plan does not include "+quote(r), http.StatusForbidden)
	default:
		return false
	}
	return true
}

// capReply answers in place of a reply of size bytes, if that is too large.
func (p *Proxy) capReply(w http.ResponseWriter, size int, calls ...*call) bool {
	f := p.active(CapReply, calls...)
	if f == nil || size <= f.Index || !p.fire(f) {
		return false
	}
	writeRPCError(w, cmp.Or(f.Status, http.StatusOK),
		&rpctypes.RPCError{Code: -32008, Message: "Response is too big", Data: fmt.Sprintf("Exceeded max limit of %d", f.Index)})
	return true
}

func writeRPCError(w http.ResponseWriter, status int, err *rpctypes.RPCError) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(answer{JSONRPC: "2.0", ID: json.RawMessage("0"), Error: err})
}

func writePage(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<html><body>%s<h1>%d %s</h1></body></html>\r\n", html.EscapeString(text), status, http.StatusText(status))
}

// writeSlowly sends a body in equal parts, with equal pauses that add up to millis.
func writeSlowly(w http.ResponseWriter, r *http.Request, body []byte, millis int) {
	const parts = 20
	rest := bytes.NewBuffer(body)
	for range parts {
		if http.NewResponseController(w).Flush() != nil || !sleep(r.Context(), millis/parts) {
			return
		}
		_, _ = w.Write(rest.Next(len(body)/parts + 1))
	}
}
