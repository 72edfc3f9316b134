package call

import (
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// word is the one place that tells a model what became of its call.
func (c *Call) word() string {
	notRun := "; " + c.Tool + " was not executed"
	said := ""
	if c.Comment != "" {
		said = ". Their comment: " + c.Comment
	}
	var m string
	switch c.State {
	case Pending:
		return "not run, still waiting for a person" + notRun + " (request " + c.ID + ")"
	case Denied:
		switch c.Cause {
		case ByPerson:
			m = "denied by a human reviewer" + notRun + said
		case ByRepeat:
			m = "the same call was already denied by a human reviewer" + notRun + ". Do not ask for it again" + said
		case ByChange:
			m = c.Reason + notRun
		default:
			m = "denied by policy" + notRun + ". Reason: " + c.Reason
		}
	case Expired:
		m = "expired: nobody answered before the deadline" + notRun
		if c.Cause == ByDisuse {
			m = "expired: it was approved but not started in time" + notRun
		} else if len(c.Votes) > 0 {
			m = "expired: not enough people answered before the deadline" + notRun
		}
	case Cancelled:
		m = "cancelled" + notRun
		if c.Comment != "" {
			m += ". Reason: " + c.Comment
		}
	case Approved:
		m = "approved; " + c.Tool + " has not started yet"
	case Running:
		m = c.Tool + " has started and not finished yet"
	case Released:
		m = "approved; " + c.Tool + " was handed to its host to run"
	case Unknown:
		m = "outcome unknown: " + c.Tool + " was started but no result came back, so it may or may not have taken effect. " +
			"Do not repeat it; a person must check"
	case Succeeded:
		m = c.Tool + " ran"
		if c.Cause == ByPerson {
			m = c.Tool + " was interrupted; a person checked and found that it took effect" + said
		}
	case Failed:
		switch c.Cause {
		case ByPerson:
			m = c.Tool + " was interrupted; a person checked and found that it did not take effect" + said
		case ByCaller:
			m = "it could not be started" + notRun
		default:
			m = c.Tool + " ran and failed"
		}
	}
	if c.Stop {
		m += ". Stop now"
	}
	if c.Pruned {
		return m + ". Its arguments and any result have since been erased"
	}
	if c.Edit != nil && (c.State == Approved || c.Ledger.Claim != "") {
		m += ". A human reviewer first changed the arguments to " + string(c.Args)
		if c.Cause != ByPerson || c.State == Approved {
			m += said
		}
	}
	return m
}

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
