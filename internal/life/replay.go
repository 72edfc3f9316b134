package life

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/sayso/sayso/call"
)

// Replay rebuilds a call from all of its events.
func Replay(events []call.Event) (*call.Call, error) {
	if len(events) == 0 || events[0].Type != call.EventRequested || events[0].Origin == nil {
		return nil, call.Errorf(call.ErrDamaged, "a call's first event is missing")
	}
	c := new(call.Call)
	for i := range events {
		e := &events[i]
		if e.N != i+1 || !slices.Contains(call.States, e.State) || i > 0 && e.Type == call.EventRequested {
			return nil, call.Errorf(call.ErrDamaged, "event %d of call %s is missing or damaged", i+1, e.Subject)
		}
		apply(c, e)
	}
	c.Message = word(c)
	return c, nil
}

// apply never writes through a slice or pointer, since calls share them.
func apply(c *call.Call, e *call.Event) {
	was := c.State
	c.State, c.Ledger.Events = e.State, e.N
	if e.State != was {
		c.Updated, c.Cause = e.Time, e.Cause
	}
	if e.Reason != "" {
		c.Reason = e.Reason
	}
	switch e.Type {
	case call.EventRequested:
		o := e.Origin
		c.ID, c.Created, c.Agent, c.Tool, c.Digest, c.Grant = e.Subject, e.Time, e.Actor, e.Tool, e.Digest, e.Grant
		c.Args, c.Paths, c.Context, c.Rules, c.Needs = e.Args, e.Paths, e.Context, e.Rules, e.Needs
		c.Scope, c.Conversation, c.Requester, c.Key = o.Scope, o.Conversation, o.Requester, o.Key
		c.RuleSet, c.Definition, c.Previous, c.Thread, c.Siblings = o.RuleSet, o.Definition, o.Previous, o.Thread, o.Siblings
		c.Ledger.Epoch, c.Ledger.Join, c.Ledger.Question, c.LeaseMS = o.Epoch, o.Join, o.Question, e.LeaseMS
	case call.EventEdited:
		args, digest := c.Proposed()
		c.Edit = &call.Edit{By: e.Actor, Time: e.Time, Args: args, Digest: digest}
		c.Args, c.Digest, c.Paths, c.Rules, c.Needs, c.Votes = e.Args, e.Digest, e.Paths, e.Rules, e.Needs, nil
	case call.EventEscalated:
		c.Needs = e.Needs
	case call.EventRefused:
		c.Ledger.Refused = append(slices.Clip(c.Ledger.Refused), e.Actor)
	case call.EventVoted, call.EventApproved:
		if e.Role == call.Reviewer {
			c.Votes = append(slices.Clip(c.Votes), call.Vote{
				By: e.Actor, Groups: e.Groups, Channel: e.Channel, Comment: e.Comment, Time: e.Time, Requester: e.Own,
			})
		}
		if last := len(c.Votes) - 1; e.Type == call.EventApproved && last >= 0 {
			c.DecidedBy, c.Comment = c.Votes[last].By, c.Votes[last].Comment
		}
	case call.EventDenied, call.EventExpired, call.EventCancelled, call.EventResolved:
		c.DecidedBy, c.Comment, c.Stop = e.Actor, e.Comment, e.Stop
		if e.Rules != nil {
			c.Rules = e.Rules
		}
		if e.Type == call.EventResolved {
			c.Output = nil
		}
	case call.EventStarted, call.EventReleased:
		c.Ledger.Claim, c.LeaseMS, c.Ledger.LeaseUntil = e.Claim, e.LeaseMS, e.Time.Add(millis(e.LeaseMS))
	case call.EventPruned:
		c.Args, c.Reason, c.Pruned = json.RawMessage("{}"), "the reason has been pruned", true
	case call.EventUnknown, call.EventFinished:
		c.Output = e.Output
	}
	c.Deadline = time.Time{}
	if i := firstDue(c.Needs); i >= 0 && c.State == call.Pending {
		c.Deadline = c.Needs[i].Deadline
	}
}

// Pruning is the Data of a [call.EventPruned].
type Pruning struct {
	// Erased is how many of the subject's events had content.
	Erased int `json:"erased"`
}
