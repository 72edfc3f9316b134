package audit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/model/scripted"
)

func (w *world) prune(before time.Time) agent.PruneReport {
	return must(agent.Prune(w.Context(), w.admin, agent.PruneOptions{Before: before}))
}

// cutOff returns a date between all that has happened and all that will.
func (w *world) cutOff() time.Time {
	w.clock.Advance(2 * time.Second)
	return w.clock.Now().Add(-time.Second)
}

func TestPruneErasesSettledWorkAndNothingElse(t *testing.T) {
	worlds(t, func(w *world) {
		ctx := w.Context()
		paid := w.pay(`{"to":"GONE"}`, `"GONE"`)
		denied := w.submit("refund", `{"to":"GONE"}`, "")
		must(w.dana.Decide(ctx, denied.ID, call.Decision{Comment: "GONE"}))
		edited := w.submit("pay", `{}`, "")
		must(w.dana.Decide(ctx, edited.ID, call.Decision{Approved: true, Args: []byte(`{"to":"GONE"}`)}))
		w.finish(edited, `1`)
		read := func(text string) *agent.Agent {
			return w.agent(scripted.Call("read", `{"text":"`+text+`"}`), scripted.Say(text), scripted.Say(text))
		}
		idle := must(read("GONE").Start(ctx, "GONE"))
		failed := must(w.agent().Start(ctx, "GONE"))
		waiting := w.agent(scripted.Call("read", `{"text":"KEPT-sibling"}`), scripted.Call("wait", `{"text":"KEPT-paused"}`), scripted.Say("Done."))
		stopped := must(w.agent(scripted.Call("wait", `{"text":"GONE"}`)).Start(ctx, "GONE"))
		must(agent.Cancel(ctx, w.admin, stopped.ID, ""))

		w.submit("wait", `{"to":"KEPT-pending"}`, "")
		w.submit("read", `{"to":"KEPT-approved"}`, "")
		unknown := w.submit("read", `{"to":"KEPT-unknown"}`, "")
		must(w.gate.Claim(ctx, unknown.ID, call.Claim{Claim: "mine"}))
		must(w.gate.Cancel(ctx, unknown.ID, ""))
		late := w.submit("read", `{"to":"KEPT-late"}`, "")
		w.finish(must(w.gate.Submit(ctx, call.Request{Tool: "read", Join: true, Caller: "gone away"})), `"KEPT-undelivered"`)
		paused := must(waiting.Start(ctx, "Go."))
		must(w.agent(scripted.Call(agent.AskUser, `{"message":"KEPT-question"}`)).Start(ctx, "Go."))
		must(read("lost").Start(ctx, "KEPT-with-unknown-call"))
		revived := must(read("KEPT-revived").Start(ctx, "Go."))
		checkpoint, before := w.seal(), w.cutOff()
		w.finish(late, `1`)
		must(read("KEPT-revived").Respond(ctx, revived.ID, "More.", 0))
		w.pay(`{"to":"KEPT-new"}`, `1`)

		want, full := agent.PruneReport{Calls: 5, Threads: 3, KeptCalls: 5, KeptThreads: 4}, w.export()
		if got := must(agent.Prune(ctx, w.admin, agent.PruneOptions{Before: before, DryRun: true})); got != want || w.export() != full {
			w.Fatalf("a dry run gave %+v, want %+v and no change", got, want)
		}
		if got := w.prune(before); got != want {
			w.Fatalf("got %+v, want %+v", got, want)
		}
		if got := w.prune(before); got != (agent.PruneReport{KeptCalls: 5, KeptThreads: 4}) {
			w.Errorf("a second run gave %+v", got)
		}
		text := w.export()
		if strings.Contains(text, "GONE") || strings.Count(text, "KEPT") != strings.Count(full, "KEPT") {
			w.Errorf("after pruning the log holds %s", text)
		}
		if r := w.verify(checkpoint); !r.OK || r.Pruned != 8 {
			w.Errorf("%+v", r)
		}
		wantSound(w, must(w.verifyExport(text, checkpoint)))

		for _, n := range []*world{w, w.node()} {
			page := must(n.admin.List(ctx, call.Filter{}))
			if shown := must(json.Marshal(page)); len(page.Damaged) > 0 || len(page.Calls) != 15 || bytes.Contains(shown, []byte("GONE")) {
				w.Errorf("the list of %d is %s", len(page.Calls), shown)
			}
			if c := must(n.admin.Get(ctx, paid.ID)); !c.Pruned || c.Status() != "was approved by dana and succeeded" || c.Digest != paid.Digest {
				w.Errorf("%+v", c)
			}
			if c := must(n.admin.Get(ctx, edited.ID)); c.Message != "pay ran. Its arguments and any result have since been erased" {
				w.Errorf("the model is told %q", c.Message)
			}
			for _, id := range []string{idle.ID, failed.ID, stopped.ID} {
				if t := must(agent.Get(ctx, n.admin, id)); t.Status != agent.Stopped || len(t.Events()) > 0 {
					w.Errorf("%+v", t)
				}
			}
		}
		_, err := read("GONE").Respond(ctx, idle.ID, "More.", 0)
		wantError(w, err, "pruned")
		if t := must(waiting.As(w.dana.Actor()).Decide(ctx, paused.ID, paused.Pending[0].ID, call.Decision{Approved: true})); t.Answer != "Done." {
			w.Errorf("a paused thread did not go on: %+v", t)
		}
		wantSound(w, w.verify(""))
	})
}

func TestAPrunedKeyStillNeverRunsTwice(t *testing.T) {
	worlds(t, func(w *world) {
		runs := 0
		wrap := func(g *sayso.Gate) func(context.Context, map[string]int) (int, error) {
			return sayso.Wrap(g, "read", func(context.Context, map[string]int) (int, error) { runs++; return 7, nil })
		}
		ctx := sayso.With(w.Context(), sayso.CallOptions{Key: "A7"})
		must(wrap(w.gate)(ctx, map[string]int{"cents": 1}))
		w.prune(w.cutOff())
		for _, g := range []*sayso.Gate{w.gate, w.node().gate} {
			_, err := wrap(g)(ctx, map[string]int{"cents": 1})
			wantError(w, err, "pruned")
			if _, err = wrap(g)(ctx, map[string]int{"cents": 2}); !errors.Is(err, call.ErrConflict) || runs != 1 {
				w.Errorf("%d runs; other content gave %v", runs, err)
			}
		}
	})
}

func TestPruneCanBeInterruptedAndRaced(t *testing.T) {
	worlds(t, func(w *world) {
		var group sync.WaitGroup
		for range 150 {
			group.Go(func() { w.finish(w.submit("read", `{}`, ""), `1`) })
		}
		group.Wait()
		before := w.cutOff()
		ctx, cancel := context.WithCancel(w.Context())
		part, err := agent.Prune(ctx, w.admin, agent.PruneOptions{Before: before, Progress: func(agent.PruneReport) { cancel() }})
		if !errors.Is(err, context.Canceled) || part.Calls == 0 || part.Calls == 150 {
			w.Fatalf("%+v, %v", part, err)
		}
		wantSound(w, w.verify(""))
		var rest [2]agent.PruneReport
		for i, n := range []*world{w, w.node()} {
			group.Go(func() { rest[i] = n.prune(before) })
		}
		group.Wait()
		if r := w.verify(w.seal()); !r.OK || r.Pruned != 150 || part.Calls+rest[0].Calls+rest[1].Calls != 150 {
			w.Errorf("%+v after %+v and %+v", r, part, rest)
		}
	})
}

func TestPruneHidesNoDamageAndIsForAdministrators(t *testing.T) {
	worlds(t, func(w *world) {
		w.pay(`{}`, `1`)
		w.sql(`UPDATE sayso_events SET content = NULL WHERE seq = 2`)
		for _, g := range []*sayso.Gate{w.gate, w.dana} {
			if _, err := agent.Prune(w.Context(), g, agent.PruneOptions{Before: w.cutOff()}); !errors.Is(err, call.ErrForbidden) {
				w.Errorf("as %v: %v", g.Actor(), err)
			}
		}
		if got := w.prune(w.cutOff()); got != (agent.PruneReport{Damaged: 1}) {
			w.Errorf("%+v", got)
		}
		wantProblem(w, w.verify(""), "event 2 (of")
	})
}

// Sizes vary so that content lies in pages of every kind, and moves between them.
func TestPrunedBytesLeaveTheDatabaseFiles(t *testing.T) {
	t.Parallel()
	w := open(t, testkit.SQLite(t))
	w.node() // another process keeps the files open
	const rounds, calls = 3, 300
	random := rand.New(rand.NewPCG(1, 2))
	var later [rounds][]*call.Call
	for i := range calls {
		round := random.IntN(rounds)
		text := strings.Repeat(fmt.Sprintf("SECRET%d-", round), 1+random.IntN([]int{10, 60, 1200}[i%3]))
		c := must(w.gate.Submit(t.Context(), call.Request{Tool: "read", Scope: strings.Repeat("s", random.IntN(1500)), Args: []byte(`{"text":"` + text + `"}`)}))
		later[round] = append(later[round], c)
	}
	held := func(round int) (n int) {
		for _, path := range must(filepath.Glob(w.location + "*")) {
			n += bytes.Count(must(os.ReadFile(path)), fmt.Appendf(nil, "SECRET%d", round))
		}
		return n
	}
	for round, calls := range later {
		for _, c := range calls {
			must(w.gate.Cancel(t.Context(), c.ID, fmt.Sprintf("SECRET%d", round)))
		}
		if held(round) == 0 {
			t.Fatal("the search finds nothing even before pruning")
		}
		if got := w.prune(w.cutOff()); got.Calls != len(calls) {
			t.Fatalf("%+v", got)
		}
		if n := held(round); n > 0 {
			t.Errorf("round %d left %d copies", round, n)
		}
	}
	wantSound(t, w.verify(w.seal()))
}
