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

	"github.com/vstream-zone/vstream/x/internal/textfile"
)

const maxPEMBytes = 1 << 20

// listen binds both ports, makes the gRPC server and returns the HTTP one.
func (s *Server) listen() (*http.Server, error) {
	secure, err := s.config.loadTLS()
	if err != nil {
		return nil, err
	}
	if s.httpListener, err = net.Listen("tcp", s.config.HTTPAddress); err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w; choose another http-address", err)
	}
	if s.grpcListener, err = net.Listen("tcp", s.config.GRPCAddress); err != nil {
		return nil, fmt.Errorf("cannot serve gRPC: %w; choose another grpc-address", err)
	}
	s.grpc = s.newGRPCServer(secure)
	return &http.Server{
		Handler:           allowOrigins(s.config.CORSOrigins, http.HandlerFunc(s.serveHTTP)),
		TLSConfig:         secure,
		BaseContext:       func(net.Listener) context.Context { return s.ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
	}, nil
}

func (c *Config) loadTLS() (*tls.Config, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	chain, err := textfile.Read(c.TLSCert, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("tls-cert: %w", err)
	}
	key, err := textfile.Read(c.TLSKey, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("tls-key: %w", err)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key: %w", c.TLSCert, c.TLSKey, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if cause := recover(); cause != nil {
			if cause != http.ErrAbortHandler { //nolint:errorlint // it is thrown bare
				s.reportPanic(r.URL.Path, cause)
			}
			panic(http.ErrAbortHandler) // ends this request, so that half an answer does not pass for a whole one
		}
	}()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	s.mux.ServeHTTP(w, r)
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
