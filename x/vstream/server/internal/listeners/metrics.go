package listeners

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/access"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

// scrapeTimeout is how long a scrape waits for the database.
const scrapeTimeout = 5 * time.Second

type metric struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(listener.Status) float64
}

func perListener(name string, kind prometheus.ValueType, help string, value func(listener.Status) float64) metric {
	return metric{prometheus.NewDesc("vstream_listener_"+name, help, []string{"listener"}, nil), kind, value}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

var (
	countDesc = prometheus.NewDesc("vstream_listeners", "Listeners in the archive, of which only those furthest behind have metrics of their own.", nil, nil)
	metrics   = []metric{
		perListener("lag_blocks", prometheus.GaugeValue, "The archive's height minus the listener's checkpoint.",
			func(s listener.Status) float64 { return float64(s.Lag) }),
		perListener("oldest_unacked_seconds", prometheus.GaugeValue, "The age of the oldest block that is not acknowledged, or 0.",
			func(s listener.Status) float64 {
				return oneIf(!s.OldestUnacked.IsZero()) * max(time.Since(s.OldestUnacked).Seconds(), 0)
			}),
		perListener("redeliveries_total", prometheus.CounterValue, "Batches that came back unacknowledged, since the last reset.",
			func(s listener.Status) float64 { return float64(s.Redeliveries) }),
		perListener("parked_entries", prometheus.GaugeValue, "Entries that are set aside.",
			func(s listener.Status) float64 { return float64(s.Parked) }),
		perListener("subscribers", prometheus.GaugeValue, "Subscribers on all servers.",
			func(s listener.Status) float64 { return float64(s.Subscribers) }),
		perListener("holds_retention", prometheus.GaugeValue, "1 if blocks are kept beyond the retention for the listener.",
			func(s listener.Status) float64 { return oneIf(s.HoldsRetention) }),
	}
)

// Metrics returns those of the listeners. Unless it may name them, it only counts them.
func (e *Engine) Metrics(mayName bool) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{e, mayName})
	return registry
}

type collector struct {
	*Engine
	mayName bool
}

func (collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- countDesc
	for _, m := range metrics {
		descs <- m.desc
	}
}

// Collect gives nothing while the database is away.
func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(c.running, scrapeTimeout)
	defer cancel()
	_ = c.archive.View(ctx, func(tx *archive.Tx) error { // An error would fail the whole scrape.
		count, err := tx.CountListeners()
		if err != nil {
			return err
		}
		if out <- prometheus.MustNewConstMetric(countDesc, prometheus.GaugeValue, float64(count)); !c.mayName {
			return nil
		}
		names, err := tx.ListenersBehind(c.MaxMetrics)
		for _, name := range names {
			info, err := c.get(tx, access.Operator, name)
			if err != nil {
				return err
			}
			for _, m := range metrics {
				out <- prometheus.MustNewConstMetric(m.desc, m.kind, m.value(info.Status), name)
			}
		}
		return err
	})
}
