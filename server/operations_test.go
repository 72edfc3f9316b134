package server

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/policy"
)

func TestReadinessShowsTheRulesAndTheDatabase(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.do("", "GET /readyz", "").want(200, gate.Rules(f.gate).Hash())
	reloaded := must(ruleset.New(policy.Config{}))
	must(0, f.gate.SetRules(policy.Config{}))
	f.do("", "GET /readyz", "").want(200, reloaded.Hash())
	f.stop()
	f.do("", "GET /readyz", "").want(503)
	f.do("", "GET /healthz", "").want(200)
}

func TestLostDatabaseIs503WithoutDetails(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	if err := gate.StoreOf(f.gate).DB().Close(); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"GET /readyz", "POST /v1/calls", "POST /thread"} {
		if r := f.do(f.bot, line, "").want(503); strings.Contains(r.body, "sql") || r.header.Get("Retry-After") == "" {
			t.Errorf("%s: %s", line, r.body)
		}
	}
	if f.http.Close(); !strings.Contains(f.log.String(), `route="POST /v1/calls" status=503`) || !strings.Contains(f.log.String(), "sql: ") {
		t.Errorf("the log lacks the cause: %s", f.log.String())
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.submit(`{"tool":"look","claim":"x"}`)
	f.submit(`{"tool":"pay","args":{"cents":5000}}`)
	f.submit(`{"tool":"made_up"}`)
	c := f.submit(pay)
	f.clock.Advance(1000 * time.Second)
	f.approve(c).want(200)
	r := f.do(f.bot, "GET /metrics", "").want(200,
		"\nsayso_pending_calls 1\n", "\nsayso_unknown_calls 1\n", "\nsayso_oldest_pending_seconds 100",
		`{cause="rule",outcome="approved"} 1`, `{cause="rule",outcome="denied"} 1`, `{cause="person",outcome="approved"} 1`, `{cause="person",outcome="denied"} 0`,
		`sayso_time_to_decide_seconds_bucket{le="900"} 0`, `sayso_time_to_decide_seconds_bucket{le="3600"} 1`)
	if strings.Contains(r.body, "made_up") {
		t.Error("a tool's name is a label")
	}
}

func TestLogsHoldNothingThatWasSent(t *testing.T) {
	t.Parallel()
	var debug lockedBuffer
	quiet, loud := start(t, setup{}), start(t, setup{opts: Options{Logger: slog.New(slog.NewTextHandler(&debug, &slog.HandlerOptions{Level: slog.LevelDebug}))}})
	for _, f := range []*fixture{quiet, loud} {
		f.submit(`{"tool":"pay","args":{"a":"private"}}`)
		f.do(f.bot, "POST /v1/calls", `{"tool":"pay","args":{"private":1,"private":2}}`).want(400)
		f.do(f.bot, "GET /v1/calls?private=private", "").want(422)
		f.do(f.bot, "GET /private", "").want(404)
		f.do("sayso_private", "GET /v1/calls/private?wait=private", "").want(401)
		f.http.Close() // waits for the last line
	}
	if text := debug.String(); strings.Count(text, "\n") != 5 || strings.Contains(text, "private") || strings.Contains(text, "sayso_") {
		t.Errorf("at the debug level: %s", text)
	}
	if text := quiet.log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "status=401") {
		t.Errorf("at the default level: %s", text)
	}
}
