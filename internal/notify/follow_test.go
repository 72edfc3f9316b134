package notify_test

import (
	"testing"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
)

func TestServersAnnounceOnceWhatAProgramWithNoChannelsDoes(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, posts := receiver(t, "hook", nil)
		hears := func(want string) {
			t.Helper()
			if p := next(t, posts); p.Data.Notice+":"+p.Data.Call.Tool != want {
				t.Fatalf("got %s:%s, want %s", p.Data.Notice, p.Data.Call.Tool, want)
			}
		}
		program, one, two := open(t, db), open(t, db, hook), open(t, db, hook)
		program.submit("read", `{}`)
		program.submit("wipe", `{}`)
		// A vote that queues its own notices must not hide the request, which is still untold.
		wire := program.submit("wire", `{}`)
		one.decide("dana", wire, call.Decision{Approved: true})
		one.check(one.notifier.Serve())
		two.check(two.notifier.Serve())
		hears("pending:wire")
		own := one.submit("pay", `{}`)
		hears("pending:pay")
		program.decide("dana", own, call.Decision{})
		hears("settled:pay")
		two.decide("omar", wire, call.Decision{Approved: true})
		hears("settled:wire")

		buy := program.submit("buy", `{}`)
		hears("pending:buy")
		program.clock.Advance(time.Hour + time.Minute)
		program.get(buy)
		hears("escalated:buy")
		program.decide("cfo", buy, call.Decision{})
		hears("settled:buy")
		program.lose()
		hears("unknown:read")

		one.finish()
		two.finish()
		if more, rows := summary(posts), program.scan(`SELECT count(*) FROM sayso_told`); more != "" || rows != "1" {
			t.Errorf("also sent %q, and %s rows are kept for one call that waits", more, rows)
		}
	})
}

func TestAServerTellsWhatBecameOfACallWhileItWasAway(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, posts := receiver(t, "hook", nil)
		program, before := open(t, db), open(t, db, hook)
		c := before.submit("pay", `{}`)
		before.finish()
		next(t, posts)
		program.decide("dana", c, call.Decision{Approved: true})
		_, err := program.Claim(t.Context(), c.ID, call.Claim{Claim: "mine"})
		program.check(err)
		_, err = program.Report(t.Context(), c.ID, call.Result{Claim: "mine", Unknown: true})
		program.check(err)
		program.check(open(t, db, hook).notifier.Serve())
		contains(t, next(t, posts).Type+next(t, posts).Type, "call.settled", "call.unknown")
	})
}
