package gate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/shell"
	"github.com/sayso/sayso/internal/store"
)

// covering returns the active grants among ids that cover a call.
func (tx *Tx) covering(ids []string, c *call.Call) ([]*call.Grant, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	isShell, script := shellOf(c)
	var grants []*call.Grant
	for _, id := range ids {
		g, err := tx.loadGrant(id)
		if errors.Is(err, call.ErrDamaged) {
			continue
		}
		if err != nil {
			return nil, err
		}
		covers := g.Digest == c.Digest || g.Cover == call.CoverTool && !isShell
		if pattern, err := shell.Compile(g.Pattern); g.Cover == call.CoverCommands && err == nil && script != nil {
			covers = script.AllowedBy([]*shell.Pattern{pattern})
		}
		if covers && g.State == "active" {
			grants = append(grants, g)
		}
	}
	return grants, nil
}

// useGrant approves a call that would ask, if a grant's giver could have alone.
func (tx *Tx) useGrant(ids []string, p *Proposal, v life.Verdict, id string) (life.Verdict, error) {
	c := &call.Call{Tool: p.req.Tool, Args: p.req.Args, Digest: p.digest, Requester: p.req.Requester}
	grants, err := tx.covering(ids, c)
	for _, g := range grants {
		if p.judgement.Mentions && g.Cover != call.CoverExact {
			continue // its giver saw another call, which need not have come near that path
		}
		giver, unlisted := identify(call.Actor{Role: call.Reviewer, Name: g.By, Groups: g.Groups, Email: g.Email}, p.rules)
		if unlisted || !life.Met(v.Needs, []call.Vote{life.VoteOf(c, giver)}) || !g.AnyConversation && g.Conversation != p.req.Conversation {
			continue
		}
		state := grantActive
		if g.Used+1 == g.Uses {
			state = grantSpent
		}
		tx.updateGrant(g, state, call.Event{Type: "grant.used", Data: fmt.Appendf(nil, `{"call":%q}`, id)})
		return life.Verdict{
			State: call.Approved, Cause: call.ByGrant, Grant: g.ID, Rules: v.Rules,
			Reason: fmt.Sprintf("%s's grant %s allows it (use %d of %d)", g.By, g.ID, g.Used+1, g.Uses),
		}, nil
	}
	return v, err
}

func (tx *Tx) updateGrant(g *call.Grant, state string, e call.Event) {
	it := tx.byID[g.ID]
	r := it.record
	if r.State, e.Tool = state, g.Tool; state != grantActive {
		r.Due, it.change.Unmark = 0, []store.Mark{grantMark(g)}
	}
	tx.Put(r, e)
}

// revokeCovering ends the grants that would allow a call which a person has
// just refused, so that the refusal outlasts the repeat guard.
func (tx *Tx) revokeCovering(c *call.Call) error {
	ids, _, err := tx.store.Marked(tx.ctx, tx.now.UnixMilli(), laneOf(c).grants(c.Digest), laneOf(c).grants(""))
	if err != nil {
		return err
	}
	grants, err := tx.covering(slices.Concat(ids...), c)
	for _, g := range grants {
		if g.AnyConversation || g.Conversation == c.Conversation {
			tx.updateGrant(g, grantRevoked, call.Event{Type: "grant.revoked", Data: fmt.Appendf(nil, `{"call":%q}`, c.ID)})
		}
	}
	return err
}
