package server

import (
	"context"
	"errors"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/watch"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/api"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/explorer"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/ingest"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/relay"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// mountServices puts the server together. Each part reads s.config and s.archive, and adds
// its handlers to s.mux, s.private and s.grpc, its metrics to s.metrics and its loops with s.run.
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
	if s.reader, err = reader.New(ingest.ReaderConfig(c.Reader)); err != nil {
		return publicError(err)
	}
	tip := watch.NewTip(s.reader.Pool, s.reader.Light)
	cache := relay.New(s.reader, tip, c.CacheMiB<<20)
	ingester := &ingest.Ingester{
		Archive: s.archive, Reader: s.reader, Tip: tip, Relay: cache, Retention: c.retention(), KeepHeaders: c.KeepHeaders, Logger: c.Logger,
	}
	service := &api.Service{Lanes: api.NewLanes(), Archive: s.archive, Reader: s.reader, Tip: tip, Relay: cache, Ingester: ingester, Logger: c.Logger}
	s.service = service
	service.Mount(s.mux)
	serverv1.RegisterArchiveServer(s.grpc, service)
	serverv1.RegisterPathsServer(s.grpc, service)
	s.mountOperations(service)
	s.run(func(ctx context.Context) error { tip.Run(ctx); return nil })
	s.run(func(ctx context.Context) error { return publicError(ingester.Run(ctx)) })
	return nil
}

// publicError gives a source's lie the type that the client documents.
func publicError(err error) error {
	if lie, ok := errors.AsType[*pool.Lie](err); ok {
		return (*client.VerificationError)(lie)
	}
	return err
}
