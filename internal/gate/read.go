package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/store"
	"github.com/sayso/sayso/internal/suggest"
)

const (
	maxPage   = 1000
	pageBytes = 16 << 20
	// slowPoll covers a wake-up that was lost, or a clock that was set.
	slowPoll = 15 * time.Second
)

// Get returns a call as it stands now.
func (g *Gate) Get(ctx context.Context, id string) (*call.Call, error) {
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) {
		tx.fresh = true
		c, err = tx.Call(id)
		return c, nil, err
	})
}

// Wait returns a call as soon as it is no longer in the state given.
func (g *Gate) Wait(ctx context.Context, id string, while call.State) (*call.Call, error) {
	changed, stop := g.store.Watch(id)
	defer stop()
	for {
		c, err := g.Get(ctx, id)
		if err != nil || c.State != while {
			return c, err
		}
		pause := slowPoll
		if due := life.Due(c); !due.IsZero() {
			pause = min(pause, due.Sub(g.store.Now()))
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func pageSize(limit int) (int, error) {
	if limit < 0 || limit > maxPage {
		return 0, call.Errorf(call.ErrInvalid, "the limit must be from 1 to %d", maxPage)
	}
	return cmp.Or(limit, 100), nil
}

// List returns a page of the calls that the actor may see.
func (g *Gate) List(ctx context.Context, f call.Filter) (call.Page, error) {
	page := call.Page{Calls: []*call.Call{}}
	if err := g.require("list calls", call.Reviewer, call.Admin, call.Agent); err != nil {
		return page, err
	}
	if g.who.Role == call.Agent && f.Agent != "" && f.Agent != g.who.Name {
		return page, nil
	}
	if f.ByDeadline {
		f.State = cmp.Or(f.State, call.Pending)
	}
	limit, err := pageSize(f.Limit)
	if err != nil {
		return page, err
	}
	records, err := g.find(ctx, f, limit+1)
	if err != nil {
		return page, err
	}
	size := 0
	for i, r := range records {
		if i == limit || size > pageBytes {
			page.NextCursor = records[i-1].ID
			if f.ByDeadline {
				page.NextCursor = fmt.Sprintf("%d.%s", records[i-1].Due, records[i-1].ID)
			}
			break
		}
		c, err := g.load(ctx, r)
		switch {
		case errors.Is(err, call.ErrDamaged):
			page.Damaged = append(page.Damaged, r.ID)
		case err != nil:
			return call.Page{}, err
		case f.State == "" || c.State == f.State:
			page.Calls, size = append(page.Calls, c), size+len(c.Args)+len(c.Output)
		}
	}
	return page, nil
}

func (g *Gate) find(ctx context.Context, f call.Filter, limit int) ([]store.Record, error) {
	if f.State != "" && !slices.Contains(call.States, f.State) {
		return nil, call.Errorf(call.ErrInvalid, "there is no state %.40q; %s", f.State, suggest.Hint(f.State, call.States...))
	}
	if err := g.Sweep(ctx); err != nil {
		return nil, err
	}
	q := store.Query{Prefix: string(store.Call), State: string(f.State), Agent: f.Agent, Tool: f.Tool, Person: f.Person, Newest: true, Limit: limit}
	if g.who.Role == call.Agent {
		q.Agent = g.who.Name
	}
	badCursor := call.Errorf(call.ErrInvalid, "the cursor is not one that this list gave")
	if f.ByDeadline {
		if f.State != call.Pending || f.Person != "" || !f.Since.IsZero() || !f.Until.IsZero() {
			return nil, call.Errorf(call.ErrInvalid, "a list by deadline holds pending calls, and filters only by tool and agent")
		}
		var from store.Record
		if _, err := fmt.Sscanf(f.Cursor, "%d.%s", &from.Due, &from.ID); f.Cursor != "" && err != nil {
			return nil, badCursor
		}
		return g.store.Due(ctx, q, store.Forever, from)
	}
	if q.Before = f.Cursor; f.Cursor != "" && !store.Call.Has(f.Cursor) {
		return nil, badCursor
	}
	if !f.Since.IsZero() {
		q.After = store.FirstID(store.Call, f.Since)
	}
	if until := store.FirstID(store.Call, f.Until); !f.Until.IsZero() && (q.Before == "" || until < q.Before) {
		q.Before = until
	}
	return g.store.Find(ctx, q)
}

// load is Get for a record that a query has just returned.
func (g *Gate) load(ctx context.Context, r store.Record) (*call.Call, error) {
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) {
		if !tx.fresh {
			tx.fresh = true
			if _, err := tx.adopt(r); err != nil {
				return nil, nil, err
			}
		}
		c, err = tx.Call(r.ID)
		return c, nil, err
	})
}

// Sweep applies every deadline and lease that has passed. Reads and commands do
// so for the calls that they touch, so it is needed only to act on time.
func (g *Gate) Sweep(ctx context.Context) error {
	if g.store.WasRestored() && !g.sweptRestored.Load() { // lists must find the calls that this makes unknown
		if err := g.sweep(ctx, store.Forever, call.Approved); err != nil {
			return err
		}
		g.sweptRestored.Store(true)
	}
	return g.sweep(ctx, g.store.Now().UnixMilli(), call.Pending, call.Approved, call.Running)
}

// sweep loads the calls that are due by a time.
func (g *Gate) sweep(ctx context.Context, by int64, states ...call.State) error {
	const atOnce = 64 // they share commits
	g = g.As(call.Actor{Role: call.Admin})
	for _, state := range states {
		for from, more := (store.Record{}), true; more; {
			records, err := g.store.Due(ctx, store.Query{State: string(state), Limit: atOnce}, by, from)
			if err != nil {
				return err
			}
			var group errgroup.Group
			for _, r := range records {
				from = r
				group.Go(func() error {
					if _, err := g.load(ctx, r); !errors.Is(err, call.ErrDamaged) {
						return err
					}
					return nil // lists report it; it must not stop the rest
				})
			}
			if err := group.Wait(); err != nil {
				return err
			}
			more = len(records) == atOnce
		}
	}
	return nil
}

// Events returns part of the log. An agent sees only the events of its own
// calls and threads. An event that cannot be read has the type "damaged".
func (g *Gate) Events(ctx context.Context, f call.EventFilter) ([]call.Event, error) {
	err := cmp.Or(g.require("read the log", call.Reviewer, call.Admin, call.Agent), checkText(call.MaxName, "the subject", f.Subject))
	if err != nil {
		return nil, err
	}
	q := store.LogQuery{EventFilter: f}
	if q.Limit, err = pageSize(f.Limit); err != nil {
		return nil, err
	}
	if g.who.Role == call.Agent {
		q.Agent = g.who.Name
	}
	var changed <-chan struct{}
	if f.Wait {
		var stop func()
		changed, stop = g.store.Watch(cmp.Or(f.Subject, store.AnyEvent))
		defer stop()
	} else if err := g.Sweep(ctx); err != nil {
		return nil, err
	}
	for {
		// Remembering the head spares a waiting agent from rereading others' events.
		if q.Until, err = g.store.Head(ctx); err != nil {
			return nil, err
		}
		entries, err := g.store.Log(ctx, q)
		if err != nil || len(entries) > 0 || !f.Wait {
			return decodeAll(entries), err
		}
		q.After = max(q.After, q.Until)
		select {
		case <-changed:
		case <-time.After(slowPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func decodeAll(entries []store.Entry) []call.Event {
	events := make([]call.Event, len(entries))
	for i, entry := range entries {
		e, err := entry.Decode()
		if err != nil {
			e = call.Event{Seq: entry.Seq, Subject: entry.Subject, N: entry.N, Type: "damaged", Content: call.Content{Reason: err.Error()}}
		}
		e.Claim = "" // it is what lets its holder report a result
		events[i] = e
	}
	return events
}

// Complete returns the one id of a call, thread, grant or token that starts
// with the text given, among those that the actor may see.
func (g *Gate) Complete(ctx context.Context, prefix string) (string, error) {
	q := store.Query{Prefix: strings.ToLower(strings.TrimSpace(prefix)), Limit: 6, Newest: true}
	if err := g.require("look up an id", call.Reviewer, call.Admin, call.Agent); err != nil {
		return "", err
	}
	if len(q.Prefix) < 2 {
		return "", call.Errorf(call.ErrInvalid, "%q is too short for an id", prefix)
	}
	if g.who.Role == call.Agent {
		q.Agent = g.who.Name
	}
	records, err := g.store.Find(ctx, q)
	if err != nil {
		return "", err
	}
	var ids []string
	for _, r := range records {
		ids = append(ids, r.ID)
	}
	switch len(ids) {
	case 0:
		return "", call.Errorf(call.ErrNotFound, "no id starts with %.60q", prefix)
	case 1:
		return ids[0], nil
	}
	if len(ids) == q.Limit {
		ids[len(ids)-1] = "…"
	}
	return "", call.Errorf(call.ErrConflict, "several ids start with %q: %s", prefix, strings.Join(ids, ", "))
}
