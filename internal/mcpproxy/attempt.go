package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/locate"
)

// An attempt is one request's try at a call. It is the gate as [sayso.Run] sees
// it, mainly in order to learn when the request joins a tool that is running.
type attempt struct {
	sayso.Service
	*request
	up   *upstream
	name string           // the tool's, at the server
	def  *call.Definition // as last checked
	// joined gets the flight that the request has started or joined.
	joined chan *flight
	// response is the server's, if this attempt ran the tool.
	response *message
	// kept is set if the call had ended before the request came, and again if its
	// outcome had even been delivered; see [receipts].
	kept, again bool
	// proposed is the digest of the call as its client asked for it.
	proposed string
}

// follow runs the attempt, and returns the response to its request. The run may outlive that.
func (a *attempt) follow(try sayso.Attempt) *message {
	s := a.session
	a.Service, a.joined = s.gate, make(chan *flight, 1)
	try.OnPending, try.Recheck, try.Tool = a.pending, a.recheck, a.run
	done := make(chan *message, 1)
	s.spawn(func() { done <- a.conclude(sayso.Run(a.ctx, a, try)) })
	for questions := chan *question(nil); ; {
		select {
		case f := <-a.joined:
			questions = f.questions
		case q := <-questions:
			if a.ctx.Err() == nil {
				return q.put(a.request)
			}
			go q.offer(questions) // to a retry
			return nil
		case response := <-done:
			return response
		case <-a.ctx.Done():
			if s.life.Err() != nil {
				return <-done // the client may still be listening
			}
			return nil
		}
	}
}

// Wait is the gate's, but waits for people only while the session is open.
func (a *attempt) Wait(ctx context.Context, id string, while call.State) (*call.Call, error) {
	if f, ok := a.session.flights.Load(id); ok && while == call.Running {
		a.join(f.(*flight))
	}
	if while == call.Running {
		return a.Service.Wait(ctx, id, while)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.session.open, cancel)()
	return a.Service.Wait(ctx, id, while)
}

// Attend is the gate's, but a result does not wait for the commit that calls it
// delivered. Until then the call still has its caller, so nobody can join it.
func (a *attempt) Attend(ctx context.Context, id string, said call.Attendance) (*call.Call, error) {
	if said.Presence != call.Delivered {
		return a.Service.Attend(ctx, id, said)
	}
	if a.again {
		return nil, nil
	}
	a.session.receipts.send(a.request, id, a.proposed)
	a.session.spawn(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if _, err := a.Service.Attend(ctx, id, said); err != nil {
			a.session.Logger.Warn("could not record that a result was delivered", "call", id, "error", err)
		}
	})
	return nil, nil
}

func (a *attempt) join(f *flight) {
	f.attach(a.request)
	select {
	case a.joined <- f:
	default:
	}
}

// pending sends progress while the call waits for people.
func (a *attempt) pending(ctx context.Context, c *call.Call) {
	s := a.session
	s.track(c.ID, true)
	var hook sync.WaitGroup
	defer hook.Wait()
	if s.OnPending != nil {
		hook.Go(func() { s.OnPending(ctx, c) })
	}
	for token := a.meta["progressToken"]; token != nil; {
		a.emit(&message{Method: "notifications/progress", Params: object{
			"progressToken": token, "progress": raw(a.ticks.Add(1) - 1), "message": raw(c.Message),
		}})
		select {
		case <-ctx.Done():
			return
		case <-time.After(progressEvery):
		}
	}
}

// track notes whether a call may be left waiting when the session ends.
func (s *session) track(id string, waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting && s.left != nil {
		s.left[id] = true
	} else {
		delete(s.left, id)
	}
}

// recheck looks at the tool and the paths anew, after a wait.
func (a *attempt) recheck(ctx context.Context, c *call.Call) (claim call.Claim, err error) {
	def, refusal := a.up.definition(ctx, a.name, a.meta, true)
	if refusal != nil {
		return claim, fmt.Errorf("it is approved, but the server's tools cannot be listed (%s)", refusal.complaint())
	}
	if a.session.open.Err() != nil {
		return claim, errEnded
	}
	if err := a.admitted(); err != nil {
		return claim, err
	}
	if a.def, claim.Definition = def, "gone"; def != nil {
		claim.Definition = def.Hash()
	}
	claim.Paths, claim.Links, _ = a.up.locate(c.Tool, locate.Decode(c.Args))
	return claim, nil
}

// conclude words the end of a run.
func (a *attempt) conclude(c *call.Call, err error) *message {
	if conflict, ok := errors.AsType[*call.Error](err); ok && conflict.Call != nil && !errors.Is(err, sayso.ErrUnknown) {
		c, err = conflict.Call, nil
	}
	switch {
	case errors.Is(err, sayso.ErrUnknown) && a.response != nil && a.response.Error == nil:
		return a.text(true, err.Error()+". Do not repeat it. The server answered: "+string(a.response.Result))
	case errors.Is(err, sayso.ErrUnknown):
		return a.text(true, err.Error()+". Do not repeat it; a person must check")
	case err != nil:
		if errors.Is(err, call.ErrInvalid) {
			a.up.doubt() // the schema may have changed unannounced
		} else if errors.Is(err, context.Canceled) {
			err = errEnded
		}
		return a.text(true, fmt.Sprintf("%v; %s%s was not executed by this request", err, a.up.Prefix, a.name))
	case c.State == call.Pending || c.State == call.Approved || c.State == call.Running:
		return a.text(true, fmt.Sprintf(`%s. To keep waiting, call %s with {"id":%q}`, c.Outcome(), resumeName, c.ID))
	}
	a.session.track(c.ID, false)
	response := cmp.Or(a.response, stored(c))
	if response == nil || c.Cause == call.ByPerson || c.State != call.Succeeded && c.State != call.Failed || response.Error != nil && c.Edit != nil {
		return a.text(c.State != call.Succeeded, c.Outcome())
	}
	if c.Edit == nil && !a.kept || response.Error != nil {
		return response
	}
	result := as[object](response.Result)
	content := result.list("content")
	if c.Edit != nil {
		content = slices.Insert(content, 0, textBlock(c.Message))
	}
	if a.kept {
		content = append(content, textBlock(keptNote))
	}
	return success(result.with("content", raw(content)))
}
