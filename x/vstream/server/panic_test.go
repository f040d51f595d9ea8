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

func TestAPanicEndsOneRequest(t *testing.T) {
	s := &Server{
		config: Config{Logger: slog.New(slog.DiscardHandler)}, ctx: t.Context(), mux: http.NewServeMux(),
		panics: prometheus.NewCounter(prometheus.CounterOpts{Name: "panics"}),
	}
	s.mux.HandleFunc("/panic", func(http.ResponseWriter, *http.Request) { panic("boom") })
	web := httptest.NewServer(http.HandlerFunc(s.serveHTTP))
	defer web.Close()
	_, err := http.Get(web.URL + "/panic") //nolint:bodyclose // there is no response
	require.Error(t, err)
	res, err := http.Get(web.URL + "/other")
	require.NoError(t, err)
	require.NoError(t, res.Body.Close())

	err = s.guard(t.Context(), "method", func(context.Context) error { panic("boom") })
	require.Equal(t, codes.Internal, status.Code(err))
}
