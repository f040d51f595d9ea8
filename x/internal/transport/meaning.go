package transport

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// Meaning is what a request's failure tells its sender to do.
type Meaning int

// The meanings. Only Absent can become a gap.
const (
	Failed   Meaning = iota // retry with back-off
	Absent                  // not here, or not yet: ask the others
	Busy                    // slow down
	Refused                 // use another way, if there is one
	TooLarge                // split it, or use another way
)

func (m Meaning) String() string {
	return [...]string{"failed", "absent", "busy", "refused", "too-large"}[m]
}

// Speaker is who wrote an answer.
type Speaker int

// The speakers.
const (
	Proxy        Speaker = iota // anything that is none of the others
	RPC                         // a JSON-RPC error, from a node or its provider
	Application                 // the response to an ABCI query
	StreamServer                // a stream server's error, whose code is gRPC's
)

// Answer is a source's word for why it did not give what was asked.
type Answer struct {
	From      Speaker
	Status    int // of HTTP
	Code      int
	Codespace string
	Text      string
}

// The words are those of CometBFT 0.38 to 0.40 and the SDK 0.50 to 0.55, and then of providers.
var (
	absentBlock = regexp.MustCompile(`height \d+ is not available|could not find (results|validator set) for height|` +
		`couldn't find validators at height|must be less than or equal to the current blockchain height`)
	absentState = regexp.MustCompile(`proof is unexpectedly empty|cannot query with height in the future`)
	noVersion   = regexp.MustCompile(`version does not exist`)
	notLoaded   = regexp.MustCompile(`failed to load state`)
	overBudget  = regexp.MustCompile(`^\{\w+\}: panic|exceed the limit`) // the first is a query that ran out of gas
	noService   = regexp.MustCompile(`unknown query path|no such store`)

	busy     = regexp.MustCompile(`(?i)too many requests|rate.?limit|\brate\b.*exceed|quota|throttl|requests? (limit|per)|\bcredits\b|compute units`)
	tooLarge = regexp.MustCompile(`(?i)\bbatch|(response|reply|request|body|payload|entity).*(too (large|big|long)|size.*exceed|exceed.*size)`)
	blocked  = regexp.MustCompile(`(?i)not persisting|method.*(not (found|allowed|available|supported|permitted|whitelisted)|disabled|blocked)|unauthorized|forbidden`)
)

// The codes that mean something whatever their text.
const (
	rpcMethodNotFound = -32601
	rpcLimitExceeded  = -32005
	grpcNotFound      = 5
	sdkInvalidRequest = 18 // for state that cannot be loaded, in SDK 0.50
	sdkNotFound       = 38
)

// Meaning decides what an answer means. The TypeScript package has its twin, and
// testdata/answers.json holds both to the same.
func (a Answer) Meaning() Meaning {
	rpc := a.From == RPC
	switch {
	case a.From == Application:
		return a.queryMeaning()
	case a.Status == http.StatusTooManyRequests, a.Status == http.StatusPaymentRequired,
		rpc && (a.Code == http.StatusTooManyRequests || busy.MatchString(a.Text)):
		return Busy
	case a.Status == http.StatusRequestEntityTooLarge, rpc && tooLarge.MatchString(a.Text):
		return TooLarge
	case rpc && a.Code == rpcLimitExceeded:
		return Busy
	case a.Status == http.StatusUnauthorized, a.Status == http.StatusForbidden,
		rpc && (a.Code == rpcMethodNotFound || blocked.MatchString(a.Text)):
		return Refused
	case rpc && absentBlock.MatchString(a.Text), a.From == StreamServer && a.Code == grpcNotFound:
		return Absent
	}
	return Failed
}

func (a Answer) queryMeaning() Meaning {
	switch {
	case absentState.MatchString(a.Text), a.Code == 0 && noVersion.MatchString(a.Text),
		(a.Code == sdkNotFound || a.Code == sdkInvalidRequest) && notLoaded.MatchString(a.Text):
		return Absent
	case overBudget.MatchString(a.Text):
		return TooLarge
	case noService.MatchString(a.Text):
		return Refused
	}
	return Failed
}

// Error is a request that failed. Its text has no key, and cannot drive a terminal.
type Error struct {
	Meaning Meaning
	// Answer is the source's, if it gave one. Its Text is as it came, so is not for showing.
	Answer Answer

	text       string
	cause      error
	retryAfter time.Duration
	timedOut   bool
}

func (e *Error) Error() string { return e.text }
func (e *Error) Unwrap() error { return e.cause }

// MeaningOf returns the meaning of the [*Error] in err, or else Failed.
func MeaningOf(err error) Meaning {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Meaning
	}
	return Failed
}

// Refusal returns the error for an answer that was found in a reply.
func (c *Client) Refusal(reply Reply, answer Answer) *Error {
	answer.Status = reply.Status
	e := &Error{Meaning: answer.Meaning(), Answer: answer, retryAfter: retryAfter(reply.Header)}
	switch text := c.Scrub(answer.Text); answer.From {
	case Proxy:
		e.text = fmt.Sprintf("it answers with HTTP %d: %.100q", reply.Status, text)
	case StreamServer:
		e.text = fmt.Sprintf("the server says %.300q", text)
	default:
		e.text = fmt.Sprintf("the node says %.300q", text)
	}
	return e
}

// retryAfter reads both forms of the field, and gives 0 for neither.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(text); err == nil {
		return time.Until(date)
	}
	return 0
}
