package sayso_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
)

func TestAKeyNamesOneCallOfOneAgent(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		nodes, answers := []node{g, g.another()}, make([]answer, 12)
		together(len(answers), func(i int) { answers[i] = nodes[i%2].submit("pay", `{"a":1,"b":2}`, keyed("k")) })
		c := g.submit("pay", `{"b":2,"a":1}`, keyed("k"), elsewhere).is(call.Pending)
		for _, a := range answers {
			if id := a.is(call.Pending).ID; id != c.ID {
				t.Fatalf("one key gave %s and %s", id, c.ID)
			}
		}
		g.submit("pay", `{"a":1,"b":3}`, keyed("k")).fails(call.ErrConflict, c.ID)
		g.submit("pay", `{"a":1,"b":2}`, keyed("k"), actingFor("bob")).fails(call.ErrConflict)
		g.as(call.Agent, "other").submit("pay", `{}`, keyed("k")).is(call.Pending)

		g.by("ann").approve(c).is(call.Approved)
		release := func(r *call.Request) { r.Release = true }
		g.submit("pay", `{"a":1,"b":2}`, keyed("k"), claimed("x"), release).is(call.Released)
		g.submit("pay", `{"a":1,"b":2}`, keyed("k"), claimed("x"), release).is(call.Released)
		g.got(sayso.Run(t.Context(), g.Gate, sayso.Attempt{Request: request("pay", `{"a":1,"b":2}`, keyed("k"))})).fails(call.ErrConflict)
	})
}

func TestPendingCallsAreLimitedForEachAgent(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		g = g.with(`{"rules":[`+allowPay+`]}`, sayso.Options{MaxPending: 3})
		together(10, func(int) { g.submit("mail", `{}`) })
		pending := g.list(call.Filter{State: call.Pending})
		if len(pending) != 3 {
			t.Fatalf("%d are pending", len(pending))
		}
		g.submit("mail", `{}`).fails(call.ErrTooMany, "limit of 3")
		g.submit("pay", `{}`).is(call.Approved)
		g.as(call.Agent, "other").submit("mail", `{}`).is(call.Pending)
		g.by("ann").approve(pending[0]).is(call.Approved)
		g.submit("mail", `{}`).is(call.Pending)
	})
}

func TestRacingRequestsWithOneKeyTakeOnePlaceOfTheLimit(t *testing.T) {
	onBoth(t, "", func(_ *testing.T, g node) {
		g = g.with(`{}`, sayso.Options{MaxPending: 1})
		for round := range 10 {
			answers := make([]answer, 8)
			together(len(answers), func(i int) { answers[i] = g.submit("mail", `{}`, keyed(fmt.Sprint(round))) })
			for _, a := range answers {
				a.is(call.Pending)
			}
			g.submit("mail", `{}`, keyed("other")).fails(call.ErrTooMany)
			g.by("ann").approve(answers[0].is(call.Pending)).is(call.Approved)
		}
	})
}

func TestALeaseLastsWhileItIsRenewed(t *testing.T) {
	onBoth(t, allowPay, func(_ *testing.T, g node) {
		c, other := g.submit("pay", `{}`, claimed("x")).is(call.Running), g.another()
		for range 3 {
			g.clock.Advance(10 * time.Second)
			other.claim(c, "x").is(call.Running)
		}
		g.submit("pay", `{}`).is(call.Approved)
		g.report(c, "y").fails(call.ErrConflict, "another claim")
		g.report(c, "x").is(call.Succeeded)
	})
}

func TestAnUnknownCallHoldsLaterOnesUntilItIsSettled(t *testing.T) {
	onBoth(t, `{"tools":["*"],"action":"allow"}`, func(t *testing.T, g node) {
		a, b := g.submit("pay", `{}`, claimed("x")).is(call.Running), g.submit("pay", `{}`, claimed("x")).is(call.Running)
		g.clock.Advance(time.Minute)
		held := g.submit("pay", `{"other":1}`).is(call.Pending, "is unknown")
		g.by("ann").grant(held, call.GrantTerms{Cover: call.CoverTool}).is(call.Approved)
		g.submit("pay", `{}`, elsewhere).is(call.Approved)
		g.submit("mail", `{}`).is(call.Approved)
		g.report(a, "x").is(call.Succeeded)
		g.submit("pay", `{}`).is(call.Pending, b.ID)
		g.got(g.by("ann").Resolve(t.Context(), b.ID, call.Resolution{})).is(call.Failed, "did not take effect")
		g.submit("pay", `{}`).is(call.Approved)
	})
}

func TestAnAgentSeesOnlyItsOwnCalls(t *testing.T) {
	onBoth(t, allowPay, func(t *testing.T, g node) {
		ctx, c, other := t.Context(), g.submit("pay", `{}`, joining("a"), claimed("secret")).is(call.Running), g.as(call.Agent, "other")
		for _, a := range []answer{
			other.get(c), other.claim(c, "secret"), other.report(c, "secret"), g.got(other.Cancel(ctx, c.ID, "")),
			g.got(other.Wait(ctx, c.ID, call.Running)), other.attend(c, "a", call.Gone),
		} {
			a.fails(call.ErrNotFound)
		}
		_, err := other.Complete(ctx, c.ID[:10])
		g.got(nil, err).fails(call.ErrNotFound)
		for _, f := range []call.EventFilter{{}, {Subject: c.ID}} {
			if events, err := other.Events(ctx, f); len(events) > 0 || err != nil {
				t.Errorf("%+v, %v", events, err)
			}
		}
		if seen := slices.Concat(other.list(call.Filter{}), other.list(call.Filter{Agent: "local"})); len(seen) > 0 {
			t.Errorf("%+v", seen)
		}
		if events, err := g.by("ann").Events(ctx, call.EventFilter{Subject: c.ID}); len(events) != 2 || events[1].Claim != "" {
			t.Errorf("a reviewer must see the events, and not the claim: %+v, %v", events, err)
		}
	})
}

func TestADamagedCallFailsAlone(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		torn, forged, sound := g.submit("pay", `{}`).c, g.submit("pay", `{}`).c, g.submit("pay", `{}`).c
		for _, statement := range []string{
			`UPDATE sayso_events SET content = body WHERE subject = '` + torn.ID + `'`,
			`UPDATE sayso_records SET state = 'approved' WHERE id = '` + forged.ID + `'`,
		} {
			_, err := gate.StoreOf(g.Gate).DB().Exec(statement)
			g.check(err)
		}
		g = g.restart()
		g.by("ann").approve(torn).fails(call.ErrDamaged, torn.ID)
		g.claim(forged, "x").fails(call.ErrDamaged, forged.ID)
		g.clock.Advance(25 * time.Hour)
		if page, err := g.List(t.Context(), call.Filter{}); len(page.Calls) != 1 || len(page.Damaged) != 2 {
			t.Errorf("%+v, %v", page, err)
		}
		g.get(sound).is(call.Expired)
		_, err := g.Events(t.Context(), call.EventFilter{})
		g.check(err)
	})
}

func TestListsFilterAndPage(t *testing.T) {
	onBoth(t, `{"tools":["urgent"],"action":"ask","timeout":"1h"},{"tools":["patient"],"action":"ask","timeout":"never"}`, func(t *testing.T, g node) {
		var ids []string
		for _, name := range []string{"patient", "pay", "urgent", "pay", "pay"} {
			ids = append(ids, g.submit(name, `{}`).is(call.Pending).ID)
			g.clock.Advance(time.Minute)
		}
		g.by("ann").approve(&call.Call{ID: ids[3]}).is(call.Approved)
		g.by("bob").deny(&call.Call{ID: ids[1]}, "").is(call.Denied)
		at := func(i int) time.Time { return store.TimeOf(ids[i]) }
		for want, f := range map[string]call.Filter{
			"43210": {}, "431": {Tool: "pay"}, "420": {State: call.Pending}, "3": {Person: "ann"},
			"240": {ByDeadline: true}, "321": {Since: at(1), Until: at(4)}, "": {Tool: "\x00"},
		} {
			got := ""
			for f.Limit = 2; ; {
				page, err := g.List(t.Context(), f)
				g.check(err)
				for _, c := range page.Calls {
					got += fmt.Sprint(slices.Index(ids, c.ID))
				}
				if f.Cursor = page.NextCursor; f.Cursor == "" {
					break
				}
			}
			if got != want {
				t.Errorf("%+v lists %s; want %s", f, got, want)
			}
		}
	})
}

func TestBadRequestsStoreNoCall(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		long := ""
		for len(long) < 4000 {
			long += rand.Text()
		}
		g.submit("", `{}`).fails(call.ErrInvalid, "name")
		g.submit("a\x00", `{}`).fails(call.ErrInvalid, "NUL")
		g.submit("pay", `{}`, keyed("\xff")).fails(call.ErrInvalid, "key")
		g.submit("pay", `{}`, func(r *call.Request) { r.Schema = []byte(`{`) }).fails(call.ErrInvalid)
		g.submit("pay", `{}`, func(r *call.Request) { r.Context = strings.Repeat(long, 20) }).fails(call.ErrTooLarge, "context")
		g.submit(long, `{}`).fails(call.ErrTooLarge, "256")
		g.as(call.Agent, long).submit("pay", `{}`).fails(call.ErrTooLarge, "256")
		g.by("ann").submit("pay", `{}`).fails(call.ErrForbidden)
		if calls := g.by("ann").list(call.Filter{}); len(calls) > 0 {
			t.Errorf("%+v", calls)
		}
		if _, err := sayso.Open(t.Context(), g.location, sayso.Options{Lease: 15}); err == nil {
			t.Error("a lease of 15ns was taken")
		}
	})
}
