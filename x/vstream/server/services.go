package server

import (
	"context"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/api"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/explorer"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/ingest"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/relay"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// mountServices puts the server together. Each part reads s.config and s.archive, and adds
// its handlers to s.mux and s.grpc, its metrics to s.metrics and its loops with s.run.
func (s *Server) mountServices() error {
	for _, mount := range []func() error{
		s.mountArchive,
		s.mountSubscriptions,
		s.mountListeners,
	} {
		if err := mount(); err != nil {
			return err
		}
	}
	explorer.Mount(s.mux)
	return nil
}

func (s *Server) mountArchive() (err error) {
	c := s.config
	s.relay, err = relay.New(relay.Options{
		Nodes: c.Reader.Nodes, ChainID: c.Reader.Trust.ChainID, Timeout: c.Reader.RequestTimeout, CacheBytes: c.CacheMiB << 20, Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	ingester, err := ingest.New(ingest.Options{
		Archive: s.archive, Relay: s.relay, Reader: c.Reader, Retention: c.Retention, KeepHeaders: c.KeepHeaders, Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	service := &api.Service{Archive: s.archive, Relay: s.relay, Ingester: ingester, Trust: c.Reader.Trust, Logger: c.Logger}
	service.Mount(s.mux)
	serverv1.RegisterArchiveServer(s.grpc, service)
	s.mountOperations(service)
	s.run(func(ctx context.Context) error { s.relay.Run(ctx); return nil })
	s.run(ingester.Run)
	return nil
}
