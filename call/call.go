// Package call defines a gated tool call, its events, and the requests that
// agents and reviewers make about it.
package call

import (
	"encoding/json"
	"time"
)

// State is where a call stands in its life.
type State string

// The states of a call.
const (
	Pending   State = "pending"   // waiting for people
	Approved  State = "approved"  // may start, once
	Running   State = "running"   // started, under a lease
	Unknown   State = "unknown"   // started, and nobody knows how it ended
	Succeeded State = "succeeded" // ran
	Failed    State = "failed"    // ran, and reported an error
	Released  State = "released"  // handed to a host that runs it
	Denied    State = "denied"    // refused by a person, a rule or the gate
	Expired   State = "expired"   // nobody answered, or the approval went unused
	Cancelled State = "cancelled" // withdrawn before it started
)

// States lists every state.
var States = []State{Pending, Approved, Running, Unknown, Succeeded, Failed, Released, Denied, Expired, Cancelled}

// Final reports whether nothing can happen to the call any more.
func (s State) Final() bool {
	return s != Pending && s != Approved && s != Running && s != Unknown
}

// Cause says who or what brought a call to its state.
type Cause string

// The causes.
const (
	ByRule     Cause = "rule"
	ByGrant    Cause = "grant"
	ByPerson   Cause = "person"
	ByRepeat   Cause = "repeat"   // an equal call was denied
	ByChange   Cause = "change"   // the tool changed or went away while the call waited
	ByDeadline Cause = "deadline" // nobody answered
	ByDisuse   Cause = "disuse"   // approved, and never started
	ByLapse    Cause = "lapse"    // its runner stopped renewing the lease
	ByRestore  Cause = "restore"  // approved in a backup that was restored, so it may have run since
	ByCaller   Cause = "caller"   // cancelled or interrupted
)

// Limits of the life cycle.
const (
	// ApprovalLife is how long an approval stays good if it is not used.
	ApprovalLife = 24 * time.Hour
	// RepeatWindow is how long a denial holds for callers whose user messages
	// the gate does not see, and how long a result waits for a caller's retry.
	RepeatWindow = 10 * time.Minute
)

// A Call is one proposed run of one tool. Treat it as read-only.
type Call struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	Tool  string `json:"tool"`
	// Args are the exact arguments that are judged, shown and run.
	Args json.RawMessage `json:"args"`
	// Digest identifies Tool, Scope and Args.
	Digest       string `json:"digest"`
	Scope        string `json:"scope"`
	Conversation string `json:"conversation"`
	Agent        string `json:"agent"`
	Requester    string `json:"requester"`
	// Reason says why the call was allowed, held or refused.
	Reason string `json:"reason"`
	// Deadline is when a pending call stops waiting; zero means never.
	Deadline time.Time `json:"deadline,omitzero"`
	// Message tells a model whether the call ran, and why not.
	Message string `json:"message"`
	// Output is the tool's result, or its error if the call failed.
	Output json.RawMessage `json:"output,omitzero"`

	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	Key     string    `json:"key,omitempty"`
	Context string    `json:"context,omitempty"`
	Paths   []string  `json:"paths,omitempty"`
	// Rules names the rules that decided the verdict, and RuleSet their set.
	Rules   []string `json:"rules,omitempty"`
	RuleSet string   `json:"rule_set"`
	// Definition is the hash of the tool's definition as it was shown.
	Definition string `json:"definition,omitempty"`
	Needs      []Need `json:"needs,omitempty"`
	Votes      []Vote `json:"votes,omitempty"`
	Cause      Cause  `json:"cause,omitempty"`
	// DecidedBy is who last approved, denied, cancelled or resolved the call,
	// and Comment is what they said.
	DecidedBy string `json:"decided_by,omitempty"`
	Comment   string `json:"comment,omitempty"`
	// Stop asks the agent to end its run.
	Stop bool `json:"stop,omitzero"`
	// Grant is the grant that allowed the call.
	Grant string `json:"grant,omitempty"`
	// Edit is set once a reviewer has changed the arguments.
	Edit *Edit `json:"edit,omitempty"`
	// Previous is an earlier, refused attempt at this tool.
	Previous string `json:"previous,omitempty"`
	// Thread is set for calls of the built-in agent, and Siblings lists the
	// other calls of the same turn.
	Thread   string   `json:"thread,omitempty"`
	Siblings []string `json:"siblings,omitempty"`
	// LeaseMS is how long a claim lasts unless it is repeated.
	LeaseMS int64 `json:"lease_ms,omitzero"`
	// Pruned is set once the arguments, result and texts have been erased.
	Pruned bool `json:"pruned,omitzero"`

	// Ledger is the gate's own bookkeeping, and may change in any release. It is
	// empty in calls from a server.
	Ledger Ledger `json:"-"`
}

// Ledger is what the life cycle needs to know beyond what people see.
type Ledger struct {
	Events     int       // how many events the call has
	Epoch      int       // how many messages its thread's user had sent
	Join       bool      // see Request.Join
	Question   bool      // its only effect is its answer
	Claim      string    // the claim that started it
	LeaseUntil time.Time // the one field that changes without an event
	Refused    []string  // people whose attempts to decide have been logged
}

// An Edit records what the agent proposed before a reviewer changed it.
type Edit struct {
	By     string          `json:"by"`
	Time   time.Time       `json:"time"`
	Args   json.RawMessage `json:"args"`
	Digest string          `json:"digest"`
}

// Proposed returns the arguments and digest as the agent submitted them.
func (c *Call) Proposed() (args json.RawMessage, digest string) {
	if c.Edit != nil {
		return c.Edit.Args, c.Edit.Digest
	}
	return c.Args, c.Digest
}
