// Command harness gives the TypeScript tests what exists only in Go: simulated chains, stream
// servers, the fault proxy and the Go reader's verdicts. It answers one JSON request a line on
// standard input, and stops all that it started when that closes.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

// harness stands in for the test that the test kits expect. A failure is a panic, which
// becomes the request's error.
type harness struct {
	testing.TB
	cleanups []func()
	chains   []*simchain.Chain
	nodes    map[string]*simchain.Node
	servers  map[string]*server.Server
}

func (*harness) Helper()                           {}
func (*harness) Name() string                      { return "harness" }
func (*harness) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (*harness) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (*harness) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (h *harness) Cleanup(f func())                { h.cleanups = append(h.cleanups, f) }

type method func(*harness, json.RawMessage) any

// taking adapts a function of decoded parameters.
func taking[P, R any](f func(*harness, P) R) method {
	return func(h *harness, raw json.RawMessage) any {
		var params P
		check(json.Unmarshal(raw, &params))
		return f(h, params)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var methods = map[string]method{
	"chain":    taking((*harness).chain),
	"branch":   taking((*harness).branch),
	"blocks":   taking((*harness).blocks),
	"upgrade":  taking((*harness).startLog),
	"root":     taking((*harness).root),
	"node":     taking((*harness).node),
	"steer":    taking((*harness).steer),
	"server":   taking((*harness).server),
	"stop":     taking((*harness).stop),
	"proxy":    taking((*harness).proxy),
	"ports":    taking((*harness).ports),
	"prove":    taking((*harness).prove),
	"proofs":   taking(verdicts(judgeProof)),
	"cells":    taking(verdicts(judgeCell)),
	"headers":  taking(verdicts(judgeHeader)),
	"filters":  taking(verdicts(judgeFilters)),
	"receipts": taking(verdicts(judgeReceipt)),
}

func (h *harness) answer(name string, params json.RawMessage) (reply map[string]any) {
	defer func() {
		if r := recover(); r != nil {
			reply = map[string]any{"error": fmt.Sprint(name, ": ", r)}
		}
	}()
	return map[string]any{"result": methods[name](h, params)}
}

func main() {
	h := &harness{nodes: map[string]*simchain.Node{}, servers: map[string]*server.Server{}}
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var request struct {
			Method string
			Params json.RawMessage
		}
		err := requests.Decode(&request)
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		check(replies.Encode(h.answer(request.Method, request.Params)))
	}
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
}
