package life

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/sayso/sayso/call"
)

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
