package server

import (
	"context"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/runner"
	"github.com/sayso/sayso/internal/wire"
)

type byID struct {
	ID string `path:"id"`
}

func (s *Server) mountCalls() {
	handle(s, route{id: "submit-call", pattern: "POST /v1/calls", who: agents, summary: "Propose a call"},
		func(x *exchange, _ *none, b *wire.Submission) (*call.Call, error) {
			// The proxy would run such a call, on the strength of paths that the agent made up.
			if b.Conversation == wire.MCPConversation {
				return nil, call.Errorf(call.ErrInvalid, "the conversation %s is kept for calls made there", b.Conversation)
			}
			return x.gate.Submit(x.ctx, b.Request())
		})
	handle(s, route{id: "list-calls", pattern: "GET /v1/calls", who: signedIn, summary: "List calls, newest first"}, listCalls)
	handle(s, route{id: "get-call", pattern: "GET /v1/calls/{id}", who: signedIn, summary: "Read a call, or wait for it to change"}, getCall)
	handle(s, route{id: "decide-call", pattern: "POST /v1/calls/{id}/decision", who: reviewers, summary: "Approve or deny a pending call"}, decideCall)
	handle(s, route{id: "claim-call", pattern: "POST /v1/calls/{id}/claim", who: agents, summary: "Start an approved call, or renew the claim's lease"},
		func(x *exchange, p *byID, b *call.Claim) (*call.Call, error) { return x.gate.Claim(x.ctx, p.ID, *b) })
	handle(s, route{id: "report-result", pattern: "POST /v1/calls/{id}/result", who: agents, summary: "Report how a claimed call ended", maxBody: maxResultBody}, reportResult)
	handle(s, route{id: "attend-call", pattern: "POST /v1/calls/{id}/attend", who: agents, summary: "Say whether the caller of a joinable call is still there"},
		func(x *exchange, p *byID, b *call.Attendance) (*call.Call, error) {
			return x.gate.Attend(x.ctx, p.ID, *b)
		})
	handle(s, route{id: "resolve-call", pattern: "POST /v1/calls/{id}/resolve", who: reviewers, summary: "Settle an unknown call"}, resolveCall)
	handle(s, route{id: "cancel-call", pattern: "POST /v1/calls/{id}/cancel", who: signedIn, summary: "Withdraw a call; one that has started becomes unknown"},
		func(x *exchange, p *byID, b *wire.Cancellation) (*call.Call, error) {
			return x.gate.Cancel(x.ctx, p.ID, b.Comment)
		})

	handle(s, route{id: "list-grants", pattern: "GET /v1/grants", who: people, summary: "List the grants that can still be used"},
		func(x *exchange, _, _ *none) (wire.Grants, error) {
			grants, err := x.gate.Grants(x.ctx)
			return wire.Grants{Grants: grants}, err
		})
	handle(s, route{id: "revoke-grant", pattern: "POST /v1/grants/{id}/revoke", who: people, summary: "End a grant"},
		func(x *exchange, p *byID, _ *none) (*call.Grant, error) { return x.gate.RevokeGrant(x.ctx, p.ID) })

	handle(s, route{id: "complete-id", pattern: "GET /v1/ids", who: signedIn, summary: "Find the one id that starts with a prefix"}, completeID)
	handle(s, route{id: "get-identity", pattern: "GET /v1/me", who: signedIn, summary: "Say whom this request acts for"},
		func(x *exchange, _, _ *none) (wire.Identity, error) {
			return wire.Identity{Role: x.gate.Actor().Role, Name: x.gate.Actor().Name}, nil
		})
}

type listParams struct {
	State  string    `query:"state" doc:"One of a call's states."`
	Tool   string    `query:"tool"`
	Agent  string    `query:"agent"`
	Person string    `query:"person" doc:"Someone who voted on, denied or resolved the call."`
	Since  time.Time `query:"since"`
	Until  time.Time `query:"until"`
	Order  string    `query:"order" enum:"newest,deadline" doc:"By deadline, only pending calls are listed."`
	Cursor string    `query:"cursor" doc:"The next_cursor of the page before."`
	Limit  int       `query:"limit" minimum:"1" maximum:"1000" doc:"100 by default. Large calls make a page shorter."`
}

func listCalls(x *exchange, p *listParams, _ *none) (call.Page, error) {
	return x.gate.List(x.ctx, call.Filter{
		State: call.State(p.State), Tool: p.Tool, Agent: p.Agent, Person: p.Person, Since: p.Since, Until: p.Until,
		ByDeadline: p.Order == "deadline", Cursor: p.Cursor, Limit: p.Limit,
	})
}

type getParams struct {
	ID    string `path:"id"`
	Wait  string `query:"wait" example:"30s" doc:"How long to wait, up to 5m, for the call to leave the state named by while."`
	While string `query:"while" default:"pending" enum:"pending,approved,running,unknown,succeeded,failed,released,denied,expired,cancelled"`
}

func getCall(x *exchange, p *getParams, _ *none) (*call.Call, error) {
	wait, err := parseWait(p.Wait)
	if err != nil {
		return nil, err
	}
	c, err := x.gate.Get(x.ctx, p.ID)
	if err != nil || wait == 0 || c.State != call.State(p.While) {
		return c, err
	}
	if c.Ledger.Join && x.gate.Actor().Role == call.Agent {
		defer x.linger(c.ID)()
	}
	var changed *call.Call
	err = x.poll(wait, func(ctx context.Context) (err error) {
		changed, err = x.gate.Wait(ctx, c.ID, c.State)
		return err
	})
	if err != nil || changed != nil {
		return changed, err
	}
	return x.gate.Get(x.ctx, p.ID)
}

// linger keeps an equal request from taking a call over while its caller polls.
// Failures are safe to ignore: presence lapses.
func (x *exchange) linger(id string) (leave func()) {
	say := func(present bool) { _ = gate.Linger(context.WithoutCancel(x.ctx), x.gate, id, present) }
	say(true)
	stop := runner.Every(gate.LeaseOf(x.gate)/3, func() { say(true) })
	return func() {
		stop()
		say(false)
	}
}

func decideCall(x *exchange, p *byID, b *wire.Decision) (*call.Call, error) {
	approved, err := required("approved", b.Approved)
	if err != nil {
		return nil, err
	}
	if approved && b.Digest == "" {
		return nil, call.Errorf(call.ErrInvalid, "an approval must carry the digest of the call as it was seen")
	}
	return x.gate.Decide(x.ctx, p.ID, call.Decision{Approved: approved, Digest: b.Digest, Comment: b.Comment, Args: b.Args, Stop: b.Stop, Grant: b.Grant})
}

func reportResult(x *exchange, p *byID, b *wire.Result) (*call.Call, error) {
	ok, err := required("ok", b.OK)
	if err != nil {
		return nil, err
	}
	return x.gate.Report(x.ctx, p.ID, call.Result{Claim: b.Claim, OK: ok, Output: b.Output, Unknown: b.Unknown, Unstarted: b.Unstarted})
}

func resolveCall(x *exchange, p *byID, b *wire.Resolution) (*call.Call, error) {
	ok, err := required("ok", b.OK)
	if err != nil {
		return nil, err
	}
	return x.gate.Resolve(x.ctx, p.ID, call.Resolution{OK: ok, Comment: b.Comment})
}

type completeParams struct {
	Prefix string `query:"prefix" required:"true"`
}

func completeID(x *exchange, p *completeParams, _ *none) (wire.Completion, error) {
	id, err := x.gate.Complete(x.ctx, p.Prefix)
	return wire.Completion{ID: id}, err
}
