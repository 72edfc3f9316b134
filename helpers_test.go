package sayso_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/policy"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

// A node is a gate under test, with shorthand for the steps that must succeed.
type node struct {
	*sayso.Gate
	t        *testing.T
	location string
	clock    *testkit.Clock
	rules    string
}

const reviewers = `"reviewers":[{"name":"ann","groups":["finance"],"email":"ann@example.com"},{"name":"bob","groups":["finance"]},
	{"name":"cy","groups":["security"]},{"name":"dee","groups":["finance","security"]},{"name":"cfo"}]`

// onBoth runs a test on each database, with rules given as the items of a JSON list.
func onBoth(t *testing.T, rules string, test func(t *testing.T, g node)) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) {
		test(t, node{t: t, location: location, clock: new(testkit.Clock), rules: rules}.another())
	})
}

// another opens the same database as another process would.
func (g node) another() node { return g.under(g.rules) }

func (g node) under(rules string) node {
	g.rules = rules
	return g.with(`{`+reviewers+`,"rules":[`+rules+`]}`, sayso.Options{})
}

func (g node) with(config string, opts sayso.Options) node {
	g.t.Helper()
	opts.Clock, opts.Rules = g.clock.Now, policy.Config{}
	g.check(json.Unmarshal([]byte(config), &opts.Rules))
	gate, err := sayso.Open(g.t.Context(), g.location, opts)
	g.check(err)
	g.t.Cleanup(func() { g.check(gate.Close()) })
	g.Gate = gate
	return g
}

func (g node) restart() node {
	g.check(g.Close())
	return g.another()
}

func (g node) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g node) as(role call.Role, name string) node {
	g.Gate = g.As(call.Actor{Role: role, Name: name, Channel: "test"})
	return g
}

func (g node) by(reviewer string) node { return g.as(call.Reviewer, reviewer) }

func request(tool, args string, changes ...func(*call.Request)) call.Request {
	req := call.Request{Tool: tool, Args: []byte(args)}
	for _, change := range changes {
		change(&req)
	}
	return req
}

// An answer is what the gate returned, to be held to an expectation.
type answer struct {
	t   *testing.T
	c   *call.Call
	err error
}

func (g node) got(c *call.Call, err error) answer { return answer{g.t, c, err} }

func (a answer) is(state call.State, words ...string) *call.Call {
	a.t.Helper()
	if a.err != nil {
		a.t.Fatalf("want %s, got the error: %v", state, a.err)
	}
	if a.c.State != state {
		a.t.Fatalf("want %s, but the call %s (%s)", state, a.c.Status(), a.c.Reason)
	}
	contains(a.t, a.c.Outcome()+" | "+a.c.Reason, words...)
	return a.c
}

func (a answer) fails(kind error, words ...string) {
	a.t.Helper()
	if !errors.Is(a.err, kind) {
		a.t.Fatalf("want the error %q, got %v and %+v", kind, a.err, a.c)
	}
	contains(a.t, a.err.Error(), words...)
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
}

func (g node) submit(tool, args string, changes ...func(*call.Request)) answer {
	return g.got(g.Submit(g.t.Context(), request(tool, args, changes...)))
}

func (g node) get(c *call.Call) answer { return g.got(g.Get(g.t.Context(), c.ID)) }

func (g node) decide(c *call.Call, d call.Decision) answer {
	return g.got(g.Decide(g.t.Context(), c.ID, d))
}

func (g node) approve(c *call.Call) answer {
	return g.decide(c, call.Decision{Approved: true, Digest: c.Digest})
}

func (g node) edit(c *call.Call, args string) answer {
	return g.decide(c, call.Decision{Approved: true, Digest: c.Digest, Args: []byte(args)})
}

func (g node) deny(c *call.Call, comment string) answer {
	return g.decide(c, call.Decision{Comment: comment})
}

func (g node) claim(c *call.Call, claim string) answer {
	return g.got(g.Claim(g.t.Context(), c.ID, call.Claim{Claim: claim}))
}

func (g node) report(c *call.Call, claim string) answer {
	return g.got(g.Report(g.t.Context(), c.ID, call.Result{Claim: claim, OK: true, Output: []byte(`"done"`)}))
}

func (g node) list(f call.Filter) []*call.Call {
	g.t.Helper()
	page, err := g.List(g.t.Context(), f)
	g.check(err)
	return page.Calls
}

// nextPending waits until a call is pending.
func (g node) nextPending() *call.Call {
	g.t.Helper()
	for after := int64(0); ; {
		events, err := g.Events(g.t.Context(), call.EventFilter{After: after, Wait: true})
		g.check(err)
		if pending := g.list(call.Filter{State: call.Pending}); len(pending) > 0 {
			return pending[0]
		}
		after = events[len(events)-1].Seq
	}
}

func claimed(claim string) func(*call.Request) { return func(r *call.Request) { r.Claim = claim } }
func scoped(scope string) func(*call.Request)  { return func(r *call.Request) { r.Scope = scope } }
func keyed(key string) func(*call.Request)     { return func(r *call.Request) { r.Key = key } }
func actingFor(who string) func(*call.Request) { return func(r *call.Request) { r.Requester = who } }
func elsewhere(r *call.Request)                { r.Conversation = "another" }

func joining(caller string) func(*call.Request) {
	return func(r *call.Request) { r.Join, r.Caller = true, caller }
}

// together runs fn n times at once.
func together(n int, fn func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { fn(i) })
	}
	group.Wait()
}

// later runs fn meanwhile, and returns the means to wait for it.
func later[T any](fn func() (T, error)) func() (T, error) {
	var value T
	var err error
	var group sync.WaitGroup
	group.Go(func() { value, err = fn() })
	return func() (T, error) {
		group.Wait()
		return value, err
	}
}

type refund struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

// A till counts the refunds that really happen.
type till struct{ runs atomic.Int32 }

func (l *till) refund(_ context.Context, r refund) (refund, error) {
	l.runs.Add(1)
	return r, nil
}

func (l *till) ran(t *testing.T, want int32) {
	t.Helper()
	if got := l.runs.Load(); got != want {
		t.Errorf("the tool ran %d times; want %d", got, want)
	}
}

func noWait(t *testing.T, key string) context.Context {
	return sayso.With(t.Context(), sayso.CallOptions{Key: key, NoWait: true})
}
