package audit_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/audit"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

// A world is one process's view of a database.
type world struct {
	*testing.T
	location, keyPath string
	clock             *testkit.Clock
	gate, dana, admin *sayso.Gate
	store             *store.Store
	key               *audit.Key
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, location string) *world {
	return (&world{T: t, location: location, keyPath: filepath.Join(t.TempDir(), "key"), clock: new(testkit.Clock)}).node()
}

func worlds(t *testing.T, test func(w *world)) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) { test(open(t, location)) })
}

// node opens the same database and key again.
func (w world) node() *world {
	g := must(sayso.Open(w.Context(), w.location, sayso.Options{Clock: w.clock.Now, Rules: policy.Config{Rules: []policy.Rule{
		{Tools: []string{"read"}, Action: policy.Allow},
		{Tools: []string{"wait"}, Action: policy.Ask, Timeout: policy.Timeout(10000 * time.Hour)},
	}}}))
	w.Cleanup(func() { _ = g.Close() })
	w.gate, w.store = g, gate.StoreOf(g)
	w.dana, w.admin = g.As(call.Actor{Role: call.Reviewer, Name: "dana"}), g.As(call.Actor{Role: call.Admin, Name: "root"})
	w.key = must(audit.OpenKey(w.Context(), w.store, w.keyPath))
	return &w
}

func (w *world) submit(tool, args, key string) *call.Call {
	return must(w.gate.Submit(w.Context(), call.Request{Tool: tool, Args: []byte(args), Key: key, Conversation: rand.Text()}))
}

// pay takes a call through four events: requested, approved, started, finished.
func (w *world) pay(args, output string) *call.Call {
	c := w.submit("pay", args, "")
	must(w.dana.Decide(w.Context(), c.ID, call.Decision{Approved: true, Comment: "fine by me"}))
	return w.finish(c, output)
}

func (w *world) finish(c *call.Call, output string) *call.Call {
	must(w.gate.Claim(w.Context(), c.ID, call.Claim{Claim: "mine"}))
	return must(w.gate.Report(w.Context(), c.ID, call.Result{Claim: "mine", OK: true, Output: []byte(output)}))
}

// pad makes the log longer by n events, in one commit.
func (w *world) pad(n int) {
	err := gate.Update(w.Context(), w.admin, func(tx *gate.Tx) error {
		events := make([]call.Event, n)
		for i := range events {
			events[i].Type = "padding"
		}
		tx.Put(store.Record{ID: store.NewID(store.Document, tx.Now()), State: "document"}, events...)
		return nil
	})
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) agent(turns ...model.Turn) *agent.Agent {
	type note struct {
		Text string `json:"text"`
	}
	echo := func(_ context.Context, n note) (string, error) {
		if n.Text == "lost" {
			return "", tool.ErrUnknown
		}
		return "echo of " + n.Text, nil
	}
	return must(agent.New(w.gate, agent.Config{
		Model: scripted.New(turns...), Tools: []tool.Tool{tool.Func("read", "", echo), tool.Func("wait", "", echo)},
	}))
}

// A sample has a record of every kind. Events 2 to 5 are those of paid.
type sample struct{ paid, pending, grant, token, revoked, thread string }

func (w *world) sample() (s sample) {
	ctx := w.Context()
	s.paid = w.pay(`{"cents":9007199254740993}`, `"receipt"`).ID
	s.pending = w.submit("pay", `{"cents":2}`, "order-2").ID
	granted := w.submit("mail", `{}`, "")
	must(w.dana.Decide(ctx, granted.ID, call.Decision{Approved: true, Grant: &call.GrantTerms{Cover: call.CoverTool, AnyConversation: true, Uses: 1}}))
	s.grant = w.submit("mail", `{}`, "").Grant
	_, kept, err := token.Create(ctx, w.admin, token.Agent, "bot", 0)
	s.token = must(kept, err).ID
	_, ended, err := token.Create(ctx, w.admin, token.Reviewer, "dana", time.Hour)
	s.revoked = must(ended.ID, errors.Join(err, token.Revoke(ctx, w.admin, ended.ID)))
	must(token.CreateForCall(ctx, w.admin, "dana", s.pending, time.Hour))
	s.thread = must(w.agent(scripted.Call("read", `{"text":"a"}`), scripted.Say("Done.")).Start(ctx, "Go.")).ID
	return s
}

func (w *world) seal() string { return must(audit.Seal(w.Context(), w.store, w.key)) }

func (w *world) verify(checkpoint string) *audit.Report {
	return must(audit.Verify(w.Context(), w.store, w.key.Public, audit.Options{Checkpoint: checkpoint}))
}

// sql changes the database behind the gate's back. ? takes the next argument.
func (w *world) sql(query string, args ...any) {
	w.Helper()
	for i := 1; strings.Contains(query, "?"); i++ {
		query = strings.Replace(query, "?", fmt.Sprintf("$%d", i), 1)
	}
	if _, err := w.store.DB().Exec(query, args...); err != nil {
		w.Fatal(err)
	}
}

func (w *world) entry(seq int64) store.Entry {
	return must(w.store.Log(w.Context(), store.LogQuery{EventFilter: call.EventFilter{After: seq - 1, Limit: 1}}))[0]
}

func (w *world) rewrite(seq int64, from, to string) []byte {
	w.Helper()
	body := string(w.entry(seq).Body)
	if !strings.Contains(body, from) {
		w.Fatalf("event %d has no %q: %s", seq, from, body)
	}
	changed := []byte(strings.Replace(body, from, to, 1))
	w.sql(`UPDATE sayso_events SET body = ? WHERE seq = ?`, changed, seq)
	return changed
}

// shift renumbers the events from seq on.
func (w *world) shift(seq, by int64) {
	w.sql(`UPDATE sayso_events SET seq = -seq WHERE seq >= ?`, seq)
	w.sql(`UPDATE sayso_events SET seq = ? - seq WHERE seq < 0`, by)
}

// rollBack removes the events after seq, which must leave no record in part.
func (w *world) rollBack(seq int64) {
	w.sql(`DELETE FROM sayso_records WHERE id IN (SELECT subject FROM sayso_events WHERE seq > ?)`, seq)
	w.sql(`DELETE FROM sayso_events WHERE seq > ?`, seq)
	if w.store.Dialect() == "postgres" {
		w.sql(`UPDATE sayso_head SET seq = ?`, seq)
	}
}

func wantSound(t testing.TB, r *audit.Report) {
	t.Helper()
	if !r.OK || len(r.Problems) > 0 {
		t.Fatalf("a sound log does not verify: %+v", r)
	}
}

func wantProblem(t testing.TB, r *audit.Report, texts ...string) {
	t.Helper()
	all := string(must(json.Marshal(r.Problems)))
	for _, text := range texts {
		if r.OK || !strings.Contains(all, text) {
			t.Errorf("want the problem %q; ok is %v, with %s", text, r.OK, all)
		}
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("want an error with %q, got %v", text, err)
	}
}
