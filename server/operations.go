package server

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/store"
)

type health struct {
	Status string `json:"status" enum:"ok"`
	Rules  string `json:"rules,omitempty" doc:"The hash of the rules that judge new calls."`
}

func (s *Server) mountOperations() {
	handle(s, route{id: "health", pattern: "GET /healthz", who: public, summary: "Check that the process answers"},
		func(*exchange, *none, *none) (health, error) { return health{Status: "ok"}, nil })
	handle(s, route{id: "readiness", pattern: "GET /readyz", who: public, summary: "Check that the database answers, and the server is not closing"},
		func(x *exchange, _, _ *none) (health, error) {
			if s.closing.Err() != nil {
				return health{}, call.Errorf(call.ErrUnavailable, "the server is shutting down")
			}
			_, err := gate.StoreOf(s.gate).Head(x.ctx)
			return health{Status: "ok", Rules: gate.Rules(s.gate).Hash()}, err
		})

	m := newMetrics()
	gate.Observe(s.gate, m.observe)
	// An agent's token will do, so that a scraper need not hold one that can approve.
	handle(s, route{id: "metrics", pattern: "GET /metrics", who: signedIn, mediaType: "text/plain", summary: "Read Prometheus metrics"},
		func(x *exchange, _, _ *none) (none, error) {
			err := m.count(x.ctx, s.gate)
			if err == nil {
				m.handler.ServeHTTP(x.w, x.r)
			}
			return none{}, err
		})
}

// metrics has no label whose values a user or a model can make up.
type metrics struct {
	handler                  http.Handler
	pending, oldest, unknown prometheus.Gauge
	unsealed                 prometheus.Gauge
	decisions                *prometheus.CounterVec
	timeToDecide             prometheus.Histogram
	failures                 atomic.Pointer[[]notify.Failure]
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		pending:  with.NewGauge(prometheus.GaugeOpts{Name: "sayso_pending_calls", Help: "Calls that wait for people."}),
		oldest:   with.NewGauge(prometheus.GaugeOpts{Name: "sayso_oldest_pending_seconds", Help: "Age of the oldest pending call, or 0."}),
		unknown:  with.NewGauge(prometheus.GaugeOpts{Name: "sayso_unknown_calls", Help: "Calls that started and whose outcome nobody knows."}),
		unsealed: with.NewGauge(prometheus.GaugeOpts{Name: "sayso_unsealed_events", Help: "Events that no checkpoint covers yet."}),
		decisions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sayso_decisions_total", Help: "Calls that this process approved, denied, expired or cancelled, and on what grounds.",
		}, []string{"outcome", "cause"}),
		timeToDecide: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sayso_time_to_decide_seconds", Help: "Time from a request to the approval or denial by people that settled it.",
			Buckets: []float64{1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600},
		}),
	}
	failures := prometheus.NewDesc("sayso_channel_failures", "Failed tries of a notification channel that is failing now.", []string{"channel"}, nil)
	m.failures.Store(new([]notify.Failure))
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, f := range *m.failures.Load() {
			out <- prometheus.MustNewConstMetric(failures, prometheus.GaugeValue, float64(f.Count), f.Channel)
		}
	}))
	// A series that starts at zero shows its first increase.
	for outcome, causes := range map[call.State][]call.Cause{
		call.Approved:  {call.ByRule, call.ByGrant, call.ByPerson},
		call.Denied:    {call.ByRule, call.ByPerson, call.ByRepeat, call.ByChange},
		call.Expired:   {call.ByDeadline, call.ByDisuse},
		call.Cancelled: {call.ByCaller},
	} {
		for _, cause := range causes {
			m.decisions.WithLabelValues(string(outcome), string(cause))
		}
	}
	return m
}

func (m *metrics) observe(c *call.Call, e call.Event) {
	switch {
	case e.Type == call.EventRequested && e.State == call.Approved,
		e.Type == call.EventApproved, e.Type == call.EventDenied, e.Type == call.EventExpired, e.Type == call.EventCancelled:
		m.decisions.WithLabelValues(string(e.State), string(e.Cause)).Inc()
		if e.Cause == call.ByPerson {
			m.timeToDecide.Observe(e.Time.Sub(c.Created).Seconds())
		}
	}
}

// count reads the gauges from the database, so they cover every process.
func (m *metrics) count(ctx context.Context, g *sayso.Gate) error {
	if err := g.Sweep(ctx); err != nil {
		return err
	}
	failures, err := notify.Failures(ctx, g)
	if err != nil {
		return err
	}
	m.failures.Store(&failures)
	db := gate.StoreOf(g)
	for state, gauge := range map[call.State]prometheus.Gauge{call.Pending: m.pending, call.Unknown: m.unknown} {
		n, err := db.Count(ctx, string(state))
		if err != nil {
			return err
		}
		gauge.Set(float64(n))
	}
	seal, err := db.LastSeal(ctx)
	if err != nil {
		return err
	}
	head, err := db.Head(ctx)
	if err != nil {
		return err
	}
	m.unsealed.Set(float64(head - seal.Size))
	first, err := db.Find(ctx, store.Query{Prefix: string(store.Call), State: string(call.Pending), Limit: 1})
	age := 0.0
	if len(first) > 0 {
		age = db.Now().Sub(store.TimeOf(first[0].ID)).Seconds()
	}
	m.oldest.Set(age)
	return err
}
