// Package listenerrpc serves listeners as JSON-RPC 2.0, by POST and by WebSocket.
package listenerrpc

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const (
	// Path is where the handler belongs.
	Path = "/v1/rpc"

	maxRequestBytes = 2 << 20 // holds the largest set of filters
	readTimeout     = 30 * time.Second

	// A page cannot give a WebSocket a header, so it offers two subprotocols: this one, which
	// the server selects, and one that is tokenProtocol and the token in base64url.
	protocol      = "vstream"
	tokenProtocol = "vstream-token."
)

// Config says who may connect.
type Config struct {
	Tokens *access.Keeper
	// Origins may open a WebSocket, beside the server's own. "*" allows any.
	Origins []string
	// MaxConnections bounds the open WebSockets, and apart from them the POSTs under way.
	MaxConnections int
	// PingInterval is the time between a WebSocket's pings, 5 s by default.
	PingInterval time.Duration
}

type handler struct {
	Config
	engine   *listeners.Engine
	lifetime context.Context

	sockets, posts chan struct{}
}

// NewHandler returns the handler of [Path]. Its WebSockets close when ctx ends.
func NewHandler(ctx context.Context, engine *listeners.Engine, config Config) http.Handler {
	config.PingInterval = cmp.Or(config.PingInterval, 5*time.Second)
	return &handler{
		Config: config, engine: engine, lifetime: ctx,
		sockets: make(chan struct{}, config.MaxConnections), posts: make(chan struct{}, config.MaxConnections),
	}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), methodTimeout)
	grant, err := h.Tokens.Authenticate(ctx, TokenOf(r))
	cancel()
	switch {
	case err != nil:
		refuse(w, http.StatusServiceUnavailable, listener.ErrUnavailable.Code, "the archive's database is unavailable, so the token cannot be checked")
	case grant == nil:
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, listener.ErrUnauthorized.Code,
			"the token is missing or wrong: send the header Authorization: Bearer TOKEN, with a named token or the server's config/server-token")
	case r.Method == http.MethodPost:
		withQuota(h.posts, w, func() { h.servePost(w, r, grant) })
	case !strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, jsonrpc.CodeInvalidRequest, "send a POST, or open a WebSocket")
	case !h.allowsOrigin(r):
		refuse(w, http.StatusForbidden, listener.ErrUnauthorized.Code, "the origin %.100q may not open a WebSocket", r.Header.Get("Origin"))
	default:
		withQuota(h.sockets, w, func() { h.serveSocket(w, r, grant) })
	}
}

func withQuota(quota chan struct{}, w http.ResponseWriter, serve func()) {
	select {
	case quota <- struct{}{}:
		defer func() { <-quota }()
		serve()
	default:
		refuse(w, http.StatusTooManyRequests, listener.ErrLimit.Code, "the server has its limit of %d listener connections", cap(quota))
	}
}

// TokenOf returns a request's token, or "". Authorization comes last, since it may be meant for a provider.
func TokenOf(r *http.Request) string {
	if token := r.Header.Get(tokenfile.Header); token != "" {
		return token
	}
	for offered := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if encoded, ok := strings.CutPrefix(strings.TrimSpace(offered), tokenProtocol); ok {
			token, _ := base64.RawURLEncoding.DecodeString(encoded) // What is malformed is no token.
			return string(token)
		}
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (h *handler) allowsOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if parsed, err := url.Parse(origin); origin == "" || err == nil && strings.EqualFold(parsed.Host, r.Host) {
		return true
	}
	return slices.ContainsFunc(h.Origins, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) })
}

func (h *handler) servePost(w http.ResponseWriter, r *http.Request, grant *access.Grant) {
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetReadDeadline(time.Now().Add(readTimeout)) // Not every writer has deadlines.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, jsonrpc.CodeInvalidRequest, "the request is larger than the limit of %d bytes", maxRequestBytes)
		return
	} else if err != nil {
		refuse(w, http.StatusBadRequest, jsonrpc.CodeParse, "reading the request: %v", err)
		return
	}
	_ = deadlines.SetReadDeadline(time.Time{})
	if response := jsonrpc.Answer(body, h.methods(r.Context(), grant, nil)).Text(); response != nil {
		respond(w, http.StatusOK, response)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

func refuse(w http.ResponseWriter, status, code int, format string, args ...any) {
	respond(w, status, jsonrpc.Failure(nil, jsonrpc.Errorf(code, format, args...)))
}

func respond(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // The client may have left.
}
