package sayso_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
)

const twoAndOne = `{"tools":["pay"],"action":"ask","reviewers":["finance"],"approvals":2,"exclude_requester":true},
	{"tools":["pay"],"when":"args.cents > 1000","action":"ask","reviewers":["security"]},
	{"tools":["pay"],"when":"args.cents > 9000","action":"deny"}`

func TestEveryAskingRuleMustBeSatisfied(t *testing.T) {
	onBoth(t, twoAndOne, func(t *testing.T, g node) {
		c := g.submit("pay", `{"cents":2000}`).is(call.Pending)
		for _, name := range []string{"ann", "ann", "cy", "ann"} {
			g.by(name).approve(c).is(call.Pending)
		}
		g.by("bob").approve(c).is(call.Approved)

		c = g.submit("pay", `{"cents":2000}`).is(call.Pending)
		nodes := []node{g.by("ann"), g.another().by("dee")} // dee counts for both rules
		together(2, func(i int) { nodes[i].approve(c) })
		g.get(c).is(call.Approved)

		c = g.by("ann").approve(g.submit("pay", `{"cents":2000}`).is(call.Pending)).is(call.Pending)
		g.by("cy").deny(c, "").is(call.Denied)
	})
}

func TestARequesterCanDenyButNotApprove(t *testing.T) {
	onBoth(t, twoAndOne, func(t *testing.T, g node) {
		for _, requester := range []string{"ann", " ANN@example.com"} {
			c := g.submit("pay", `{"cents":1}`, actingFor(requester)).is(call.Pending)
			if rights, err := g.by("ann").Rights(t.Context(), c); rights != (call.Rights{Deny: true}) {
				t.Errorf("%+v, %v", rights, err)
			}
			g.by("ann").approve(c).fails(call.ErrForbidden, "someone else")
			g.by("ann").edit(c, `{"cents":2}`).fails(call.ErrForbidden)
			g.by("ann").deny(c, "").is(call.Denied)
		}
	})
}

func TestAWaitingCallKeepsItsRulesButLosesRemovedReviewers(t *testing.T) {
	onBoth(t, twoAndOne, func(t *testing.T, g node) {
		c := g.submit("pay", `{"cents":1}`).is(call.Pending)
		g = g.with(`{"reviewers":[{"name":"ann","groups":["finance"]},{"name":"bob"},{"name":"cy","groups":["finance"]},
			{"name":"eve","groups":["finance"]}]}`, sayso.Options{})
		for _, name := range []string{"bob", "cy", "dee", "eve"} {
			g.by(name).approve(c).fails(call.ErrForbidden)
		}
		g.by("ann").edit(c, `{"cents":9999}`).fails(call.ErrInvalid)
		g.by("ann").approve(c).is(call.Pending)
	})
}

func TestEscalationAddsReviewersAndWaitsAsLongAgain(t *testing.T) {
	onBoth(t, `{"tools":["pay"],"action":"ask","reviewers":["finance"],"timeout":"1h","on_timeout":"escalate","escalate_to":["cfo"]}`,
		func(_ *testing.T, g node) {
			c, ignored := g.submit("pay", `{}`).is(call.Pending), g.submit("pay", `{}`).is(call.Pending)
			g.by("cfo").approve(c).fails(call.ErrForbidden)
			g.clock.Advance(119 * time.Minute)
			g.by("cfo").approve(c).is(call.Approved)
			g.clock.Advance(time.Minute)
			g.by("cfo").approve(ignored).fails(call.ErrConflict, "expired")
		})
}

func TestAnEditIsCheckedAndJudgedAgain(t *testing.T) {
	onBoth(t, twoAndOne, func(t *testing.T, g node) {
		schema := func(r *call.Request) { r.Schema = []byte(`{"properties":{"cents":{"type":"integer"}}}`) }
		c := g.by("ann").approve(g.submit("pay", `{"cents":500}`, schema).is(call.Pending)).is(call.Pending)
		g = g.another()
		for _, args := range []string{`{"cents":9999}`, `{"cents":"x"}`, `{"Cents":5}`, `null`} {
			g.by("bob").edit(c, args).fails(call.ErrInvalid)
		}
		if same := g.get(c).is(call.Pending); same.Digest != c.Digest || len(same.Votes) != 1 {
			t.Fatalf("a refused edit changed the call: %+v", same)
		}
		edited := g.by("bob").edit(c, `{"cents":2000}`).is(call.Pending, "after the edit")
		g.by("ann").approve(c).fails(call.ErrConflict, "bob edited")
		g.by("ann").decide(c, call.Decision{Approved: true}).fails(call.ErrConflict, "digest")
		g.by("cy").approve(edited).is(call.Pending) // ann's first vote is void
		g.by("ann").approve(edited).is(call.Approved)
		g.claim(c, "x").is(call.Running)
		g.report(c, "x").is(call.Succeeded, `changed the arguments to {"cents":2000}`, "done")
		g.submit("pay", `{"cents":500}`).is(call.Denied, "repeats")
	})
}

func (g node) grant(c *call.Call, terms call.GrantTerms) answer {
	return g.decide(c, call.Decision{Approved: true, Grant: &terms})
}

func TestAGrantIsBounded(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		ask := func(changes ...func(*call.Request)) answer {
			return g.submit("Bash", `{"command":"rm -rf build"}`, changes...)
		}
		g.by("ann").grant(ask().c, call.GrantTerms{Cover: call.CoverExact, Uses: 3}).is(call.Approved)
		for _, other := range []func(*call.Request){elsewhere, scoped("/b"), actingFor("bob"), func(r *call.Request) { r.Ask = "look" }} {
			ask(other).is(call.Pending)
		}
		g.as(call.Agent, "other").submit("Bash", `{"command":"rm -rf build"}`).is(call.Pending)
		g.under(`{"tools":["Bash"],"action":"deny"}`).submit("Bash", `{"command":"rm -rf build"}`).is(call.Denied)
		nodes := []node{g, g.another()}
		together(10, func(i int) { nodes[i%2].submit("Bash", `{"command":"rm -rf build"}`, claimed(fmt.Sprint(i))) })
		if n := len(g.list(call.Filter{State: call.Running})); n != 3 {
			t.Errorf("a grant of 3 uses started %d calls", n)
		}

		g.by("ann").grant(g.submit("mail", `{"n":1}`).c, call.GrantTerms{Cover: call.CoverTool, AnyConversation: true}).is(call.Approved)
		g.submit("mail", `{"n":2}`, elsewhere).is(call.Approved, "ann's grant")
		g.under(`{"tools":["mail"],"action":"ask","approvals":2}`).submit("mail", `{}`).is(call.Pending)
		g.clock.Advance(time.Hour)
		g.by("ann").grant(g.submit("mail", `{}`).is(call.Pending), call.GrantTerms{Cover: call.CoverTool}).is(call.Approved)
		grants, err := g.by("bob").Grants(t.Context())
		if err != nil || len(grants) != 1 {
			t.Fatalf("%+v, %v", grants, err)
		}
		_, err = g.by("bob").RevokeGrant(t.Context(), grants[0].ID)
		g.check(err)
		g.submit("mail", `{}`).is(call.Pending)
	})
}

func TestAGrantNeverCoversAShellOrMoreThanItsGiverCould(t *testing.T) {
	onBoth(t, twoAndOne, func(t *testing.T, g node) {
		ann := g.by("ann")
		ann.grant(g.submit("pay", `{"cents":1}`).c, call.GrantTerms{Cover: call.CoverExact}).fails(call.ErrForbidden, "alone")
		c := g.submit("Bash", `{"command":"env ls"}`).is(call.Pending)
		ann.grant(c, call.GrantTerms{Cover: call.CoverTool}).fails(call.ErrInvalid)
		ann.grant(c, call.GrantTerms{Cover: call.CoverCommands, Pattern: "env *"}).fails(call.ErrInvalid)
		if choices, err := gate.GrantChoices(t.Context(), ann.Gate, c); len(choices) != 1 || choices[0].Cover != call.CoverExact {
			t.Errorf("%+v, %v", choices, err)
		}
		ann.grant(c, call.GrantTerms{Cover: call.CoverExact}).is(call.Approved)
		g.submit("Bash", `{"command":"env rm -r data"}`).is(call.Pending)

		ann.grant(g.submit("Bash", `{"command":"go test ./a"}`).c, call.GrantTerms{Cover: call.CoverCommands, Pattern: "go test *"}).is(call.Approved)
		g.submit("Bash", `{"command":"go test ./b"}`).is(call.Approved)
		g.submit("Bash", `{"command":"go test ./b; rm x"}`).is(call.Pending)
	})
}

func TestADenialOutlastsAGrant(t *testing.T) {
	onBoth(t, "", func(_ *testing.T, g node) {
		for _, cover := range []call.Cover{call.CoverExact, call.CoverTool} {
			name := string(cover)
			first, second := g.submit(name, `{}`).c, g.submit(name, `{}`).c
			g.by("ann").grant(first, call.GrantTerms{Cover: cover}).is(call.Approved)
			g.by("bob").deny(second, "").is(call.Denied)
			g.submit(name, `{}`).is(call.Denied)
			g.clock.Advance(call.RepeatWindow)
			g.submit(name, `{}`).is(call.Pending)
		}
	})
}

func TestManyExactGrantsAllHold(t *testing.T) {
	onBoth(t, "", func(_ *testing.T, g node) {
		for i := range 102 {
			g.by("ann").grant(g.submit("mail", fmt.Sprintf(`{"n":%d}`, i)).c, call.GrantTerms{Cover: call.CoverExact}).is(call.Approved)
		}
		g.submit("mail", `{"n":0}`).is(call.Approved)
	})
}
