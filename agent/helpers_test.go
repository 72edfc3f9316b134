package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool"
)

func TestMain(m *testing.M) {
	code := testkit.Main(m)
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

var (
	ann   = call.Actor{Role: call.Reviewer, Name: "ann"}
	bob   = call.Actor{Role: call.Reviewer, Name: "bob"}
	yes   = call.Decision{Approved: true}
	no    = call.Decision{Comment: "not now"}
	done  = scripted.Say("Done.")
	query = scripted.Call(agent.AskUser, `{"message":"Which one?"}`)
)

// The tool mail asks, and note and the tools that tests add as job are allowed.
func mail(to string) model.Turn { return scripted.Call("mail", `{"to":"`+to+`"}`) }
func note(to string) model.Turn { return scripted.Call("note", `{"to":"`+to+`"}`) }

var job = scripted.Call("job", `{}`)

type letter struct {
	To string `json:"to"`
}

// A world is a database, and a record of what happened outside it.
type world struct {
	t        *testing.T
	ctx      context.Context
	location string
	clock    testkit.Clock
	options  sayso.Options
	config   agent.Config

	mu      sync.Mutex
	sent    []string
	request *model.Request // the model's latest
}

func onBoth(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) {
		w := &world{t: t, ctx: t.Context(), location: location}
		w.options = sayso.Options{Clock: w.clock.Now, Rules: policy.Config{Rules: []policy.Rule{{Tools: []string{"note", "job"}, Action: policy.Allow}}}}
		w.config.Tools = []tool.Tool{tool.Func("mail", "Mails.", w.send), tool.Func("note", "Notes.", w.send)}
		test(t, w)
	})
}

func (w *world) send(_ context.Context, l letter) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = append(w.sent, l.To)
	return "sent to " + l.To, nil
}

func (w *world) script(turns ...model.Turn) *agent.Agent {
	w.config.Model = scripted.New(turns...)
	return w.open()
}

func (w *world) addJob(fn func(ctx context.Context) (string, error)) {
	w.config.Tools = append(w.config.Tools, tool.Func("job", "", func(ctx context.Context, _ struct{}) (string, error) { return fn(ctx) }))
}

// open returns an agent that shares nothing with earlier ones but the database.
func (w *world) open() *agent.Agent {
	w.t.Helper()
	g, err := sayso.Open(w.ctx, w.location, w.options)
	w.check(err)
	config, inner := w.config, w.config.Model
	config.Model = scripted.Func(func(ctx context.Context, req *model.Request) (*model.Turn, error) {
		w.mu.Lock()
		w.request = req
		w.mu.Unlock()
		return inner.Generate(ctx, req)
	})
	a, err := agent.New(g, config)
	w.check(err)
	w.t.Cleanup(func() {
		a.Shutdown(w.ctx)
		w.check(g.Close())
	})
	return a
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// is returns a check of what a method of the agent returned.
func (w *world) is(status agent.Status, reason ...string) func(*agent.Thread, error) *agent.Thread {
	return func(t *agent.Thread, err error) *agent.Thread {
		w.t.Helper()
		w.check(err)
		if t.Status != status || !strings.Contains(t.Reason, strings.Join(reason, "")) {
			w.t.Fatalf("the thread is %s (%s); want %s %s", t.Status, t.Reason, status, reason)
		}
		return t
	}
}

func (w *world) asks(t *agent.Thread, err error) *agent.Thread {
	w.t.Helper()
	return w.is(agent.AwaitingApproval)(t, err)
}

func (w *world) ends(t *agent.Thread, err error) *agent.Thread {
	w.t.Helper()
	if w.is(agent.AwaitingResponse)(t, err).Answer != done.Text {
		w.t.Fatalf("the thread has no final answer: %+v", t)
	}
	return t
}

func (w *world) refuses(kind error, words string) func(*agent.Thread, error) {
	return func(_ *agent.Thread, err error) {
		w.t.Helper()
		if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
			w.t.Fatalf("got %v; want %v, naming %q", err, kind, words)
		}
	}
}

// decide gives ann's decision on the first pending call.
func (w *world) decide(a *agent.Agent, t *agent.Thread, d call.Decision) (*agent.Thread, error) {
	return a.As(ann).Decide(w.ctx, t.ID, t.Pending[0].ID, d)
}

func (w *world) hasSent(want string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := strings.Join(w.sent, " "); got != want {
		w.t.Errorf("sent %q; want %q", got, want)
	}
}

// told checks every result in the model's latest request. Errors start with "!".
func (w *world) told(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	var got []string
	for _, m := range w.request.Messages {
		for _, r := range m.Results {
			got = append(got, map[bool]string{true: "!"}[r.IsError]+r.Text)
		}
	}
	if len(got) != len(want) {
		w.t.Fatalf("the model was told %q; want %q", got, want)
	}
	for i := range got {
		if start, rest, _ := strings.Cut(want[i], "…"); !strings.HasPrefix(got[i], start) || !strings.Contains(got[i], rest) {
			w.t.Errorf("result %d is %q; want %q", i, got[i], want[i])
		}
	}
}

func (w *world) calls(a *agent.Agent, state call.State) []*call.Call {
	w.t.Helper()
	page, err := a.Gate().List(w.ctx, call.Filter{State: state})
	w.check(err)
	return page.Calls
}

func transcript(t *agent.Thread) (text string) {
	for _, e := range t.Events() {
		text += e.Type + " " + string(e.Data) + "\n"
	}
	return text
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

type sourceFunc func(context.Context) ([]tool.Tool, error)

func (f sourceFunc) Tools(ctx context.Context) ([]tool.Tool, error) { return f(ctx) }
