package subscribe

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	subscribers       *prometheus.GaugeVec
	refusals          *prometheus.CounterVec
	drops, blocksRead prometheus.Counter
	waiting           prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer, blocks *cache) *metrics {
	with := promauto.With(registry)
	m := &metrics{
		subscribers: with.NewGaugeVec(prometheus.GaugeOpts{Name: "vstream_subscribers", Help: "Open subscriptions."}, []string{"transport"}),
		refusals:    with.NewCounterVec(prometheus.CounterOpts{Name: "vstream_subscriptions_refused_total", Help: "Subscriptions refused, by status code."}, []string{"code"}),
		drops:       with.NewCounter(prometheus.CounterOpts{Name: "vstream_subscribers_dropped_total", Help: "Subscribers dropped for not reading."}),
		blocksRead:  with.NewCounter(prometheus.CounterOpts{Name: "vstream_subscription_blocks_read_total", Help: "Blocks read from the archive for subscribers."}),
		waiting:     with.NewGauge(prometheus.GaugeOpts{Name: "vstream_subscribers_waiting", Help: "Subscribers waiting for a turn to read the archive."}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "vstream_subscription_cache_bytes", Help: "Size of the cached blocks and their encodings."},
		func() float64 { return float64(blocks.Bytes()) })
	for _, name := range formatNames {
		m.subscribers.WithLabelValues(name)
	}
	return m
}
