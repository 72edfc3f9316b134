package demo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestEveryWaitingRequestRunsWhenApproved(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	g := must(sayso.Open(ctx, filepath.Join(dir, "sayso.db"), sayso.Options{Rules: Rules}))
	defer g.Close()
	loop := must(agent.New(g, agent.Config{Model: Model, Tools: must(Tools(dir))}))
	if err := Seed(ctx, loop); err != nil {
		t.Fatal(err)
	}
	you := loop.As(call.Actor{Role: call.Reviewer, Name: "you"})
	must(you.Respond(ctx, must(you.Questions(ctx))[0].ID, "preview-eu, please", 0))
	ran := 0
	for _, c := range must(you.Gate().List(ctx, call.Filter{State: call.Pending})).Calls {
		for pending := []*call.Call{c}; len(pending) > 0; ran++ {
			id := pending[0].ID
			pending = must(you.Decide(ctx, c.Thread, id, call.Decision{Approved: true})).Pending
			if done := must(you.Gate().Get(ctx, id)); done.State != call.Succeeded {
				t.Errorf("%s: %s", done.Tool, done.Outcome())
			}
		}
	}
	settings := string(must(os.ReadFile(filepath.Join(dir, "sandbox/settings/checkout.yaml"))))
	exports, mails := must(os.ReadDir(filepath.Join(dir, "sandbox/exports"))), must(os.ReadDir(filepath.Join(dir, "outbox")))
	if ran != 6 || !strings.Contains(settings, "timeout: 20s") || len(exports) != 1 || len(mails) != 2 {
		t.Errorf("%d calls ran, leaving %v, %v and:\n%s", ran, exports, mails, settings)
	}
}

func TestNoEditLeadsOutOfTheSandbox(t *testing.T) {
	dir := t.TempDir()
	must(Tools(dir))
	box, outside := sandbox(filepath.Join(dir, "sandbox")), filepath.Join(dir, "outside.yaml")
	if err := os.WriteFile(outside, []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"rm ../outside.yaml", "rm -r " + outside, "cat ../outside.yaml", "ls ..", "rm -rf ..", "touch x", ""} {
		if out, err := box.shell(t.Context(), command{line}); err == nil {
			t.Errorf("%q ran: %s", line, out)
		}
	}
	if _, err := box.editSettings(t.Context(), settingsEdit{"../../outside", "kept", "lost"}); err == nil || string(must(os.ReadFile(outside))) != "kept" {
		t.Errorf("a file outside was reached: %v", err)
	}
}
