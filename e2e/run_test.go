//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/testkit/modelserver"
	"github.com/sayso/sayso/internal/testkit/smtpserver"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

const (
	mailArgs   = `{"to":"dana@example.com","subject":"Total","body":"It is 5."}`
	mailAgain  = `{"body":"It is 5.","subject":"Total","to":"dana@example.com"}`
	askPrompt  = `Type yes`
	resumeHint = `sayso run --resume (t\w+)`
)

var (
	sum      = scripted.Call("add_numbers", `{"a":2,"b":3}`)
	mail     = scripted.Call("send_email", mailArgs)
	finished = scripted.Say("All done.")
)

func TestTerminalYesSendsTheMail(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	provider := h.script(sum, mail, finished)
	p := h.terminal("run", "add 2 and 3, and mail it")
	p.expect(`← .*5`)
	p.expect(askPrompt)
	contains(t, p.output(), "send_email", `"dana@example.com"`, `"Total"`, "It is 5.", "risky built-ins", "Deadline", "then it expires")
	if len(h.outbox()) != 0 {
		t.Fatal("the mail went out before the answer")
	}
	p.send("  YeS \n")
	out := p.wait().exits(0).says("All done.").stdout

	if n := strings.Count(out, askPrompt); n != 1 {
		t.Errorf("%d prompts, want one for the mail and none for the sum:\n%s", n, out)
	}
	if mails := h.outbox(); len(mails) != 1 || !strings.Contains(mails[0], "It is 5.") {
		t.Errorf("outbox: %q", mails)
	}
	if told := provider.Results(); len(told) != 2 || told[0].Text != "5" || told[1].IsError || !strings.Contains(told[1].Text, ".eml") {
		t.Errorf("the model heard %+v", told)
	}
}

func TestTerminalNoSendsNothingAndTheRetryDoesNotPrompt(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{"no", "wait", "y", "yes please", ""} {
		t.Run(answer, func(t *testing.T) {
			t.Parallel()
			h := newHome(t)
			provider := h.script(mail, scripted.Call("send_email", mailAgain), finished)
			p := h.terminal("run", "mail it")
			p.expect(askPrompt)
			p.send(answer + "\n")
			out := p.wait().exits(0).stdout

			if n := strings.Count(out, askPrompt); n != 1 || len(h.outbox()) != 0 {
				t.Fatalf("%d prompts and %d mails:\n%s", n, len(h.outbox()), out)
			}
			told := provider.Results()
			if len(told) != 2 || !told[0].IsError || !told[1].IsError {
				t.Fatalf("the model heard %+v", told)
			}
			contains(t, told[0].Text, "denied by a human reviewer; send_email was not executed", answer)
			contains(t, told[1].Text, "already denied")
		})
	}
}

func TestTerminalThirdDenialStopsTheRun(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	provider := h.script(mail, mail, mail, mail)
	p := h.terminal("run", "mail it")
	p.expect(askPrompt)
	p.send("no\n")
	p.wait().exits(4).says("3 calls in a row were denied")
	if n := len(provider.Requests()); n != 3 {
		t.Errorf("the model was asked %d times", n)
	}
}

func TestTerminalDiscardsWhatWasTypedAhead(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	thinking, typed := make(chan struct{}), make(chan struct{})
	h.model(scripted.Func(func(_ context.Context, req *model.Request) (*model.Turn, error) {
		if len(req.Messages) > 1 {
			return &finished, nil
		}
		close(thinking)
		<-typed
		return &mail, nil
	}))
	p := h.terminal("run", "mail it")
	<-thinking
	p.send("yes\nye")
	p.expect(`yes\s+ye`) // the echo shows that the terminal has it
	close(typed)
	p.expect(askPrompt)
	p.send("s\n")
	p.wait().exits(0)
	if c := h.calls()[0]; c.State != call.Denied || c.Comment != "s" {
		t.Errorf("the call is %s with the comment %q", c.State, c.Comment)
	}
}

func TestTerminalPromptGoesAwayWhenDecidedElsewhere(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.script(mail, finished)
	p := h.terminal("run", "mail it")
	p.expect(askPrompt)
	h.reviewer("omar").ok("approve", h.calls()[0].ID[:12])
	p.wait().exits(0).says("approved by omar", "All done.")
	if len(h.outbox()) != 1 {
		t.Error("the mail was not sent")
	}
}

func TestTerminalLateYesNeverLandsOnTheNextCall(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.script(scripted.Call("divide", `{"a":3,"b":4}`), mail, finished)
	p := h.terminal("run", "divide, then mail it")
	p.expect(askPrompt)
	h.reviewer("omar").ok("approve", h.calls()[0].ID)
	p.expect(`Press Enter|` + askPrompt)
	p.send("yes\n")
	p.expect(askPrompt)
	p.send("no\n")
	if p.wait().exits(0); len(h.outbox()) != 0 {
		t.Error("the yes for the division sent the mail")
	}
}

func TestTerminalPromptGoesAwayAtTheDeadline(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("default: {timeout: 300ms}")
	provider := h.script(mail, finished)
	h.terminal("run", "mail it").wait().exits(0).says("expired")
	told := provider.Results()[0].Text
	contains(t, told, "nobody answered", "send_email was not executed")
	lacks(t, told, "denied")
}

func TestTerminalInterruptLeavesTheCallPending(t *testing.T) {
	t.Parallel()
	for key, code := range map[string]int{"\x03": 130, "\x04": 3} {
		h := newHome(t)
		provider := h.script(mail, finished)
		p := h.terminal("run", "mail it")
		p.expect(askPrompt)
		p.send(key)
		thread := p.expect(resumeHint)[1]
		p.wait().exits(code)
		if c := h.calls()[0]; c.State != call.Pending {
			t.Fatalf("the call is %s", c.State)
		}

		p = h.terminal("run", "--resume", thread)
		p.expect(askPrompt)
		p.send("yes\n")
		p.wait().exits(0).says("All done.")
		if len(h.outbox()) != 1 || len(provider.Requests()) != 2 {
			t.Errorf("%d mails after %d requests", len(h.outbox()), len(provider.Requests()))
		}
	}
}

func TestTerminalAnswersAQuestion(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	provider := h.script(scripted.Call("request_more_information", `{"message":"To whom?"}`), finished)
	p := h.terminal("run", "mail it")
	p.expect(`To whom\?[\s\S]*Your answer: `)
	p.send("dana\n")
	p.wait().exits(0)
	if told := provider.Results(); told[0].Text != "dana" {
		t.Errorf("the model heard %+v", told)
	}
}

func TestPipedTextIsNeverAnAnswer(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	provider := h.script(mail, finished)
	out := h.pipe("yes\nyes\n", "run", "mail it").exits(3).stdout
	id := regexp.MustCompile(`sayso approve (c\w+)`).FindStringSubmatch(out)[1]
	thread := regexp.MustCompile(resumeHint).FindStringSubmatch(out)[1]

	h.pipe("yes\n", "approve", id).exits(4).says("needs a terminal", "SAYSO_TOKEN")
	h.with("SAYSO_TOKEN="+h.ok("token", "create", "--agent", "sayso")).run("approve", id).exits(4).says("only a reviewer")
	h.run("run", "--resume", thread).exits(3)
	if len(h.outbox()) != 0 {
		t.Fatal("the mail went out without a yes")
	}

	h.reviewer("dana").ok("approve", id)
	h.run("run", "--resume", thread).exits(0).says("All done.")
	h.run("run", "--resume", thread).exits(0)
	if len(h.outbox()) != 1 {
		t.Errorf("%d mails", len(h.outbox()))
	}
	for _, r := range provider.Requests() {
		lacks(t, string(r.Body), "sayso approve")
	}
}

func TestRunWaitsWithoutATerminal(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		h := newHome(t).with("SAYSO_DB=" + db)
		provider := h.script(mail, finished)
		p := h.start("run", "--wait", "--json", "mail it")
		h.ok("deny", p.expect(`sayso deny (c\w+)`)[1], "-m", "wrong address")
		if status := decode[thread](t, p.wait().exits(0).stdout).Status; status != "awaiting_response" {
			t.Errorf("the thread is %s", status)
		}
		contains(t, provider.Results()[0].Text, "denied by a human reviewer", "wrong address")
	})
}

func TestRunResumesAfterTheModelFails(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	provider := h.script(sum, finished)
	provider.Fail(modelserver.Status(400, "no credit left"))
	failed := h.run("run", "add them").exits(1).says("no credit left")
	h.run("run", "--resume", regexp.MustCompile(resumeHint).FindStringSubmatch(failed.stderr)[1]).exits(0).says("All done.")
}

func TestRunWithoutAKeySaysWhatToSet(t *testing.T) {
	t.Parallel()
	newHome(t).run("run", "hello").exits(2).says("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "sayso demo")
}

func TestRunOnEachProviderAcrossARestart(t *testing.T) {
	t.Parallel()
	for _, protocol := range []modelserver.Protocol{modelserver.Anthropic, modelserver.Responses, modelserver.Chat} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			provider := modelserver.Start(t, protocol, scripted.New(scripted.Call("divide", `{"a":9007199254740993,"b":1}`), finished))
			h := newHome(t).with("KEY=" + modelserver.Key).config(
				fmt.Sprintf("agent: {model: %s, base_url: %q, api_key: \"${KEY}\"}", provider.Model, provider.URL))
			h.run("run", "divide").exits(3).says("9007199254740993")
			c := h.calls()[0]
			h.reviewer("dana").ok("approve", c.ID)
			h.run("run", "--resume", c.Thread).exits(0)
			if told := provider.Results(); len(told) != 1 || told[0].Text != "9007199254740993" {
				t.Errorf("the model heard %+v", told)
			}
		})
	}
}

func TestHiddenCharactersAreShownAndRunUntouched(t *testing.T) {
	t.Parallel()
	smtp := smtpserver.Start(t, smtpserver.Options{})
	h := newHome(t).with("NO_COLOR=1").config(fmt.Sprintf("smtp: {host: %s, port: %d, from: a@example.com}", smtp.Config.Host, smtp.Config.Port))
	body := `a\u001b[2Kb\u202ec\u200bd` + strings.Repeat(`\n`, 500) + "end"
	h.script(scripted.Together(scripted.Say("look\x1b[8m"), scripted.Call("send_email", `{"to":"d@example.com","subject":"s","body":"`+body+`"}`)), finished)
	p := h.terminal("run", "mail it")
	p.expect(askPrompt)
	id := h.calls()[0].ID
	contains(t, p.output(), "⟦ESC⟧", "U+202E", "U+200B", "×")
	for _, shown := range []string{p.output(), h.ok("show", id), h.ok("list"), h.ok("log"), h.ok("show", id, "--json"), h.ok("log", "--json")} {
		lacks(t, shown, "\x1b", "\u202e", "\u200b", strings.Repeat("\n", 10), strings.Repeat("\r\n", 10))
	}
	p.send("yes\n")
	p.wait().exits(0)
	contains(t, (<-smtp.Mails).Text, "a\x1b[2Kb\u202ec\u200bd"+strings.Repeat("\n", 500)+"end")
}

func TestKilledAfterTheMailWentOutIsUnknownAndNeverSentAgain(t *testing.T) {
	t.Parallel()
	delivered, killed := make(chan struct{}), make(chan struct{})
	smtp := smtpserver.Start(t, smtpserver.Options{Accept: func(smtpserver.Mail) error {
		close(delivered) // a second mail panics
		<-killed
		return nil
	}})
	h := newHome(t).config(fmt.Sprintf("lease: 3s\nsmtp: {host: %s, port: %d, from: a@example.com}\nrules: [{tools: [send_email], action: allow}]",
		smtp.Config.Host, smtp.Config.Port))
	provider := h.script(mail, mail)
	p := h.start("run", "mail it")
	<-delivered
	p.kill()
	close(killed)

	first := h.calls()[0]
	h.run("run", "--resume", first.Thread).exits(3).says("is unknown")
	contains(t, provider.Results()[0].Text, "may or may not have taken effect")
	if calls := h.calls(); calls[0].State != call.Pending || calls[1].State != call.Unknown {
		t.Fatalf("the retry is %s and the first call %s", calls[0].State, calls[1].State)
	}
	h.run("resolve", first.ID, "--ok").exits(4).says("needs a terminal")
	h.reviewer("dana").run("resolve", first.ID, "--ok", "-m", "it arrived").exits(0).says("succeeded")
}

func TestAgentUsesTheRealFilesystemServer(t *testing.T) {
	t.Parallel()
	server, node := testkit.NodeBin(t, "mcp-server-filesystem"), testkit.Need(t, "node")
	h := newHome(t)
	h.config(fmt.Sprintf("mcpServers:\n  fs: {command: %q, args: [%q, %q]}\nrules: [{tools: [fs__read_*], action: allow}]", node, server, h.work))
	source, target := h.write("in.txt", "hello"), filepath.Join(h.work, "out.txt")
	provider := h.script(
		scripted.Call("fs__read_text_file", fmt.Sprintf(`{"path":%q}`, source)),
		scripted.Call("fs__write_file", fmt.Sprintf(`{"path":%q,"content":"hello again"}`, target)),
		finished)
	if !regexp.MustCompile(`fs__write_file +ask +default: NO RULE`).MatchString(h.ok("policy", "check")) {
		t.Error("policy check does not mark the tool that no rule names")
	}
	p := h.terminal("run", "copy it")
	p.expect(askPrompt)
	if _, err := os.Stat(target); err == nil {
		t.Fatal("the file was written before the answer")
	}
	p.send("yes\n")
	p.wait().exits(0)
	contains(t, provider.Results()[0].Text, "hello")
	contains(t, string(must(os.ReadFile(target))), "hello again")
}
