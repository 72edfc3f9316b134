package gate

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/shell"
	"github.com/sayso/sayso/internal/store"
)

// Bounds on a grant.
const (
	longestGrant  = 30 * 24 * time.Hour
	mostGrantUses = 1000
)

// The states of a grant's record. Expiry needs no write.
const (
	grantActive  = "grant.active"
	grantSpent   = "grant.spent"
	grantRevoked = "grant.revoked"
)

// shellArguments are the names under which tools take code to run.
var shellArguments = []string{"command", "commands", "cmd", "script", "code", "argv", "shell"}

// shellOf reports whether a call runs code, and parses its command if it has one.
func shellOf(c *call.Call) (isShell bool, script *shell.Script) {
	decoded := locate.Decode(c.Args)
	for name := range decoded {
		isShell = isShell || slices.Contains(shellArguments, exact.FoldKey(name))
	}
	return isShell, shell.OfCall(c.Tool, decoded)
}

// GrantChoices returns the grants that the actor could make in approving a
// call, narrowest first, with their bounds left at the defaults.
func GrantChoices(ctx context.Context, g *Gate, c *call.Call) ([]call.GrantTerms, error) {
	choices := []call.GrantTerms{{Cover: call.CoverExact}, {Cover: call.CoverTool}}
	if _, script := shellOf(c); script != nil {
		choices[1] = call.GrantTerms{Cover: call.CoverCommands, Pattern: script.Suggest()}
	}
	var able []call.GrantTerms
	for _, terms := range choices {
		_, err := PreviewGrant(ctx, g, c, terms)
		if err == nil {
			able = append(able, terms)
		} else if !errors.Is(err, call.ErrInvalid) && !errors.Is(err, call.ErrForbidden) {
			return nil, err
		}
	}
	return able, nil
}

// PreviewGrant returns the grant that approving a call with these terms would
// save, or the reason why it would be refused.
func PreviewGrant(ctx context.Context, g *Gate, c *call.Call, terms call.GrantTerms) (*call.Grant, error) {
	rules, err := RulesOf(ctx, g, c)
	if err != nil {
		return nil, err
	}
	who, unlisted := identify(g.who, rules, g.rules.Load())
	if unlisted || who.Role != call.Reviewer {
		return nil, call.Errorf(call.ErrForbidden, "only a reviewer can make a grant")
	}
	return newGrant(c, who, terms, g.store.Now())
}

func newGrant(c *call.Call, who call.Actor, terms call.GrantTerms, now time.Time) (*call.Grant, error) {
	invalid := func(format string, args ...any) (*call.Grant, error) {
		return nil, call.Errorf(call.ErrInvalid, format, args...)
	}
	isShell, script := shellOf(c)
	switch {
	case !life.Met(c.Needs, []call.Vote{life.VoteOf(c, who)}):
		return nil, call.Errorf(call.ErrForbidden, "%s cannot approve this call alone, and so cannot make a grant from it", who.Name)
	case c.Ledger.Question:
		return invalid("a question cannot be answered by a grant")
	case terms.Seconds < 0 || terms.Seconds > int64(longestGrant.Seconds()) || terms.Uses < 0 || terms.Uses > mostGrantUses:
		return invalid("a grant lasts at most 30 days and %d uses", mostGrantUses)
	case terms.Cover == call.CoverTool && isShell:
		return invalid("a grant cannot cover a whole shell tool; make it exact, or for a commands pattern")
	case terms.Cover == call.CoverCommands:
		pattern, err := shell.Compile(terms.Pattern)
		if err != nil {
			return invalid("the grant's pattern: %v", err)
		}
		if !pattern.Grantable() {
			return invalid("%q would allow any command, so a grant cannot have it", terms.Pattern)
		}
		if script == nil || !script.AllowedBy([]*shell.Pattern{pattern}) {
			return invalid("the pattern %q does not cover the call that is being approved", terms.Pattern)
		}
	case terms.Cover != call.CoverExact && terms.Cover != call.CoverTool:
		return invalid("a grant's cover is exact, tool or commands")
	case terms.Pattern != "":
		return invalid("only a grant for commands has a pattern")
	}
	grant := life.GrantOn(c, terms, now)
	grant.By = who.Name
	return grant, nil
}

func (tx *Tx) grant(c *call.Call, who call.Actor, terms call.GrantTerms) error {
	grant, err := newGrant(c, who, terms, tx.now)
	if err != nil {
		return err
	}
	// Only groups that a host vouched for are kept; listed ones are looked up at each use.
	grant.ID, grant.Groups, grant.Email = store.NewID(store.Grant, tx.now), tx.who.Groups, who.Email
	data, err := json.Marshal(grant)
	if err != nil {
		return err
	}
	record := store.Record{ID: grant.ID, State: grantActive, Agent: c.Agent, Tool: c.Tool, Due: grant.Expires.UnixMilli()}
	tx.Put(record, call.Event{Type: "grant.created", Tool: c.Tool, Data: data})
	tx.byID[grant.ID].change.Mark = []store.Mark{grantMark(grant)}
	return nil
}

func grantMark(g *call.Grant) store.Mark {
	l, digest := lane{agent: g.Agent, requester: g.Requester, scope: g.Scope, tool: g.Tool}, ""
	if g.Cover == call.CoverExact {
		digest = g.Digest
	}
	return store.Mark{Name: l.grants(digest), Until: g.Expires.UnixMilli()}
}

// loadGrant reads the first event alone: each later one is a use, or the end.
func (tx *Tx) loadGrant(id string) (*call.Grant, error) {
	r, err := tx.Record(id)
	if !store.Grant.Has(id) || errors.Is(err, call.ErrNotFound) {
		return nil, call.Errorf(call.ErrNotFound, "there is no grant %.60q", id)
	}
	if err != nil {
		return nil, err
	}
	events, err := tx.store.Events(tx.ctx, store.Record{ID: id, Events: 1}, 0)
	if err != nil {
		return nil, err
	}
	grant := new(call.Grant)
	if err := json.Unmarshal(events[0].Data, grant); err != nil {
		return nil, call.Errorf(call.ErrDamaged, "grant %s is damaged: %v", id, err)
	}
	restored, err := tx.store.Restored(tx.ctx, id)
	if err != nil {
		return nil, err
	}
	switch grant.Used = r.Events - 1; {
	case r.State == grantRevoked:
		grant.State, grant.Used = "revoked", grant.Used-1
	case grant.Used >= grant.Uses:
		grant.State = "spent"
	case !tx.now.Before(grant.Expires), restored:
		grant.State = "expired"
	}
	return grant, nil
}

// Grants returns the grants that can still be used, the soonest to expire first.
func (g *Gate) Grants(ctx context.Context) ([]*call.Grant, error) {
	if err := g.require("list grants", call.Reviewer, call.Admin); err != nil {
		return nil, err
	}
	grants := []*call.Grant{}
	err := Update(ctx, g, func(tx *Tx) error {
		records, err := g.store.Due(ctx, store.Query{State: grantActive, Limit: 10000}, store.Forever, store.Record{Due: tx.now.UnixMilli() + 1})
		for _, r := range records {
			grant, err := tx.loadGrant(r.ID)
			if err == nil && grant.State == "active" {
				grants = append(grants, grant)
			} else if err != nil && !errors.Is(err, call.ErrDamaged) {
				return err
			}
		}
		return err
	})
	return grants, err
}

// RevokeGrant ends a grant. Any reviewer may: it only makes the gate ask more.
func (g *Gate) RevokeGrant(ctx context.Context, id string) (grant *call.Grant, err error) {
	if err := g.require("revoke a grant", call.Reviewer, call.Admin); err != nil {
		return nil, err
	}
	err = Update(ctx, g, func(tx *Tx) (err error) {
		if grant, err = tx.loadGrant(id); err == nil && grant.State == "active" {
			tx.updateGrant(grant, grantRevoked, call.Event{Type: "grant.revoked"})
			grant.State = "revoked"
		}
		return err
	})
	return grant, err
}
