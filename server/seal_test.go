package server

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/testkit"
)

func TestRunSealsTheLog(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) {
		s, key := setup{location: location}, filepath.Join(filepath.Dir(location), store.AuditKeyName)
		if store.IsPostgres(location) {
			key = filepath.Join(t.TempDir(), "key")
			s.opts.AuditKey = key
			g := must(sayso.Open(t.Context(), location, sayso.Options{}))
			if _, err := New(g, Options{}); g.Close() != nil || err == nil || !strings.Contains(err.Error(), "AuditKey") {
				t.Errorf("a server that could not seal: %v", err)
			}
		}
		f := start(t, s)
		must(f.gate.Submit(t.Context(), call.Request{Tool: "look"}))
		f.stop()
		r := must(audit.Verify(t.Context(), gate.StoreOf(f.gate), must(audit.ReadPublicKey(audit.PublicPath(key))), audit.Options{}))
		if !r.OK || r.Sealed == 0 || r.Unsealed != 0 {
			t.Errorf("%+v", r)
		}

		m := newMetrics()
		must(f.gate.Submit(t.Context(), call.Request{Tool: "look"}))
		if err := m.count(t.Context(), f.gate); err != nil {
			t.Fatal(err)
		}
		page := httptest.NewRecorder()
		if m.handler.ServeHTTP(page, httptest.NewRequest("GET", "/", nil)); !strings.Contains(page.Body.String(), "\nsayso_unsealed_events 1\n") {
			t.Error("the metric does not count the one unsealed event")
		}

		s.opts.AuditKey = filepath.Join(t.TempDir(), "other")
		f = start(t, s)
		f.stop()
		if _, err := os.Stat(s.opts.AuditKey); err == nil || !strings.Contains(f.log.String(), "there is no key at") {
			t.Errorf("a node without the key made one, or kept quiet: %s", f.log.String())
		}
	})
}

func TestTheAuditKeyIsNotTouchedUnasked(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	if c := must(f.gate.Submit(t.Context(), call.Request{Tool: "look", Paths: []string{gate.StoreOf(f.gate).AuditKey()}})); c.State != call.Pending {
		t.Errorf("reading the key is %s", c.State)
	}
}
