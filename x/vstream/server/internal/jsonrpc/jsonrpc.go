// Package jsonrpc answers JSON-RPC 2.0 messages, whatever carries them.
package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

// The error codes of the specification.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeNoMethod       = -32601
	codeInternal       = -32603
)

const (
	maxBatch = 1000
	// Once a batch's responses pass maxResponseBytes, its other requests are refused.
	maxResponseBytes = 16 << 20
)

// Handler runs a method. Params are absent, an array or an object. An error that is no
// [*listener.Error] is answered as an internal one.
type Handler func(method string, params json.RawMessage) (result any, err error)

// Pending is a result that is not known yet. Once it is done, it is true or an error.
type Pending interface {
	Done() <-chan struct{}
	Err() error
}

// Errorf returns an error that is answered with the code.
func Errorf(code int, format string, args ...any) *listener.Error {
	return &listener.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Refuse is [Errorf] with the code of one of the listener client's errors.
func Refuse(kind *listener.Error, format string, args ...any) error {
	return Errorf(kind.Code, format, args...)
}

// Response answers a message.
type Response struct {
	// Pending, if set, is what the text waits for.
	Pending Pending
	id      json.RawMessage
	text    []byte
}

// Text waits for the response's text. That is nil if the message had only notifications.
func (r Response) Text() []byte {
	if r.Pending == nil {
		return r.text
	}
	<-r.Pending.Done()
	return result(r.id, true, r.Pending.Err())
}

// Answer runs a message's requests in order. Only the response to a single one can be pending.
func Answer(message []byte, handle Handler) Response {
	message = bytes.TrimSpace(bytes.TrimPrefix(message, []byte("\ufeff")))
	if !utf8.Valid(message) {
		return Response{text: Failure(nil, Errorf(CodeParse, "parse error: the text is not UTF-8"))}
	}
	if !json.Valid(message) {
		return Response{text: Failure(nil, Errorf(CodeParse, "parse error: %v", json.Unmarshal(message, new(json.RawMessage))))}
	}
	if message[0] == '[' {
		return Response{text: answerAll(message, handle)}
	}
	return answerOne(message, handle)
}

func answerAll(message []byte, handle Handler) []byte {
	var requests []json.RawMessage
	if err := json.Unmarshal(message, &requests); err != nil || len(requests) == 0 || len(requests) > maxBatch {
		return Failure(nil, Errorf(CodeInvalidRequest, "invalid request: a batch holds 1 to %d requests", maxBatch))
	}
	responses, size := make([]Response, len(requests)), 0
	for i, request := range requests {
		if size > maxResponseBytes {
			handle = refuseRest
		}
		responses[i] = answerOne(request, handle)
		size += len(responses[i].text)
	}
	var texts [][]byte
	for _, response := range responses {
		if text := response.Text(); text != nil {
			texts = append(texts, text)
		}
	}
	if texts == nil {
		return nil
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(texts, []byte(",")))
}

func refuseRest(string, json.RawMessage) (any, error) {
	return nil, Errorf(listener.ErrLimit.Code, "the batch's responses have passed the limit of %d bytes, so this request was not run", maxResponseBytes)
}

func answerOne(request []byte, handle Handler) Response {
	invalid := func(id json.RawMessage, why string) Response {
		return Response{text: Failure(id, Errorf(CodeInvalidRequest, "invalid request: %s", why))}
	}
	// A map, because a struct would match names in any case and take a null ID for none.
	var members map[string]json.RawMessage
	if json.Unmarshal(request, &members) != nil || members == nil {
		return invalid(nil, "it must be an object")
	}
	id, params := members["id"], members["params"]
	if string(params) == "null" { // as many libraries write it for none
		params = nil
	}
	var version, method string
	switch {
	case startsWith(id, "{[tf"):
		return invalid(nil, "id must be a string, a number or null")
	case json.Unmarshal(members["jsonrpc"], &version) != nil || version != "2.0":
		return invalid(id, `jsonrpc must be "2.0"`)
	case !startsWith(members["method"], `"`) || json.Unmarshal(members["method"], &method) != nil:
		return invalid(id, "method must be a string")
	case params != nil && !startsWith(params, "{["):
		return invalid(id, "params must be an array or an object")
	}

	value, err := handle(method, params)
	if pending, ok := value.(Pending); ok && err == nil {
		return Response{Pending: pending, id: id}
	}
	return Response{text: result(id, value, err)}
}

func result(id json.RawMessage, value any, err error) []byte {
	if id == nil {
		return nil
	}
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(value)
	}
	if err != nil {
		return Failure(id, err)
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, encoded)
}

// Failure returns an error response. The ID is nil if it is unknown.
func Failure(id json.RawMessage, err error) []byte {
	failure, ok := errors.AsType[*listener.Error](err)
	if !ok {
		failure = Errorf(codeInternal, "internal error; see the server's log")
	}
	if id == nil {
		id = json.RawMessage("null")
	}
	encoded, _ := json.Marshal(failure) // A number and a string always encode.
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":%s}`, id, encoded)
}

func startsWith(value json.RawMessage, anyOf string) bool {
	return len(value) > 0 && bytes.ContainsAny(value[:1], anyOf)
}
