package call

import (
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Plain reports whether the call ran as proposed and reported success, so
// that its Output says it all.
func (c *Call) Plain() bool { return c.State == Succeeded && c.Edit == nil && c.Cause != ByPerson }

// Outcome is the text that a model gets as the call's result.
func (c *Call) Outcome() string {
	text := Text(c.Output)
	switch {
	case text == "":
		return c.Message
	case c.Plain():
		return text
	case c.State == Succeeded:
		return c.Message + ". Result: " + text
	default:
		return c.Message + ". Error: " + text
	}
}

// Text returns a JSON string's content, and any other value as JSON.
func Text(value json.RawMessage) string {
	if len(value) > 0 && value[0] == '"' {
		if text, err := jsontext.AppendUnquote(nil, value); err == nil {
			return string(text)
		}
	}
	return string(value)
}

// Status completes the sentence "The call …" for a person.
func (c *Call) Status() string {
	by := ""
	if c.DecidedBy != "" {
		by = " by " + c.DecidedBy
	}
	approved := "was allowed by a " + string(ByRule)
	if c.Grant != "" {
		approved = "was allowed by a " + string(ByGrant)
	}
	if len(c.Votes) > 0 {
		names := make([]string, len(c.Votes))
		for i, v := range c.Votes {
			names[i] = v.By
		}
		approved = "was approved by " + strings.Join(names, " and ")
	}
	switch c.State {
	case Pending:
		return "is waiting for a decision"
	case Approved:
		return approved
	case Running:
		return approved + " and is running"
	case Released:
		return approved + " and released to its host"
	case Unknown:
		if c.Cause == ByRestore {
			return approved + " before a backup that was restored; it may have run since"
		}
		return approved + " and started; its outcome is unknown"
	case Succeeded, Failed:
		return approved + " and " + string(c.State)
	case Expired:
		if c.Cause == ByDisuse {
			return approved + " but expired unused"
		}
		return "expired at its deadline"
	case Denied:
		if c.Cause != ByPerson {
			return "was denied: " + c.Reason
		}
	case Cancelled:
	}
	if c.Comment != "" {
		by += ": " + c.Comment
	}
	return "was " + string(c.State) + by
}
