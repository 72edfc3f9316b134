package life

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
)

// mayDeny also covers resolving. A call that never asked is open to any reviewer.
func mayDeny(c *call.Call, a call.Actor) bool {
	return a.Role == call.Reviewer && (len(c.Needs) == 0 ||
		slices.ContainsFunc(c.Needs, func(n call.Need) bool { return n.Names(a.Name, a.Groups) }))
}

func mayApprove(c *call.Call, a call.Actor) bool {
	v := VoteOf(c, a)
	return a.Role == call.Reviewer && slices.ContainsFunc(c.Needs, func(n call.Need) bool { return n.Counts(v) })
}

// RightsOf returns the rights of a reviewer whose groups are already resolved.
func RightsOf(c *call.Call, a call.Actor) call.Rights {
	return call.Rights{
		Approve: c.State == call.Pending && mayApprove(c, a) && !voted(c, a.Name),
		Deny:    c.State == call.Pending && mayDeny(c, a),
		Resolve: c.State == call.Unknown && mayDeny(c, a),
	}
}

func voted(c *call.Call, name string) bool {
	return slices.ContainsFunc(c.Votes, func(v call.Vote) bool { return strings.EqualFold(v.By, name) })
}

// Met reports whether the votes meet every need. No needs are never met: a
// call that asks takes at least one person.
func Met(needs []call.Need, votes []call.Vote) bool {
	return len(needs) > 0 && len(votes) > 0 &&
		!slices.ContainsFunc(needs, func(n call.Need) bool { return n.Missing(votes) > 0 })
}

// VoteOf returns the vote that the actor would cast on the call.
func VoteOf(c *call.Call, a call.Actor) call.Vote {
	requester := strings.TrimSpace(c.Requester)
	own := requester != "" && (strings.EqualFold(requester, a.Name) || strings.EqualFold(requester, a.Email))
	return call.Vote{By: a.Name, Groups: a.Groups, Channel: a.Channel, Requester: own}
}

// GrantOn returns the grant that the terms describe for this call, unchecked.
func GrantOn(c *call.Call, terms call.GrantTerms, now time.Time) *call.Grant {
	return &call.Grant{
		State: "active", Call: c.ID, Cover: terms.Cover, Pattern: terms.Pattern, Tool: c.Tool, Digest: c.Digest, Scope: c.Scope,
		Agent: c.Agent, Requester: c.Requester, Conversation: c.Conversation, AnyConversation: terms.AnyConversation,
		Created: now, Expires: now.Add(cmp.Or(time.Duration(terms.Seconds)*time.Second, call.GrantLife)), Uses: cmp.Or(terms.Uses, call.GrantUses),
	}
}
