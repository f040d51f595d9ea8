// Package transport is the one way to a node or a stream server, for readers, the server,
// publishers and the relayer. It sends a provider's key and never shows it, bounds every
// reply in size and time, says what a refusal means, and slows down for a busy provider.
package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
)

const (
	// DefaultTimeout is that of [Options].
	DefaultTimeout = 10 * time.Second
	// A request has the time-out once, once more for each bytesAskedPerTimeout that its
	// reply may have, and once more for each bytesReadPerTimeout that arrive.
	bytesAskedPerTimeout = 64 << 20
	bytesReadPerTimeout  = 1 << 20
	// largeReply is the size from which a time-out is put down to the size.
	largeReply   = 256 << 10
	refusalReply = 16 << 10
)

// Options configure clients. The zero value is usable.
type Options struct {
	// Headers has the header fields for each address, as that is given to [Open].
	Headers map[string]http.Header
	// RootCAs replaces the system's certificate authorities.
	RootCAs *x509.CertPool
	// Timeout is the time for a small request. A large one has more.
	Timeout time.Duration
	// HTTP replaces the client that follows RootCAs and the proxy variables.
	HTTP *http.Client
	// Logger hears once of each method that a provider refuses, and of one that is busy.
	Logger *slog.Logger
}

// Client calls one address. It is safe for concurrent use.
type Client struct {
	name     string
	url      *url.URL
	header   http.Header
	scrubber *strings.Replacer
	http     *http.Client
	timeout  time.Duration
	logger   *slog.Logger

	pace    *pace
	batches batchLimit
	heights heightCheck
	said    sync.Map // the refusals that were logged
}

// Open returns a client for each address: an http, https, tcp or unix URL, or a bare host
// and port. It sends nothing. Different addresses get different names.
func Open(opts Options, addresses ...string) ([]*Client, error) {
	clients := make([]*Client, len(addresses))
	names, namesakes := map[string]string{}, map[string]int{}
	for i, address := range addresses {
		if name := Name(address); names[address] == "" {
			if namesakes[name]++; namesakes[name] > 1 {
				name = fmt.Sprintf("%s (%d)", name, namesakes[name])
			}
			names[address] = name
		}
		var err error
		if clients[i], err = open(opts, address, names[address]); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

func open(opts Options, address, name string) (*Client, error) {
	u, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	network := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{RootCAs: opts.RootCAs},
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: maxInFlight,
		IdleConnTimeout:     90 * time.Second,
	}
	if socket := u.Host + u.Path; u.Scheme == "unix" {
		u, network.Proxy = &url.URL{Scheme: "http", Host: "localhost"}, nil
		network.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}
	}
	c := &Client{
		name: name, url: u, header: requestHeader(u.User, opts.Headers[address]),
		timeout: cmp.Or(opts.Timeout, DefaultTimeout), logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		http: cmp.Or(opts.HTTP, &http.Client{
			Transport: network,
			// A redirect would let an untrusted source send us, and the key, to other hosts.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}),
	}
	c.scrubber, c.pace, u.User = newScrubber(u, c.header), newPace(c.timeout), nil
	return c, nil
}

// Name identifies the address in messages, without any key.
func (c *Client) Name() string { return c.name }

// Scrub returns text from the source without the keys that it may echo.
func (c *Client) Scrub(text string) string { return c.scrubber.Replace(text) }

// Close releases idle connections. The client stays usable.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Request is a POST, or with a query a GET that a cache may answer.
type Request struct {
	Method string // what is asked for, in messages
	Path   string // below the address's own
	Query  string // encoded
	Header http.Header
	Body   []byte
	Limit  int64 // on the reply's bytes
	// Hold is how long the source may keep the request until it has news.
	Hold time.Duration
	// Once forbids sending it again on a new connection, when an idle one turns out closed.
	Once bool
}

// Reply is an answer that is yet to be understood.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Post sends a request, and passes the reply to read, whose error it returns. For a
// refusal that should be one from [Client.Refusal]. While the answer is [Busy] it waits
// and asks again, for about one time-out.
func (c *Client) Post(ctx context.Context, req Request, read func(Reply) error) error {
	return c.paced(ctx, req, func() error {
		reply, err := c.exchange(ctx, req)
		if err != nil {
			return err
		}
		return read(reply)
	})
}

// Stream is Post for a reply of a media type that only the context limits. Any other
// reply goes to refuse.
func (c *Client) Stream(ctx context.Context, req Request, mediaType string, refuse func(Reply) error) (body io.ReadCloser, err error) {
	err = c.paced(ctx, req, func() error {
		res, err := c.send(ctx, req)
		if err != nil {
			return err
		}
		if res.StatusCode == http.StatusOK && strings.HasPrefix(res.Header.Get("Content-Type"), mediaType) {
			body = res.Body
			return nil
		}
		defer res.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(res.Body, refusalReply)) // whatever came is reported
		return refuse(Reply{res.StatusCode, res.Header, text})
	})
	return body, err
}

// Socket opens a WebSocket at a path. The header may be nil. A handshake that is turned
// down gives an [*Error].
func (c *Client) Socket(ctx context.Context, path string, header http.Header) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	header = c.headerWith(header)
	//nolint:bodyclose // the library owns the body
	conn, res, err := websocket.Dial(ctx, c.url.JoinPath(path).String(), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: header, Host: header.Get("Host")})
	switch {
	case err == nil:
		return conn, nil
	case res == nil || res.Body == nil:
		return nil, c.unreachable(err)
	}
	text, _ := io.ReadAll(res.Body) // the library keeps its start in memory
	return nil, c.Refusal(Reply{res.StatusCode, res.Header, text}, Answer{Text: string(text)})
}

func (c *Client) paced(ctx context.Context, req Request, try func() error) error {
	err := c.pace.run(ctx, req.Hold > 0, try, func(busy error) {
		c.logger.Warn("a source is busy, so requests to it are slowed down", "source", c.name, "error", busy)
	})
	if MeaningOf(err) == Refused {
		if _, said := c.said.LoadOrStore(req.Method, true); !said {
			c.logger.Warn("a source refuses a method", "source", c.name, "method", req.Method, "error", err)
		}
	}
	return err
}

func (c *Client) headerWith(more http.Header) http.Header {
	header := c.header.Clone()
	maps.Copy(header, more)
	return header
}

func (c *Client) send(ctx context.Context, req Request) (*http.Response, error) {
	target := c.url
	if req.Path != "" {
		target = target.JoinPath(req.Path)
	}
	method, address := http.MethodPost, *target
	if req.Query != "" {
		method, address.RawQuery = http.MethodGet, strings.TrimPrefix(address.RawQuery+"&"+req.Query, "&")
	}
	post, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(req.Body))
	if err != nil {
		return nil, c.unreachable(err)
	}
	post.Header = c.headerWith(req.Header)
	post.Host = cmp.Or(post.Header.Get("Host"), post.Host)
	if !req.Once {
		post.Header["Idempotency-Key"] = nil // not sent; it tells net/http that it may send the request again
	}
	res, err := c.http.Do(post)
	if err != nil {
		return nil, c.unreachable(err)
	}
	return res, nil
}

// exchange makes one request within its time and size.
func (c *Client) exchange(ctx context.Context, req Request) (Reply, error) {
	began := time.Now()
	allowed := func(received int) time.Duration {
		return req.Hold + time.Duration(float64(c.timeout)*(1+float64(req.Limit)/bytesAskedPerTimeout+float64(received)/bytesReadPerTimeout))
	}
	timed, cancel := context.WithCancel(ctx)
	defer cancel()
	deadline := time.AfterFunc(allowed(0), cancel)
	defer deadline.Stop()

	var body bytes.Buffer
	res, err := c.send(timed, req)
	if err == nil {
		defer res.Body.Close()
		body.Grow(int(min(max(res.ContentLength, 0), req.Limit, 8<<20)) + bytes.MinRead)
		for err == nil && int64(body.Len()) <= req.Limit {
			deadline.Reset(allowed(body.Len()) - time.Since(began))
			_, err = io.CopyN(&body, res.Body, min(largeReply, req.Limit+1-int64(body.Len())))
		}
	}
	switch {
	case int64(body.Len()) > req.Limit:
		return Reply{}, &Error{Meaning: TooLarge, text: fmt.Sprintf("the reply to %s is longer than the limit of %d bytes", req.Method, req.Limit)}
	case err == io.EOF: //nolint:errorlint // only the bare one is the reply's end
		return Reply{res.StatusCode, res.Header, body.Bytes()}, nil
	case ctx.Err() != nil:
		return Reply{}, context.Cause(ctx)
	case timed.Err() == nil:
		return Reply{}, c.unreachable(err)
	}
	late := &Error{timedOut: true, text: fmt.Sprintf("no answer within %s", time.Since(began).Round(max(c.timeout/10, time.Millisecond)))}
	if body.Len() >= largeReply || req.Limit >= bytesAskedPerTimeout {
		late.Meaning = TooLarge
	}
	return Reply{}, late
}

// unreachable is the error of a request that got no reply. It leaves out the URL.
func (c *Client) unreachable(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return &Error{text: c.Scrub(err.Error()), cause: err}
}
