package client

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/internal/token"
	"github.com/sayso/sayso/model/scripted"
)

type payment struct {
	Cents int64 `json:"cents"`
}

func counted(w world, name string) (func(context.Context, payment) (payment, error), *atomic.Int64) {
	runs := new(atomic.Int64)
	return sayso.Wrap(w.bot, name, func(_ context.Context, p payment) (payment, error) {
		runs.Add(1)
		return p, nil
	}), runs
}

func TestRulesAllowAndDeny(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		look, looks := counted(w, "look")
		wipe, wipes := counted(w, "wipe")
		if got, err := look(t.Context(), payment{9007199254740993}); err != nil || got.Cents != 9007199254740993 || looks.Load() != 1 {
			t.Errorf("%v, %v, %d runs", got, err, looks.Load())
		}
		if _, err := wipe(t.Context(), payment{}); !errors.Is(err, sayso.ErrDenied) || wipes.Load() != 0 {
			t.Errorf("%v, %d runs", err, wipes.Load())
		}
		if calls := must(w.bot.List(t.Context(), call.Filter{})).Calls; len(calls) != 2 || calls[1].State != call.Succeeded {
			t.Errorf("calls: %+v", calls)
		}
	})
}

func TestTwoPeopleApproveAnEdit(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		wire, runs := counted(w, "wire")
		var people sync.WaitGroup
		defer people.Wait()
		people.Go(func() {
			c := w.first(t.Context())
			c = must(w.dana.Decide(t.Context(), c.ID, call.Decision{Approved: true, Digest: c.Digest, Args: []byte(`{ "cents": 50 }`)}))
			must(w.fay.Decide(t.Context(), c.ID, call.Decision{Approved: true, Digest: c.Digest}))
		})
		if got, err := wire(t.Context(), payment{500}); err != nil || got.Cents != 50 || runs.Load() != 1 {
			t.Errorf("%v, %v, %d runs", got, err, runs.Load())
		}
	})
}

func TestDenialHoldsAndTheLoserLearnsWhoWon(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		pay, runs := counted(w, "pay")
		ctx := sayso.With(t.Context(), sayso.CallOptions{Key: "A7", NoWait: true})
		if _, err := pay(ctx, payment{5}); !errors.Is(err, sayso.ErrPending) {
			t.Fatal(err)
		}
		c := w.first(t.Context())
		must(w.dana.Decide(ctx, c.ID, call.Decision{Comment: "not \xff today"}))
		for _, late := range []call.Decision{{}, {Approved: true, Digest: c.Digest}} {
			_, err := w.fay.Decide(ctx, c.ID, late)
			if e := wantKind(t, err, call.ErrConflict); e.Call == nil || e.Call.DecidedBy != "dana" {
				t.Errorf("conflict: %+v", e)
			}
		}
		for _, ctx := range []context.Context{ctx, t.Context()} {
			if _, err := pay(ctx, payment{5}); !errors.Is(err, sayso.ErrDenied) || !strings.Contains(err.Error(), "today") || runs.Load() != 0 {
				t.Errorf("%v, %d runs", err, runs.Load())
			}
		}
	})
}

func TestKeyRunsOnceAmongRacingCallers(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		pay, runs := counted(w, "pay")
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				if got, err := pay(sayso.With(t.Context(), sayso.CallOptions{Key: "A7"}), payment{5}); err != nil || got.Cents != 5 {
					t.Errorf("%v, %v", got, err)
				}
			})
		}
		c := w.first(t.Context())
		must(w.dana.Decide(t.Context(), c.ID, call.Decision{Approved: true, Digest: c.Digest}))
		if callers.Wait(); runs.Load() != 1 {
			t.Errorf("%d runs", runs.Load())
		}
	})
}

func TestSilenceExpires(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		pay, runs := counted(w, "pay")
		var clock sync.WaitGroup
		defer clock.Wait()
		clock.Go(func() {
			c := w.first(t.Context())
			w.clock.Advance(25 * time.Hour)
			must(w.dana.Get(t.Context(), c.ID))
		})
		if _, err := pay(t.Context(), payment{5}); !errors.Is(err, sayso.ErrExpired) || runs.Load() != 0 {
			t.Errorf("%v, %d runs", err, runs.Load())
		}
	})
}

func TestCallerThatLeavesCancelsUnlessItJoins(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		leave := func(join bool) (id string) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			_, err := sayso.Run(ctx, w.bot, sayso.Attempt{
				Request:   call.Request{Tool: "pay", Join: join},
				OnPending: func(_ context.Context, c *call.Call) { id = c.ID; cancel() },
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			return id
		}
		if c := must(w.bot.Get(t.Context(), leave(false))); c.State != call.Cancelled {
			t.Errorf("the call is %s", c.State)
		}
		c := must(w.bot.Get(t.Context(), leave(true)))
		must(w.dana.Decide(t.Context(), c.ID, call.Decision{Approved: true, Digest: c.Digest}))
		if got := must(sayso.Run(t.Context(), w.bot, sayso.Attempt{Request: call.Request{Tool: "pay", Join: true}})); got.ID != c.ID || got.State != call.Released {
			t.Errorf("the retry got %+v", got)
		}
		if leave(true) == c.ID {
			t.Error("a released call was taken over")
		}
	})
}

func TestInterruptedCallIsUnknownUntilResolved(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		c := must(w.bot.Submit(t.Context(), call.Request{Tool: "look", Claim: "mine"}))
		_, err := w.bot.Claim(t.Context(), c.ID, call.Claim{Claim: "theirs"})
		if e := wantKind(t, err, call.ErrConflict); e.Call.State != call.Running {
			t.Errorf("conflict: %+v", e)
		}
		if got := must(w.bot.Cancel(t.Context(), c.ID, "stop")); got.State != call.Unknown {
			t.Errorf("the call is %s", got.State)
		}
		if got := must(w.dana.Resolve(t.Context(), c.ID, call.Resolution{})); got.State != call.Failed {
			t.Errorf("the call is %s", got.State)
		}
	})
}

func TestNoResultIsLostToItsForm(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		for _, output := range []string{`{"a":1e400,"a":2}`, "[\"\xff\",1e400]", strings.Repeat("[", 600) + "1e400" + strings.Repeat("]", 600), strings.Repeat("[", 9999) + "1e400" + strings.Repeat("]", 9999)} {
			c := must(sayso.Run(t.Context(), w.bot, sayso.Attempt{
				Request: call.Request{Tool: "look"},
				Tool:    func(context.Context, *call.Call) (json.RawMessage, error) { return []byte(output), nil },
			}))
			if c.State != call.Succeeded || !strings.Contains(string(c.Output), "1e400") {
				t.Errorf("%s: %s", c.State, c.Output)
			}
		}
		must(w.bot.List(t.Context(), call.Filter{}))
	})
}

func TestAToolThatNeverStartedIsSaidNotToHaveRun(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		c := must(w.bot.Submit(t.Context(), call.Request{Tool: "look", Claim: "mine"}))
		if c = must(w.bot.Report(t.Context(), c.ID, call.Result{Claim: "mine", Unstarted: true})); !strings.Contains(c.Message, "not executed") {
			t.Errorf("the model is told %q", c.Message)
		}
	})
}

func TestRefusalsKeepTheirKind(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		submit := func(req call.Request) error { _, err := w.bot.Submit(t.Context(), req); return err }
		c := must(w.bot.Submit(t.Context(), call.Request{Tool: "pay", Key: "k"}))
		wantKind(t, submit(call.Request{Tool: "wire", Key: "k"}), call.ErrConflict)
		wantKind(t, submit(call.Request{}), call.ErrInvalid)
		wantKind(t, submit(call.Request{Tool: "look", Args: []byte(`{"a":1,"a":2}`)}), call.ErrInvalid)
		wantKind(t, submit(call.Request{Tool: "look", Paths: []string{"/\xff"}}), call.ErrInvalid)
		wantKind(t, submit(call.Request{Tool: "look", Context: strings.Repeat("x", call.MaxText+1)}), call.ErrTooLarge)
		for range maxPending - 1 {
			must(w.bot.Submit(t.Context(), call.Request{Tool: "pay"}))
		}
		wantKind(t, submit(call.Request{Tool: "pay"}), call.ErrTooMany)
		_, err := w.bot.Decide(t.Context(), c.ID, call.Decision{Approved: true, Digest: c.Digest})
		wantKind(t, err, call.ErrForbidden)
		for _, id := range []string{"c0", "", "..", c.ID + "/cancel", c.ID + "?x"} {
			_, err = w.bot.Get(t.Context(), id)
			wantKind(t, err, call.ErrNotFound)
		}
	})
}

func TestListsAndCompletion(t *testing.T) {
	everywhere(t, func(t *testing.T, w world) {
		first := must(w.bot.Submit(t.Context(), call.Request{Tool: "pay"}))
		w.clock.Advance(time.Minute)
		second := must(w.bot.Submit(t.Context(), call.Request{Tool: "a&b"}))
		cursor := must(w.dana.List(t.Context(), call.Filter{Limit: 1})).NextCursor
		for f, want := range map[call.Filter]*call.Call{
			{Limit: 1}: second, {Cursor: cursor}: first, {ByDeadline: true, Limit: 1}: first, {Tool: "a&b", Agent: "bot", State: call.Pending}: second,
			{Since: second.Created}: second, {Until: second.Created}: first,
		} {
			if got := must(w.dana.List(t.Context(), f)).Calls; len(got) != 1 || got[0].ID != want.ID {
				t.Errorf("%+v lists %+v", f, got)
			}
		}
		if got := must(w.dana.Events(t.Context(), call.EventFilter{Last: true, Limit: 1})); len(got) != 1 || got[0].Subject != second.ID {
			t.Errorf("the last event: %+v", got)
		}
		if got := must(w.dana.Complete(t.Context(), first.ID[:12])); got != first.ID {
			t.Errorf("completed to %s", got)
		}
	})
}

func TestGrantsAndThreads(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), open(t, new(testkit.Clock))
	dana := connect(t, g, serve(t, g, nil), token.Reviewer, "dana")
	c := must(g.Submit(ctx, call.Request{Tool: "pay"}))
	must(dana.Decide(ctx, c.ID, call.Decision{Approved: true, Digest: c.Digest, Grant: &call.GrantTerms{Cover: call.CoverExact}}))
	if grant := must(dana.RevokeGrant(ctx, must(dana.Grants(ctx))[0].ID)); grant.State != "revoked" || len(must(dana.Grants(ctx))) != 0 {
		t.Errorf("grant: %+v", grant)
	}
	id := must(must(agent.New(g, agent.Config{Model: scripted.New(scripted.Say("Hello."))})).Start(ctx, "hi")).ID
	if th := must(dana.Thread(ctx, id)); len(th.Events) != 2 || must(dana.CancelThread(ctx, id, "")).Status != "stopped" {
		t.Errorf("thread: %+v", th)
	}
}
