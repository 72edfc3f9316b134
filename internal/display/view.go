package display

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/call"
)

// A View is a call as a person sees it. Every string is safe text, on one line
// except in a [Field].
type View struct {
	ID, Tool, Digest string
	State            call.State
	// Status completes the sentence "The call …".
	Status string
	// Who names the agent, and the person it acts for.
	Who                    string
	Scope, Context, Reason string
	Paths                  []string
	// Needs and Votes have one sentence for each rule and each approval.
	Needs, Votes []string
	// Deadline is zero unless the call is pending and has one. Due gives it in
	// words, with what happens then.
	Deadline time.Time
	Due      string

	Fields []Field
	// Edited holds what EditedBy changed in the agent's arguments.
	EditedBy string
	Edited   []Field
	// SinceDenied holds what changed since a denied attempt. Of cannot see that
	// call: set it to Changes(previous.Args, c.Args).
	SinceDenied []Field
	// Output is the result or error; its Name is empty if there is none.
	Output Field

	// Masked and Cut are set by [Outbound] when the view is not the whole truth.
	// Nobody should approve from such a view.
	Masked, Cut bool
	// Width is the column at which Write wraps: 80 if zero, none if negative.
	// Left to itself, a terminal would wrap a value out of its frame.
	Width int
}

// Of returns the full view of a call: nothing is masked or cut.
func Of(c *call.Call) View {
	v := View{
		ID: Line(c.ID), Tool: Line(c.Tool), Digest: Line(c.Digest), State: call.State(Line(string(c.State))),
		Status: Line(c.Status()), Who: Line(cmp.Or(c.Agent, "an agent")),
		Scope: Line(c.Scope), Context: Line(c.Context), Reason: Line(c.Reason), Fields: Fields(c.Args),
	}
	if c.Requester != "" {
		v.Who += ", for " + Line(c.Requester)
	}
	for _, p := range c.Paths {
		v.Paths = append(v.Paths, Line(p))
	}
	for _, n := range c.Needs {
		v.Needs = append(v.Needs, Line(need(n, c)))
	}
	for _, vote := range c.Votes {
		s := vote.By + " approved"
		if vote.Channel != "" {
			s += " (" + vote.Channel + ")"
		}
		if vote.Comment != "" {
			s += ": " + vote.Comment
		}
		v.Votes = append(v.Votes, Line(s))
	}
	if c.State == call.Pending && !c.Deadline.IsZero() {
		v.Deadline = c.Deadline
		v.Due = c.Deadline.UTC().Format("2006-01-02 15:04:05 UTC") + ", then " + Line(atDeadline(c))
	}
	if c.Edit != nil {
		v.EditedBy, v.Edited = Line(c.Edit.By), Changes(c.Edit.Args, c.Args)
	}
	if len(c.Output) > 0 {
		name := "Result"
		if c.State != call.Succeeded {
			name = "Error"
		}
		v.Output = Field{name, KindText, exact(string(c.Output))}
		if one, _ := members(slices.Concat([]byte("["), c.Output, []byte("]")), '['); len(one) == 1 {
			v.Output = field(name, one[0])
		}
	}
	return v
}

func need(n call.Need, c *call.Call) string {
	s := fmt.Sprintf("%d approvals", n.Approvals)
	if n.Approvals == 1 {
		s = "1 approval"
	}
	who := n.Reviewers
	if n.Escalated && len(who) > 0 {
		who = slices.Concat(who, n.EscalateTo)
	}
	s += " from " + cmp.Or(strings.Join(who, " or "), "any reviewer")
	if n.ExcludeRequester {
		s += ", not " + cmp.Or(c.Requester, "the requester")
	}
	if len(c.Needs) > 1 {
		s += " (" + n.Rule + ")"
	}
	if n.Escalated {
		s += "; escalated"
	}
	switch missing := n.Missing(c.Votes); {
	case missing == 0:
		s += "; met"
	case missing < n.Approvals:
		s += fmt.Sprintf("; %d more needed", missing)
	}
	return s
}

// atDeadline names the strictest thing that the needs due first will do.
func atDeadline(c *call.Call) string {
	var to []string
	expires := false
	for _, n := range c.Needs {
		switch {
		case !n.Deadline.Equal(c.Deadline):
		case n.OnTimeout == call.Abort:
			return "it expires and the agent stops"
		case n.OnTimeout == call.Escalate && !n.Escalated:
			to = append(to, n.EscalateTo...)
		default:
			expires = true
		}
	}
	if expires || len(to) == 0 {
		return "it expires"
	}
	return "it also goes to " + strings.Join(to, " and ")
}

// A Fact is one labelled line about a call.
type Fact struct{ Label, Text string }

// Facts lists what there is to say beside the tool and its arguments.
func (v View) Facts() []Fact {
	var facts []Fact
	add := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				facts = append(facts, Fact{label, text})
			}
		}
	}
	if v.State != call.Pending {
		add("Status", strings.TrimPrefix(strings.TrimPrefix(v.Status, "was "), "is "))
	}
	add("Asked by", v.Who)
	add("Context", v.Context)
	add("Scope", v.Scope)
	add("Path", v.Paths...)
	add("Why", v.Reason)
	add("Needs", v.Needs...)
	add("Vote", v.Votes...)
	add("Deadline", v.Due)
	return facts
}

// Caveat says in a sentence that the view is masked or cut, or is "".
func (v View) Caveat() string {
	switch {
	case v.Masked && v.Cut:
		return "Secrets are masked and long values are cut. Open the full view to approve."
	case v.Masked:
		return "Secrets are masked. Open the full view to approve."
	case v.Cut:
		return "Long values are cut. Open the full view to approve."
	}
	return ""
}

// Span words a duration in at most two units, such as 45s, 12m, 3h 5m or 2d 4h.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	if d = max(d, 0).Round(time.Second); d < time.Minute {
		return fmt.Sprintf("%ds", d/time.Second)
	}
	switch d = d.Round(time.Minute); {
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return strings.TrimSuffix(fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute), " 0m")
	}
	return strings.TrimSuffix(fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour), " 0h")
}
