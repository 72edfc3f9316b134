package call

import (
	"encoding/json"
	"slices"
	"time"
)

// The types of a call's events.
const (
	EventRequested = "call.requested"
	EventVoted     = "call.voted"        // an approval that is not yet enough
	EventRefused   = "call.vote_refused" // by someone not entitled to decide
	EventEdited    = "call.edited"
	EventEscalated = "call.escalated"
	EventApproved  = "call.approved"
	EventDenied    = "call.denied"
	EventExpired   = "call.expired"
	EventCancelled = "call.cancelled"
	EventStarted   = "call.started"
	EventReleased  = "call.released"
	EventUnknown   = "call.unknown"
	EventFinished  = "call.finished"
	EventResolved  = "call.resolved"
	// EventPruned says that the content of its subject's earlier events was erased.
	EventPruned = "pruned"
)

// An Event is one entry of the append-only log.
type Event struct {
	// Seq is the event's place in the whole log, from 1.
	Seq int64 `json:"seq,omitzero"`
	// Subject is the id of a call, thread, grant, token or stored document,
	// and N the event's place among that subject's, from 1.
	Subject string    `json:"subject"`
	N       int       `json:"n"`
	Type    string    `json:"type"`
	Time    time.Time `json:"time"`
	// Actor is who did it. It is empty when time or a rule did.
	Actor   string `json:"actor,omitempty"`
	Role    Role   `json:"role,omitempty"`
	Channel string `json:"channel,omitempty"`

	// State is the call's state after the event.
	State  State    `json:"state,omitempty"`
	Tool   string   `json:"tool,omitempty"`
	Digest string   `json:"digest,omitempty"`
	Rules  []string `json:"rules,omitempty"`
	Cause  Cause    `json:"cause,omitempty"`
	Origin *Origin  `json:"origin,omitempty"`
	Needs  []Need   `json:"needs,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Own marks the vote of the call's requester.
	Own     bool   `json:"own,omitzero"`
	Stop    bool   `json:"stop,omitzero"`
	Grant   string `json:"grant,omitempty"`
	Claim   string `json:"claim,omitempty"`
	LeaseMS int64  `json:"lease_ms,omitzero"`
	// Data holds the facts of an event that is not a call's.
	Data json.RawMessage `json:"data,omitzero"`

	// Content is stored apart, under the salted hash ContentHash, so that it
	// can be pruned while the log still verifies.
	Content
	ContentHash string `json:"content_hash,omitempty"`
	// Pruned is set when the event had content that has been erased.
	Pruned bool `json:"pruned,omitzero"`
}

// Pruning is the Data of an EventPruned.
type Pruning struct {
	// Erased is how many of the subject's events had content.
	Erased int `json:"erased"`
}

// Origin holds the facts of a request that never change.
type Origin struct {
	Scope        string   `json:"scope,omitempty"`
	Conversation string   `json:"conversation,omitempty"`
	Requester    string   `json:"requester,omitempty"`
	Key          string   `json:"key,omitempty"`
	RuleSet      string   `json:"rule_set"`
	Definition   string   `json:"definition,omitempty"`
	Previous     string   `json:"previous,omitempty"`
	Thread       string   `json:"thread,omitempty"`
	Siblings     []string `json:"siblings,omitempty"`
	Epoch        int      `json:"epoch,omitzero"`
	Join         bool     `json:"join,omitzero"`
	Question     bool     `json:"question,omitzero"`
}

// Content is the part of an event that may quote users, models or tools.
type Content struct {
	Args    json.RawMessage `json:"args,omitzero"`
	Paths   []string        `json:"paths,omitempty"`
	Context string          `json:"context,omitempty"`
	Reason  string          `json:"reason,omitempty"`
	Comment string          `json:"comment,omitempty"`
	Output  json.RawMessage `json:"output,omitzero"`
	// Text and Value hold the content of an event that is not a call's.
	Text  string          `json:"text,omitempty"`
	Value json.RawMessage `json:"value,omitzero"`
}

// Replay rebuilds a call from all of its events.
func Replay(events []Event) (*Call, error) {
	if len(events) == 0 || events[0].Type != EventRequested || events[0].Origin == nil {
		return nil, Errorf(ErrDamaged, "a call's first event is missing")
	}
	c := new(Call)
	for i := range events {
		e := &events[i]
		if e.N != i+1 || !slices.Contains(States, e.State) || i > 0 && e.Type == EventRequested {
			return nil, Errorf(ErrDamaged, "event %d of call %s is missing or damaged", i+1, e.Subject)
		}
		c.apply(e)
	}
	c.Message = c.word()
	return c, nil
}

// apply never writes through a slice or pointer, since calls share them.
func (c *Call) apply(e *Event) {
	was := c.State
	c.State, c.Ledger.Events = e.State, e.N
	if e.State != was {
		c.Updated, c.Cause = e.Time, e.Cause
	}
	if e.Reason != "" {
		c.Reason = e.Reason
	}
	switch e.Type {
	case EventRequested:
		o := e.Origin
		c.ID, c.Created, c.Agent, c.Tool, c.Digest, c.Grant = e.Subject, e.Time, e.Actor, e.Tool, e.Digest, e.Grant
		c.Args, c.Paths, c.Context, c.Rules, c.Needs = e.Args, e.Paths, e.Context, e.Rules, e.Needs
		c.Scope, c.Conversation, c.Requester, c.Key = o.Scope, o.Conversation, o.Requester, o.Key
		c.RuleSet, c.Definition, c.Previous, c.Thread, c.Siblings = o.RuleSet, o.Definition, o.Previous, o.Thread, o.Siblings
		c.Ledger.Epoch, c.Ledger.Join, c.Ledger.Question, c.LeaseMS = o.Epoch, o.Join, o.Question, e.LeaseMS
	case EventEdited:
		args, digest := c.Proposed()
		c.Edit = &Edit{By: e.Actor, Time: e.Time, Args: args, Digest: digest}
		c.Args, c.Digest, c.Paths, c.Rules, c.Needs, c.Votes = e.Args, e.Digest, e.Paths, e.Rules, e.Needs, nil
	case EventEscalated:
		c.Needs = e.Needs
	case EventRefused:
		c.Ledger.Refused = append(slices.Clip(c.Ledger.Refused), e.Actor)
	case EventVoted, EventApproved:
		if e.Role == Reviewer {
			c.Votes = append(slices.Clip(c.Votes), Vote{
				By: e.Actor, Groups: e.Groups, Channel: e.Channel, Comment: e.Comment, Time: e.Time, Requester: e.Own,
			})
		}
		if last := len(c.Votes) - 1; e.Type == EventApproved && last >= 0 {
			c.DecidedBy, c.Comment = c.Votes[last].By, c.Votes[last].Comment
		}
	case EventDenied, EventExpired, EventCancelled, EventResolved:
		c.DecidedBy, c.Comment, c.Stop = e.Actor, e.Comment, e.Stop
		if e.Rules != nil {
			c.Rules = e.Rules
		}
		if e.Type == EventResolved {
			c.Output = nil
		}
	case EventStarted, EventReleased:
		c.Ledger.Claim, c.LeaseMS, c.Ledger.LeaseUntil = e.Claim, e.LeaseMS, e.Time.Add(millis(e.LeaseMS))
	case EventPruned:
		c.Args, c.Reason, c.Pruned = json.RawMessage("{}"), "the reason has been pruned", true
	case EventUnknown, EventFinished:
		c.Output = e.Output
	}
	c.Deadline = time.Time{}
	if i := firstDue(c.Needs); i >= 0 && c.State == Pending {
		c.Deadline = c.Needs[i].Deadline
	}
}
