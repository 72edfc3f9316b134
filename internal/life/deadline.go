package life

import (
	"slices"
	"time"

	"github.com/sayso/sayso/call"
)

// Due returns when time alone will next change the call, or zero.
func Due(c *call.Call) time.Time {
	switch c.State {
	case call.Pending:
		return c.Deadline
	case call.Approved:
		return c.Updated.Add(call.ApprovalLife)
	case call.Running:
		return c.Ledger.LeaseUntil
	default:
		return time.Time{}
	}
}

// firstDue returns the need whose deadline comes first, the strictest of a
// tie, or -1 if none has a deadline.
func firstDue(needs []call.Need) int {
	strictness := func(n call.Need) int {
		switch {
		case n.OnTimeout == call.Abort:
			return 2
		case n.OnTimeout == call.Escalate && !n.Escalated:
			return 0
		default:
			return 1
		}
	}
	first := -1
	for i, n := range needs {
		if n.Deadline.IsZero() {
			continue
		}
		if first < 0 || n.Deadline.Before(needs[first].Deadline) ||
			n.Deadline.Equal(needs[first].Deadline) && strictness(n) > strictness(needs[first]) {
			first = i
		}
	}
	return first
}

// addNeeds appends the needs of rules that are not there yet, with their
// clocks started at now.
func addNeeds(needs, more []call.Need, now time.Time) []call.Need {
	needs = slices.Clone(needs)
	for _, n := range more {
		if slices.ContainsFunc(needs, func(have call.Need) bool { return have.Rule == n.Rule }) {
			continue
		}
		if n.TimeoutMS > 0 {
			n.Deadline = now.Add(millis(n.TimeoutMS))
		}
		needs = append(needs, n)
	}
	return needs
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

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
