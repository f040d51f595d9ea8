// Package server is the stream server. It runs beside any unmodified node, keeps the
// history of all streams in an archive that outlives the node's pruning, and serves
// readers and subscribers, which can verify it, and listeners, which take its word.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/api"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/gate"
)

const (
	// drainTime is how long requests have to end once the server stops.
	drainTime = 2 * time.Second
	// stopTime is how long the server waits in all. Only a database that is locked or
	// does not answer takes that long, and the archive survives being left at any moment.
	stopTime = 4 * time.Second
)

// Server is a running stream server.
type Server struct {
	config  Config
	archive *archive.Archive
	reader  *reader.Reader

	service *api.Service

	mux     *http.ServeMux
	private *http.ServeMux // for metrics and listeners; mux, unless they have an address of their own
	gate    *gate.Gate
	web     map[net.Listener]*http.Server
	grpc    *grpc.Server
	metrics *prometheus.Registry
	panics  prometheus.Counter
	// listenerMetrics depend on who asks.
	listenerMetrics func(*http.Request) prometheus.Gatherer

	httpListener, grpcListener, privateListener net.Listener
	certificate                                 atomic.Pointer[tls.Certificate]

	ctx   context.Context // ends when the server begins to stop, and with it every request's
	stop  context.CancelCauseFunc
	tasks []func(context.Context) error
	done  chan struct{}
	err   error
}

// Start opens the archive and listens, and then works until [Server.Close]. The context
// covers only the start. A node that is away is waited for.
func Start(ctx context.Context, config Config) (_ *Server, err error) {
	if err := config.prepare(); err != nil {
		if !errors.Is(err, client.ErrBadRequest) {
			err = fmt.Errorf("%w: %w", client.ErrBadRequest, err)
		}
		return nil, err
	}
	s := &Server{config: config, mux: http.NewServeMux(), metrics: prometheus.NewRegistry(), done: make(chan struct{})}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			s.stop(err)
			err = errors.Join(err, s.release())
		}
	}()
	if err := s.listen(); err != nil {
		return nil, err
	}
	if s.archive, err = archive.Open(ctx, config.DB, config.Logger); err != nil {
		return nil, err
	}
	if err := s.mountServices(); err != nil {
		return nil, err
	}
	go s.serve()
	return s, nil
}

// run adds a task that starts once all services are mounted, and must return when its
// context ends. An error stops the server.
func (s *Server) run(task func(context.Context) error) { s.tasks = append(s.tasks, task) }

func (s *Server) serve() {
	s.run(func(context.Context) error { return s.grpc.Serve(s.grpcListener) })
	for port, web := range s.web {
		s.run(func(context.Context) error {
			if s.config.TLSCert != "" {
				return web.ServeTLS(port, "", "")
			}
			return web.Serve(port)
		})
	}
	var running sync.WaitGroup
	for _, task := range s.tasks {
		running.Go(func() {
			if err := task(s.ctx); err != nil {
				s.stop(err)
			}
		})
	}
	<-s.ctx.Done()

	if s.err = context.Cause(s.ctx); errors.Is(s.err, context.Canceled) {
		s.err = nil
	}
	released := make(chan error, 1)
	go func() {
		s.drain()
		running.Wait()
		released <- s.release()
	}()
	select {
	case err := <-released:
		s.err = errors.Join(s.err, err)
	case <-time.After(stopTime):
		s.config.Logger.Warn("stopped without waiting for the database, which is locked or does not answer")
	}
	close(s.done)
}

// drain gives requests some time to end, and then closes their connections.
func (s *Server) drain() {
	drain, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	context.AfterFunc(drain, s.grpc.Stop)
	var stopping sync.WaitGroup
	stopping.Go(s.grpc.GracefulStop)
	for _, web := range s.web {
		stopping.Go(func() {
			if web.Shutdown(drain) != nil {
				_ = web.Close() // it can only fail as Shutdown did
			}
		})
	}
	stopping.Wait()
}

func (s *Server) release() error {
	for _, listener := range []net.Listener{s.httpListener, s.grpcListener, s.privateListener} {
		if listener != nil {
			_ = listener.Close() // serving has closed it, if it got that far
		}
	}
	if s.reader != nil {
		s.reader.Close()
	}
	if s.archive == nil {
		return nil
	}
	return s.archive.Close()
}

// URL returns the address of the HTTP port, as readers take it.
func (s *Server) URL() string { return s.urlOf(s.httpListener) }

// PrivateURL returns the address of metrics and listeners, which is [Server.URL] unless
// they have their own.
func (s *Server) PrivateURL() string { return s.urlOf(cmp.Or(s.privateListener, s.httpListener)) }

func (s *Server) urlOf(port net.Listener) string {
	if s.config.TLSCert != "" {
		return "https://" + port.Addr().String()
	}
	return "http://" + port.Addr().String()
}

// GRPCAddress returns the host and port that serve gRPC.
func (s *Server) GRPCAddress() string { return s.grpcListener.Addr().String() }

// Done is closed once the server has stopped. It stops by itself when ingest meets what
// waiting cannot cure, such as an archive of another chain; [Server.Close] then says why.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close stops the server within 5 seconds, whoever is connected. It returns the
// reason if the server had stopped by itself, and may be called more than once.
func (s *Server) Close() error {
	s.stop(nil)
	<-s.done
	return s.err
}
