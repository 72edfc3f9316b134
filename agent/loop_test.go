package agent_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
	"github.com/sayso/sayso/policy"
	"github.com/sayso/sayso/tool"
)

const denied = "!denied by a human reviewer; mail was not executed. Their comment: not now"

func TestTheThreeIntents(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.options.Rules.Default.Action = policy.Allow
		a := w.script(query, scripted.Call(agent.AskManager, `{"message":"May I?"}`), done, done)
		th := w.is(agent.AwaitingResponse)(a.Start(w.ctx, "Go."))
		if open, err := a.Questions(w.ctx); len(open) != 1 || open[0].Question != "Which one?" {
			t.Errorf("%+v, %v", open, err)
		}
		w.refuses(agent.ErrWrongAnswer, "awaits a response")(a.As(ann).Decide(w.ctx, th.ID, "", yes))
		first := th.Position
		th = w.asks(a.Respond(w.ctx, th.ID, "The red one.", first))
		w.refuses(agent.ErrWrongAnswer, "awaits an approval")(a.Respond(w.ctx, th.ID, "yes", 0))
		w.ends(w.decide(a, th, call.Decision{Approved: true, Comment: "go on"}))
		w.refuses(call.ErrConflict, "moved on")(a.Respond(w.ctx, th.ID, "The red one.", first))
		w.ends(a.Respond(w.ctx, th.ID, "Thanks.", 0))
		w.told("The red one.", "approved by ann. Their comment: go on")
		const want = `user_input "Go."
tool_call {"intent":"request_more_information","message":"Which one?"}
human_response "The red one."
tool_call {"intent":"request_approval_from_manager","message":"May I?"}
tool_response "approved by ann. Their comment: go on"
tool_call {"intent":"done_for_now","message":"Done."}
human_response "Thanks."
tool_call {"intent":"done_for_now","message":"Done."}
`
		if got := transcript(w.ends(w.open().Get(w.ctx, th.ID))); got != want {
			t.Error(got)
		}
	})
}

func TestTheLastAllowedStepStillGoesThroughTheGate(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		w.config.MaxSteps = 2
		a := w.script(note("a"), mail("b"), note("c"))
		th := w.asks(a.Start(w.ctx, "Go."))
		w.hasSent("a")
		w.is(agent.Stopped, "limit of 2 steps")(w.decide(a, th, yes))
		w.hasSent("a b")
	})
}

func TestAnAnswerRepeatsNothingElseInItsTurn(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		th := w.is(agent.AwaitingResponse)(w.script(scripted.Together(note("invoice"), query), done).Start(w.ctx, "Go."))
		w.ends(w.open().Respond(w.ctx, th.ID, "Red.", 0))
		w.hasSent("invoice")
		w.told("sent to invoice", "Red.")
	})
}

func TestCallsAreDecidedOneByOneAndRunInTheModelsOrder(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		turn := scripted.Together(mail("a"), mail("b"), mail("c"), note("d"))
		turn.Calls[0].ID, turn.Calls[1].ID = "same", "same"
		a := w.script(turn, done)
		th := w.asks(a.Start(w.ctx, "Go."))
		w.asks(a.As(ann).Decide(w.ctx, th.ID, th.Pending[2].ID, yes))
		w.asks(a.As(ann).Decide(w.ctx, th.ID, th.Pending[1].ID, no))
		w.hasSent("")
		w.ends(w.decide(a, th, yes))
		w.hasSent("a c d")
		w.told("sent to a", denied, "sent to c", "sent to d")
	})
}

func TestARepeatIsRefusedAndTheThirdDenialStopsTheRun(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.script(mail("a"), scripted.Call("mail", `{ "to": "\u0061" }`), mail("a"), done)
		th := w.asks(a.Start(w.ctx, "Go."))
		_, err := a.Gate().As(ann).Decide(w.ctx, th.Pending[0].ID, no)
		w.check(err)
		w.clock.Advance(time.Hour)
		w.is(agent.Stopped, "3 calls in a row")(w.open().Resume(w.ctx, th.ID))
		w.told(denied, "!the same call was already denied")
		if n := len(w.calls(a, call.Denied)); n != 3 {
			t.Errorf("%d denials", n)
		}
	})
}

func TestOnlyALaterMessageLiftsADenial(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		a := w.script(scripted.Together(query, mail("a")), mail("a"), done, mail("a"))
		th := w.is(agent.AwaitingResponse)(a.Start(w.ctx, "Go."))
		w.ends(w.decide(a, w.asks(a.Respond(w.ctx, th.ID, "Red.", 0)), no))
		w.asks(a.Respond(w.ctx, th.ID, "Send it after all.", 0))
	})
}

func TestTheModelHearsOfAnEditAndOfSilence(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.script(mail("a"), mail("a"), mail("c"), done)
		th := w.asks(w.decide(a, w.asks(a.Start(w.ctx, "Go.")), call.Decision{Approved: true, Args: []byte(`{"to":"b"}`)}))
		w.clock.Advance(25 * time.Hour)
		w.ends(w.open().Resume(w.ctx, th.ID))
		w.hasSent("b")
		w.told(`mail ran…changed the arguments to {"to":"b"}`, "!the same call", "!expired: nobody answered…not executed")
		if args := w.request.Messages[1].Turn.Calls[0].Args; args != `{"to":"a"}` {
			t.Errorf("the model's own turn was rewritten to %s", args)
		}
	})
}

func TestStoppingCancelsTheRestOfTheTurn(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.options.Rules.Default = policy.Rule{Timeout: policy.Timeout(time.Hour), OnTimeout: call.Abort}
		a := w.script(scripted.Together(mail("a"), note("b"), mail("c")), done)
		for reason, stop := range map[string]func(*agent.Thread) (*agent.Thread, error){
			"denied by ann":    func(th *agent.Thread) (*agent.Thread, error) { return w.decide(a, th, call.Decision{Stop: true}) },
			"cancelled by bob": func(th *agent.Thread) (*agent.Thread, error) { return a.As(bob).Cancel(w.ctx, th.ID, "") },
			"expired": func(th *agent.Thread) (*agent.Thread, error) {
				w.clock.Advance(time.Hour)
				return a.Resume(w.ctx, th.ID)
			},
		} {
			th := w.asks(a.Start(w.ctx, "Go."))
			w.is(agent.Stopped, reason)(stop(th))
			why := "was cancelled"
			if reason == "expired" { // the calls share their deadline
				why = reason
			}
			w.refuses(call.ErrConflict, why)(a.As(ann).Decide(w.ctx, th.ID, th.Pending[1].ID, yes))
			w.refuses(call.ErrConflict, reason)(a.As(ann).Decide(w.ctx, th.ID, "", yes))
			w.refuses(call.ErrConflict, reason)(a.Respond(w.ctx, th.ID, "Go on.", 0))
			w.is(agent.Stopped, reason)(w.open().Resume(w.ctx, th.ID))
		}
		if open := slices.Concat(w.calls(a, call.Pending), w.calls(a, call.Approved)); len(open) > 0 {
			t.Errorf("still open: %+v", open)
		}
		w.hasSent("")
	})
}

func TestInvalidCallsReachNobodyAndFailuresReachTheModel(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		runs := 0
		w.addJob(func(context.Context) (string, error) {
			if runs++; runs == 1 {
				panic("oops")
			}
			return "", errors.New("no paper")
		})
		a := w.script(scripted.Together(
			scripted.Call("nope", `{}`), scripted.Call("mail", `{"to":`), scripted.Call("mail", `{"to":1}`),
			scripted.Call("mail", `{"To":"a"}`), scripted.Call(agent.AskUser, `{}`), job, job,
		), done)
		w.ends(a.Start(w.ctx, "Go."))
		w.told("!invalid call…no such tool", "!invalid call…JSON", "!invalid call…schema", "!invalid call…case", "!invalid call…message",
			"!job ran and failed…panicked: oops", "!job ran and failed…no paper")
		if n := len(w.calls(a, "")); n != 2 {
			t.Errorf("%d calls were stored", n)
		}
	})
}

func TestAModelFailureLosesNothingAndAsksNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		cut, refused, raw := mail("a"), mail("a"), mail("a")
		cut.Stop, refused.Stop, raw.Raw = model.CutOff, model.Refused, []byte(`{"broken`)
		for reason, bad := range map[string]scripted.Func{
			"overloaded": func(context.Context, *model.Request) (*model.Turn, error) { return nil, errors.New("overloaded") },
			"panicked":   func(context.Context, *model.Request) (*model.Turn, error) { panic("oops") },
			"cut off":    func(context.Context, *model.Request) (*model.Turn, error) { return &cut, nil },
			"declined":   func(context.Context, *model.Request) (*model.Turn, error) { return &refused, nil },
			"not JSON":   func(context.Context, *model.Request) (*model.Turn, error) { return &raw, nil },
		} {
			w.sent = nil
			a := w.script(mail("first"), done)
			th := w.asks(a.Start(w.ctx, "Go."))
			w.config.Model = bad
			w.is(agent.Failed, reason)(w.decide(w.open(), th, yes))
			if pending := w.calls(a, call.Pending); len(pending) > 0 {
				t.Fatalf("%s, and yet it asks: %+v", reason, pending[0])
			}
			w.ends(a.Resume(w.ctx, th.ID))
			w.hasSent("first")
			w.told("sent to first")
		}
	})
}

func TestARestartChangesNothingThatTheModelHasSeen(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		signed := mail("a")
		signed.Format, signed.Raw = "vendor", []byte(`{"z":"\u003c\/ \ud83d\ude00 \ud800","signature":"Eq+/=","n":12345678901234567890.10}`)
		w.config.System = "Be brief."
		th := w.asks(w.script(signed, done).Start(w.ctx, "Go."))
		tools := asJSON(w.request.Tools)
		w.config.System = "Be wordy."
		w.addJob(nil)
		w.ends(w.decide(w.open(), th, yes))
		w.told("sent to a")
		if r := w.request; r.System != "Be brief." || asJSON(r.Tools) != tools || string(r.Messages[1].Turn.Raw) != string(signed.Raw) {
			t.Errorf("%s\n%s\n%s", r.System, asJSON(r.Tools), r.Messages[1].Turn.Raw)
		}
	})
}

func TestAToolThatChangesWhileItsCallWaitsDoesNotRun(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		original := w.config.Tools[0]
		for _, c := range []struct {
			change func(*tool.Tool)
			told   string
		}{
			{func(t *tool.Tool) { t.Description = "Mails everyone." }, "!the tool's definition changed"},
			{func(t *tool.Tool) { t.Description, t.Schema = "", nil }, "!the tool's definition changed"},
			{func(t *tool.Tool) { t.Scope = "production" }, "!the tool is no longer available"},
			{func(t *tool.Tool) { t.Name = "post" }, "!the tool is no longer available"},
		} {
			w.config.Tools[0] = original
			th := w.asks(w.script(mail("a"), done).Start(w.ctx, "Go."))
			c.change(&w.config.Tools[0])
			w.ends(w.decide(w.open(), th, yes))
			w.told(c.told + "…mail was not executed")
		}
		w.hasSent("")
	})
}

func TestASourceThatIsDownKeepsTheApproval(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		tools, down := w.config.Tools, func() error { return nil }
		w.config.Tools, w.config.Sources = nil, []tool.Source{sourceFunc(func(context.Context) ([]tool.Tool, error) { return tools, down() })}
		a := w.script(mail("a"), done)
		th := w.asks(a.Start(w.ctx, "Go."))
		ctx, leave := context.WithCancel(w.ctx)
		down = func() error { leave(); return ctx.Err() }
		w.refuses(context.Canceled, "")(a.As(ann).Decide(ctx, th.ID, "", yes))
		down = func() error { return errors.New("it is down") }
		w.is(agent.Failed, "it is down")(w.decide(a, th, yes))
		down = func() error { return nil }
		w.ends(a.Resume(w.ctx, th.ID))
		w.hasSent("a")
	})
}

func TestASlowToolIsUnknownAndItsLateResultRewritesNoHistory(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		finish := make(chan struct{})
		w.addJob(func(context.Context) (string, error) { <-finish; return "at last", nil })
		w.config.Tools[2].Timeout = time.Millisecond
		a := w.script(job, job, done)
		th := w.asks(a.Start(w.ctx, "Go."))
		if !strings.Contains(th.Pending[0].Reason, "is unknown") {
			t.Errorf("it asks because %s", th.Pending[0].Reason)
		}
		slow := w.calls(a, call.Unknown)[0]
		close(finish)
		if c, err := a.Gate().Wait(w.ctx, slow.ID, call.Unknown); err != nil || c.Outcome() != "at last" {
			t.Fatalf("%+v, %v", c, err)
		}
		w.ends(w.decide(w.open(), th, no))
		w.told("!outcome unknown…limit of 1ms", "!denied")
	})
}

func TestADecisionWithoutAnIDIsTakenOnlyWhenItCanMeanOneCall(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		a := w.script(mail("a"), mail("b"), mail("c"), scripted.Together(mail("d"), mail("e")))
		id := w.asks(a.Start(w.ctx, "Go.")).ID
		w.asks(a.As(ann).Decide(w.ctx, id, "", no))
		w.refuses(call.ErrConflict, "denied by ann")(a.As(bob).Decide(w.ctx, id, "", yes))
		w.asks(a.As(ann).Decide(w.ctx, id, "", yes))
		w.refuses(call.ErrConflict, "earlier call")(a.As(ann).Decide(w.ctx, id, "", yes))
		w.asks(a.As(bob).Decide(w.ctx, id, "", no))
		w.refuses(call.ErrConflict, "several")(a.As(bob).Decide(w.ctx, id, "", no))
		w.hasSent("b")
	})
}

func TestAThreadIsItsOwnersAlone(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		w.options.Rules.Default.ExcludeRequester = true
		a := w.script(mail("a"), done)
		th, second := w.asks(a.As(bob).Start(w.ctx, "Go.")), w.asks(a.Start(w.ctx, "Go."))
		stranger := a.As(call.Actor{Role: call.Agent, Name: "stranger"})
		cancel := func(ctx context.Context, id string) (*agent.Thread, error) { return stranger.Cancel(ctx, id, "") }
		for _, try := range []func(context.Context, string) (*agent.Thread, error){stranger.Get, stranger.Wait, stranger.Resume, cancel} {
			w.refuses(call.ErrNotFound, "")(try(w.ctx, th.ID))
		}
		w.refuses(call.ErrForbidden, "reviewer")(a.Decide(w.ctx, th.ID, "", yes))
		w.refuses(call.ErrForbidden, "someone else")(a.As(bob).Decide(w.ctx, th.ID, "", yes))
		w.refuses(call.ErrNotFound, "not one of")(a.As(ann).Decide(w.ctx, second.ID, th.Pending[0].ID, yes))
		_, err := a.Gate().Claim(w.ctx, th.Pending[0].ID, call.Claim{Claim: "x"})
		w.refuses(call.ErrForbidden, "its thread")(nil, err)
		w.config.Name = "other"
		w.refuses(call.ErrConflict, "only there")(w.decide(w.open(), th, yes))
		w.hasSent("")
	})
}

func TestArgumentsCannotForgeAnEventsIntent(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.config.Tools[0].Schema = nil
		th := w.asks(w.script(scripted.Call("mail", `{"Intent":"note","n":1234567890123456789,"response_url":"/x"}`)).Start(w.ctx, "Go."))
		if got := string(th.Events()[1].Data); got != `{"intent":"mail","n":1234567890123456789}` {
			t.Error(got)
		}
	})
}
