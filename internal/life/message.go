package life

import "github.com/sayso/sayso/call"

// word is the one place that tells a model what became of its call.
func word(c *call.Call) string {
	notRun := "; " + c.Tool + " was not executed"
	said := ""
	if c.Comment != "" {
		said = ". Their comment: " + c.Comment
	}
	var m string
	switch c.State {
	case call.Pending:
		return "not run, still waiting for a person" + notRun + " (request " + c.ID + ")"
	case call.Denied:
		switch c.Cause {
		case call.ByPerson:
			m = "denied by a human reviewer" + notRun + said
		case call.ByRepeat:
			m = "the same call was already denied by a human reviewer" + notRun + ". Do not ask for it again" + said
		case call.ByChange:
			m = c.Reason + notRun
		default:
			m = "denied by policy" + notRun + ". Reason: " + c.Reason
		}
	case call.Expired:
		m = "expired: nobody answered before the deadline" + notRun
		if c.Cause == call.ByDisuse {
			m = "expired: it was approved but not started in time" + notRun
		} else if len(c.Votes) > 0 {
			m = "expired: not enough people answered before the deadline" + notRun
		}
	case call.Cancelled:
		m = "cancelled" + notRun
		if c.Comment != "" {
			m += ". Reason: " + c.Comment
		}
	case call.Approved:
		m = "approved; " + c.Tool + " has not started yet"
	case call.Running:
		m = c.Tool + " has started and not finished yet"
	case call.Released:
		m = "approved; " + c.Tool + " was handed to its host to run"
	case call.Unknown:
		m = " was started but no result came back"
		if c.Cause == call.ByRestore {
			m = " was approved, and the gate has since been restored from a backup"
		}
		m = "outcome unknown: " + c.Tool + m + ", so it may or may not have taken effect. Do not repeat it; a person must check"
	case call.Succeeded:
		m = c.Tool + " ran"
		if c.Cause == call.ByPerson {
			m = c.Tool + " was interrupted; a person checked and found that it took effect" + said
		}
	case call.Failed:
		switch c.Cause {
		case call.ByPerson:
			m = c.Tool + " was interrupted; a person checked and found that it did not take effect" + said
		case call.ByCaller:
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
	if c.Edit != nil && (c.State == call.Approved || c.Ledger.Claim != "") {
		m += ". A human reviewer first changed the arguments to " + string(c.Args)
		if c.Cause != call.ByPerson || c.State == call.Approved {
			m += said
		}
	}
	return m
}
