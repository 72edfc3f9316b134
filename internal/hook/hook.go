// Package hook answers the pre-tool hooks of coding agents from the gate.
//
// These hosts run the tool when a hook fails or takes too long, so every way
// out of this package but a released call is a denial.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sayso/sayso"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/shell"
)

const (
	// grace is how long past its wait a hook lets input or the gate take.
	grace = 3 * time.Second
	// parting is how long an interrupted hook has to free its request for a retry.
	parting = 500 * time.Millisecond
	// Margin is how much longer than a hook's wait its host must allow it.
	Margin = 10 * time.Second
	// ExitBlock makes every host refuse the call, if there is text on standard error.
	ExitBlock = 2
)

// ErrReviewerToken is why a hook denies every call of a host that holds such a token.
var ErrReviewerToken = errors.New("the SAYSO_TOKEN that this coding agent was started with is a reviewer's, and its commands would inherit it. " +
	"Tell the user to restart it with an agent's token, or with none for a local database")

// A Hook answers one question of a host.
type Hook struct {
	Host     *Host
	In       io.Reader
	Out, Err io.Writer
	// Open returns the gate. A Guard is for a gate that cannot see this machine's
	// files, and is nil otherwise.
	Open func(ctx context.Context) (sayso.Service, *paths.Guard, error)
	// Requester is the person whom the host works for.
	Requester string
	// Wait is how long people have before the host is told that the call has not
	// run. The request stays open, for an equal retry.
	Wait time.Duration
	// SoleGate also vouches to the host for calls that a rule allows.
	SoleGate bool
	// OnPending is as in [sayso.Attempt]. It must not write to Out or Err.
	OnPending func(ctx context.Context, c *call.Call)
}

// Serve answers the host, in time whatever hangs, and returns the exit code.
// If abandoned is set, work is still under way and the process must exit now.
func (h Hook) Serve(ctx context.Context) (code int, abandoned bool) {
	type result struct {
		answer answer
		err    error
	}
	done, deadline := make(chan result, 1), time.Now().Add(h.Wait)
	go func() {
		var r result
		defer func() {
			if p := recover(); p != nil {
				r.err = fmt.Errorf("internal error: %.500v", p)
			}
			done <- r
		}()
		r.answer, r.err = h.ask(ctx, deadline)
	}()

	interrupted := errors.New("the hook was interrupted")
	select {
	case r := <-done:
		switch {
		case ctx.Err() != nil:
			return h.Refuse(interrupted), false
		case r.err != nil:
			return h.Refuse(r.err), false
		}
		return h.say(r.answer), false
	case <-time.After(h.Wait + grace):
		return h.Refuse(fmt.Errorf("the hook's input or the gate did not answer within %s", h.Wait+grace)), true
	case <-ctx.Done():
		code = h.Refuse(interrupted)
		select {
		case <-done:
			return code, false
		case <-time.After(parting):
			return code, true
		}
	}
}

// Refuse denies a call that the gate could not judge, and returns the exit code.
func (h Hook) Refuse(cause error) int {
	text := fmt.Sprintf("the approval gate could not decide; the tool was not executed. Cause: %.2000v", cause)
	if errors.Is(cause, errOtherEvent) {
		fmt.Fprintln(h.Err, text)
		return ExitBlock
	}
	return h.say(answer{text: text})
}

func (h Hook) say(a answer) int {
	reply := h.Host.encode(a)
	if reply == nil {
		return 0
	}
	line, err := exact.Encode(reply)
	if err == nil {
		_, err = h.Out.Write(append(line, '\n'))
	}
	if err != nil {
		fmt.Fprintln(h.Err, "the approval gate could not answer; the tool was not executed. Cause:", err)
		return ExitBlock
	}
	return 0
}

func (h Hook) ask(ctx context.Context, deadline time.Time) (answer, error) {
	e, err := h.Host.read(h.In)
	if err != nil {
		return answer{}, err
	}
	frozen, description, err := h.Host.split(e)
	if err != nil {
		return answer{}, err
	}
	gate, guard, err := h.Open(ctx)
	if err != nil {
		return answer{}, err
	}
	args := locate.Decode(frozen)
	req := call.Request{
		Tool: e.Tool, Args: frozen, Scope: h.Host.folder(e, args), Conversation: e.Session,
		Requester: h.Requester, Context: h.Host.context(e, description), Join: true,
	}
	req.Paths, req.Links = locate.Resolve(e.Cwd, args, true)
	req.Reach = locate.Reach(req.Tool, req.Scope, args, Searches(h.Host.Name, req.Tool, args)...)
	if guard != nil {
		req.Ask = locate.GuardedRequest(guard, &req, args)
	}
	if h.SoleGate && req.Ask == "" { // otherwise the host has its own say on git
		req.Ask = gitReason(ctx, req.Scope, shell.OfCall(req.Tool, args))
	}

	ctx, leave := context.WithCancel(ctx)
	defer leave()
	c, err := sayso.Run(ctx, gate, sayso.Attempt{
		Request: req, Wait: cmp.Or(max(time.Until(deadline), 0), sayso.NoWait),
		Recheck: func(ctx context.Context, c *call.Call) (call.Claim, error) { return h.recheck(ctx, gate, e, c) },
		OnPending: func(ctx context.Context, c *call.Call) {
			// An approval must not be spent on a host that has quit without a signal.
			go watchReader(ctx, h.Out, leave)
			if h.OnPending != nil {
				defer func() { _ = recover() }() // a notice that fails decides nothing
				h.OnPending(ctx, c)
			}
		},
	})
	if errors.Is(err, call.ErrForbidden) && isReviewer(ctx, gate) {
		err = ErrReviewerToken
	}
	if err != nil {
		return answer{}, err
	}
	if c.State != call.Released {
		return answer{text: c.Outcome(), stop: c.Stop}, nil
	}
	a := answer{run: true, text: c.Outcome(), vouched: h.SoleGate || len(c.Votes) > 0 || c.Grant != ""}
	if c.Edit != nil {
		a.input = c.Args
	}
	return a, h.Host.checkEdit(c)
}

// isReviewer tries a read that is not for agents. A server takes no call from a
// reviewer, so an allowed call need not pay for the question.
func isReviewer(ctx context.Context, gate sayso.Service) bool {
	lister, ok := gate.(interface {
		Grants(context.Context) ([]*call.Grant, error)
	})
	if !ok {
		return false
	}
	_, err := lister.Grants(ctx)
	return err == nil
}

// recheck looks at the disk again. It cancels a call that would not run as it
// was approved, so that the claim fails and the gate words why.
func (h Hook) recheck(ctx context.Context, gate sayso.Service, e *event, c *call.Call) (claim call.Claim, err error) {
	args := locate.Decode(c.Args)
	obstacle := h.Host.checkEdit(c)
	if folder := h.Host.folder(e, args); obstacle == nil && folder != c.Scope {
		obstacle = fmt.Errorf("it was approved for the folder %s, but would now run in %s", c.Scope, folder)
	}
	if obstacle != nil {
		_, err = gate.Cancel(ctx, c.ID, obstacle.Error())
	}
	claim.Paths, claim.Links = locate.Resolve(e.Cwd, args, true)
	return claim, err
}
