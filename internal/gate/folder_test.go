package gate_test

import (
	"path/filepath"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/policy"
)

func TestRelativePathInAnUnknownFolderAsksWhereRulesLookAtPaths(t *testing.T) {
	t.Parallel()
	g, err := gate.Open(t.Context(), filepath.Join(t.TempDir(), "sayso.db"), gate.Options{Rules: policy.Config{Rules: []policy.Rule{
		{Tools: []string{"write", "fetch"}, Action: policy.Allow},
		{Tools: []string{"write"}, Paths: []string{"/srv/prod/**"}, PathArgs: []string{"into"}, Action: policy.Deny},
		{Tools: []string{"edit"}, Paths: []string{"src/**"}, Action: policy.Allow},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	for _, c := range []struct {
		tool, args string
		want       call.State
	}{
		{"write", `{"path":"x"}`, call.Pending},
		{"write", `{"into":"x"}`, call.Pending},
		{"edit", `{"path":"src/x"}`, call.Pending},
		{"write", `{"path":"prod/x"}`, call.Denied},
		{"write", `{"path":"/tmp/x"}`, call.Approved},
		{"fetch", `{"path":"README.md"}`, call.Approved},
	} {
		got, err := g.Submit(t.Context(), call.Request{Tool: c.tool, Args: []byte(c.args), Scope: "files", FolderUnknown: true})
		if err != nil || got.State != c.want {
			t.Errorf("%s %s: %+v, %v; want %s", c.tool, c.args, got, err, c.want)
		}
	}
}
