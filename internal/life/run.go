package life

import (
	"time"

	"github.com/sayso/sayso/call"
)

// Start claims an approved call, or renews the lease of the same claim.
type Start struct {
	By    call.Actor
	Claim call.Claim
	Lease time.Duration
	// Recheck is the verdict of today's rules; only Denied matters.
	Recheck Verdict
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

// Restore makes an approved call that came back from a backup unknown. It goes
// before any deadline, since "expired" would say that the call never ran.
func Restore(c *call.Call, now time.Time) (*call.Call, []call.Event) {
	s := stepper{Call: *c, now: now}
	s.emit(call.Actor{}, call.Event{Type: call.EventUnknown, State: call.Unknown, Cause: call.ByRestore})
	return s.done(), s.events
}
