package inbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sayso/sayso/agent"
	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/display"
	"github.com/sayso/sayso/internal/gate"
)

const (
	mostSiblings = 20
	// soon is the time left at which a countdown turns urgent.
	soon = 15 * time.Minute
)

// A request is a call as one person sees it, with what its forms must carry.
type request struct {
	display.View
	Can              call.Rights
	Agent, Requester string
	Created          time.Time
	// Href is the call's page, where its forms go, and Key the person's FormKey.
	Href, Key string
	// Version changes whenever forms that are on a screen must no longer be used.
	Version string
	// Remaining is the time to the deadline, and Then what happens at it.
	Remaining, Then string
	Urgent          bool
	// Retry is set when a reviewer refused an earlier attempt.
	Retry bool
}

func (v *visit) load(id string) (*call.Call, call.Rights, error) {
	c, err := v.gate.Get(v.ctx, id)
	if err != nil {
		return nil, call.Rights{}, err
	}
	rights, err := v.gate.Rights(v.ctx, c)
	return c, rights, err
}

// callPath returns the page of a call. Under a mail's link there is only one.
func (v *visit) callPath(id string) string { return cmp.Or(v.mailPath, "/calls/"+id) }

func (v *visit) requestOf(c *call.Call, rights call.Rights) request {
	r := request{
		View: display.Of(c), Can: rights, Agent: c.Agent, Requester: c.Requester, Created: c.Created, Retry: c.Previous != "",
		Href: v.link(v.callPath(c.ID)), Key: v.person.FormKey, Version: fmt.Sprint(c.State, " ", c.Digest, " ", rights),
	}
	r.Context, r.Reason = display.Text(c.Context), opening(r.Reason)
	if !r.Deadline.IsZero() {
		left := r.Deadline.Sub(v.now())
		r.Remaining, r.Urgent = display.Span(left), left < soon
		_, r.Then, _ = strings.Cut(r.Due, ", then ")
	}
	return r
}

type callPage struct {
	request
	Standing string
	// Voted is set when the person's own approval is counted.
	Voted, Pruned bool
	// Comment is what was typed into a form that was refused.
	Comment string
	// Hints are the tool's own words about itself.
	Description string
	Hints       []display.Field
	Log         []logLine

	// The rest is left out under a mail's link.
	Grantable        bool
	Previous, Thread string
	Siblings         []entry
	Story            story
}

// A logLine is an event of a call. What is safe text.
type logLine struct {
	Time                  time.Time
	What, Actor, Via, Why string
}

var eventNames = map[string]string{
	call.EventRequested: "Requested", call.EventVoted: "Approved", call.EventRefused: "Not entitled to decide",
	call.EventEdited: "Edited", call.EventEscalated: "Escalated", call.EventApproved: "Approved", call.EventDenied: "Denied",
	call.EventExpired: "Expired", call.EventCancelled: "Cancelled", call.EventStarted: "Started", call.EventReleased: "Released",
	call.EventUnknown: "Outcome unknown", call.EventFinished: "Finished", call.EventResolved: "Resolved", call.EventPruned: "Pruned",
}

func (v *visit) call() error { return v.showCall(nil) }

func (v *visit) showCall(refusal error) error {
	c, rights, err := v.load(v.subject)
	if err != nil {
		return err
	}
	p := callPage{request: v.requestOf(c, rights), Standing: standing(c, call.MaxText), Pruned: c.Pruned, Comment: v.posted("comment")}
	p.Voted = slices.ContainsFunc(c.Votes, func(vote call.Vote) bool { return vote.By == v.person.Name })
	definition, err := gate.DefinitionOf(v.ctx, v.gate, c)
	if err != nil && !unreadable(err) {
		return err
	}
	p.Description = display.Text(display.Start(definition.Description, 2000))
	if len(definition.Annotations) <= 2000 {
		p.Hints = display.Fields(definition.Annotations)
	}
	events, err := v.gate.Events(v.ctx, call.EventFilter{Subject: c.ID, Last: true})
	if err != nil {
		return err
	}
	for _, e := range events {
		p.Log = append(p.Log, logLine{e.Time, cmp.Or(eventNames[e.Type], display.Line(e.Type)), e.Actor, e.Channel, e.Comment})
	}
	if v.mailPath == "" {
		if err := v.addSurroundings(&p, c); err != nil {
			return err
		}
	}
	return v.render("call", page{Title: shorten(p.Tool, 80), Live: v.callPath(c.ID), Refusal: refusal, Body: p})
}

func (v *visit) addSurroundings(p *callPage, c *call.Call) error {
	if p.Can.Approve {
		choices, err := gate.GrantChoices(v.ctx, v.gate, c)
		if err != nil {
			return err
		}
		p.Grantable = len(choices) > 0
	}
	if c.Previous != "" {
		if before, err := v.gate.Get(v.ctx, c.Previous); err == nil && !before.Pruned && !c.Pruned {
			refused, _ := before.Proposed()
			p.Previous, p.SinceDenied = before.ID, display.Changes(refused, c.Args)
		} else if err != nil && !unreadable(err) {
			return err
		}
	}
	for _, id := range c.Siblings[:min(len(c.Siblings), mostSiblings)] {
		if sibling, err := v.gate.Get(v.ctx, id); err == nil {
			p.Siblings = append(p.Siblings, entryOf(sibling))
		} else if !unreadable(err) {
			return err
		}
	}
	if c.Thread != "" {
		if t, err := agent.Get(v.ctx, v.gate, c.Thread); err == nil {
			p.Thread, p.Story = t.ID, storyOf(t, 8, 400)
		} else if !unreadable(err) {
			return err
		}
	}
	return nil
}
