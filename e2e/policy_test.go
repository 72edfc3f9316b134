//go:build unix

package e2e

import (
	"fmt"
	"testing"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
)

func TestPolicyTestExplainsVerdicts(t *testing.T) {
	t.Parallel()
	h := newHome(t).config(`rules:
  - {name: payments, tools: [pay], action: allow}
  - {name: one account, tools: [pay], when: args.to == 9007199254740993, action: ask}
  - {tools: [Write], action: allow}`)
	h.run("policy", "test", "--tool", "pay", "--args", `{"to":9007199254740993}`).exits(0).says("ask", `"one account"`, `"payments" matches too`)
	h.run("policy", "test", "--tool", "pay", "--args", `{"to":1}`, "--expect", "deny").exits(1).says("expected deny")
	h.run("policy", "test", "--tool", "pay", "--args", `{"to":1,"to":2}`).exits(2).says("duplicate")

	cases := fmt.Sprintf(`
- {tool: pay, args: {to: 9007199254740992}, expect: allow}
- {tool: pay, args: {to: 9007199254740993, note: [a, "1", null]}, expect: ask}
- {tool: pay, args: {to: "9007199254740992"}, expect: ask} # text, which cannot be compared with a number
- name: the rules themselves
  tool: Write
  args: {file_path: %q}
  expect: ask
`, h.configPath())
	h.run("policy", "test", h.write("cases.yaml", cases)).exits(0).says("4 of 4")
	h.run("policy", "test", h.write("cases.yaml", cases+"- {tool: other, expect: allow}")).exits(1).says("FAILED", "line 9")
	h.run("policy", "test", h.write("cases.json", `[{"tool": "pay", "expect": "alow"}]`)).exits(2).says("cases.json:1", `did you mean "allow"`)
}

func TestStatsAndReplayFromTheCommandLine(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	g := h.agentGate(sayso.Options{})
	dana := g.As(call.Actor{Role: call.Reviewer, Name: "dana"})
	for i := range 42 {
		tool := map[int]string{40: "delete_order", 41: "pay"}[i]
		if tool == "" {
			tool = "lookup_order"
		}
		must(dana.Decide(t.Context(), submit(t, g, tool, fmt.Sprintf(`{"id":%d}`, i)).ID, call.Decision{Approved: tool != "pay"}))
	}
	h.run("stats").exits(0).says("42 calls", "Rubber-stamping: dana", "delete_order (1)", "40 calls that people approved")
	proposals := decode[struct{ Proposals []struct{ YAML string } }](t, h.ok("stats", "--json")).Proposals
	if len(proposals) != 1 {
		t.Fatalf("proposals: %v", proposals)
	}
	h.run("policy", "replay", h.write("new.yaml", "rules:\n"+proposals[0].YAML)).exits(0).says("Loosened: lookup_order", "40 of 42")
	h.run("policy", "replay", h.write("new.yaml", "default: {action: allow}")).exits(1).says("REFUSED BY A PERSON")
}

func TestPolicyCheckGivesTheVerdictThatTheAgentsToolsGet(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	verdicts := func(want string) {
		t.Helper()
		got := map[string]string{}
		for _, v := range decode[struct {
			Tools []struct{ Tool, Verdict string }
		}](t, h.ok("policy", "check", "--json")).Tools {
			got[v.Tool] = v.Verdict
		}
		if got["add"]+" "+got["divide"] != want {
			t.Errorf("%v, want add and divide to be %s", got, want)
		}
	}
	verdicts("allow ask")
	h.ok("init")
	verdicts("allow ask")
	h.config(`rules: [{tools: [add], when: args.a < 9, action: allow}, {when: tool == "divide", action: deny}]`)
	verdicts("ask deny")
}

func TestReplayDoesNotPassOnADatabaseThatIsNotThere(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.run("policy", "replay", h.write("new.yaml", "default: {action: allow}"), "--db", "typo.db").exits(1).says("there is no database at")
}
