package notify_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel/webhook"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/notify"
	"github.com/sayso/sayso/internal/testkit"
)

func TestWebhooksAreSignedMaskedAndExact(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, posts := receiver(t, "hook", nil)
		n := open(t, db, hook).start()
		c := n.submit("pay", `{"account":9007199254740993,"password":"`+password+`"}`)
		p := next(t, posts)
		if p.Type != "call.pending" || !p.Data.Masked || p.Data.Call.Digest != c.Digest || p.Data.URL != publicURL+"/calls/"+c.ID ||
			!slices.Equal(p.Data.To, []string{"dana", "omar"}) {
			t.Errorf("pending: %s", p.raw)
		}
		contains(t, p.raw, `"account":9007199254740993`)
		lacks(t, p.raw, password)

		n.decide("dana", c, call.Decision{Comment: "no"})
		if s := next(t, posts); s.Type != "call.settled" || s.Data.Call.State != call.Denied || s.id == p.id {
			t.Errorf("settled: %s", s.raw)
		}
		lost := n.lose()
		if u := next(t, posts); u.Type != "call.unknown" || u.Data.Call.ID != lost.ID {
			t.Errorf("unknown: %s", u.raw)
		}
	})
}

func TestControlCharactersStayDataInAPayload(t *testing.T) {
	t.Parallel()
	hook, posts := receiver(t, "hook", nil)
	open(t, testkit.SQLite(t), hook).start().request(hostileRequest())
	p := next(t, posts)
	lacks(t, p.raw, password, "\x1b", "\u202e", "\r")
	if p.Data.Call.Tool != hostile {
		t.Errorf("the tool arrived as %q", p.Data.Call.Tool)
	}
}

func TestCallsThatDoNotAskQueueNothing(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, _ := receiver(t, "hook", nil)
		n := open(t, db, hook)
		n.submit("wipe", `{}`)
		c := n.request(call.Request{Tool: "read", Args: []byte(`{}`), Claim: "mine"})
		_, err := n.Report(t.Context(), c.ID, call.Result{Claim: "mine", OK: true})
		n.check(err)
		if jobs := n.scan(`SELECT count(*) FROM river_job`); jobs != "0" {
			t.Errorf("%s jobs", jobs)
		}
	})
}

func TestARequestAndItsNoticesCommitTogether(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, posts := receiver(t, "hook", nil)
		unready := notify.Channel{Name: "hook", Sender: webhook.Sender{}, Unready: errors.New("no secret here")}
		first := open(t, db, unready)
		first.submit("pay", `{"note":"`+password+`"}`)
		first.finish()
		lacks(t, first.scan(`SELECT cast(args AS text) FROM river_job ORDER BY id LIMIT 1`), password, "pay")

		second := open(t, db, hook)
		second.finish()
		if got := summary(posts); got != "pending:pay" {
			t.Errorf("the next process sent %q", got)
		}

		_, err := gate.StoreOf(second.Gate).DB().ExecContext(t.Context(), `ALTER TABLE river_job RENAME TO elsewhere`)
		second.check(err)
		if _, err := second.Submit(t.Context(), call.Request{Tool: "wire", Args: []byte(`{}`)}); !errors.Is(err, call.ErrUnavailable) {
			t.Errorf("submitted with no queue: %v", err)
		}
		if page, err := second.List(t.Context(), call.Filter{Tool: "wire"}); err != nil || len(page.Calls) > 0 {
			t.Errorf("stored without its notices: %v, %v", page.Calls, err)
		}
	})
}

func TestProcessesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, _ := receiver(t, "hook", nil)
		nodes := []*node{open(t, db), open(t, db), open(t, db), open(t, db)}
		nodes[0].failures(0) // with no tables yet
		var all sync.WaitGroup
		for _, n := range nodes {
			all.Go(func() {
				_, err := notify.Attach(t.Context(), n.Gate, "", []notify.Channel{hook})
				if err == nil {
					_, err = n.Submit(t.Context(), call.Request{Tool: "pay", Args: []byte(`{}`)})
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		m, err := rivermigrate.New(riverdatabasesql.New(nil), nil)
		nodes[0].check(err)
		if got := nodes[0].scan(`SELECT max(version) FROM river_migration`); got != strconv.Itoa(len(m.AllVersions())) || got != strconv.Itoa(notify.RiverVersion) {
			t.Errorf("at version %s; River has %d, and the quick check expects %d", got, len(m.AllVersions()), notify.RiverVersion)
		}
	})
}

func TestEachNoticeIsSentOnceAmongSeveralProcesses(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hook, posts := receiver(t, "hook", nil)
		a, b := open(t, db, hook).start(), open(t, db, hook).start()
		for i := range 10 {
			a.submit("pay", fmt.Sprintf(`{"a":%d}`, i))
			b.submit("pay", fmt.Sprintf(`{"b":%d}`, i))
		}
		a.finish()
		b.finish()
		calls, sent := map[string]bool{}, len(posts)
		for range sent {
			calls[(<-posts).Data.Call.ID] = true
		}
		if sent != 20 || len(calls) != 20 {
			t.Errorf("%d posts about %d calls", sent, len(calls))
		}
	})
}

func TestRulesChooseChannels(t *testing.T) {
	t.Parallel()
	ops, toOps := receiver(t, "ops", nil)
	money, toMoney := receiver(t, "money", nil)
	n := open(t, testkit.SQLite(t), ops, money)
	n.submit("deploy", `{}`)
	n.submit("pay", `{}`)
	n.submit("stray", `{}`)
	n.decide("dana", n.submit("deploy", `{"n":2}`), call.Decision{Approved: true, Args: []byte(`{"prod":true}`)})
	n.finish()
	if got := summary(toOps); got != "pending:deploy pending:pay pending:stray edited:deploy" {
		t.Errorf("ops: %s", got)
	}
	if got := summary(toMoney); got != "pending:pay pending:stray edited:deploy" {
		t.Errorf("money: %s", got)
	}
}

func TestNewsThatNoLongerHoldsIsNotSent(t *testing.T) {
	t.Parallel()
	hook, posts := receiver(t, "hook", nil)
	n := open(t, testkit.SQLite(t), hook)
	n.decide("dana", n.submit("pay", `{}`), call.Decision{Approved: true})
	_, err := n.As(call.Actor{Role: call.Reviewer, Name: "dana"}).Resolve(t.Context(), n.lose().ID, call.Resolution{OK: true})
	n.check(err)
	n.submit("other", `{}`)
	n.clock.Advance(25 * time.Hour)
	n.check(n.Sweep(t.Context()))
	n.finish()
	if got := summary(posts); got != "settled:pay settled:other" {
		t.Errorf("sent %q", got)
	}
}

func TestAChannelThatIsDownLosesNothingAndDelaysNothing(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		var up atomic.Bool
		flaky, toFlaky := receiver(t, "flaky", func(w http.ResponseWriter, _ *http.Request) {
			if !up.Load() {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		hung, toHung := receiver(t, "hung", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		good, toGood := receiver(t, "good", nil)
		n := open(t, db, flaky, hung, good).start()
		c := n.submit("pay", `{}`)
		first := next(t, toFlaky)
		next(t, toHung)
		next(t, toGood)
		f := open(t, db).failures(1)[0]
		if f.Channel != "flaky" || f.Count < 1 || f.Since.Before(c.Created) || f.Error != "the receiver answered 502 Bad Gateway" {
			t.Errorf("failure: %+v", f)
		}
		up.Store(true)
		if again := next(t, toFlaky); again.id != first.id || again.at.Sub(first.at) < time.Second {
			t.Errorf("tried %s at %v, then %s at %v", first.id, first.at, again.id, again.at)
		}
		n.failures(0)

		n.decide("dana", c, call.Decision{Approved: true})
		if p := next(t, toGood); p.Type != "call.settled" {
			t.Errorf("beside a hung channel: %s", p.raw)
		}
		n.notifier.Close(0)
		back, toBack := receiver(t, "hung", nil)
		open(t, db, back).finish()
		if got := summary(toBack); got != "settled:pay" {
			t.Errorf("after a restart: %q", got)
		}
	})
}

func TestADeliveryCutShortByAnExitIsMadeByTheNextProcess(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, db string) {
		hung, toHung := receiver(t, "hook", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		n := open(t, db, hung).start()
		n.submit("pay", `{}`)
		first := next(t, toHung)
		n.notifier.Close(0)
		n.failures(0)
		back, toBack := receiver(t, "hook", nil)
		open(t, db, back).start()
		if again := next(t, toBack); again.id != first.id {
			t.Errorf("ids %s and %s", first.id, again.id)
		}
	})
}

func TestARateLimitHoldsTheWholeChannel(t *testing.T) {
	t.Parallel()
	var once sync.Once
	hook, posts := receiver(t, "hook", func(w http.ResponseWriter, _ *http.Request) {
		once.Do(func() {
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		})
	})
	n := open(t, testkit.SQLite(t), hook)
	n.submit("pay", `{}`)
	n.submit("wire", `{}`)
	n.start()
	first, second, third := next(t, posts), next(t, posts), next(t, posts)
	if wait := second.at.Sub(first.at); wait < 1990*time.Millisecond || second.id == third.id {
		t.Errorf("waited %v, then sent %s and %s", wait, second.id, third.id)
	}
}

func TestWebhookFailuresAreExplainedWithoutTheURL(t *testing.T) {
	t.Parallel()
	for want, answer := range map[string]http.HandlerFunc{
		"redirects are not followed": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
		},
		"the same secret": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"410 Gone":        func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) },
		"EOF":             func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		hook, posts := receiver(t, "hook", answer)
		text := fmt.Sprint(hook.Try(t.Context(), nil))
		contains(t, text, want)
		lacks(t, text, password)
		if len(posts) != 1 {
			t.Errorf("%s: %d posts", want, len(posts))
		}
	}
}

func TestAGoneReceiverIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	hook, _ := receiver(t, "hook", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	n := open(t, testkit.SQLite(t), hook)
	n.lose()
	n.finish()
	if state := n.scan(`SELECT state FROM river_job`); state != "cancelled" {
		t.Errorf("the job is %s", state)
	}
	contains(t, n.failures(1)[0].Error, "410")
}

func TestAnExitGivesUpOnAChannelThatIsAlreadyDown(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	hook, _ := receiver(t, "hook", func(w http.ResponseWriter, r *http.Request) {
		if tries.Add(1) > 1 {
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusBadGateway)
	})
	n := open(t, testkit.SQLite(t), hook).start()
	c := n.submit("pay", `{}`)
	n.failures(1)
	n.decide("dana", c, call.Decision{})
	n.notifier.Close(time.Hour)
	// Had it waited, the try would have timed out and been counted.
	if f := n.failures(1)[0]; f.Count != 1 {
		t.Errorf("%+v", f)
	}
	if left := n.scan(`SELECT count(*) FROM river_job WHERE state = 'available' AND json_extract(args, '$.notice') = 'settled'`); left != "1" {
		t.Errorf("%s settled notices are left", left)
	}
}

func TestAWaitingCallFallsBackAtTheFirstFailureAheadOfIt(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	announced := make(chan struct{})
	hook, _ := receiver(t, "hook", func(w http.ResponseWriter, r *http.Request) {
		if <-announced; tries.Add(1) > 1 {
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusBadGateway)
	})
	n, told := open(t, testkit.SQLite(t), hook), make(chan *call.Call, 10)
	n.submit("other", `{}`)
	n.notifier.StartOnDemand(func(c *call.Call) { told <- c })
	mine := n.submit("pay", `{}`)
	if !n.notifier.Announce(mine) {
		t.Error("the channel has not failed yet")
	}
	close(announced)
	if c := next(t, told); c.ID != mine.ID || n.failures(1)[0].Count != 1 {
		t.Errorf("told of %s after %+v", c.Tool, n.failures(1))
	}
	if n.notifier.Announce(n.submit("wire", `{}`)) {
		t.Error("a failing channel was trusted with the next call")
	}
}
