package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/runner"
	"github.com/sayso/sayso/tool"
)

// A driver carries one thread to its next pause, under a lease. Each of its
// commits stores one input and takes the step that follows from it.
type driver struct {
	*Agent
	thread string
	// holder names this driver's lease, and is the claim of the calls that it starts.
	holder string
	cancel context.CancelCauseFunc
	done   chan struct{}
	// leaving is set once the driver is to store what it has, and start nothing more.
	leaving bool

	// These are as of the last commit.
	view  *Thread
	state *state
	owner call.Actor
	// leased is set if there is more to do: run the tool of a call that this
	// driver started, wait for one that another did, or else ask the model.
	leased  bool
	started *startedCall
	awaited string

	// These say how it ended, once done is closed.
	err       error
	abandoned bool
}

type startedCall struct {
	call  *call.Call
	tool  tool.Tool
	asked time.Time
}

// errFenced means that the thread has moved on without this driver.
var errFenced = errors.New("the thread's lease was lost")

// commit opens the thread with load, stores an input, and takes the next step.
func (d *driver) commit(ctx context.Context, load func(tx *gate.Tx) (*work, error), input func(w *work) error) error {
	var next driver
	err := gate.Update(ctx, d.gate, func(tx *gate.Tx) error {
		w, err := load(tx)
		if err != nil {
			return err
		}
		// A driver that was overtaken must not take the thread back.
		leased := !w.leasedByOther(d.holder) && (!d.leased || w.record.Holder == d.holder)
		next = driver{Agent: d.Agent, holder: d.holder, leaving: d.leaving, leased: leased}
		if err := input(w); errors.Is(err, errRefused) {
			next.leased = false
		} else if err != nil {
			return err
		}
		defer tx.For(w.owner())()
		if next.leased {
			err = next.step(ctx, w)
		} else {
			next.view, err = w.thread()
		}
		next.state, next.owner = w.state, w.owner()
		return err
	})
	if err != nil {
		return err
	}
	d.view, d.state, d.owner, d.leased, d.started, d.awaited = next.view, next.state, next.owner, next.leased, next.started, next.awaited
	d.states.put(d.state)
	if d.config.OnStep != nil {
		d.config.OnStep(d.view)
	}
	return nil
}

// errRefused, from an input, ends the commit with what the input has written.
var errRefused = errors.New("refused")

func (d *driver) load(tx *gate.Tx) (*work, error) { return open(tx, &d.states, d.thread) }

// step does what needs no waiting, and keeps the lease only if more follows.
func (d *driver) step(ctx context.Context, w *work) (err error) {
	for {
		if d.view, err = w.thread(); err != nil {
			return err
		}
		t, next := d.view, d.view.turn.next()
		switch {
		case t.Status == Stopped && w.state.stopReason == "":
			err = w.stop(t.Reason, "the run was stopped")
		case t.Status != Running || d.leaving || d.drivers.closing.Err() != nil:
			d.leased = false
			w.save(t, "")
			return nil
		case next < 0 && w.state.steps < d.config.MaxSteps:
			w.hold(t, d.holder)
			return nil
		case next < 0:
			err = w.stop(fmt.Sprintf("it reached the limit of %d steps", d.config.MaxSteps), "")
		case t.turn.calls[next].State == call.Running:
			d.awaited = t.turn.calls[next].ID
			w.save(t, d.holder)
			return nil
		default:
			if err = d.start(ctx, w, t.turn.calls[next]); err == nil && d.started != nil {
				d.view, err = w.thread()
				w.save(t, d.holder)
				return err
			}
		}
		if err != nil {
			return err
		}
	}
}

// start claims an approved call, unless its tool has changed or gone.
func (d *driver) start(ctx context.Context, w *work, c *call.Call) error {
	t, found, err := d.lookup(ctx, c.Tool)
	if err != nil && ctx.Err() != nil {
		return ctx.Err() // the caller has gone, which is no failure of the thread
	}
	if err != nil {
		return w.appendText(eventFailed, "list the tools: "+err.Error())
	}
	if !found || t.Scope != c.Scope {
		_, _, err = w.tx.Step(c.ID, life.Drop{})
		return err
	}
	asked := time.Now().Add(w.tx.Now().Sub(gate.StoreOf(d.gate).Now()))
	claim := call.Claim{Claim: d.holder}
	if hash := t.Definition().Hash(); hash != c.Definition {
		claim.Definition = cmp.Or(hash, "none")
	}
	if len(c.Paths) > 0 || c.Edit != nil || gate.Rules(d.gate).NamesPathArgs() {
		claim.Paths, claim.Links = d.locate(c.Scope, locate.Decode(c.Args))
	}
	if c, _, err = w.tx.Claim(c.ID, claim); err == nil && c.State == call.Running {
		d.started = &startedCall{c, t, asked}
	}
	return err
}

// drive goes on until the thread pauses, or another driver has it.
func (d *driver) drive(ctx context.Context) (err error) {
	defer runner.Every(gate.LeaseOf(d.gate)/3, d.renew(context.WithoutCancel(ctx)))()
	for d.leased && err == nil {
		switch {
		case d.started != nil:
			err = d.runTool(ctx)
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case d.awaited != "":
			err = d.interruptible(ctx, func(ctx context.Context) error {
				_, err := d.gate.Wait(ctx, d.awaited, call.Running)
				return err
			})
			if err == nil {
				err = d.commit(ctx, d.load, func(*work) error { return nil })
			}
		default:
			err = d.takeTurn(ctx)
		}
	}
	if err == nil && d.view.Status == Running {
		err = context.Cause(ctx)
	}
	if err != nil {
		d.release(context.WithoutCancel(ctx))
	}
	return err
}

// interruptible runs work that can be done again, so a shutdown need not wait for it.
func (d *driver) interruptible(ctx context.Context, fn func(ctx context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(d.drivers.closing, func() { cancel(errShutDown) })()
	if err := fn(ctx); err == nil || ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// renew returns the heartbeat, which also notices that the thread was stopped.
func (d *driver) renew(ctx context.Context) func() {
	g, lease := d.gate, gate.LeaseOf(d.gate)
	return func() {
		err := gate.Update(ctx, g, func(tx *gate.Tx) error {
			r, err := tx.Record(d.thread)
			if err != nil {
				return err
			}
			if r.Holder != d.holder {
				return errFenced
			}
			r.Held = tx.Now().Add(lease).UnixMilli()
			r.Due = r.Held
			tx.Put(r)
			return nil
		})
		if errors.Is(err, errFenced) {
			d.cancel(errFenced)
		}
	}
}

// release lets another driver take over at once. If it fails, the lease lapses.
func (d *driver) release(ctx context.Context) {
	_ = gate.Update(ctx, d.gate, func(tx *gate.Tx) error {
		r, err := tx.Record(d.thread)
		if err == nil && r.Holder == d.holder {
			r.Holder, r.Held, r.Due = "", 0, tx.Now().UnixMilli()
			tx.Put(r)
		}
		return err
	})
}

func (d *driver) runTool(ctx context.Context) error {
	c, t, owner := d.started.call, d.started.tool, d.gate.As(d.owner)
	// Losing the thread is no reason to interrupt a tool; only a cancelled call is.
	toolCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); !errors.Is(cause, errFenced) {
			cancel(cause)
		}
	})()
	step := func(ctx context.Context, fn func(tx *gate.Tx) (*call.Call, error, error)) error {
		return gate.Update(ctx, owner, func(tx *gate.Tx) error {
			_, refusal, err := fn(tx)
			tx.Refuse(refusal)
			return err
		})
	}
	result := runner.Run(toolCtx, runner.Job{
		Call: c, Claim: d.holder, Asked: d.started.asked, Timeout: cmp.Or(t.Timeout, d.config.ToolTimeout),
		Tool: func(ctx context.Context) (json.RawMessage, error) {
			if c.Tool == AskManager {
				return managerAnswer(c)
			}
			return t.Run(ctx, append(json.RawMessage(nil), c.Args...))
		},
		Renew: func(ctx context.Context) error {
			return step(ctx, func(tx *gate.Tx) (*call.Call, error, error) { return tx.Claim(c.ID, call.Claim{Claim: d.holder}) })
		},
		Late: func(late call.Result) {
			// If this fails the call stays unknown, which is true enough.
			_ = step(context.WithoutCancel(ctx), func(tx *gate.Tx) (*call.Call, error, error) { return tx.Report(c.ID, late) })
		},
	})
	d.leaving = ctx.Err() != nil
	return runner.Persist(toolCtx, func(steady context.Context) error {
		return d.commit(steady, d.load, func(w *work) error {
			defer w.tx.For(w.owner())()
			// A refusal means that a person or the late result has settled the call.
			_, _, err := w.tx.Report(c.ID, result)
			return err
		})
	})
}
