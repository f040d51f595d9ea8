package server

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestATaskThatHangsDoesNotHoldUpTheStop(t *testing.T) {
	t.Parallel()
	config := DefaultConfig(t.TempDir())
	config.HTTPAddress, config.GRPCAddress, config.Logger = "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	s := &Server{config: config, metrics: prometheus.NewRegistry(), done: make(chan struct{})}
	s.ctx, s.stop = context.WithCancelCause(t.Context())
	require.NoError(t, s.listen())
	s.run(func(context.Context) error { // as one does that waits for a locked database
		<-t.Context().Done()
		return nil
	})
	go s.serve()
	require.NoError(t, s.Close())
}

func TestAPanicEndsOneRequest(t *testing.T) {
	s := &Server{
		config: Config{Logger: slog.New(slog.DiscardHandler)}, ctx: t.Context(), mux: http.NewServeMux(),
		panics: prometheus.NewCounter(prometheus.CounterOpts{Name: "panics"}),
	}
	s.mux.HandleFunc("/panic", func(http.ResponseWriter, *http.Request) { panic("boom") })
	web := httptest.NewServer(s.guarded(s.mux))
	defer web.Close()
	_, err := http.Get(web.URL + "/panic") //nolint:bodyclose // there is no response
	require.Error(t, err)
	res, err := http.Get(web.URL + "/other")
	require.NoError(t, err)
	require.NoError(t, res.Body.Close())

	err = s.guard(t.Context(), "method", func(context.Context) error { panic("boom") })
	require.Equal(t, codes.Internal, status.Code(err))
}
