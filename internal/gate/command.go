package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/ruleset"
)

// command commits one step, and returns the call or the step's refusal.
func (g *Gate) command(ctx context.Context, fn func(tx *Tx) (c *call.Call, refusal, err error)) (*call.Call, error) {
	var c *call.Call
	err := Update(ctx, g, func(tx *Tx) (err error) {
		c, tx.refusal, err = fn(tx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Claim starts an approved call, or renews the lease of the same claim. Only
// the caller whose claim comes back running may run the tool.
func (g *Gate) Claim(ctx context.Context, id string, claim call.Claim) (*call.Call, error) {
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) {
		if err := tx.ownCall(id, "claim a call"); err != nil {
			return nil, nil, err
		}
		return tx.Claim(id, claim)
	})
}

// ownCall keeps a thread's owner from posing as the thread's tools.
func (tx *Tx) ownCall(id, what string) error {
	if err := tx.require(what, call.Agent); err != nil {
		return err
	}
	c, err := tx.Call(id)
	if err == nil && c.Thread != "" {
		return call.Errorf(call.ErrForbidden, "call %s is run by its thread", id)
	}
	return err
}

// Claim is the step of [Gate.Claim].
func (tx *Tx) Claim(id string, claim call.Claim) (c *call.Call, refusal, err error) {
	if claim.Claim == "" {
		return nil, nil, call.Errorf(call.ErrInvalid, "the claim is missing; make up a random id")
	}
	if err := cmp.Or(checkText(call.MaxName, "the claim", claim.Claim), checkPaths(claim.Paths, claim.Links)); err != nil {
		return nil, nil, err
	}
	it, err := tx.callItem(id)
	if err != nil {
		return nil, nil, err
	}
	start := life.Start{By: tx.who, Claim: claim, Lease: tx.lease}
	if c, isNew := it.call, it.read.call == nil; c.State == call.Approved && !isNew {
		start.Recheck = recheck(tx.rules.Load(), c, claim)
	}
	refusal, err = tx.step(it, start)
	return it.call, refusal, err
}

// recheck judges an approved call by today's rules, and by where its paths lead now.
func recheck(rules *ruleset.Set, c *call.Call, claim call.Claim) life.Verdict {
	// Empty links say that there are none now. A caller that has not looked again sends nil.
	fromLinks := len(claim.Paths) == 0 && (len(claim.Links) > 0 || claim.Links != nil && len(c.Paths) > 0)
	if rules.Hash() == c.RuleSet && len(claim.Paths) == 0 && !fromLinks {
		return life.Verdict{}
	}
	in, shown := inputOf(c), c.Paths
	if fromLinks {
		in.Decoded = locate.Decode(c.Args)
		claim.Paths = locate.FromLinks(c.Scope, in.Decoded, claim.Links)
		if len(shown) == 0 && c.Edit == nil { // there was no link then
			shown = locate.FromLinks(c.Scope, in.Decoded, nil)
		}
	}
	if in.Links = claim.Links; len(claim.Paths) > 0 {
		in.Paths = claim.Paths
	}
	verdict := rules.Judge(in).Verdict
	if verdict.State != call.Denied && moved(claim.Links["."], shown, claim.Paths) {
		return life.Verdict{State: call.Denied, Cause: call.ByChange, Reason: "a path leads to another file than when the call was shown"}
	}
	return verdict
}

// moved reports whether a claim names a file that the reviewers were not shown.
// A path that was left relative is taken in the claim's folder, if it gives one.
func moved(folder string, shown, now []string) bool {
	known := make(map[string]bool, len(shown))
	for _, path := range shown {
		known[paths.Lexical(folder, path)] = true
	}
	return len(shown) > 0 && slices.ContainsFunc(now, func(path string) bool { return !known[paths.Lexical(folder, path)] })
}

func inputOf(c *call.Call) ruleset.Input {
	return ruleset.Input{
		Tool: c.Tool, Args: c.Args, Agent: c.Agent, Requester: c.Requester, Scope: c.Scope, Paths: c.Paths, Question: c.Ledger.Question,
	}
}

// Report stores the result of the claim that started a call. It also settles a
// call that became unknown meanwhile.
func (g *Gate) Report(ctx context.Context, id string, result call.Result) (*call.Call, error) {
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) {
		if err := tx.ownCall(id, "report a result"); err != nil {
			return nil, nil, err
		}
		return tx.Report(id, result)
	})
}

// Report is the step of [Gate.Report].
func (tx *Tx) Report(id string, result call.Result) (c *call.Call, refusal, err error) {
	if result.Output, err = freezeOutput(result.Output); err != nil {
		return nil, nil, err
	}
	it, err := tx.callItem(id)
	if err != nil {
		return nil, nil, err
	}
	refusal, err = tx.step(it, life.Finish{By: tx.who, Result: result})
	if refusal == nil && it.call.Ledger.Join && it.record.Holder == "" && !result.Unknown {
		it.record.Held, it.dirty = delivered, true // whoever ran it has its result
	}
	return it.call, refusal, err
}

func freezeOutput(output []byte) (json.RawMessage, error) {
	if len(output) == 0 {
		return nil, nil
	}
	if len(output) > call.MaxOutput {
		return nil, call.Errorf(call.ErrTooLarge, "the output is %d bytes; the limit is 16 MiB", len(output))
	}
	frozen, err := jsontext.AppendFormat(nil, output, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, call.Errorf(call.ErrInvalid, "the output is not valid JSON: %v", err)
	}
	return frozen, nil
}

// Cancel withdraws a call. One that has started becomes unknown.
func (g *Gate) Cancel(ctx context.Context, id, comment string) (*call.Call, error) {
	if err := cmp.Or(g.require("cancel a call", call.Agent, call.Reviewer, call.Admin), CheckComment(comment)); err != nil {
		return nil, err
	}
	return g.command(ctx, func(tx *Tx) (c *call.Call, refusal, err error) {
		return tx.Step(id, life.Cancel{By: tx.who, Comment: comment})
	})
}
