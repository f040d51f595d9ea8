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

// Errorf returns an error that is answered with the code.
func Errorf(code int, format string, args ...any) *listener.Error {
	return &listener.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Answer runs a message's requests in order, and returns the response. That is nil if
// all were notifications.
func Answer(message []byte, handle Handler) []byte {
	message = bytes.TrimSpace(bytes.TrimPrefix(message, []byte("\ufeff")))
	if !utf8.Valid(message) {
		return Failure(nil, Errorf(CodeParse, "parse error: the text is not UTF-8"))
	}
	if !json.Valid(message) {
		return Failure(nil, Errorf(CodeParse, "parse error: %v", json.Unmarshal(message, new(json.RawMessage))))
	}
	if message[0] != '[' {
		return answerOne(message, handle)
	}
	var requests []json.RawMessage
	if err := json.Unmarshal(message, &requests); err != nil || len(requests) == 0 || len(requests) > maxBatch {
		return Failure(nil, Errorf(CodeInvalidRequest, "invalid request: a batch holds 1 to %d requests", maxBatch))
	}
	var responses [][]byte
	size := 0
	for _, request := range requests {
		if size > maxResponseBytes {
			handle = refuseRest
		}
		if response := answerOne(request, handle); response != nil {
			responses, size = append(responses, response), size+len(response)
		}
	}
	if responses == nil {
		return nil
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(responses, []byte(",")))
}

func refuseRest(string, json.RawMessage) (any, error) {
	return nil, Errorf(listener.ErrLimit.Code, "the batch's responses have passed the limit of %d bytes, so this request was not run", maxResponseBytes)
}

func answerOne(request []byte, handle Handler) []byte {
	invalid := func(id json.RawMessage, why string) []byte {
		return Failure(id, Errorf(CodeInvalidRequest, "invalid request: %s", why))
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

	result, err := handle(method, params)
	if id == nil {
		return nil
	}
	var encoded []byte
	if err == nil {
		encoded, err = json.Marshal(result)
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
