//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/model/scripted"
)

// paused returns a machine on which a mail waits.
func paused(t *testing.T, config string) (*home, call.Call) {
	h := newHome(t)
	if config != "" {
		h.config(config)
	}
	h.script(mail, finished)
	h.run("run", "mail it").exits(3)
	return h, h.calls()[0]
}

func TestDemoTellsItsStory(t *testing.T) {
	t.Parallel()
	for answer, wanted := range map[string][]string{
		"yes\n": {"scripted model", "1234", "dana@example.com", ".eml", "call.approved", "call.finished"},
		"no\n":  {"denied by a human reviewer", "already denied", "call.denied"},
		"":      {"No answer came", "already denied"},
	} {
		h := newHome(t).config("this config is not read")
		out := h.pipe(answer, "demo").exits(0).says(wanted...).stdout
		if n := strings.Count(out, askPrompt); n != 1 {
			t.Errorf("%d prompts:\n%s", n, out)
		}
		if left := must(filepath.Glob(filepath.Join(h.dir, "sayso-demo*"))); len(left) > 0 {
			t.Errorf("the demo left %v", left)
		}
		if _, err := os.Stat(h.dbPath()); err == nil {
			t.Error("the demo used the real database")
		}
	}
}

func TestApproveAtATerminalShowsTheCallAndTakesOnlyYes(t *testing.T) {
	t.Parallel()
	h, c := paused(t, "")
	for _, try := range []struct {
		answer string
		code   int
		state  call.State
	}{{"y", 4, call.Pending}, {"yes", 0, call.Approved}} {
		p := h.terminal("approve", c.ID[:10])
		p.expect(`dana@example.com[\s\S]*` + askPrompt)
		p.send(try.answer + "\n")
		p.wait().exits(try.code)
		if state := h.calls()[0].State; state != try.state {
			t.Fatalf("after %q the call is %s", try.answer, state)
		}
	}
	h.reviewer("omar").run("deny", c.ID).exits(4).says("was approved by")
}

func TestOnlyListedReviewersDecideWhateverTheirOwnConfig(t *testing.T) {
	t.Parallel()
	h, c := paused(t, `
reviewers: [{name: dana, groups: [finance]}, {name: omar, groups: [finance]}, {name: lee}]
rules: [{tools: [send_email], action: ask, reviewers: [finance], approvals: 2}]`)
	h.run("token", "create", "--reviewer", "dina").exits(2).says(`did you mean "dana"`)
	h.run("deny", c.ID).exits(4).says("not a listed reviewer")
	lee := h.reviewer("lee")
	lee.run("approve", c.ID).exits(4).says("for finance to decide")
	lee.run("approve", c.ID, "--config", h.write("mine.yaml", "reviewers: [{name: lee, groups: [finance]}]")).exits(4)

	dana := h.reviewer("dana")
	dana.run("approve", c.ID).exits(0).says("waits for more")
	dana.run("approve", c.ID).exits(0).says("waits for more")
	omar := h.reviewer("omar")
	omar.run("approve", c.ID, "--args", strings.Replace(mailArgs, "5", "6", 1)).exits(0).says("waits for more")
	dana.run("approve", c.ID).exits(4).says("omar edited", "--digest")
	dana.run("approve", c.ID, "--digest", h.calls()[0].Digest).exits(0).says("approved by omar and dana")
	h.run("run", "--resume", c.Thread).exits(0)
	contains(t, h.outbox()[0], "It is 6.")
}

func TestCancelledThreadRefusesALateApproval(t *testing.T) {
	t.Parallel()
	h, c := paused(t, "")
	h.run("cancel", c.Thread).exits(0).says("has stopped")
	h.reviewer("dana").run("approve", c.ID).exits(4).says("its thread was cancelled")
	h.run("run", "--resume", c.Thread).exits(4).says("cancelled")
	h.run("show", c.Thread).exits(0).says("stopped", "mail it", "send_email")
}

func TestDenyAndStopEndsTheRun(t *testing.T) {
	t.Parallel()
	h, c := paused(t, "")
	h.ok("deny", c.ID, "--stop", "-m", "never")
	h.run("run", "--resume", c.Thread).exits(4).says("never")
}

func TestGrantAllowsLaterCallsUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	h, c := paused(t, "")
	h.run("approve", c.ID, "--grant-uses", "5").exits(2).says("say what to grant")
	p := h.terminal("approve", c.ID, "--grant", "exact", "--grant-agent", "--grant-uses", "5")
	p.expect(`exactly the same call to send_email.*any conversation, up to 5 times[\s\S]*` + askPrompt)
	p.send("yes\n")
	p.wait().exits(0)

	h.run("run", "mail it").exits(0)
	grants := decode[[]call.Grant](t, h.ok("grant", "list", "--json"))
	if len(grants) != 1 || grants[0].Used != 1 || h.calls()[0].Grant != grants[0].ID {
		t.Fatalf("grants: %+v", grants)
	}
	h.run("log", grants[0].ID).exits(0).says("grant.created", "grant.used")
	h.ok("grant", "revoke", grants[0].ID)
	h.run("run", "mail it").exits(3)
}

func TestLogHoldsWhoDidWhat(t *testing.T) {
	t.Parallel()
	h, c := paused(t, "")
	h.reviewer("dana").ok("approve", c.ID, "-m", "fine")
	h.ok("run", "--resume", c.Thread)
	events := decode[[]call.Event](t, h.ok("log", "--json", c.ID))
	var types []string
	for _, e := range events {
		types = append(types, e.Type)
	}
	if want := []string{call.EventRequested, call.EventApproved, call.EventStarted, call.EventFinished}; !slices.Equal(types, want) {
		t.Fatalf("events: %v", types)
	}
	if e := events[0]; string(e.Args) != mailArgs || !slices.Equal(e.Rules, []string{"risky built-ins"}) || e.Time.IsZero() {
		t.Errorf("the request: %+v", e)
	}
	if e := events[1]; e.Actor != "dana" || e.Channel != "cli" || e.Comment != "fine" {
		t.Errorf("the vote: %+v", e)
	}
}

func TestListFiltersAndPages(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	if out := h.ok("list", "--json"); out != "[]" {
		t.Errorf("an empty list is %q", out)
	}
	h.script(scripted.Together(sum, sum, sum, mail))
	h.run("run", "go").exits(3)
	for flags, n := range map[string]int{"--limit 0": 4, "--state pending": 1, "--tool add_numbers": 3, "-n 2": 2, "--agent nobody": 0} {
		if got := len(h.calls(strings.Fields(flags)...)); got != n {
			t.Errorf("list %s gives %d calls, want %d", flags, got, n)
		}
	}
	h.run("list", "--state", "pendign").exits(2).says(`did you mean "pending"`)
	h.run("show", h.calls()[0].ID[:4]).exits(4).says("several ids")
	h.run("show", "czzz").exits(1).says("no id starts with")
	contains(t, h.ok("__complete", "approve", ""), h.calls("--state", "pending")[0].ID)
}

func TestTokensAreShownOnceAndCanBeRevoked(t *testing.T) {
	t.Parallel()
	h, c := paused(t, "")
	secret := h.ok("token", "create", "--reviewer", "dana")
	if !regexp.MustCompile(`^sayso_\w{40}$`).MatchString(secret) {
		t.Fatalf("token create printed %q", secret)
	}
	lacks(t, h.ok("token", "list", "--json")+h.ok("log", "--json")+string(must(os.ReadFile(h.dbPath()))), secret)
	if mode := must(os.Stat(h.dbPath())).Mode().Perm(); mode != 0o600 {
		t.Errorf("the database has mode %o", mode)
	}
	h.ok("token", "revoke", "dana")
	h.with("SAYSO_TOKEN="+secret).run("approve", c.ID).exits(4).says("revoked")
}

func TestConfigMistakeStopsTheStart(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("rules:\n  - tools: [divide]\n    acton: ask\n")
	h.script(finished)
	for _, command := range []string{"run hello", "serve --listen 127.0.0.1:0", "policy check"} {
		h.run(strings.Fields(command)...).exits(2).says(h.configPath()+":3:", `did you mean "action"`)
	}
	h.run("list", "--config", "absent.yaml").exits(2).says("absent.yaml")
}

func TestConfigInTheWorkingFolderIsIgnored(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.write("sayso.yaml", "default: {action: allow}")
	h.script(mail)
	h.run("run", "mail it").exits(3)
}

func TestInitWritesAConfigThatChecksAndNeverOverwrites(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.run("init").exits(0).says(h.configPath())
	h.run("policy", "check").exits(0).says("is valid", "send_email")
	h.run("init").exits(1).says("exists already")

	// What the starter has commented out must be right too.
	uncommented := regexp.MustCompile(`(?m)^( *)# (mcpServers:|smtp:|reviewers:|channels:|model:|system:|- |  )`).
		ReplaceAllString(string(must(os.ReadFile(h.configPath()))), "$1$2")
	h.config(uncommented).ok("list")
	h.run("policy", "check").exits(2).says("BANK_KEY is not set")
}

func TestUsageMistakesExitWithTwo(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	for _, command := range []string{"aprove", "approve", "list --bogus", "run", "token create", "token frob", "resolve c123"} {
		h.run(strings.Fields(command)...).exits(2)
	}
	contains(t, h.ok("completion", "bash"), "__start_sayso")
}

func TestColorOnlyOnATerminalWithoutNoColor(t *testing.T) {
	t.Parallel()
	h, c := paused(t, "")
	contains(t, h.terminal("show", c.ID).wait().stdout, "\x1b[")
	lacks(t, h.with("NO_COLOR=1").terminal("show", c.ID).wait().stdout+h.ok("show", c.ID), "\x1b")
}

func TestExportVerifiesWhateverRulesAndModelsWrote(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(`agent: {system: "a <b> & \u2028"}
rules: [{tools: [divide], when: "args.a < 1 && args.b > 1", action: allow}]`)
	h.script(scripted.Together(scripted.Say("<\u202e>"), scripted.Call("send_email", `{"to":"d@example.com","subject":"\u003c\u202e\/","body":"\u2028"}`)))
	h.run("run", "<&\u200b>").exits(3)
	h.ok("token", "create", "--agent", "a<b>")
	h.write("log.jsonl", h.run("audit", "export").exits(0).stdout)
	h.ok("audit", "verify", "log.jsonl")
}
