package call

import (
	"slices"
	"time"
)

// Role is what an actor may do.
type Role string

// The roles.
const (
	Agent    Role = "agent"    // submits, claims and reports its own calls
	Reviewer Role = "reviewer" // sees every call, and decides those it is entitled to
	Admin    Role = "admin"    // sees and cancels every call, and decides none
)

// An Actor is an authenticated caller of the gate.
type Actor struct {
	Role Role
	Name string
	// Groups are set only by a program that vouches for them. Otherwise the
	// gate looks a reviewer up in the rules' list of reviewers.
	Groups []string
	// Email lets exclude_requester recognise a requester given by address.
	Email string
	// Channel is how the actor reached the gate, for the log.
	Channel string
}

// OnTimeout is what happens to a call that nobody decides in time.
type OnTimeout string

// The choices at a deadline.
const (
	Deny     OnTimeout = "deny"     // the call expires
	Abort    OnTimeout = "abort"    // the call expires and the agent stops
	Escalate OnTimeout = "escalate" // more reviewers get as long again; then it expires
)

// A Need is what one asking rule requires. A call is approved when all of its
// needs are met.
type Need struct {
	Rule string `json:"rule"`
	// Reviewers are names or groups; none means any reviewer.
	Reviewers        []string  `json:"reviewers,omitempty"`
	Approvals        int       `json:"approvals"`
	ExcludeRequester bool      `json:"exclude_requester,omitzero"`
	TimeoutMS        int64     `json:"timeout_ms,omitzero"`
	OnTimeout        OnTimeout `json:"on_timeout,omitempty"`
	EscalateTo       []string  `json:"escalate_to,omitempty"`
	Channels         []string  `json:"channels,omitempty"`
	Deadline         time.Time `json:"deadline,omitzero"`
	Escalated        bool      `json:"escalated,omitzero"`
}

// A Vote is one person's approval of the current arguments.
type Vote struct {
	By      string    `json:"by"`
	Groups  []string  `json:"groups,omitempty"`
	Channel string    `json:"channel,omitempty"`
	Comment string    `json:"comment,omitempty"`
	Time    time.Time `json:"time"`
	// Requester is set when the voter is the person the call acts for.
	Requester bool `json:"requester,omitzero"`
}

// Names reports whether the need lists the person, by name or by group.
func (n Need) Names(name string, groups []string) bool {
	listed := func(entry string) bool { return entry == name || slices.Contains(groups, entry) }
	return len(n.Reviewers) == 0 || slices.ContainsFunc(n.Reviewers, listed) ||
		n.Escalated && slices.ContainsFunc(n.EscalateTo, listed)
}

// Counts reports whether the vote counts toward the need.
func (n Need) Counts(v Vote) bool {
	return n.Names(v.By, v.Groups) && (!n.ExcludeRequester || !v.Requester)
}

// Missing returns how many more approvals the need takes, given the votes.
func (n Need) Missing(votes []Vote) int {
	missing := n.Approvals
	for _, v := range votes {
		if n.Counts(v) {
			missing--
		}
	}
	return max(missing, 0)
}

// Rights says what one reviewer can do about a call as it stands.
type Rights struct{ Approve, Deny, Resolve bool }
