// Package serverrpc calls a stream server's Archive service over HTTP without trusting
// it: every reply is bounded in size and time.
package serverrpc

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
	"time"

	"google.golang.org/grpc/codes"
)

// The contract of the HTTP form.
const (
	// Protobuf is the media type of requests and replies that are not JSON.
	Protobuf = "application/x-protobuf"
	// WatchTime is the longest that a server holds a Watch request.
	WatchTime = 25 * time.Second
	// MaxProofIDs is the most streams in one Proofs request.
	MaxProofIDs = 100
	// MaxHistoryBytes is the most that a History request may ask for.
	MaxHistoryBytes = 3 << 20
)

const (
	maxReply       = 8 << 20
	maxBlocksReply = 256 << 20 // a block has no limit of its own
	maxErrorReply  = 16 << 10
)

var errGRPCPort = errors.New("this is a gRPC port; give the stream server's HTTP port, which is by default the one below its gRPC port")

// Error is a server's refusal of a call, and the body of its reply.
type Error struct {
	Code    codes.Code `json:"code"`
	Message string     `json:"message"`
}

func (e *Error) Error() string { return fmt.Sprintf("the server says %.300q", e.Message) }

// IsNotFound reports whether a server said that it does not have what was asked for.
func IsNotFound(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == codes.NotFound
}

// Client calls one server. It is safe for concurrent use.
type Client struct {
	url     *url.URL
	http    *http.Client
	timeout time.Duration
}

// New returns a client for an http or https URL, or a bare host and port. The timeout
// applies to each request.
func New(address string, timeout time.Duration) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("a server's address is not a URL such as http://localhost:26660: %w", errors.Unwrap(err))
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("server %q is not an http or https URL such as http://localhost:26660", u.Redacted())
	}
	return &Client{url: u, timeout: timeout, http: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: 16,
			IdleConnTimeout:     90 * time.Second,
		},
		// An untrusted server must not send us to other hosts.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// String returns the server's URL without its password.
func (c *Client) String() string { return c.url.Redacted() }

// Close releases idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Request is a message to send.
type Request interface{ Marshal() ([]byte, error) }

// Call posts a request to /v1/METHOD, and decodes the reply into res.
func (c *Client) Call(ctx context.Context, method string, req Request, res interface{ Unmarshal([]byte) error }) error {
	body, err := c.Post(ctx, method, req)
	if err != nil {
		return err
	}
	if err := res.Unmarshal(body); err != nil {
		return fmt.Errorf("the reply to %s is malformed: %w", method, err)
	}
	return nil
}

// Post is Call without the decoding.
func (c *Client) Post(ctx context.Context, method string, message Request) ([]byte, error) {
	encoded, err := message.Marshal()
	if err != nil {
		return nil, err
	}
	timeout, limit := c.timeout, int64(maxReply)
	switch method {
	case "watch":
		timeout += WatchTime
	case "blocks":
		limit = maxBlocksReply
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.JoinPath("v1", method).String(), bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", Protobuf)
	req.Header.Set("Accept", Protobuf)
	req.Header["Idempotency-Key"] = nil // not sent; lets the transport retry on a connection that was closed while idle
	res, err := c.http.Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		if strings.Contains(err.Error(), `malformed HTTP response "\x00\x00`) { // an HTTP/2 frame
			return nil, errGRPCPort
		}
		return nil, urlErr.Err // the caller names the server
	} else if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK || res.Header.Get("Content-Type") != Protobuf {
		return nil, refusal(res)
	}
	var body bytes.Buffer
	body.Grow(int(min(max(res.ContentLength, 0), maxReply)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(res.Body, limit+1)); err != nil {
		return nil, err
	}
	if int64(body.Len()) > limit {
		return nil, fmt.Errorf("the reply is longer than the limit of %d bytes", limit)
	}
	return body.Bytes(), nil
}

func refusal(res *http.Response) error {
	if strings.HasPrefix(res.Header.Get("Content-Type"), "application/grpc") {
		return errGRPCPort
	}
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorReply)) // whatever came is reported
	var refusal Error
	if json.Unmarshal(body, &refusal) == nil && refusal.Code != codes.OK && refusal.Code != codes.Unimplemented {
		return &refusal
	}
	return fmt.Errorf("the reply is not a stream server's (HTTP %d): %.100q; a node's address goes with --node", res.StatusCode, body)
}
