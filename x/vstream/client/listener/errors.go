package listener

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
	// ErrNotFound says that there is no such listener, or that it was deleted.
	ErrNotFound = &Error{-32002, "not found"}
	// ErrConflict says that the name belongs to a listener with another definition.
	ErrConflict = &Error{-32003, "conflict"}
	// ErrStale refuses an answer to a batch that is not in flight to this subscriber.
	ErrStale = &Error{-32004, "stale batch"}
	// ErrLimit says that a quota is used up.
	ErrLimit = &Error{-32005, "limit reached"}
	// ErrUnavailable says that the server or its database did not answer. The request may
	// or may not have taken effect.
	ErrUnavailable = &Error{-32006, "unavailable"}
)
