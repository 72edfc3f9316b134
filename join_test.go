package sayso_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
)

func (g node) attend(c *call.Call, caller string, p call.Presence) answer {
	return g.got(g.Attend(g.t.Context(), c.ID, call.Attendance{Caller: caller, Presence: p}))
}

func (l *till) attempt(wait time.Duration) sayso.Attempt {
	return sayso.Attempt{Request: request("pay", `{}`, joining("")), Wait: wait, Tool: func(context.Context, *call.Call) (json.RawMessage, error) {
		return json.Marshal(l.runs.Add(1))
	}}
}

func TestARetryJoinsTheRequestOfACallerThatHasGone(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		var shop till
		ctx, leave := context.WithCancel(t.Context())
		first := shop.attempt(0)
		first.OnPending = func(context.Context, *call.Call) { leave() }
		g.got(sayso.Run(ctx, g.Gate, first)).fails(context.Canceled)
		c := g.got(sayso.Run(t.Context(), g.Gate, shop.attempt(time.Millisecond))).is(call.Pending, "still waiting")
		if n := len(g.list(call.Filter{})); n != 1 {
			t.Fatalf("%d requests", n)
		}
		g.by("ann").approve(c).is(call.Approved)
		shop.ran(t, 0)
		resume := shop.attempt(0)
		resume.Request, resume.Resume = call.Request{}, c.ID
		g.got(sayso.Run(t.Context(), g.Gate, resume)).is(call.Succeeded)
		g.got(sayso.Run(t.Context(), g.Gate, resume)).fails(call.ErrConflict, "delivered")
		g.got(sayso.Run(t.Context(), g.Gate, shop.attempt(sayso.NoWait))).is(call.Pending)
		shop.ran(t, 1)
	})
}

func TestARetryGetsTheResultOfARunThatOutlivedItsCaller(t *testing.T) {
	onBoth(t, allowPay, func(t *testing.T, g node) {
		var shop till
		ctx, leave := context.WithCancel(t.Context())
		first, finish := shop.attempt(0), make(chan struct{})
		first.Tool = func(ctx context.Context, _ *call.Call) (json.RawMessage, error) {
			leave()
			<-finish
			return []byte(`"the first run"`), ctx.Err()
		}
		wait := later(func() (*call.Call, error) { return sayso.Run(ctx, g.Gate, first) })
		<-ctx.Done()
		g.got(sayso.Run(t.Context(), g.Gate, shop.attempt(sayso.NoWait))).is(call.Running)
		close(finish)
		g.got(wait()).is(call.Succeeded)
		g.got(sayso.Run(t.Context(), g.Gate, shop.attempt(0))).is(call.Succeeded, "the first run")
		shop.ran(t, 0)
		g.got(sayso.Run(t.Context(), g.Gate, shop.attempt(0))).is(call.Succeeded)
		shop.ran(t, 1)
	})
}

func TestLiveCallersNeverShareACall(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		c := g.submit("pay", `{}`, joining("a")).is(call.Pending)
		joins := func(want bool, changes ...func(*call.Request)) {
			t.Helper()
			if got := g.submit("pay", `{}`, changes...).is(call.Pending).ID == c.ID; got != want {
				t.Errorf("joined: %t", got)
			}
		}
		joins(true, joining("a"))
		joins(false, joining("b"))
		g.attend(c, "b", call.Waiting).fails(call.ErrConflict, "another caller")
		g.clock.Advance(16 * time.Second) // a has died
		joins(false)
		for _, other := range []func(*call.Request){elsewhere, scoped("/b"), actingFor("bob")} {
			joins(false, joining("c"), other)
		}
		joins(true, joining("c"))

		g.attend(c, "c", call.Delivered).is(call.Pending)
		g.attend(c, "c", call.Gone).is(call.Pending)
		joins(false, joining("d"))
	})
}

func TestOfRacingRetriesOneJoins(t *testing.T) {
	onBoth(t, "", func(t *testing.T, g node) {
		g.attend(g.submit("pay", `{}`, joining("gone")).c, "gone", call.Gone).is(call.Pending)
		nodes := []node{g, g.another()}
		together(6, func(i int) { nodes[i%2].submit("pay", `{}`, joining("abcdef"[i:])) })
		if n := len(g.list(call.Filter{})); n != 6 {
			t.Errorf("6 live callers have %d calls", n)
		}
	})
}

func TestADepartureOnOneNodeIsSeenOnAnother(t *testing.T) {
	onBoth(t, allowPay, func(_ *testing.T, g node) {
		c := g.submit("pay", `{}`, joining("a"), claimed("a")).is(call.Running)
		g.report(c, "a").is(call.Succeeded)
		g.another().attend(c, "a", call.Gone).is(call.Succeeded)
		g.submit("pay", `{}`, joining("b"), claimed("b")).is(call.Succeeded)
	})
}
