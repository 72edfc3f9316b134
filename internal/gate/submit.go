package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/sayso/sayso/call"
	"github.com/sayso/sayso/internal/exact"
	"github.com/sayso/sayso/internal/life"
	"github.com/sayso/sayso/internal/locate"
	"github.com/sayso/sayso/internal/paths"
	"github.com/sayso/sayso/internal/ruleset"
	"github.com/sayso/sayso/internal/store"
)

// Limits on the parts of a request that call does not limit.
const (
	maxDefinition = 256 << 10
	maxPaths      = 10000
	// maxIndexed bounds the names of tools and actors, which PostgreSQL must index.
	maxIndexed = 256
)

// Submit proposes a call and returns it: approved, pending or denied, or
// running or released if it was allowed and the request has a claim. If a key
// or Join leads to a call that another claim has started, that is a conflict.
func (g *Gate) Submit(ctx context.Context, req call.Request) (*call.Call, error) {
	p, err := Prepare(ctx, g, req, Turn{})
	if err != nil {
		return nil, err
	}
	var c *call.Call
	err = Update(ctx, g, func(tx *Tx) error {
		var refusal error
		calls, err := tx.Submit(p)
		if err != nil {
			return err
		}
		c = calls[0]
		if req.Claim == "" || c.State != call.Approved && c.State != call.Running && c.State != call.Released {
			return nil
		}
		// The request's paths are those of the arguments before the edit. Its caller must resolve them again,
		// and see whether its host can take the edit before a release, which is final.
		if c.Edit != nil && c.State == call.Approved && (req.Release || len(req.Paths)+len(req.Links) > 0 ||
			len(locate.FromLinks(c.Scope, locate.Decode(c.Args), nil)) > 0) {
			return nil
		}
		claim := call.Claim{Claim: req.Claim, Release: req.Release, Definition: p.definition, Paths: req.Paths, Links: req.Links}
		c, refusal, err = tx.Claim(c.ID, claim)
		// Running must only ever be said to the winner. A denial is an answer like any other.
		if err == nil && c.State != call.Denied {
			tx.Refuse(refusal)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// A Turn places a request in a thread of the built-in agent.
type Turn struct {
	Thread string
	// Epoch counts the user's messages; a denial holds until it grows.
	Epoch int
	// A Question's only effect is its answer, so it asks even where the default is to deny.
	Question bool
}

// A Proposal is a request that has been checked, and judged by the rules.
type Proposal struct {
	req        call.Request
	turn       Turn
	digest     string
	definition string
	rules      *ruleset.Set
	judgement  ruleset.Judgement
}

// Prepare does the part of submitting that needs no other call.
func Prepare(ctx context.Context, g *Gate, req call.Request, turn Turn) (*Proposal, error) {
	if err := cmp.Or(g.require("submit a call", call.Agent), checkRequest(&req)); err != nil {
		return nil, err
	}
	p := &Proposal{turn: turn, rules: g.rules.Load(), definition: req.Definition().Hash()}
	var def definition
	var err error
	if p.definition != "" {
		if def, err = definitions.Keep(ctx, g, p.definition, req.Definition()); err != nil {
			return nil, err
		}
	}
	var args map[string]any
	if req.Args, args, err = def.freeze(req.Args); err != nil {
		return nil, err
	}
	if len(req.Paths) == 0 && req.Links != nil {
		made := locate.FromLinks(req.Scope, args, req.Links)
		// A patch can spell a name in bytes that no key of Links could hold.
		if err := checkPaths(made, nil); err != nil {
			return nil, err
		}
		if len(req.Links) > 0 {
			req.Paths = made
		}
	}
	req.Ask = cmp.Or(req.Ask, locate.GuardedRequest(g.guard, &req, args))
	if req.FolderUnknown {
		req.Ask = cmp.Or(req.Ask, p.rules.Unplaced(req.Tool, args))
	}
	if _, err := ruleSets.keep(ctx, g, p.rules.Hash(), p.rules, func(json.RawMessage) (*ruleset.Set, error) { return p.rules, nil }); err != nil {
		return nil, err
	}
	p.req, p.digest = req, call.Digest(req.Tool, req.Scope, req.Args)
	p.judgement = p.rules.Judge(ruleset.Input{
		Tool: req.Tool, Args: req.Args, Agent: g.who.Name, Requester: req.Requester, Scope: req.Scope,
		Paths: req.Paths, Links: req.Links, Reach: req.Reach, Question: turn.Question, Decoded: args,
	})
	return p, nil
}

func checkRequest(req *call.Request) error {
	switch {
	case req.Tool == "":
		return call.Errorf(call.ErrInvalid, "the tool's name is missing")
	case len(req.Description)+len(req.Schema)+len(req.Annotations) > maxDefinition:
		return call.Errorf(call.ErrTooLarge, "the tool's description, schema and annotations are past the limit of 256 KiB")
	case req.Reach != nil && len(req.Reach.Files)+len(req.Reach.Searched)+len(req.Reach.Unlisted) > paths.MaxReach:
		return call.Errorf(call.ErrTooLarge, "the call reaches more than the limit of %d paths", paths.MaxReach)
	case req.Release && req.Claim == "":
		return call.Errorf(call.ErrInvalid, "release needs a claim")
	}
	return cmp.Or(
		checkText(maxIndexed, "the tool's name", req.Tool),
		checkText(call.MaxName, "the key", req.Key, "the scope", req.Scope, "the claim", req.Claim,
			"the conversation", req.Conversation, "the requester", req.Requester, "the caller", req.Caller, "the reason to ask", req.Ask),
		checkText(call.MaxText, "the context", req.Context),
		checkPaths(req.Paths, req.Links),
	)
}

func checkPaths(files []string, links map[string]string) error {
	if len(files)+len(links) > maxPaths {
		return call.Errorf(call.ErrTooLarge, "the call names more than the limit of %d paths", maxPaths)
	}
	for _, p := range files {
		if err := checkText(call.MaxName, "a path", p); err != nil {
			return err
		}
	}
	return nil
}

// freeze checks arguments against the definition and returns them frozen and decoded.
func (d definition) freeze(args []byte) (frozen json.RawMessage, decoded map[string]any, err error) {
	if frozen, err = exact.Freeze(args); err != nil {
		return nil, nil, err
	}
	if err := exact.Decode(frozen, &decoded); err != nil {
		return nil, nil, call.Errorf(call.ErrInvalid, "the arguments cannot be read: %v", err)
	}
	if d.schema != nil {
		err = d.schema.Check(decoded)
	}
	return frozen, decoded, err
}

// Submit opens the proposals as siblings, and returns a call for each.
func (tx *Tx) Submit(proposals ...*Proposal) ([]*call.Call, error) {
	ids := make([]string, len(proposals))
	for i := range ids {
		ids[i] = store.NewID(store.Call, tx.now)
	}
	calls := make([]*call.Call, len(proposals))
	for i, p := range proposals {
		it, err := tx.submit(p, ids[i], slices.Concat(ids[:i], ids[i+1:]))
		if err != nil {
			return nil, err
		}
		calls[i] = it.call
	}
	return calls, nil
}

func (tx *Tx) submit(p *Proposal, id string, siblings []string) (*item, error) {
	req := &p.req
	record := store.Record{ID: id, Agent: tx.who.Name, Tool: req.Tool}
	if req.Key != "" {
		record.Key = hashName("key", tx.who.Name, req.Key)
		if it, err := tx.keyed(record.Key, p); it != nil || err != nil {
			return it, err
		}
	}
	past, err := tx.recall(p)
	if err != nil {
		return nil, err
	}
	if it, err := tx.join(past.joinable, req); it != nil || err != nil {
		return it, err
	}
	verdict, previous, err := tx.judge(p, past, id)
	if err != nil {
		return nil, err
	}
	if verdict.State == call.Pending {
		err := tx.admit()
		if errors.Is(err, call.ErrTooMany) && req.Key != "" {
			// The last place may just have gone to a request with the same key.
			if it, err := tx.keyed(record.Key, p); it != nil || err != nil {
				return it, err
			}
		}
		if err != nil {
			return nil, err
		}
	}
	c, events := life.Open(life.Opening{
		ID: id, By: tx.who, Tool: req.Tool, Digest: p.digest, Verdict: verdict, Lease: tx.lease,
		Content: call.Content{Args: req.Args, Paths: req.Paths, Context: req.Context},
		Origin: call.Origin{
			Scope: req.Scope, Conversation: req.Conversation, Requester: req.Requester, Key: req.Key,
			RuleSet: p.rules.Hash(), Definition: p.definition, Previous: previous, Thread: p.turn.Thread, Siblings: siblings,
			Epoch: p.turn.Epoch, Join: req.Join && verdict.State != call.Denied, Question: p.turn.Question,
		},
	}, tx.now)
	it := tx.add(&item{snapshot: snapshot{record: record}})
	tx.putCall(it, c, events)
	if c.Ledger.Join {
		tx.attend(it, req.Caller)
	}
	return it, nil
}

// keyed returns the call that has the key already, if any.
func (tx *Tx) keyed(key string, p *Proposal) (*item, error) {
	r, err := tx.store.Keyed(tx.ctx, key)
	if errors.Is(err, call.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if _, err := tx.adopt(r); err != nil {
		return nil, err
	}
	it, err := tx.callItem(r.ID)
	if err != nil {
		return nil, err
	}
	// The conversation may differ: a key is meant to outlive a process.
	if _, digest := it.call.Proposed(); digest != p.digest || it.call.Requester != p.req.Requester {
		return nil, call.Errorf(call.ErrConflict, "the key %.80q belongs to call %s, which has other content", p.req.Key, r.ID)
	}
	return it, nil
}
