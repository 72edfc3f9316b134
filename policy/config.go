// Package policy holds the rules that allow, hold or refuse a call.
package policy

import (
	"fmt"
	"time"

	"github.com/sayso/sayso/call"
)

// Action is what a rule does with the calls that it matches.
type Action string

// The actions. Of all matching rules, Deny beats Ask beats Allow.
const (
	Allow Action = "allow"
	Ask   Action = "ask"
	Deny  Action = "deny"
)

// Config is a set of rules and the people who answer for them.
type Config struct {
	// Default applies when no rule matches. Its zero value asks any reviewer.
	// It takes none of the keys that select calls.
	Default Rule   `json:"default,omitzero"`
	Rules   []Rule `json:"rules,omitempty"`
	// Reviewers, if set, are the only people who may decide.
	Reviewers []Reviewer `json:"reviewers,omitempty"`
}

// A Rule gives an action to the calls that match all of Tools, When, Commands
// and Paths that are set.
type Rule struct {
	// Name appears in reasons and reports. It defaults to "rule N".
	Name string `json:"name,omitempty"`
	// Tools are names, in which * stands for any text and ? for one character.
	Tools []string `json:"tools,omitempty"`
	// When is a CEL condition over tool, args, agent, requester and scope.
	When string `json:"when,omitempty"`
	// Commands are patterns over the shell command in the command argument.
	Commands []string `json:"commands,omitempty"`
	// Paths are globs over the files that the call names. PathArgs names
	// arguments that hold paths, beyond the usual ones.
	Paths    []string `json:"paths,omitempty"`
	PathArgs []string `json:"path_args,omitempty"`

	Action Action `json:"action,omitempty"`

	// Reviewers are groups or names. The default is any reviewer.
	Reviewers []string `json:"reviewers,omitempty"`
	// Approvals is how many different people must approve. The default is 1.
	Approvals        int  `json:"approvals,omitzero"`
	ExcludeRequester bool `json:"exclude_requester,omitzero"`
	// Timeout defaults to 24 hours.
	Timeout    Timeout        `json:"timeout,omitzero"`
	OnTimeout  call.OnTimeout `json:"on_timeout,omitempty"`
	EscalateTo []string       `json:"escalate_to,omitempty"`
	// Channels names where requests are announced. The default is everywhere.
	Channels []string `json:"channels,omitempty"`
}

// A Reviewer is a person who may decide.
type Reviewer struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitempty"`
	Email  string   `json:"email,omitempty"`
	// Slack is the person's Slack member id.
	Slack string `json:"slack,omitempty"`
}

// Timeout is how long a call waits for people: policy.Timeout(time.Hour), or Never.
type Timeout time.Duration

// Never makes a call wait until it is decided.
const Never Timeout = -1

// MarshalText returns a duration such as "1h0m0s", or "never".
func (t Timeout) MarshalText() ([]byte, error) {
	if t == Never {
		return []byte("never"), nil
	}
	return []byte(time.Duration(t).String()), nil
}

// UnmarshalText reads a positive duration such as "90s" or "48h", or "never".
func (t *Timeout) UnmarshalText(text []byte) error {
	if string(text) == "never" {
		*t = Never
		return nil
	}
	d, err := time.ParseDuration(string(text))
	if err != nil || d <= 0 {
		return fmt.Errorf("%q is not a timeout; write a duration such as 90s, 15m or 48h, or never", text)
	}
	*t = Timeout(d)
	return nil
}

// An Error is a mistake in a Config.
type Error struct {
	// Path leads to the mistake, as in "rules[2].action".
	Path   string
	Detail string
}

func (e *Error) Error() string { return e.Path + ": " + e.Detail }
