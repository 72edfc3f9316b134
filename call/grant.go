package call

import (
	"time"
)

// The bounds of a grant whose terms give none.
const (
	GrantLife = time.Hour
	GrantUses = 20
)

// Cover is how much a grant allows.
type Cover string

// What a grant can cover.
const (
	CoverExact    Cover = "exact"    // calls equal to the approved one
	CoverTool     Cover = "tool"     // any call to its tool; never for a shell
	CoverCommands Cover = "commands" // shell calls that match Pattern
)

// GrantTerms are a reviewer's wish to allow more calls like the one approved.
type GrantTerms struct {
	Cover Cover `json:"cover"`
	// Pattern is the commands pattern, such as "go test *", for CoverCommands.
	Pattern string `json:"pattern,omitempty"`
	// AnyConversation covers all of the agent's conversations, not just this one.
	AnyConversation bool `json:"any_conversation,omitzero"`
	// Seconds and Uses bound the grant. They default to an hour and 20 uses.
	Seconds int64 `json:"seconds,omitzero"`
	Uses    int   `json:"uses,omitzero"`
}

// A Grant is a standing approval, bounded by time and count.
type Grant struct {
	ID string `json:"id"`
	// State is active, spent, expired or revoked.
	State string `json:"state"`
	// Call is the approved call that the grant was made from.
	Call      string `json:"call"`
	Cover     Cover  `json:"cover"`
	Pattern   string `json:"pattern,omitempty"`
	Tool      string `json:"tool"`
	Digest    string `json:"digest"`
	Scope     string `json:"scope"`
	Agent     string `json:"agent"`
	Requester string `json:"requester"`
	// Conversation bounds the grant unless AnyConversation is set.
	Conversation    string    `json:"conversation"`
	AnyConversation bool      `json:"any_conversation"`
	By              string    `json:"by"`
	Groups          []string  `json:"groups,omitempty"`
	Email           string    `json:"email,omitempty"`
	Created         time.Time `json:"created"`
	Expires         time.Time `json:"expires"`
	Uses            int       `json:"uses"`
	Used            int       `json:"used"`
}
