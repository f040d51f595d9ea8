package pool

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

var (
	// ErrMissing marks an honest "I don't have it", from [Missingf] or [Behindf].
	ErrMissing = errors.New("not there")
	// ErrCatchingUp marks the failure of a source that says it will have what was asked for.
	ErrCatchingUp = errors.New("it is catching up")
	// ErrUnavailable means that no source could answer now, though one may later.
	ErrUnavailable = errors.New("no source is available")
	// ErrLie is matched by every [*Lie].
	ErrLie = errors.New("verification failed")
	// ErrClosed is the cause of everything that [Pool.Close] interrupts.
	ErrClosed = errors.New("the client is closed")
)

// Fatal marks an error that asking another source cannot cure.
func Fatal(err error) error { return backoff.Permanent(err) }

// cause returns what [Fatal] marked, or nil.
func cause(err error) error {
	if fatal, ok := errors.AsType[*backoff.PermanentError](err); ok {
		return fatal.Err
	}
	return nil
}

type missingError struct {
	text   string
	behind bool
}

func (e missingError) Error() string { return e.text }
func (missingError) Unwrap() error   { return ErrMissing }

// Missingf says that a source has passed what was asked for, and does not have it.
func Missingf(format string, args ...any) error {
	return missingError{text: fmt.Sprintf(format, args...)}
}

// Behindf says that a source has not got that far yet. It never makes a gap.
func Behindf(format string, args ...any) error {
	return missingError{text: fmt.Sprintf(format, args...), behind: true}
}

// Lie is an answer that no honest source of the trusted chain gives.
type Lie struct {
	Source   string // set by the pool
	Reason   string
	Evidence []byte // the offending cell, proof or light block, in protobuf
}

func (l *Lie) Error() string { return fmt.Sprintf("%v: %s: %s", ErrLie, l.Source, l.Reason) }

// Unwrap returns the error that all lies match.
func (*Lie) Unwrap() error { return ErrLie }

// Unavailable says why each source did not answer, and counts the sources by reason.
type Unavailable struct {
	Reasons []string
	Missing int // they do not have what was asked for
	Behind  int // they may have it later
	Busy    int
	Failed  int

	returning  bool // one that has worked is behind, or went down lately
	stranger   bool // one that has never answered was first asked lately
	catchingUp bool
}

// hopeForRestart is how long a source that is down or behind is waited for, since it may
// be the only one with old history.
const hopeForRestart = 2 * time.Minute

// hope returns how long the sources that did not deny something are worth waiting for. A
// stranger may be a dead address, so it never uses up a read's patience.
func (u *Unavailable) hope(patience time.Duration) time.Duration {
	switch {
	case u.returning:
		return hopeForRestart
	case u.stranger:
		return min(hopeForRestart, patience/2)
	}
	return 0
}

func (u *Unavailable) Error() string {
	return ErrUnavailable.Error() + ": " + strings.Join(u.Reasons, "; ")
}

func (*Unavailable) Unwrap() error { return ErrUnavailable }

// Sources returns how many honest sources there are.
func (u *Unavailable) Sources() int { return u.Missing + u.Behind + u.Busy + u.Failed }

// exhausted explains why none of the endpoints gave an answer.
func exhausted[S Source](endpoints []*Endpoint[S], outcomes map[*Endpoint[S]]error) error {
	var u Unavailable
	var lies []error
	for _, e := range endpoints {
		state := e.state()
		reason := cmp.Or(outcomes[e], state.failure, errors.New("it has not answered yet"))
		switch missing, lacks := errors.AsType[missingError](reason); {
		case state.lie != nil:
			lies = append(lies, state.lie)
			reason = errors.New("not used, since " + state.lie.Reason)
		case lacks && !missing.behind:
			u.Missing++
		case lacks:
			u.Behind, u.returning = u.Behind+1, true
		case transport.MeaningOf(reason) == transport.Busy:
			u.Busy++
		default:
			u.Failed++
			if state.failure == nil || time.Since(state.downSince) <= hopeForRestart {
				u.returning, u.stranger = u.returning || state.admitted, u.stranger || !state.admitted
			}
			u.catchingUp = u.catchingUp || errors.Is(reason, ErrCatchingUp)
		}
		u.Reasons = append(u.Reasons, e.Name()+": "+reason.Error())
	}
	if len(lies) > 0 && len(lies) == len(endpoints) {
		return lies[0]
	}
	return &u
}
