package sayso

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/runner"
)

// NoWait is the [Attempt]'s Wait that returns a pending call at once.
const NoWait time.Duration = -1

// An Attempt is one caller's try at getting a tool run.
type Attempt struct {
	// Request proposes the call. Run fills in its Claim, Caller and Release.
	Request call.Request
	// Resume, in place of Request, is the id of a call that was submitted with Join.
	Resume string
	// Wait bounds the wait for people, or for another caller's run. Zero means
	// as long as the context lasts.
	Wait time.Duration
	// OnPending runs in its own goroutine while the call waits for people. Its
	// context ends with the wait, and Run goes on once it has returned.
	OnPending func(ctx context.Context, c *call.Call)
	// Recheck returns the Definition, Paths and Links of an approved call as
	// they are just before it starts. If it fails, the call is not started.
	Recheck func(ctx context.Context, c *call.Call) (call.Claim, error)
	// Tool runs the call's Args, which a reviewer may have edited. It may return
	// an output beside an error. If Tool is nil, the call is released instead.
	//
	// With Join, the tool's context outlives the caller's, so that a retry can
	// get the result.
	Tool func(ctx context.Context, c *call.Call) (json.RawMessage, error)
}

// Run takes a call through the gate: submit, wait, claim, run, report. It is
// what [Wrap] and every door are made of.
//
// It returns the call as it then stands, whose State tells whether the tool ran
// and whose Outcome says so in words. An error means that the gate refused the
// request or did not answer, or that ctx ended. The tool has not run then,
// unless the error matches [ErrUnknown].
//
// A call that is left waiting is cancelled, unless a key or Join lets a later
// attempt pick it up.
func Run(ctx context.Context, gate Service, a Attempt) (c *call.Call, err error) {
	r := &run{Attempt: a, gate: gate, claim: rand.Text()}
	joins := a.Request.Join || a.Resume != ""
	if joins {
		awaitDepartures(ctx)
	}
	if err := r.open(ctx, joins); err != nil {
		return nil, err
	}
	if joins && r.call.State != call.Released {
		leave := attend(ctx, gate, r.call, r.claim)
		defer func() { leave(c) }()
	}
	err = r.advance(ctx, joins)
	if state := r.call.State; !joins && a.Request.Key == "" && (state == call.Pending || state == call.Approved) {
		ctx, cancel := parting(ctx)
		defer cancel()
		_ = r.take(gate.Cancel(ctx, r.call.ID, "its caller stopped waiting")) // if this fails, the deadline ends it
	}
	if err != nil {
		return nil, err
	}
	return r.call, nil
}

// parting returns a context for last words to the gate, after ctx may have ended.
func parting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
}

type run struct {
	Attempt
	gate  Service
	claim string
	call  *call.Call
	// won is set once this attempt's claim has started the call, and asked is
	// when that claim was sent.
	won   bool
	asked time.Time
}

func (r *run) open(ctx context.Context, joins bool) error {
	if r.Resume != "" {
		c, err := r.gate.Attend(ctx, r.Resume, call.Attendance{Caller: r.claim, Presence: call.Waiting})
		r.call = c
		return err
	}
	req := r.Request
	req.Claim, req.Release, req.Caller = r.claim, r.Tool == nil, ""
	if joins {
		req.Caller = r.claim
	}
	r.asked = time.Now()
	return r.take(r.gate.Submit(ctx, req))
}

// take notes the answer to a claim. Losing the race is not an error, except for
// a release: its caller would take "released" as leave to run the tool.
func (r *run) take(c *call.Call, err error) error {
	if lost, ok := errors.AsType[*call.Error](err); ok && lost.Call != nil && lost.Call.State != call.Released && lost.Call.State != call.Approved {
		r.call = lost.Call
		return nil
	}
	if err == nil {
		r.call, r.won = c, c.State == call.Running || c.State == call.Released
	}
	return err
}

func (r *run) advance(ctx context.Context, joins bool) error {
	waiting := ctx
	if r.Wait != 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, r.Wait)
		defer cancel()
	}
	for {
		switch state := r.call.State; {
		case state == call.Running && r.won:
			if joins {
				ctx = context.WithoutCancel(ctx)
			}
			return r.execute(ctx)
		case state == call.Approved:
			if err := r.start(ctx); err != nil {
				return err
			}
		case state == call.Pending || state == call.Running:
			if err := r.await(waiting); err != nil {
				if waiting.Err() != nil {
					return ctx.Err()
				}
				return err
			}
		case state == call.Released && !r.won:
			return call.Errorf(call.ErrConflict, "call %s was released to another caller", r.call.ID)
		default:
			return nil
		}
	}
}

func (r *run) await(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c := r.call; r.OnPending != nil && c.State == call.Pending {
		asking, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			r.OnPending(asking, c)
		}()
		defer func() {
			cancel()
			<-done
		}()
	}
	c, err := r.gate.Wait(ctx, r.call.ID, r.call.State)
	if err == nil {
		r.call = c
	}
	return err
}

func (r *run) start(ctx context.Context) (err error) {
	claim := call.Claim{Definition: r.Request.Definition().Hash()}
	if r.Recheck != nil {
		if claim, err = r.Recheck(ctx, r.call); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	claim.Claim, claim.Release, r.asked = r.claim, r.Tool == nil, time.Now()
	return r.take(r.gate.Claim(ctx, r.call.ID, claim))
}

func (r *run) execute(ctx context.Context) error {
	c := r.call
	result := runner.Run(ctx, runner.Job{
		Call: c, Claim: r.claim, Asked: r.asked,
		Tool: func(ctx context.Context) (json.RawMessage, error) { return r.Tool(ctx, c) },
		Renew: func(ctx context.Context) error {
			_, err := r.gate.Claim(ctx, c.ID, call.Claim{Claim: r.claim})
			return err
		},
	})
	err := runner.Persist(ctx, func(ctx context.Context) error { return r.take(r.gate.Report(ctx, c.ID, result)) })
	if err != nil {
		return fmt.Errorf("%w: %s was started, but the result of call %s could not be stored: %w", ErrUnknown, c.Tool, c.ID, err)
	}
	return nil
}
