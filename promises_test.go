package sayso_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/tool"
)

const allowPay = `{"tools":["pay"],"action":"allow"}`

func TestPromise1NothingRunsWithoutAYes(t *testing.T) {
	onBoth(t, `{"tools":["pay"],"when":"args.cents < 100","action":"allow"},{"tools":["wipe"],"action":"deny"}`, func(t *testing.T, g node) {
		g.submit("pay", `{"cents":5}`, claimed("x")).is(call.Running)
		g.submit("pay", `{"cents":null}`, claimed("x")).is(call.Pending, "cannot be evaluated")
		for _, c := range []*call.Call{
			g.submit("unnamed", `{}`, claimed("x")).is(call.Pending, "no rule names"),
			g.submit("wipe", `{}`, claimed("x")).is(call.Denied),
		} {
			g.claim(c, "x").fails(call.ErrConflict)
			g.report(c, "x").fails(call.ErrConflict, "never started")
			g.report(c, "").fails(call.ErrConflict)
		}

		approved := g.by("ann").approve(g.submit("mail", `{}`).is(call.Pending)).is(call.Approved)
		g.under(`{"name":"new","tools":["mail"],"action":"deny"}`).claim(approved, "x").fails(call.ErrConflict, `"new"`)
		g.get(approved).is(call.Denied)

		var shop till
		g.check(g.Close())
		if _, err := sayso.Wrap(g.Gate, "pay", shop.refund)(t.Context(), refund{Cents: 5}); !errors.Is(err, call.ErrUnavailable) {
			t.Errorf("with no gate: %v", err)
		}
		shop.ran(t, 0)
	})
}

func TestPromise2WhatIsShownIsWhatRuns(t *testing.T) {
	onBoth(t, `{"when":"args.id == 1234567890123456788","action":"allow"}`, func(t *testing.T, g node) {
		const args = "{\"z\":\"<\u202e\\u001b[2J\\u0000\",\"id\":1234567890123456789,\"price\":1.10}"
		req := request("pay", args)
		req.Description = "Pays."
		c := g.got(g.Submit(t.Context(), req)).is(call.Pending)
		clear(req.Args)
		shown := g.another().get(c).is(call.Pending)
		g.by("ann").decide(c, call.Decision{Approved: true, Digest: strings.Repeat("0", 64)}).fails(call.ErrConflict, "digest")
		g.by("ann").approve(shown).is(call.Approved)
		if ran := g.claim(c, "x").is(call.Running); string(shown.Args) != args || string(ran.Args) != args {
			t.Errorf("shown %s, run %s", shown.Args, ran.Args)
		}

		g.submit("pay", `{"id":1234567890123456788,"id":1}`).fails(call.ErrInvalid)
		g.submit("pay", `{"id":1234567890123456788,"ID":1}`).fails(call.ErrInvalid)
		g.submit("pay", `{"Id":1}`, func(r *call.Request) { r.Schema = []byte(`{"properties":{"id":{}}}`) }).fails(call.ErrInvalid, "case")

		req.Args, req.Key = []byte(args), "k"
		g.by("ann").approve(g.got(g.Submit(t.Context(), req)).is(call.Pending)).is(call.Approved)
		req.Description, req.Claim = "Pays twice.", "x"
		g.got(g.Submit(t.Context(), req)).is(call.Denied, "definition changed", "not executed")
	})
}

func TestPromise3OneYesAtMostOneStart(t *testing.T) {
	onBoth(t, allowPay, func(t *testing.T, g node) {
		nodes, c := []node{g, g.another()}, g.submit("pay", `{}`).is(call.Approved)
		var wins atomic.Int32
		together(16, func(i int) {
			if a := nodes[i%2].claim(c, fmt.Sprint(i)); a.err == nil {
				wins.Add(1)
			} else if !errors.Is(a.err, call.ErrConflict) {
				t.Error(a.err)
			}
		})
		if wins.Load() != 1 {
			t.Fatalf("%d claims won", wins.Load())
		}

		// The process is lost after the side effect, before its result is stored.
		var shop till
		_, err := sayso.Wrap(g.Gate, "pay", func(ctx context.Context, r refund) (refund, error) {
			c = nodes[1].got(nodes[1].Get(ctx, tool.CallID(ctx))).is(call.Running)
			g.check(g.Close())
			return shop.refund(ctx, r)
		})(noWait(t, "k"), refund{})
		if !errors.Is(err, sayso.ErrUnknown) {
			t.Fatal(err)
		}
		g = g.another()
		g.clock.Advance(16 * time.Second)
		if _, err = sayso.Wrap(g.Gate, "pay", shop.refund)(noWait(t, "k"), refund{}); !errors.Is(err, sayso.ErrUnknown) {
			t.Error(err)
		}
		g.claim(c, "again").fails(call.ErrConflict, "unknown")
		shop.ran(t, 1)
	})
}

func TestPromise4ADecisionNamesOneCall(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		nodes, names := []node{g, g.another()}, []string{"ann", "bob", "cy", "dee"}
		for range 5 {
			c, twin := g.submit("pay", `{}`).is(call.Pending), g.submit("pay", `{}`).is(call.Pending)
			answers := make([]answer, len(names))
			together(len(names), func(i int) { answers[i] = nodes[i%2].by(names[i]).approve(c) })
			winner := g.get(c).is(call.Approved).DecidedBy
			for i, a := range answers {
				if names[i] == winner {
					a.is(call.Approved)
				} else {
					a.fails(call.ErrConflict, "approved by "+winner)
				}
			}
			g.by(winner).approve(c).fails(call.ErrConflict)
			g.by("cfo").deny(c, "").fails(call.ErrConflict, winner)
			g.get(twin).is(call.Pending)
		}
	})
}

func TestPromise5SilenceIsNotConsent(t *testing.T) {
	onBoth(t, allowPay+`,{"tools":["mail"],"action":"ask","timeout":"1h"},{"tools":["brief"],"action":"ask","timeout":"50ms"},
		{"tools":["patient"],"action":"ask","timeout":"never"}`, func(t *testing.T, g node) {
		g.got(g.Wait(t.Context(), g.submit("brief", `{}`).is(call.Pending).ID, call.Pending)).is(call.Expired)

		asked, unread := g.submit("mail", `{}`).is(call.Pending), g.submit("unnamed", `{}`).is(call.Pending)
		unused, patient := g.submit("pay", `{}`).is(call.Approved), g.submit("patient", `{}`).is(call.Pending)
		g = g.restart()
		g.clock.Advance(25 * time.Hour)
		g.by("ann").approve(asked).fails(call.ErrConflict, "expired")
		g.claim(unused, "x").fails(call.ErrConflict, "expired")
		if pending := g.list(call.Filter{State: call.Pending}); len(pending) != 1 || pending[0].ID != patient.ID {
			t.Errorf("pending: %+v", pending)
		}
		g.clock.Advance(-25 * time.Hour) // what has expired stays so
		g.get(asked).is(call.Expired, "nobody answered")
		g.get(unread).is(call.Expired)
	})
}

func TestPromise6NoMeansNo(t *testing.T) {
	onBoth(t, `{"tools":["pay"],"when":"args.cents < 100","action":"allow"}`, func(t *testing.T, g node) {
		const args = `{"to":"a","cents":150}`
		first := g.by("ann").deny(g.submit("pay", args).is(call.Pending), "wrong payee").is(call.Denied)
		g = g.restart()
		if again := g.submit("pay", `{"cents":150, "to":"\u0061"}`).is(call.Denied, "wrong payee"); again.Cause != call.ByRepeat {
			t.Errorf("it was denied by %s", again.Cause)
		}
		if half := g.submit("pay", `{"to":"a","cents":75}`).is(call.Pending, "refused an earlier call"); half.Previous != first.ID {
			t.Errorf("the changed call points to %q", half.Previous)
		}
		for _, other := range []func(*call.Request){elsewhere, scoped("/b"), actingFor("bob")} {
			g.submit("pay", args, other).is(call.Pending)
		}
		g.as(call.Agent, "other").submit("pay", args).is(call.Pending)
		g.clock.Advance(call.RepeatWindow)
		g.submit("pay", args).is(call.Pending)
	})
}

func TestPromise7AgentsCannotApprove(t *testing.T) {
	onBoth(t, allowPay+`,{"tools":["mail"],"action":"ask","reviewers":["finance"]}`, func(t *testing.T, g node) {
		g = g.as(call.Agent, "ann")
		c, lost := g.submit("mail", `{}`).is(call.Pending), g.submit("pay", `{}`, claimed("x")).is(call.Running)
		g.clock.Advance(time.Minute)
		for _, who := range []call.Actor{
			{Role: call.Agent, Name: "ann", Groups: []string{"finance"}}, {Role: call.Admin, Name: "ann"}, {Name: "ann"},
			{Role: call.Reviewer}, {Role: call.Reviewer, Name: "stranger"}, {Role: call.Reviewer, Name: "finance"},
		} {
			g.got(g.As(who).Decide(t.Context(), c.ID, call.Decision{Approved: true})).fails(call.ErrForbidden)
			g.got(g.As(who).Decide(t.Context(), c.ID, call.Decision{})).fails(call.ErrForbidden)
			g.got(g.As(who).Resolve(t.Context(), lost.ID, call.Resolution{})).fails(call.ErrForbidden)
		}
		g.by("cy").approve(c).fails(call.ErrForbidden, "finance")
		if text := g.get(c).is(call.Pending).Outcome(); strings.Contains(text, "approve") || strings.Contains(text, "://") {
			t.Errorf("the model is told how to approve: %s", text)
		}
	})
}

func TestPromise8AcknowledgedMeansStored(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		c, other := g.submit("pay", `{}`).is(call.Pending), g.another()
		history := func() (text string) {
			events, err := other.Events(t.Context(), call.EventFilter{Subject: c.ID})
			g.check(err)
			for _, e := range events {
				text += fmt.Sprintf("%s %s %s %s;", e.Type, e.Actor, e.Channel, e.Comment)
			}
			return text
		}
		// What a decision owes, such as a notification, is part of its commit.
		full := true
		gate.StoreOf(g.Gate).SetHook(func(context.Context, *sql.Tx, []*store.Change) error {
			if full {
				return errors.New("the disk is full")
			}
			return nil
		})
		g.by("bob").approve(c).fails(call.ErrUnavailable)
		g.claim(c, "x").fails(call.ErrConflict)
		full = false
		g.by("ann").decide(c, call.Decision{Approved: true, Comment: "fine"}).is(call.Approved)
		other.get(c).is(call.Approved)
		if got := history(); got != "call.requested local go ;call.approved ann test fine;" {
			t.Error(got)
		}
	})
}

func TestPromise9TheModelIsToldTheTruth(t *testing.T) {
	onBoth(t, allowPay+`,{"name":"never","tools":["wipe"],"action":"deny"}`, func(t *testing.T, g node) {
		ctx, n := t.Context(), 0
		fresh := func(r *call.Request) { n++; r.Conversation = fmt.Sprint(n) }
		asked := func() *call.Call { return g.submit("mail", `{}`, fresh).is(call.Pending) }
		ended := func(r call.Result) *call.Call {
			r.Claim = "x"
			return g.got(g.Report(ctx, g.submit("pay", `{}`, fresh, claimed("x")).is(call.Running).ID, r)).c
		}
		told := map[string]*call.Call{
			"denied by a human reviewer; mail was not executed":                                        g.by("ann").deny(asked(), "").c,
			"denied by a human reviewer; mail was not executed. Their comment: not today":              g.by("ann").deny(asked(), "not today").c,
			`denied by policy; wipe was not executed. Reason: rule "never" denies: it names this tool`: g.submit("wipe", `{}`).c,
			"cancelled; mail was not executed. Reason: too late":                                       g.got(g.Cancel(ctx, asked().ID, "too late")).c,
			"expired: nobody answered before the deadline; mail was not executed":                      asked(),
			"expired: it was approved but not started in time; mail was not executed":                  g.by("ann").approve(asked()).c,
			"9007199254740993":                    ended(call.Result{OK: true, Output: []byte(`9007199254740993`)}),
			"pay ran":                             ended(call.Result{OK: true}),
			"pay ran and failed. Error: no funds": ended(call.Result{Output: []byte(`"no funds"`)}),
			"it could not be started; pay was not executed": ended(call.Result{Unstarted: true}),
			"outcome unknown: pay was started but no result came back, so it may or may not have taken effect. " +
				"Do not repeat it; a person must check": ended(call.Result{Unknown: true}),
			"pay was interrupted; a person checked and found that it took effect": g.got(
				g.by("ann").Resolve(ctx, ended(call.Result{Unknown: true}).ID, call.Resolution{OK: true})).c,
		}
		g.clock.Advance(25 * time.Hour)
		g = g.restart()
		for want, c := range told {
			if got := g.get(c).c.Outcome(); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	})
}
