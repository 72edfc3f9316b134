package server

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/serving"
	"github.com/sayso/sayso/internal/testkit"
	"github.com/sayso/sayso/model"
	"github.com/sayso/sayso/model/scripted"
)

func TestWorkshopClientNeedsOnlyAToken(t *testing.T) {
	t.Parallel()
	f := start(t, setup{model: scripted.New(
		scripted.Call("request_more_information", `{"message":"How much?"}`),
		scripted.Call("pay", `{"cents":900}`), scripted.Call("pay", `{"cents":90}`), scripted.Say("Paid."),
	)})
	th := f.do(f.dana, "POST /thread", `{"message":"pay them"}`).want(200, `"pending":[]`, `"awaiting_response"`).thread()
	post := "POST /thread/" + th.ID + "/response"
	f.do(f.dana, post, yes).want(400, `"error":"`, `"awaitingHumanResponse":true`, `"awaitingHumanApproval":false`)
	f.do(f.dana, post, `{"type":"response","response":"900"}`).want(200, `"awaiting_approval"`)
	for _, wrong := range []string{`{"type":"response","response":"yes"}`, `{"type":"other"}`, `{}`} {
		f.do(f.dana, post, wrong).want(400, `"error":"`, `"awaitingHumanResponse":false`, `"awaitingHumanApproval":true`)
	}
	f.do(f.dana, post, `{"type":"approval","approved":false,"comment":"too much"}`).want(200, "denied by a human reviewer", "too much")
	done := f.do(f.dana, post, `{"type":"approval","approved":true,"comment":null}`).want(200,
		`{"type":"user_input","data":"pay them"}`, `{"type":"human_response","data":"900"}`,
		`{"type":"tool_call","data":{"intent":"pay","cents":90}},{"type":"tool_response","data":{"cents":90}},`,
		`{"type":"tool_call","data":{"intent":"done_for_now","message":"Paid.","response_url":"/thread/`+th.ID+`/response`)
	if again := f.do(f.dana, "GET /thread/"+th.ID, "").want(200); again.body != done.body || f.paid.Load() != 1 {
		t.Errorf("paid %d times; read back %s", f.paid.Load(), again.body)
	}
	f.do(f.dana, "GET /thread/nope", "").want(404, `"error":"`)
}

func TestResponseURLNamesTheCallAndCannotBeForged(t *testing.T) {
	t.Parallel()
	args := `{"intent":"look","response_url":"/elsewhere","id":123456789012345678901234567890}`
	f := start(t, setup{model: scripted.New(scripted.Call("pay", args))})
	th := f.startThread()
	c := th.Pending[0]
	want := `{"intent":"pay","id":123456789012345678901234567890,"response_url":"/thread/` + th.ID + `/response?call=` + c.ID + `&digest=` + c.Digest + `"}`
	if got := string(th.Events[1].Data); got != want || string(c.Args) != args {
		t.Errorf("event %s, arguments %s", got, c.Args)
	}
}

func TestOnlyTrueApproves(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	th := f.startThread()
	c := th.Pending[0]
	for _, approved := range []string{
		``, `,"approved":null`, `,"approved":"false"`, `,"approved":"true"`, `,"approved":1`, `,"Approved":true`,
		`,"approved":false,"approved":true`, `,"approved":true,"arguments":{}`, `,"approved":true,"args":null`,
	} {
		for line, body := range map[string]string{
			"POST " + responseURL(th):              `{"type":"approval"` + approved + `}`,
			"POST /v1/calls/" + c.ID + "/decision": `{"digest":"` + c.Digest + `"` + approved + `}`,
		} {
			if r := f.do(f.dana, line, body); r.status != 400 && r.status != 422 || f.state(c.ID) != call.Pending {
				t.Errorf("%s: %d %s", body, r.status, r.body)
			}
		}
	}
	f.do(f.dana, "POST /thread/"+th.ID+"/response?cal="+c.ID, yes).want(422, "query.cal", `"error":"`)
}

func TestSixteenRacingApprovalsRunOnce(t *testing.T) {
	t.Parallel()
	testkit.Databases(t, func(t *testing.T, location string) {
		f := start(t, setup{location: location})
		th := f.startThread()
		var answers []<-chan response
		for i := range 16 {
			answers = append(answers, f.later([]string{f.dana, f.fay}[i%2], "POST "+responseURL(th), yes))
		}
		won := 0
		for _, answer := range answers {
			if r := <-answer; r.status == 200 {
				won++
				r.want(200, "Done.")
			} else if p := r.want(409).problem(); p.Call == nil || p.Call.DecidedBy == "" || !strings.Contains(p.Error, p.Call.DecidedBy) {
				t.Errorf("the loser is not told who won: %s", r.body)
			}
		}
		if won != 1 || f.paid.Load() != 1 {
			t.Errorf("%d winners, %d runs", won, f.paid.Load())
		}
	})
}

func TestLateAnswerNeverLandsOnTheNextPause(t *testing.T) {
	t.Parallel()
	f := start(t, setup{model: scripted.New(
		scripted.Call("pay", `{"cents":1}`), scripted.Call("pay", `{"cents":2}`), scripted.Say("More?"), scripted.Say("Sure?"),
	)})
	first := f.startThread()
	second := f.do(f.dana, "POST "+responseURL(first), yes).want(200).thread()
	for _, url := range []string{responseURL(first), "/thread/" + first.ID + "/response"} {
		if p := f.do(f.dana, "POST "+url, yes).want(409, "dana").problem(); !slices.Equal(p.ResponseURLs, []string{responseURL(second)}) {
			t.Errorf("%s lists %v", url, p.ResponseURLs)
		}
	}
	question := f.do(f.dana, "POST "+responseURL(second), yes).want(200).thread()
	f.do(f.bot, "POST "+responseURL(question), `{"type":"response","response":"yes"}`).want(200, "Sure?")
	f.do(f.bot, "POST "+responseURL(question), `{"type":"response","response":"yes"}`).want(409, "moved on")
}

func TestSeveralPendingCallsMustBeNamed(t *testing.T) {
	t.Parallel()
	f := start(t, setup{model: scripted.New(scripted.Together(scripted.Call("pay", `{"cents":1}`), scripted.Call("pay", `{"cents":2}`)))})
	th := f.startThread()
	urls := f.do(f.dana, "POST /thread/"+th.ID+"/response", yes).want(409).problem().ResponseURLs
	if len(urls) != 2 || urls[0] != responseURL(th) {
		t.Fatalf("URLs: %v", urls)
	}
	f.do(f.dana, "POST "+urls[1], `{"type":"approval","approved":false,"stop":true}`).want(200, `"status":"stopped"`, `"pending":[]`)
	if f.state(th.Pending[0].ID) != call.Cancelled {
		t.Error("the sibling still waits")
	}
}

func TestEditRunsTheNewArgumentsUnlessDenied(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	url := responseURL(f.startThread())
	f.do(f.dana, "POST "+url, `{"type":"approval","approved":true,"args":{"cents":5000}}`).want(422, "too much")
	f.do(f.dana, "POST "+url, `{"type":"approval","approved":true,"args":{"cents":50}}`).want(200, `"tool_response","data":{"cents":50}`)
}

func TestCancelledThreadRefusesApproval(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	th := f.startThread()
	f.do(f.bot, "POST /thread/"+th.ID+"/cancel", "").want(200, `"status":"stopped"`)
	f.do(f.dana, "POST "+responseURL(th), yes).want(409, "cancelled")
}

func TestFailedModelCanBeResumed(t *testing.T) {
	t.Parallel()
	var tries atomic.Int64
	f := start(t, setup{model: scripted.Func(func(context.Context, *model.Request) (*model.Turn, error) {
		if tries.Add(1) == 1 {
			return nil, errModel
		}
		return new(scripted.Say("Hello.")), nil
	})})
	th := f.startThread()
	if th.Status != "failed" || !strings.Contains(th.Reason, errModel.Error()) {
		t.Fatalf("thread: %+v", th)
	}
	f.do(f.bot, "POST /thread/"+th.ID+"/resume", "").want(200, "Hello.")
}

func TestLoopOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	entered, finish := make(chan struct{}), make(chan struct{})
	f := start(t, setup{paying: func(context.Context) { close(entered); <-finish }})
	th := f.startThread()
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { <-entered; hangUp() }()
	if _, err := f.http.Client().Do(f.request(ctx, f.dana, "POST "+responseURL(th), yes)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	f.do(f.bot, "GET /thread/"+th.ID+"?wait=20ms", "").want(200, `"status":"running"`)
	close(finish)
	f.do(f.bot, "GET /thread/"+th.ID+"?wait=30s", "").want(200, `"tool_response","data":{"cents":500}`, "Done.")
}

func TestRespondAsyncAnswersAtOnce(t *testing.T) {
	t.Parallel()
	think := make(chan struct{})
	f := start(t, setup{model: scripted.Func(func(context.Context, *model.Request) (*model.Turn, error) {
		<-think
		return new(scripted.Say("Hello.")), nil
	})})
	r := f.do(f.bot, "POST /thread", `{"message":"hi"}`, "Prefer", "wait=5, Respond-Async").want(202, `"status":"running"`)
	close(think)
	f.do(f.bot, "GET "+r.header.Get("Location")+"?wait=30s", "").want(200, "Hello.")
}

func TestThreadGoesOnWhenDecidedElsewhere(t *testing.T) {
	t.Parallel()
	ran := make(chan struct{})
	f := start(t, setup{paying: func(context.Context) { close(ran) }})
	f.approve(*f.startThread().Pending[0]).want(200)
	<-ran
}

func TestShutdownLetsAToolFinishWithinTheGrace(t *testing.T) {
	t.Parallel()
	for want, grace := range map[call.State]time.Duration{call.Succeeded: time.Minute, call.Unknown: time.Millisecond} {
		entered, finish := make(chan struct{}), make(chan struct{})
		f := start(t, setup{opts: Options{Grace: grace}, paying: func(ctx context.Context) {
			close(entered)
			select {
			case <-finish:
			case <-ctx.Done():
			}
		}})
		th := f.startThread()
		answer := f.later(f.dana, "POST "+responseURL(th), yes)
		<-entered
		if want == call.Succeeded {
			context.AfterFunc(f.server.closing, func() { close(finish) })
		}
		f.stop()
		(<-answer).want(202, th.ID)
		if got := f.state(th.Pending[0].ID); got != want {
			t.Errorf("with a grace of %s the call is %s", grace, got)
		}
	}
}

func TestWithoutAnAgentThreadsCanStillBeReadAndStopped(t *testing.T) {
	t.Parallel()
	f := start(t, setup{noAgent: true, opts: Options{Internal: serving.Extras{NoAgent: errors.New("set a key")}}})
	f.do(f.bot, "POST /thread", `{"message":"hi"}`).want(503, "set a key")
	elsewhere := must(agent.New(f.gate, agent.Config{Name: "terminal", Model: scripted.New(scripted.Say("Hello."))}))
	id := must(elsewhere.Start(t.Context(), "hi")).ID
	f.do(f.dana, "GET /v1/threads/"+id, "").want(200, "Hello.")
	f.do(f.dana, "POST /v1/threads/"+id+"/cancel", "").want(200, `"status":"stopped"`, "dana")
}
