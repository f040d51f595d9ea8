package faultproxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	rpctypes "github.com/cometbft/cometbft/rpc/jsonrpc/types"
)

const (
	maxRequestBytes  = 64 << 20 // well above a node's own limit, which then applies
	defaultHugeBytes = 256 << 20
)

// reply is an HTTP response.
type reply struct {
	status int
	body   []byte
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Expose-Headers", "Retry-After")
	if r.Method == http.MethodOptions {
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		w.WriteHeader(http.StatusNoContent)
		return
	}
	if !p.takeKey(r) {
		p.count(1, nil)
		writeUnauthorized(w, r)
		return
	}
	if r.URL.Path == "/websocket" {
		p.serveSocket(w, r)
		return
	}
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		p.serveStreamServer(w, r)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	calls, batch := parseCalls(body)
	p.count(1, calls)
	p.admit(calls...)
	if p.turnAway(w, r, len(body), calls...) {
		return
	}
	if f := p.active(RefuseBatch, calls...); f != nil && batch && len(calls) > f.Index && p.fire(f) {
		_ = json.NewEncoder(w).Encode(rpctypes.RPCInvalidRequestError(nil,
			fmt.Errorf("batch request exceeds maximum (%d) allowed number of requests", f.Index)))
		return
	}
	if f := p.strike(EndlessReply, calls...); f != nil {
		writeEndless(r.Context(), w, f)
		return
	}

	upstream := p.upstream(calls...)
	if len(calls) == 1 && !batch && p.mishandleTx(w, upstream, body, calls[0]) {
		return
	}
	res, err := p.sendOrRecall(r.Method, upstream+r.URL.RequestURI(), body, calls)
	if err == nil && res.status == http.StatusOK {
		res.body, err = p.editReplies(upstream, calls, res.body)
	}
	if err != nil {
		http.Error(w, "faultproxy: "+err.Error(), http.StatusBadGateway)
		return
	}
	if p.strike(LoseReply, calls...) != nil {
		panic(http.ErrAbortHandler)
	}

	padding := 0
	if f := p.strike(HugeReply, calls...); f != nil {
		padding = cmp.Or(f.Index, defaultHugeBytes)
	}
	if p.capReply(w, padding+len(res.body), calls...) {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(padding+len(res.body)))
	w.WriteHeader(res.status)
	for ; padding > 0 && err == nil; padding -= len(spaces) {
		_, err = w.Write(spaces[:min(padding, len(spaces))])
	}
	if f := p.strike(SlowReply, calls...); f != nil {
		writeSlowly(w, r, res.body, f.Millis)
		return
	}
	_, _ = w.Write(res.body)
}

// admit applies the faults that come before the node is asked.
func (p *Proxy) admit(calls ...*call) {
	if p.strike(DropConnection, calls...) != nil {
		panic(http.ErrAbortHandler)
	}
	if f := p.strike(Delay, calls...); f != nil {
		sleep(p.ctx, f.Millis)
	}
	if f := p.strike(Stall, calls...); f != nil {
		select {
		case <-f.cleared:
		case <-p.ctx.Done():
		}
	}
}

// send outlives the client's request, as one does that is already on the wire.
func (p *Proxy) send(method, url string, body []byte) (reply, error) {
	req, err := http.NewRequestWithContext(p.ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	res, err := p.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer res.Body.Close()
	body, err = io.ReadAll(res.Body)
	return reply{status: res.StatusCode, body: body}, err
}

// editReplies applies the faults that change answers. With none on, it does not parse them.
func (p *Proxy) editReplies(upstream string, calls []*call, body []byte) ([]byte, error) {
	reorder := p.active(ReorderBatch, calls...)
	if reorder == nil && !slices.ContainsFunc(editors(), func(e editor) bool { return p.active(e.name, calls...) != nil }) {
		return body, nil
	}
	answers, batch := parseOneOrMany[answer](body)
	if len(answers) != len(calls) || len(calls) == 0 {
		return body, nil // refused as a whole
	}
	for i, c := range calls { // a node answers in order
		x := &exchange{proxy: p, upstream: upstream, call: c, answer: answers[i]}
		if err := x.edit(); err != nil {
			return nil, err
		}
		answers[i] = x.answer
	}
	if !batch {
		return json.Marshal(answers[0])
	}
	if reorder != nil && len(answers) > 1 && p.fire(reorder) {
		slices.Reverse(answers)
	}
	return json.Marshal(answers)
}

var spaces = bytes.Repeat([]byte{' '}, 32<<10)

func writeEndless(ctx context.Context, w http.ResponseWriter, f *activeFault) {
	w.Header().Set("Content-Type", "application/json")
	part := spaces
	if f.Millis > 0 {
		part = spaces[:1]
	}
	_, err := io.WriteString(w, `{"jsonrpc":"2.0","result":{"response":{"log":"`)
	for err == nil && http.NewResponseController(w).Flush() == nil && sleep(ctx, f.Millis) {
		_, err = w.Write(part)
	}
}
