// Package cometrpc calls a CometBFT node's JSON-RPC without trusting it. Unlike the
// stock client it bounds the size and time of every reply, matches a batch's replies
// by ID, and reports a subscription that is refused or goes quiet.
package cometrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	batchSize     = 10 // the most that a node takes by default
	parallelism   = 16
	unbatchedTime = time.Minute // how long to send single calls after a refused batch

	// Width is how many calls [Client.Query] keeps in flight.
	Width = batchSize * parallelism
)

var errBatchRefused = errors.New("the node refused a batch")

// Error is a node's refusal of a call, as opposed to a failure to reach it.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    string `json:"data"`
}

func (e *Error) Error() string { return fmt.Sprintf("the node says %.300q", e.Message+": "+e.Data) }

// Client calls one node. It is safe for concurrent use.
type Client struct {
	url            *url.URL
	http           *http.Client
	timeout        time.Duration
	unbatchedUntil atomic.Int64 // Unix nanoseconds
}

// New returns a client for an http, https or tcp URL, or a bare host and port. The
// timeout applies to each request.
func New(address string, timeout time.Duration) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("a node's address is not a URL such as http://localhost:26657: %w", errors.Unwrap(err))
	}
	if u.Scheme == "tcp" {
		u.Scheme = "http"
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("node %q is not an http, https or tcp URL such as http://localhost:26657", u.Redacted())
	}
	return &Client{url: u, timeout: timeout, http: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: parallelism,
			IdleConnTimeout:     90 * time.Second,
		},
		// An untrusted node must not send us to other hosts.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// String returns the node's URL without its password.
func (c *Client) String() string { return c.url.Redacted() }

// Close releases idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  any    `json:"params"`
}

type response[T any] struct {
	ID     int    `json:"id"`
	Result *T     `json:"result"`
	Error  *Error `json:"error"`
}

func (r *response[T]) result() (*T, error) {
	switch {
	case r.Error != nil:
		return nil, r.Error
	case r.Result == nil:
		return nil, errors.New("the reply has no result; is this a CometBFT RPC address?")
	}
	return r.Result, nil
}

// Call makes one call and decodes its result with encoding/json. The reply may have
// at most limit bytes.
func Call[T any](ctx context.Context, c *Client, method string, params any, limit int64) (*T, error) {
	body, status, err := c.post(ctx, request{"2.0", 0, method, params}, limit)
	if err != nil {
		return nil, err
	}
	var reply response[T]
	if json.Unmarshal(body, &reply) != nil {
		return nil, fmt.Errorf("the reply to %s is not CometBFT's (HTTP %d): %.100q", method, status, body)
	}
	return reply.result()
}

// callEach calls a method once for each of params, in batches sent side by side.
func callEach[T any](ctx context.Context, c *Client, method string, params []any, limitEach int64) ([]*T, error) {
	size := batchSize
	if time.Now().UnixNano() < c.unbatchedUntil.Load() {
		size = 1
	}
	results := make([]*T, len(params))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for start := 0; start < len(params); start += size {
		end := min(start+size, len(params))
		group.Go(func() error { return callBatch(groupCtx, c, method, params[start:end], results[start:end], limitEach) })
	}
	err := group.Wait()
	if errors.Is(err, errBatchRefused) {
		c.unbatchedUntil.Store(time.Now().Add(unbatchedTime).UnixNano())
		return callEach[T](ctx, c, method, params, limitEach)
	}
	return results, err
}

func callBatch[T any](ctx context.Context, c *Client, method string, params []any, results []*T, limitEach int64) (err error) {
	if len(params) == 1 {
		results[0], err = Call[T](ctx, c, method, params[0], limitEach)
		return err
	}
	requests := make([]request, len(params))
	for i := range params {
		requests[i] = request{"2.0", i, method, params[i]}
	}
	body, _, err := c.post(ctx, requests, limitEach*int64(len(params)))
	if err != nil {
		return err
	}
	// Decoding into an array stops a reply of countless tiny elements from filling memory.
	var replies [batchSize + 1]*response[T]
	if json.Unmarshal(body, &replies) != nil || replies[len(params)-1] == nil || replies[len(params)] != nil {
		return errBatchRefused
	}
	for _, reply := range replies[:len(params)] {
		if reply == nil || reply.ID < 0 || reply.ID >= len(results) || results[reply.ID] != nil {
			return errBatchRefused
		}
		if results[reply.ID], err = reply.result(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) post(ctx context.Context, payload any, limit int64) (body []byte, status int, err error) {
	encoded, err := json.Marshal(payload)
	if err != nil {
		return nil, 0, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no answer within %s", c.timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(encoded))
	if err != nil {
		return nil, 0, err
	}
	req.Header.Set("Content-Type", "application/json")
	res, err := c.http.Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, 0, urlErr.Err // the caller names the node
	} else if err != nil {
		return nil, 0, err
	}
	defer res.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(res.Body, limit+1)); err != nil {
		return nil, 0, err
	}
	if int64(len(body)) > limit {
		return nil, 0, fmt.Errorf("the reply is longer than the limit of %d bytes", limit)
	}
	return body, res.StatusCode, nil
}
