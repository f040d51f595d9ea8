package listener

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	rpcPath = "/v1/rpc"
	// callTimeout is longer than the server waits for its database.
	callTimeout     = 30 * time.Second
	maxMessageBytes = 64 << 20
)

// Config says where the servers are.
type Config struct {
	// Servers are the HTTP addresses of servers that share one archive, such as
	// "http://127.0.0.1:26660". They are tried in order.
	Servers []string
	// Token is the content of the servers' token file.
	Token string
	// HTTPClient defaults to [http.DefaultClient].
	HTTPClient *http.Client
	// Logger hears of lost connections. It may be nil.
	Logger *slog.Logger
}

// Client calls a stream server's listener methods. It is safe for concurrent use.
type Client struct {
	urls   []string
	header http.Header
	http   *http.Client
	log    *slog.Logger
}

// New checks the configuration. It does not connect.
func New(config Config) (*Client, error) {
	token := strings.TrimSpace(config.Token)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token must be one word of printable ASCII, as in the server's config/server-token")
	}
	if len(config.Servers) == 0 {
		return nil, errors.New("no server is given")
	}
	c := &Client{header: http.Header{"Authorization": {"Bearer " + token}}, http: config.HTTPClient, log: config.Logger}
	for _, server := range config.Servers {
		parsed, err := url.Parse(server)
		if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
			return nil, fmt.Errorf("%w: the server %.200q is not a URL such as http://127.0.0.1:26660", ErrInvalid, server)
		}
		parsed.Path = strings.TrimSuffix(strings.TrimSuffix(parsed.Path, "/"), rpcPath) + rpcPath
		c.urls = append(c.urls, parsed.String())
	}
	if c.http == nil {
		c.http = http.DefaultClient
	}
	if c.log == nil {
		c.log = slog.New(slog.DiscardHandler)
	}
	return c, nil
}

// Create makes a listener and starts it. If one with the same definition exists, it
// returns that one as it is; with another, the error is [ErrConflict].
func (c *Client) Create(ctx context.Context, definition Definition) (Info, error) {
	return call[Info](ctx, c, "createListener", definition)
}

// Get returns a listener and its status.
func (c *Client) Get(ctx context.Context, name string) (Info, error) {
	return call[Info](ctx, c, "getListener", name)
}

// Start lets a stopped listener deliver again.
func (c *Client) Start(ctx context.Context, name string) (Info, error) {
	return call[Info](ctx, c, "startListener", name)
}

// Stop ends delivery until Start. Subscribers stay attached, and may still answer the
// batch in flight.
func (c *Client) Stop(ctx context.Context, name string) (Info, error) {
	return call[Info](ctx, c, "stopListener", name)
}

// Reset makes a listener deliver from a height, or with 0 from the start of the
// archive. It forgets the batch in flight, gaps and parked entries.
func (c *Client) Reset(ctx context.Context, name string, height int64) (Info, error) {
	return call[Info](ctx, c, "resetListener", name, height)
}

// Delete removes a listener and ends its subscriptions. It returns the last status.
func (c *Client) Delete(ctx context.Context, name string) (Info, error) {
	return call[Info](ctx, c, "deleteListener", name)
}

// Replay has a listener deliver its parked entries again, each in a batch of its own.
func (c *Client) Replay(ctx context.Context, name string) (Info, error) {
	return call[Info](ctx, c, "replayParked", name)
}

// List yields all listeners by name.
func (c *Client) List(ctx context.Context) iter.Seq2[Info, error] {
	return pages(func(last Info) ([]Info, error) {
		return call[[]Info](ctx, c, "listListeners", map[string]string{"after": last.Name})
	})
}

// Parked yields a listener's parked entries, oldest first.
func (c *Client) Parked(ctx context.Context, name string) iter.Seq2[Parked, error] {
	return pages(func(last Parked) ([]Parked, error) {
		return call[[]Parked](ctx, c, "listParked", name, map[string]int64{"after": last.ID})
	})
}

// pages asks for what follows the last item, at first the zero one, until nothing does.
func pages[T any](after func(last T) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var last, none T
		for {
			page, err := after(last)
			if err != nil {
				yield(none, err)
			}
			if len(page) == 0 {
				return
			}
			for _, last = range page {
				if !yield(last, nil) {
					return
				}
			}
		}
	}
}

// call goes on to the next server only if it could not reach one, since a second
// reset or delete is not the same as one.
func call[T any](ctx context.Context, c *Client, method string, params ...any) (result T, err error) {
	body, err := encodeRequest(1, method, params...)
	if err != nil {
		return result, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	var raw json.RawMessage
	for _, url := range c.urls {
		raw, err = c.post(ctx, url, body)
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" {
			break
		}
	}
	if err == nil {
		err = json.Unmarshal(raw, &result)
	}
	return result, err
}

func (c *Client) post(ctx context.Context, url string, body []byte) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = c.header.Clone()
	req.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("the stream server is %w: %w", ErrUnavailable, err)
	}
	defer response.Body.Close()
	return readResult(response)
}

func readResult(response *http.Response) (json.RawMessage, error) {
	var answer message
	err := json.NewDecoder(io.LimitReader(response.Body, maxMessageBytes)).Decode(&answer)
	switch {
	case err == nil && answer.Error != nil:
		return nil, answer.Error
	case err == nil && answer.Result != nil:
		return answer.Result, nil
	}
	return nil, fmt.Errorf("the stream server is %w: its address answers HTTP %d and no JSON-RPC; is it the server's HTTP port?",
		ErrUnavailable, response.StatusCode)
}
