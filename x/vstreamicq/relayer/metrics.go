package relayer

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	transactions, errors            *prometheus.CounterVec
	queries                         *prometheus.GaugeVec
	delivered, gas                  prometheus.Counter
	backlog, clientExpiry, lastPoll prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) *metrics {
	const prefix = "vstream_relay_"
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + name, Help: help}
	}
	gauge := func(name, help string) prometheus.GaugeOpts { return prometheus.GaugeOpts(counter(name, help)) }
	m := &metrics{
		transactions: with.NewCounterVec(counter("transactions_total", "Transactions sent, by result: ok, failed, dropped or unknown."), []string{"result"}),
		errors:       with.NewCounterVec(counter("errors_total", "Problems that were waited out, by scope: query or round."), []string{"scope"}),
		delivered:    with.NewCounter(counter("delivered_total", "Entries that this relayer delivered.")),
		gas:          with.NewCounter(counter("gas_used_total", "Gas that its transactions used.")),
		queries:      with.NewGaugeVec(gauge("queries", "The client's pending queries, by status: open or stalled."), []string{"status"}),
		backlog:      with.NewGauge(gauge("backlog", "Entries that the queries it serves are behind their streams.")),
		clientExpiry: with.NewGauge(gauge("client_expiry_timestamp_seconds", "When the client expires without an update.")),
		lastPoll:     with.NewGauge(gauge("last_poll_timestamp_seconds", "When the destination last listed the queries.")),
	}
	// An alert on a counter's increase misses the first error unless it has seen a zero.
	m.errors.WithLabelValues("query")
	m.errors.WithLabelValues("round")
	return m
}
