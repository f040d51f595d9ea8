package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// MaxBatch is the most calls in one request, which is what a node takes by default.
	MaxBatch = 10
	// smallBatchTime is how long batches stay at the size that a source was found to take.
	smallBatchTime = time.Minute

	// Width is how many calls [callEach] keeps in flight at best.
	Width = MaxBatch * maxInFlight
)

var jsonHeader = http.Header{"Content-Type": {"application/json"}}

// errBadBatch is a reply that does not answer each call of a batch once.
var errBadBatch = &Error{Meaning: TooLarge, text: "it does not answer batches"}

type call struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  any    `json:"params"`
}

// freshID keeps a cache of whole requests from giving an old answer.
func freshID() int { return rand.IntN(1 << 30) }

type response[T any] struct {
	ID     any             `json:"id"`
	Result *T              `json:"result"`
	Error  json.RawMessage `json:"error"`
}

// outcome returns the response's result, or the refusal that stands in its place.
func (r *response[T]) outcome(c *Client, reply Reply) (*T, error) {
	if len(r.Error) > 0 && string(r.Error) != "null" {
		return nil, c.Refusal(reply, rpcAnswer(r.Error))
	}
	if r.Result == nil || reply.Status != http.StatusOK {
		refusal := c.Refusal(reply, Answer{Text: string(reply.Body[:min(len(reply.Body), refusalReply)])})
		if refusal.Meaning == Failed && reply.Status < http.StatusInternalServerError {
			return nil, fmt.Errorf("%w; is this a CometBFT RPC address?", refusal)
		}
		return nil, refusal
	}
	return r.Result, nil
}

// rpcAnswer reads an error object. Providers also send bare text, and data of any type.
func rpcAnswer(raw json.RawMessage) Answer {
	var object struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Data    any    `json:"data"`
	}
	if len(raw) > refusalReply || json.Unmarshal(raw, &object) != nil {
		object.Message = string(raw[:min(len(raw), refusalReply)])
	}
	if object.Data != nil {
		object.Message += fmt.Sprint(": ", object.Data)
	}
	return Answer{From: RPC, Code: object.Code, Text: object.Message}
}

// decode reads the reply to a single call.
func decode[T any](c *Client, reply Reply) (*T, error) {
	var r response[T]
	if json.Unmarshal(reply.Body, &r) != nil {
		r.Result = nil
	}
	return r.outcome(c, reply)
}

func (c *Client) postJSON(ctx context.Context, method string, payload any, limit int64, read func(Reply) error) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	return c.Post(ctx, Request{Method: method, Header: jsonHeader, Body: body, Limit: limit}, read)
}

// Call makes one JSON-RPC call, and decodes its result with encoding/json. The reply may
// have at most limit bytes.
func Call[T any](ctx context.Context, c *Client, method string, params any, limit int64) (result *T, err error) {
	err = c.postJSON(ctx, method, call{"2.0", freshID(), method, params}, limit, func(reply Reply) (err error) {
		result, err = decode[T](c, reply)
		return err
	})
	return result, err
}

// callEach calls a method once for each of params, in batches sent side by side, and
// returns the results in order.
func callEach[T any](ctx context.Context, c *Client, method string, params []any, limitEach int64) ([]*T, error) {
	results := make([]*T, len(params))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxInFlight)
	for start, size := 0, c.batches.get(); start < len(params); start += size {
		end := min(start+size, len(params))
		group.Go(func() error { return callSplitting(ctx, c, method, params[start:end], results[start:end], limitEach) })
	}
	return results, group.Wait()
}

// callSplitting sends a batch, and halves it for as long as that may be what is refused.
func callSplitting[T any](ctx context.Context, c *Client, method string, params []any, results []*T, limitEach int64) error {
	for size, split := len(params), false; len(params) > 0; {
		n := min(size, len(params), c.batches.get())
		err := callBatch(ctx, c, method, params[:n], results[:n], limitEach)
		if n > 1 && mayBeTheBatch(err) {
			size, split = n/2, true
			continue
		} else if err != nil {
			if e, _ := errors.AsType[*Error](err); n > 1 && MeaningOf(err) == Busy && e.retryAfter < c.timeout {
				c.batches.lower(n/2, c.timeout) // a provider that counts calls may never have room for so many
			}
			return err
		}
		if split {
			c.batches.lower(size, smallBatchTime)
		}
		params, results = params[n:], results[n:]
	}
	return nil
}

func mayBeTheBatch(err error) bool {
	const rpcInvalidRequest, rpcParseError = -32600, -32700
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Meaning == TooLarge || e.Meaning == Refused ||
		e.Meaning == Failed && (e.Answer.Status/100 == 4 || e.Answer.Code == rpcInvalidRequest || e.Answer.Code == rpcParseError))
}

// callBatch fills in results. If a provider is too busy for some of the calls, only those
// are sent again.
func callBatch[T any](ctx context.Context, c *Client, method string, params []any, results []*T, limitEach int64) error {
	for {
		var calls []call
		base := freshID()
		for i, result := range results {
			if result == nil {
				calls = append(calls, call{"2.0", base + i, method, params[i]})
			}
		}
		switch len(calls) {
		case 0:
			return nil
		case 1:
			var err error
			results[calls[0].ID-base], err = Call[T](ctx, c, method, calls[0].Params, limitEach)
			return err
		}
		err := c.postJSON(ctx, method, calls, limitEach*int64(len(calls)), func(reply Reply) error {
			return readBatch(c, reply, base, len(calls), results)
		})
		if err != nil {
			return err
		}
	}
}

// readBatch matches responses to calls by ID. It returns nil only if it filled in a result.
func readBatch[T any](c *Client, reply Reply, base, calls int, results []*T) error {
	// Decoding into an array stops a reply of countless tiny elements from filling memory.
	var responses [MaxBatch + 1]*response[T]
	if json.Unmarshal(reply.Body, &responses) != nil {
		_, err := decode[T](c, reply)
		return cmp.Or[error](err, errBadBatch)
	}
	var refusal error
	filled := 0
	for _, r := range responses {
		if r == nil {
			continue
		}
		result, err := r.outcome(c, reply)
		id, _ := r.ID.(float64)
		switch i := int(id) - base; {
		case MeaningOf(err) == Busy:
			refusal = err
		case err != nil:
			return err
		case i < 0 || i >= len(results) || results[i] != nil:
			return errBadBatch
		default:
			results[i] = result
			filled++
		}
	}
	if filled == calls || filled > 0 && refusal != nil {
		return nil
	}
	return cmp.Or[error](refusal, errBadBatch)
}

// batchLimit remembers for a while that a source takes only small batches.
type batchLimit struct {
	mu    sync.Mutex
	size  int
	until time.Time
}

func (b *batchLimit) get() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().After(b.until) {
		return MaxBatch
	}
	return b.size
}

func (b *batchLimit) lower(size int, duration time.Duration) {
	size = min(size, b.get())
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size, b.until = size, time.Now().Add(duration)
}
