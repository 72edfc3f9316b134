package call

import (
	"slices"
	"strings"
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

// Met reports whether the votes meet every need. No needs are never met: a
// call that asks takes at least one person.
func Met(needs []Need, votes []Vote) bool {
	return len(needs) > 0 && len(votes) > 0 &&
		!slices.ContainsFunc(needs, func(n Need) bool { return n.Missing(votes) > 0 })
}

// VoteOf returns the vote that the actor would cast on the call.
func (c *Call) VoteOf(a Actor) Vote {
	requester := strings.TrimSpace(c.Requester)
	own := requester != "" && (strings.EqualFold(requester, a.Name) || strings.EqualFold(requester, a.Email))
	return Vote{By: a.Name, Groups: a.Groups, Channel: a.Channel, Requester: own}
}

// mayDeny also covers resolving. A call that never asked is open to any reviewer.
func (c *Call) mayDeny(a Actor) bool {
	return a.Role == Reviewer && (len(c.Needs) == 0 ||
		slices.ContainsFunc(c.Needs, func(n Need) bool { return n.Names(a.Name, a.Groups) }))
}

func (c *Call) mayApprove(a Actor) bool {
	v := c.VoteOf(a)
	return a.Role == Reviewer && slices.ContainsFunc(c.Needs, func(n Need) bool { return n.Counts(v) })
}

// Rights says what one reviewer can do about a call as it stands.
type Rights struct{ Approve, Deny, Resolve bool }

// RightsOf returns the rights of a reviewer whose groups are already resolved.
func (c *Call) RightsOf(a Actor) Rights {
	return Rights{
		Approve: c.State == Pending && c.mayApprove(a) && !c.voted(a.Name),
		Deny:    c.State == Pending && c.mayDeny(a),
		Resolve: c.State == Unknown && c.mayDeny(a),
	}
}

func (c *Call) voted(name string) bool {
	return slices.ContainsFunc(c.Votes, func(v Vote) bool { return strings.EqualFold(v.By, name) })
}

// firstDue returns the need whose deadline comes first, the strictest of a
// tie, or -1 if none has a deadline.
func firstDue(needs []Need) int {
	strictness := func(n Need) int {
		switch {
		case n.OnTimeout == Abort:
			return 2
		case n.OnTimeout == Escalate && !n.Escalated:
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
func addNeeds(needs, more []Need, now time.Time) []Need {
	needs = slices.Clone(needs)
	for _, n := range more {
		if slices.ContainsFunc(needs, func(have Need) bool { return have.Rule == n.Rule }) {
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
