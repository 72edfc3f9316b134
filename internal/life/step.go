// Package life is the life cycle of a call. It is pure: Open and Step take the
// time as input and return the events to store, and Replay rebuilds a call from them.
package life

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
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

// tick dates each event at its deadline, so that a call ends the same way
// however late anyone looks at it.
func (s *stepper) tick() {
	now := s.now
	defer func() { s.now = now }()
	for due := Due(&s.Call); !due.IsZero() && !now.Before(due); due = Due(&s.Call) {
		s.now = due
		switch s.State {
		case call.Running:
			s.emit(call.Actor{}, call.Event{Type: call.EventUnknown, State: call.Unknown, Cause: call.ByLapse})
		case call.Approved:
			s.emit(call.Actor{}, call.Event{Type: call.EventExpired, State: call.Expired, Cause: call.ByDisuse})
		default:
			i := firstDue(s.Needs)
			n := s.Needs[i]
			if n.OnTimeout != call.Escalate || n.Escalated {
				s.emit(call.Actor{}, call.Event{Type: call.EventExpired, State: call.Expired, Cause: call.ByDeadline, Stop: n.OnTimeout == call.Abort})
				continue
			}
			needs := slices.Clone(s.Needs)
			needs[i].Escalated, needs[i].Deadline = true, n.Deadline.Add(millis(n.TimeoutMS))
			s.emit(call.Actor{}, call.Event{Type: call.EventEscalated, State: call.Pending, Needs: needs, Rules: []string{n.Rule}})
			// An added reviewer may have voted already, for another rule.
			if Met(s.Needs, s.Votes) {
				s.emit(call.Actor{}, call.Event{Type: call.EventApproved, State: call.Approved, Cause: call.ByPerson, Digest: s.Digest})
			}
		}
	}
}

// Decide is a reviewer's approval or denial.
type Decide struct {
	// By has the groups that the gate found for the reviewer.
	By call.Actor
	// Unlisted is set when the rules list reviewers, and By is not among them.
	Unlisted bool
	Decision call.Decision
	// Revision is the checked and judged form of Decision.Args, if they differ.
	Revision *Revision
}

// A Revision is a reviewer's new arguments with their verdict.
type Revision struct {
	Args    json.RawMessage
	Digest  string
	Paths   []string
	Verdict Verdict
}

func (d Decide) run(s *stepper) error {
	dec := d.Decision
	if d.By.Role != call.Reviewer {
		return call.Errorf(call.ErrForbidden, "only a reviewer can decide a call")
	}
	if s.State != call.Pending {
		return s.tooLate()
	}
	if d.Unlisted || !mayDeny(&s.Call, d.By) || dec.Approved && !mayApprove(&s.Call, d.By) {
		return d.forbid(s)
	}
	// A no needs no digest, but one that names other arguments is as stale as a yes.
	if dec.Digest != s.Digest && (dec.Digest != "" || dec.Approved && s.Edit != nil) {
		if s.Edit != nil {
			return s.conflict("%s edited call %s; look at it again and send its new digest", s.Edit.By, s.ID)
		}
		return s.conflict("the digest is not that of call %s", s.ID)
	}
	if !dec.Approved {
		s.emit(d.By, call.Event{
			Type: call.EventDenied, State: call.Denied, Cause: call.ByPerson, Digest: s.Digest, Rules: s.Rules, Groups: d.By.Groups,
			Stop: dec.Stop, Content: call.Content{Comment: dec.Comment},
		})
		return nil
	}
	if r := d.Revision; r != nil && r.Digest != s.Digest {
		if r.Verdict.State != call.Pending && r.Verdict.State != call.Approved {
			return call.Errorf(call.ErrInvalid, "the edited arguments are refused: %s", r.Verdict.Reason)
		}
		e := call.Event{
			Type: call.EventEdited, State: call.Pending, Digest: r.Digest, Needs: addNeeds(s.Needs, r.Verdict.Needs, s.now),
			Content: call.Content{Args: r.Args, Paths: r.Paths},
		}
		for _, n := range e.Needs {
			e.Rules = append(e.Rules, n.Rule)
		}
		if len(e.Needs) > len(s.Needs) {
			e.Reason = s.Reason + "; after the edit, " + r.Verdict.Reason
		}
		s.emit(d.By, e)
	}
	if voted(&s.Call, d.By.Name) {
		return nil
	}
	vote := VoteOf(&s.Call, d.By)
	e := call.Event{
		Type: call.EventVoted, State: call.Pending, Digest: s.Digest, Rules: s.Rules, Groups: vote.Groups, Own: vote.Requester,
		Content: call.Content{Comment: dec.Comment},
	}
	if Met(s.Needs, append(slices.Clip(s.Votes), vote)) {
		e.Type, e.State, e.Cause = call.EventApproved, call.Approved, call.ByPerson
	}
	s.emit(d.By, e)
	return nil
}

func (d Decide) forbid(s *stepper) error {
	// Once a person, so that nobody can grow a call's history without bound.
	if !slices.Contains(s.Ledger.Refused, d.By.Name) {
		s.emit(d.By, call.Event{Type: call.EventRefused, State: s.State})
	}
	switch {
	case d.Unlisted:
		return call.Errorf(call.ErrForbidden, "%s is not a listed reviewer for call %s", d.By.Name, s.ID)
	case mayDeny(&s.Call, d.By):
		return call.Errorf(call.ErrForbidden, "%s requested call %s, so someone else must approve it", d.By.Name, s.ID)
	}
	var who []string
	for _, n := range s.Needs {
		who = append(who, n.Reviewers...)
		if n.Escalated {
			who = append(who, n.EscalateTo...)
		}
	}
	return call.Errorf(call.ErrForbidden, "call %s is for %s to decide, not %s", s.ID, strings.Join(who, ", "), d.By.Name)
}

// Start claims an approved call, or renews the lease of the same claim.
type Start struct {
	By    call.Actor
	Claim call.Claim
	Lease time.Duration
	// Recheck is the verdict of today's rules; only Denied matters.
	Recheck Verdict
	// Restored is set if the approval came back from a backup.
	Restored bool
}

func (c Start) run(s *stepper) error {
	mine := s.Ledger.Claim == c.Claim.Claim
	switch {
	case s.State == call.Running && mine && !c.Claim.Release:
		s.Ledger.LeaseUntil = s.now.Add(millis(s.LeaseMS))
		return nil
	case s.State == call.Released && mine && c.Claim.Release:
		return nil
	case s.State != call.Approved:
		return s.tooLate()
	case c.Restored:
		s.emit(call.Actor{}, call.Event{Type: call.EventUnknown, State: call.Unknown, Cause: call.ByRestore})
		return s.tooLate()
	case c.Recheck.State == call.Denied:
		s.refuse(c.Recheck)
		return s.tooLate()
	case c.Claim.Definition != "" && c.Claim.Definition != s.Definition:
		s.refuse(Verdict{Cause: call.ByChange, Reason: "the tool's definition changed after the call was proposed"})
		return s.tooLate()
	}
	e := call.Event{Type: call.EventStarted, State: call.Running, Claim: c.Claim.Claim, LeaseMS: c.Lease.Milliseconds()}
	if c.Claim.Release {
		e.Type, e.State = call.EventReleased, call.Released
	}
	s.emit(c.By, e)
	return nil
}

// Drop refuses a call that has not started because its tool is gone.
type Drop struct{}

func (Drop) run(s *stepper) error {
	if s.State != call.Pending && s.State != call.Approved {
		return s.tooLate()
	}
	s.refuse(Verdict{Cause: call.ByChange, Reason: "the tool is no longer available"})
	return nil
}

// Finish records the result of the claim that started the call.
type Finish struct {
	By     call.Actor
	Result call.Result
}

func (f Finish) run(s *stepper) error {
	r := f.Result
	if s.Ledger.Claim == "" {
		return s.conflict("call %s was never started: it %s", s.ID, s.Status())
	}
	if s.Ledger.Claim != r.Claim {
		return s.conflict("call %s was started under another claim", s.ID)
	}
	e := call.Event{Type: call.EventFinished, State: outcome(r.OK), Content: call.Content{Output: r.Output}}
	if r.Unknown {
		e.Type, e.State, e.Cause = call.EventUnknown, call.Unknown, call.ByCaller
	} else if r.Unstarted {
		e.State, e.Cause = call.Failed, call.ByCaller
	}
	switch s.State {
	case e.State: // said before
	case call.Running, call.Unknown:
		s.emit(f.By, e)
	default:
		return s.tooLate()
	}
	return nil
}

// Resolve is a reviewer's settling of an unknown call.
type Resolve struct {
	By         call.Actor
	Unlisted   bool
	Resolution call.Resolution
}

func (r Resolve) run(s *stepper) error {
	if r.By.Role != call.Reviewer {
		return call.Errorf(call.ErrForbidden, "only a reviewer can resolve a call")
	}
	if r.Unlisted || !mayDeny(&s.Call, r.By) {
		return call.Errorf(call.ErrForbidden, "call %s is not for %s to resolve", s.ID, r.By.Name)
	}
	if s.State != call.Unknown {
		return s.conflict("only an unknown call can be resolved; call %s %s", s.ID, s.Status())
	}
	s.emit(r.By, call.Event{
		Type: call.EventResolved, State: outcome(r.Resolution.OK), Cause: call.ByPerson,
		Content: call.Content{Comment: r.Resolution.Comment},
	})
	return nil
}

// Cancel withdraws a call. One that has started becomes unknown.
type Cancel struct {
	By      call.Actor
	Comment string
}

func (c Cancel) run(s *stepper) error {
	switch s.State {
	case call.Pending, call.Approved:
		s.emit(c.By, call.Event{Type: call.EventCancelled, State: call.Cancelled, Cause: call.ByCaller, Content: call.Content{Comment: c.Comment}})
	case call.Running:
		s.emit(c.By, call.Event{Type: call.EventUnknown, State: call.Unknown, Cause: call.ByCaller, Content: call.Content{Comment: c.Comment}})
	case call.Cancelled:
	default:
		return s.tooLate()
	}
	return nil
}

func outcome(ok bool) call.State {
	if ok {
		return call.Succeeded
	}
	return call.Failed
}
