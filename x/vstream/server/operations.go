package server

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	sdkversion "github.com/cosmos/cosmos-sdk/version"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/api"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// probeTime is how long a probe or a scrape waits for the database.
const probeTime = 2 * time.Second

// mountOperations serves health, readiness and metrics.
func (s *Server) mountOperations(service *api.Service) {
	for _, mux := range slices.Compact([]*http.ServeMux{s.mux, s.private}) {
		mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
		mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), probeTime)
			defer cancel()
			if status, _ := service.Status(ctx, nil); status.Problem != "" { // it reports failures as the problem
				http.Error(w, status.Problem, http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "ok")
		})
	}
	s.private.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		promhttp.HandlerFor(prometheus.Gatherers{s.metrics, s.listenerMetrics(r)}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})

	s.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promauto.With(s.metrics)
	s.panics = metrics.NewCounter(prometheus.CounterOpts{Name: "vstream_panics_total", Help: "Requests that ended in a panic."})
	gauge := func(name, help string, value func() float64) {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "vstream_" + name, Help: help}, value)
	}
	gauge("chain_height", "The height of the newest header that the server has verified.", func() float64 {
		tip, _ := service.Tip.Height()
		return float64(tip)
	})
	gauge("archive_height", "The height through which the archive is complete.", func() float64 { return float64(s.archive.State().Height) })
	gauge("ingest_lag_blocks", "Blocks that can be proved and are not in the archive yet.", func() float64 { return float64(service.Lag()) })
	gauge("ingesting", "1 if this server is the one that writes the archive.", func() float64 {
		if service.Ingester.Leading() {
			return 1
		}
		return 0
	})
	gauge("archive_missing_entries", "Journal entries whose blocks the archive lacks.", func() float64 {
		entries, _ := s.lacking()
		return entries
	})
	gauge("archive_gaps", "Gaps in single streams.", func() float64 {
		_, gaps := s.lacking()
		return gaps
	})
	gauge("archive_damaged", "Places in the archive that were found damaged, and are not repaired yet.", func() float64 { return float64(len(s.archive.Damage())) })
	metrics.NewCounterFunc(prometheus.CounterOpts{Name: "vstream_archive_damage_total", Help: "Places in the archive that were found damaged."},
		func() float64 { return float64(s.archive.DamageFound()) })
	gauge("archive_bytes", "The archive's size on disk.", func() float64 {
		ctx, cancel := s.probe()
		defer cancel()
		bytes, err := s.archive.Bytes(ctx)
		if err != nil {
			return math.NaN()
		}
		return float64(bytes)
	})
	if light := s.reader.Light; light != nil {
		gauge("trust_expiry_timestamp_seconds", "When the newest verified header leaves the trusting period, after which the server needs a new trust root.", func() float64 {
			newest := light.Known(light.Height())
			if newest == nil {
				return math.NaN()
			}
			return float64(newest.Time.Add(s.reader.Config.TrustingPeriod).Unix())
		})
	}
	metrics.NewGauge(prometheus.GaugeOpts{
		Name: "vstream_build_info", Help: "Always 1, with the versions of vstream and Go.", ConstLabels: prometheus.Labels{"version": version(), "go_version": runtime.Version()},
	}).Set(1)
}

// version returns that of this module, which a chain's binary may have as a dependency.
func version() string {
	path := reflect.TypeFor[Server]().PkgPath()
	if build, ok := debug.ReadBuildInfo(); ok {
		if strings.HasPrefix(path, build.Main.Path+"/") {
			return cmp.Or(sdkversion.Version, build.Main.Version, "unknown")
		}
		for _, module := range build.Deps {
			if strings.HasPrefix(path, module.Path+"/") {
				return module.Version
			}
		}
	}
	return "unknown"
}

// probe returns the context for a scrape's question to the database.
func (s *Server) probe() (context.Context, context.CancelFunc) {
	return context.WithTimeout(archive.InLane(s.ctx, archive.Visitors), probeTime)
}

// lacking counts what the archive lacks, or gives NaN while the database is away.
func (s *Server) lacking() (entries, gaps float64) {
	ctx, cancel := s.probe()
	defer cancel()
	err := s.archive.View(ctx, func(tx *archive.Tx) error {
		e, g, err := tx.Lacking()
		entries, gaps = float64(e), float64(g)
		return err
	})
	if err != nil {
		return math.NaN(), math.NaN()
	}
	return entries, gaps
}
