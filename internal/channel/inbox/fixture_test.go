package inbox_test

import (
	"context"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/demo"
	"github.com/sayso/sayso/internal/signin"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/server"
)

func TestMain(m *testing.M) {
	code := testkit.Main(m)
	closeChromium()
	os.Exit(code)
}

// patience only ends a test that would otherwise hang.
const patience = 60 * time.Second

var team = policy.Config{
	Reviewers: []policy.Reviewer{
		{Name: "dana", Groups: []string{"finance"}, Email: "dana@example.com"},
		{Name: "omar", Groups: []string{"finance"}, Email: "omar@example.com"},
		{Name: "kim", Groups: []string{"security"}, Email: "kim@example.com"},
	},
	Rules: append([]policy.Rule{
		{Name: "large payments", Tools: []string{"pay"}, Action: policy.Ask, Reviewers: []string{"finance"}, Approvals: 2, Timeout: policy.Timeout(time.Hour)},
		{Name: "keys", Tools: []string{"rotate_key"}, Action: policy.Ask, Reviewers: []string{"security"}, ExcludeRequester: true},
		{Name: "huge refunds", Tools: []string{"refund"}, When: "args.cents > 100000", Action: policy.Deny},
		{Name: "hasty", Tools: []string{"hasty"}, Action: policy.Ask, Timeout: policy.Timeout(time.Minute)},
	}, demo.Rules.Rules...),
}

// A site is a server with the demo's agent. Its gate acts as the agent "bot".
type site struct {
	t     testing.TB
	ctx   context.Context
	gate  *sayso.Gate
	loop  *agent.Agent
	clock *testkit.Clock
	// url includes the prefix.
	url string
}

type setup struct {
	database string
	tls      bool
	// options may change the server's, knowing its address.
	options func(o *server.Options, address string)
}

// newSite mounts under a prefix, so that every test also shows that nothing escapes it.
func newSite(t testing.TB, with ...setup) *site {
	set := append(with, setup{})[0]
	if set.database == "" {
		set.database = testkit.SQLite(t)
	}
	s := &site{t: t, ctx: t.Context(), clock: new(testkit.Clock)}
	s.gate = must(sayso.Open(s.ctx, set.database, sayso.Options{
		Rules: team, Agent: "bot", Clock: s.clock.Now, MaxPending: 1 << 20, Logger: slog.New(slog.DiscardHandler),
	}))
	s.loop = must(agent.New(s.gate, agent.Config{Model: demo.Model, Tools: must(demo.Tools(t.TempDir()))}))
	mux := http.NewServeMux()
	host := httptest.NewUnstartedServer(mux)
	if set.tls {
		host.StartTLS()
	} else {
		host.Start()
	}
	opts := server.Options{Agent: s.loop, Prefix: "/approvals", AuditKey: filepath.Join(t.TempDir(), "key")}
	if s.url = host.URL + opts.Prefix; set.options != nil {
		set.options(&opts, s.url)
	}
	srv := must(server.New(s.gate, opts))
	mux.Handle("/approvals/", srv)
	stopped := make(chan error)
	go func() { stopped <- srv.Run(s.ctx) }()
	t.Cleanup(func() {
		check(<-stopped)
		host.CloseClientConnections()
		host.Close()
		check(s.gate.Close())
	})
	return s
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func (s *site) ask(tool, args string) *call.Call {
	return s.submit(call.Request{Tool: tool, Args: []byte(args)})
}

func (s *site) submit(r call.Request) *call.Call { return must(s.gate.Submit(s.ctx, r)) }

func (s *site) as(name string) *sayso.Gate {
	return s.gate.As(call.Actor{Role: call.Reviewer, Name: name, Channel: "cli"})
}

func (s *site) now(c *call.Call) *call.Call { return must(s.as("dana").Get(s.ctx, c.ID)) }

// is checks the state of a call, and returns the call as it stands.
func (s *site) is(c *call.Call, state call.State) *call.Call {
	s.t.Helper()
	if c = s.now(c); c.State != state {
		s.t.Fatalf("%s %s is %s, want %s", c.Tool, c.Args, c.State, state)
	}
	return c
}

// askTogether returns a thread whose one turn holds two calls.
func (s *site) askTogether() *agent.Thread {
	turn := scripted.Together(scripted.Call("divide", `{"a":3,"b":4}`), scripted.Call("delete_resource", `{"id":"staging-db"}`))
	loop := must(agent.New(s.gate, agent.Config{Name: "pair", Model: scripted.New(turn), Tools: must(demo.Tools(s.t.TempDir()))}))
	return must(loop.Start(s.ctx, "Work it out, then tidy up."))
}

// lose makes a call whose outcome is unknown.
func (s *site) lose() *call.Call {
	c := s.submit(call.Request{Tool: "restart_service", Args: []byte(`{"service":"mail"}`), Claim: "mine"})
	return must(s.gate.Report(s.ctx, c.ID, call.Result{Claim: "mine", Unknown: true}))
}

func (s *site) link(name string) string {
	return must(signin.NewLink(s.ctx, s.gate, s.url, name, time.Hour))
}

func (s *site) mailPath(name string, c *call.Call) string {
	return "/mail/" + must(token.CreateForCall(s.ctx, s.gate, name, c.ID, time.Hour))
}

// A client is a browser without script.
type client struct {
	*site
	http *http.Client
}

func (s *site) stranger() *client {
	return &client{s, &http.Client{Jar: must(cookiejar.New(nil)), Timeout: patience}}
}

func (s *site) signIn(name string) *client {
	s.t.Helper()
	c := s.stranger()
	c.post(s.link(name), nil).is(200).says("Waiting for you")
	return c
}

// An answer is the last response, after redirects.
type answer struct {
	*http.Response
	t    testing.TB
	body string
}

// do takes a whole address or a path of the inbox, and pairs of a header and its value.
func (c *client) do(method, path string, form url.Values, headers ...string) answer {
	if strings.HasPrefix(path, "/") {
		path = c.url + path
	}
	req := must(http.NewRequest(method, path, strings.NewReader(form.Encode())))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp := must(c.http.Do(req))
	defer resp.Body.Close()
	return answer{resp, c.t, string(must(io.ReadAll(resp.Body)))}
}

func (c *client) get(path string, headers ...string) answer {
	return c.do("GET", path, nil, headers...)
}

func (c *client) post(path string, form url.Values, headers ...string) answer {
	return c.do("POST", path, form, headers...)
}

func (a answer) is(status int) answer {
	a.t.Helper()
	if a.StatusCode != status {
		a.t.Fatalf("%s gives %d, want %d:\n%s", a.Request.URL.Path, a.StatusCode, status, a.text())
	}
	return a
}

var (
	tags     = regexp.MustCompile(`<[^>]*>`)
	forms    = regexp.MustCompile(`(?s)<form.*?</form>`)
	controls = regexp.MustCompile(`(?s)<input type="hidden" name="(\w+)" value="([^"]*)"|<textarea[^>]* name="(\w+)"[^>]*>\n(.*?)</textarea>`)
)

func (a answer) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(a.body, ""))), " ")
}

func (a answer) says(texts ...string) answer {
	a.t.Helper()
	for _, want := range texts {
		if !strings.Contains(a.text(), want) {
			a.t.Fatalf("missing %q in:\n%.3000s", want, a.text())
		}
	}
	return a
}

// lacks looks at the markup too.
func (a answer) lacks(texts ...string) answer {
	a.t.Helper()
	for _, bad := range texts {
		if strings.Contains(a.body, bad) || strings.Contains(a.text(), bad) {
			a.t.Fatalf("found %q in:\n%.3000s", bad, a.text())
		}
	}
	return a
}

// form returns what a browser would send of the first form whose markup holds
// marker, with pairs of a field and its value set.
func (a answer) form(marker string, set ...string) url.Values {
	a.t.Helper()
	for _, form := range forms.FindAllString(a.body, -1) {
		if !strings.Contains(form, marker) {
			continue
		}
		values := url.Values{}
		for _, m := range controls.FindAllStringSubmatch(form, -1) {
			values.Add(m[1]+m[3], strings.ReplaceAll(html.UnescapeString(m[2]+m[4]), "\n", "\r\n"))
		}
		for i := 0; i < len(set); i += 2 {
			values.Set(set[i], set[i+1])
		}
		return values
	}
	a.t.Fatalf("no form with %q in:\n%.3000s", marker, a.text())
	return nil
}

// decide sends the form of a call's page.
func (c *client) decide(target *call.Call, action string, set ...string) answer {
	c.t.Helper()
	path := "/calls/" + target.ID
	return c.post(path, c.get(path).is(200).form(target.ID, append(set, "action", action)...))
}
