// Package listenerrpc serves listeners as JSON-RPC 2.0, by POST and by WebSocket.
package listenerrpc

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/jsonrpc"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listeners"
)

const (
	// Path is where the handler belongs.
	Path = "/v1/rpc"

	maxRequestBytes = 2 << 20 // holds the largest set of filters
	readTimeout     = 30 * time.Second
)

// Config says who may connect.
type Config struct {
	Token string
	// Origins may open a WebSocket, beside the server's own. "*" allows any.
	Origins []string
	// MaxConnections bounds the open WebSockets, and apart from them the POSTs under way.
	MaxConnections int
	Logger         *slog.Logger
}

type handler struct {
	Config
	engine    *listeners.Engine
	lifetime  context.Context
	tokenHash [sha256.Size]byte

	sockets, posts chan struct{}
}

// NewHandler returns the handler of [Path]. Its WebSockets close when ctx ends.
func NewHandler(ctx context.Context, engine *listeners.Engine, config Config) http.Handler {
	return &handler{
		Config: config, engine: engine, lifetime: ctx, tokenHash: sha256.Sum256([]byte(config.Token)),
		sockets: make(chan struct{}, config.MaxConnections), posts: make(chan struct{}, config.MaxConnections),
	}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !h.authorized(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, listener.ErrUnauthorized.Code,
			"the token is missing or wrong: send the header Authorization: Bearer TOKEN, with the server's config/server-token")
	case r.Method == http.MethodPost:
		withQuota(h.posts, w, r, h.servePost)
	case !strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, jsonrpc.CodeInvalidRequest, "send a POST, or open a WebSocket")
	case !h.allowsOrigin(r):
		refuse(w, http.StatusForbidden, listener.ErrUnauthorized.Code, "the origin %.100q may not open a WebSocket", r.Header.Get("Origin"))
	default:
		withQuota(h.sockets, w, r, h.serveSocket)
	}
}

func withQuota(quota chan struct{}, w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	select {
	case quota <- struct{}{}:
		defer func() { <-quota }()
		serve(w, r)
	default:
		refuse(w, http.StatusTooManyRequests, listener.ErrLimit.Code, "the server has its limit of %d listener connections", cap(quota))
	}
}

func (h *handler) authorized(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if own := r.Header.Get(tokenfile.Header); own != "" {
		scheme, token = "Bearer", own
	}
	hash := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return h.Token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(hash[:], h.tokenHash[:]) == 1
}

func (h *handler) allowsOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if parsed, err := url.Parse(origin); origin == "" || err == nil && strings.EqualFold(parsed.Host, r.Host) {
		return true
	}
	return slices.ContainsFunc(h.Origins, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) })
}

func (h *handler) servePost(w http.ResponseWriter, r *http.Request) {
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
	if response := jsonrpc.Answer(body, h.methods(r.Context(), nil)); response != nil {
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
