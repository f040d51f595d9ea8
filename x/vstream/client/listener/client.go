package listener

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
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
	// "http://127.0.0.1:26660". They are tried in order. An address may hold a provider's
	// key, and errors and logs show only its scheme, host and port.
	Servers []string
	// Headers has the header fields to send, such as a provider's key, under each address
	// as it stands in Servers.
	Headers map[string]http.Header
	// RootCAs, if set, replaces the system's certificate authorities.
	RootCAs *x509.CertPool
	// RequestTimeout bounds a small request. The default is 30 seconds.
	RequestTimeout time.Duration
	// Token is a named token, or the content of the servers' token file.
	Token string
	// HTTPClient replaces the client that follows RootCAs and the proxy variables.
	HTTPClient *http.Client
	// Logger hears of lost connections. It may be nil.
	Logger *slog.Logger
}

// Client calls a stream server's listener methods. It is safe for concurrent use.
type Client struct {
	servers []*transport.Client
	log     *slog.Logger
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
	log := cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	opts := transport.Options{
		Headers: map[string]http.Header{}, RootCAs: config.RootCAs, Timeout: cmp.Or(config.RequestTimeout, callTimeout), HTTP: config.HTTPClient,
	}
	var addresses []string
	for _, server := range config.Servers {
		address := withPath.ReplaceAllString(server, "$1$2")
		opts.Headers[address] = withToken(address, config.Headers[server], token)
		addresses = append(addresses, address)
	}
	servers, err := transport.Open(opts, addresses...)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return &Client{servers, log}, nil
}

// withPath matches an address that has the path of the methods already.
var withPath = regexp.MustCompile(`^([^?]*)` + rpcPath + `/?(\?.*)?$`)

// withToken adds the token to a server's header fields. It leaves Authorization to a provider that needs it.
func withToken(address string, given http.Header, token string) http.Header {
	header := http.Header{}
	for name, values := range given {
		header[http.CanonicalHeaderKey(name)] = values
	}
	if hasUser.MatchString(address) || header.Get("Authorization") != "" {
		header.Set(tokenfile.Header, token)
	} else {
		header.Set("Authorization", "Bearer "+token)
	}
	return header
}

var hasUser = regexp.MustCompile(`^(\w+://)?[^/?#]*@`)

// Create makes a listener and starts it. If one with the same definition exists, it
// returns that one as it is; with another, the error is [ErrConflict].
func (c *Client) Create(ctx context.Context, definition Definition) (Info, error) {
	return call[Info](ctx, c, "createListener", definition)
}

// Update changes a listener's filters or options, and keeps its place. Batches that are in
// flight come again.
func (c *Client) Update(ctx context.Context, name string, update Update) (Info, error) {
	return call[Info](ctx, c, "updateListener", name, update)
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
// batches in flight.
func (c *Client) Stop(ctx context.Context, name string) (Info, error) {
	return call[Info](ctx, c, "stopListener", name)
}

// Reset makes a listener deliver from a height, or with 0 from the start of the
// archive. It forgets the batches in flight, gaps and parked entries.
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

// ReplayEntries is [Client.Replay] for the parked entries with some IDs.
func (c *Client) ReplayEntries(ctx context.Context, name string, ids ...int64) (Info, error) {
	return call[Info](ctx, c, "replayParked", name, append([]int64{}, ids...)) // null would stand for all
}

// Discard removes the parked entries with some IDs for good.
func (c *Client) Discard(ctx context.Context, name string, ids ...int64) (Info, error) {
	return call[Info](ctx, c, "discardParked", name, ids)
}

// Skip parks an entry of the batches that are due, so that the listener goes on without it.
func (c *Client) Skip(ctx context.Context, name string, entry EntryID) (Info, error) {
	return call[Info](ctx, c, "skipEntry", name, entry.Stream, entry.Sequence)
}

// List yields, by name, all listeners that the token may see.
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
				return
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
	request := transport.Request{
		Method: method, Path: rpcPath, Header: http.Header{"Content-Type": {"application/json"}}, Body: body, Limit: maxMessageBytes, Once: true,
	}
	for _, server := range c.servers {
		var answer message
		err = server.Post(ctx, request, func(reply transport.Reply) error {
			answer = message{}
			if json.Unmarshal(reply.Body, &answer) == nil && (answer.Error == nil && answer.Result != nil || answer.Error.isServers(reply.Status)) {
				return nil
			}
			return server.ServerRefusal(reply)
		})
		switch failure, _ := errors.AsType[*net.OpError](err); {
		case failure != nil && failure.Op == "dial":
			err = explain(server, err)
		case err != nil:
			return result, explain(server, err)
		case answer.Error != nil:
			return result, answer.Error.scrubbed(server)
		case json.Unmarshal(answer.Result, &result) != nil:
			return *new(T), explain(server, fmt.Errorf("its answer to %s is malformed", method))
		default:
			return result, nil
		}
	}
	return result, err
}
