//go:build unix

package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/model/scripted"
)

// agentGate opens the machine's database and config, as a program of the user's would.
func (h *home) agentGate(opts sayso.Options) *sayso.Gate {
	if _, err := os.Stat(h.configPath()); err == nil {
		opts.Rules = must(config.Load(h.configPath())).Config
	}
	g := must(sayso.Open(h.t.Context(), h.dbPath(), opts))
	h.t.Cleanup(func() { check(g.Close()) })
	return g
}

func submit(t *testing.T, g *sayso.Gate, tool, args string) *call.Call {
	return must(g.Submit(t.Context(), call.Request{Tool: tool, Args: []byte(args), Conversation: tool + args}))
}

func TestReviewWorksThroughTheQueueAsItArrives(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(`rules:
  - {tools: [urgent], action: ask, timeout: 1h}
  - {tools: [refund], when: args.cents > 1000, action: deny}`)
	editor := h.write("editor", `#!/bin/sh
if grep -q 5000 "$1"; then sed 's/5000/50/' "$1"; else sed 's/500/5000/' "$1"; fi > "$1.new" && mv "$1.new" "$1"`)
	check(os.Chmod(editor, 0o700))
	g := h.agentGate(sayso.Options{})
	later, urgent := submit(t, g, "later", `{}`), submit(t, g, "urgent", `{}`)
	h.run("review").exits(2).says("needs a terminal")

	p := h.with("EDITOR=" + editor).terminal("review")
	answer := func(shown, line string) {
		t.Helper()
		p.expect(shown + `[\s\S]*(> |: |\. )$`)
		p.send(line + "\n")
	}
	answer(urgent.ID, "y")
	answer(`skip`, "yes")
	answer(later.ID, "no not today")
	p.expect("Nothing waits")

	refund := submit(t, g, "refund", `{"order":9007199254740993,"cents":500}`)
	answer(refund.ID, "edit")
	answer(`changing[\s\S]*5000`, "yes")
	answer(`refused[\s\S]*edit again`, "")
	answer(`changing`, "yes")
	p.expect("Nothing waits")

	overtaken, next := submit(t, g, "urgent", `{"n":2}`), submit(t, g, "later", `{"n":2}`)
	p.expect(overtaken.ID + `[\s\S]*> $`)
	must(g.Cancel(t.Context(), overtaken.ID, ""))
	answer("Meanwhile the call was cancelled", "yes")
	answer(next.ID, "quit")
	p.wait().exits(0)

	for c, want := range map[*call.Call]string{
		urgent: "approved {} ", later: "denied {} not today", refund: `approved {"order":9007199254740993,"cents":50} `, next: `pending {"n":2} `,
	} {
		if c = must(g.Get(t.Context(), c.ID)); fmt.Sprintf("%s %s %s", c.State, c.Args, c.Comment) != want {
			t.Errorf("%s is %s with %s and %q, want %s", c.Tool, c.State, c.Args, c.Comment, want)
		}
	}
}

func TestReviewResolvesAnUnknownCall(t *testing.T) {
	t.Parallel()
	h := newHome(t).config("default: {action: allow}")
	var past testkit.Clock
	past.Advance(-time.Hour)
	g := h.agentGate(sayso.Options{Clock: past.Now})
	c := must(g.Submit(t.Context(), call.Request{Tool: "pay", Claim: "lost"}))
	p := h.terminal("review")
	p.expect(`Outcome unknown[\s\S]*> $`)
	p.send("failed the bank has no record\n")
	p.expect("Nothing waits")
	p.send("\x03")
	p.wait().exits(0)
	contains(t, must(g.Get(t.Context(), c.ID)).Message, "did not take effect", "the bank has no record")
}

func TestReviewAnswersTheQuestionOfAServersAgent(t *testing.T) {
	t.Parallel()
	t.Run("local", func(t *testing.T) { answerInReview(t, false) })
	t.Run("server", func(t *testing.T) { answerInReview(t, true) })
}

func TestCancellingAThreadKeepsTheComment(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.script(mail, finished)
	token, s := h.ok("token", "create", "--reviewer", "dana"), h.serve()
	for _, from := range []*home{h, newHome(t).with("SAYSO_URL="+s.url, "SAYSO_TOKEN="+token)} {
		s.do(token, "POST", "/thread", `{"message":"mail it"}`).is(200)
		c := h.calls("--state", "pending")[0]
		from.ok("cancel", c.Thread, "-m", "wrong customer")
		contains(t, h.ok("show", c.Thread), "wrong customer")
		contains(t, h.ok("show", c.ID), "wrong customer")
	}
}

func answerInReview(t *testing.T, remote bool) {
	t.Parallel()
	h := newHome(t)
	provider := h.script(scripted.Call("request_more_information", `{"message":"To whom?"}`), finished)
	token := h.ok("token", "create", "--agent", "bot")
	s, from := h.serve(), h
	if remote {
		from = newHome(t).with("SAYSO_URL="+s.url, "SAYSO_TOKEN="+h.ok("token", "create", "--reviewer", "dana"))
	}
	p := from.terminal("review")
	p.expect("Nothing waits")
	s.do(token, "POST", "/thread", `{"message":"mail it"}`).is(200)
	p.expect(`To whom\?[\s\S]*> $`)
	p.send("answer to Dana\n")
	p.expect("The answer is stored")
	h.awaitEvent("thread.turn", 2)
	if told := provider.Results(); len(told) != 1 || told[0].Text != "to Dana" {
		t.Errorf("the model heard %+v", told)
	}
}
