// Package life is the life cycle of a call. It is pure: Open and Step take the
// time as input and return the events to store, and Replay rebuilds a call from them.
package life

import (
	"fmt"
	"time"

	"github.com/sayso/sayso/call"
)

// A Verdict is the gate's judgement of a request.
type Verdict struct {
	// State is Approved, Pending or Denied. Anything else denies.
	State  call.State
	Cause  call.Cause
	Reason string
	Rules  []string
	Needs  []call.Need
	Grant  string
	// Comment is that of the denial which a repeat runs into.
	Comment string
}

// An Opening is everything a new call starts from.
type Opening struct {
	ID      string
	By      call.Actor
	Tool    string
	Digest  string
	Origin  call.Origin
	Content call.Content // Args, Paths and Context
	Verdict Verdict
	Lease   time.Duration
}

// Open starts a call's life.
func Open(o Opening, now time.Time) (*call.Call, []call.Event) {
	s := stepper{Call: call.Call{ID: o.ID, Tool: o.Tool}, now: now}
	v := o.Verdict
	e := call.Event{
		Type: call.EventRequested, State: call.Pending, Digest: o.Digest, Rules: v.Rules,
		Origin: &o.Origin, Content: o.Content, LeaseMS: o.Lease.Milliseconds(),
	}
	e.Reason = v.Reason
	switch v.State {
	case call.Approved:
		e.State, e.Cause, e.Grant = call.Approved, v.Cause, v.Grant
		s.emit(o.By, e)
	case call.Pending:
		e.Needs = addNeeds(nil, v.Needs, now)
		s.emit(o.By, e)
	default:
		e.State, e.Cause = call.Denied, v.Cause
		s.emit(o.By, e)
		s.refuse(v)
	}
	return s.done(), s.events
}

// A Command is something that happens to a call.
type Command interface{ run(s *stepper) error }

// Step applies the deadlines that have passed by now, then the command, which
// may be nil. It returns the new call and the events to store, also beside an
// error: a refused command does not undo an expiry. c is left as it was.
func Step(c *call.Call, cmd Command, now time.Time) (*call.Call, []call.Event, error) {
	if due := Due(c); cmd == nil && (due.IsZero() || now.Before(due)) {
		return c, nil, nil
	}
	s := stepper{Call: *c, now: now}
	s.tick()
	var err error
	if cmd != nil {
		err = cmd.run(&s)
	}
	return s.done(), s.events, err
}

type stepper struct {
	call.Call
	now    time.Time
	events []call.Event
}

func (s *stepper) emit(by call.Actor, e call.Event) {
	e.Subject, e.N, e.Time, e.Tool = s.ID, s.Ledger.Events+1, s.now, s.Tool
	e.Actor, e.Role, e.Channel = by.Name, by.Role, by.Channel
	apply(&s.Call, &e)
	s.events = append(s.events, e)
}

func (s *stepper) done() *call.Call {
	s.Message = word(&s.Call)
	return &s.Call
}

func (s *stepper) refuse(v Verdict) {
	e := call.Event{Type: call.EventDenied, State: call.Denied, Cause: v.Cause, Rules: v.Rules}
	e.Comment = v.Comment
	if v.Reason != s.Reason {
		e.Reason = v.Reason
	}
	s.emit(call.Actor{}, e)
}

func (s *stepper) conflict(format string, args ...any) error {
	return &call.Error{Kind: call.ErrConflict, Detail: fmt.Sprintf(format, args...), Call: s.done()}
}

// tooLate tells the loser of a race who won.
func (s *stepper) tooLate() error { return s.conflict("call %s %s", s.ID, s.Status()) }
