package call

import (
	"encoding/json"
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
