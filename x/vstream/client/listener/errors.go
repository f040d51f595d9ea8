package listener

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

// Error is a JSON-RPC error. [errors.Is] matches it with the variable below that has its code.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Is compares codes.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

var (
	// ErrInvalid is a bad request. The message names the field, and nothing was changed.
	ErrInvalid = &Error{-32602, "invalid params"}
	// ErrUnauthorized is a missing or wrong token.
	ErrUnauthorized = &Error{-32001, "unauthorized"}
	// ErrNotFound says that there is no such listener, token or parked entry, or none that
	// the token may see.
	ErrNotFound = &Error{-32002, "not found"}
	// ErrConflict says that the name is taken, or that a webhook consumes the listener.
	ErrConflict = &Error{-32003, "conflict"}
	// ErrStale refuses an answer to a batch that is not in flight to this subscriber, or is
	// not the oldest of its partition.
	ErrStale = &Error{-32004, "stale batch"}
	// ErrLimit says that a quota is used up.
	ErrLimit = &Error{-32005, "limit reached"}
	// ErrUnavailable says that the server or its database did not answer. The request may
	// or may not have taken effect.
	ErrUnavailable = &Error{-32006, "unavailable"}
	// ErrForbidden says that the token's role or scope does not allow the request.
	ErrForbidden = &Error{-32007, "forbidden"}
)

// isServers tells a server's error from a provider's, which may have any of the same codes.
func (e *Error) isServers(status int) bool {
	switch {
	case e == nil:
		return false
	case e.Is(ErrLimit):
		return transport.Answer{From: transport.RPC, Text: e.Message}.Meaning() != transport.Busy
	}
	return status == http.StatusOK || e.Is(ErrUnauthorized)
}

// scrubbed returns the error without the keys that a provider may have put in it.
func (e *Error) scrubbed(server *transport.Client) *Error {
	return &Error{e.Code, server.Scrub(e.Message)}
}

// explain gives a request that got no answer from a server's methods the code of its kind.
func explain(server *transport.Client, err error) error {
	var answer transport.Answer
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		answer = refusal.Answer
	}
	kind, hint := ErrUnavailable, ""
	switch {
	case answer.Status == http.StatusUnauthorized, answer.Status == http.StatusForbidden:
		kind = ErrUnauthorized
	case transport.MeaningOf(err) == transport.Busy:
		kind = ErrLimit
	case answer.Status == http.StatusRequestEntityTooLarge:
		kind = ErrInvalid
	case answer.Status != 0 && answer.Status < http.StatusInternalServerError:
		hint = "; is it the server's HTTP port?"
	}
	return fmt.Errorf("the stream server at %s: %w: %w%s", server.Name(), kind, err, hint)
}
