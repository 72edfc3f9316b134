package gate_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/policy"
)

func TestAClaimNoticesThatALinkHasGone(t *testing.T) {
	t.Parallel()
	g, err := gate.Open(t.Context(), filepath.Join(t.TempDir(), "sayso.db"), gate.Options{Rules: policy.Config{Default: policy.Rule{Action: policy.Allow}}})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	link, none := map[string]string{"a": "/real/a"}, map[string]string{}
	for name, c := range map[string]struct {
		paths     []string
		then, now map[string]string
		want      call.State
	}{
		"gone":                      {then: link, now: none, want: call.Denied},
		"made":                      {then: none, now: link, want: call.Denied},
		"kept":                      {then: link, now: link, want: call.Running},
		"never there":               {then: none, now: none, want: call.Running},
		"paths, and no second look": {paths: []string{"/real/a"}, want: call.Running},
	} {
		got, err := g.Submit(t.Context(), call.Request{Tool: "write", Args: []byte(`{"path":"a"}`), Scope: "/app", Paths: c.paths, Links: c.then})
		if err != nil {
			t.Fatal(err)
		}
		_, refusal := g.Claim(t.Context(), got.ID, call.Claim{Claim: "c", Links: c.now})
		if got, err = g.Get(t.Context(), got.ID); err != nil || got.State != c.want {
			t.Errorf("%s: %+v, %v, %v; want %s", name, got, refusal, err, c.want)
		}
	}
	_, err = g.Submit(t.Context(), call.Request{Tool: "write", Args: []byte(`{"patch":"--- a/x\n+++ \"b/\\377\"\n"}`), Links: none})
	if !errors.Is(err, call.ErrInvalid) {
		t.Errorf("a name that links cannot hold: %v", err)
	}
}
