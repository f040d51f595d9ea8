package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"github.com/rs/cors"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/listenerrpc"
)

// With TLS comes HTTP/2, where the gate sees a busy connection's bytes only once a handler
// takes them. These bound the headers and the bodies that none has yet.
const (
	maxHTTP2HeaderBytes = 32 << 10
	unreadBytes         = 64 << 10
)

// listen binds the ports, and makes the servers for them.
func (s *Server) listen() (err error) {
	secure, err := s.tlsConfig()
	if err != nil {
		return err
	}
	limits, err := s.config.gateLimits()
	if err != nil {
		return err
	}
	s.gate, s.private = gate.New(limits, s.metrics), s.mux
	port, err := bind("HTTP", "http-address", s.config.HTTPAddress)
	if err != nil {
		return err
	}
	public := s.newHTTPServer(secure, s.gate.Handler(s.guarded(s.mux), listenerrpc.Path))
	s.httpListener = s.gate.HTTPListener(public, port)
	s.web = map[net.Listener]*http.Server{s.httpListener: public}
	if s.config.PrivateAddress != "" {
		if port, err = bind("metrics and listeners", "private-address", s.config.PrivateAddress); err != nil {
			return err
		}
		s.private, s.privateListener = http.NewServeMux(), port
		s.web[port] = s.newHTTPServer(secure, s.guarded(s.private))
	}
	if port, err = bind("gRPC", "grpc-address", s.config.GRPCAddress); err != nil {
		return err
	}
	s.grpc, s.grpcListener = s.newGRPCServer(secure), s.gate.GRPCListener(port)
	return nil
}

func bind(what, setting, address string) (*net.TCPListener, error) {
	port, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve %s: %w; choose another %s", what, err, setting)
	}
	return port.(*net.TCPListener), nil
}

func (s *Server) newHTTPServer(secure *tls.Config, handler http.Handler) *http.Server {
	headerBytes := http.DefaultMaxHeaderBytes
	if secure != nil {
		headerBytes = maxHTTP2HeaderBytes
	}
	return &http.Server{
		MaxHeaderBytes:    headerBytes,
		Handler:           allowOrigins(s.config.CORSOrigins, handler),
		TLSConfig:         secure.Clone(),
		HTTP2:             &http.HTTP2Config{MaxReceiveBufferPerConnection: unreadBytes, MaxReceiveBufferPerStream: unreadBytes, MaxReadFrameSize: 16 << 10},
		BaseContext:       func(net.Listener) context.Context { return s.ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
	}
}

// guarded keeps a panic to its request.
func (s *Server) guarded(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				if cause != http.ErrAbortHandler { //nolint:errorlint // it is thrown bare
					s.reportPanic(r.URL.Path, cause)
				}
				panic(http.ErrAbortHandler) // ends this request, so that half an answer does not pass for a whole one
			}
		}()
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func (s *Server) reportPanic(request string, cause any) {
	s.panics.Inc()
	s.config.Logger.Error("a request ended in a panic", "request", request, "panic", cause, "stack", string(debug.Stack()))
}

// allowOrigins lets web pages from these origins call a handler.
func allowOrigins(origins []string, handler http.Handler) http.Handler {
	if len(origins) == 0 { // which the library would take for all
		return handler
	}
	return cors.New(cors.Options{
		AllowedOrigins: origins, MaxAge: 7200, ExposedHeaders: []string{"Retry-After"},
		AllowedHeaders: []string{"*"}, // a page may send a key that is meant for a provider in between
	}).Handler(handler)
}

func checkOrigins(origins []string) error {
	for _, origin := range origins {
		if u, err := url.Parse(origin); origin != "*" && (err != nil || u.Host == "" || !strings.EqualFold(u.Scheme+"://"+u.Host, origin)) {
			return fmt.Errorf("cors-origin %q is not * or an origin such as https://app.example.com, which has no path", origin)
		}
	}
	return nil
}
