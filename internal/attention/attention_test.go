package attention

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/config"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/policy"
)

type history struct {
	t     *testing.T
	gate  *sayso.Gate
	dana  *sayso.Gate
	clock testkit.Clock
	n     int
}

func rulesOf(t *testing.T, yaml string) *ruleset.Set { return configOf(t, yaml).Set }

func (h *history) use(yaml string) {
	if err := h.gate.SetRules(configOf(h.t, yaml).Config); err != nil {
		h.t.Fatal(err)
	}
}

func configOf(t *testing.T, yaml string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("sayso.yaml", []byte("reviewers: [{name: dana}, {name: omar}]\n"+yaml))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, yaml)
	}
	return cfg
}

func newHistory(t *testing.T, rules string) *history {
	h := &history{t: t}
	g, err := sayso.Open(t.Context(), testkit.SQLite(t), sayso.Options{Clock: h.clock.Now})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	h.gate, h.dana = g, g.As(call.Actor{Role: call.Reviewer, Name: "dana"})
	h.use(rules)
	return h
}

var (
	yes = &call.Decision{Approved: true}
	no  = &call.Decision{}
)

// add makes n calls, in whose arguments # counts up, and decides each after a while.
func (h *history) add(n int, tool, args string, after time.Duration, d *call.Decision, paths ...string) {
	h.t.Helper()
	for range n {
		h.n++
		c, err := h.gate.Submit(h.t.Context(), call.Request{
			Tool: tool, Args: []byte(strings.ReplaceAll(args, "#", fmt.Sprint(h.n))), Conversation: fmt.Sprint(h.n), Paths: paths,
		})
		if h.clock.Advance(after); err == nil && d != nil {
			_, err = h.dana.Decide(h.t.Context(), c.ID, *d)
		}
		if err != nil {
			h.t.Fatal(err)
		}
	}
}

func (h *history) stats(limit int) *Report {
	h.t.Helper()
	r, err := Stats(h.t.Context(), h.dana, gate.Rules(h.gate), h.clock.Now().Add(-month), limit)
	if err != nil {
		h.t.Fatal(err)
	}
	return r
}

func verdict(rules *ruleset.Set, tool, args string) policy.Action {
	return rules.Judge(ruleset.Input{Tool: tool, Args: []byte(args)}).Action
}

const month = 30 * 24 * time.Hour

func TestRubberStampedDeletionIsShownAndOnlyTheLookUpsGetARule(t *testing.T) {
	for name, c := range map[string]struct{ lookUp, lookUpArgs, deletion, deletionArgs string }{
		"two tools":   {"lookup_order", `{"id":#}`, "delete_order", `{"id":1}`},
		"one tool":    {"orders", `{"method":"GET","id":#}`, "orders", `{"method":"DELETE","id":1}`},
		"no verb":     {"order_lookup", `{"id":#}`, "order_lookup", `{"method":"DELETE","id":1}`},
		"in a shell":  {"Bash", `{"command":"git log -#"}`, "Bash", `{"command":"rm -r data"}`},
		"camel cased": {"crm__getCustomer", `{"id":#}`, "crm__deleteCustomer", `{"id":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t, "")
			h.add(40, c.lookUp, c.lookUpArgs, 0, yes)
			h.add(1, c.deletion, c.deletionArgs, 0, yes)
			r := h.stats(1000)
			if len(r.Stampers) != 1 || r.Stampers[0].Hasty != 41 || !strings.Contains(r.Stampers[0].Finding(), c.deletion) {
				t.Errorf("rubber-stamping: %+v", r.Stampers)
			}
			if len(r.Proposals) != 1 || r.Proposals[0].Approved != 40 {
				t.Fatalf("proposals: %+v", r.Proposals)
			}
			applied := rulesOf(t, "rules:\n"+r.Proposals[0].YAML)
			if verdict(applied, c.lookUp, strings.ReplaceAll(c.lookUpArgs, "#", "7")) != policy.Allow || verdict(applied, c.deletion, c.deletionArgs) != policy.Ask {
				t.Errorf("the proposal:\n%s", r.Proposals[0].YAML)
			}
		})
	}
}

func TestNoRuleIsProposed(t *testing.T) {
	for name, fill := range map[string]func(h *history){
		"for a risky tool, however carefully approved": func(h *history) { h.add(20, "send_email", `{"n":#}`, time.Minute, yes) },
		"for an unknown tool approved unread":          func(h *history) { h.add(20, "frobnicate", `{"n":#}`, 0, yes) },
		"from a few approvals":                         func(h *history) { h.add(9, "get_order", `{"n":#}`, time.Minute, yes) },
		"over a statement that deletes": func(h *history) {
			h.add(20, "db_read", `{"q":"SELECT #"}`, time.Minute, yes)
			h.add(1, "db_read", `{"q":"DELETE FROM t"}`, time.Minute, yes)
		},
		"over a denial from before the period": func(h *history) {
			h.add(1, "get_order", `{"n":#}`, 0, no)
			h.clock.Advance(2 * month)
			h.add(20, "get_order", `{"n":#}`, time.Minute, yes)
		},
		"over a flag that deletes": func(h *history) {
			h.add(20, "find_orders", `{"n":#}`, time.Minute, yes)
			h.add(1, "find_orders", `{"n":#,"delete":true}`, time.Minute, yes)
		},
		"over a call of another kind that it would cover": func(h *history) {
			h.add(20, "orders", `{"method":"GET","n":#}`, time.Minute, yes)
			h.add(1, "orders", `{"method":"GET","action":"delete"}`, time.Minute, yes)
		},
		"against a default with its own reviewers": func(h *history) {
			h.use("default: {action: ask, reviewers: [dana]}")
			h.add(20, "get_salary", `{"n":#}`, time.Minute, yes)
		},
		"over an edit": func(h *history) {
			h.add(20, "get_order", `{"n":#}`, time.Minute, yes)
			h.add(1, "get_order", `{"n":#}`, time.Minute, &call.Decision{Approved: true, Args: []byte(`{}`)})
		},
		"for a whole disk": func(h *history) {
			h.add(10, "Read", `{"path":"/etc/hosts"}`, time.Minute, yes, "/etc/hosts")
			h.add(10, "Read", `{"path":"/srv/a"}`, time.Minute, yes, "/srv/a")
		},
		"for a name that is a pattern or hides text": func(h *history) {
			h.add(10, "get_*", `{"n":#}`, time.Minute, yes)
			h.add(10, "get_\u202ex", `{"n":#}`, time.Minute, yes)
		},
		"against a rule with its own reviewers": func(h *history) {
			h.use("rules: [{tools: [get_salary], action: ask, reviewers: [dana]}]")
			h.add(20, "get_salary", `{"n":#}`, time.Minute, yes)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t, "")
			fill(h)
			for _, p := range h.stats(1000).Proposals {
				t.Errorf("proposed:\n%s", p.YAML)
			}
		})
	}
}

func TestProposalNarrowsTheRuleThatWouldBeatIt(t *testing.T) {
	h := newHistory(t, `rules: [{name: crm, tools: ["crm_*"], action: ask, timeout: 1h}]`)
	h.add(12, "crm_get", `{"n":#}`, time.Minute, yes)
	h.add(1, "crm_get", `{"n":#}`, 2*time.Hour, nil)
	proposals := h.stats(1000).Proposals
	if len(proposals) != 1 || proposals[0].Approved != 12 || proposals[0].Unanswered != 1 {
		t.Fatalf("proposals: %+v", proposals)
	}
	applied := rulesOf(t, "default: {action: deny}\nrules:\n"+proposals[0].YAML)
	if verdict(applied, "crm_get", `{}`) != policy.Allow || verdict(applied, "crm_drop", `{}`) != policy.Ask {
		t.Errorf("the proposal:\n%s", proposals[0].YAML)
	}
}

func TestProposalKeepsToTheFolderThatWasRead(t *testing.T) {
	h := newHistory(t, "")
	h.add(6, "Read", `{"path":"/home/d/app/a/x.go"}`, 0, yes, "/home/d/app/a/x.go")
	h.add(6, "Read", `{"path":"/home/d/app/y.go"}`, 0, yes, "/home/d/app/y.go")
	if p := h.stats(1000).Proposals; len(p) != 1 || fmt.Sprint(p[0].Rule.Paths) != "[/home/d/app/**]" {
		t.Errorf("proposals: %+v", p)
	}
}

func TestTallies(t *testing.T) {
	h := newHistory(t, "rules: [{tools: [sum], action: allow}, {tools: [wipe], action: deny}, {name: pay, tools: [pay], action: ask, timeout: 1h}]")
	h.add(2, "sum", `{}`, 0, nil)
	h.add(1, "wipe", `{}`, 0, nil)
	h.add(1, "pay", `{"n":#}`, 2*time.Hour, nil)
	h.add(3, "pay", `{"n":#}`, time.Minute, yes)
	h.add(1, "pay", `{"n":#}`, 10*time.Minute, no)
	r := h.stats(1000)
	pay := r.Rows[0]
	if pay.Rule != "pay" || pay.Asked != 5 || pay.Expired != 1 || pay.YesRate() != "75%" || pay.Time(pay.MedianMS) != "1m" || pay.Time(pay.P90MS) != "10m" {
		t.Errorf("pay: %+v", pay)
	}
	if total := r.Total; total.Calls != 8 || total.Allowed != 2 || total.Refused != 1 || len(r.Stampers) > 0 || r.Truncated {
		t.Errorf("report: %+v", r)
	}
	if r := h.stats(3); r.Total.Calls != 3 || !r.Truncated {
		t.Errorf("with a limit: %+v", r)
	}
}

func TestReplayListsWhatLoosensFirst(t *testing.T) {
	const before = `rules: [{tools: [sum], action: allow}, {tools: [deploy], action: ask, approvals: 2}]`
	h := newHistory(t, before)
	h.add(9, "sum", `{}`, 0, nil)
	h.add(5, "deploy", `{}`, 0, nil)
	h.add(1, "pay", `{"cents":90}`, 0, no)
	h.add(7, "pay", `{"cents":#}`, 0, yes)
	h.add(1, "pay", `{"cents":500}`, 0, no)
	replay := func(rules string) *Replayed {
		r, err := Replay(t.Context(), h.dana, rulesOf(t, rules), call.Filter{}, func(int) {})
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	if r := replay(before); r.Calls != 23 || len(r.Changes) != 0 {
		t.Errorf("the same rules: %+v", r)
	}
	r := replay(`rules: [{tools: [pay], when: args.cents < 100, action: allow}]`)
	var got []string
	for _, c := range r.Changes {
		got = append(got, fmt.Sprint(c.Tool, " ", c.From, " ", c.To, " ", c.Loosened, " ", c.Calls, " ", c.Overruled))
	}
	if want := "pay ask allow true 8 1; deploy ask ask true 5 0; sum allow ask false 9 0"; strings.Join(got, "; ") != want || r.Overruled != 1 {
		t.Fatalf("changes: %q", got)
	}
	if first := r.Changes[0].Examples[0]; !first.Overruled || !strings.Contains(first.Call, "90") {
		t.Errorf("the first example: %+v", first)
	}
}

func TestADamagedCallIsCountedAndMayBeARefusal(t *testing.T) {
	h := newHistory(t, "")
	h.add(12, "get_order", `{"n":#}`, time.Minute, yes)
	h.add(1, "get_order", `{"n":#}`, time.Minute, no)
	_, err := gate.StoreOf(h.gate).DB().Exec(`UPDATE sayso_events SET body = x'00' WHERE subject IN (SELECT id FROM sayso_records WHERE state = 'denied')`)
	if err != nil {
		t.Fatal(err)
	}
	if p := h.stats(1000).Proposals; len(p) != 0 {
		t.Errorf("proposals: %+v", p)
	}
	if r, err := Replay(t.Context(), h.dana, gate.Rules(h.gate), call.Filter{}, func(int) {}); err != nil || r.Calls != 12 || r.Damaged != 1 {
		t.Errorf("replay: %+v, %v", r, err)
	}
}
