package gate

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer, g *Gate) *metrics {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "vstream_connections", Help: "Open connections on the public ports."}, func() float64 {
		g.mu.Lock()
		defer g.mu.Unlock()
		return float64(g.all.connections)
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "vstream_request_memory_bytes", Help: "Memory that large requests hold."},
		func() float64 { return float64(g.budget.bytes()) })
	return &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "vstream_requests_total", Help: "Requests that have ended, by HTTP path or gRPC method, and status."}, []string{"route", "code"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "vstream_request_duration_seconds", Help: "How long requests took.", Buckets: []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30},
		}, []string{"route"}),
	}
}

// observe takes only routes that the server has, so that visitors cannot make up labels.
func (m *metrics) observe(route, code string, took time.Duration) {
	route = cmp.Or(route, "other")
	m.requests.WithLabelValues(route, code).Inc()
	m.seconds.WithLabelValues(route).Observe(took.Seconds())
}
