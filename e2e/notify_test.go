//go:build unix

package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/slackserver"
	"github.com/sayso/sayso/internal/testkit/smtpserver"
	"github.com/sayso/sayso/model/scripted"
)

const (
	webhookSecret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	notifiedDana  = "reviewers: [{name: dana, email: dana@example.com, slack: UDANA}]\n"
)

// A webhookReceiver passes on the bodies that the reference verifier accepts.
type webhookReceiver struct {
	t      *testing.T
	config string
	down   atomic.Bool
	bodies chan string
}

func newWebhookReceiver(t *testing.T) *webhookReceiver {
	r := &webhookReceiver{t: t, bodies: make(chan string, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if must(standard.NewWebhook(webhookSecret)).Verify(body, req.Header) != nil {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			r.bodies <- string(body)
		}
	}))
	t.Cleanup(server.Close)
	r.config = fmt.Sprintf("channels:\n  hook: {webhook: %q, secret: \"${HOOK_SECRET}\"}\n", server.URL+"/private-path")
	return r
}

func (r *webhookReceiver) next(wanted ...string) {
	r.t.Helper()
	select {
	case body := <-r.bodies:
		contains(r.t, body, wanted...)
	case <-time.After(patience):
		r.t.Fatalf("no webhook with %q", wanted)
	}
}

// program writes a shell script, and returns its path.
func (h *home) program(path, script string) string {
	path = h.write(path, "#!/bin/sh\n"+script+"\n")
	check(os.Chmod(path, 0o700))
	return path
}

// withDesktop puts a stand-in for the desktop's notifier on PATH. It writes its
// arguments, one a line, to the file that is returned.
func (h *home) withDesktop() (*home, string) {
	dir, shown := filepath.Join(h.dir, "desktop"), filepath.Join(h.dir, "shown")
	for _, name := range []string{"notify-send", "osascript"} {
		h.program(filepath.Join(dir, name), `{ printf '%s\n' "$@"; env; } > "$HOME/showing" && mv "$HOME/showing" "$HOME/shown"`)
	}
	return h.with("PATH=" + dir + ":" + bin + ":/usr/bin:/bin"), shown
}

func awaitFile(t *testing.T, path string) string {
	t.Helper()
	for start := time.Now(); time.Since(start) < patience; time.Sleep(10 * time.Millisecond) {
		if data, err := os.ReadFile(path); err == nil {
			return string(data)
		}
	}
	t.Fatalf("%s never appeared", path)
	return ""
}

func TestAServerAnnouncesOnEveryChannelAndTakesAnswersFromSlack(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, slack, smtp := newWebhookReceiver(t), slackserver.Start(t), smtpserver.Start(t, smtpserver.Options{})
		h := newHome(t).with("SAYSO_DB="+db, "HOOK_SECRET="+webhookSecret,
			"SAYSO_SLACK_BOT_TOKEN="+slackserver.BotToken, "SAYSO_SLACK_APP_TOKEN="+slackserver.AppToken)
		h.program(filepath.Join(filepath.Dir(h.configPath()), "push.sh"), `{ cat; env; echo "$1"; } > "$HOME/pushing" && mv "$HOME/pushing" "$HOME/pushed"`)
		h.config(notifiedDana + hook.config + fmt.Sprintf(`  finance: {slack: "#finance"}
  mail: {email: true}
  phone: {command: [./push.sh, "$HOME; *"]}
slack: {api_url: %q}
smtp: {host: %q, port: %d, from: sayso@example.com}
public_url: https://sayso.example.com
`, slack.URL, smtp.Config.Host, smtp.Config.Port))
		agent, s := h.ok("token", "create", "--agent", "billing"), h.serve()
		c := decode[call.Call](t, s.do(agent, "POST", "/v1/calls", `{"tool":"pay","args":{"cents":4200}}`).is(200))

		hook.next(`"type":"call.pending"`, c.ID)
		pushed := awaitFile(t, filepath.Join(h.dir, "pushed"))
		contains(t, pushed, `"args":{"cents":4200}`, "\n$HOME; *\n")
		lacks(t, pushed, "SAYSO_")
		link := regexp.MustCompile(`https://sayso.example.com/mail/(\w+)`).FindStringSubmatch((<-smtp.Mails).Text)[1]
		s.do(link, "GET", "/v1/calls/"+c.ID, "").is(401)

		slack.Click(slack.Next("chat.postMessage", "cents: 4200"), "UDANA", "approve")
		contains(t, s.do(agent, "GET", "/v1/calls/"+c.ID+"?wait=30s", "").is(200), `"state":"approved"`)
		slack.Next("chat.update", "approved by dana")
		hook.next(`"type":"call.settled"`)
		s.signal(syscall.SIGTERM)
		lacks(t, s.wait().exits(0).stderr, "failing", "ERROR", link, "xoxb", "whsec")
	})
}

func TestAFailingChannelShowsInTheMetricsUntilItRecovers(t *testing.T) {
	t.Parallel()
	hook := newWebhookReceiver(t)
	hook.down.Store(true)
	h := newHome(t).with("HOOK_SECRET=" + webhookSecret).config(hook.config + "  finance: {slack: \"#finance\"}\nslack: {api_url: \"http://127.0.0.1:1\"}\n")
	agent, s := h.ok("token", "create", "--agent", "billing"), h.serve()
	s.do(agent, "POST", "/v1/calls", `{"tool":"pay","args":{}}`).is(200)
	s.expect(`"a channel is failing","channel":"hook".*503`)
	contains(t, s.do(agent, "GET", "/metrics", "").is(200), `sayso_channel_failures{channel="hook"}`, `sayso_channel_failures{channel="finance"} 1`)
	hook.down.Store(false)
	hook.next("call.pending")
	s.do(agent, "POST", "/v1/calls", `{"tool":"second","args":{}}`).is(200)
	hook.next("second")
	lacks(t, s.do(agent, "GET", "/metrics", "").is(200), `channel="hook"`)
	lacks(t, s.output(), "private-path", webhookSecret)
}

func TestWithoutChannelsThereIsNoQueue(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.script(scripted.Call("divide", `{"a":3,"b":4}`))
	h.run("run", "divide").exits(3)
	db := must(sql.Open("sqlite", h.dbPath()))
	defer db.Close()
	var tables int
	if check(db.QueryRow(`SELECT count(*) FROM sqlite_schema WHERE name LIKE 'river%'`).Scan(&tables)); tables > 0 {
		t.Errorf("%d tables of the queue", tables)
	}
}

func init() {
	programs["notes-mcp"] = func() int {
		s := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
		s.AddTool(&mcp.Tool{Name: "note", InputSchema: map[string]any{"type": "object"}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "noted"}}}, nil
			})
		check(s.Run(context.Background(), &mcp.StdioTransport{}))
		return 0
	}
}

// waiters start each door with a call that has to wait.
var waiters = map[string]func(h *home) *process{
	"hook": func(h *home) *process { return h.startHook(h.bashInput("echo '<b>waits</b>'"), "claude") },
	"exec": func(h *home) *process { return h.start("exec", "--", "echo", "<b>waits</b>") },
	"mcp": func(h *home) *process {
		p := h.start("mcp", "--", "notes-mcp")
		p.send(mcpHello + `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"note","arguments":{"text":"<b>waits</b>"}}}` + "\n")
		return p
	},
	"run": func(h *home) *process {
		h.script(scripted.Call("send_email", `{"to":"ann@example.com","subject":"<b>waits</b>","body":"x"}`), scripted.Say("Done."))
		return h.start("run", "--wait", "mail")
	},
}

func eachWaiter(t *testing.T, test func(t *testing.T, wait func(*home) *process)) {
	t.Parallel()
	for name, wait := range waiters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, wait)
		})
	}
}

func TestAWaitingDoorSendsItsOwnNoticesAndHearsSlack(t *testing.T) {
	eachWaiter(t, func(t *testing.T, wait func(*home) *process) {
		hook, slack := newWebhookReceiver(t), slackserver.Start(t)
		h, shown := newHome(t).with("HOOK_SECRET=" + webhookSecret).withDesktop()
		h.config(notifiedDana + hook.config + fmt.Sprintf("  me: {slack: \"#me\"}\nslack: {api_url: %q, bot_token: %s, app_token: %s}\n",
			slack.URL, slackserver.BotToken, slackserver.AppToken))
		p := wait(h)
		hook.next("call.pending")
		slack.Click(slack.Next("chat.postMessage", "<b>waits</b>"), "UDANA", "approve")
		if p.cmd.Args[1] == "mcp" {
			p.expect("noted")
			check(p.stdin.Close())
		}
		p.wait().exits(0)
		hook.next("call.settled")
		lacks(t, slack.Next("chat.update", "approved by dana").Raw, "button")
		if _, err := os.Stat(shown); err == nil {
			t.Error("the desktop was told too")
		}
	})
}

func TestARequestThatNobodyWouldSeeReachesTheDesktop(t *testing.T) {
	eachWaiter(t, func(t *testing.T, wait func(*home) *process) {
		hook := newWebhookReceiver(t)
		hook.down.Store(true)
		for name, h := range map[string]*home{
			"no channel":        newHome(t).with("SAYSO_EXTRA=1"),
			"a missing secret":  newHome(t).config(hook.config),
			"a failing channel": newHome(t).config(hook.config).with("HOOK_SECRET=" + webhookSecret),
		} {
			h, shown := h.withDesktop()
			p := wait(h)
			text := awaitFile(t, shown)
			contains(t, name+"\n"+text, "\n--\nsayso: Approval needed: ", "waits", "sayso review")
			if lacks(t, text, "SAYSO_"); strings.HasPrefix(text, "--app-name") {
				lacks(t, text, "<b>")
			}
			p.kill()
		}
	})
}

func TestADoorLeavesTheSendingToItsServer(t *testing.T) {
	t.Parallel()
	hook := newWebhookReceiver(t)
	server := newHome(t).with("HOOK_SECRET=" + webhookSecret).config(notifiedDana + hook.config)
	h, shown := newHome(t).with("SAYSO_TOKEN="+server.ok("token", "create", "--agent", "laptop"), "SAYSO_URL="+server.serve().url).withDesktop()
	p := waiters["hook"](h)
	hook.next("call.pending")
	server.reviewer("dana").ok("deny", server.calls()[0].ID)
	p.wait().says("denied by a human reviewer")
	for _, path := range []string{shown, h.dbPath()} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s was made", path)
		}
	}
}

func TestChangingAChannelsProgramAsks(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	push := h.program("push.sh", "exit 0")
	h.config(fmt.Sprintf("channels: {phone: {command: [%q]}}\nrules: [{tools: [Write], action: allow}]", push))
	h.tryHook(h.hookInput("Write", fields{"file_path": push + ".txt", "content": "x"})).hookSays("silent")
	h.tryHook(h.hookInput("Write", fields{"file_path": push, "content": "x"})).says("still waiting for a person")
}

func TestWhatAProcessCannotSendIsSentByOneThatCan(t *testing.T) {
	t.Parallel()
	hook := newWebhookReceiver(t)
	h := newHome(t).config(notifiedDana + hook.config)
	h.script(scripted.Call("divide", `{"a":3,"b":4}`))
	h.run("run", "divide").exits(3).says("HOOK_SECRET is not set")
	h.with("HOOK_SECRET=" + webhookSecret).serve()
	hook.next("call.pending", "divide")
	h.reviewer("dana").ok("deny", h.calls()[0].ID, "-m", "not today")
	hook.next("call.settled", "not today")
}

func TestOpenSendsNoticesWhileItServesTheInbox(t *testing.T) {
	t.Parallel()
	hook := newWebhookReceiver(t)
	h, browser := newHome(t).config(hook.config).withBrowser()
	h.script(scripted.Call("divide", `{"a":3,"b":4}`))
	h.run("run", "divide").exits(3)
	h.with("HOOK_SECRET=" + webhookSecret).start("open")
	hook.next("call.pending", "divide")
	opened, person := browser.expect(signInLink), newVisitor(t)
	person.do("POST", opened[0], nil).is(200)
	person.approve(opened[1]).is(200)
	hook.next("call.settled")
}

func TestAServerAnnouncesTheCallsOfAGoProgram(t *testing.T) {
	t.Parallel()
	hook := newWebhookReceiver(t)
	h := newHome(t).config(hook.config).with("HOOK_SECRET=" + webhookSecret)
	h.serve()
	g := must(sayso.Open(t.Context(), h.dbPath(), sayso.Options{}))
	defer g.Close()
	c := must(g.Submit(t.Context(), call.Request{Tool: "pay"}))
	hook.next("call.pending", c.ID)
}

func TestNotifyTestExplainsEachFailure(t *testing.T) {
	t.Parallel()
	hook, smtp := newWebhookReceiver(t), smtpserver.Start(t, smtpserver.Options{})
	h, shown := newHome(t).withDesktop()
	h.run("notify", "test").exits(0).says("desktop: ok")
	contains(t, awaitFile(t, shown), "this channel works")
	h.with("PATH="+bin).run("notify", "test").exits(1).says("desktop notifications need", "not found in $PATH")

	loud := h.program("loud", `echo "refused: $1" >&2; exit 7`)
	slow := h.program("slow", `sleep 600`)
	h.config(notifiedDana + hook.config + fmt.Sprintf(`  finance: {slack: "#finance"}
  mail: {email: true}
  loud: {command: [%q, a-private-topic]}
  slow: {command: [%q], timeout: 200ms}
slack: {api_url: "http://127.0.0.1:1"}
smtp: {host: %q, port: %d, from: sayso@example.com}
public_url: https://sayso.example.com
`, loud, slow, smtp.Config.Host, smtp.Config.Port))
	r := h.run("notify", "test").exits(1).says("finance: failed: set SAYSO_SLACK_BOT_TOKEN", "HOOK_SECRET is not set", "mail: ok",
		"loud: failed: loud: exit status 7: refused: [masked]", "slow was stopped at its time limit of 200ms")
	lacks(t, r.stdout, "a-private-topic")
	contains(t, (<-smtp.Mails).Subject, "Test")
	h.with("HOOK_SECRET=whsec_"+strings.Repeat("A", 32)).run("notify", "test", "hook").exits(1).says("401", "the same secret")
	h.with("HOOK_SECRET="+webhookSecret).run("notify", "test", "hook").exits(0).says("hook: ok")
	hook.next(`"type":"sayso.test"`)
	h.run("notify", "test", "hok").exits(2).says(`no channel "hok"`, "hook")
	h.run("notify", "manifest").exits(0).says("socket_mode_enabled: true")
}
