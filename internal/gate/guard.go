package gate

import (
	"errors"
	"slices"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
)

// history holds the ids of what bears on a new request, the latest first.
type history struct {
	repeated, refused, unknown, grants, joinable []string
}

func (tx *Tx) recall(p *Proposal) (history, error) {
	req := &p.req
	l := lane{tx.who.Name, req.Requester, req.Scope, req.Conversation, req.Tool, p.turn.Epoch}
	names := []string{l.refused(""), l.unknown(), l.grants(p.digest), l.grants("")}
	if req.Join {
		names = append(names, l.joinable(p.digest))
	}
	now := tx.now.UnixMilli()
	ids, lapsed, err := tx.store.Marked(tx.ctx, now, names...)
	if lapsed && err == nil {
		if err = tx.sweep(tx.ctx, tx.store.Now().UnixMilli(), call.Running); err == nil {
			ids, _, err = tx.store.Marked(tx.ctx, now, names...)
		}
	}
	if err != nil {
		return history{}, err
	}
	h := history{refused: ids[0], unknown: ids[1], grants: slices.Concat(ids[2], ids[3])}
	if req.Join {
		h.joinable = ids[4]
	}
	if len(h.refused) > 0 {
		if ids, _, err = tx.store.Marked(tx.ctx, now, l.refused(p.digest)); err != nil {
			return h, err
		}
		h.repeated = ids[0]
	}
	return h, nil
}

// judge weighs the rules' judgement against the request's history. previous is
// the earlier attempt that a reviewer should compare it with.
func (tx *Tx) judge(p *Proposal, past history, id string) (v life.Verdict, previous string, err error) {
	v = p.judgement.Verdict
	if v.State == call.Denied {
		return v, "", nil
	}
	if len(past.repeated) > 0 {
		return tx.repeat(past.repeated[0])
	}
	held := false
	hold := func(reason string) { v, held = p.rules.Hold(v, reason), true }
	// Otherwise a denied payment could come back as two that a rule allows. A
	// command or path that a rule spells out is no such way round.
	if len(past.refused) > 0 && !p.judgement.Specific {
		previous = past.refused[0]
		hold("a reviewer refused an earlier call to this tool")
	}
	if len(past.unknown) > 0 {
		hold("the outcome of an earlier call to this tool (" + past.unknown[0] + ") is unknown")
	}
	if p.req.Ask != "" {
		hold(p.req.Ask)
	}
	if v.State == call.Pending && !held && !p.turn.Question {
		v, err = tx.useGrant(past.grants, p, v, id)
	}
	return v, previous, err
}

func (tx *Tx) repeat(earlier string) (life.Verdict, string, error) {
	v := life.Verdict{State: call.Denied, Cause: call.ByRepeat, Reason: "it repeats " + earlier + ", which a reviewer refused"}
	it, err := tx.item(earlier)
	if errors.Is(err, call.ErrDamaged) {
		return v, earlier, nil
	}
	if err != nil {
		return v, "", err
	}
	v.Comment = it.call.Comment
	return v, earlier, nil
}
