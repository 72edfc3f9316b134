package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/wire"
)

func (s *Server) mountThreads() {
	handle(s, route{id: "start-thread", pattern: "POST /thread", who: signedIn, async: true, summary: "Start a thread and run it to its first pause"}, withAgent(startThread))
	handle(s, route{id: "get-thread", pattern: "GET /thread/{id}", who: signedIn, summary: "Read a thread, or wait for it to pause"}, withAgent(getThread))
	handle(s, route{id: "answer-thread", pattern: "POST /thread/{id}/response", who: signedIn, async: true, summary: "Answer a pause and run to the next"}, withAgent(answerThread))
	handle(s, route{id: "resume-thread", pattern: "POST /thread/{id}/resume", who: signedIn, async: true, summary: "Carry on after a failure of the model"}, withAgent(resumeThread))
	handle(s, route{id: "cancel-thread", pattern: "POST /thread/{id}/cancel", who: signedIn, summary: "Stop a thread and close its calls"},
		withAgent(func(x *exchange, a *agent.Agent, p *byID, b *wire.Cancellation) (*agent.Thread, error) {
			return a.Cancel(x.ctx, p.ID, b.Comment)
		}))

	// These need no model, so they also serve threads that other programs drive.
	handle(s, route{id: "inspect-thread", pattern: "GET /v1/threads/{id}", who: signedIn, summary: "Read a thread of any program"},
		func(x *exchange, p *byID, _ *none) (*wire.Thread, error) {
			return s.show(agent.Get(x.ctx, x.gate, p.ID))
		})
	handle(s, route{id: "stop-thread", pattern: "POST /v1/threads/{id}/cancel", who: signedIn, summary: "Stop a thread of any program"},
		func(x *exchange, p *byID, b *wire.Cancellation) (*wire.Thread, error) {
			if a := s.opts.Agent; a != nil {
				return s.show(a.As(x.gate.Actor()).Cancel(x.ctx, p.ID, b.Comment))
			}
			return s.show(agent.Cancel(x.ctx, x.gate, p.ID, b.Comment))
		})
	handle(s, route{id: "list-questions", pattern: "GET /v1/questions", who: signedIn, summary: "List the questions that wait for an answer"}, listQuestions)
	handle(s, route{id: "answer-question", pattern: "POST /v1/threads/{id}/response", who: signedIn, summary: "Store an answer, for the thread's own program to go on with"}, answerQuestion)
}

func listQuestions(x *exchange, _, _ *none) (*wire.Questions, error) {
	threads, err := agent.Questions(x.ctx, x.gate)
	list := &wire.Questions{Questions: []wire.Question{}}
	for _, t := range threads {
		list.Questions = append(list.Questions, wire.Question{Thread: t.ID, Program: t.Name, Text: t.Question, Position: t.Position})
	}
	return list, err
}

func answerQuestion(x *exchange, p *byID, b *wire.Response) (*wire.Thread, error) {
	if b.Position < 1 {
		return nil, call.Errorf(call.ErrInvalid, `the field "position" must be that of the question`)
	}
	t, err := agent.Respond(x.ctx, x.gate, p.ID, b.Response, b.Position)
	if errors.Is(err, agent.ErrWrongAnswer) {
		err = call.Errorf(call.ErrConflict, "%v", err)
	}
	return x.server.show(t, err)
}

// withAgent gives a handler the agent, acting for the sender. Its loop runs in
// the background, so that it outlives the connection.
func withAgent[P, B any](fn func(*exchange, *agent.Agent, *P, *B) (*agent.Thread, error)) func(*exchange, *P, *B) (*wire.Thread, error) {
	return func(x *exchange, params *P, body *B) (*wire.Thread, error) {
		opts := &x.server.opts
		if opts.Agent != nil {
			return x.server.show(fn(x, opts.Agent.As(x.gate.Actor()).Async(), params, body))
		}
		p := wire.ProblemOf(call.ErrUnavailable)
		if p.Detail = "this server has no agent"; opts.Internal.NoAgent != nil {
			p.Detail += ": " + opts.Internal.NoAgent.Error()
		}
		return nil, refusal{p}
	}
}

// atPause waits for a thread whose input has been stored.
func (x *exchange) atPause(a *agent.Agent, t *agent.Thread, prefer string) *agent.Thread {
	for preference := range strings.SplitSeq(prefer, ",") {
		if name, _, _ := strings.Cut(preference, ";"); strings.EqualFold(strings.TrimSpace(name), "respond-async") {
			x.w.Header().Set("Preference-Applied", "respond-async")
			return x.accepted(t)
		}
	}
	if t.Status != agent.Running {
		return t
	}
	x.hold()
	paused, err := a.Wait(x.ctx, t.ID)
	if err != nil {
		// An error would invite the client to send its input again.
		return x.accepted(t)
	}
	return paused
}

func (x *exchange) accepted(t *agent.Thread) *agent.Thread {
	x.status = http.StatusAccepted
	x.w.Header().Set("Location", x.server.threadURL(t))
	return t
}

type opening struct {
	Message   string `json:"message" minLength:"1" example:"divide 3 by 4"`
	Requester string `json:"requester,omitempty" doc:"The person whom an agent starts the thread for. A person's own threads are theirs."`
}

type startParams struct {
	Prefer string `header:"Prefer" doc:"With respond-async, the answer is 202 as soon as the input is stored."`
}

func startThread(x *exchange, a *agent.Agent, p *startParams, b *opening) (*agent.Thread, error) {
	t, err := a.StartFor(x.ctx, b.Requester, b.Message)
	if err != nil {
		return nil, err
	}
	return x.atPause(a, t, p.Prefer), nil
}

type threadParams struct {
	ID   string `path:"id"`
	Wait string `query:"wait" example:"30s" doc:"How long to wait, up to 5m, while the thread is running."`
}

func getThread(x *exchange, a *agent.Agent, p *threadParams, _ *none) (*agent.Thread, error) {
	wait, err := parseWait(p.Wait)
	if err != nil {
		return nil, err
	}
	t, err := a.Get(x.ctx, p.ID)
	if err != nil || wait == 0 || t.Status != agent.Running {
		return t, err
	}
	err = x.poll(wait, func(ctx context.Context) error {
		_, _ = a.Wait(ctx, p.ID) // what stays wrong, the read below reports
		return nil
	})
	if err != nil {
		return nil, err
	}
	return a.Get(x.ctx, p.ID)
}

type resumeParams struct {
	ID     string `path:"id"`
	Prefer string `header:"Prefer" doc:"With respond-async, the answer is 202 as soon as the input is stored."`
}

func resumeThread(x *exchange, a *agent.Agent, p *resumeParams, _ *none) (*agent.Thread, error) {
	t, err := a.Resume(x.ctx, p.ID)
	if err != nil {
		return nil, err
	}
	return x.atPause(a, t, p.Prefer), nil
}

type answer struct {
	Type     string          `json:"type" enum:"approval,response"`
	Approved *bool           `json:"approved,omitempty" doc:"Required for an approval."`
	Comment  string          `json:"comment,omitempty"`
	Args     json.RawMessage `json:"args,omitzero" doc:"With approved: an object that replaces the arguments."`
	Stop     bool            `json:"stop,omitzero" doc:"With a denial: also stop the thread."`
	Response string          `json:"response,omitempty" doc:"Required for a response."`
}

type answerParams struct {
	ID       string `path:"id"`
	Call     string `query:"call" doc:"The call that an approval is for."`
	Digest   string `query:"digest" doc:"That call's digest as it was seen; needed once it has been edited."`
	Position int    `query:"position" minimum:"1" doc:"The pause that a response is for."`
	Prefer   string `header:"Prefer" doc:"With respond-async, the answer is 202 as soon as the input is stored."`
}

func answerThread(x *exchange, a *agent.Agent, p *answerParams, b *answer) (t *agent.Thread, err error) {
	switch {
	case b.Type == "response":
		t, err = a.Respond(x.ctx, p.ID, b.Response, p.Position)
	case b.Type != "approval":
		err = refuse(http.StatusBadRequest, "the type must be approval or response, not %.40q", b.Type)
	case b.Approved == nil:
		err = refuse(http.StatusBadRequest, `the field "approved" must be true or false`)
	default:
		t, err = a.Decide(x.ctx, p.ID, p.Call, call.Decision{Approved: *b.Approved, Digest: p.Digest, Comment: b.Comment, Args: b.Args, Stop: b.Stop})
	}
	if err != nil {
		return nil, x.misplaced(a, p.ID, err)
	}
	return x.atPause(a, t, p.Prefer), nil
}

// misplaced adds to the refusal of an answer what the thread does wait for.
func (x *exchange) misplaced(a *agent.Agent, id string, err error) error {
	p := x.problemOf(err)
	if errors.Is(err, agent.ErrWrongAnswer) {
		p = x.problemOf(refuse(http.StatusBadRequest, "%v", err))
	}
	if p.Status != http.StatusBadRequest && p.Status != http.StatusConflict {
		return err
	}
	var t *agent.Thread
	if e, ok := errors.AsType[*agent.Error](err); ok {
		t = e.Thread
	} else if t, err = a.Get(x.ctx, id); err != nil {
		return err
	}
	p.AwaitingHumanResponse, p.AwaitingHumanApproval = new(t.AwaitingHumanResponse()), new(t.AwaitingHumanApproval())
	p.ResponseURLs = x.server.responseURLs(t)
	return refusal{p}
}

func (s *Server) threadURL(t *agent.Thread) string { return s.opts.Prefix + "/thread/" + t.ID }

// responseURLs lists where answers can go, first for the event that waits.
// Ids, digests and the prefix need no escaping, in a URL or in JSON.
func (s *Server) responseURLs(t *agent.Thread) (urls []string) {
	if t.AwaitingHumanResponse() {
		urls = append(urls, fmt.Sprintf("%s/response?position=%d", s.threadURL(t), t.Position))
	}
	for _, c := range t.Pending {
		urls = append(urls, s.threadURL(t)+"/response?call="+c.ID+"&digest="+c.Digest)
	}
	return urls
}

func (s *Server) show(t *agent.Thread, err error) (*wire.Thread, error) {
	if err != nil {
		return nil, err
	}
	events := t.Events()
	shown := &wire.Thread{ID: t.ID, Status: string(t.Status), Reason: t.Reason, Pending: t.Pending, Events: make([]wire.ThreadEvent, len(events))}
	for i, e := range events {
		shown.Events[i] = wire.ThreadEvent{Type: e.Type, Data: e.Data}
	}
	if t.AwaitingHumanApproval() || t.AwaitingHumanResponse() {
		// The event that waits is an object, which has an intent and no response_url.
		data := &shown.Events[len(events)-1].Data
		*data = slices.Concat((*data)[:len(*data)-1], []byte(`,"response_url":"`+s.responseURLs(t)[0]+`"}`))
	}
	return shown, nil
}
