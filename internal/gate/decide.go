package gate

import (
	"cmp"
	"context"
	"slices"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/ruleset"
)

// Decide casts the actor's vote on a pending call.
func (g *Gate) Decide(ctx context.Context, id string, d call.Decision) (*call.Call, error) {
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) { return tx.Decide(id, d) })
}

// Decide is the step of [Gate.Decide].
func (tx *Tx) Decide(id string, d call.Decision) (c *call.Call, refusal, err error) {
	if err := cmp.Or(tx.require("decide a call", call.Reviewer), checkDecision(d)); err != nil {
		return nil, nil, err
	}
	it, err := tx.callItem(id)
	if err != nil {
		return nil, nil, err
	}
	before := it.call
	rules, err := RulesOf(tx.ctx, tx.Gate, before)
	if err != nil {
		return nil, nil, err
	}
	cmd := life.Decide{Decision: d}
	cmd.By, cmd.Unlisted = identify(tx.who, rules, tx.rules.Load())
	if len(d.Args) > 0 && before.State == call.Pending {
		if cmd.Revision, err = tx.revise(before, rules, d.Args); err != nil {
			return nil, nil, err
		}
	}
	if refusal, err = tx.step(it, cmd); refusal != nil || err != nil {
		return it.call, refusal, err
	}
	if !d.Approved || it.call.Digest != before.Digest {
		err = tx.revokeCovering(before)
	}
	if d.Grant != nil && err == nil {
		err = tx.grant(it.call, cmd.By, *d.Grant)
	}
	return it.call, nil, err
}

func checkDecision(d call.Decision) error {
	switch {
	case !d.Approved && (len(d.Args) > 0 || d.Grant != nil):
		return call.Errorf(call.ErrInvalid, "only an approval can change the arguments or make a grant")
	case d.Approved && d.Stop:
		return call.Errorf(call.ErrInvalid, "only a denial can stop the run")
	}
	return CheckComment(d.Comment)
}

// identify finds a reviewer's groups. Where the call's rules and today's both
// list reviewers, the person must be in both, and keeps the groups they share:
// a new config can take a right away from a waiting call, but never give one.
func identify(who call.Actor, sets ...*ruleset.Set) (_ call.Actor, unlisted bool) {
	if len(who.Groups) > 0 {
		return who, false
	}
	first := true
	for _, set := range sets {
		if len(set.Reviewers()) == 0 {
			continue
		}
		r, ok := set.Reviewer(who.Name)
		if !ok {
			return who, true
		}
		if first {
			who.Groups, who.Email, first = slices.Clone(r.Groups), cmp.Or(r.Email, who.Email), false
		}
		who.Groups = slices.DeleteFunc(who.Groups, func(group string) bool { return !slices.Contains(r.Groups, group) })
	}
	return who, false
}

// revise checks and judges edited arguments by the call's own rules.
func (tx *Tx) revise(c *call.Call, rules *ruleset.Set, args []byte) (*life.Revision, error) {
	var def definition
	var err error
	if c.Definition != "" {
		if def, err = definitions.Load(tx.ctx, tx.Gate, c.Definition); err != nil {
			return nil, err
		}
	}
	in := inputOf(c)
	if in.Args, in.Decoded, err = def.freeze(args); err != nil {
		return nil, err
	}
	in.Paths = nil // those were of the old arguments; the claim resolves the new ones
	return &life.Revision{Args: in.Args, Digest: call.Digest(c.Tool, c.Scope, in.Args), Verdict: rules.Judge(in).Verdict}, nil
}

// Resolve settles an unknown call with what the actor found out.
func (g *Gate) Resolve(ctx context.Context, id string, r call.Resolution) (*call.Call, error) {
	if err := cmp.Or(g.require("resolve a call", call.Reviewer), CheckComment(r.Comment)); err != nil {
		return nil, err
	}
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) {
		if c, err = tx.Call(id); err != nil {
			return nil, nil, err
		}
		rules, err := RulesOf(ctx, g, c)
		if err != nil {
			return nil, nil, err
		}
		cmd := life.Resolve{Resolution: r}
		cmd.By, cmd.Unlisted = identify(g.who, rules, g.rules.Load())
		return tx.Step(id, cmd)
	})
}

// Rights says what the actor could do about a call, for a channel that wants to
// offer only that. Decide and Resolve check again.
func (g *Gate) Rights(ctx context.Context, c *call.Call) (call.Rights, error) {
	rules, err := RulesOf(ctx, g, c)
	if err != nil {
		return call.Rights{}, err
	}
	who, unlisted := identify(g.who, rules, g.rules.Load())
	if unlisted {
		return call.Rights{}, nil
	}
	return life.RightsOf(c, who), nil
}
