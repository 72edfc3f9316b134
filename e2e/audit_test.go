//go:build unix

package e2e

import (
	"fmt"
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

func TestTheAuditAndPruneCommands(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) {
		ctx, offline := t.Context(), newHome(t)
		keyPath := filepath.Join(t.TempDir(), "key")
		h := newHome(t).with("SAYSO_DB=" + location).config(fmt.Sprintf("audit_key: %q\nrules: [{tools: [add_numbers], action: allow}]", keyPath))

		// Events 2 to 5 are those of paid.
		g := must(sayso.Open(ctx, location, sayso.Options{}))
		defer g.Close()
		paid := submit(t, g, "pay", `{"cents":9007199254740993}`).ID
		must(g.As(call.Actor{Role: call.Reviewer, Name: "dana"}).Decide(ctx, paid, call.Decision{Approved: true}))
		must(g.Claim(ctx, paid, call.Claim{Claim: "mine"}))
		must(g.Report(ctx, paid, call.Result{Claim: "mine", OK: true}))
		submit(t, g, "pay", `{"cents":2}`)
		h.script(sum, finished)
		thread := decode[struct {
			ID string `json:"thread_id"`
		}](t, h.ok("run", "--json", "add")).ID

		stored := gate.StoreOf(g)
		key := h.ok("audit", "key")
		h.run("audit", "verify").exits(0).says(fmt.Sprintf("OK: %d events, 0 sealed, %[1]d not sealed yet.", must(stored.Head(ctx))))
		checkpoint := h.run("audit", "checkpoint").exits(0).stdout
		if own := must(audit.OpenKey(ctx, stored, keyPath)); checkpoint != must(audit.Seal(ctx, stored, own)) || key != own.Public.String() {
			t.Fatalf("printed %q and %q", checkpoint, key)
		}
		kept := h.write("checkpoint", checkpoint)
		h.run("audit", "verify", "--checkpoint", kept).exits(0).says("0 not sealed yet; the log continues the checkpoint")
		h.run("audit", "verify", "--checkpoint", h.write("empty", "")).exits(2).says("is empty")
		h.run("audit", "verify", "--key", "").exits(2).says("neither a public key nor a file")
		h.run("audit", "verify", "--key", must(audit.ReadText(keyPath))).exits(2).says("that is the private key")
		offline.run("audit", "verify", "--db", location).exits(1).says("give the right one with --key")
		offline.run("audit", "checkpoint", "--db", location).exits(2).says("there is no key at")

		h.run("prune").exits(2).says("--before takes a date")
		h.run("prune", "--before", "01/02/2026").exits(2).says("--before takes a date")
		h.run("prune", "--before", "2020-01-01").exits(0).says("Pruned 0 calls and 0 threads")
		h.run("prune", "--before", "2100-01-01", "--dry-run").exits(0).says("Would prune 2 calls and 1 thread")
		contains(t, h.ok("audit", "export"), "9007199254740993")
		contains(t, h.ok("prune", "--before", "2100-01-01T00:00:00Z", "--json"), `"calls": 2`)
		contains(t, h.ok("show", paid), "pruned")
		contains(t, h.ok("show", thread), "pruned")
		contains(t, h.ok("list"), paid)

		export := h.run("audit", "export").exits(0).says(`"actor":"dana"`).stdout
		file, edited := h.write("log.jsonl", export), h.write("edited.jsonl", strings.Replace(export, "dana", "omar", 1))
		offline.run("audit", "verify", "--key", key, "--checkpoint", kept, file).exits(0).says("pruned: 3")
		offline.run("audit", "verify", file).exits(2).says("takes the public key")
		offline.run("audit", "verify", "--key", audit.PublicPath(keyPath), edited).exits(1).says("event 3 was changed")
		if files := append(must(os.ReadDir(offline.dir)), must(os.ReadDir(offline.work))...); len(files) != 1 {
			t.Errorf("verifying left files behind: %v", files)
		}

		var body []byte
		check(stored.DB().QueryRow(`SELECT body FROM sayso_events WHERE seq = 4`).Scan(&body))
		must(stored.DB().Exec(`UPDATE sayso_events SET body = $1 WHERE seq = 4`, []byte(strings.Replace(string(body), "mine", "ours", 1))))
		h.run("audit", "verify").exits(1).says("FAILED")
		h.run("audit", "export").exits(1).says("does not verify")
		if report := decode[audit.Report](t, h.run("audit", "verify", "--json").exits(1).stdout); report.Problems[0].Seq != 4 {
			t.Errorf("%+v", report)
		}
	})
}

func TestTheBackupCommandAndTheDefaultKey(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	for _, args := range [][]string{{"audit", "verify"}, {"audit", "export"}, {"backup", "new.db"}, {"prune", "--before", "2020-01-01"}} {
		h.run(args...).exits(1).says("there is no database at")
	}
	submit(t, h.agentGate(sayso.Options{}), "pay", `{}`)
	kept := h.write("checkpoint", h.run("audit", "checkpoint").exits(0).stdout)
	h.run("backup", "new.db").exits(0).says("Backed up to new.db")
	h.run("backup", "new.db").exits(4).says("never overwrites")
	public := audit.PublicPath(filepath.Join(filepath.Dir(h.dbPath()), store.AuditKeyName))
	h.run("audit", "verify", "--db", "new.db", "--checkpoint", kept, "--key", public).exits(0).says("continues the checkpoint")

	h.ok("token", "create", "--agent", "late")
	later := h.write("later", h.run("audit", "checkpoint").exits(0).stdout)
	h.run("audit", "verify", "--db", "new.db", "--checkpoint", later, "--key", public).exits(1).says("rolled back")
}
