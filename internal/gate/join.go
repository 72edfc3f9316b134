package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sayso/sayso/call"
)

// join takes over the oldest of the equal calls whose caller has gone. A caller
// that gives no id shows no presence, except by a claim that it keeps renewing.
func (tx *Tx) join(ids []string, req *call.Request) (*item, error) {
	slices.Sort(ids)
	var found *item
	for _, id := range ids {
		it, err := tx.callItem(id)
		if errors.Is(err, call.ErrDamaged) {
			continue
		}
		if err != nil {
			return nil, err
		}
		r, c := it.record, it.call
		if req.Caller != "" && r.Holder == req.Caller || req.Claim != "" && c.Ledger.Claim == req.Claim {
			found = it // the same request, sent again
			break
		}
		live := r.Held > tx.now.UnixMilli() || r.Holder == "" && c.State == call.Running
		if found == nil && !live && r.Held != delivered && c.State != call.Released {
			found = it
		}
	}
	if found != nil {
		tx.attend(found, req.Caller)
	}
	return found, nil
}

func (tx *Tx) attend(it *item, caller string) {
	r := &it.record
	r.Holder, r.Held, it.dirty = caller, 0, true
	if caller != "" {
		r.Held = tx.now.Add(tx.lease).UnixMilli()
	} else if it.call.State.Final() {
		r.Held = delivered // by the answer to this request
	}
}

// Attend records whether the caller of a call submitted with Join is still there.
func (g *Gate) Attend(ctx context.Context, id string, a call.Attendance) (*call.Call, error) {
	if err := cmp.Or(g.require("attend a call", call.Agent), checkText(call.MaxName, "the caller", a.Caller)); err != nil {
		return nil, err
	}
	if a.Caller == "" || !slices.Contains([]call.Presence{call.Waiting, call.Gone, call.Delivered}, a.Presence) {
		return nil, call.Errorf(call.ErrInvalid, "give a caller, and a presence of waiting, gone or delivered")
	}
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) {
		it, err := tx.callItem(id)
		if err != nil {
			return nil, nil, err
		}
		r, mine := &it.record, it.record.Holder == a.Caller
		conflict := func(detail string) error {
			return &call.Error{Kind: call.ErrConflict, Detail: "call " + id + " " + detail, Call: it.call}
		}
		switch {
		case !it.call.Ledger.Join:
			refusal = conflict("was not submitted with join")
		case r.Held == delivered && !mine:
			refusal = conflict("has had its outcome delivered")
		case !mine && (r.Held > tx.now.UnixMilli() || a.Presence != call.Waiting):
			refusal = conflict("has another caller")
		case r.Held == delivered:
		case a.Presence == call.Delivered:
			r.Held, it.dirty = delivered, true
		case a.Presence == call.Gone:
			r.Held, it.dirty = 0, true
		default:
			tx.attend(it, a.Caller)
		}
		return it.call, refusal, nil
	})
}
