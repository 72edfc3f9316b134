package notify

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/riverqueue/river"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/channel"
	"github.com/sayso/sayso/internal/gate"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/policy"
)

// changed is no news, but makes a card out of date.
const changed channel.Kind = "changed"

// A job holds only ids, so that nothing in the queue is secret or can grow old.
type job struct {
	Channel string       `json:"channel"`
	Call    string       `json:"call"`
	Notice  channel.Kind `json:"notice"`
	// Event is the number of the call's event that brought the news.
	Event int `json:"event"`
	// To is the reviewer, on a personal channel.
	To string `json:"to,omitempty"`
}

func (job) Kind() string { return "sayso_notice" }

type news struct {
	kind  channel.Kind
	event *call.Event
	// at is zero for at once.
	at time.Time
}

// queue is the store's hook. It runs inside every commit, so it reads nothing.
func (n *Notifier) queue(ctx context.Context, tx *sql.Tx, changes []*store.Change) error {
	for _, change := range changes {
		if _, err := markTold(ctx, tx, change); err != nil {
			return err
		}
	}
	return n.insert(ctx, tx, changes)
}

func (n *Notifier) insert(ctx context.Context, tx *sql.Tx, changes []*store.Change) error {
	var jobs []river.InsertManyParams
	for _, change := range changes {
		for _, item := range newsOf(change) {
			for _, r := range n.routesOf(change.Call) {
				for _, to := range n.addressees(r, change.Call, item) {
					jobs = append(jobs, river.InsertManyParams{
						Args:       job{Channel: r.Name, Call: change.Call.ID, Notice: item.kind, Event: item.event.N, To: to},
						InsertOpts: &river.InsertOpts{Queue: r.queue, ScheduledAt: item.at},
					})
				}
			}
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	client, err := n.inserter()
	if err != nil {
		return err
	}
	if !n.queued.Swap(true) && n.fallback.Load() != nil {
		go n.tryStart()
	}
	_, err = client.InsertManyTx(ctx, tx, jobs)
	return err
}

func newsOf(change *store.Change) []news {
	c := change.Call
	if c == nil || len(change.Events) == 0 {
		return nil
	}
	last := &change.Events[len(change.Events)-1]
	switch {
	case c.State == call.Pending:
		return newsOfPending(c, change.Events)
	case c.State == change.Was:
		return nil
	case change.Was == call.Pending && c.State == call.Unknown:
		return []news{{kind: channel.Settled, event: last}, {kind: channel.Unknown, event: last}}
	case change.Was == call.Pending:
		return []news{{kind: channel.Settled, event: last}}
	case c.State == call.Unknown:
		return []news{{kind: channel.Unknown, event: last}}
	case change.Was == call.Unknown || len(c.Needs) > 0 && c.State.Final() && c.State != call.Released:
		return []news{{kind: changed, event: last}}
	}
	return nil
}

var asks = map[string]channel.Kind{
	call.EventRequested: channel.Pending, call.EventEdited: channel.Edited, call.EventEscalated: channel.Escalated,
}

func newsOfPending(c *call.Call, events []call.Event) (all []news) {
	var voted *call.Event
	for i, e := range events {
		if kind, ok := asks[e.Type]; ok {
			all = append(all, news{kind: kind, event: &events[i]})
		} else if e.Type == call.EventVoted {
			voted = &events[i]
		}
	}
	if all == nil && voted != nil {
		return []news{{kind: changed, event: voted}}
	}
	if all != nil {
		if last, at := all[len(all)-1].event, reminderTime(c); at.After(last.Time) {
			all = append(all, news{channel.Reminder, last, at})
		}
	}
	return all
}

// reminderTime is when a quarter of the wait is left, or zero for a wait so
// short that the request itself is still fresh.
func reminderTime(c *call.Call) time.Time {
	for _, need := range c.Needs {
		if wait := time.Duration(need.TimeoutMS) * time.Millisecond; need.Deadline.Equal(c.Deadline) && wait >= time.Minute {
			return c.Deadline.Add(-wait / 4)
		}
	}
	return time.Time{}
}

// routesOf returns the channels that the call's rules name. A rule that names
// none, or one that this process does not have, means all: someone must hear.
func (n *Notifier) routesOf(c *call.Call) []*route {
	var routes []*route
	for _, need := range c.Needs {
		if len(need.Channels) == 0 {
			return n.routes
		}
		for _, name := range need.Channels {
			r := n.route(name)
			if r == nil {
				return n.routes
			}
			if !slices.Contains(routes, r) {
				routes = append(routes, r)
			}
		}
	}
	if routes == nil {
		return n.routes
	}
	return routes
}

// addressees returns the To of each job that a channel gets for the news.
func (n *Notifier) addressees(r *route, c *call.Call, item news) (names []string) {
	_, board := r.Sender.(channel.Board)
	_, alert := r.Sender.(channel.Alert)
	if item.kind == changed && !board || item.kind == channel.Settled && alert {
		return nil
	}
	personal, ok := r.Sender.(channel.Personal)
	if !ok {
		return []string{""}
	}
	for _, person := range gate.Rules(n.gate).Reviewers() {
		rights := life.RightsOf(c, call.Actor{Role: call.Reviewer, Name: person.Name, Groups: person.Groups, Email: person.Email})
		if personal.Reaches(person) && concerns(item, c, person, rights) {
			names = append(names, person.Name)
		}
	}
	return names
}

// concerns reports whether the news asks something of the person.
func concerns(item news, c *call.Call, person policy.Reviewer, rights call.Rights) bool {
	if item.kind != channel.Escalated {
		return rights.Approve || rights.Resolve
	}
	return rights.Approve && slices.ContainsFunc(c.Needs, func(need call.Need) bool {
		return slices.Contains(item.event.Rules, need.Rule) && call.Need{Reviewers: need.EscalateTo}.Names(person.Name, person.Groups)
	})
}
