package notify_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/webhook"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/policy"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

const (
	// patience only ends a test that would otherwise hang.
	patience  = 30 * time.Second
	publicURL = "https://sayso.example.com"
	secret    = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	password  = "correct-horse-battery"
)

var rules = policy.Config{
	Reviewers: []policy.Reviewer{
		{Name: "dana", Groups: []string{"finance"}, Email: "dana@example.com", Slack: "UDANA"},
		{Name: "omar", Groups: []string{"finance"}, Email: "omar@example.com", Slack: "UOMAR"},
		{Name: "cfo", Email: "cfo@example.com", Slack: "UCFO"},
		{Name: "intern"},
	},
	Rules: []policy.Rule{
		{Tools: []string{"read"}, Action: policy.Allow},
		{Tools: []string{"wipe"}, Action: policy.Deny},
		{Tools: []string{"pay"}, Action: policy.Ask, Reviewers: []string{"finance"}, ExcludeRequester: true},
		{Tools: []string{"wire"}, Action: policy.Ask, Reviewers: []string{"finance"}, Approvals: 2},
		{
			Tools: []string{"buy"}, Action: policy.Ask, Reviewers: []string{"finance"},
			Timeout: policy.Timeout(time.Hour), OnTimeout: call.Escalate, EscalateTo: []string{"cfo"},
		},
		{Tools: []string{"deploy"}, Action: policy.Ask, Channels: []string{"ops"}},
		{Tools: []string{"deploy"}, When: `has(args.prod)`, Action: policy.Ask, Reviewers: []string{"cfo"}, Channels: []string{"money"}},
		{Tools: []string{"stray"}, Action: policy.Ask, Channels: []string{"added-later"}},
	},
}

// A node is one process on a database.
type node struct {
	*gate.Gate
	t        *testing.T
	clock    *testkit.Clock
	notifier *notify.Notifier
}

// open returns a node that queues, and does not deliver yet.
func open(t *testing.T, location string, channels ...notify.Channel) *node {
	t.Helper()
	n := &node{t: t, clock: new(testkit.Clock)}
	var err error
	n.Gate, err = gate.Open(t.Context(), location, gate.Options{Rules: rules, Clock: n.clock.Now, Logger: slog.New(slog.DiscardHandler)})
	n.check(err)
	t.Cleanup(func() { _ = n.Close() })
	if len(channels) > 0 {
		n.notifier, err = notify.Attach(t.Context(), n.Gate, publicURL, channels)
		n.check(err)
		t.Cleanup(func() { n.notifier.Close(0) })
	}
	return n
}

func (n *node) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) start() *node {
	n.t.Helper()
	n.check(n.notifier.Start())
	return n
}

// finish tries all that is due, and stops.
func (n *node) finish() { n.start().notifier.Close(patience) }

func (n *node) submit(tool, args string) *call.Call {
	return n.request(call.Request{Tool: tool, Args: []byte(args)})
}

func (n *node) request(req call.Request) *call.Call {
	n.t.Helper()
	c, err := n.Submit(n.t.Context(), req)
	n.check(err)
	return c
}

func (n *node) decide(name string, c *call.Call, d call.Decision) *call.Call {
	n.t.Helper()
	c, err := n.As(call.Actor{Role: call.Reviewer, Name: name}).Decide(n.t.Context(), c.ID, d)
	n.check(err)
	return c
}

func (n *node) get(c *call.Call) *call.Call {
	n.t.Helper()
	c, err := n.Get(n.t.Context(), c.ID)
	n.check(err)
	return c
}

func (n *node) decided(c *call.Call) *call.Call {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	c, err := n.Wait(ctx, c.ID, call.Pending)
	n.check(err)
	return c
}

// lose starts an allowed call whose outcome then becomes unknown.
func (n *node) lose() *call.Call {
	n.t.Helper()
	c := n.request(call.Request{Tool: "read", Args: []byte(`{}`), Claim: "mine"})
	c, err := n.Report(n.t.Context(), c.ID, call.Result{Claim: "mine", Unknown: true})
	n.check(err)
	return c
}

func (n *node) scan(query string) (value string) {
	n.t.Helper()
	n.check(gate.StoreOf(n.Gate).DB().QueryRowContext(n.t.Context(), query).Scan(&value))
	return value
}

// failures waits until so many channels are failing.
func (n *node) failures(count int) []notify.Failure {
	n.t.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		failures, err := notify.Failures(n.t.Context(), n.Gate)
		if n.check(err); len(failures) == count {
			return failures
		}
		if time.Since(start) > patience {
			n.t.Fatalf("failing: %v, want %d", failures, count)
		}
	}
}

func next[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(patience):
		t.Fatal("nothing arrived")
	}
	return v
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Errorf("found %q in:\n%s", bad, text)
		}
	}
}

// A post is a webhook that passed the reference verifier.
type post struct {
	id, raw string
	at      time.Time
	Type    string
	Data    struct {
		Notice, URL string
		To          []string
		Masked      bool
		Call        call.Call
	}
}

// receiver returns a webhook channel, and each try that it gets. answer may be nil.
func receiver(t *testing.T, name string, answer http.HandlerFunc) (notify.Channel, <-chan post) {
	posts := make(chan post, 1000)
	verifier, err := standard.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p := post{id: r.Header.Get("webhook-id"), raw: string(body), at: time.Now()}
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &p) != nil {
			t.Errorf("verified %s: %v", body, err)
		}
		if posts <- p; answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return notify.Channel{Name: name, Sender: webhook.Sender{URL: server.URL + "/" + password, Secret: secret}}, posts
}

// summary lists what has arrived, as notice:tool.
func summary(posts <-chan post) string {
	var all []string
	for len(posts) > 0 {
		p := <-posts
		all = append(all, p.Data.Notice+":"+p.Data.Call.Tool)
	}
	return strings.Join(all, " ")
}
