//go:build unix

package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/testkit"
)

// Each folder of testdata/stored holds what one storage format wrote: a
// database, its calls as they listed, a token that opens nothing else, the
// audit log's public key and a checkpoint. They are never rewritten.

const fixtureConfig = `
reviewers: [{name: dana, groups: [finance]}, {name: omar, groups: [finance]}]
channels: {log: {command: [cat]}}
default: {timeout: never}
rules:
  - {tools: [add_numbers, sync], action: allow}
  - {tools: [wipe], action: deny}
  - {name: payments, tools: [pay], when: args.cents > 100, action: ask, reviewers: [finance], approvals: 2, timeout: never}`

func TestWhatEarlierVersionsStoredOpensWhole(t *testing.T) {
	t.Parallel()
	folders := must(filepath.Glob("testdata/stored/*"))
	if len(folders) == 0 {
		t.Fatal("there are no stored databases")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			dir := must(filepath.Abs(folder))
			read := func(name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))) }
			database := must(io.ReadAll(must(gzip.NewReader(strings.NewReader(read("database.gz"))))))
			h := newHome(t).config(fixtureConfig)
			if strings.HasSuffix(folder, "postgres") {
				h = h.with("SAYSO_DB=" + testkit.Restore(t, string(database)))
			} else {
				h.write(h.dbPath(), string(database))
			}
			verify := []string{"audit", "verify", "--key", filepath.Join(dir, "audit.pub"), "--checkpoint", filepath.Join(dir, "checkpoint")}
			h.ok(verify...)
			want, got := decode[[]call.Call](t, read("calls.json")), h.calls()
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("the calls were\n%+v\nand are\n%+v", want, got)
			}

			// What was waiting can still be decided, with the old token, and goes on.
			provider := h.script(sum, mail, finished)
			for _, c := range h.calls("--state", "pending") {
				h.with("SAYSO_TOKEN="+read("token")).run("approve", c.ID, "--digest", c.Digest).exits(0).says("was approved")
				if c.Thread != "" {
					h.run("run", "--resume", c.Thread).exits(0).says("All done.")
				}
			}
			if told := provider.Results(); len(told) != 2 || told[0].Text != "5" || len(h.outbox()) != 1 {
				t.Errorf("the model heard %+v", told)
			}
			h.ok(verify...)
		})
	}
}

// TestStoreANewFormat writes the folders for the format named in SAYSO_TEST_STORE_FORMAT.
func TestStoreANewFormat(t *testing.T) {
	format := os.Getenv("SAYSO_TEST_STORE_FORMAT")
	if format == "" {
		t.Skip("runs only to keep a new storage format, which SAYSO_TEST_STORE_FORMAT names")
	}
	testkit.Databases(t, func(t *testing.T, db string) {
		h := newHome(t).config(fixtureConfig).with("SAYSO_DB=" + db)
		dir := filepath.Join("testdata", "stored", format+"-"+filepath.Base(t.Name()))
		check(os.MkdirAll(filepath.Dir(dir), 0o755))
		check(os.Mkdir(dir, 0o755))
		keep := func(name, content string) { check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644)) }
		fill(h, db)
		keep("token", h.ok("token", "create", "--reviewer", "dana"))
		keep("calls.json", h.run("list", "--json").exits(0).stdout)
		keep("checkpoint", h.run("audit", "checkpoint").exits(0).stdout)
		keep("audit.pub", h.run("audit", "key").exits(0).stdout)

		var database []byte
		if store.IsPostgres(db) {
			database = []byte(testkit.Dump(t, db))
		} else {
			h.ok("backup", "copy.db")
			database = must(os.ReadFile(filepath.Join(h.work, "copy.db")))
		}
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		must(w.Write(database))
		check(w.Close())
		keep("database.gz", packed.String())
	})
}

// fill leaves one of everything that time alone does not change.
func fill(h *home, db string) {
	t, ctx := h.t, h.t.Context()
	var clock testkit.Clock
	clock.Advance(-48 * time.Hour)
	g := must(sayso.Open(ctx, db, sayso.Options{Rules: must(config.Load(h.configPath())).Config, Agent: "billing", Clock: clock.Now}))
	defer g.Close()
	dana, omar := g.As(call.Actor{Role: call.Reviewer, Name: "dana"}), g.As(call.Actor{Role: call.Reviewer, Name: "omar"})
	run := func(c *call.Call, ok bool) {
		must(g.Claim(ctx, c.ID, call.Claim{Claim: "claim"}))
		must(g.Report(ctx, c.ID, call.Result{Claim: "claim", OK: ok, Output: []byte(`{"n":9007199254740993}`)}))
	}
	run(submit(t, g, "sync", `{"to be":"pruned"}`), true)
	h.ok("prune", "--before", time.Now().Add(-24*time.Hour).UTC().Format(time.RFC3339))

	must(g.Submit(ctx, call.Request{Tool: "sync", Claim: "lost", Key: "key", Join: true, Caller: "gone", Paths: []string{"/srv/a"}}))
	submit(t, g, "wipe", `{}`)
	must(dana.Decide(ctx, submit(t, g, "pay", `{"cents":900}`).ID, call.Decision{Comment: "zu viel", Stop: true}))
	must(g.Cancel(ctx, submit(t, g, "pay", `{"cents":800}`).ID, "no longer wanted"))
	must(omar.Decide(ctx, submit(t, g, "pay", `{"cents":700}`).ID, call.Decision{Approved: true, Args: []byte(`{"cents":600}`)}))
	granted := call.Decision{Approved: true, Grant: &call.GrantTerms{Cover: call.CoverExact}}
	run(must(dana.Decide(ctx, submit(t, g, "other", `{}`).ID, granted)), false)
	must(g.Submit(ctx, call.Request{Tool: "other", Conversation: "other{}", Claim: "host", Release: true}))

	h.script(sum, mail)
	h.run("run", "add and mail").exits(3)
}
